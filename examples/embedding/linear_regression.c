/* A model of one's own, trained with FedAvg: x·a + b + c, where c is frozen. */
#include <stdio.h>
#include <string.h>

#include <sheaf/learning.h>
#include <sheaf/model.h>

#include "example.h"

enum {
    ROUNDS = 20
};

static const char settings[] = "{\"client\": {\"batch_size\": 2, \"epochs\": 5,"
                               " \"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 0.1}}}";

/* Three clients with rows <x, y> on the plane y = 2 x[0] - x[1] + 3. */
#define CLIENTS_TYPE "{<id=int64, examples=<x=float32[2], y=float32>*>}@CLIENTS"
static const char clients_text[] = "[[0, [[[0, 0], 3], [[1, 0], 5], [[1, 2], 3]]],"
                                   " [1, [[[0, 1], 2], [[2, 1], 6]]],"
                                   " [2, [[[-1, 1], 0], [[1, -1], 6], [[-1, -1], 2]]]]";

static sheaf_node *weight(sheaf_pass *pass, const char *name, sheaf_trainability kind,
                          sheaf_node *initial) {
    return sheaf_variable_read(sheaf_tracer_variable(pass->tracer, name, kind, initial));
}

/* Every model has two federated metrics: its examples, summed, and its loss, averaged by them. */
static sheaf_status forward(void *state, sheaf_pass *pass) {
    (void)state;
    sheaf_builder *builder = pass->builder;
    sheaf_node *zero = sheaf_build_real(builder, 0);
    sheaf_node *zeros = SHEAF_APPLY(builder, "broadcast_to", zero, sheaf_build_integer(builder, 2));
    sheaf_node *a = weight(pass, "a", SHEAF_TRAINABLE, zeros);
    sheaf_node *b = weight(pass, "b", SHEAF_TRAINABLE, zero);
    sheaf_node *c = weight(pass, "c", SHEAF_NON_TRAINABLE, sheaf_build_real(builder, 1));

    sheaf_node *x = sheaf_build_field(builder, pass->batch, "x");
    sheaf_node *y = sheaf_build_field(builder, pass->batch, "y");
    sheaf_node *product = SHEAF_APPLY(builder, "matmul", x, a);
    pass->predictions = SHEAF_APPLY(builder, "add", SHEAF_APPLY(builder, "add", product, b), c);
    sheaf_node *squares =
        SHEAF_APPLY(builder, "square", SHEAF_APPLY(builder, "subtract", pass->predictions, y));
    pass->loss = SHEAF_APPLY(builder, "multiply", sheaf_build_real(builder, 0.5),
                             SHEAF_APPLY(builder, "mean", squares));
    return SHEAF_OK;
}

static sheaf_status call(sheaf_executor *stack, const sheaf_computation *function, size_t count,
                         sheaf_value *const *arguments, sheaf_value **out) {
    sheaf_value *argument;
    SHEAF_TRY(sheaf_value_struct(count, NULL, arguments, &argument));
    sheaf_status status =
        sheaf_future_wait(sheaf_executor_run(stack, NULL, function, argument), out);
    sheaf_release(argument);
    return status;
}

static sheaf_status start(sheaf_executor *stack, const sheaf_computation *initialize,
                          sheaf_value *weights, sheaf_value **out) {
    sheaf_type *type;
    sheaf_value *placed = NULL, *first = NULL;
    SHEAF_TRY(sheaf_value_type(weights, &type));
    sheaf_status status = sheaf_value_federated(type, SHEAF_AT_SERVER, 1, &weights, &placed);
    if (!status)
        status = call(stack, initialize, 1, &placed, &first);
    if (!status)
        *out = sheaf_retain(sheaf_value_field(first, "state"));
    sheaf_release(first);
    sheaf_release(placed);
    sheaf_release(type);
    return status;
}

/* The round's number, its seed, and the sizes of the population and of the cohort. */
static sheaf_status describe_round(const sheaf_computation *next, int number, sheaf_value **out) {
    char text[64];
    int length = snprintf(text, sizeof text, "[%d, %d, 3, 3]", number, number);
    const sheaf_type *parameters = sheaf_type_parameter(sheaf_computation_type(next));
    return sheaf_value_from_json(text, (size_t)length, sheaf_type_item(parameters, 1), out);
}

/* Replaces `*state`, and prints the round's metrics. */
static sheaf_status run_round(sheaf_executor *stack, const sheaf_computation *next, int number,
                              sheaf_value *clients, sheaf_value **state) {
    sheaf_value *round, *result = NULL;
    SHEAF_TRY(describe_round(next, number, &round));
    sheaf_status status = call(stack, next, 3, (sheaf_value *[]){*state, round, clients}, &result);
    sheaf_release(round);
    SHEAF_TRY(status);
    sheaf_release(*state);
    *state = sheaf_retain(sheaf_value_field(result, "state"));
    sheaf_value *metrics = sheaf_value_item(sheaf_value_field(result, "metrics"), 0);
    status = print_value(sheaf_value_field(metrics, "train"));
    sheaf_release(result);
    return status;
}

static sheaf_status train(sheaf_executor *stack, const sheaf_model *model, sheaf_value *clients) {
    sheaf_computation *initialize, *next;
    sheaf_value *state = NULL;
    SHEAF_TRY(sheaf_model_process(model, settings, &initialize, &next));
    sheaf_status status = start(stack, initialize, sheaf_model_weights(model), &state);
    for (int number = 1; number <= ROUNDS && !status; number++)
        status = run_round(stack, next, number, clients, &state);
    if (!status)
        status = print_value(sheaf_value_field(sheaf_value_item(state, 0), "weights"));
    sheaf_release(state);
    sheaf_release(next);
    sheaf_release(initialize);
    return status;
}

static sheaf_status regress(sheaf_runtime *runtime, char **arguments) {
    (void)arguments;
    sheaf_executor *stack;
    sheaf_type *batch = NULL, *clients_type = NULL;
    sheaf_model *model = NULL;
    sheaf_value *clients = NULL;
    SHEAF_TRY(sheaf_stack_create(runtime, NULL, &stack));
    sheaf_status status = sheaf_type_from_text("<x=float32[?,2], y=float32[?]>", &batch);
    if (!status)
        status = sheaf_model_trace(stack, batch, forward, NULL, &model);
    if (!status)
        status = sheaf_type_from_text(CLIENTS_TYPE, &clients_type);
    if (!status)
        status = sheaf_value_from_json(clients_text, strlen(clients_text), clients_type, &clients);
    if (!status)
        status = train(stack, model, clients);
    sheaf_release(clients);
    sheaf_release(clients_type);
    sheaf_release(model);
    sheaf_release(batch);
    sheaf_release(stack);
    return status;
}

int main(int count, char **arguments) {
    (void)count;
    return run_example(regress, arguments);
}
