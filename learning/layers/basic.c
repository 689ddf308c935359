/* Dense layers, embeddings, and the layers that only reshape, activate or drop. */
#include "learning/layers/layer.h"

static sheaf_status read_dense(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    int64_t *units = &layer->output.sizes[layer->output.rank - 1];
    SHEAF_TRY(sheaf_layer_size(reader, "units", units));
    SHEAF_TRY(sheaf_layer_declare_kernel(
        reader, (sheaf_shape){2, {sheaf_shape_last(&layer->input), *units}}));
    return sheaf_activation_read(sheaf_json_optional(reader->place, "activation"),
                                 &layer->activation);
}

static sheaf_node *build_dense(const sheaf_layer_call *call, sheaf_node *x) {
    return sheaf_layer_reshape(call, sheaf_layer_projected(call, x));
}

const sheaf_layer_kind sheaf_dense_layer = {
    .name = "dense",
    .read = read_dense,
    .build = build_dense,
};

static sheaf_status read_flatten(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    layer->output = (sheaf_shape){1, {(int64_t)sheaf_shape_elements(&layer->input)}};
    return SHEAF_OK;
}

const sheaf_layer_kind sheaf_flatten_layer = {
    .name = "flatten",
    .read = read_flatten,
    .build = sheaf_layer_reshape,
    .only_reshapes = true,
};

static sheaf_status read_reshape(const sheaf_layer_reader *reader) {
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

const sheaf_layer_kind sheaf_reshape_layer = {
    .name = "reshape",
    .read = read_reshape,
    .build = sheaf_layer_reshape,
    .only_reshapes = true,
};

static sheaf_status read_activation_layer(const sheaf_layer_reader *reader) {
    return sheaf_activation_read(sheaf_json_required(reader->place, "activation"),
                                 &reader->layer->activation);
}

const sheaf_layer_kind sheaf_activation_layer = {
    .name = "activation",
    .read = read_activation_layer,
};

static sheaf_status read_softmax(const sheaf_layer_reader *reader) {
    reader->layer->activation = "softmax";
    return SHEAF_OK;
}

const sheaf_layer_kind sheaf_softmax_layer = {
    .name = "softmax",
    .read = read_softmax,
};

/* Its options are the rate alone. */
static sheaf_status read_dropout(const sheaf_layer_reader *reader) {
    return sheaf_json_real(sheaf_json_required(reader->place, "rate"), SHEAF_BELOW_ONE,
                           reader->layer->options);
}

static sheaf_node *build_dropout(const sheaf_layer_call *call, sheaf_node *x) {
    double rate = *(const double *)call->layer->options;
    if (!call->training || rate == 0)
        return x;
    return SHEAF_FORMULA(
        call->builder,
        "x, seed, rate, scale: where(less(random_uniform_like(seed, x), rate), 0, scale * x)", x,
        call->seed, rate, 1 / (1 - rate));
}

const sheaf_layer_kind sheaf_dropout_layer = {
    .name = "dropout",
    .options_size = sizeof(double),
    .read = read_dropout,
    .build = build_dropout,
};

static sheaf_status read_embedding(const sheaf_layer_reader *reader) {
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

static sheaf_node *build_embedding(const sheaf_layer_call *call, sheaf_node *x) {
    return SHEAF_FORMULA(call->builder, "table, x: gather(table, cast(x, int32))",
                         *sheaf_layer_tensor(call, "embeddings"), x);
}

const sheaf_layer_kind sheaf_embedding_layer = {
    .name = "embedding",
    .read = read_embedding,
    .build = build_embedding,
};
