/* The list of all kinds of layer, and the reading and building that they share. */
#include "learning/layers/layer.h"

#include <string.h>

/* Each NAME here has a `const sheaf_layer_kind sheaf_NAME_layer` in a file of this folder. */
// clang-format off
#define EACH_KIND(X) \
    X(dense) \
    X(conv1d) \
    X(conv2d) \
    X(depthwise_conv2d) \
    X(conv2d_transpose) \
    X(max_pooling1d) \
    X(max_pooling2d) \
    X(average_pooling1d) \
    X(average_pooling2d) \
    X(global_average_pooling1d) \
    X(global_average_pooling2d) \
    X(flatten) \
    X(reshape) \
    X(dropout) \
    X(embedding) \
    X(batch_normalization) \
    X(group_normalization) \
    X(layer_normalization) \
    X(activation) \
    X(softmax) \
    X(lstm)
// clang-format on

#define DECLARE(name) extern const sheaf_layer_kind sheaf_##name##_layer;
#define ADDRESS(name) &sheaf_##name##_layer,
EACH_KIND(DECLARE)
static const sheaf_layer_kind *const kinds[] = {EACH_KIND(ADDRESS)};

static sheaf_status read_kind(sheaf_json place, sheaf_layer *layer) {
    const char *names[SHEAF_COUNT(kinds)];
    size_t row;
    for (size_t i = 0; i < SHEAF_COUNT(kinds); i++)
        names[i] = kinds[i]->name;
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "layer", names, &row));
    layer->kind = kinds[row];
    layer->options = sheaf_allocate(1, layer->kind->options_size);
    return layer->options ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status read_name(sheaf_json place, size_t index, sheaf_layer *layer) {
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_string(place, &name));
    if (name && (!*name || strchr(name, '/')))
        return sheaf_json_expected(place, "a name that is not empty and has no \"/\"");
    sheaf_text text = {0};
    if (name)
        sheaf_text_put(&text, name);
    else
        sheaf_text_printf(&text, "%s_%zu", layer->kind->name, index);
    SHEAF_TRY(sheaf_text_finish(&text, &layer->name));
    sheaf_json_note_default(place, "s", layer->name);
    return SHEAF_OK;
}

sheaf_status sheaf_layer_read(sheaf_json place, size_t index, const sheaf_shape *input,
                              sheaf_weight_list *weights, sheaf_layer *out) {
    SHEAF_TRY(read_kind(place, out));
    out->input = out->output = *input;
    out->trainable = true;
    out->first_weight = weights->count;
    SHEAF_TRY(read_name(sheaf_json_optional(place, "name"), index, out));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "trainable"), &out->trainable));
    SHEAF_TRY(out->kind->read(&(sheaf_layer_reader){place, out, weights}));
    return sheaf_shape_check_size(place, "output", &out->output);
}

void sheaf_layer_clear(sheaf_layer *layer) {
    sheaf_release(layer->name);
    sheaf_free(layer->options);
}

sheaf_node *sheaf_build_layer(const sheaf_layer_call *call, sheaf_node *x) {
    if (call->layer->kind->build)
        x = call->layer->kind->build(call, x);
    return sheaf_build_activation(call->builder, call->layer->activation, x);
}

sheaf_status sheaf_layer_declare(const sheaf_layer_reader *reader, const char *role,
                                 const char *key, const char *fallback, sheaf_shape shape) {
    sheaf_weight weight = {.shape = shape, .trainable = reader->layer->trainable};
    SHEAF_TRY(sheaf_shape_check_size(reader->place, role, &shape));
    SHEAF_TRY(sheaf_initializer_read(sheaf_json_nullable(reader->place, key), fallback, &shape,
                                     &weight.initializer));
    SHEAF_TRY(SHEAF_RESERVE(reader->weights, 1));
    sheaf_text name = {0};
    sheaf_text_printf(&name, "%s/%s", reader->layer->name, role);
    SHEAF_TRY(sheaf_text_finish(&name, &weight.name));
    reader->weights->items[reader->weights->count++] = weight;
    reader->layer->weight_count++;
    return SHEAF_OK;
}

sheaf_status sheaf_layer_declare_if(bool is_used, const sheaf_layer_reader *reader,
                                    const char *role, const char *key, const char *fallback,
                                    sheaf_shape shape) {
    sheaf_json_note_default(sheaf_json_optional(reader->place, key), "s", fallback);
    return is_used ? sheaf_layer_declare(reader, role, key, fallback, shape) : SHEAF_OK;
}

sheaf_status sheaf_layer_declare_kernel(const sheaf_layer_reader *reader, sheaf_shape shape) {
    bool use_bias = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "use_bias"), &use_bias));
    SHEAF_TRY(sheaf_layer_declare(reader, "kernel", "kernel_initializer", "glorot_uniform", shape));
    return sheaf_layer_declare_if(use_bias, reader, "bias", "bias_initializer", "zeros",
                                  (sheaf_shape){1, {sheaf_shape_last(&shape)}});
}

sheaf_status sheaf_layer_size(const sheaf_layer_reader *reader, const char *key, int64_t *out) {
    return sheaf_json_integer(sheaf_json_required(reader->place, key), 1, INT32_MAX, out);
}

sheaf_status sheaf_layer_expect_rank(const sheaf_layer_reader *reader, size_t rank,
                                     const char *axes) {
    const sheaf_layer *layer = reader->layer;
    if (layer->input.rank == rank)
        return SHEAF_OK;
    return sheaf_json_fail(reader->place,
                           "%s takes examples of the shape [%s], but gets %s; change model.input, "
                           "or put a reshape layer before it",
                           layer->kind->name, axes, sheaf_shape_label(&layer->input).text);
}

sheaf_node **sheaf_layer_tensor(const sheaf_layer_call *call, const char *role) {
    for (size_t i = 0; i < call->layer->weight_count; i++)
        if (!strcmp(sheaf_weight_role(&call->weights[i]), role))
            return &call->tensors[i];
    return NULL;
}

sheaf_node *sheaf_layer_biased(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_node **bias = sheaf_layer_tensor(call, "bias");
    return bias ? SHEAF_APPLY(call->builder, "add", x, *bias) : x;
}

sheaf_node *sheaf_layer_projected(const sheaf_layer_call *call, sheaf_node *x) {
    int64_t inputs = sheaf_shape_last(&call->layer->input);
    x = sheaf_build_reshaped(call->builder, x, 1, &inputs);
    x = SHEAF_APPLY(call->builder, "matmul", x, *sheaf_layer_tensor(call, "kernel"));
    return sheaf_layer_biased(call, x);
}

sheaf_node *sheaf_layer_reshape(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_shape *output = &call->layer->output;
    return sheaf_build_reshaped(call->builder, x, output->rank, output->sizes);
}
