/* Softmax along the last axis. */
#include "computations/ops/ops.h"
#include "kernels/isa.h"

static sheaf_status infer_softmax(const sheaf_op_call *call, sheaf_operand *result) {
    for (size_t i = 1; i < call->count; i++) {
        SHEAF_TRY(sheaf_check_same_dtype(result, &call->operands[i]));
        SHEAF_TRY(sheaf_merge_shape(result, &call->operands[i]));
    }
    return sheaf_check_has_axis(result);
}

static sheaf_status run_softmax(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    axis_split rows = split_at(x, x->rank - 1);
    sheaf_matrix_kernel run = sheaf_matrix_find(call->kernels, call->op->operation, x->dtype);
    run(rows.outer, rows.size, call->result->elements, x->elements);
    return SHEAF_OK;
}

/* A row that is longer is summed pairwise, or its sum would drift. */
#define SHORT_ROW 128

/* Turns each row of probabilities into gradient - probabilities * sum(gradient). */
#define DEFINE_SUBTRACT_SHARES(name, real)                                                         \
    static void name(sheaf_reduction_kernel sum, axis_split rows, real out[],                      \
                     const real gradient[]) {                                                      \
        for (size_t row = 0; row < rows.outer;                                                     \
             sheaf_pace(row++, rows.size), out += rows.size, gradient += rows.size) {              \
            real total = 0;                                                                        \
            if (rows.size > SHORT_ROW)                                                             \
                sum(1, rows.size, 1, &total, gradient);                                            \
            else                                                                                   \
                for (size_t i = 0; i < rows.size; i++)                                             \
                    total += gradient[i];                                                          \
            const real share = total;                                                              \
            SHEAF_EACH_PACED (i, rows.size, 1)                                                     \
                out[i] = gradient[i] - out[i] * share;                                             \
        }                                                                                          \
    }

DEFINE_SUBTRACT_SHARES(subtract_float_shares, float)
DEFINE_SUBTRACT_SHARES(subtract_double_shares, double)

/* An op of its own because every classifier runs it, on rows too short to broadcast along. */
static sheaf_status run_log_softmax_gradient(const sheaf_op_call *call) {
    const sheaf_operand *gradient = call->operands, *y = gradient + 1;
    axis_split rows = split_at(y, y->rank - 1);
    void *out = call->result->elements;
    sheaf_elementwise_kernel exponentiate =
        sheaf_elementwise_find(call->kernels, SHEAF_EXP, y->dtype);
    size_t size = element_size(y);
    SHEAF_EACH_RUN (at, length, rows.outer * rows.size)
        exponentiate(length, (char *)out + at * size,
                     (const void *[]){(const char *)y->elements + at * size}, 0);
    sheaf_reduction_kernel sum = sheaf_reduction_find(call->kernels, SHEAF_REDUCE_SUM, y->dtype);
    if (y->dtype == SHEAF_FLOAT32 && rows.size && rows.size <= SHORT_ROW)
        call->kernels->isa->subtract_shares(rows.outer, rows.size, out, gradient->elements);
    else if (y->dtype == SHEAF_FLOAT32)
        subtract_float_shares(sum, rows, out, gradient->elements);
    else
        subtract_double_shares(sum, rows, out, gradient->elements);
    return SHEAF_OK;
}

sheaf_node *sheaf_row_sums(const sheaf_backward *step, sheaf_node *x) {
    sheaf_node *last = integer_constant(step, -1);
    return APPLY(step, "expand_dims", APPLY(step, "sum", x, last), last);
}

/* The gradient, less its mean over each row under `probabilities`. */
static sheaf_node *centered(const sheaf_backward *step, sheaf_node *probabilities) {
    sheaf_node *weighted = APPLY(step, "multiply", step->gradient, probabilities);
    return APPLY(step, "subtract", step->gradient, sheaf_row_sums(step, weighted));
}

static sheaf_node *softmax_gradient(sheaf_backward *step) {
    return APPLY(step, "multiply", step->node, centered(step, step->node));
}

static sheaf_node *log_softmax_gradient(sheaf_backward *step) {
    return APPLY(step, "log_softmax_gradient", step->gradient, step->node);
}

static sheaf_node *log_softmax_second_gradient(sheaf_backward *step) {
    sheaf_node *probabilities = APPLY(step, "exp", step->operands[1]);
    if (step->index == 0)
        return centered(step, probabilities);
    sheaf_node *shares =
        APPLY(step, "multiply", probabilities, sheaf_row_sums(step, step->operands[0]));
    return APPLY(step, "negative", APPLY(step, "multiply", step->gradient, shares));
}

const sheaf_op sheaf_softmax_ops[] = {
    {"softmax", SHEAF_OP_PLAIN, 1, 1, SHEAF_FLOATS, .operation = SHEAF_SOFTMAX,
     .infer = infer_softmax, .kernel = run_softmax, .gradient = softmax_gradient},
    {"log_softmax", SHEAF_OP_PLAIN, 1, 1, SHEAF_FLOATS, .operation = SHEAF_LOG_SOFTMAX,
     .infer = infer_softmax, .kernel = run_softmax, .gradient = log_softmax_gradient},
    {"log_softmax_gradient", SHEAF_OP_PLAIN, 2, 2, SHEAF_FLOATS, .infer = infer_softmax,
     .kernel = run_log_softmax_gradient, .gradient = log_softmax_second_gradient},
    {0},
};
