/* Builds the vector kernels of images.h, and defines the table ISA_IMAGES that holds them. */
#ifndef SHEAF_KERNELS_SIMD_IMAGE_TABLE_H
#define SHEAF_KERNELS_SIMD_IMAGE_TABLE_H

#include "kernels/image_isa.h"
#include "kernels/simd/convolution.h"
#include "kernels/simd/convolution_gradients.h"
#include "kernels/simd/pooling.h"

const sheaf_image_isa ISA_IMAGES = {
    .choose_convolution =
        {
            [SHEAF_CONVOLUTION_INPUT] = choose_input_gradient,
            [SHEAF_CONVOLUTION_KERNEL] = choose_kernel_gradient,
            [SHEAF_CONVOLUTION_OUTPUT] = choose_output,
        },
    .poolings =
        {
            [SHEAF_POOL_WINNERS] = pool_winners,
            [SHEAF_UNPOOL_WINNERS] = unpool_winners,
            [SHEAF_UNPOOL_POSITIVE_WINNERS] = unpool_positive,
            [SHEAF_POOL_AVERAGE] = pool_average,
            [SHEAF_UNPOOL_AVERAGE] = unpool_average,
        },
};

#endif
