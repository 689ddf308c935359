/* Convolution and pooling, on examples whose channels come last. */
#include <inttypes.h>

#include "learning/layers/layer.h"

typedef enum padding_rule {
    VALID,
    SAME,
    CAUSAL
} padding_rule;

/* The options of a layer whose window slides over height and width. A series of steps is an image
 * of one row. */
typedef struct window_options {
    size_t axes; /* that the layer's own examples have for it: 1 or 2 */
    int64_t sizes[2], strides[2], dilations[2];
    int64_t padding[4]; /* top, bottom, left, right */
    padding_rule rule;
} window_options;

static window_options *start_window(const sheaf_layer_reader *reader, size_t axes) {
    window_options *window = reader->layer->options;
    *window = (window_options){axes, {1, 1}, {1, 1}, {1, 1}, {0}, VALID};
    return window;
}

/* One number for all the window's axes, or one for each. */
static sheaf_status read_numbers(sheaf_json place, size_t axes, int64_t least, int64_t pair[2]) {
    size_t count = 0;
    bool listed = json_is_array(place.value);
    if (listed)
        SHEAF_TRY(sheaf_json_array(place, axes, axes, &count));
    for (size_t i = 0; i < axes; i++)
        SHEAF_TRY(sheaf_json_integer(listed ? sheaf_json_item(place, i) : place, least, INT32_MAX,
                                     &pair[2 - axes + i]));
    if (axes == 2 && pair[0] != pair[1])
        sheaf_json_note_default(place, "[II]", (json_int_t)pair[0], (json_int_t)pair[1]);
    return SHEAF_OK;
}

static int64_t span_of(const window_options *window, size_t axis) {
    return (window->sizes[axis] - 1) * window->dilations[axis] + 1;
}

/* Works out the padding and the output's size along one axis. "same" pads until a window starts at
 * every stride, and puts an odd row or column last. "causal" pads only the start. */
static sheaf_status slide(const sheaf_layer_reader *reader, size_t axis, padding_rule rule) {
    sheaf_layer *layer = reader->layer;
    window_options *window = layer->options;
    size_t own_axis = axis + window->axes - 2;
    int64_t size = layer->input.sizes[own_axis], stride = window->strides[axis];
    int64_t span = span_of(window, axis);
    if (span > (rule == VALID ? size : INT32_MAX))
        return sheaf_json_fail(reader->place,
                               "a window that spans %" PRId64
                               " does not fit the input, %s; make it smaller",
                               span, sheaf_shape_label(&layer->input).text);
    window->rule = rule;
    int64_t steps = (size - (rule == VALID ? span : 1)) / stride;
    int64_t missing = steps * stride + span > size ? steps * stride + span - size : 0;
    window->padding[2 * axis] = rule == CAUSAL ? span - 1 : missing / 2;
    window->padding[2 * axis + 1] = rule == CAUSAL ? 0 : missing - missing / 2;
    layer->output.sizes[own_axis] = steps + 1;
    return SHEAF_OK;
}

/* The caller has set the window's sizes and its default strides. `last` is the last rule allowed.
 */
static sheaf_status read_steps(const sheaf_layer_reader *reader, padding_rule last, size_t *rule) {
    static const char *const rules[] = {"valid", "same", "causal"};
    window_options *window = reader->layer->options;
    size_t axes = window->axes;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, axes + 1,
                                      axes == 1 ? SHEAF_SEQUENCE_AXES : SHEAF_IMAGE_AXES));
    SHEAF_TRY(
        read_numbers(sheaf_json_nullable(reader->place, "strides"), axes, 1, window->strides));
    SHEAF_TRY(read_numbers(sheaf_json_optional(reader->place, "dilation_rate"), axes, 1,
                           window->dilations));
    return sheaf_json_choice(sheaf_json_optional(reader->place, "padding"), rules, last + 1,
                             sizeof *rules, rule);
}

static sheaf_status read_sliding(const sheaf_layer_reader *reader, padding_rule last) {
    const window_options *window = reader->layer->options;
    size_t rule = VALID;
    SHEAF_TRY(read_steps(reader, last, &rule));
    for (size_t axis = 2 - window->axes; axis < 2; axis++)
        SHEAF_TRY(slide(reader, axis, rule));
    return SHEAF_OK;
}

