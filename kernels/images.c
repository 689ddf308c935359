/* Finds the best kernel for a convolution or a pooling. */
#include "kernels/scalar/images.h"
#include "kernels/image_isa.h"
#include "kernels/isa.h"
#include "kernels/windows.h"

/* The vector kernels keep offsets in 32 bits, some of them into padded copies. */
#define MOST_ELEMENTS 0x1p27

static bool suits_vectors(const sheaf_kernels *kernels, const sheaf_windows *shape) {
    const sheaf_window_axis *down = &shape->down, *across = &shape->across;
    double image = (double)down->size * (double)across->size * (double)shape->channels;
    double taps = (double)down->taps * (double)across->taps;
    return kernels->isa->images && shape->dtype == SHEAF_FLOAT32 && image <= MOST_ELEMENTS &&
           taps * (double)(shape->channels + shape->filters + across->windows) <= MOST_ELEMENTS;
}

sheaf_convolution sheaf_convolution_choose(const sheaf_kernels *kernels, const sheaf_windows *shape,
                                           sheaf_convolution_tensor result) {
    if (has_long_sums(shape) && result != SHEAF_CONVOLUTION_KERNEL)
        return sheaf_convolution_in_float64(shape, result);
    sheaf_convolution convolution = sheaf_scalar_convolution(shape, result);
    if (suits_vectors(kernels, shape))
        kernels->isa->images->choose_convolution[result](&convolution);
    return convolution;
}

/* The most channels that a pooled gradient takes at once: see patch_pixel in simd/patches.h. */
#define MOST_SLICE 96

static bool steps_by_one(const sheaf_window_axis *axis) {
    return axis->stride == 1 && axis->dilation == 1 && axis->windows >= 2 &&
           axis->windows < axis->size + axis->taps;
}

sheaf_convolution sheaf_pooled_convolution_choose(const sheaf_kernels *kernels,
                                                  const sheaf_windows *shape,
                                                  sheaf_convolution_tensor result) {
    sheaf_convolution convolution = {.shape = *shape, .result = result};
    const sheaf_window_axis *down = &shape->down, *across = &shape->across;
    double pixels = (double)(down->windows + down->taps) * (double)(across->windows + across->taps);
    double taps = (double)down->taps * (double)across->taps;
    if (suits_vectors(kernels, shape) && shape->groups == 1 && !has_long_sums(shape) &&
        steps_by_one(down) && steps_by_one(across) &&
        pixels * (double)shape->channels <= MOST_ELEMENTS &&
        taps * (double)shape->filters * MOST_SLICE <= MOST_ELEMENTS)
        kernels->isa->images->choose_pooled[result](&convolution);
    return convolution;
}

sheaf_pooling_kernel sheaf_pooling_find(const sheaf_kernels *kernels, const sheaf_windows *shape,
                                        sheaf_pooling pooling) {
    return suits_vectors(kernels, shape) ? kernels->isa->images->poolings[pooling]
                                         : sheaf_scalar_poolings[pooling][shape->dtype];
}
