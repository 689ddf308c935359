#include "kernels/scalar/images.h"

sheaf_convolution sheaf_convolution_choose(const sheaf_kernels *kernels, const sheaf_windows *shape,
                                           sheaf_convolution_tensor result) {
    (void)kernels;
    return sheaf_scalar_convolution(shape, result);
}

sheaf_pooling_kernel sheaf_pooling_find(const sheaf_kernels *kernels, sheaf_pooling pooling,
                                        sheaf_dtype dtype) {
    (void)kernels;
    return sheaf_scalar_poolings[pooling][dtype];
}
