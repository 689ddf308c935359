/* Convolution and pooling. */
#include <math.h>

#include "importers/tensorflow/ops/ops.h"

/* The axes of Sheaf's images, which have their channels last. */
enum {
    HEIGHT = 1,
    CHANNEL = 3,
    IMAGE_RANK = 4
};

/* The literal operands of Sheaf's ops. Where the padding depends on a `?` it is zero, and the
 * images are padded explicitly instead: placed at `starts` in the shape of `padded`. */
typedef struct window_geometry {
    sheaf_node *strides, *padding, *dilations;
    sheaf_node *starts, *padded; /* or NULL */
} window_geometry;

static bool has_channels_first(sheaf_lowering *call) {
    return sheaf_string_is(sheaf_tf_string(call, "data_format"), "NCHW");
}

/* Images from the node's `data_format` to Sheaf's, and back. */
static sheaf_node *to_channels_last(sheaf_lowering *call, sheaf_node *images) {
    if (!sheaf_lower_expect_rank(call, images, IMAGE_RANK, IMAGE_RANK))
        return NULL;
    return has_channels_first(call) ? sheaf_lower_move_axes(call, images, 1, 1, CHANNEL) : images;
}

static sheaf_node *from_channels_last(sheaf_lowering *call, sheaf_node *images) {
    return has_channels_first(call) ? sheaf_lower_move_axes(call, images, CHANNEL, 1, 1) : images;
}

/* Reads an attribute with `width` numbers for each of the four axes, and keeps those for the height
 * and the width. The others, and all if it is missing, must be `neutral`. */
static void read_spatial(sheaf_lowering *call, const char *name, size_t width, int64_t neutral,
                         int64_t *out) {
    const Sheaf__AttrList *list = sheaf_tf_list(call, name);
    size_t first = (has_channels_first(call) ? 2 : 1) * width;
    if (list->n_i && list->n_i != IMAGE_RANK * width)
        SHEAF_REFUSE(call->builder, "%s must have %zu numbers", name, IMAGE_RANK * width);
    for (size_t i = 0; i < IMAGE_RANK * width; i++) {
        int64_t given = i < list->n_i ? list->i[i] : neutral;
        bool is_spatial = i >= first && i < first + 2 * width;
        if (given < neutral || given > INT32_MAX)
            SHEAF_REFUSE(call->builder, "%s: %" PRId64 " is out of range", name, given);
        else if (!is_spatial && given != neutral)
            SHEAF_UNSUPPORTED(call->builder, "%s with %s across images or channels", call->op_name,
                              name);
        if (is_spatial)
            out[i - first] = given;
    }
}

/* SAME pads so that there is a window for each stride. This is how much, down and across. */
static sheaf_node *same_padding(sheaf_lowering *call, sheaf_node *images, sheaf_node *window,
                                const int64_t *strides, const int64_t *dilations) {
    sheaf_node *totals[2], *one = number(call, 1);
    for (size_t i = 0; i < 2; i++) {
        sheaf_node *extent =
            APPLY(call, "subtract", APPLY(call, "gather", window, int64(call, (int64_t)i)), one);
        sheaf_node *total =
            APPLY(call, "multiply", cast(call, extent, SHEAF_INT64), int64(call, dilations[i]));
        if (strides[i] > 1) {
            sheaf_node *last =
                APPLY(call, "subtract", sheaf_lower_size(call, images, HEIGHT + i), one);
            total = APPLY(call, "subtract", total,
                          APPLY(call, "remainder", last, int64(call, strides[i])));
        }
        totals[i] = APPLY(call, "maximum", total, number(call, 0));
    }
    return sheaf_lower_shape(call, 2, totals);
}

