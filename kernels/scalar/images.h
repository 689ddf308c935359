/* Plain convolution and pooling. On float32 they are the reference for the vector kernels. */
#ifndef SHEAF_KERNELS_SCALAR_IMAGES_H
#define SHEAF_KERNELS_SCALAR_IMAGES_H

#include "kernels/images.h"

sheaf_convolution sheaf_scalar_convolution(const sheaf_windows *shape,
                                           sheaf_convolution_tensor result);

extern const sheaf_pooling_kernel sheaf_scalar_poolings[SHEAF_POOLING_COUNT][SHEAF_DTYPE_COUNT];

/* A float32 output, or input's gradient, whose sums are made in float64. It is for a row of taps
 * that is itself too long, which deep_convolution.c cannot cut. */
sheaf_convolution sheaf_convolution_in_float64(const sheaf_windows *shape,
                                               sheaf_convolution_tensor result);

#endif
