/* A product as panels of `b` that stay in the cache while every band of `a` passes over them. */
#ifndef SHEAF_KERNELS_SIMD_PANEL_H
#define SHEAF_KERNELS_SIMD_PANEL_H

#include "kernels/kernels.h"
#include "kernels/simd/tile.h"
#include "kernels/simd/transpose.h"

#define PACKED_DEPTH 256
#define PACKED_FLOATS 49152 /* well inside any second-level cache */
#define STREAMED_FLOATS 8192
#define LEAST_STREAMED_DEPTH 32

/* Few bands read `b` where it lies, since they would not repay a copy. */
INLINE bool packs_b(const sheaf_product_shape *shape) {
    return shape->transpose_b || shape->rows > 4 * TILE_ROWS;
}

/* The size of the fewest equal parts of `total` that are no larger than `most`. */
INLINE size_t even_part(size_t total, size_t most) {
    return total <= most ? total : divide_up(total, divide_up(total, most));
}

INLINE size_t panel_depth(const sheaf_product_shape *shape) {
    if (packs_b(shape))
        return even_part(shape->depth, PACKED_DEPTH);
    size_t depth = STREAMED_FLOATS / shape->columns;
    return even_part(shape->depth, depth < LEAST_STREAMED_DEPTH ? LEAST_STREAMED_DEPTH : depth);
}

INLINE size_t panel_width(const sheaf_product_shape *shape, size_t depth) {
    if (shape->columns * depth <= PACKED_FLOATS)
        return shape->columns;
    return divide_up(even_part(shape->columns, PACKED_FLOATS / depth), TILE_COLUMNS) * TILE_COLUMNS;
}

static size_t panel_scratch(const sheaf_product_shape *shape) {
    size_t depth = panel_depth(shape);
    return packs_b(shape) ? depth * (panel_width(shape, depth) + LANES) : 0;
}

static void pack_tile(size_t depth, size_t width, float *out, const float *in, size_t stride,
                      float alpha) {
    for (size_t k = 0; k < depth; k++, out += width) {
        const float *row = in + k * stride;
        if (width < LANES) {
            store_part(out, load_part(row, width) * alpha, width);
            continue;
        }
        store(out, load(row) * alpha);
        store(out + width - LANES, load(row + width - LANES) * alpha);
    }
}

/* Points `job` at a packed copy of its panel. The copy takes in alpha where that comes free, which
 * spares each tile a multiplication: a tenth of its work at a depth of ten. */
static void pack_panel(const sheaf_product_shape *shape, band *job, float *packed) {
    for (size_t left = 0, width; left < job->columns; left += width) {
        width = tile_width(job->columns - left);
        float *out = packed + left * job->depth;
        if (shape->transpose_b)
            transpose_strided(width, job->depth, out, width, job->b + left * shape->depth,
                              shape->depth);
        else
            pack_tile(job->depth, width, out, job->b + left, shape->columns, job->alpha);
    }
    job->alpha = shape->transpose_b ? job->alpha : 1;
    job->b = packed;
    job->b_step = 0;
}

/* The bands differ in height by one row at most, so that none is too low to run at full speed. */
static void multiply_panel(size_t rows, band *job) {
    size_t bands = divide_up(rows, TILE_ROWS), low = rows / bands, higher = rows % bands;
    size_t steps = divide_up(job->columns, TILE_COLUMNS) * job->depth;
    const float *a = job->a, *addend = job->addend;
    float *out = job->out;
    if (job->b_step) {
        job->ahead = (uintptr_t)job->b + job->depth * job->b_step * sizeof(float);
        job->ahead_step = divide_up(job->depth * job->columns * sizeof(float), steps * bands);
    } else {
        job->ahead_step = divide_up(TILE_ROWS * job->columns * sizeof(float), steps);
    }
    for (size_t i = 0, top = 0; i < bands; i++) {
        size_t height = low + (i < higher);
        job->a = a + top * job->a_row_stride;
        job->out = out + top * job->out_stride;
        job->addend = addend ? addend + top * job->out_stride : NULL;
        if (!job->b_step)
            job->ahead = (uintptr_t)(addend ? job->addend : job->out) +
                         height * job->out_stride * sizeof(float);
        band_kernels[height](job);
        top += height;
    }
}

/* The first panel down a column takes in the addend, and the last the bias and the relu. */
static band panel_at(const sheaf_product_shape *shape, const sheaf_product_operands *operands,
                     size_t left, size_t columns, size_t k, size_t depth) {
    const float *addend = k ? operands->out : operands->addend, *bias = operands->bias;
    size_t a_step = shape->transpose_a ? shape->rows : 1;
    bool is_last = k + depth == shape->depth;
    return (band){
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
        .relu = operands->relu && is_last,
    };
}

static void multiply_panels(const sheaf_product_shape *shape,
                            const sheaf_product_operands *operands) {
    size_t depth = panel_depth(shape), width = panel_width(shape, depth);
    for (size_t left = 0, columns; left < shape->columns; left += columns) {
        /* A panel takes in a remainder that would be narrower than a vector. */
        columns = shape->columns - left < width + LANES ? shape->columns - left : width;
        for (size_t k = 0; k < shape->depth; k += depth) {
            band job = panel_at(shape, operands, left, columns, k, least(depth, shape->depth - k));
            if (packs_b(shape))
                pack_panel(shape, &job, operands->scratch);
            multiply_panel(shape->rows, &job);
        }
    }
}

#endif