/* An odd pixel goes at the end. */
static void spread_padding(sheaf_lowering *call, sheaf_node *images, sheaf_node *totals,
                           window_geometry *geometry) {
    sheaf_node *zero = int64(call, 0),
               *before = APPLY(call, "floor_divide", totals, number(call, 2));
    if (is_literal(totals)) {
        sheaf_node *after = APPLY(call, "subtract", totals, before);
        geometry->padding = SHAPE(call, APPLY(call, "stack", before, after, number(call, 1)));
        return;
    }
    sheaf_node *sizes =
        APPLY(call, "add", sheaf_lower_sizes(call, images, HEIGHT, CHANNEL), totals);
    geometry->starts = SHAPE(call, zero, before, zero);
    geometry->padded = sheaf_lower_like(call, SHAPE(call, sheaf_lower_size(call, images, 0), sizes,
                                                    sheaf_lower_size(call, images, CHANNEL)));
}

/* `window` has the height and the width of a window. */
static window_geometry read_geometry(sheaf_lowering *call, sheaf_node *images, sheaf_node *window) {
    int64_t strides[2], dilations[2], padding[4] = {0};
    sheaf_string rule = sheaf_tf_string(call, "padding");
    read_spatial(call, "strides", 1, 1, strides);
    read_spatial(call, "dilations", 1, 1, dilations);
    if (sheaf_string_is(rule, "EXPLICIT"))
        read_spatial(call, "explicit_paddings", 2, 0, padding);
    window_geometry geometry = {sheaf_build_sizes(call->builder, 2, strides),
                                sheaf_build_sizes(call->builder, 4, padding),
                                .dilations = sheaf_build_sizes(call->builder, 2, dilations)};
    if (sheaf_string_is(rule, "SAME"))
        spread_padding(call, images, same_padding(call, images, window, strides, dilations),
                       &geometry);
    return geometry;
}

/* Each gives `images` as they are, if they need no explicit padding. */
static sheaf_node *pad_images(sheaf_lowering *call, const window_geometry *geometry,
                              sheaf_node *images, double fill) {
    if (!geometry->padded)
        return images;
    if (fill == 0)
        return APPLY(call, "pad_like", images, geometry->starts, geometry->padded);
    return FORMULA(
        call,
        "x, starts, frame, filler: where(pad_like(broadcast_like(true, x), starts, frame), "
        "pad_like(x, starts, frame), filler)",
        images, geometry->starts, geometry->padded, scalar_like(call, fill, images));
}

static sheaf_node *crop_images(sheaf_lowering *call, const window_geometry *geometry,
                               sheaf_node *images, sheaf_node *like) {
    return geometry->padded ? APPLY(call, "slice_like", images, geometry->starts, like) : images;
}

enum {
    KERNEL_CHANNEL = 2
};

/* The three tensors of a convolution. The one that is wanted gives only its shape. */
enum tensor {
    INPUT,
    KERNEL,
    OUTPUT,
    TENSORS
};

/* Sheaf's kernels take floats, and a float64 holds any integer of up to 32 bits. */
static sheaf_node *as_floats(sheaf_lowering *call, sheaf_node *x) {
    bool fits = is_in(x, SHEAF_INTEGERS) && sheaf_dtypes[dtype_of(x)].size <= sizeof(int32_t);
    return fits ? cast(call, x, SHEAF_FLOAT64) : x;
}

static sheaf_node *convolve(sheaf_lowering *call, sheaf_node *const *tensors,
                            const window_geometry *geometry) {
    static const struct {
        const char *builtin;
        enum tensor order[TENSORS];
    } forms[] = {
        [INPUT] = {"conv2d_input_gradient", {OUTPUT, KERNEL, INPUT}},
        [KERNEL] = {"conv2d_kernel_gradient", {INPUT, OUTPUT, KERNEL}},
        [OUTPUT] = {"conv2d", {OUTPUT, INPUT, KERNEL}},
    };
    const enum tensor *order = forms[variant_of(call)].order;
    sheaf_node *operands[] = {tensors[order[0]], tensors[order[1]], tensors[order[2]],
                              geometry->strides, geometry->padding, geometry->dilations};
    size_t skipped = variant_of(call) == OUTPUT;
    return sheaf_lower_apply(call, forms[variant_of(call)].builtin, SHEAF_COUNT(operands) - skipped,
                             operands + skipped);
}

