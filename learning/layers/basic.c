/* Dense layers, embeddings, and the layers that only reshape, activate or drop. */
#include "learning/layers/kinds.h"

sheaf_status sheaf_read_dense(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    int64_t *units = &layer->output.sizes[layer->output.rank - 1];
    SHEAF_TRY(sheaf_layer_size(reader, "units", units));
    SHEAF_TRY(sheaf_layer_declare_kernel(
        reader, (sheaf_shape){2, {sheaf_shape_last(&layer->input), *units}}));
    return sheaf_activation_read(sheaf_json_optional(reader->place, "activation"),
                                 &layer->activation);
}

sheaf_node *sheaf_layer_dense(const sheaf_layer_call *call, sheaf_node *x) {
    return sheaf_layer_reshape(call, sheaf_layer_projected(call, x));
}

sheaf_status sheaf_read_flatten(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    layer->output = (sheaf_shape){1, {(int64_t)sheaf_shape_elements(&layer->input)}};
    return SHEAF_OK;
}

sheaf_status sheaf_read_reshape(const sheaf_layer_reader *reader) {
    sheaf_json target = sheaf_json_required(reader->place, "target_shape");
    sheaf_shape *input = &reader->layer->input, *output = &reader->layer->output;
    int64_t *inferred = NULL;
    SHEAF_TRY(sheaf_shape_read(target, -1, output));
    for (int64_t *size = output->sizes; size < output->sizes + output->rank; size++) {
        if (*size > 0)
            continue;
        if (!*size || inferred)
            return sheaf_json_fail(target, "expected positive sizes, and at most one -1");
        inferred = size;
        *inferred = 1;
    }
    size_t count = sheaf_shape_elements(input);
    if (inferred)
        *inferred = (int64_t)(count / sheaf_shape_elements(output));
    if (sheaf_shape_elements(output) != count)
        return sheaf_json_fail(
            target, "the shape does not fit the layer's input, %s, which has %zu numbers",
            sheaf_shape_label(input).text, count);
    return SHEAF_OK;
}

sheaf_node *sheaf_layer_reshape(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_shape *output = &call->layer->output;
    return sheaf_build_reshaped(call->builder, x, output->rank, output->sizes);
}

sheaf_status sheaf_read_activation_layer(const sheaf_layer_reader *reader) {
    return sheaf_activation_read(sheaf_json_required(reader->place, "activation"),
                                 &reader->layer->activation);
}

sheaf_status sheaf_read_softmax(const sheaf_layer_reader *reader) {
    reader->layer->activation = "softmax";
    return SHEAF_OK;
}

sheaf_status sheaf_read_dropout(const sheaf_layer_reader *reader) {
    return sheaf_json_real(sheaf_json_required(reader->place, "rate"), SHEAF_BELOW_ONE,
                           &reader->layer->dropout_rate);
}

sheaf_node *sheaf_layer_dropout(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    double rate = call->layer->dropout_rate;
    if (!call->training || rate == 0)
        return x;
    sheaf_node *draws = SHEAF_APPLY(builder, "random_uniform_like", call->seed, x);
    sheaf_node *dropped = SHEAF_APPLY(builder, "less", draws, sheaf_build_real(builder, rate));
    return SHEAF_APPLY(builder, "where", dropped, sheaf_build_real(builder, 0),
                       sheaf_build_times(builder, 1 / (1 - rate), x));
}

sheaf_status sheaf_read_embedding(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    int64_t width = 0;
    SHEAF_TRY(sheaf_layer_size(reader, "input_dim", &layer->vocabulary));
    SHEAF_TRY(sheaf_layer_size(reader, "output_dim", &width));
    if (layer->output.rank == SHEAF_COUNT(layer->output.sizes))
        return sheaf_json_fail(reader->place, "the output would have more than %zu axes",
                               layer->output.rank);
    layer->output.sizes[layer->output.rank++] = width;
    return sheaf_layer_declare(reader, "embeddings", "embeddings_initializer", "uniform",
                               (sheaf_shape){2, {layer->vocabulary, width}});
}

sheaf_node *sheaf_layer_embedding(const sheaf_layer_call *call, sheaf_node *x) {
    return SHEAF_APPLY(call->builder, "gather", *sheaf_layer_tensor(call, "embeddings"),
                       sheaf_build_cast(call->builder, x, SHEAF_INT32));
}
