/* LSTM, GRU and RNN, as a `scan` in each direction. The inputs of all steps are multiplied first.
 */
#include <strings.h>

#include "computations/scan.h"
#include "importers/onnx/call.h"

enum {
    X,
    W,
    R,
    B,
    LENGTHS,
    FIRST_STATE,
    PEEPHOLES = 7
};

typedef struct direction direction;

typedef struct cell_kind {
    int64_t gates;
    size_t states, activation_count;
    const char *activations[3];

    /* Replaces `state`, which starts with the output. */
    void (*step)(const direction *self, sheaf_node *input, sheaf_node **state);
} cell_kind;

struct direction {
    sheaf_lowering *call;
    const cell_kind *kind;
    int64_t index, units;
    bool is_backwards;
    const char *activations[3];
    double clip; /* or 0 */
    sheaf_node *kernel, *peepholes;
    sheaf_node *late_bias; /* of the state's product, if it cannot join that of the input's */
};

static sheaf_node *gates_of(const direction *self, sheaf_node *x, int64_t first, int64_t count) {
    return sheaf_onnx_window(self->call, x, rank_of(x) - 1, first * self->units,
                             count * self->units, 1);
}

static sheaf_node *activated(const direction *self, size_t which, sheaf_node *x) {
    if (self->clip > 0)
        x = MATH(self->call, "x, bound: clip(x, -bound, bound)", x,
                 scalar_like(self->call, self->clip, x));
    return SHEAF_APPLY(self->call->builder, self->activations[which], x);
}

/* The gates are in the order input, output, forget, candidate. */
static sheaf_node *lstm_gate(const direction *self, sheaf_node *sums, int64_t gate,
                             sheaf_node *cell) {
    sheaf_node *x = gates_of(self, sums, gate, 1);
    if (self->peepholes)
        x = MATH(self->call, "x, p, cell: x + p * cell", x,
                 gates_of(self, self->peepholes, gate, 1), cell);
    return activated(self, 0, x);
}

static sheaf_node *sums_of(const direction *self, sheaf_node *input, sheaf_node *hidden) {
    return MATH(self->call, "h, kernel, x: matmul(h, kernel) + x", hidden, self->kernel, input);
}

static void lstm_step(const direction *self, sheaf_node *input, sheaf_node **state) {
    sheaf_lowering *call = self->call;
    sheaf_node *sums = sums_of(self, input, state[0]), *enter = lstm_gate(self, sums, 0, state[1]);
    sheaf_node *forget = sheaf_onnx_integer(call, "input_forget", 0)
                             ? MATH(call, "x: 1 - x", enter)
                             : lstm_gate(self, sums, 2, state[1]);
    state[1] = MATH(call, "enter, candidate, forget, cell: enter * candidate + forget * cell",
                    enter, activated(self, 1, gates_of(self, sums, 3, 1)), forget, state[1]);
    sheaf_node *leave = lstm_gate(self, sums, 1, state[1]);
    state[0] = APPLY(call, "multiply", leave, APPLY(call, self->activations[2], state[1]));
}

/* The gates are in the order update, reset, candidate. */
static void gru_step(const direction *self, sheaf_node *input, sheaf_node **state) {
    sheaf_lowering *call = self->call;
    bool resets_after = sheaf_onnx_integer(call, "linear_before_reset", 0);
    sheaf_node *gates[2];
    sheaf_node *sums = APPLY(call, "matmul", state[0],
                             resets_after ? self->kernel : gates_of(self, self->kernel, 0, 2));
    sums = self->late_bias ? APPLY(call, "add", sums, self->late_bias) : sums;
    for (int64_t i = 0; i < 2; i++)
        gates[i] = activated(
            self, 0, APPLY(call, "add", gates_of(self, input, i, 1), gates_of(self, sums, i, 1)));
    sheaf_node *recalled = resets_after
                               ? APPLY(call, "multiply", gates[1], gates_of(self, sums, 2, 1))
                               : MATH(call, "reset, h, kernel: matmul(reset * h, kernel)", gates[1],
                                      state[0], gates_of(self, self->kernel, 2, 1));
    state[0] = MATH(call, "update, h, candidate: update * h + (1 - update) * candidate", gates[0],
                    state[0],
                    activated(self, 1, APPLY(call, "add", gates_of(self, input, 2, 1), recalled)));
}

static void rnn_step(const direction *self, sheaf_node *input, sheaf_node **state) {
    state[0] = activated(self, 0, sums_of(self, input, state[0]));
}

