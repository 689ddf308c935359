/* A float32 kernel's gradient over so many windows that its sums would drift. */
#ifndef SHEAF_KERNELS_DEEP_GRADIENT_H
#define SHEAF_KERNELS_DEEP_GRADIENT_H

#include "kernels/images.h"

bool sheaf_is_deep_gradient(const sheaf_windows *shape, sheaf_convolution_tensor result);

size_t sheaf_deep_gradient_scratch(const sheaf_kernels *kernels, const sheaf_windows *shape);

void sheaf_deep_gradient(sheaf_crew *crew, const sheaf_kernels *kernels, const sheaf_windows *shape,
                         const sheaf_convolution_operands *operands);

#endif
