/* Convolution and pooling of images [n, height, width, channels], on float32 and float64.
 *
 * The rules of kernels.h hold here too, except that no size may be zero. */
#ifndef SHEAF_KERNELS_IMAGES_H
#define SHEAF_KERNELS_IMAGES_H

#include "kernels/kernels.h"

/* How windows move along one axis. Tap t of window i lies at i * stride + t * dilation - padding,
 * and takes no part if that is outside the image. */
typedef struct sheaf_window_axis {
    size_t size, windows, taps, stride, dilation, padding;
} sheaf_window_axis;

typedef struct sheaf_windows {
    sheaf_dtype dtype;
    size_t images;
    sheaf_window_axis down, across;
    size_t channels;
    size_t filters; /* channels of the result: in a pooling, `channels` again */
    size_t groups;  /* runs of channels, each of which only its own run of filters reads */
} sheaf_windows;

/* A convolution relates three tensors. Given two, a kernel computes the third: the output itself,
 * or else a gradient, for which the output's place is taken by its own gradient. */
typedef enum sheaf_convolution_tensor {
    SHEAF_CONVOLUTION_INPUT,  /* [images, down.size, across.size, channels] */
    SHEAF_CONVOLUTION_KERNEL, /* [down.taps, across.taps, channels / groups, filters] */
    SHEAF_CONVOLUTION_OUTPUT, /* [images, down.windows, across.windows, filters] */
    SHEAF_CONVOLUTION_TENSORS
} sheaf_convolution_tensor;

/* A kernel may skip the products of padding, and a gradient those of zeros, or it may not: they are
 * nothing unless they meet an infinity or NaN. A sum that meets an infinity may give NaN. */
typedef struct sheaf_convolution_operands {
    void *tensors[SHEAF_CONVOLUTION_TENSORS]; /* the one that is computed overlaps nothing */
    const void *bias; /* [filters] or NULL; this and `relu` apply to an output alone */
    bool relu;
    bool accumulates; /* `factor` times a kernel's gradient is added to what the kernel holds */
    float factor;
    void *winners; /* of a pooled convolution */
    void *scratch; /* `scratch_size` bytes at SHEAF_SCRATCH_ALIGNMENT, for this call alone */
} sheaf_convolution_operands;

/* Plain data, which may be copied. The result is made of `parts` that share no element: images, or
 * slices of channels. `run` computes those in [first, end), with the same bits for any range. */
typedef struct sheaf_convolution sheaf_convolution;
typedef void (*sheaf_convolution_kernel)(const sheaf_convolution *convolution,
                                         const sheaf_convolution_operands *operands, size_t first,
                                         size_t end);
struct sheaf_convolution {
    sheaf_convolution_kernel run;
    size_t parts;
    size_t scratch_size; /* does not grow with the count of images */
    sheaf_windows shape;
    sheaf_convolution_tensor result;
    bool is_paced; /* `run` reports all its work, so it need not be given few parts at a time */
    bool may_accumulate; /* else the operands' `accumulates` must be false */

    /* A gradient may have a second kernel, which skips the zeros of the output's gradient. It is
     * the faster one if the share of other elements is below `density`. */
    struct {
        sheaf_convolution_kernel run; /* or NULL */
        size_t parts;
        double density;
    } sparse;
};

sheaf_convolution sheaf_convolution_choose(const sheaf_kernels *kernels, const sheaf_windows *shape,
                                           sheaf_convolution_tensor result);

/* A convolution whose output is max pooled at once, in cells of two by two windows. The pooled
 * output, or its gradient, takes the place of the output. Computing it also writes `winners`, with
 * SHEAF_WINNER_SIZE bytes for each of its elements, which the gradients read. They do not undo the
 * relu. `run` is NULL for a shape, or a dtype, that needs the separate kernels. */
#define SHEAF_WINNER_SIZE 4
sheaf_convolution sheaf_pooled_convolution_choose(const sheaf_kernels *kernels,
                                                  const sheaf_windows *shape,
                                                  sheaf_convolution_tensor result);

/* A window's winner is its first NaN in `x`, or else its first maximum. */
typedef enum sheaf_pooling {
    SHEAF_POOL_WINNERS, /* what `in`, of the shape of `x`, holds at each winner */
    SHEAF_POOL_AVERAGE, /* this and the next ignore `x` */
    SHEAF_UNPOOL_AVERAGE,
    SHEAF_UNPOOL_WINNERS, /* zeros, with each element of `in` added at its window's winner */
    SHEAF_UNPOOL_POSITIVE_WINNERS, /* likewise, but only at winners above zero */
    SHEAF_POOLING_COUNT
} sheaf_pooling;

/* Whether `in` has an element for each window, and `out` one for each pixel. */
static inline bool sheaf_unpools(sheaf_pooling pooling) {
    return pooling >= SHEAF_UNPOOL_AVERAGE;
}

/* Dilations are 1, and every window meets the image. `out` overlaps nothing. */
typedef void (*sheaf_pooling_kernel)(const sheaf_windows *shape, void *out, const void *in,
                                     const void *x);

sheaf_pooling_kernel sheaf_pooling_find(const sheaf_kernels *kernels, const sheaf_windows *shape,
                                        sheaf_pooling pooling);

#endif
