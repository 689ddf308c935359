/* Chooses among the ways to multiply float32 matrices, by shape alone. */
#ifndef SHEAF_KERNELS_SIMD_PRODUCT_H
#define SHEAF_KERNELS_SIMD_PRODUCT_H

#include "kernels/simd/dot.h"
#include "kernels/simd/finish.h"
#include "kernels/simd/narrow.h"
#include "kernels/simd/slabs.h"
#include "kernels/simd/thin.h"
#include "kernels/simd/update.h"

/* Each dot product ends with a sum across lanes, which only a long one repays. Packing costs as
 * much for each element of `b`, which only many rows repay. */
INLINE bool suits_dots(const sheaf_product_shape *shape) {
    return shape->transpose_b && shape->rows <= 32 && shape->depth >= LANES &&
           shape->rows * LANES <= 4 * shape->depth;
}

/* The window has every row. */
static void multiply_by_dots(const sheaf_product_shape *shape,
                             const sheaf_product_operands *operands, sheaf_window window,
                             float *scratch) {
    size_t columns = window.right - window.left, stride = dot_stride(columns);
    float *sums = scratch, *a_rows = sums + padded(shape->rows * stride);
    bool transposes = shape->transpose_a && shape->rows > 1;
    if (transposes)
        transpose(shape->depth, shape->rows, a_rows, operands->a);
    dot_rows(shape->rows, columns, shape->depth, sums, transposes ? a_rows : operands->a,
             (const float *)operands->b + window.left * shape->depth);
    finish_sums(window, shape->columns, operands, sums, stride);
}

static size_t direct_scratch(const sheaf_product_shape *shape) {
    if (!suits_dots(shape))
        return panel_scratch(shape);
    return padded(shape->rows * dot_stride(shape->columns)) +
           (shape->transpose_a ? shape->rows * shape->depth : 0);
}

static void multiply_window(const sheaf_parallel_product *parallel, sheaf_window window,
                            void *scratch) {
    const sheaf_product_shape *shape = parallel->shape;
    if (suits_dots(shape))
        multiply_by_dots(shape, parallel->operands, window, scratch);
    else
        multiply_panels(shape, parallel->operands, window, (span){.back = shape->depth}, scratch);
}

#define STRIP_COLUMNS 32

/* Each strip of rows packs all of `b`, but strips of columns write side by side, which is worse for
 * a tall result, and for an update of weights that were read in slabs. */
INLINE bool suits_row_strips(const sheaf_product_shape *shape) {
    return shape->rows >= (size_t)2 * GROUP_UNIT &&
           (shape->transpose_a || shape->rows >= shape->columns ||
            shape->columns < (size_t)2 * STRIP_COLUMNS);
}

static void multiply_directly(const sheaf_product_shape *shape,
                              const sheaf_product_operands *operands, size_t scratch_size) {
    sheaf_parallel_product_run(&(sheaf_parallel_product){
        .shape = shape,
        .operands = operands,
        .height = suits_row_strips(shape) ? GROUP_UNIT : 0,
        .width = STRIP_COLUMNS,
        .multiply = multiply_window,
        .scratch_size = scratch_size,
        .multiply_adds_per_cost = SHEAF_MULTIPLY_ADDS_PER_COST,
    });
}

static void run_direct(const sheaf_product *product, const sheaf_product_operands *operands) {
    multiply_directly(&product->shape, operands, product->scratch_size);
}

static void run_slabs(const sheaf_product *product, const sheaf_product_operands *operands) {
    const sheaf_product_shape *shape = &product->shape;
    size_t own = padded(panel_scratch(shape));
    slabs all = {shape, operands, slab_count(shape), padded(shape->rows * shape->columns),
                 (float *)operands->scratch + own};
    sheaf_parallel_for parallel = {multiply_slabs,
                                   &all,
                                   all.count,
                                   own * sizeof(float),
                                   sheaf_product_work(shape) / SHEAF_MULTIPLY_ADDS_PER_COST,
                                   .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(operands->pool, &parallel, operands->scratch);
    for (size_t slab = 1; slab < all.count; slab++) {
        bool is_last = slab + 1 == all.count;
        sheaf_product_operands joined = {.out = operands->out,
                                         .addend = operands->out,
                                         .bias = is_last ? operands->bias : NULL,
                                         .alpha = 1,
                                         .relu = is_last && operands->relu};
        finish_sums((sheaf_window){0, shape->rows, 0, shape->columns}, shape->columns, &joined,
                    all.sums + (slab - 1) * all.stride, shape->columns);
    }
}

/* A result too narrow to fill half a vector is computed as its transpose, bᵀ·aᵀ, if the depth
 * repays turning it back. */
INLINE bool suits_swapping(const sheaf_product_shape *shape) {
    return 2 * shape->columns <= LANES && shape->rows >= 2 * shape->columns &&
           shape->depth >= 8 * shape->columns &&
           (shape->transpose_a || shape->depth >= LANES * shape->columns);
}

INLINE sheaf_product_shape swapped(const sheaf_product_shape *shape) {
    return (sheaf_product_shape){shape->dtype, shape->columns,      shape->rows,
                                 shape->depth, !shape->transpose_b, !shape->transpose_a};
}

static void run_swapped(const sheaf_product *product, const sheaf_product_operands *operands) {
    size_t rows = product->shape.rows, columns = product->shape.columns;
    float *turned = operands->scratch, *sums = turned + padded(rows * columns);
    sheaf_product_shape shape = swapped(&product->shape);
    multiply_directly(&shape,
                      &(sheaf_product_operands){.out = turned,
                                                .a = operands->b,
                                                .b = operands->a,
                                                .alpha = 1,
                                                .scratch = sums,
                                                .pool = operands->pool},
                      product->scratch_size);
    if (columns > 1)
        transpose(columns, rows, sums, turned);
    else
        sums = turned;
    if (operands->bias)
        finish_sums((sheaf_window){0, rows, 0, columns}, columns, operands, sums, columns);
    else
        finish_sums((sheaf_window){0, 1, 0, rows * columns}, 0, operands, sums, 0);
}

static void choose_product(sheaf_product *product) {
    if (choose_thin(product))
        return;
    const sheaf_product_shape *shape = &product->shape;
    size_t result = padded(shape->rows * shape->columns);
    if (suits_swapping(shape)) {
        sheaf_product_shape turned = swapped(shape);
        size_t inner = direct_scratch(&turned);
        product->run = run_swapped;
        product->scratch_size = (result + (inner > result ? inner : result)) * sizeof(float);
    } else if (suits_narrow(shape)) {
        product->run = run_narrow;
        product->scratch_size = shape->transpose_a ? shape->depth * sizeof(narrow_row) : 0;
    } else if (suits_update(shape)) {
        product->run = run_update;
        product->scratch_size = update_scratch(shape) * sizeof(float);
    } else if (slab_count(shape) > 1) {
        product->run = run_slabs;
        product->scratch_size =
            (padded(panel_scratch(shape)) + (slab_count(shape) - 1) * result) * sizeof(float);
    } else {
        product->run = run_direct;
        product->scratch_size = direct_scratch(shape) * sizeof(float);
    }
}

#endif
