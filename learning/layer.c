#include "learning/layer.h"

#include <string.h>

#include "base/random.h"
#include "learning/building.h"

typedef struct sheaf_layer_kind {
    sheaf_entry entry;
    /* Reads the options, declares the weights, and changes `output`, which starts as `input`. */
    sheaf_status (*read)(sheaf_json place, sheaf_layer *layer);
    /* What comes before the activation. */
    sheaf_node *(*build)(sheaf_builder *builder, const sheaf_layer *layer, sheaf_node *weights,
                         sheaf_node *x);
} sheaf_layer_kind;

static const struct {
    const char *name, *function;
} activations[] = {
    {"linear", NULL}, {"relu", "relu"},       {"sigmoid", "sigmoid"},
    {"tanh", "tanh"}, {"softmax", "softmax"},
};

static sheaf_status choose_activation(sheaf_json place, sheaf_layer *layer) {
    size_t row = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, activations, &row));
    layer->activation = activations[row].function;
    return SHEAF_OK;
}

static void zeros(uint64_t seed, const sheaf_extent *shape, float *elements) {
    (void)seed;
    memset(elements, 0, sheaf_extent_count(shape) * sizeof *elements);
}

/* The last two axes are inputs and outputs, and any before them are a window. */
static void glorot_uniform(uint64_t seed, const sheaf_extent *shape, float *elements) {
    size_t count = sheaf_extent_count(shape);
    double fan_in = (double)count / (double)shape->sizes[shape->rank - 1];
    double fan_out = (double)count / (double)shape->sizes[shape->rank - 2];
    double limit = sqrt(6 / (fan_in + fan_out));
    for (size_t i = 0; i < count; i++)
        elements[i] = (float)(limit * ((double)sheaf_random(seed, i) * 0x1p-63 - 1));
}

static void declare(sheaf_layer *layer, const char *name, sheaf_initializer initialize,
                    sheaf_extent shape) {
    layer->weights[layer->weight_count++] = (sheaf_weight){name, shape, initialize};
}

static sheaf_status read_dense(sheaf_json place, sheaf_layer *layer) {
    int64_t inputs = sheaf_extent_last(&layer->input), units = 0;
    bool use_bias = true;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_required(place, "units"), 1, INT32_MAX, &units));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "use_bias"), &use_bias));
    layer->output.sizes[layer->output.rank - 1] = units;
    declare(layer, "kernel", glorot_uniform, (sheaf_extent){2, {inputs, units}});
    if (use_bias)
        declare(layer, "bias", zeros, (sheaf_extent){1, {units}});
    return choose_activation(sheaf_json_nullable(place, "activation"), layer);
}

static sheaf_node *build_reshape(sheaf_builder *builder, const sheaf_layer *layer,
                                 sheaf_node *weights, sheaf_node *x) {
    (void)weights;
    return sheaf_build_reshaped(builder, x, layer->output.rank, layer->output.sizes);
}

/* Works on the last axis. The others join the batch, which leaves one product of two matrices. */
static sheaf_node *build_dense(sheaf_builder *builder, const sheaf_layer *layer,
                               sheaf_node *weights, sheaf_node *x) {
    x = sheaf_build_reshaped(builder, x, 1, (int64_t[]){sheaf_extent_last(&layer->input)});
    x = SHEAF_APPLY(builder, "matmul", x, sheaf_build_field(builder, weights, "kernel"));
    if (layer->weight_count > 1)
        x = SHEAF_APPLY(builder, "add", x, sheaf_build_field(builder, weights, "bias"));
    return build_reshape(builder, layer, weights, x);
}

static sheaf_status read_flatten(sheaf_json place, sheaf_layer *layer) {
    (void)place;
    layer->output = (sheaf_extent){1, {(int64_t)sheaf_extent_count(&layer->input)}};
    return SHEAF_OK;
}

static sheaf_status read_reshape(sheaf_json place, sheaf_layer *layer) {
    sheaf_json target = sheaf_json_required(place, "target_shape");
    sheaf_extent *output = &layer->output;
    int64_t *inferred = NULL;
    SHEAF_TRY(sheaf_extent_read(target, -1, output));
    for (int64_t *size = output->sizes; size < output->sizes + output->rank; size++) {
        if (*size > 0)
            continue;
        if (!*size || inferred)
            return sheaf_json_fail(target, "expected positive sizes, and at most one -1");
        inferred = size;
        *inferred = 1;
    }
    size_t count = sheaf_extent_count(&layer->input);
    if (inferred)
        *inferred = (int64_t)(count / sheaf_extent_count(output));
    if (sheaf_extent_count(output) != count)
        return sheaf_json_fail(
            target, "the shape does not fit the layer's input, %s, which has %zu numbers",
            sheaf_tensor_label(SHEAF_FLOAT32, layer->input.rank, layer->input.sizes).text, count);
    return SHEAF_OK;
}

static sheaf_status read_activation(sheaf_json place, sheaf_layer *layer) {
    sheaf_json activation = sheaf_json_required(place, "activation");
    return json_is_null(activation.value) ? SHEAF_OK : choose_activation(activation, layer);
}

static sheaf_status read_softmax(sheaf_json place, sheaf_layer *layer) {
    (void)place;
    layer->activation = "softmax";
    return SHEAF_OK;
}

static const sheaf_layer_kind kinds[] = {
    {{"dense", SHEAF_WORDS("type", "name", "units", "activation", "use_bias")},
     read_dense,
     build_dense},
    {{"flatten", SHEAF_WORDS("type", "name")}, read_flatten, build_reshape},
    {{"reshape", SHEAF_WORDS("type", "name", "target_shape")}, read_reshape, build_reshape},
    {{"activation", SHEAF_WORDS("type", "name", "activation")}, read_activation, NULL},
    {{"softmax", SHEAF_WORDS("type", "name")}, read_softmax, NULL},
};

static const char *const *const unbuilt_kinds =
    SHEAF_WORDS("conv2d", "max_pooling2d", "average_pooling2d", "global_average_pooling1d",
                "global_average_pooling2d", "dropout", "embedding", "batch_normalization",
                "group_normalization", "layer_normalization", "lstm");

static sheaf_status read_name(sheaf_json place, size_t index, sheaf_layer *layer) {
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_string(place, &name));
    if (name && (!*name || strchr(name, '/')))
        return sheaf_json_expected(place, "a name that is not empty and has no \"/\"");
    sheaf_text text = {0};
    if (name)
        sheaf_text_put(&text, name);
    else
        sheaf_text_printf(&text, "%s_%zu", layer->kind->entry.name, index);
    return sheaf_text_finish(&text, &layer->name);
}

sheaf_status sheaf_layer_read(sheaf_json place, size_t index, const sheaf_extent *input,
                              sheaf_layer *out) {
    size_t row;
    SHEAF_TRY(sheaf_refuse_keys(
        place, SHEAF_WORDS("kernel_initializer", "bias_initializer", "trainable")));
    SHEAF_TRY(sheaf_catalog_find(SHEAF_CATALOG("type", kinds, unbuilt_kinds), place, &row));
    *out = (sheaf_layer){.kind = &kinds[row], .input = *input, .output = *input};
    SHEAF_TRY(read_name(sheaf_json_optional(place, "name"), index, out));
    return out->kind->read(place, out);
}

sheaf_node *sheaf_build_layer(sheaf_builder *builder, const sheaf_layer *layer, sheaf_node *weights,
                              sheaf_node *x) {
    if (layer->kind->build)
        x = layer->kind->build(builder, layer, weights, x);
    return layer->activation ? SHEAF_APPLY(builder, layer->activation, x) : x;
}