/* What every convolution reads first. */
static sheaf_status start_convolution(const sheaf_layer_reader *reader, size_t axes) {
    window_options *window = start_window(reader, axes);
    SHEAF_TRY(
        read_numbers(sheaf_json_required(reader->place, "kernel_size"), axes, 1, window->sizes));
    return sheaf_activation_read(sheaf_json_optional(reader->place, "activation"),
                                 &reader->layer->activation);
}

/* Declares a kernel whose last two sizes follow the window's, and a bias for the output. */
static sheaf_status declare_weights(const sheaf_layer_reader *reader, const char *initializer,
                                    int64_t rows, int64_t columns) {
    const window_options *window = reader->layer->options;
    sheaf_shape kernel = {4, {window->sizes[0], window->sizes[1], rows, columns}};
    if (window->axes == 1)
        kernel = (sheaf_shape){3, {window->sizes[1], rows, columns}};
    bool use_bias = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "use_bias"), &use_bias));
    SHEAF_TRY(sheaf_layer_declare(reader, "kernel", initializer, "glorot_uniform", kernel));
    return sheaf_layer_declare_if(use_bias, reader, "bias", "bias_initializer", "zeros",
                                  (sheaf_shape){1, {sheaf_shape_last(&reader->layer->output)}});
}

static sheaf_status read_convolution(const sheaf_layer_reader *reader, size_t axes) {
    sheaf_layer *layer = reader->layer;
    sheaf_json place = sheaf_json_optional(reader->place, "groups");
    int64_t *filters = &layer->output.sizes[axes], groups = 1;
    SHEAF_TRY(sheaf_layer_size(reader, "filters", filters));
    SHEAF_TRY(start_convolution(reader, axes));
    SHEAF_TRY(read_sliding(reader, axes == 1 ? CAUSAL : SAME));
    SHEAF_TRY(sheaf_json_integer(place, 1, INT32_MAX, &groups));
    int64_t channels = layer->input.sizes[axes];
    if (channels % groups || *filters % groups)
        return sheaf_json_fail(place,
                               "%" PRId64 " must divide both the input's %" PRId64
                               " channels and the %" PRId64 " filters",
                               groups, channels, *filters);
    return declare_weights(reader, "kernel_initializer", channels / groups, *filters);
}

static sheaf_status read_conv1d(const sheaf_layer_reader *reader) {
    return read_convolution(reader, 1);
}

static sheaf_status read_conv2d(const sheaf_layer_reader *reader) {
    return read_convolution(reader, 2);
}

static sheaf_status read_depthwise(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    int64_t multiplier = 1;
    SHEAF_TRY(start_convolution(reader, 2));
    SHEAF_TRY(read_sliding(reader, SAME));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(reader->place, "depth_multiplier"), 1,
                                 INT32_MAX, &multiplier));
    layer->output.sizes[2] *= multiplier;
    return declare_weights(reader, "depthwise_initializer", layer->input.sizes[2], multiplier);
}

/* The reverse of `slide`. `extra` is the output padding, or -1 if there is none. */
static sheaf_status spread(const sheaf_layer_reader *reader, size_t axis, bool same,
                           int64_t extra) {
    sheaf_layer *layer = reader->layer;
    window_options *window = layer->options;
    int64_t stride = window->strides[axis], span = span_of(window, axis);
    if (extra >= stride)
        return sheaf_json_fail(sheaf_json_optional(reader->place, "output_padding"),
                               "%" PRId64 " must be less than the stride, %" PRId64, extra, stride);
    int64_t cut = same ? span / 2 * 2 - extra : -extra;
    if (extra < 0)
        cut = same || span < stride ? span - stride : 0;
    int64_t size = span > INT32_MAX ? 0 : (layer->input.sizes[axis] - 1) * stride + span - cut;
    if (size < 1)
        return sheaf_json_fail(reader->place,
                               "a window that spans %" PRId64 " makes no output of the input, %s",
                               span, sheaf_shape_label(&layer->input).text);
    window->padding[2 * axis] = cut > 0 ? cut / 2 : 0;
    window->padding[2 * axis + 1] = cut - window->padding[2 * axis];
    layer->output.sizes[axis] = size;
    return SHEAF_OK;
}