/* The shape of an input may be just its height and its width. */
static sheaf_node *whole_shape(sheaf_lowering *call, sheaf_node *shape) {
    if (variant_of(call) != INPUT || sheaf_static_count(shape) != 2)
        return shape;
    sheaf_node *images = sheaf_lower_size(call, call->in[OUTPUT], 0);
    sheaf_node *channels = sheaf_lower_size(call, call->in[KERNEL], KERNEL_CHANNEL);
    return has_channels_first(call) ? SHAPE(call, images, channels, shape)
                                    : SHAPE(call, images, shape, channels);
}

/* The inputs stand in the order of `enum tensor`, with a shape for a gradient that is wanted. */
static void read_tensors(sheaf_lowering *call, sheaf_node **tensors) {
    for (size_t i = 0; i < call->count; i++) {
        tensors[i] = call->in[i];
        if (i == (size_t)variant_of(call))
            tensors[i] = sheaf_lower_broadcast(call, scalar_like(call, 0, call->in[OUTPUT]),
                                               whole_shape(call, tensors[i]));
        tensors[i] = as_floats(call, tensors[i]);
        if (i != KERNEL)
            tensors[i] = to_channels_last(call, tensors[i]);
    }
    sheaf_lower_expect_rank(call, tensors[KERNEL], IMAGE_RANK, IMAGE_RANK);
}

static sheaf_node *convolve_padded(sheaf_lowering *call, sheaf_node **tensors) {
    sheaf_node *images = tensors[INPUT];
    window_geometry geometry =
        read_geometry(call, images, sheaf_lower_sizes(call, tensors[KERNEL], 0, 2));
    tensors[INPUT] = pad_images(call, &geometry, images, 0);
    sheaf_node *result = convolve(call, tensors, &geometry);
    if (variant_of(call) == INPUT)
        result = crop_images(call, &geometry, result, images);
    return variant_of(call) == KERNEL ? result : from_channels_last(call, result);
}

static sheaf_node *lower_convolution(sheaf_lowering *call) {
    sheaf_node *tensors[TENSORS] = {0};
    read_tensors(call, tensors);
    return cast(call, convolve_padded(call, tensors), dtype_of(call->in[call->count - 1]));
}

/* Each channel is a group of its own. */
static sheaf_node *lower_depthwise(sheaf_lowering *call) {
    sheaf_node *tensors[TENSORS] = {0};
    read_tensors(call, tensors);
    sheaf_node *kernel = tensors[KERNEL];
    tensors[KERNEL] =
        APPLY(call, "expand_dims", sheaf_lower_merge_axes(call, kernel, KERNEL_CHANNEL, IMAGE_RANK),
              number(call, KERNEL_CHANNEL));
    sheaf_node *result = convolve_padded(call, tensors);
    return variant_of(call) == KERNEL ? APPLY(call, "reshape_like", result, kernel) : result;
}

/* The gradients take a tensor of values beside the images. */
enum pooling {
    FORWARD,
    GRADIENT,
    SECOND_GRADIENT
};

/* Applies the row's built-in. Explicit padding never wins a maximum, but it would count in an
 * average. */
static sheaf_node *pool(sheaf_lowering *call, sheaf_node *values, sheaf_node *images) {
    int64_t sizes[2];
    read_spatial(call, "ksize", 1, 1, sizes);
    sheaf_node *window = sheaf_build_sizes(call->builder, 2, sizes);
    sheaf_dtype dtype = dtype_of(images);
    images = to_channels_last(call, as_floats(call, images));
    values = values ? to_channels_last(call, as_floats(call, values)) : NULL;
    window_geometry geometry = read_geometry(call, images, window);
    if (geometry.padded && strstr(tf_call_of(call)->op->text, "average"))
        return SHEAF_UNSUPPORTED(call->builder, "%s with SAME padding that depends on a `?`",
                                 call->op_name);
    sheaf_node *operands[] = {
        variant_of(call) == SECOND_GRADIENT ? pad_images(call, &geometry, values, 0) : values,
        pad_images(call, &geometry, images, -INFINITY), window, geometry.strides, geometry.padding};
    size_t skipped = variant_of(call) == FORWARD;
    sheaf_node *result = sheaf_lower_apply(call, tf_call_of(call)->op->text,
                                           SHEAF_COUNT(operands) - skipped, operands + skipped);
    if (variant_of(call) == GRADIENT)
        result = crop_images(call, &geometry, result, images);
    return from_channels_last(call, cast(call, result, dtype));
}

