/* Convolution and pooling. */
#include <math.h>

#include "importers/tensorflow/ops/windows.h"

enum {
    KERNEL_CHANNEL = 2,
    MOST_GROUPS = 4096
};

/* The three tensors of a convolution. The one that is wanted gives only its shape. */
enum tensor {
    INPUT,
    KERNEL,
    OUTPUT,
    TENSORS
};

/* Sheaf's kernels take floats, and a float64 holds any integer of up to 32 bits. */
static sheaf_node *as_floats(tf_call *call, sheaf_node *x) {
    bool fits = is_in(x, SHEAF_INTEGERS) && sheaf_dtypes[dtype_of(x)].size <= sizeof(int32_t);
    return fits ? cast(call, x, SHEAF_FLOAT64) : x;
}

static sheaf_node *convolve(tf_call *call, sheaf_node *const *tensors, const tf_sweep *sweep) {
    static const struct {
        const char *builtin;
        enum tensor order[TENSORS];
    } forms[] = {
        [INPUT] = {"conv2d_input_gradient", {OUTPUT, KERNEL, INPUT}},
        [KERNEL] = {"conv2d_kernel_gradient", {INPUT, OUTPUT, KERNEL}},
        [OUTPUT] = {"conv2d", {OUTPUT, INPUT, KERNEL}},
    };
    const enum tensor *order = forms[call->op->variant].order;
    sheaf_node *operands[] = {tensors[order[0]], tensors[order[1]], tensors[order[2]],
                              sweep->strides,    sweep->padding,    sweep->dilations};
    size_t skipped = call->op->variant == OUTPUT;
    return sheaf_tf_apply(call, forms[call->op->variant].builtin, SHEAF_COUNT(operands) - skipped,
                          operands + skipped);
}

/* An input with several times its kernel's channels is that many convolutions, side by side. */
static sheaf_node *convolve_groups(tf_call *call, sheaf_node *const *tensors,
                                   const tf_sweep *sweep) {
    int64_t channels = size_of(tensors[INPUT], CHANNEL);
    int64_t each = size_of(tensors[KERNEL], KERNEL_CHANNEL),
            filters = size_of(tensors[KERNEL], CHANNEL);
    int64_t groups = each > 0 && channels > each && channels % each == 0 ? channels / each : 1;
    if (groups == 1 || groups > MOST_GROUPS || filters < 0 || filters % groups)
        return convolve(call, tensors, sweep);
    sheaf_node **parts = sheaf_builder_allocate(call->builder, (size_t)groups + 1, sizeof *parts);
    if (!parts)
        return NULL;
    for (int64_t group = 0; group < groups; group++) {
        sheaf_node *own[TENSORS] = {0};
        for (size_t i = 0; i < TENSORS; i++) {
            int64_t width = i == INPUT ? each : filters / groups;
            if (tensors[i])
                own[i] = sheaf_tf_window(call, tensors[i], CHANNEL, int64(call, group * width),
                                         int64(call, width));
        }
        parts[group] = convolve(call, own, sweep);
    }
    parts[groups] = number(call, CHANNEL);
    return sheaf_tf_apply(call, "concatenate", (size_t)groups + 1, parts);
}

/* The shape of an input may be just its height and its width. */
static sheaf_node *whole_shape(tf_call *call, sheaf_node *shape) {
    if (call->op->variant != INPUT || sheaf_tf_count(shape) != 2)
        return shape;
    sheaf_node *images = sheaf_tf_size(call, call->in[OUTPUT], 0);
    sheaf_node *channels = sheaf_tf_size(call, call->in[KERNEL], KERNEL_CHANNEL);
    return sheaf_tf_has_channels_first(call) ? SHAPE(call, images, channels, shape)
                                             : SHAPE(call, images, shape, channels);
}

/* The inputs stand in the order of `enum tensor`, with a shape for a gradient that is wanted. */
static void read_tensors(tf_call *call, sheaf_node **tensors) {
    for (size_t i = 0; i < call->count; i++) {
        tensors[i] = call->in[i];
        if (i == (size_t)call->op->variant)
            tensors[i] = sheaf_tf_broadcast(call, scalar_like(call, 0, call->in[OUTPUT]),
                                            whole_shape(call, tensors[i]));
        tensors[i] = as_floats(call, tensors[i]);
        if (i != KERNEL)
            tensors[i] = sheaf_tf_turn(call, tensors[i]);
    }
    sheaf_tf_expect_rank(call, tensors[KERNEL], IMAGE_RANK, IMAGE_RANK);
}

static sheaf_node *convolve_padded(tf_call *call, sheaf_node **tensors) {
    sheaf_node *images = tensors[INPUT];
    tf_sweep sweep = sheaf_tf_sweep(call, images, sheaf_tf_sizes(call, tensors[KERNEL], 0, 2));
    tensors[INPUT] = sheaf_tf_frame(call, &sweep, images, 0);
    sheaf_node *result = convolve_groups(call, tensors, &sweep);
    if (call->op->variant == INPUT)
        result = sheaf_tf_unframe(call, &sweep, result, images);
    return call->op->variant == KERNEL ? result : sheaf_tf_turn_back(call, result);
}

static sheaf_node *lower_convolution(tf_call *call) {
    sheaf_node *tensors[TENSORS] = {0};
    read_tensors(call, tensors);
    return cast(call, convolve_padded(call, tensors), dtype_of(call->in[call->count - 1]));
}

