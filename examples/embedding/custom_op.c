/* A C function as a tensor op, which a program calls by name and differentiates. */
#include <math.h>

#include "example.h"

static const char program_text[] =
    "let loss = (x: float64[?] -> sum(softplus(x))),"
    "    measure = (x: float64[?] -> <loss=loss(x), slope=sum(grad(loss)(x))>)"
    "in (x: {float64[?]}@CLIENTS -> federated_sum(federated_map(measure, x)))";

/* The result starts out with the operand's dtype and shape, which is what this op gives. */
static sheaf_status infer(void *user_data, const sheaf_operand *operands, sheaf_operand *result) {
    (void)user_data, (void)result;
    if (operands[0].dtype != SHEAF_FLOAT64 || operands[0].rank != 1)
        return sheaf_fail(SHEAF_INVALID, "expected a vector of float64");
    return SHEAF_OK;
}

/* log(1 + exp(x)), without overflow. */
static sheaf_status softplus(void *user_data, const sheaf_operand *operands,
                             const sheaf_operand *result) {
    (void)user_data;
    const double *x = operands[0].elements;
    double *y = result->elements;
    for (int64_t i = 0; i < result->sizes[0]; i++)
        y[i] = fmax(x[i], 0) + log1p(exp(-fabs(x[i])));
    return SHEAF_OK;
}

/* A gradient is built of other ops. The builder holds back any error, so these calls can nest. */
static sheaf_node *gradient(void *user_data, const sheaf_op_backward *step) {
    (void)user_data;
    return SHEAF_APPLY(step->builder, "multiply", step->gradient,
                       SHEAF_APPLY(step->builder, "sigmoid", step->operands[0]));
}

static const sheaf_op_definition softplus_op = {
    .size = sizeof softplus_op,
    .name = "softplus",
    .operand_count = 1,
    .infer = infer,
    .kernel = softplus,
    .gradient = gradient,
};

static sheaf_status example(sheaf_runtime *runtime, char **arguments) {
    (void)arguments;
    sheaf_library *library;
    sheaf_computation *program = NULL;
    sheaf_executor *stack = NULL;
    SHEAF_TRY(sheaf_library_create(1, &softplus_op, &library));
    sheaf_status status = sheaf_computation_from_text_with(library, program_text, &program);
    sheaf_release(library); /* The program keeps it. */
    if (!status)
        status = sheaf_stack_create(runtime, NULL, &stack);
    if (!status)
        status = print_result(stack, program, "[[-1, 0], [2, 800]]");
    sheaf_release(stack);
    sheaf_release(program);
    return status;
}

int main(void) {
    return run_example(example, NULL);
}
