/* A product as panels of `b` that stay in the cache while all the rows of `a` pass over them. */
#ifndef SHEAF_KERNELS_SIMD_PANEL_H
#define SHEAF_KERNELS_SIMD_PANEL_H

#include "kernels/parallel_product.h"
#include "kernels/simd/cover.h"
#include "kernels/simd/transpose.h"

#define PACKED_DEPTH 256
#define PACKED_FLOATS (LANES == 16 ? 98304 : 49152) /* well inside the second-level cache */
#define PACKED_RUN 4                                /* rows of `b` that are copied together */
#define LEAST_TURNED_DEPTH 128

/* An unpacked panel is whole rows of `b`, so that the next one can be fetched in order. */
#define STREAMED_FLOATS 16384
#define LEAST_STREAMED_DEPTH 32

/* Weights of this size stay in the second-level cache from step to step, and need no fetching. A
 * processor with 16 lanes has a megabyte of it or more. */
#define RESIDENT_FLOATS (LANES == 16 ? 196608 : 65536)
#define RESIDENT_DEPTH 512

/* Rows of `a` go in groups, which stay in the cache while the narrow tiles at the edge follow the
 * others. The unit is a multiple of the usual tiles' heights. */
#define GROUP_ROWS 120
#define GROUP_UNIT 20

INLINE bool is_resident(const sheaf_product_shape *shape) {
    return shape->depth * shape->columns <= RESIDENT_FLOATS;
}

/* A transposed `a` is turned, a group of rows at a time, if enough columns and steps repay that. */
INLINE bool packs_a(const sheaf_product_shape *shape) {
    return shape->transpose_a && shape->rows >= (size_t)2 * GROUP_UNIT &&
           shape->columns >= 2 * TILE_COLUMNS && shape->depth >= LEAST_TURNED_DEPTH;
}

/* Few rows read `b` where it lies, since they would not repay a copy. */
INLINE bool packs_b(const sheaf_product_shape *shape) {
    return shape->transpose_b || packs_a(shape) || shape->rows > (is_resident(shape) ? 128 : 64);
}

/* Between the rows of that copy: an odd number of cache lines, which spreads them over the sets. */
INLINE size_t turned_stride(size_t depth) {
    size_t line = LINE_BYTES / sizeof(float);
    return (divide_up(depth, line) | 1) * line;
}

/* A tile of a wide, transposed `a` holds a cache line for each step, so it gets fewer steps. */
INLINE size_t panel_depth(const sheaf_product_shape *shape) {
    if (shape->transpose_a && shape->rows > LANES && !packs_a(shape))
        return even_part(shape->depth, PACKED_DEPTH / 2);
    if (packs_b(shape) || is_resident(shape))
        return even_part(shape->depth, packs_b(shape) ? PACKED_DEPTH : RESIDENT_DEPTH);
    size_t depth = STREAMED_FLOATS / shape->columns;
    return even_part(shape->depth, depth < LEAST_STREAMED_DEPTH ? LEAST_STREAMED_DEPTH : depth);
}

INLINE size_t panel_width(const sheaf_product_shape *shape, size_t depth) {
    if (!packs_b(shape) || shape->columns * depth <= PACKED_FLOATS)
        return shape->columns;
    return divide_up(even_part(shape->columns, PACKED_FLOATS / depth), TILE_COLUMNS) * TILE_COLUMNS;
}

/* The copy of `a` comes before that of `b`. */
INLINE size_t turned_scratch(const sheaf_product_shape *shape) {
    return packs_a(shape) ? GROUP_ROWS * turned_stride(panel_depth(shape)) : 0;
}

static size_t panel_scratch(const sheaf_product_shape *shape) {
    size_t depth = panel_depth(shape);
    return packs_b(shape) ? turned_scratch(shape) + depth * (panel_width(shape, depth) + LANES) : 0;
}

/* Copies up to a vector from each of `depth` rows of `b`, or from columns if it is transposed. */
static void pack_vectors(const sheaf_product_shape *shape, const panel *job, size_t left,
                         size_t count, float *out, size_t out_step) {
    if (!shape->transpose_b) {
        for (size_t k = 0; k < job->depth; k++)
            store(out + k * out_step,
                  load_part(job->b + k * job->b_step + left, count) * job->alpha);
        return;
    }
    for (size_t k = 0; count < LANES && k < job->depth; k++)
        store(out + k * out_step, splat(0));
    transpose_strided(count, job->depth, out, out_step, job->b + left * shape->depth, shape->depth);
}

/* Copies the first `columns` of an untransposed `b`, which are whole tiles, in memory's order. */
static void pack_whole_tiles(const panel *job, size_t columns, float *packed) {
    size_t depth = job->depth, b_step = job->b_step;
    const float *b = job->b;
    floats alpha = splat(job->alpha);
    for (size_t first = 0; first < depth; first += PACKED_RUN)
        for (size_t left = 0; left < columns; left += TILE_COLUMNS)
            for (size_t k = first; k < least(depth, first + PACKED_RUN); k++) {
                const float *from = b + k * b_step + left;
                float *to = packed + left * depth + k * TILE_COLUMNS;
                for (size_t at = 0; at < TILE_COLUMNS * sizeof *b; at += LINE_BYTES)
                    fetch((uintptr_t)from + PACKED_RUN * b_step * sizeof *b + at);
                store(to, load(from) * alpha);
                store(to + LANES, load(from + LANES) * alpha);
            }
}

