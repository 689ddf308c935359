/* Convolutions and poolings on a parallel pool, which may be NULL. */
#ifndef SHEAF_KERNELS_PARALLEL_IMAGES_H
#define SHEAF_KERNELS_PARALLEL_IMAGES_H

#include "kernels/images.h"

size_t sheaf_convolution_cost(const sheaf_convolution *convolution);

void sheaf_convolve(sheaf_parallel_pool *pool, const sheaf_convolution *convolution,
                    const sheaf_convolution_operands *operands);

/* `out`, `in` and `x` are those of a sheaf_pooling_kernel. */
typedef struct sheaf_pooling_call {
    const sheaf_kernels *kernels;
    sheaf_pooling pooling;
    sheaf_windows shape;
    void *out;
    const void *in, *x;
} sheaf_pooling_call;

void sheaf_pool(sheaf_parallel_pool *pool, const sheaf_pooling_call *call);

#endif
