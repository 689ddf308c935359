/* Packs a matrix into panels, and shares a product's panels among threads. */
#include "kernels/packed_product.h"

#include <string.h>

#include "base/least.h"
#include "kernels/isa.h"

static size_t panel_columns(const sheaf_kernels *kernels) {
    return SHEAF_PANEL_VECTORS * kernels->isa->lanes;
}

void sheaf_pack_matrix(const sheaf_kernels *kernels, size_t depth, size_t columns, bool transposed,
                       float *out, const float *in) {
    sheaf_matrix_kernel transpose = sheaf_matrix_find(kernels, SHEAF_TRANSPOSE, SHEAF_FLOAT32);
    for (size_t left = 0, width; left < columns; left += width, out += width * depth) {
        width = least(panel_columns(kernels), columns - left);
        if (transposed)
            transpose(width, depth, out, in + left * depth);
        else
            SHEAF_EACH_PACED (k, depth, width)
                memcpy(out + k * width, in + k * columns + left, width * sizeof *out);
        sheaf_spend(width * depth);
    }
}

static void multiply_panels(const void *state, size_t first, size_t end, void *scratch) {
    (void)scratch;
    const sheaf_packed_product *product = state;
    size_t width = panel_columns(product->kernels);
    for (size_t i = first; i < end; i++) {
        size_t left = (product->backwards ? first + end - 1 - i : i) * width;
        product->kernels->isa->multiply_packed(product, left,
                                               least(width, product->columns - left));
    }
}

void sheaf_multiply_packed(sheaf_parallel_pool *pool, const sheaf_packed_product *product) {
    size_t width = panel_columns(product->kernels);
    sheaf_parallel_for parallel = {multiply_panels, product, (product->columns + width - 1) / width,
                                   .cost = product->rows * product->depth * product->columns /
                                           SHEAF_MULTIPLY_ADDS_PER_COST,
                                   .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(pool, &parallel, NULL);
}
