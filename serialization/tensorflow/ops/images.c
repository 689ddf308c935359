/* Convolution and pooling. Sheaf's images have their channels last, so others are turned. */
#include "serialization/tensorflow/ops/ops.h"

enum {
    HEIGHT = 1,
    CHANNEL = 3,
    RANK = 4,
    MOST_GROUPS = 4096
};

static bool has_channels_first(tf_call *call) {
    return is_word(sheaf_tf_string(call, "data_format"), "NCHW");
}

static sheaf_node *turned(tf_call *call, sheaf_node *images) {
    if (!sheaf_tf_expect_rank(call, images, RANK, RANK))
        return NULL;
    return has_channels_first(call) ? sheaf_tf_move_axes(call, images, 1, 1, CHANNEL) : images;
}

static sheaf_node *turned_back(tf_call *call, sheaf_node *images) {
    return has_channels_first(call) ? sheaf_tf_move_axes(call, images, CHANNEL, 1, 1) : images;
}

/* Reads an attribute with `width` numbers for each of the four axes, and keeps those for the height
 * and the width. The others, and all if it is missing, must be `idle`. */
static void read_spatial(tf_call *call, const char *name, size_t width, int64_t idle,
                         int64_t *out) {
    const Sheaf__AttrList *list = sheaf_tf_list(call, name);
    size_t first = (has_channels_first(call) ? 2 : 1) * width;
    if (list->n_i && list->n_i != RANK * width)
        SHEAF_REFUSE(call->builder, "%s must have %zu numbers", name, RANK * width);
    for (size_t i = 0; i < RANK * width; i++) {
        int64_t given = i < list->n_i ? list->i[i] : idle;
        bool is_spatial = i >= first && i < first + 2 * width;
        if (given < idle || given > INT32_MAX)
            SHEAF_REFUSE(call->builder, "%s: %" PRId64 " is out of range", name, given);
        else if (!is_spatial && given != idle)
            TF_UNSUPPORTED(call->builder, "%s with %s across images or channels", call->op->name,
                           name);
        if (is_spatial)
            out[i - first] = call->builder->status ? idle : given;
    }
}

/* How windows move down and across. */
typedef struct sweep {
    int64_t taps[2], strides[2], dilations[2], padding[4];
} sweep;

/* SAME pads so that there is a window for each stride, with the odd pixel at the end. */
static void read_sweep(tf_call *call, const sheaf_node *images, sweep *self) {
    sheaf_string padding = sheaf_tf_string(call, "padding");
    read_spatial(call, "strides", 1, 1, self->strides);
    read_spatial(call, "dilations", 1, 1, self->dilations);
    if (is_word(padding, "EXPLICIT"))
        read_spatial(call, "explicit_paddings", 2, 0, self->padding);
    for (size_t i = 0; is_word(padding, "SAME") && i < 2; i++) {
        int64_t size = size_of(images, HEIGHT + i), stride = self->strides[i];
        if (self->taps[i] < 1 || self->taps[i] > INT32_MAX || (size < 0 && stride > 1)) {
            TF_UNSUPPORTED(call->builder, "%s with SAME padding that depends on a `?`",
                           call->op->name);
            return;
        }
        int64_t reach = (self->taps[i] - 1) * self->dilations[i] + 1;
        int64_t total = reach - (size > 0 && size % stride ? size % stride : stride);
        total = total > 0 ? total : 0;
        self->padding[2 * i] = total / 2;
        self->padding[2 * i + 1] = total - total / 2;
    }
}

/* The three tensors of a convolution. The one that is wanted gives only its shape. */
enum tensor {
    INPUT,
    KERNEL,
    OUTPUT,
    TENSORS
};

static sheaf_node *convolve(tf_call *call, sheaf_node *const *tensors, const sweep *moves) {
    sheaf_builder *builder = call->builder;
    sheaf_node *strides = sheaf_build_sizes(builder, 2, moves->strides);
    sheaf_node *padding = sheaf_build_sizes(builder, 4, moves->padding);
    sheaf_node *dilations = sheaf_build_sizes(builder, 2, moves->dilations);
    sheaf_node *input = tensors[INPUT], *kernel = tensors[KERNEL], *output = tensors[OUTPUT];
    if (call->op->variant == OUTPUT)
        return APPLY(call, "conv2d", input, kernel, strides, padding, dilations);
    if (call->op->variant == INPUT)
        return APPLY(call, "conv2d_input_gradient", output, kernel, input, strides, padding,
                     dilations);
    return APPLY(call, "conv2d_kernel_gradient", input, output, kernel, strides, padding,
                 dilations);
}

