/* A product as panels of `b` that stay in the cache while all the rows of `a` pass over them. */
#ifndef SHEAF_KERNELS_SIMD_PANEL_H
#define SHEAF_KERNELS_SIMD_PANEL_H

#include "kernels/product_chore.h"
#include "kernels/simd/cover.h"
#include "kernels/simd/transpose.h"

#define PACKED_DEPTH 256
#define PACKED_FLOATS 49152 /* well inside any second-level cache */

/* An unpacked panel is whole rows of `b`, so that the next one can be fetched in order. */
#define STREAMED_FLOATS 16384
#define LEAST_STREAMED_DEPTH 32

/* Rows of `a` go in groups, whose height is a multiple of those of the gradient tiles. */
#define GROUP_ROWS 120
#define GROUP_UNIT 20

/* Few rows read `b` where it lies, since they would not repay a copy. */
INLINE bool packs_b(const sheaf_product_shape *shape) {
    return shape->transpose_b || shape->rows > 24;
}

/* The rows of a wide, transposed `a` lie so far apart that they may all share one cache set. */
INLINE bool packs_a(const sheaf_product_shape *shape) {
    return shape->transpose_a && shape->rows > 64 && shape->depth > 16 &&
           shape->columns > 2 * TILE_COLUMNS;
}

/* A tile of a transposed `a` holds a cache line for each step, so it gets fewer steps. */
INLINE size_t panel_depth(const sheaf_product_shape *shape) {
    if (packs_b(shape))
        return even_part(shape->depth, shape->transpose_a ? PACKED_DEPTH / 2 : PACKED_DEPTH);
    size_t depth = STREAMED_FLOATS / shape->columns;
    return even_part(shape->depth, depth < LEAST_STREAMED_DEPTH ? LEAST_STREAMED_DEPTH : depth);
}

INLINE size_t panel_width(const sheaf_product_shape *shape, size_t depth) {
    if (!packs_b(shape) || shape->columns * depth <= PACKED_FLOATS)
        return shape->columns;
    return divide_up(even_part(shape->columns, PACKED_FLOATS / depth), TILE_COLUMNS) * TILE_COLUMNS;
}

INLINE size_t packed_b_size(const sheaf_product_shape *shape, size_t depth) {
    return packs_b(shape) ? depth * (panel_width(shape, depth) + LANES) : 0;
}

static size_t panel_scratch(const sheaf_product_shape *shape) {
    size_t depth = panel_depth(shape);
    return packed_b_size(shape, depth) + (packs_a(shape) ? depth * GROUP_ROWS + LANES : 0);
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

/* Points `job` at a packed copy of its `b`. The copy takes in alpha where that comes free, which
 * spares each tile a multiplication: a tenth of its work at a depth of ten. */
static void pack_b(const sheaf_product_shape *shape, panel *job, float *packed) {
    for (size_t left = 0, width; left < job->columns; left += width) {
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

/* Points `job` at a dense copy of its transposed `a`. Each row spills into the next one's place. */
static void pack_a(panel *job, size_t rows, float *packed) {
    for (size_t k = 0; k < job->depth; k++)
        for (size_t i = 0; i < rows; i += LANES)
            store(packed + k * rows + i,
                  load_part(job->a + k * job->a_step + i, least(LANES, rows - i)));
    job->a = packed;
    job->a_step = rows;
}

/* Fetches the next panel of an unpacked `b`, or else the rows of the result that come next. */
static void plan_fetching(panel *job, size_t rows, bool is_last) {
    size_t turns = divide_up(rows, tile_height(job)) * divide_up(job->columns, TILE_COLUMNS) *
                   divide_up(job->depth, TURN);
    size_t row_bytes = job->columns * sizeof(float);
    if (job->packed) {
        job->ahead = (uintptr_t)(job->addend ? job->addend : job->out) + SHALLOW_ROWS * row_bytes;
        job->ahead_step = job->columns == job->out_stride ? rows * row_bytes / turns : 0;
    } else {
        bool fetches = !is_last && job->columns == job->b_step;
        job->ahead = (uintptr_t)job->b + (fetches ? job->depth * row_bytes : 0);
        job->ahead_step = fetches ? job->depth * row_bytes / turns : 0;
    }
}

/* Goes from the last group to the first. A product reads weights from first to last, so an update
 * then starts with those that are still in the cache, and ends with those that are needed next. */
static void multiply_panel(sheaf_window window, const panel *whole, bool is_last, float *packed_a) {
    size_t all_rows = window.bottom - window.top;
    size_t height = divide_up(even_part(all_rows, GROUP_ROWS), GROUP_UNIT) * GROUP_UNIT;
    for (size_t group = all_rows <= height ? 1 : divide_up(all_rows, height); group-- > 0;) {
        size_t top = window.top + group * height, rows = least(height, window.bottom - top);
        panel job = *whole;
        job.a += top * job.a_row_stride;
        job.out += top * job.out_stride;
        job.addend = job.addend ? job.addend + top * job.out_stride : NULL;
        if (packed_a)
            pack_a(&job, rows, packed_a);
        plan_fetching(&job, rows, is_last);
        cover_panel(&job, (uint32_t)rows);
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
    float *packed_a = packs_a(shape) ? scratch + packed_b_size(shape, depth) : NULL;
    for (size_t left = window.left, columns; left < window.right; left += columns) {
        /* A panel takes in a remainder that would be narrower than a vector. */
        columns = window.right - left < width + LANES ? window.right - left : width;
        for (size_t k = steps.front; k < steps.back; k += depth) {
            panel job = panel_at(shape, operands, left, columns, k, least(depth, steps.back - k));
            if (k && k == steps.front)
                job.addend = NULL;
            if (packs_b(shape))
                pack_b(shape, &job, scratch);
            multiply_panel(window, &job, k + depth >= steps.back && !steps.continues, packed_a);
        }
    }
}

#endif
