/* Batch, group, layer and RMS normalization, which differ in the axes that they average over. */
#include <inttypes.h>

#include "learning/layers/layer.h"

typedef struct norm_options {
    unsigned axes; /* a bit for each axis of an example that the weights have */
    int64_t groups;
    double momentum, epsilon;
} norm_options;

static norm_options *options_of(const sheaf_layer *layer) {
    return layer->options;
}

static sheaf_status read_axis(sheaf_json place, sheaf_layer *layer) {
    size_t axis = 0;
    SHEAF_TRY(sheaf_layer_axis(place, layer, &axis));
    options_of(layer)->axes |= 1U << axis;
    return SHEAF_OK;
}

static bool has_axis(const sheaf_layer *layer, size_t axis) {
    return options_of(layer)->axes >> axis & 1;
}

static sheaf_shape weight_shape(const sheaf_layer *layer) {
    sheaf_shape shape = {0};
    for (size_t axis = 0; axis < layer->input.rank; axis++)
        if (has_axis(layer, axis))
            shape.sizes[shape.rank++] = layer->input.sizes[axis];
    return shape;
}

/* The options and the weights that the centered ones have. */
static sheaf_status read_affine(const sheaf_layer_reader *reader) {
    sheaf_json place = reader->place;
    sheaf_layer *layer = reader->layer;
    sheaf_shape shape = weight_shape(layer);
    bool center = true, scale = true;
    options_of(layer)->epsilon = 1e-3;
    SHEAF_TRY(
        sheaf_json_factor(sheaf_json_optional(place, "epsilon"), &options_of(layer)->epsilon));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "center"), &center));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "scale"), &scale));
    SHEAF_TRY(sheaf_layer_declare_if(scale, reader, "gamma", "gamma_initializer", "ones", shape));
    return sheaf_layer_declare_if(center, reader, "beta", "beta_initializer", "zeros", shape);
}

/* Reshapes a tensor that has the shape of the weights, so that it broadcasts against a batch. */
static sheaf_node *broadcastable(const sheaf_layer_call *call, sheaf_node *tensor) {
    const sheaf_layer *layer = call->layer;
    int64_t sizes[SHEAF_MAX_RANK];
    size_t rank = 0;
    for (size_t axis = 0; axis < layer->input.rank; axis++)
        if (rank || has_axis(layer, axis))
            sizes[rank++] = has_axis(layer, axis) ? layer->input.sizes[axis] : 1;
    if (rank == weight_shape(layer).rank)
        return tensor;
    return SHEAF_APPLY(call->builder, "reshape", tensor,
                       sheaf_build_sizes(call->builder, rank, sizes));
}

/* `x` combined by `function` with the weight of this role, if the layer has it. */
static sheaf_node *with_weight(const sheaf_layer_call *call, const char *function, sheaf_node *x,
                               const char *role) {
    sheaf_node **weight = sheaf_layer_tensor(call, role);
    return weight ? SHEAF_APPLY(call->builder, function, x, broadcastable(call, *weight)) : x;
}

/* Normalizes `x`, which may be in another shape, by its own moments over `axes`. */
static sheaf_node *normalize(const sheaf_layer_call *call, sheaf_node *x, sheaf_node *axes) {
    x = SHEAF_FORMULA(call->builder, "x, axes, epsilon: normalize(x, axes, epsilon, true)", x, axes,
                      options_of(call->layer)->epsilon);
    x = with_weight(call, "multiply", sheaf_layer_reshape(call, x), "gamma");
    return with_weight(call, "add", x, "beta");
}

/* The axes of a batch that the weights have, or else all the others, the batch axis included. */
static sheaf_node *list_axes(const sheaf_layer_call *call, bool of_weights) {
    int64_t axes[SHEAF_MAX_RANK] = {0};
    size_t count = !of_weights;
    for (size_t axis = 0; axis < call->layer->input.rank; axis++)
        if (has_axis(call->layer, axis) == of_weights)
            axes[count++] = (int64_t)axis + 1;
    return sheaf_build_sizes(call->builder, count, axes);
}

static sheaf_status read_batch_norm(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    options_of(layer)->momentum = 0.99;
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(reader->place, "momentum"),
                              (sheaf_interval){.least = 0, .most = 1},
                              &options_of(layer)->momentum));
    SHEAF_TRY(read_axis(sheaf_json_optional(reader->place, "axis"), layer));
    SHEAF_TRY(read_affine(reader));
    SHEAF_TRY(sheaf_layer_declare(reader, "moving_mean", "moving_mean_initializer", "zeros",
                                  weight_shape(layer)));
    sheaf_layer_newest(reader)->trainable = false;
    SHEAF_TRY(sheaf_layer_declare(reader, "moving_variance", "moving_variance_initializer", "ones",
                                  weight_shape(layer)));
    sheaf_layer_newest(reader)->trainable = false;
    return SHEAF_OK;
}

/* Moves the statistic of this role towards the batch's mean of `x`, and gives that mean. */
static sheaf_node *track_mean(const sheaf_layer_call *call, const char *role, sheaf_node *x) {
    sheaf_node **moving = sheaf_layer_tensor(call, role);
    sheaf_node *mean = SHEAF_APPLY(call->builder, "mean", x, list_axes(call, false));
    double momentum = options_of(call->layer)->momentum;
    *moving = SHEAF_FORMULA(call->builder, "momentum, old, rest, new: momentum * old + rest * new",
                            momentum, *moving, 1 - momentum, mean);
    return broadcastable(call, mean);
}