/* An input with several times its kernel's channels is that many convolutions, side by side. */
static sheaf_node *convolve_groups(tf_call *call, sheaf_node *const *tensors, const sweep *moves) {
    int64_t channels = size_of(tensors[INPUT], CHANNEL), each = size_of(tensors[KERNEL], 2);
    int64_t groups = each > 0 && channels > each && channels % each == 0 ? channels / each : 1;
    int64_t filters = size_of(tensors[KERNEL], CHANNEL);
    if (groups == 1 || groups > MOST_GROUPS || filters < 0 || filters % groups)
        return convolve(call, tensors, moves);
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
        parts[group] = convolve(call, own, moves);
    }
    parts[groups] = number(call, CHANNEL);
    return sheaf_tf_apply(call, "concatenate", (size_t)groups + 1, parts);
}

/* The inputs stand in the order of `enum tensor`, with a shape for a gradient that is wanted. */
static sheaf_node *lower_convolution(tf_call *call) {
    sheaf_node *tensors[TENSORS] = {0};
    for (size_t i = 0; i < call->count; i++) {
        tensors[i] = call->in[i];
        if (i == (size_t)call->op->variant)
            tensors[i] =
                sheaf_tf_broadcast(call, scalar_like(call, 0, call->in[OUTPUT]), tensors[i]);
        if (i != KERNEL)
            tensors[i] = turned(call, tensors[i]);
    }
    sweep moves = {.taps = {size_of(tensors[KERNEL], 0), size_of(tensors[KERNEL], 1)}};
    sheaf_tf_expect_rank(call, tensors[KERNEL], RANK, RANK);
    read_sweep(call, tensors[INPUT], &moves);
    sheaf_node *result = convolve_groups(call, tensors, &moves);
    return call->op->variant == KERNEL ? result : turned_back(call, result);
}

/* The row's built-in, on `values` unless that is NULL, and on `images`. */
static sheaf_node *pool(tf_call *call, sheaf_node *values, sheaf_node *images) {
    sweep moves = {0};
    images = turned(call, images);
    read_spatial(call, "ksize", 1, 1, moves.taps);
    read_sweep(call, images, &moves);
    sheaf_node *operands[] = {values ? turned(call, values) : NULL, images,
                              sheaf_build_sizes(call->builder, 2, moves.taps),
                              sheaf_build_sizes(call->builder, 2, moves.strides),
                              sheaf_build_sizes(call->builder, 4, moves.padding)};
    size_t skipped = values ? 0 : 1;
    return turned_back(call, sheaf_tf_apply(call, call->op->text, SHEAF_COUNT(operands) - skipped,
                                            operands + skipped));
}

static sheaf_node *lower_pooling(tf_call *call) {
    return pool(call, NULL, call->in[0]);
}

static sheaf_node *lower_max_gradient(tf_call *call) {
    return pool(call, call->in[2], call->in[0]);
}

static sheaf_node *lower_average_gradient(tf_call *call) {
    return pool(call, call->in[1],
                sheaf_tf_broadcast(call, scalar_like(call, 0, call->in[1]), call->in[0]));
}

#define SWEEP "data_format=NHWC|NCHW strides padding=SAME|VALID"
#define CONVOLUTION SWEEP "|EXPLICIT explicit_paddings dilations"
#define MAX_POOLING SWEEP "|EXPLICIT explicit_paddings ksize"
#define POOLING SWEEP " ksize"

const tf_op sheaf_tf_image_ops[] = {
    {"AvgPool", "n", lower_pooling, "average_pool2d", .attributes = POOLING},
    {"AvgPoolGrad", "in", lower_average_gradient, "average_pool2d_gradient", .attributes = POOLING},
    {"Conv2D", "nn", lower_convolution, .attributes = CONVOLUTION, .variant = OUTPUT},
    {"Conv2DBackpropFilter", "nin", lower_convolution, .attributes = CONVOLUTION,
     .variant = KERNEL},
    {"Conv2DBackpropInput", "inn", lower_convolution, .attributes = CONVOLUTION, .variant = INPUT},
    {"MaxPool", "n", lower_pooling, "max_pool2d", .attributes = MAX_POOLING},
    {"MaxPoolGrad", "nnn", lower_max_gradient, "max_pool2d_gradient", .attributes = MAX_POOLING},
    {"MaxPoolGradGrad", "nnn", lower_max_gradient, "max_pool2d_select", .attributes = POOLING},
    {0},
};