static sheaf_node *lower_pooling(sheaf_lowering *call) {
    return pool(call, NULL, call->in[0]);
}

/* A maximum may be over runs of channels instead, if they do not overlap. */
static sheaf_node *lower_max(sheaf_lowering *call) {
    const Sheaf__AttrList *window = sheaf_tf_list(call, "ksize"),
                          *strides = sheaf_tf_list(call, "strides");
    int64_t run[IMAGE_RANK] = {1, 1, 1, window->n_i == IMAGE_RANK ? window->i[CHANNEL] : 1};
    sheaf_node *x = call->in[0];
    if (run[CHANNEL] > 1 && !has_channels_first(call) && strides->n_i == IMAGE_RANK &&
        !memcmp(window->i, run, sizeof run) && !memcmp(strides->i, run, sizeof run)) {
        sheaf_node *width = int64(call, run[CHANNEL]);
        sheaf_node *runs = APPLY(call, "floor_divide", sheaf_lower_size(call, x, CHANNEL), width);
        sheaf_node *shape = SHAPE(call, sheaf_lower_sizes(call, x, 0, CHANNEL), runs, width);
        return APPLY(call, "max", sheaf_lower_reshape(call, x, shape), number(call, -1));
    }
    return pool(call, NULL, call->in[0]);
}

static sheaf_node *lower_max_gradient(sheaf_lowering *call) {
    return pool(call, call->in[2], call->in[0]);
}

static sheaf_node *lower_average_gradient(sheaf_lowering *call) {
    return pool(call, call->in[1],
                sheaf_lower_broadcast(call, scalar_like(call, 0, call->in[1]), call->in[0]));
}

#define WINDOW "data_format=NHWC|NCHW strides padding=SAME|VALID|EXPLICIT explicit_paddings"
#define CONVOLUTION(name, inputs, lower, wanted)                                                   \
    { name, inputs, lower, .attributes = WINDOW " dilations", .variant = (wanted) }
#define POOLING(name, inputs, lower, builtin, pooling)                                             \
    { name, inputs, lower, builtin, WINDOW " ksize", .variant = (pooling) }

const tf_op sheaf_tf_image_ops[] = {
    POOLING("AvgPool", "n", lower_pooling, "average_pool2d", FORWARD),
    POOLING("AvgPoolGrad", "in", lower_average_gradient, "average_pool2d_gradient", GRADIENT),
    CONVOLUTION("Conv2D", "nn", lower_convolution, OUTPUT),
    CONVOLUTION("Conv2DBackpropFilter", "nin", lower_convolution, KERNEL),
    CONVOLUTION("Conv2DBackpropInput", "inn", lower_convolution, INPUT),
    CONVOLUTION("DepthwiseConv2dNative", "nn", lower_depthwise, OUTPUT),
    CONVOLUTION("DepthwiseConv2dNativeBackpropFilter", "nin", lower_depthwise, KERNEL),
    CONVOLUTION("DepthwiseConv2dNativeBackpropInput", "inn", lower_depthwise, INPUT),
    POOLING("MaxPool", "n", lower_max, "max_pool2d", FORWARD),
    POOLING("MaxPoolGrad", "nnn", lower_max_gradient, "max_pool2d_gradient", GRADIENT),
    POOLING("MaxPoolGradGrad", "nnn", lower_max_gradient, "max_pool2d_select", SECOND_GRADIENT),
    {0},
};