/* This direction's part of a tensor that has all of them along its first axis. */
static sheaf_node *own_part(const direction *self, sheaf_node *all) {
    if (!all)
        return NULL;
    return APPLY(self->call, "squeeze", sheaf_onnx_window(self->call, all, 0, self->index, 1, 1),
                 number(self->call, 0));
}

/* Its matrix, transposed. Training can hold a weight so if nothing but slices lies between. */
static sheaf_node *own_kernel(const direction *self, sheaf_node *all) {
    sheaf_lowering *call = self->call;
    if (is_op(all, "expand_dims") && rank_of(all->operands[0]) == 2 && size_of(all, 0) == 1 &&
        !self->index && size_of(all, 1) == size_of(all->operands[0], 0))
        return TRANSPOSED(call, all->operands[0], 1, 0);
    return own_part(self, TRANSPOSED(call, all, 0, 2, 1));
}

static void read_activations(direction *self) {
    static const char *const known[] = {"sigmoid", "tanh", "relu"};
    const Sheaf__OnnxAttribute *given =
        sheaf_onnx_attribute(self->call, "activations", ONNX_STRINGS);
    size_t count = self->kind->activation_count;
    for (size_t i = 0, at = (size_t)self->index * count; i < count; i++, at++) {
        const char *name = !given                  ? self->kind->activations[i]
                           : at < given->n_strings ? given->strings[at]
                                                   : "";
        for (size_t j = 0; j < SHEAF_COUNT(known); j++)
            self->activations[i] = strcasecmp(name, known[j]) ? self->activations[i] : known[j];
        if (!self->activations[i])
            SHEAF_UNSUPPORTED(self->call->builder, "%s with the activation \"%.100s\"",
                              self->call->op_name, name);
    }
}

/* [steps, batch, gates * units] */
static sheaf_node *projected(direction *self, sheaf_node *x) {
    sheaf_lowering *call = self->call;
    sheaf_node *y = APPLY(call, "matmul", x, own_kernel(self, call->in[W]));
    sheaf_node *biases = own_part(self, call->in[B]);
    int64_t gates = self->kind->gates;
    if (!biases)
        return y;
    sheaf_node *first = gates_of(self, biases, 0, gates),
               *second = gates_of(self, biases, gates, gates);
    self->late_bias = sheaf_onnx_integer(call, "linear_before_reset", 0) ? second : NULL;
    return APPLY(call, "add", y, self->late_bias ? first : APPLY(call, "add", first, second));
}

/* A row has a step's input, and with lengths whether each sequence has that step. Past its end, a
 * sequence keeps its state and gives zeros. */
static sheaf_node *define_step(const direction *self, sheaf_node *rows, sheaf_node *initial) {
    sheaf_builder *builder = self->call->builder;
    size_t count = self->kind->states;
    sheaf_node *pair[2], *state[2];
    if (!rows || !initial || has_failed(self->call))
        return NULL;
    sheaf_build_pair_parameter(builder, initial->type, sheaf_row_type(builder, rows), pair);
    for (size_t i = 0; i < count; i++)
        state[i] = sheaf_build_item(builder, pair[0], i);
    self->kind->step(self, sheaf_build_item(builder, pair[1], 0), state);
    sheaf_node *output = state[0];
    if (self->call->in[LENGTHS]) {
        sheaf_node *is_real = sheaf_build_item(builder, pair[1], 1);
        output = MATH(self->call, "is_real, h: where(is_real, h, 0)", is_real, output);
        for (size_t i = 0; i < count; i++)
            state[i] = SHEAF_APPLY(builder, "where", is_real, state[i],
                                   sheaf_build_item(builder, pair[0], i));
    }
    return sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, sheaf_build_tuple(builder, count, state), output));
}

/* Gives the outputs of all steps, and then each last state. All have the steps or the batch first.
 */
