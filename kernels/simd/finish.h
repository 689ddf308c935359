/* The end of a product whose sums were made apart from its result. */
#ifndef SHEAF_KERNELS_SIMD_FINISH_H
#define SHEAF_KERNELS_SIMD_FINISH_H

#include "kernels/parallel_product.h"
#include "kernels/simd/vector.h"

/* Floats that keep the next part of the scratch aligned. */
INLINE size_t padded(size_t count) {
    size_t unit = SHEAF_SCRATCH_ALIGNMENT / sizeof(float);
    return divide_up(count, unit) * unit;
}

INLINE void finish_some(const sheaf_product_operands *operands, const float *sums, size_t row_start,
                        size_t column, size_t count) {
    const float *addend = operands->addend, *bias = operands->bias;
    floats x = load_some(sums, count) * (float)operands->alpha;
    if (addend)
        x += load_some(addend + row_start + column, count);
    if (bias)
        x += load_some(bias + column, count);
    store_part((float *)operands->out + row_start + column, operands->relu ? relu(x) : x, count);
}

/* Makes a window of a result that has `columns` from the window's plain sums of a·b, whose rows are
 * `stride` apart. */
static void finish_sums(sheaf_window window, size_t columns, const sheaf_product_operands *given,
                        const float *sums, size_t stride) {
    sheaf_product_operands operands = *given;
    for (size_t i = window.top; i < window.bottom; i++, sums += stride) {
        size_t j = window.left;
        for (; j + LANES <= window.right; j += LANES)
            finish_some(&operands, sums + (j - window.left), i * columns, j, LANES);
        if (j < window.right)
            finish_some(&operands, sums + (j - window.left), i * columns, j, window.right - j);
        sheaf_pace(i, window.right - window.left);
    }
}

/* Applies the bias and the relu to a window that has all the rest. */
static void finish_in_place(sheaf_window window, size_t columns,
                            const sheaf_product_operands *given) {
    sheaf_product_operands rest = {given->out, .bias = given->bias, .alpha = 1,
                                   .relu = given->relu};
    finish_sums(window, columns, &rest, (float *)given->out + window.top * columns + window.left,
                columns);
}

#endif