static sheaf_status read_transposed(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    sheaf_json place = sheaf_json_nullable(reader->place, "output_padding");
    int64_t *filters = &layer->output.sizes[2], extra[2] = {-1, -1};
    size_t rule = VALID;
    SHEAF_TRY(sheaf_layer_size(reader, "filters", filters));
    SHEAF_TRY(start_convolution(reader, 2));
    SHEAF_TRY(read_steps(reader, SAME, &rule));
    if (place.value)
        SHEAF_TRY(read_numbers(place, 2, 0, extra));
    for (size_t axis = 0; axis < 2; axis++)
        SHEAF_TRY(spread(reader, axis, rule == SAME, extra[axis]));
    return declare_weights(reader, "kernel_initializer", *filters, layer->input.sizes[2]);
}

/* A batch of series as images of one row, and a result as the layer's output. */
static sheaf_node *to_images(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_shape *input = &call->layer->input;
    if (input->rank == 3)
        return x;
    return sheaf_build_reshaped(call->builder, x, 3,
                                (int64_t[]){1, input->sizes[0], input->sizes[1]});
}

static sheaf_node *from_images(const sheaf_layer_call *call, sheaf_node *x) {
    return call->layer->input.rank == 3 ? x : sheaf_layer_reshape(call, x);
}

/* A step that comes out is real if the sequence without its padding would have it. So a "valid"
 * window must be all real; any other stands for the steps of its stride, or for its last if it is
 * causal. */
static sheaf_node *slid_mask(const sheaf_layer_call *call) {
    sheaf_builder *builder = call->builder;
    const window_options *window = call->layer->options;
    int64_t steps = call->layer->input.sizes[0], left = call->layer->output.sizes[0];
    if (left == steps)
        return *call->mask;
    bool needs_all = window->rule == VALID;
    int64_t stride = window->strides[1] < steps ? window->strides[1] : steps;
    int64_t size = needs_all ? span_of(window, 1) : window->rule == SAME ? stride : 1;
    int64_t missing = window->rule == SAME ? left * stride - steps : 0;
    sheaf_node *marks = SHEAF_FORMULA(
        builder, needs_all ? "mask: 1 - cast(mask, float32)" : "mask: cast(mask, float32)",
        *call->mask);
    marks = SHEAF_APPLY(builder, "max_pool2d",
                        sheaf_build_reshaped(builder, marks, 3, (int64_t[]){1, steps, 1}),
                        sheaf_build_sizes(builder, 2, (int64_t[]){1, size}),
                        sheaf_build_sizes(builder, 2, (int64_t[]){1, stride}),
                        sheaf_build_sizes(builder, 4, (int64_t[]){0, 0, 0, missing}));
    return SHEAF_FORMULA(builder, "marks, real: equal(marks, real)",
                         sheaf_build_reshaped(builder, marks, 1, &left), (int64_t)!needs_all);
}

/* The mask in the shape of `x`, if a real window may hold padding; and else NULL. Replaces the
 * call's mask with that of the output. */
static sheaf_node *take_mask(const sheaf_layer_call *call, sheaf_node *x) {
    const window_options *window = call->layer->options;
    sheaf_node *mask = *call->mask;
    if (!mask)
        return NULL;
    *call->mask = slid_mask(call);
    if (window->rule == VALID)
        return NULL;
    return SHEAF_FORMULA(call->builder, "mask, x: broadcast_like(expand_dims(mask, 2), x)", mask,
                         x);
}

static sheaf_node *convolve(const sheaf_layer_call *call, const char *function, sheaf_node *x,
                            sheaf_node *kernel) {
    sheaf_builder *builder = call->builder;
    const window_options *window = call->layer->options;
    x = SHEAF_APPLY(builder, function, to_images(call, x), kernel,
                    sheaf_build_sizes(builder, 2, window->strides),
                    sheaf_build_sizes(builder, 4, window->padding),
                    sheaf_build_sizes(builder, 2, window->dilations));
    return from_images(call, sheaf_layer_biased(call, x));
}

