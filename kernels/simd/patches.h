/* Sums multiples of patches: a few short rows of floats, read where they lie. */
#ifndef SHEAF_KERNELS_SIMD_PATCHES_H
#define SHEAF_KERNELS_SIMD_PATCHES_H

#include "kernels/simd/sparse.h"

#define PATCH_SIDE 6 /* the most rows in a tile, and the most vectors in a row */

/* Each term gives a factor, and the offset of a patch in `dense`. Their sum is added to `out`,
 * whose rows may overlap. */
typedef struct patch_sum {
    const term *terms, *end;
    const float *dense;
    size_t dense_stride;
    float *out;
    size_t out_stride;
} patch_sum;

INLINE void add_patch_tile(size_t rows, size_t vectors, const patch_sum *job) {
    floats sums[SPARSE_VECTORS] = {0};
    for (const term *at = job->terms; at < job->end; at++) {
        const float *patch = job->dense + at->offset;
        OPAQUE(patch);
        UNROLLED
        for (size_t i = 0; i < rows * vectors; i++) {
            floats x = load(patch + i / vectors * job->dense_stride + i % vectors * LANES);
            sums[i] = multiply_add(splat(at->factor), x, sums[i]);
        }
    }
    float *out = job->out;
    size_t stride = job->out_stride;
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++) {
        float *to = out + i / vectors * stride + i % vectors * LANES;
        store(to, load(to) + sums[i]);
    }
}

/* Each calls X(rows, vectors). A tile has SPARSE_VECTORS at most. */
#define TWO_PATCH_TILES(X, vectors) X(1, vectors) X(2, vectors)
#define FOUR_PATCH_TILES(X, vectors) TWO_PATCH_TILES(X, vectors) X(3, vectors) X(4, vectors)
#define SIX_PATCH_TILES(X, vectors) FOUR_PATCH_TILES(X, vectors) X(5, vectors) X(6, vectors)
#define EACH_PATCH_TILE(X)                                                                         \
    SIX_PATCH_TILES(X, 1)                                                                          \
    SIX_PATCH_TILES(X, 2)                                                                          \
    FOUR_PATCH_TILES(X, 3) TWO_PATCH_TILES(X, 4) X(3, 4) TWO_PATCH_TILES(X, 5) TWO_PATCH_TILES(X, 6)

#define DEFINE_PATCH_TILE(rows, vectors)                                                           \
    static void add_patches_##rows##_by_##vectors(const patch_sum *job) {                          \
        add_patch_tile(rows, vectors, job);                                                        \
    }
#define PATCH_ENTRY(rows, vectors) [vectors][rows] = add_patches_##rows##_by_##vectors,

EACH_PATCH_TILE(DEFINE_PATCH_TILE)

/* A patch, and the tiles of about equal size that cover it. */
typedef struct patch_shape {
    size_t rows, vectors;
    size_t tile_rows, tile_vectors;
} patch_shape;

static patch_shape shape_patch(size_t rows, size_t width) {
    size_t vectors = divide_up(width, LANES), across = even_part(vectors, PATCH_SIDE);
    return (patch_shape){rows, vectors, even_part(rows, least(PATCH_SIDE, SPARSE_VECTORS / across)),
                         across};
}

INLINE void add_patches(const patch_shape *shape, patch_sum job) {
    static void (*const tiles[PATCH_SIDE + 1][PATCH_SIDE + 1])(const patch_sum *) = {
        EACH_PATCH_TILE(PATCH_ENTRY)};
    const float *dense = job.dense;
    float *out = job.out;
    for (size_t top = 0; job.terms < job.end && top < shape->rows; top += shape->tile_rows) {
        for (size_t left = 0; left < shape->vectors; left += shape->tile_vectors) {
            job.dense = dense + top * job.dense_stride + left * LANES;
            job.out = out + top * job.out_stride + left * LANES;
            tiles[least(shape->tile_vectors, shape->vectors - left)]
                 [least(shape->tile_rows, shape->rows - top)](&job);
        }
    }
}

/* Writes a term, and moves past it only if its factor is not zero: there is no branch. */
INLINE term *append_term(term *next, const float *factor, uint32_t offset) {
    uint32_t bits;
    memcpy(&bits, factor, sizeof bits);
    memcpy(&next->factor, &bits, sizeof bits);
    next->offset = offset;
    return next + (bits << 1 != 0);
}

#endif
