/* The recurrent layers, LSTM and GRU, each as a `scan` over time. The inputs of all steps go
 * through the kernel in one matrix product. */
#include "computations/scan.h"
#include "learning/layers/dense.h"

/* In the order of the kernels' columns. */
enum {
    INPUT_GATE,
    FORGET_GATE,
    LSTM_CANDIDATE,
    OUTPUT_GATE,
    LSTM_GATES
};

enum {
    UPDATE_GATE,
    RESET_GATE,
    GRU_CANDIDATE,
    GRU_GATES
};

typedef struct recurrent_options {
    const char *activation, *recurrent_activation;
    const char *part; /* of the names of the tensors in use, or NULL */
    int64_t units;
    bool return_sequences, go_backwards, bidirectional;
    bool unit_forget_bias; /* of an LSTM */
    bool reset_after;      /* of a GRU */
} recurrent_options;

static int64_t units_of(const sheaf_layer *layer) {
    return ((const recurrent_options *)layer->options)->units;
}

#define BACKWARD "backward"

static sheaf_status declare_direction(const sheaf_layer_reader *reader, const char *part,
                                      int64_t gates, bool use_bias) {
    const recurrent_options *options = reader->layer->options;
    int64_t units = options->units, width = gates * units;
    SHEAF_TRY(sheaf_layer_declare(reader, sheaf_role_in(part, "kernel").text, "kernel_initializer",
                                  "glorot_uniform",
                                  (sheaf_shape){2, {reader->layer->input.sizes[1], width}}));
    SHEAF_TRY(sheaf_layer_declare_if(
        use_bias, reader, sheaf_role_in(part, "bias").text, "bias_initializer", "zeros",
        options->reset_after ? (sheaf_shape){2, {2, width}} : (sheaf_shape){1, {width}}));
    if (use_bias && options->unit_forget_bias) {
        sheaf_initializer *bias = &sheaf_layer_newest(reader)->initializer;
        bias->ones = (size_t)units;
        bias->first_one = FORGET_GATE * bias->ones;
    }
    return sheaf_layer_declare(reader, sheaf_role_in(part, "recurrent_kernel").text,
                               "recurrent_initializer", "orthogonal",
                               (sheaf_shape){2, {units, width}});
}

/* Reads what the two share, and declares the tensors. */
static sheaf_status read_recurrent(const sheaf_layer_reader *reader, int64_t gates) {
    sheaf_json place = reader->place;
    sheaf_layer *layer = reader->layer;
    recurrent_options *options = layer->options;
    bool use_bias = true;
    options->activation = "tanh";
    options->recurrent_activation = "sigmoid";
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 2, SHEAF_SEQUENCE_AXES));
    SHEAF_TRY(sheaf_layer_size(reader, "units", &options->units));
    SHEAF_TRY(
        sheaf_activation_read(sheaf_json_optional(place, "activation"), &options->activation));
    SHEAF_TRY(sheaf_activation_read(sheaf_json_optional(place, "recurrent_activation"),
                                    &options->recurrent_activation));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "return_sequences"),
                                 &options->return_sequences));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(place, "go_backwards"), &options->go_backwards));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(place, "bidirectional"), &options->bidirectional));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "use_bias"), &use_bias));
    if (options->bidirectional && options->go_backwards)
        return sheaf_json_fail(place,
                               "a bidirectional layer goes both ways; remove \"go_backwards\"");
    int64_t steps = layer->input.sizes[0], width = options->units * (1 + options->bidirectional);
    layer->output =
        options->return_sequences ? (sheaf_shape){2, {steps, width}} : (sheaf_shape){1, {width}};
    layer->is_reversed ^= options->go_backwards;
    SHEAF_TRY(declare_direction(reader, NULL, gates, use_bias));
    return options->bidirectional ? declare_direction(reader, BACKWARD, gates, use_bias) : SHEAF_OK;
}

static sheaf_status read_lstm(const sheaf_layer_reader *reader) {
    recurrent_options *options = reader->layer->options;
    options->unit_forget_bias = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "unit_forget_bias"),
                                 &options->unit_forget_bias));
    return read_recurrent(reader, LSTM_GATES);
}

static sheaf_status read_gru(const sheaf_layer_reader *reader) {
    recurrent_options *options = reader->layer->options;
    options->reset_after = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "reset_after"),
                                 &options->reset_after));
    return read_recurrent(reader, GRU_GATES);
}

static sheaf_node *tensor_of(const sheaf_layer_call *call, const char *role) {
    const recurrent_options *options = call->layer->options;
    return sheaf_part_tensor(call, options->part, role);
}

