/* The float32 convolution and pooling of one instruction set. */
#ifndef SHEAF_KERNELS_IMAGE_ISA_H
#define SHEAF_KERNELS_IMAGE_ISA_H

#include "kernels/images.h"

typedef struct sheaf_image_isa {
    /* Each sets `run` and what goes with it, unless it has no kernel for the shape. */
    void (*choose_convolution[SHEAF_CONVOLUTION_TENSORS])(sheaf_convolution *convolution);
    void (*choose_pooled[SHEAF_CONVOLUTION_TENSORS])(sheaf_convolution *convolution);
    sheaf_pooling_kernel poolings[SHEAF_POOLING_COUNT];
} sheaf_image_isa;

#endif
