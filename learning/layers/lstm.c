/* Long short-term memory, unrolled over time. One product serves the inputs of all steps. */
#include <inttypes.h>

#include "learning/layers/kinds.h"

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

sheaf_status sheaf_read_lstm(const sheaf_layer_reader *reader) {
    sheaf_json place = reader->place;
    sheaf_layer *layer = reader->layer;
    int64_t steps = layer->input.sizes[0], units = 0;
    layer->lstm.activation = "tanh";
    layer->lstm.recurrent_activation = "sigmoid";
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 2, "steps, features"));
    if (steps > MOST_STEPS)
        return sheaf_json_fail(place, "%" PRId64 " steps are beyond the limit of %d", steps,
                               MOST_STEPS);
    SHEAF_TRY(sheaf_layer_size(reader, "units", &units));
    SHEAF_TRY(
        sheaf_activation_read(sheaf_json_optional(place, "activation"), &layer->lstm.activation));
    SHEAF_TRY(sheaf_activation_read(sheaf_json_optional(place, "recurrent_activation"),
                                    &layer->lstm.recurrent_activation));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "return_sequences"),
                                 &layer->lstm.return_sequences));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(place, "go_backwards"), &layer->lstm.go_backwards));
    layer->output =
        layer->lstm.return_sequences ? (sheaf_shape){2, {steps, units}} : (sheaf_shape){1, {units}};
    return declare_weights(reader, units);
}

/* Both are NULL before the first step, which spares it the products with zero. */
typedef struct memory {
    sheaf_node *hidden, *cell;
} memory;

static memory step(const sheaf_layer_call *call, memory before, sheaf_node *input) {
    sheaf_builder *builder = call->builder;
    const sheaf_layer *layer = call->layer;
    sheaf_node *kernel = *sheaf_layer_tensor(call, "recurrent_kernel"), *gates[GATES];
    if (before.hidden)
        input = SHEAF_APPLY(builder, "add", SHEAF_APPLY(builder, "matmul", before.hidden, kernel),
                            input);
    int64_t units = sheaf_shape_last(&layer->output);
    for (int i = 0; i < GATES; i++)
        gates[i] = sheaf_build_activation(
            builder, i == CANDIDATE ? layer->lstm.activation : layer->lstm.recurrent_activation,
            sheaf_build_columns(builder, input, i * units, units));
    sheaf_node *cell = SHEAF_APPLY(builder, "multiply", gates[INPUT_GATE], gates[CANDIDATE]);
    if (before.cell)
        cell = SHEAF_APPLY(builder, "add", cell,
                           SHEAF_APPLY(builder, "multiply", gates[FORGET_GATE], before.cell));
    sheaf_node *shown = sheaf_build_activation(builder, layer->lstm.activation, cell);
    return (memory){SHEAF_APPLY(builder, "multiply", gates[OUTPUT_GATE], shown), cell};
}

sheaf_node *sheaf_layer_lstm(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const sheaf_layer *layer = call->layer;
    int64_t steps = layer->input.sizes[0], width = GATES * sheaf_shape_last(&layer->output);
    sheaf_node **outputs = sheaf_builder_allocate(builder, (size_t)steps + 1, sizeof *outputs);
    if (!outputs)
        return NULL;
    x = sheaf_build_reshaped(builder, sheaf_layer_projected(call, x), 1,
                             (int64_t[]){steps * width});
    memory state = {0};
    for (int64_t i = 0; i < steps; i++) {
        int64_t time = layer->lstm.go_backwards ? steps - 1 - i : i;
        state = step(call, state, sheaf_build_columns(builder, x, time * width, width));
        outputs[i] = state.hidden;
    }
    if (!layer->lstm.return_sequences)
        return state.hidden;
    outputs[steps] = sheaf_build_integer(builder, 1);
    return sheaf_layer_reshape(
        call, sheaf_build_apply(builder, "concatenate", (size_t)steps + 1, outputs));
}
