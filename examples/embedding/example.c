#include "example.h"

#include <stdio.h>
#include <string.h>

sheaf_status print_value(const sheaf_value *value) {
    char *json;
    SHEAF_TRY(sheaf_value_to_json(value, NULL, &json));
    puts(json);
    sheaf_release(json);
    return SHEAF_OK;
}

sheaf_status print_result(sheaf_executor *stack, const sheaf_computation *program,
                          const char *argument) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_computation_type(program));
    sheaf_value *value = NULL, *result = NULL;
    if (argument)
        SHEAF_TRY(sheaf_value_from_json(argument, strlen(argument), parameter, &value));
    sheaf_status status =
        sheaf_future_wait(sheaf_executor_run(stack, NULL, program, value), &result);
    if (!status)
        status = print_value(result);
    sheaf_release(result);
    sheaf_release(value);
    return status;
}

int exit_status(sheaf_status status) {
    if (!status)
        return 0;
    fprintf(stderr, "%s\n", sheaf_status_message(status));
    sheaf_release(status);
    return 1;
}

int run_example(sheaf_status (*example)(sheaf_runtime *runtime, char **arguments),
                char **arguments) {
    sheaf_runtime *runtime;
    sheaf_status status = sheaf_runtime_create(NULL, &runtime);
    if (!status) {
        status = example(runtime, arguments);
        sheaf_runtime_destroy(runtime);
    }
    return exit_status(status);
}