/* Points `job` at a packed copy of its `b`. The copy takes in alpha where that comes free. */
static void pack_b(const sheaf_product_shape *shape, panel *job, float *packed) {
    size_t whole = shape->transpose_b ? 0 : tiles_across(job->columns, TILE_COLUMNS) * TILE_COLUMNS;
    pack_whole_tiles(job, whole, packed);
    for (size_t left = whole, width; left < job->columns; left += width) {
        width = tile_width(job->columns - left);
        float *out = packed + left * job->depth;
        size_t out_step = width > LANES ? TILE_COLUMNS : LANES;
        pack_vectors(shape, job, left, least(width, LANES), out, out_step);
        if (width > LANES)
            pack_vectors(shape, job, left + width - LANES, LANES, out + LANES, out_step);
    }
    job->scales = job->scales && shape->transpose_b;
    job->b = packed;
    job->packed = true;
}

/* Spreads the fetching of the next panel of an unpacked `b` over the steps of this one. */
static void plan_fetching(panel *job, size_t rows) {
    size_t steps = divide_up(rows, DOUBLE_ROWS) * divide_up(job->columns, TILE_COLUMNS);
    job->ahead = (uintptr_t)(job->b + job->depth * job->b_step);
    job->ahead_step = job->columns * sizeof(float) / steps;
}

/* Makes a panel of their own of some rows, whose `a` is no longer transposed. Its tiles fetch the
 * `later` rows that follow. */
static void cover_turned(panel job, size_t top, size_t rows, size_t later, float *turned) {
    size_t tiles = divide_up(rows, DOUBLE_ROWS) * divide_up(job.columns, TILE_COLUMNS);
    transpose_strided(job.depth, rows, turned, turned_stride(job.depth), job.a + top, job.a_step);
    job.later = (later_rows){.first = (uintptr_t)(job.a + top + rows),
                             .count = later ? job.depth : 0,
                             .size = later * sizeof(float) + LINE_BYTES - 1,
                             .stride = job.a_step * sizeof(float),
                             .at_a_time = divide_up(job.depth, tiles)};
    job.a = turned;
    job.a_row_stride = turned_stride(job.depth);
    job.a_step = 1;
    job.out += top * job.out_stride;
    job.addend = job.addend ? job.addend + top * job.out_stride : NULL;
    cover_panel(&job, 0, (uint32_t)rows);
}

/* `turned` is NULL unless `a` is to be packed. */
static void multiply_panel(sheaf_window window, panel *job, bool fetches, float *turned) {
    size_t rows = window.bottom - window.top;
    size_t height = divide_up(even_part(rows, GROUP_ROWS), GROUP_UNIT) * GROUP_UNIT;
    if (fetches)
        plan_fetching(job, rows);
    for (size_t top = window.top; top < window.bottom; top += height) {
        size_t count = least(height, window.bottom - top);
        if (turned)
            cover_turned(*job, top, count, least(height, window.bottom - top - count), turned);
        else
            cover_panel(job, top, (uint32_t)count);
        sheaf_spend(job->depth * job->columns);
    }
}

/* The first panel down a column takes in the addend, and the last the bias and the relu. */
static panel panel_at(const sheaf_product_shape *shape, const sheaf_product_operands *operands,
                      size_t left, size_t columns, size_t k, size_t depth) {
    const float *addend = k ? operands->out : operands->addend, *bias = operands->bias;
    size_t a_step = shape->transpose_a ? shape->rows : 1;
    bool is_last = k + depth == shape->depth;
    return (panel){
        .columns = columns,
        .depth = depth,
        .a = (const float *)operands->a + k * a_step,
        .a_row_stride = shape->transpose_a ? 1 : shape->depth,
        .a_step = a_step,
        .b = (const float *)operands->b +
             (shape->transpose_b ? left * shape->depth + k : k * shape->columns + left),
        .b_step = shape->columns,
        .out = (float *)operands->out + left,
        .addend = addend ? addend + left : NULL,
        .bias = bias && is_last ? bias + left : NULL,
        .out_stride = shape->columns,
        .alpha = (float)operands->alpha,
        .scales = operands->alpha != 1,
        .relu = operands->relu && is_last,
    };
}

/* The steps of each sum from `front`, where a panel starts, up to `back`. If they are not the
 * first, they take in no addend. */
typedef struct span {
    size_t front, back;
    bool continues; /* the thread goes on to the steps after them, which are worth fetching */
} span;

/* The whole shape chooses the depth of a panel, and so the order of each sum, in every window. */
static void multiply_panels(const sheaf_product_shape *shape,
                            const sheaf_product_operands *operands, sheaf_window window, span steps,
                            float *scratch) {
    size_t depth = panel_depth(shape), width = panel_width(shape, depth);
    bool streams =
        !packs_b(shape) && !is_resident(shape) && window.right - window.left == shape->columns;
    for (size_t left = window.left, columns; left < window.right; left += columns) {
        /* A panel takes in a remainder that would be narrower than a vector. */
        columns = window.right - left < width + LANES ? window.right - left : width;
        for (size_t k = steps.front; k < steps.back; k += depth) {
            panel job = panel_at(shape, operands, left, columns, k, least(depth, steps.back - k));
            if (k && k == steps.front)
                job.addend = NULL;
            if (packs_b(shape))
                pack_b(shape, &job, scratch + turned_scratch(shape));
            multiply_panel(window, &job, streams && (k + depth < steps.back || steps.continues),
                           packs_a(shape) ? scratch : NULL);
        }
    }
}

#endif
