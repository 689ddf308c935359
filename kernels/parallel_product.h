/* A product as a parallel loop, whose pieces are strips of the result. */
#ifndef SHEAF_KERNELS_PARALLEL_PRODUCT_H
#define SHEAF_KERNELS_PARALLEL_PRODUCT_H

#include "kernels/kernels.h"

/* The rows from `top` up to `bottom` of a result, in the columns from `left` up to `right`. */
typedef struct sheaf_window {
    size_t top, bottom, left, right;
} sheaf_window;

/* Strips have `height` rows, or if that is zero, `width` columns. The last takes in the remainder.
 * An implementation may put this first in a larger struct. */
typedef struct sheaf_parallel_product {
    const sheaf_product_shape *shape;
    const sheaf_product_operands *operands;
    size_t height, width;
    void (*multiply)(const struct sheaf_parallel_product *parallel, sheaf_window window,
                     void *scratch);
    size_t scratch_size;
    size_t multiply_adds_per_cost;
} sheaf_parallel_product;

/* Multiply-adds, and a few more: few rows are bound by reading `b`, little depth by writing. */
static inline size_t sheaf_product_work(const sheaf_product_shape *shape) {
    return (shape->rows + 2) * (shape->depth + 2) * shape->columns;
}

/* Covers the result with windows of whole strips, on the operands' parallel pool. */
void sheaf_parallel_product_run(const sheaf_parallel_product *parallel);

#endif
