/* Long short-term memory, unrolled over time. The inputs of all steps go through the kernel in one
 * matrix product. */
#include <inttypes.h>

#include "learning/layers/layer.h"

/* In the order of the kernels' columns. */
enum {
    INPUT_GATE,
    FORGET_GATE,
    CANDIDATE,
    OUTPUT_GATE,
    GATES
};

enum {
    MOST_STEPS = 4096
};

typedef struct lstm_options {
    const char *activation, *recurrent_activation;
    bool return_sequences, go_backwards;
} lstm_options;

static sheaf_status declare_weights(const sheaf_layer_reader *reader, int64_t units) {
    bool unit_forget_bias = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "unit_forget_bias"),
                                 &unit_forget_bias));
    SHEAF_TRY(sheaf_layer_declare_kernel(
        reader, (sheaf_shape){2, {reader->layer->input.sizes[1], GATES * units}}));
    sheaf_weight *last = sheaf_layer_newest(reader);
    if (unit_forget_bias && last->shape.rank == 1) {
        last->initializer.first_one = FORGET_GATE * (size_t)units;
        last->initializer.ones = (size_t)units;
    }
    return sheaf_layer_declare(reader, "recurrent_kernel", "recurrent_initializer", "orthogonal",
                               (sheaf_shape){2, {units, GATES * units}});
}

static sheaf_status read_lstm(const sheaf_layer_reader *reader) {
    sheaf_json place = reader->place;
    sheaf_layer *layer = reader->layer;
    lstm_options *options = layer->options;
    int64_t steps = layer->input.sizes[0], units = 0;
    options->activation = "tanh";
    options->recurrent_activation = "sigmoid";
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 2, "steps, features"));
    if (steps > MOST_STEPS)
        return sheaf_json_fail(place, "%" PRId64 " steps are beyond the limit of %d", steps,
                               MOST_STEPS);
    SHEAF_TRY(sheaf_layer_size(reader, "units", &units));
    SHEAF_TRY(
        sheaf_activation_read(sheaf_json_optional(place, "activation"), &options->activation));
    SHEAF_TRY(sheaf_activation_read(sheaf_json_optional(place, "recurrent_activation"),
                                    &options->recurrent_activation));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "return_sequences"),
                                 &options->return_sequences));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(place, "go_backwards"), &options->go_backwards));
    layer->output =
        options->return_sequences ? (sheaf_shape){2, {steps, units}} : (sheaf_shape){1, {units}};
    return declare_weights(reader, units);
}

/* Both are NULL before the first step, which can then skip the products with zero. */
typedef struct lstm_state {
    sheaf_node *hidden, *cell;
} lstm_state;

static lstm_state step(const sheaf_layer_call *call, lstm_state before, sheaf_node *input) {
    sheaf_builder *builder = call->builder;
    const sheaf_layer *layer = call->layer;
    const lstm_options *options = layer->options;
    sheaf_node *kernel = *sheaf_layer_tensor(call, "recurrent_kernel"), *gates[GATES];
    if (before.hidden)
        input = SHEAF_FORMULA(builder, "h, kernel, x: matmul(h, kernel) + x", before.hidden, kernel,
                              input);
    int64_t units = sheaf_shape_last(&layer->output);
    for (int i = 0; i < GATES; i++)
        gates[i] = sheaf_build_activation(
            builder, i == CANDIDATE ? options->activation : options->recurrent_activation,
            sheaf_build_columns(builder, input, i * units, units));
    sheaf_node *cell = SHEAF_APPLY(builder, "multiply", gates[INPUT_GATE], gates[CANDIDATE]);
    if (before.cell)
        cell = SHEAF_FORMULA(builder, "added, forget, cell: added + forget * cell", cell,
                             gates[FORGET_GATE], before.cell);
    sheaf_node *activated = sheaf_build_activation(builder, options->activation, cell);
    return (lstm_state){SHEAF_APPLY(builder, "multiply", gates[OUTPUT_GATE], activated), cell};
}

static sheaf_node *build_lstm(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const sheaf_layer *layer = call->layer;
    const lstm_options *options = layer->options;
    int64_t steps = layer->input.sizes[0], width = GATES * sheaf_shape_last(&layer->output);
    sheaf_node **outputs = sheaf_builder_allocate(builder, (size_t)steps + 1, sizeof *outputs);
    if (!outputs)
        return NULL;
    x = sheaf_build_reshaped(builder, sheaf_layer_projected(call, x), 1,
                             (int64_t[]){steps * width});
    lstm_state state = {0};
    for (int64_t i = 0; i < steps; i++) {
        int64_t time = options->go_backwards ? steps - 1 - i : i;
        state = step(call, state, sheaf_build_columns(builder, x, time * width, width));
        outputs[i] = state.hidden;
    }
    if (!options->return_sequences)
        return state.hidden;
    outputs[steps] = sheaf_build_integer(builder, 1);
    return sheaf_layer_reshape(
        call, sheaf_build_apply(builder, "concatenate", (size_t)steps + 1, outputs));
}

const sheaf_layer_kind sheaf_lstm_layer = {
    .name = "lstm",
    .options_size = sizeof(lstm_options),
    .read = read_lstm,
    .build = build_lstm,
    .is_recurrent = true,
};
