/* Products of float32 with a `b` that many of them share, as the steps of a recurrent layer do. It
 * is packed once, into panels of columns, so that each product reads it in order. */
#ifndef SHEAF_KERNELS_PACKED_PRODUCT_H
#define SHEAF_KERNELS_PACKED_PRODUCT_H

#include "kernels/kernels.h"

/* A panel is [depth, this many vectors], or what columns are left. */
#define SHEAF_PANEL_VECTORS 4

/* `in` is [depth, columns], or its transpose. `out` takes as many elements. */
void sheaf_pack_matrix(const sheaf_kernels *kernels, size_t depth, size_t columns, bool transposed,
                       float *out, const float *in);

/* out = a·b. No size is zero. */
typedef struct sheaf_packed_product {
    const sheaf_kernels *kernels;
    size_t rows, depth, columns;
    float *out;
    const float *a, *b;

    /* The order of the panels, which changes no bits. If `b` is too large for a cache, a product
     * should start with those that the one before it read last. */
    bool backwards;
} sheaf_packed_product;

void sheaf_multiply_packed(sheaf_parallel_pool *pool, const sheaf_packed_product *product);

#endif