/* As in Keras, a frozen layer uses its moving statistics in training too. */
static sheaf_node *build_batch_norm(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    if (call->training && call->layer->trainable) {
        sheaf_node *mean = track_mean(call, "moving_mean", x);
        track_mean(call, "moving_variance",
                   SHEAF_FORMULA(builder, "x, mean: square(x - mean)", x, mean));
        return normalize(call, x, list_axes(call, false));
    }
    sheaf_node *factor =
        SHEAF_FORMULA(builder, "variance, epsilon: 1 / sqrt(variance + epsilon)",
                      broadcastable(call, *sheaf_layer_tensor(call, "moving_variance")),
                      options_of(call->layer)->epsilon);
    x = SHEAF_APPLY(builder, "multiply", with_weight(call, "subtract", x, "moving_mean"),
                    with_weight(call, "multiply", factor, "gamma"));
    return with_weight(call, "add", x, "beta");
}

static const char *check_batch_norm(const sheaf_layer *layer, size_t batch_size) {
    sheaf_shape weights = weight_shape(layer);
    bool has_every_axis = sheaf_shape_elements(&weights) == sheaf_shape_elements(&layer->input);
    return layer->trainable && batch_size == 1 && has_every_axis ? "raise client.batch_size" : NULL;
}

const sheaf_layer_kind sheaf_batch_normalization_layer = {
    .name = "batch_normalization",
    .options_size = sizeof(norm_options),
    .read = read_batch_norm,
    .build = build_batch_norm,
    .check_normalization = check_batch_norm,
};

static sheaf_status read_group_norm(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    sheaf_json place = sheaf_json_optional(reader->place, "groups");
    int64_t channels = sheaf_shape_last(&layer->input), groups = 32;
    SHEAF_TRY(sheaf_json_integer(place, -1, INT32_MAX, &groups));
    if (!groups || channels % groups)
        return sheaf_json_fail(
            place, "%" PRId64 " groups do not divide the %" PRId64 " channels; choose a divisor",
            groups, channels);
    options_of(layer)->groups = groups < 0 ? channels : groups;
    sheaf_json axis = sheaf_json_optional(reader->place, "axis");
    SHEAF_TRY(read_axis(axis, layer));
    if (!has_axis(layer, layer->input.rank - 1))
        return sheaf_json_expected(axis, "the last axis, which has the channels");
    return read_affine(reader);
}

static sheaf_node *build_group_norm(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_layer *layer = call->layer;
    int64_t channels = sheaf_shape_last(&layer->input), groups = options_of(layer)->groups;
    int64_t sizes[] = {(int64_t)sheaf_shape_elements(&layer->input) / channels, groups,
                       channels / groups};
    return normalize(call, sheaf_build_reshaped(call->builder, x, 3, sizes),
                     sheaf_build_sizes(call->builder, 2, (int64_t[]){1, 3}));
}

static const char *check_group_norm(const sheaf_layer *layer, size_t batch_size) {
    (void)batch_size;
    size_t groups = (size_t)options_of(layer)->groups;
    return sheaf_shape_elements(&layer->input) == groups ? "choose fewer groups" : NULL;
}

const sheaf_layer_kind sheaf_group_normalization_layer = {
    .name = "group_normalization",
    .options_size = sizeof(norm_options),
    .read = read_group_norm,
    .build = build_group_norm,
    .check_normalization = check_group_norm,
};

static sheaf_status read_axes(const sheaf_layer_reader *reader) {
    sheaf_json axes = sheaf_json_optional(reader->place, "axis");
    bool listed = json_is_array(axes.value);
    size_t count = 1;
    if (listed)
        SHEAF_TRY(sheaf_json_array(axes, 1, reader->layer->input.rank, &count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_axis(listed ? sheaf_json_item(axes, i) : axes, reader->layer));
    if (weight_shape(reader->layer).rank != count)
        return sheaf_json_fail(axes, "an axis is given twice");
    return SHEAF_OK;
}

static sheaf_status read_layer_norm(const sheaf_layer_reader *reader) {
    SHEAF_TRY(read_axes(reader));
    return read_affine(reader);
}

static sheaf_node *build_layer_norm(const sheaf_layer_call *call, sheaf_node *x) {
    return normalize(call, x, list_axes(call, true));
}

static const char *check_layer_norm(const sheaf_layer *layer, size_t batch_size) {
    (void)batch_size;
    sheaf_shape weights = weight_shape(layer);
    return sheaf_shape_elements(&weights) == 1 ? "choose a longer axis" : NULL;
}

const sheaf_layer_kind sheaf_layer_normalization_layer = {
    .name = "layer_normalization",
    .options_size = sizeof(norm_options),
    .read = read_layer_norm,
    .build = build_layer_norm,
    .check_normalization = check_layer_norm,
};

static sheaf_status read_rms_norm(const sheaf_layer_reader *reader) {
    norm_options *options = options_of(reader->layer);
    options->epsilon = 1e-6;
    SHEAF_TRY(read_axes(reader));
    SHEAF_TRY(sheaf_json_factor(sheaf_json_optional(reader->place, "epsilon"), &options->epsilon));
    return sheaf_layer_declare(reader, "scale", "scale_initializer", "ones",
                               weight_shape(reader->layer));
}

static sheaf_node *build_rms_norm(const sheaf_layer_call *call, sheaf_node *x) {
    return SHEAF_FORMULA(call->builder,
                         "x, scale, epsilon, axes: rms_norm(x, scale, epsilon, axes)", x,
                         broadcastable(call, *sheaf_layer_tensor(call, "scale")),
                         options_of(call->layer)->epsilon, list_axes(call, true));
}

const sheaf_layer_kind sheaf_rms_normalization_layer = {
    .name = "rms_normalization",
    .options_size = sizeof(norm_options),
    .read = read_rms_norm,
    .build = build_rms_norm,
};
