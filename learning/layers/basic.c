/* The layers that only reshape, activate or drop. */
#include "learning/layers/layer.h"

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

sheaf_node *sheaf_layer_dropped(const sheaf_layer_call *call, sheaf_node *seed, double rate,
                                sheaf_node *x) {
    if (!call->training || rate == 0)
        return x;
    return SHEAF_FORMULA(
        call->builder,
        "x, seed, rate, scale: where(less(random_uniform_like(seed, x), rate), 0, scale * x)", x,
        seed, rate, 1 / (1 - rate));
}

static sheaf_node *build_dropout(const sheaf_layer_call *call, sheaf_node *x) {
    return sheaf_layer_dropped(call, call->seed, *(const double *)call->layer->options, x);
}

const sheaf_layer_kind sheaf_dropout_layer = {
    .name = "dropout",
    .options_size = sizeof(double),
    .read = read_dropout,
    .build = build_dropout,
};
