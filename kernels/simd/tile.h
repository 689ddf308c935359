/* A tile: a few rows of a product's result, which are summed in registers. One of a single vector
 * may be narrower than it, and is masked. In a wider one, the last vector steps back to overlap the
 * one before. */
#ifndef SHEAF_KERNELS_SIMD_TILE_H
#define SHEAF_KERNELS_SIMD_TILE_H

#include "kernels/simd/vector.h"

#define MOST_TILE_ROWS 10
#define MOST_TILE_VECTORS 5

/* All but `width` are constants. */
typedef struct tile {
    size_t rows, vectors, width;
} tile;

typedef floats tile_sums[MOST_TILE_ROWS][MOST_TILE_VECTORS];

#define EACH_SUM(size, i, v)                                                                       \
    UNROLLED                                                                                       \
    for (size_t i = 0; (i) < (size).rows; (i)++)                                                   \
        UNROLLED                                                                                   \
    for (size_t v = 0; (v) < (size).vectors; (v)++)

INLINE size_t vector_start(tile size, size_t vector) {
    return vector + 1 == size.vectors ? size.width - LANES : vector * LANES;
}

INLINE floats load_in_tile(tile size, const float *row, size_t vector) {
    bool is_whole = size.vectors > 1 || (__builtin_constant_p(size.width) && size.width == LANES);
    return is_whole ? load(row + vector_start(size, vector)) : load_part(row, size.width);
}

INLINE void store_in_tile(tile size, float *row, size_t vector, floats x) {
    if (size.vectors == 1)
        store_part(row, x, size.width);
    else
        store(row + vector_start(size, vector), x);
}

INLINE void add_rows(tile size, tile_sums sums, const float *row, size_t stride) {
    UNROLLED
    for (size_t i = 0; i < size.rows; i++) {
        row += i ? stride : 0;
        OPAQUE(row);
        UNROLLED
        for (size_t v = 0; v < size.vectors; v++)
            sums[i][v] += load_in_tile(size, row, v);
    }
}

INLINE void store_rows(tile size, tile_sums sums, float *row, size_t stride) {
    UNROLLED
    for (size_t i = 0; i < size.rows; i++) {
        row += i ? stride : 0;
        OPAQUE(row);
        UNROLLED
        for (size_t v = 0; v < size.vectors; v++)
            store_in_tile(size, row, v, sums[i][v]);
    }
}

#endif
