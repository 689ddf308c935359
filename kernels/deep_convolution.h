/* float32 convolutions whose sums are long enough to drift: a kernel's gradient over many windows,
 * or an output or an input's gradient with many taps. */
#ifndef SHEAF_KERNELS_DEEP_CONVOLUTION_H
#define SHEAF_KERNELS_DEEP_CONVOLUTION_H

#include "kernels/images.h"

bool sheaf_is_deep(const sheaf_convolution *convolution);

size_t sheaf_deep_scratch(const sheaf_kernels *kernels, const sheaf_convolution *convolution);

void sheaf_convolve_deep(sheaf_parallel_pool *pool, const sheaf_kernels *kernels,
                         const sheaf_convolution *convolution,
                         const sheaf_convolution_operands *operands);

#endif