static void run_direction(direction *self, sheaf_node *x, bool is_batch_first, sheaf_node **out) {
    sheaf_lowering *call = self->call;
    sheaf_node *rows[] = {projected(self, x), call->in[LENGTHS]}, *state[2];
    sheaf_node *like = gates_of(self, rows[0], 0, 1);
    sheaf_node *zeros = MATH(call, "like: zeros_like(sum(like, 0))", like);
    size_t count = rows[1] ? 2 : 1;
    if (rows[1])
        rows[1] = MATH(call,
                       "x, lengths: expand_dims(less(expand_dims(arange_like(x, 0), 1), "
                       "cast(lengths, int64)), 2)",
                       x, rows[1]);
    for (size_t i = 0; self->is_backwards && i < count; i++)
        rows[i] = MATH(call, "x: flip(x, 0)", rows[i]);
    for (size_t i = 0; i < self->kind->states; i++) {
        sheaf_node *given = call->in[FIRST_STATE + i];
        given = own_part(self, given && is_batch_first ? TRANSPOSED(call, given, 1, 0, 2) : given);
        state[i] = given ? APPLY(call, "broadcast_like", given, zeros) : zeros;
    }
    sheaf_node *all = sheaf_build_tuple(call->builder, count, rows);
    sheaf_node *initial = sheaf_build_tuple(call->builder, self->kind->states, state);
    sheaf_node *last =
        SHEAF_APPLY(call->builder, "scan", all, initial, define_step(self, all, initial));
    out[0] = MATH(call,
                  self->is_backwards ? "last, like: reshape_like(flip(last.outputs, 0), like)"
                                     : "last, like: reshape_like(last.outputs, like)",
                  last, like);
    for (size_t i = 0; i < self->kind->states; i++)
        out[i + 1] = APPLY(
            call, "reshape_like",
            sheaf_build_item(call->builder, sheaf_build_field(call->builder, last, "state"), i),
            zeros);
}

static sheaf_node *lower_recurrent(sheaf_lowering *call, const cell_kind *kind) {
    size_t way = CHOICE(call, "direction", "forward", "reverse", "bidirectional");
    bool is_batch_first = sheaf_onnx_integer(call, "layout", 0);
    int64_t count = way == 2 ? 2 : 1, units = sheaf_onnx_static_size(call, call->in[R], 2);
    sheaf_node *results[2][ONNX_MOST_OUTPUTS] = {0}, **out = onnx_of(call)->out;
    for (size_t i = X; i <= R; i++)
        sheaf_lower_expect_rank(call, call->in[i], 3, 3);
    if (size_of(call->in[R], 0) != count || size_of(call->in[R], 1) != kind->gates * units ||
        sheaf_onnx_integer(call, "hidden_size", units) != units)
        return SHEAF_REFUSE(call->builder, "its weights do not fit its direction and hidden_size");
    sheaf_node *x = is_batch_first ? TRANSPOSED(call, call->in[X], 1, 0, 2) : call->in[X];
    for (int64_t i = 0; i < count && !has_failed(call); i++) {
        direction self = {call,  kind,          i,
                          units, way == 1 || i, .clip = sheaf_onnx_real(call, "clip", 0)};
        read_activations(&self);
        self.kernel = own_kernel(&self, call->in[R]);
        self.peepholes = call->count > PEEPHOLES ? own_part(&self, call->in[PEEPHOLES]) : NULL;
        if (!has_failed(call))
            run_direction(&self, x, is_batch_first, results[i]);
    }
    for (size_t i = 0; i <= kind->states; i++) {
        sheaf_node *axis = number(call, !i);
        out[i] = count == 1 ? APPLY(call, "expand_dims", results[0][i], axis)
                            : APPLY(call, "stack", results[0][i], results[1][i], axis);
        if (is_batch_first)
            out[i] = i ? TRANSPOSED(call, out[i], 1, 0, 2) : TRANSPOSED(call, out[i], 2, 0, 1, 3);
    }
    return out[0];
}

static sheaf_node *lower_lstm(sheaf_lowering *call) {
    return lower_recurrent(call, &(cell_kind){4, 2, 3, {"sigmoid", "tanh", "tanh"}, lstm_step});
}

static sheaf_node *lower_gru(sheaf_lowering *call) {
    return lower_recurrent(call, &(cell_kind){3, 1, 2, {"sigmoid", "tanh"}, gru_step});
}

static sheaf_node *lower_rnn(sheaf_lowering *call) {
    return lower_recurrent(call, &(cell_kind){1, 1, 1, {"tanh"}, rnn_step});
}

#define RECURRENT "activations clip direction hidden_size layout "

const onnx_op sheaf_onnx_recurrent_ops[] = {
    {"GRU", 3, 6, lower_gru, .attributes = RECURRENT "linear_before_reset"},
    {"LSTM", 3, 8, lower_lstm, .attributes = RECURRENT "input_forget"},
    {"RNN", 3, 6, lower_rnn, .attributes = RECURRENT},
    {0},
};