/* The columns of `count` gates, from `first` on. */
static sheaf_node *gate_columns(const sheaf_layer_call *call, sheaf_node *matrix, int64_t first,
                                int64_t count) {
    int64_t units = units_of(call->layer);
    return sheaf_build_columns(call->builder, matrix, first * units, count * units);
}

/* Row `index` of a bias that has two is that of the inputs, or else of the state. */
static sheaf_node *biased(const sheaf_layer_call *call, sheaf_node *x, int64_t index) {
    const recurrent_options *options = call->layer->options;
    sheaf_node *bias = tensor_of(call, "bias");
    if (!bias)
        return x;
    if (options->reset_after)
        bias =
            SHEAF_APPLY(call->builder, "gather", bias, sheaf_build_integer(call->builder, index));
    return SHEAF_APPLY(call->builder, "add", x, bias);
}

/* A cell takes a state, which is a tuple that starts with the output, and gives the next. */

static sheaf_node *lstm_cell(const sheaf_layer_call *call, sheaf_node *state, sheaf_node *input) {
    sheaf_builder *builder = call->builder;
    const recurrent_options *options = call->layer->options;
    sheaf_node *sums = SHEAF_FORMULA(builder, "state, kernel, x: matmul(state[0], kernel) + x",
                                     state, tensor_of(call, "recurrent_kernel"), input);
    sheaf_node *gates[LSTM_GATES];
    for (int i = 0; i < LSTM_GATES; i++)
        gates[i] = sheaf_build_activation(
            builder, i == LSTM_CANDIDATE ? options->activation : options->recurrent_activation,
            gate_columns(call, sums, i, 1));
    sheaf_node *cell = SHEAF_FORMULA(
        builder, "enter, candidate, forget, state: enter * candidate + forget * state[1]",
        gates[INPUT_GATE], gates[LSTM_CANDIDATE], gates[FORGET_GATE], state);
    return SHEAF_FORMULA(builder, "leave, activated, cell: <leave * activated, cell>",
                         gates[OUTPUT_GATE],
                         sheaf_build_activation(builder, options->activation, cell), cell);
}

static sheaf_node *gru_cell(const sheaf_layer_call *call, sheaf_node *state, sheaf_node *input) {
    sheaf_builder *builder = call->builder;
    const recurrent_options *options = call->layer->options;
    sheaf_node *kernel = tensor_of(call, "recurrent_kernel"), *gates[GRU_CANDIDATE];
    sheaf_node *hidden = sheaf_build_item(builder, state, 0);
    sheaf_node *sums =
        options->reset_after
            ? biased(call, SHEAF_APPLY(builder, "matmul", hidden, kernel), 1)
            : SHEAF_APPLY(builder, "matmul", hidden, gate_columns(call, kernel, 0, GRU_CANDIDATE));
    for (int i = 0; i < GRU_CANDIDATE; i++)
        gates[i] =
            sheaf_build_activation(builder, options->recurrent_activation,
                                   SHEAF_APPLY(builder, "add", gate_columns(call, input, i, 1),
                                               gate_columns(call, sums, i, 1)));
    sheaf_node *recalled =
        options->reset_after ? SHEAF_APPLY(builder, "multiply", gates[RESET_GATE],
                                           gate_columns(call, sums, GRU_CANDIDATE, 1))
                             : SHEAF_FORMULA(builder, "reset, h, kernel: matmul(reset * h, kernel)",
                                             gates[RESET_GATE], hidden,
                                             gate_columns(call, kernel, GRU_CANDIDATE, 1));
    sheaf_node *candidate = sheaf_build_activation(
        builder, options->activation,
        SHEAF_APPLY(builder, "add", gate_columns(call, input, GRU_CANDIDATE, 1), recalled));
    return SHEAF_FORMULA(builder, "update, h, candidate: <update * h + (1 - update) * candidate>",
                         gates[UPDATE_GATE], hidden, candidate);
}

typedef struct cell_kind {
    int64_t gates;
    size_t states;
    sheaf_node *(*step)(const sheaf_layer_call *call, sheaf_node *state, sheaf_node *input);
} cell_kind;

/* [steps, batch, gates * units], in the order that the steps are taken. */
static sheaf_node *projected_steps(const sheaf_layer_call *call, sheaf_node *x, int64_t width) {
    sheaf_builder *builder = call->builder;
    const recurrent_options *options = call->layer->options;
    const int64_t *sizes = call->layer->input.sizes;
    x = SHEAF_FORMULA(builder, "x: transpose(x, [1, 0, 2])", x);
    if (options->go_backwards)
        x = SHEAF_FORMULA(builder, "x: flip(x, 0)", x);
    x = SHEAF_APPLY(builder, "matmul", sheaf_build_reshaped(builder, x, 1, &sizes[1]),
                    tensor_of(call, "kernel"));
    return SHEAF_APPLY(builder, "reshape", biased(call, x, 0),
                       sheaf_build_sizes(builder, 3, (int64_t[]){sizes[0], -1, width}));
}

