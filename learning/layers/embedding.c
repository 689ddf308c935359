/* Embeddings of indexes, and of a sequence's positions. */
#include "computations/scope.h"
#include "learning/layers/layer.h"

/* Its options are `mask_zero` alone. */
static sheaf_status read_embedding(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    bool *mask_zero = layer->options;
    int64_t width = 0;
    SHEAF_TRY(sheaf_layer_size(reader, "input_dim", &layer->vocabulary));
    SHEAF_TRY(sheaf_layer_size(reader, "output_dim", &width));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "mask_zero"), mask_zero));
    if (*mask_zero)
        SHEAF_TRY(sheaf_layer_expect_rank(reader, 1, "steps"));
    if (layer->output.rank == SHEAF_COUNT(layer->output.sizes))
        return sheaf_json_fail(reader->place, "the output would have more than %zu axes",
                               layer->output.rank);
    layer->output.sizes[layer->output.rank++] = width;
    return sheaf_layer_declare(reader, "embeddings", "embeddings_initializer", "uniform",
                               (sheaf_shape){2, {layer->vocabulary, width}});
}

static sheaf_node *build_embedding(const sheaf_layer_call *call, sheaf_node *x) {
    x = sheaf_build_cast(call->builder, x, SHEAF_INT32);
    if (*(const bool *)call->layer->options)
        *call->mask = SHEAF_FORMULA(call->builder, "x: not_equal(x, 0)", x);
    return SHEAF_APPLY(call->builder, "gather", *sheaf_layer_tensor(call, "embeddings"), x);
}

const sheaf_layer_kind sheaf_embedding_layer = {
    .name = "embedding",
    .options_size = sizeof(bool),
    .read = read_embedding,
    .build = build_embedding,
};

static sheaf_status read_position_embedding(const sheaf_layer_reader *reader) {
    sheaf_shape table = reader->layer->input;
    reader->layer->has_branches = true;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 2, SHEAF_SEQUENCE_AXES));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(reader->place, "sequence_length"),
                                 table.sizes[0], INT32_MAX, &table.sizes[0]));
    return sheaf_layer_declare(reader, "embeddings", "embeddings_initializer", "uniform", table);
}

static sheaf_node *build_position_embedding(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_shape *input = &call->layer->input;
    sheaf_node *table = *sheaf_layer_tensor(call, "embeddings");
    if (!sheaf_shape_equal(input, &call->weights->shape))
        table = SHEAF_FORMULA(call->builder, "table, sizes: slice(table, [0, 0], sizes)", table,
                              sheaf_build_sizes(call->builder, 2, input->sizes));
    return SHEAF_APPLY(call->builder, "add", x, table);
}

const sheaf_layer_kind sheaf_position_embedding_layer = {
    .name = "position_embedding",
    .read = read_position_embedding,
    .build = build_position_embedding,
};

/* Its options are the wavelength alone. */
static sheaf_status read_sine_encoding(const sheaf_layer_reader *reader) {
    double *wavelength = reader->layer->options;
    *wavelength = 10000;
    reader->layer->has_branches = true;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 2, SHEAF_SEQUENCE_AXES));
    return sheaf_json_real(sheaf_json_optional(reader->place, "max_wavelength"),
                           (sheaf_interval){.least = 1, .most = INFINITY}, wavelength);
}

/* A literal, so that no step computes it again. Each pair of features is a sine and a cosine. */
static sheaf_node *build_sine_encoding(const sheaf_layer_call *call, sheaf_node *x) {
    const int64_t *sizes = call->layer->input.sizes;
    double wavelength = *(const double *)call->layer->options;
    SHEAF_SCOPED sheaf_value *table = NULL;
    if (!sheaf_builder_check(call->builder, sheaf_tensor_create(SHEAF_FLOAT32, 2, sizes, &table)))
        return NULL;
    float *elements = table->tensor.elements;
    for (int64_t feature = 0; feature < sizes[1]; feature++) {
        double frequency = pow(wavelength, (double)(feature % 2 - feature) / (double)sizes[1]);
        for (int64_t step = 0; step < sizes[0]; step++)
            elements[step * sizes[1] + feature] =
                (float)(feature % 2 ? cos : sin)((double)step * frequency);
    }
    return SHEAF_APPLY(call->builder, "add", x, sheaf_build_literal(call->builder, table));
}

const sheaf_layer_kind sheaf_sine_position_encoding_layer = {
    .name = "sine_position_encoding",
    .options_size = sizeof(double),
    .read = read_sine_encoding,
    .build = build_sine_encoding,
};
