/* The inner loops of most products. At each step, each row of a tile takes in an element of `a`
 * times a piece of a row of `b`. */
#ifndef SHEAF_KERNELS_SIMD_GRID_H
#define SHEAF_KERNELS_SIMD_GRID_H

#include "kernels/simd/pairs.h"
#include "kernels/simd/tile.h"

/* The most rows in a tile of one, two and four vectors. */
#define SINGLE_ROWS MOST_TILE_ROWS
#define DOUBLE_ROWS (REGISTERS == 32 ? 10 : 6)
#define QUADRUPLE_ROWS (REGISTERS == 32 ? 4 : 2)

/* Steps in a turn of the inner loop that fetches nothing. Small tiles take more, to dilute the
 * loop's own work. */
#define TURN (REGISTERS == 32 ? 2 : 4)

/* Rows that are about to be packed, and are fetched a few before each tile. Sizes are in bytes. */
typedef struct later_rows {
    uintptr_t first;
    size_t count, size, stride, at_a_time;
} later_rows;

/* out = relu(addend + alpha * a·b + bias), for a part of a product. */
typedef struct panel {
    size_t columns, depth;
    const float *a;
    size_t a_row_stride, a_step;
    const float *b;
    size_t b_step;
    bool packed; /* `b` holds each tile's columns in turn, as rows of whole vectors */
    float *out;
    const float *addend, *bias;
    size_t out_stride;
    float alpha;
    bool scales, relu;
    uintptr_t ahead; /* memory that is needed soon, and is fetched a little at each step */
    size_t ahead_step;
    later_rows later;
} panel;

/* Tiles of one size within a panel. */
typedef struct grid {
    size_t top, left;
    size_t down, across; /* counts of tiles, at least one each */
    size_t width;
} grid;

/* All of the addend is read before any result is written, since the two may be one. */
INLINE void finish_tile(tile size, tile_sums sums, const panel *job, size_t at, size_t left) {
    if (__builtin_expect(job->scales, false))
        EACH_SUM (size, i, v)
            sums[i][v] *= job->alpha;
    if (job->addend)
        add_rows(size, sums, job->addend + at, job->out_stride);
    if (__builtin_expect(job->bias != NULL, false))
        add_rows(size, sums, job->bias + left, 0);
    if (__builtin_expect(job->relu, false))
        EACH_SUM (size, i, v)
            sums[i][v] = relu(sums[i][v]);
    store_rows(size, sums, job->out + at, job->out_stride);
}

/* A place in the rows of `a`. Five rows share a pointer, and distances are in bytes, so that x86
 * reaches ten rows from four registers. */
typedef struct cursor {
    const char *upper, *lower;
    size_t stride, three_strides;
} cursor;

INLINE const float *row_at(const cursor *a, size_t row) {
    const char *first = row < 5 ? a->upper : a->lower;
    return (const float *)(first + (row % 5 == 3 ? a->three_strides : row % 5 * a->stride));
}

INLINE void make_opaque(cursor *a, size_t rows) {
    OPAQUE(a->upper);
    OPAQUE(a->stride);
    if (rows > 5)
        OPAQUE(a->lower);
}

INLINE void advance(cursor *a, size_t floats) {
    a->upper += floats * sizeof(float);
    a->lower += floats * sizeof(float);
}

INLINE void multiply_step(tile size, tile_sums sums, cursor *a, size_t ahead, const float *b,
                          tile b_size) {
    make_opaque(a, size.rows);
    EACH_SUM (size, i, v) {
        floats factor = splat(row_at(a, i)[ahead]);
        sums[i][v] = multiply_add(factor, load_in_tile(b_size, b, v), sums[i][v]);
        IN_REGISTER(sums[i][v]);
    }
}

/* Columns that fill half a vector at most get two lanes each, and so take two steps at a time. */
INLINE void multiply_in_pairs(tile size, tile_sums sums, cursor *a, const float *b, size_t b_step,
                              size_t count) {
    for (; count > 0; count--, advance(a, 2), b += 2 * b_step) {
        floats both = interleave(load_part(b, size.width), load_part(b + b_step, size.width));
        make_opaque(a, size.rows);
        EACH_SUM (size, i, v)
            sums[i][v] = multiply_add(repeat_pair(row_at(a, i)), both, sums[i][v]);
    }
    EACH_SUM (size, i, v)
        sums[i][v] = add_pairs(sums[i][v]);
}

INLINE void multiply_in_turns(tile size, tile_sums sums, cursor *a, const float *b, tile b_size,
                              size_t b_step, size_t turns) {
    for (; turns > 0; turns--, advance(a, TURN)) {
        UNROLLED
        for (size_t k = 0; k < TURN; k++, b += b_step) {
            OPAQUE(b);
            multiply_step(size, sums, a, k, b, b_size);
        }
    }
}

/* Fetches `lines` at each step. They must cover `ahead_step`, for a line that is passed over is
 * later waited for. */
