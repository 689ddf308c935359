/* The median microseconds of a call from C: small_call PROGRAM ARGUMENT.json. The function is
 * compiled once, and the argument is made once. bench/small_call.py compares Python with this. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sheaf/sheaf.h"

enum {
    CALLS = 20000
};

static void check(sheaf_status status) {
    if (!status)
        return;
    fprintf(stderr, "%s\n", sheaf_status_message(status));
    exit(1);
}

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void call(sheaf_executor *stack, const sheaf_handle *function, const sheaf_value *argument) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    sheaf_handle *given, *result;
    check(sheaf_executor_create_value(stack, NULL, argument, parameter, &given));
    check(sheaf_executor_create_call(stack, NULL, function, given, &result));
    check(sheaf_future_wait(sheaf_executor_compute(stack, NULL, result), NULL));
    sheaf_release(result);
    sheaf_release(given);
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: small_call PROGRAM ARGUMENT.json\n", stderr);
        return 2;
    }
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_computation *program;
    sheaf_value *argument, *value;
    sheaf_handle *function;
    check(sheaf_runtime_create(NULL, &runtime));
    check(sheaf_stack_create(runtime, NULL, &stack));
    check(sheaf_computation_load(arguments[1], &program));
    check(sheaf_value_load(arguments[2], sheaf_type_parameter(sheaf_computation_type(program)),
                           &argument));
    check(sheaf_value_function(program, &value));
    check(sheaf_executor_create_value(stack, NULL, value, NULL, &function));
    static double times[CALLS];
    for (size_t i = 0; i < CALLS; i++) {
        double start = microseconds();
        call(stack, function, argument);
        times[i] = microseconds() - start;
    }
    qsort(times, CALLS, sizeof *times, ascending);
    printf("%.1f\n", times[CALLS / 2]);
    sheaf_runtime_destroy(runtime);
    return 0;
}
