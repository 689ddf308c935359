/* Sums multiples of patches: a few short rows of floats, read where they lie. */
#ifndef SHEAF_KERNELS_SIMD_PATCHES_H
#define SHEAF_KERNELS_SIMD_PATCHES_H

#include "kernels/simd/padded_image.h"
#include "kernels/simd/sparse.h"
#include "kernels/simd/transpose.h"

#define PATCH_SIDE 6 /* the most rows in a tile, and the most vectors in a row */
#define PATCH_VECTORS (REGISTERS - 4)

/* Each term gives a factor, and the offset of a patch in `dense`. Their sum is added to `out`,
 * whose rows may overlap. */
typedef struct patch_sum {
    const term *terms, *end;
    const float *dense;
    size_t dense_stride;
    float *out;
    size_t out_stride;
} patch_sum;

INLINE void add_patch_tile(size_t rows, size_t vectors, patch_sum job) {
    floats sums[PATCH_SIDE][PATCH_SIDE] = {0};
    for (const term *at = job.terms; at < job.end; at++) {
        const float *row = job.dense + at->offset;
        UNROLLED
        for (size_t i = 0; i < rows; i++, row += job.dense_stride) {
            OPAQUE(row);
            UNROLLED
            for (size_t v = 0; v < vectors; v++) {
                sums[i][v] = multiply_add(splat(at->factor), load(row + v * LANES), sums[i][v]);
            }
        }
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++, job.out += job.out_stride) {
        OPAQUE(job.out);
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            store(job.out + v * LANES, load(job.out + v * LANES) + sums[i][v]);
        }
    }
}

/* Each calls X(rows, vectors). Tiles that the registers cannot hold stay empty, and unused. */
#define PATCH_TILES(X, vectors)                                                                    \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define EACH_PATCH_TILE(X)                                                                         \
    PATCH_TILES(X, 1)                                                                              \
    PATCH_TILES(X, 2) PATCH_TILES(X, 3) PATCH_TILES(X, 4) PATCH_TILES(X, 5) PATCH_TILES(X, 6)

#define DEFINE_PATCH_TILE(rows, vectors)                                                           \
    static void add_patches_##rows##_by_##vectors(const patch_sum *job) {                          \
        if ((rows) * (vectors) <= PATCH_VECTORS)                                                   \
            add_patch_tile(rows, vectors, *job);                                                   \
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
    return (patch_shape){rows, vectors, even_part(rows, least(PATCH_SIDE, PATCH_VECTORS / across)),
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

/* The channels in a slice of a padded image. Many are cut into whole vectors, as many as a tile
 * takes. */
static size_t patch_pixel(const sheaf_windows *shape) {
    size_t taps = shape->across.taps, channels = shape->channels;
    if (channels < LANES)
        return channels;
    return even_part(divide_up(channels, LANES), taps < PATCH_SIDE ? PATCH_SIDE / taps : 1) * LANES;
}

/* Copies a slice of `count` filters from a kernel into patches, or else back. */
static void move_filters(const padded_image *on, size_t slice, bool into, size_t count,
                         float *patches, size_t line, size_t patch_size, float *kernel) {
    const sheaf_windows *shape = on->shape;
    size_t taps = shape->across.taps, filters = shape->filters;
    size_t together = on->pixel == shape->channels ? taps : 1;
    size_t run = together * slice_channels(on, slice);
    for (size_t tap = 0; tap < shape->down.taps * taps; tap += together) {
        float *weights = kernel + (tap * shape->channels + slice * on->pixel) * filters;
        float *patch = patches + tap / taps * line + tap % taps * on->pixel;
        if (into)
            transpose_strided(run, count, patch, patch_size, weights, filters);
        else
            transpose_strided(count, run, weights, filters, patch, patch_size);
    }
}

/* Writes a term, and moves past it only if its factor is not zero: there is no branch. */
INLINE term *append_term(term *next, term found) {
    uint32_t bits;
    memcpy(&bits, &found.factor, sizeof bits);
    memcpy(&next->factor, &bits, sizeof bits);
    next->offset = found.offset;
    return next + (bits << 1 != 0);
}

#endif