/* Each channel is a group of its own. */
static sheaf_node *lower_depthwise(tf_call *call) {
    sheaf_node *tensors[TENSORS] = {0};
    read_tensors(call, tensors);
    sheaf_node *kernel = tensors[KERNEL];
    tensors[KERNEL] =
        APPLY(call, "expand_dims", sheaf_tf_merge_axes(call, kernel, KERNEL_CHANNEL, IMAGE_RANK),
              number(call, KERNEL_CHANNEL));
    sheaf_node *result = convolve_padded(call, tensors);
    return call->op->variant == KERNEL ? APPLY(call, "reshape_like", result, kernel) : result;
}

/* What a pooling does with the values that it is given beside the images. */
enum pooling {
    NO_VALUES,
    SPREADS,
    SELECTS
};

/* The row's built-in. A frame never wins a maximum, but it would count in an average. */
static sheaf_node *pool(tf_call *call, sheaf_node *values, sheaf_node *images) {
    int64_t sizes[2];
    sheaf_tf_read_spatial(call, "ksize", 1, 1, sizes);
    sheaf_node *window = sheaf_build_sizes(call->builder, 2, sizes);
    sheaf_dtype dtype = dtype_of(images);
    images = sheaf_tf_turn(call, as_floats(call, images));
    values = values ? sheaf_tf_turn(call, as_floats(call, values)) : NULL;
    tf_sweep sweep = sheaf_tf_sweep(call, images, window);
    if (sweep.frame && strstr(call->op->text, "average"))
        return TF_UNSUPPORTED(call->builder, "%s with SAME padding that depends on a `?`",
                              call->op->name);
    sheaf_node *operands[] = {
        call->op->variant == SELECTS ? sheaf_tf_frame(call, &sweep, values, 0) : values,
        sheaf_tf_frame(call, &sweep, images, -INFINITY), window, sweep.strides, sweep.padding};
    size_t skipped = call->op->variant == NO_VALUES;
    sheaf_node *result =
        sheaf_tf_apply(call, call->op->text, SHEAF_COUNT(operands) - skipped, operands + skipped);
    if (call->op->variant == SPREADS)
        result = sheaf_tf_unframe(call, &sweep, result, images);
    return sheaf_tf_turn_back(call, cast(call, result, dtype));
}

static sheaf_node *lower_pooling(tf_call *call) {
    return pool(call, NULL, call->in[0]);
}

/* A maximum may be over runs of channels instead, if they do not overlap. */
static sheaf_node *lower_max(tf_call *call) {
    const Sheaf__AttrList *window = sheaf_tf_list(call, "ksize"),
                          *strides = sheaf_tf_list(call, "strides");
    int64_t run[IMAGE_RANK] = {1, 1, 1, window->n_i == IMAGE_RANK ? window->i[CHANNEL] : 1};
    sheaf_node *x = call->in[0];
    if (run[CHANNEL] > 1 && !sheaf_tf_has_channels_first(call) && strides->n_i == IMAGE_RANK &&
        !memcmp(window->i, run, sizeof run) && !memcmp(strides->i, run, sizeof run)) {
        sheaf_node *width = int64(call, run[CHANNEL]);
        sheaf_node *runs = APPLY(call, "floor_divide", sheaf_tf_size(call, x, CHANNEL), width);
        sheaf_node *shape = SHAPE(call, sheaf_tf_sizes(call, x, 0, CHANNEL), runs, width);
        return APPLY(call, "max", sheaf_tf_reshape(call, x, shape), number(call, -1));
    }
    return pool(call, NULL, call->in[0]);
}

static sheaf_node *lower_max_gradient(tf_call *call) {
    return pool(call, call->in[2], call->in[0]);
}

static sheaf_node *lower_average_gradient(tf_call *call) {
    return pool(call, call->in[1],
                sheaf_tf_broadcast(call, scalar_like(call, 0, call->in[1]), call->in[0]));
}

#define SWEEP "data_format=NHWC|NCHW strides padding=SAME|VALID|EXPLICIT explicit_paddings"
#define CONVOLUTION(name, inputs, lower, wanted)                                                   \
    { name, inputs, lower, .attributes = SWEEP " dilations", .variant = (wanted) }
#define POOLING(name, inputs, lower, builtin, pooling)                                             \
    { name, inputs, lower, builtin, SWEEP " ksize", .variant = (pooling) }

const tf_op sheaf_tf_image_ops[] = {
    POOLING("AvgPool", "n", lower_pooling, "average_pool2d", NO_VALUES),
    POOLING("AvgPoolGrad", "in", lower_average_gradient, "average_pool2d_gradient", SPREADS),
    CONVOLUTION("Conv2D", "nn", lower_convolution, OUTPUT),
    CONVOLUTION("Conv2DBackpropFilter", "nin", lower_convolution, KERNEL),
    CONVOLUTION("Conv2DBackpropInput", "inn", lower_convolution, INPUT),
    CONVOLUTION("DepthwiseConv2dNative", "nn", lower_depthwise, OUTPUT),
    CONVOLUTION("DepthwiseConv2dNativeBackpropFilter", "nin", lower_depthwise, KERNEL),
    CONVOLUTION("DepthwiseConv2dNativeBackpropInput", "inn", lower_depthwise, INPUT),
    POOLING("MaxPool", "n", lower_max, "max_pool2d", NO_VALUES),
    POOLING("MaxPoolGrad", "nnn", lower_max_gradient, "max_pool2d_gradient", SPREADS),
    POOLING("MaxPoolGradGrad", "nnn", lower_max_gradient, "max_pool2d_select", SELECTS),
    {0},
};