/* The rows of the loop: <the inputs>, and then the mask if there is one. */
static sheaf_node *rows_of(const sheaf_layer_call *call, sheaf_node *inputs) {
    const recurrent_options *options = call->layer->options;
    if (!*call->mask)
        return SHEAF_TUPLE(call->builder, inputs);
    if (options->go_backwards)
        *call->mask = SHEAF_FORMULA(call->builder, "mask: flip(mask, 1)", *call->mask);
    return SHEAF_FORMULA(call->builder, "inputs, mask: <inputs, expand_dims(transpose(mask), 2)>",
                         inputs, *call->mask);
}

static sheaf_node *kept_at_padding(sheaf_builder *builder, sheaf_node *is_real, sheaf_node *next,
                                   sheaf_node *state) {
    sheaf_node **after = sheaf_build_leaves(builder, next);
    for (size_t i = 0; after && i < next->type->leaf_count; i++)
        after[i] =
            SHEAF_APPLY(builder, "where", is_real, after[i], sheaf_build_item(builder, state, i));
    return sheaf_build_packed(builder, sheaf_node_type(next), after);
}

static sheaf_node *build_direction(const sheaf_layer_call *call, sheaf_node *x, cell_kind cell) {
    sheaf_builder *builder = call->builder;
    const recurrent_options *options = call->layer->options;
    sheaf_node *rows = rows_of(call, projected_steps(call, x, cell.gates * units_of(call->layer)));
    sheaf_node *first = SHEAF_FORMULA(builder, "rows: gather(rows[0], 0)", rows), *pair[2];
    sheaf_node *zeros = SHEAF_APPLY(builder, "zeros_like", gate_columns(call, first, 0, 1));
    sheaf_node *initial = sheaf_build_tuple(builder, cell.states, (sheaf_node *[]){zeros, zeros});
    sheaf_build_pair_parameter(builder, sheaf_node_type(initial), sheaf_row_type(builder, rows),
                               pair);
    sheaf_node *next = cell.step(call, pair[0], sheaf_build_item(builder, pair[1], 0));
    if (*call->mask)
        next = kept_at_padding(builder, sheaf_build_item(builder, pair[1], 1), next, pair[0]);
    sheaf_node *step =
        sheaf_build_lambda(builder, SHEAF_FORMULA(builder, "next: <next, next[0]>", next));
    return SHEAF_FORMULA(builder,
                         options->return_sequences ? "last: transpose(last.outputs, [1, 0, 2])"
                                                   : "last: last.state[0]",
                         SHEAF_APPLY(builder, "scan", rows, initial, step));
}

static sheaf_node *build_recurrent(const sheaf_layer_call *call, sheaf_node *x, cell_kind cell) {
    recurrent_options options = *(const recurrent_options *)call->layer->options;
    sheaf_node *forward = build_direction(call, x, cell), *mask = *call->mask;
    if (!options.bidirectional)
        return forward;
    sheaf_layer layer = *call->layer;
    sheaf_layer_call backward = *call;
    options.part = BACKWARD;
    options.go_backwards = true;
    layer.options = &options;
    backward.layer = &layer;
    backward.mask = &mask;
    return SHEAF_FORMULA(call->builder,
                         options.return_sequences ? "a, b: concatenate(a, flip(b, 1), 2)"
                                                  : "a, b: concatenate(a, b, 1)",
                         forward, build_direction(&backward, x, cell));
}

static sheaf_node *build_lstm(const sheaf_layer_call *call, sheaf_node *x) {
    return build_recurrent(call, x, (cell_kind){LSTM_GATES, 2, lstm_cell});
}

static sheaf_node *build_gru(const sheaf_layer_call *call, sheaf_node *x) {
    return build_recurrent(call, x, (cell_kind){GRU_GATES, 1, gru_cell});
}

const sheaf_layer_kind sheaf_lstm_layer = {
    .name = "lstm",
    .options_size = sizeof(recurrent_options),
    .read = read_lstm,
    .build = build_lstm,
    .is_recurrent = true,
};

const sheaf_layer_kind sheaf_gru_layer = {
    .name = "gru",
    .options_size = sizeof(recurrent_options),
    .read = read_gru,
    .build = build_gru,
    .is_recurrent = true,
};
