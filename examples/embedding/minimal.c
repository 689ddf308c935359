/* The smallest embedding: runs one federated program, and blocks until it has the answer. */
#include <stdio.h>
#include <string.h>

#include <sheaf/sheaf.h>

static const char program_text[] = "(readings: {float32}@CLIENTS -> federated_mean(readings))";
static const char readings_text[] = "[68.5, 70.25, 71.25]";

/* A failure leaves `out` alone and releasing NULL does nothing, so one clean-up fits every path. */
static sheaf_status print_mean(sheaf_runtime *runtime) {
    sheaf_executor *stack = NULL;
    sheaf_computation *program = NULL;
    sheaf_value *readings = NULL, *mean = NULL;

    sheaf_status status = sheaf_stack_create(runtime, NULL, &stack);
    if (!status)
        status = sheaf_computation_from_text(program_text, &program);
    if (!status)
        status =
            sheaf_value_from_json(readings_text, strlen(readings_text),
                                  sheaf_type_parameter(sheaf_computation_type(program)), &readings);
    if (!status)
        status = sheaf_future_wait(sheaf_executor_run(stack, NULL, program, readings), &mean);
    if (!status) /* A value at the server has one member. */
        printf("%g\n", *(const float *)sheaf_value_elements(sheaf_value_item(mean, 0)));

    sheaf_release(mean);
    sheaf_release(readings);
    sheaf_release(program);
    sheaf_release(stack);
    return status;
}

int main(void) {
    sheaf_runtime *runtime;
    sheaf_status status = sheaf_runtime_create(NULL, &runtime);
    if (!status) {
        status = print_mean(runtime);
        sheaf_runtime_destroy(runtime);
    }
    if (!status)
        return 0;
    fprintf(stderr, "%s\n", sheaf_status_message(status));
    sheaf_release(status);
    return 1;
}