static sheaf_node *build_conv1d(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_node *kernel =
        SHEAF_APPLY(call->builder, "expand_dims", *sheaf_layer_tensor(call, "kernel"),
                    sheaf_build_scalar(call->builder, SHEAF_INT32, 0));
    sheaf_node *mask = take_mask(call, x);
    if (mask)
        x = SHEAF_FORMULA(call->builder, "mask, x: where(mask, x, 0)", mask, x);
    return convolve(call, "conv2d", x, kernel);
}

static sheaf_node *build_conv2d(const sheaf_layer_call *call, sheaf_node *x) {
    return convolve(call, "conv2d", x, *sheaf_layer_tensor(call, "kernel"));
}

static sheaf_node *build_depthwise(const sheaf_layer_call *call, sheaf_node *x) {
    const window_options *window = call->layer->options;
    int64_t sizes[] = {window->sizes[0], window->sizes[1], 1, call->layer->output.sizes[2]};
    sheaf_node *kernel = SHEAF_APPLY(call->builder, "reshape", *sheaf_layer_tensor(call, "kernel"),
                                     sheaf_build_sizes(call->builder, 4, sizes));
    return convolve(call, "conv2d", x, kernel);
}

static sheaf_node *build_transposed(const sheaf_layer_call *call, sheaf_node *x) {
    return convolve(call, "conv2d_transpose", x, *sheaf_layer_tensor(call, "kernel"));
}

static sheaf_status read_pooling(const sheaf_layer_reader *reader, size_t axes) {
    window_options *window = start_window(reader, axes);
    window->sizes[2 - axes] = window->sizes[1] = 2;
    SHEAF_TRY(
        read_numbers(sheaf_json_optional(reader->place, "pool_size"), axes, 1, window->sizes));
    window->strides[0] = window->sizes[0];
    window->strides[1] = window->sizes[1];
    return read_sliding(reader, SAME);
}

static sheaf_status read_pooling1d(const sheaf_layer_reader *reader) {
    return read_pooling(reader, 1);
}

static sheaf_status read_pooling2d(const sheaf_layer_reader *reader) {
    return read_pooling(reader, 2);
}

static sheaf_node *pool(const sheaf_layer_call *call, const char *function, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const window_options *window = call->layer->options;
    x = SHEAF_APPLY(builder, function, to_images(call, x),
                    sheaf_build_sizes(builder, 2, window->sizes),
                    sheaf_build_sizes(builder, 2, window->strides),
                    sheaf_build_sizes(builder, 4, window->padding));
    return from_images(call, x);
}

static sheaf_node *build_max_pooling(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_node *mask = take_mask(call, x);
    if (!mask)
        return pool(call, "max_pool2d", x);
    x = SHEAF_FORMULA(call->builder, "mask, x: where(mask, x, -3e38)", mask, x);
    return SHEAF_FORMULA(call->builder, "x: where(equal(x, -3e38), 0, x)",
                         pool(call, "max_pool2d", x));
}

static sheaf_node *build_average_pooling(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    sheaf_node *mask = take_mask(call, x);
    if (!mask)
        return pool(call, "average_pool2d", x);
    x = pool(call, "average_pool2d", SHEAF_FORMULA(builder, "mask, x: where(mask, x, 0)", mask, x));
    return SHEAF_APPLY(
        builder, "divide_or_zero", x,
        pool(call, "average_pool2d", sheaf_build_cast(builder, mask, SHEAF_FLOAT32)));
}

#define WINDOW_LAYER(type, reader, builder)                                                        \
    const sheaf_layer_kind sheaf_##type##_layer = {.name = #type,                                  \
                                                   .options_size = sizeof(window_options),         \
                                                   .read = (reader),                               \
                                                   .build = (builder)}

WINDOW_LAYER(conv1d, read_conv1d, build_conv1d);
WINDOW_LAYER(conv2d, read_conv2d, build_conv2d);
WINDOW_LAYER(depthwise_conv2d, read_depthwise, build_depthwise);
WINDOW_LAYER(conv2d_transpose, read_transposed, build_transposed);
WINDOW_LAYER(max_pooling1d, read_pooling1d, build_max_pooling);
WINDOW_LAYER(max_pooling2d, read_pooling2d, build_max_pooling);
WINDOW_LAYER(average_pooling1d, read_pooling1d, build_average_pooling);
WINDOW_LAYER(average_pooling2d, read_pooling2d, build_average_pooling);
