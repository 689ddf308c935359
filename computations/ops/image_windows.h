/* Windows that slide over images: what convolution and pooling share. */
#ifndef SHEAF_COMPUTATIONS_OPS_IMAGE_WINDOWS_H
#define SHEAF_COMPUTATIONS_OPS_IMAGE_WINDOWS_H

#include "computations/ops/ops.h"
#include "kernels/images.h"

enum image_axis {
    IMAGE,
    HEIGHT,
    WIDTH,
    CHANNEL,
    IMAGE_RANK
};

typedef struct sheaf_window_options {
    int64_t taps[2];                                    /* may be SHEAF_ANY_SIZE */
    const sheaf_operand *strides, *padding, *dilations; /* the last may be NULL */
} sheaf_window_options;

SHEAF_MUST_USE sheaf_status sheaf_check_images(const sheaf_operand *images);

/* A literal list of `count` integers, none below `least`. */
SHEAF_MUST_USE sheaf_status sheaf_check_option(const sheaf_operand *list, const char *name,
                                               int64_t count, int64_t least);

/* Checks the options, and turns the height and the width of `images` into counts of windows. */
SHEAF_MUST_USE sheaf_status sheaf_count_windows(const sheaf_window_options *options,
                                                sheaf_operand *images);

/* The reverse: turns counts of windows into the least size that has so many. Padding below zero at
 * an end adds pixels that no window covers. */
SHEAF_MUST_USE sheaf_status sheaf_count_pixels(const sheaf_window_options *options,
                                               sheaf_operand *windows);

/* For the compiler: w + factor * conv2d_kernel_gradient(x, g, w, options...), or w minus that, as
 * one op of w, x, g, the factor and the options. It may write over w. NULL if the call of the
 * gradient has no kernel for that. */
const sheaf_op *sheaf_op_with_update(const sheaf_op_call *call, bool subtracts);

/* The composite conv1d. */
sheaf_node *sheaf_expand_conv1d(sheaf_builder *builder, size_t count, sheaf_node *const *operands);

/* Once all is checked and every size is known. It has one group. */
sheaf_windows sheaf_windows_of(const sheaf_window_options *options, const sheaf_operand *images,
                               int64_t filters);

#endif
