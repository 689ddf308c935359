/* The inner loops of most products. A tile keeps a few rows of the result in registers, and adds
 * to them an element of `a` times a piece of a row of `b`. A band is the tiles across a panel. */
#ifndef SHEAF_KERNELS_SIMD_TILE_H
#define SHEAF_KERNELS_SIMD_TILE_H

#include "kernels/simd/vector.h"

#define TILE_ROWS (REGISTERS == 32 ? 10 : 6)
#define TILE_COLUMNS ((size_t)2 * LANES)
#define WIDE_VECTORS 4 /* in the tiles of a band so low that two could not keep the FMAs busy */

/* out = relu(addend + alpha * a·b + bias), for one band. */
typedef struct band {
    size_t columns, depth;
    const float *a;
    size_t a_row_stride, a_step;
    const float *b;
    size_t b_step; /* between rows; zero if `b` is packed as a dense matrix for each tile in turn */
    float *out;
    const float *addend, *bias;
    size_t out_stride;
    float alpha;
    bool relu;
    uintptr_t ahead; /* what will be needed next, fetched a little at each step of each tile */
    size_t ahead_step;
} band;

/* The width of the tile that starts `remaining` columns from the end. A tile of two vectors may
 * overlap them, so only a band narrower than a vector needs masks. */
INLINE size_t tile_width(size_t remaining) {
    if (remaining <= TILE_COLUMNS)
        return remaining;
    return remaining < TILE_COLUMNS + LANES ? LANES : TILE_COLUMNS;
}

/* All but `width` are constants. */
typedef struct tile {
    size_t rows, vectors, width;
    bool masked;
} tile;

typedef floats tile_sums[TILE_ROWS][WIDE_VECTORS];

#define EACH_SUM(size, i, v)                                                                       \
    UNROLLED                                                                                       \
    for (size_t i = 0; (i) < (size).rows; (i)++)                                                   \
        UNROLLED                                                                                   \
    for (size_t v = 0; (v) < (size).vectors; (v)++)

INLINE size_t vector_start(tile size, size_t vector) {
    return vector && vector + 1 == size.vectors ? size.width - LANES : vector * LANES;
}

INLINE floats load_in_tile(tile size, const float *row, size_t vector) {
    return size.masked ? load_part(row, size.width) : load(row + vector_start(size, vector));
}

/* All of the addend is read before any result is written, since the two may be one. */
INLINE void finish_tile(tile size, const band *job, size_t left, tile_sums sums) {
    size_t stride = job->out_stride;
    if (job->alpha != 1) {
        EACH_SUM (size, i, v) {
            sums[i][v] *= job->alpha;
        }
    }
    if (job->addend) {
        EACH_SUM (size, i, v) {
            sums[i][v] += load_in_tile(size, job->addend + left + i * stride, v);
        }
    }
    if (job->bias) {
        EACH_SUM (size, i, v) {
            sums[i][v] += load_in_tile(size, job->bias + left, v);
        }
    }
    if (job->relu) {
        EACH_SUM (size, i, v) {
            sums[i][v] = relu(sums[i][v]);
        }
    }
    float *out = job->out + left;
    EACH_SUM (size, i, v) {
        if (size.masked)
            store_part(out + i * stride, sums[i][v], size.width);
        else
            store(out + i * stride + vector_start(size, v), sums[i][v]);
    }
}

INLINE void multiply_tile(tile size, band *job, size_t left) {
    tile_sums sums;
    EACH_SUM (size, i, v) {
        sums[i][v] = splat(0);
    }
    const float *a = job->a, *b = job->b + (job->b_step ? left : left * job->depth);
    size_t b_step = job->b_step ? job->b_step : size.width;
    uintptr_t ahead = job->ahead;
    for (size_t k = 0; k < job->depth; k++, ahead += job->ahead_step) {
        __builtin_prefetch((const void *)ahead); /* NOLINT(performance-no-int-to-ptr) */
        EACH_SUM (size, i, v) {
            sums[i][v] = multiply_add(splat(a[k * job->a_step + i * job->a_row_stride]),
                                      load_in_tile(size, b + k * b_step, v), sums[i][v]);
        }
    }
    job->ahead = ahead;
    finish_tile(size, job, left, sums);
}

INLINE void multiply_band(size_t rows, band *job) {
    size_t left = 0, columns = job->columns, wide = (size_t)WIDE_VECTORS * LANES;
    if (columns < LANES) {
        multiply_tile((tile){rows, 1, columns, true}, job, 0);
        return;
    }
    if (2 * rows < TILE_ROWS && job->b_step)
        for (; left + wide == columns || left + wide + LANES <= columns; left += wide)
            multiply_tile((tile){rows, WIDE_VECTORS, wide, false}, job, left);
    for (size_t width; left < columns; left += width) {
        width = tile_width(columns - left);
        if (width > LANES)
            multiply_tile((tile){rows, 2, width, false}, job, left);
        else
            multiply_tile((tile){rows, 1, LANES, false}, job, left);
    }
}

#if REGISTERS == 32
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10)
#else
#define EACH_HEIGHT(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

#define DEFINE_BAND(rows)                                                                          \
    static void multiply_band_##rows(band *restrict job) {                                         \
        multiply_band(rows, job);                                                                  \
    }
#define BAND_ENTRY(rows) [rows] = multiply_band_##rows,

EACH_HEIGHT(DEFINE_BAND)

static void (*const band_kernels[TILE_ROWS + 1])(band *job) = {EACH_HEIGHT(BAND_ENTRY)};

#endif
