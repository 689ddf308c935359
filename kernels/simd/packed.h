/* One panel of a product whose `b` is packed: see kernels/packed_product.h. */
#ifndef SHEAF_KERNELS_SIMD_PACKED_H
#define SHEAF_KERNELS_SIMD_PACKED_H

#include "kernels/packed_product.h"
#include "kernels/simd/cover.h"

#define PACKED_STEPS 512 /* of each sum at a time */
#define PACKED_ROWS 120

static void multiply_packed(const sheaf_packed_product *product, size_t left, size_t width) {
    for (size_t k = 0; k < product->depth; k += PACKED_STEPS) {
        panel job = {.columns = width,
                     .depth = least(PACKED_STEPS, product->depth - k),
                     .a = product->a + k,
                     .a_row_stride = product->depth,
                     .a_step = 1,
                     .b = product->b + left * product->depth + k * width,
                     .b_step = width,
                     .out = product->out + left,
                     .addend = k ? product->out + left : NULL,
                     .out_stride = product->columns};
        for (size_t top = 0; top < product->rows; top += PACKED_ROWS) {
            cover_panel(&job, top, (uint32_t)least(PACKED_ROWS, product->rows - top));
            sheaf_spend(job.depth * width);
        }
    }
}

#endif
