#include "learning/layers/layer.h"

#include <string.h>

#include "learning/layers/kinds.h"

#define KEYS(...) SHEAF_WORDS("type", "name", __VA_ARGS__, "trainable")
#define NO_KEYS SHEAF_WORDS("type", "name", "trainable")
#define KERNEL_KEYS "shares", "activation", "use_bias", "kernel_initializer", "bias_initializer"
#define POOLING_KEYS KEYS("pool_size", "strides", "padding")
#define NORM_KEYS "shares", "epsilon", "center", "scale", "gamma_initializer", "beta_initializer"

static const sheaf_layer_kind kinds[] = {
    {{"dense", KEYS("units", KERNEL_KEYS)}, sheaf_read_dense, .build = sheaf_layer_dense},
    {{"conv2d", KEYS("filters", "kernel_size", "strides", "padding", "dilation_rate", KERNEL_KEYS)},
     sheaf_read_conv2d,
     .build = sheaf_layer_conv2d},
    {{"max_pooling2d", POOLING_KEYS}, sheaf_read_pooling, .build = sheaf_layer_max_pooling},
    {{"average_pooling2d", POOLING_KEYS}, sheaf_read_pooling, .build = sheaf_layer_average_pooling},
    {{"global_average_pooling1d", KEYS("keepdims")},
     sheaf_read_global_pooling1d,
     .build = sheaf_layer_global_average},
    {{"global_average_pooling2d", KEYS("keepdims")},
     sheaf_read_global_pooling2d,
     .build = sheaf_layer_global_average},
    {{"flatten", NO_KEYS}, sheaf_read_flatten, sheaf_layer_reshape, SHEAF_PASSES_INDEXES_ON},
    {{"reshape", KEYS("target_shape")},
     sheaf_read_reshape,
     sheaf_layer_reshape,
     SHEAF_PASSES_INDEXES_ON},
    {{"dropout", KEYS("rate")}, sheaf_read_dropout, .build = sheaf_layer_dropout},
    {{"embedding", KEYS("input_dim", "output_dim", "embeddings_initializer", "shares")},
     sheaf_read_embedding,
     sheaf_layer_embedding,
     SHEAF_LOOKS_INDEXES_UP},
    {{"batch_normalization", KEYS("axis", "momentum", "moving_mean_initializer",
                                  "moving_variance_initializer", NORM_KEYS)},
     sheaf_read_batch_norm,
     .build = sheaf_layer_batch_norm},
    {{"group_normalization", KEYS("groups", "axis", NORM_KEYS)},
     sheaf_read_group_norm,
     .build = sheaf_layer_group_norm},
    {{"layer_normalization", KEYS("axis", NORM_KEYS)},
     sheaf_read_layer_norm,
     .build = sheaf_layer_layer_norm},
    {{"activation", KEYS("activation")}, .read = sheaf_read_activation_layer},
    {{"softmax", NO_KEYS}, .read = sheaf_read_softmax},
    {{"lstm", KEYS("units", "recurrent_activation", "recurrent_initializer", "unit_forget_bias",
                   "return_sequences", "go_backwards", KERNEL_KEYS)},
     sheaf_read_lstm,
     .build = sheaf_layer_lstm},
};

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
    SHEAF_TRY(sheaf_text_finish(&text, &layer->name));
    sheaf_json_note_default(place, "s", layer->name);
    return SHEAF_OK;
}

sheaf_status sheaf_layer_read(sheaf_json place, size_t index, const sheaf_shape *input,
                              sheaf_weight_list *weights, sheaf_layer *out) {
    size_t row;
    SHEAF_TRY(sheaf_catalog_find(SHEAF_CATALOG("type", kinds), place, &row));
    out->kind = &kinds[row];
    out->input = out->output = *input;
    out->trainable = true;
    out->first_weight = weights->count;
    SHEAF_TRY(read_name(sheaf_json_optional(place, "name"), index, out));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "trainable"), &out->trainable));
    SHEAF_TRY(out->kind->read(&(sheaf_layer_reader){place, out, weights}));
    return sheaf_shape_check_size(place, "output", &out->output);
}

sheaf_node *sheaf_build_layer(const sheaf_layer_call *call, sheaf_node *x) {
    if (call->layer->kind->build)
        x = call->layer->kind->build(call, x);
    return sheaf_build_activation(call->builder, call->layer->activation, x);
}