INLINE void multiply_fetching(size_t lines, tile size, tile_sums sums, const panel *job, cursor *a,
                              const float *b, tile b_size, size_t b_step, size_t steps,
                              uintptr_t *ahead) {
    for (; steps > 0; steps--, advance(a, job->a_step), b += b_step) {
        for (size_t line = 0; line < lines; line++)
            fetch(*ahead + line * LINE_BYTES);
        *ahead += job->ahead_step;
        multiply_step(size, sums, a, 0, b, b_size);
    }
}

INLINE void multiply_tile(tile size, tile_sums sums, const panel *job, const float *first_row,
                          const float *b, uintptr_t *ahead) {
    tile b_size = {1, size.vectors, job->packed ? size.vectors * LANES : size.width};
    size_t b_step = job->packed ? b_size.width : job->b_step, steps = job->depth;
    size_t a_step = job->a_step, stride = job->a_row_stride * sizeof(float);
    cursor a = {(const char *)first_row, (const char *)first_row + 5 * stride, stride, 3 * stride};
    OPAQUE(a.three_strides);
    EACH_SUM (size, i, v)
        sums[i][v] = splat(0);
    if (size.vectors == 1 && 2 * size.width <= LANES && a_step == 1) {
        multiply_in_pairs(size, sums, &a, b, b_step, steps / 2);
        steps %= 2;
    } else if (a_step == 1 && !job->ahead_step) {
        multiply_in_turns(size, sums, &a, b, b_size, b_step, steps / TURN);
        steps %= TURN;
    }
    b += (job->depth - steps) * b_step;
    if (size.vectors * sizeof(floats) == 2 * LINE_BYTES && job->ahead_step > LINE_BYTES)
        multiply_fetching(2, size, sums, job, &a, b, b_size, b_step, steps, ahead);
    else
        multiply_fetching(1, size, sums, job, &a, b, b_size, b_step, steps, ahead);
}

static void fetch_some_rows(later_rows *rows) {
    for (size_t i = least(rows->at_a_time, rows->count); i > 0; i--, rows->count--) {
        for (size_t at = 0; at < rows->size; at += LINE_BYTES)
            fetch_far(rows->first + at);
        rows->first += rows->stride;
    }
}

/* A product that is large enough to be packed has its result beyond the cache. The tile's place in
 * it arrives while the sums are made. */
INLINE void fetch_for_tile(tile size, panel *job, size_t at) {
    for (size_t i = 0; i < size.rows; i++, at += job->out_stride)
        for (size_t line = 0; line < size.vectors * sizeof(floats); line += LINE_BYTES)
            fetch((uintptr_t)(job->out + at) + line);
    if (job->later.count)
        fetch_some_rows(&job->later);
}

INLINE void multiply_grid(size_t rows, size_t vectors, panel *job, const grid *tiles) {
    tile size = {rows, vectors, tiles->width};
    size_t b_column_stride = job->packed ? job->depth : 1;
    size_t bottom = tiles->top + tiles->down * rows,
           right = tiles->left + tiles->across * size.width;
    uintptr_t ahead = job->ahead;
    for (size_t top = tiles->top; top < bottom; top += rows) {
        const float *a = job->a + top * job->a_row_stride;
        for (size_t left = tiles->left; left < right; left += size.width) {
            tile_sums sums;
            if (job->packed)
                fetch_for_tile(size, job, top * job->out_stride + left);
            multiply_tile(size, sums, job, a, job->b + left * b_column_stride, &ahead);
            finish_tile(size, sums, job, top * job->out_stride + left, left);
        }
    }
    job->ahead = ahead;
}

/* Each calls X(rows, vectors). */
#define UP_TO_2(X, vectors) X(1, vectors) X(2, vectors)
#define UP_TO_4(X, vectors) UP_TO_2(X, vectors) X(3, vectors) X(4, vectors)
#define UP_TO_6(X, vectors) UP_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#define UP_TO_10(X, vectors)                                                                       \
    UP_TO_6(X, vectors) X(7, vectors) X(8, vectors) X(9, vectors) X(10, vectors)
#if REGISTERS == 32
#define EACH_TILE(X) UP_TO_10(X, 1) UP_TO_10(X, 2) UP_TO_4(X, 4)
#else
#define EACH_TILE(X) UP_TO_10(X, 1) UP_TO_6(X, 2) UP_TO_2(X, 4)
#endif

#define DEFINE_GRID(rows, vectors)                                                                 \
    static void multiply_##rows##_by_##vectors(panel *restrict job, const grid *restrict tiles) {  \
        multiply_grid(rows, vectors, job, tiles);                                                  \
    }
#define GRID_ENTRY(rows, vectors) [vectors][rows] = multiply_##rows##_by_##vectors,

EACH_TILE(DEFINE_GRID)

static void multiply_tiles(size_t rows, panel *job, grid tiles) {
    static void (*const kernels[][SINGLE_ROWS + 1])(panel *,
                                                    const grid *) = {EACH_TILE(GRID_ENTRY)};
    kernels[divide_up(tiles.width, LANES)][rows](job, &tiles);
}

#endif
