/* Drives the sequence, data and eager executors by hand, with no `resolving` above them.
 *
 * It reduces a sequence that the data executor fetches, and selects one field of the result. Every
 * step returns a handle at once, and only the last one waits. */
#include <string.h>

#include "example.h"

static const char stack_text[] = "{\"stack\": [\"sequence\", \"data\", \"eager\"]}";
static const char step_text[] = "(so_far: <count=int32, total=int32>, n: int32 -> "
                                "<count=so_far.count + 1, total=so_far.total + n>)";

enum {
    NUMBERS,
    ZERO,
    STEP,
    OPERANDS
};

typedef struct walk {
    sheaf_stack_config *config;
    sheaf_executor *stack;
    sheaf_computation *step, *reduce;
    sheaf_type *sequence_type;
    sheaf_value *published, *values[OPERANDS], *reduce_value, *result;
    sheaf_handle *operands[OPERANDS], *argument, *function, *reduced, *total;
} walk;

static sheaf_status parse(const char *json, const sheaf_type *type, sheaf_value **out) {
    return sheaf_value_from_json(json, strlen(json), type, out);
}

/* The sequence is only a URI, which the `memory:` backend will answer. */
static sheaf_status make_values(walk *self, sheaf_runtime *runtime) {
    SHEAF_TRY(sheaf_type_from_text("int32*", &self->sequence_type));
    SHEAF_TRY(parse("[1, 2, 3, 4]", self->sequence_type, &self->published));
    SHEAF_TRY(sheaf_runtime_publish(runtime, "numbers", self->published));
    SHEAF_TRY(sheaf_value_data("memory:numbers", self->sequence_type, &self->values[NUMBERS]));

    SHEAF_TRY(sheaf_computation_from_text(step_text, &self->step));
    const sheaf_type *state = sheaf_type_result(sheaf_computation_type(self->step));
    SHEAF_TRY(parse("{\"count\": 0, \"total\": 0}", state, &self->values[ZERO]));
    return sheaf_value_function(self->step, &self->values[STEP]);
}

static sheaf_status drive(walk *self) {
    sheaf_executor *stack = self->stack;

    /* `data` fetches the numbers, and `eager` compiles the step. */
    for (size_t i = 0; i < OPERANDS; i++)
        SHEAF_TRY(
            sheaf_executor_create_value(stack, NULL, self->values[i], NULL, &self->operands[i]));
    SHEAF_TRY(
        sheaf_executor_create_struct(stack, NULL, OPERANDS, NULL, self->operands, &self->argument));

    /* `sequence` implements the intrinsic. */
    const sheaf_type *parameter = sheaf_handle_type(self->argument);
    SHEAF_TRY(sheaf_computation_intrinsic("sequence_reduce", parameter, &self->reduce));
    SHEAF_TRY(sheaf_value_function(self->reduce, &self->reduce_value));
    SHEAF_TRY(sheaf_executor_create_value(stack, NULL, self->reduce_value, NULL, &self->function));

    SHEAF_TRY(
        sheaf_executor_create_call(stack, NULL, self->function, self->argument, &self->reduced));
    SHEAF_TRY(sheaf_executor_create_selection(stack, NULL, self->reduced, 1, &self->total));
    return sheaf_future_wait(sheaf_executor_compute(stack, NULL, self->total), &self->result);
}

static sheaf_status print_total(walk *self, sheaf_runtime *runtime) {
    SHEAF_TRY(sheaf_stack_config_from_json(stack_text, &self->config));
    SHEAF_TRY(sheaf_stack_create(runtime, self->config, &self->stack));
    SHEAF_TRY(make_values(self, runtime));
    SHEAF_TRY(drive(self));
    return print_value(self->result);
}

/* Each object keeps what it needs, so the order does not matter. */
static void release_walk(const walk *self) {
    const void *objects[] = {self->config,        self->stack,     self->step,         self->reduce,
                             self->sequence_type, self->published, self->reduce_value, self->result,
                             self->argument,      self->function,  self->reduced,      self->total};
    for (size_t i = 0; i < sizeof objects / sizeof objects[0]; i++)
        sheaf_release(objects[i]);
    for (size_t i = 0; i < OPERANDS; i++) {
        sheaf_release(self->values[i]);
        sheaf_release(self->operands[i]);
    }
}

static sheaf_status example(sheaf_runtime *runtime, char **arguments) {
    (void)arguments;
    walk self = {0};
    sheaf_status status = print_total(&self, runtime);
    release_walk(&self);
    return status;
}

int main(void) {
    return run_example(example, NULL);
}
