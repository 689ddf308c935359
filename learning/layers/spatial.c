/* Convolution and pooling, on examples whose channels come last. */
#include <inttypes.h>

#include "learning/layers/layer.h"

#define IMAGE_AXES "height, width, channels"

/* The options of a layer whose window slides over height and width. */
typedef struct window_options {
    int64_t sizes[2], strides[2], dilations[2];
    int64_t padding[4]; /* top, bottom, left, right */
} window_options;

/* One size for both axes, or one for each. */
static sheaf_status read_pair(sheaf_json place, int64_t pair[2]) {
    size_t count = 0;
    bool listed = json_is_array(place.value);
    if (listed)
        SHEAF_TRY(sheaf_json_array(place, 2, 2, &count));
    for (size_t i = 0; i < 2; i++)
        SHEAF_TRY(
            sheaf_json_integer(listed ? sheaf_json_item(place, i) : place, 1, INT32_MAX, &pair[i]));
    if (pair[0] != pair[1])
        sheaf_json_note_default(place, "[II]", (json_int_t)pair[0], (json_int_t)pair[1]);
    return SHEAF_OK;
}

/* Works out the padding and the output's size along one axis. "same" pads until a window starts at
 * every stride, and puts an odd row or column last. */
static sheaf_status slide(const sheaf_layer_reader *reader, size_t axis, bool same) {
    sheaf_layer *layer = reader->layer;
    window_options *window = layer->options;
    int64_t size = layer->input.sizes[axis], stride = window->strides[axis];
    int64_t span = (window->sizes[axis] - 1) * window->dilations[axis] + 1;
    if (span > (same ? INT32_MAX : size))
        return sheaf_json_fail(reader->place,
                               "a window that spans %" PRId64
                               " does not fit the input, %s; make it smaller",
                               span, sheaf_shape_label(&layer->input).text);
    int64_t steps = (size - (same ? 1 : span)) / stride;
    int64_t missing = steps * stride + span > size ? steps * stride + span - size : 0;
    window->padding[2 * axis] = missing / 2;
    window->padding[2 * axis + 1] = missing - missing / 2;
    layer->output.sizes[axis] = steps + 1;
    return SHEAF_OK;
}

/* The caller has set the window's sizes and its default strides. */
static sheaf_status read_sliding(const sheaf_layer_reader *reader) {
    static const char *const paddings[] = {"valid", "same"};
    window_options *window = reader->layer->options;
    size_t same = 0;
    window->dilations[0] = window->dilations[1] = 1;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 3, IMAGE_AXES));
    SHEAF_TRY(read_pair(sheaf_json_nullable(reader->place, "strides"), window->strides));
    SHEAF_TRY(read_pair(sheaf_json_optional(reader->place, "dilation_rate"), window->dilations));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_optional(reader->place, "padding"), paddings, &same));
    SHEAF_TRY(slide(reader, 0, same));
    return slide(reader, 1, same);
}

static sheaf_status read_conv2d(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    window_options *window = layer->options;
    int64_t *sizes = window->sizes, *filters = &layer->output.sizes[2];
    window->strides[0] = window->strides[1] = 1;
    SHEAF_TRY(sheaf_layer_size(reader, "filters", filters));
    SHEAF_TRY(read_pair(sheaf_json_required(reader->place, "kernel_size"), sizes));
    SHEAF_TRY(read_sliding(reader));
    SHEAF_TRY(sheaf_layer_declare_kernel(
        reader, (sheaf_shape){4, {sizes[0], sizes[1], layer->input.sizes[2], *filters}}));
    return sheaf_activation_read(sheaf_json_optional(reader->place, "activation"),
                                 &layer->activation);
}

static sheaf_node *build_conv2d(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const window_options *window = call->layer->options;
    x = SHEAF_APPLY(builder, "conv2d", x, *sheaf_layer_tensor(call, "kernel"),
                    sheaf_build_sizes(builder, 2, window->strides),
                    sheaf_build_sizes(builder, 4, window->padding),
                    sheaf_build_sizes(builder, 2, window->dilations));
    return sheaf_layer_biased(call, x);
}

const sheaf_layer_kind sheaf_conv2d_layer = {
    .name = "conv2d",
    .options_size = sizeof(window_options),
    .read = read_conv2d,
    .build = build_conv2d,
};

static sheaf_status read_pooling(const sheaf_layer_reader *reader) {
    window_options *window = reader->layer->options;
    window->sizes[0] = window->sizes[1] = 2;
    SHEAF_TRY(read_pair(sheaf_json_optional(reader->place, "pool_size"), window->sizes));
    window->strides[0] = window->sizes[0];
    window->strides[1] = window->sizes[1];
    return read_sliding(reader);
}

static sheaf_node *pool(const sheaf_layer_call *call, const char *function, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const window_options *window = call->layer->options;
    return SHEAF_APPLY(builder, function, x, sheaf_build_sizes(builder, 2, window->sizes),
                       sheaf_build_sizes(builder, 2, window->strides),
                       sheaf_build_sizes(builder, 4, window->padding));
}

static sheaf_node *build_max_pooling(const sheaf_layer_call *call, sheaf_node *x) {
    return pool(call, "max_pool2d", x);
}

const sheaf_layer_kind sheaf_max_pooling2d_layer = {
    .name = "max_pooling2d",
    .options_size = sizeof(window_options),
    .read = read_pooling,
    .build = build_max_pooling,
};

static sheaf_node *build_average_pooling(const sheaf_layer_call *call, sheaf_node *x) {
    return pool(call, "average_pool2d", x);
}

const sheaf_layer_kind sheaf_average_pooling2d_layer = {
    .name = "average_pooling2d",
    .options_size = sizeof(window_options),
    .read = read_pooling,
    .build = build_average_pooling,
};

static sheaf_status read_global_pooling(const sheaf_layer_reader *reader, size_t rank,
                                        const char *axes) {
    sheaf_shape *output = &reader->layer->output;
    bool keepdims = false;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, rank, axes));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "keepdims"), &keepdims));
    *output = (sheaf_shape){keepdims ? rank : 1, {1, 1}};
    output->sizes[output->rank - 1] = sheaf_shape_last(&reader->layer->input);
    return SHEAF_OK;
}

static sheaf_status read_global_pooling1d(const sheaf_layer_reader *reader) {
    return read_global_pooling(reader, 2, "steps, features");
}

static sheaf_status read_global_pooling2d(const sheaf_layer_reader *reader) {
    return read_global_pooling(reader, 3, IMAGE_AXES);
}

static sheaf_node *build_global_average(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_node *axes =
        sheaf_build_sizes(call->builder, call->layer->input.rank - 1, (int64_t[]){1, 2});
    return sheaf_layer_reshape(call, SHEAF_APPLY(call->builder, "mean", x, axes));
}

const sheaf_layer_kind sheaf_global_average_pooling1d_layer = {
    .name = "global_average_pooling1d",
    .read = read_global_pooling1d,
    .build = build_global_average,
};

const sheaf_layer_kind sheaf_global_average_pooling2d_layer = {
    .name = "global_average_pooling2d",
    .read = read_global_pooling2d,
    .build = build_global_average,
};
