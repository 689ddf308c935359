#include "tests/support/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "actors/future.h"

/* The caller frees it. It bypasses Sheaf's allocator, which a test may be making fail. */
static char *with_double_quotes(const char *text) {
    char *copy = strdup(text);
    assert_that(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

sheaf_runtime *runtime_with(size_t threads) {
    sheaf_runtime *runtime;
    sheaf_runtime_options options = {.size = sizeof options, .threads = threads};
    assert_ok(sheaf_runtime_create(&options, &runtime));
    return runtime;
}

sheaf_status create_stack(sheaf_runtime *runtime, const char *config, sheaf_executor **out) {
    char *json = with_double_quotes(config);
    sheaf_stack_config *parsed = NULL;
    sheaf_status status = sheaf_stack_config_from_json(json, &parsed);
    if (!status)
        status = sheaf_stack_create(runtime, parsed, out);
    sheaf_release(parsed);
    free(json);
    return status;
}

sheaf_executor *stack_of(sheaf_runtime *runtime, const char *config) {
    sheaf_executor *stack = NULL;
    assert_ok(create_stack(runtime, config, &stack));
    return stack;
}

sheaf_future *start_program(sheaf_executor *stack, const sheaf_context *context,
                            const char *program, const char *argument) {
    sheaf_computation *computation;
    SHEAF_TRY_ASYNC(sheaf_computation_from_text(program, &computation));
    sheaf_value *value = NULL;
    sheaf_status status = SHEAF_OK;
    if (argument) {
        char *json = with_double_quotes(argument);
        const sheaf_type *type = sheaf_type_parameter(sheaf_computation_type(computation));
        status = sheaf_value_from_json(json, strlen(json), type, &value);
        free(json);
    }
    sheaf_context *open = NULL;
    sheaf_context_options leave = {sizeof leave, .scheme_count = 1, .schemes = EVERY_SCHEME};
    if (!status && !context && argument && strstr(argument, "$data"))
        status = sheaf_context_create(&leave, &open);
    sheaf_future *result =
        status ? sheaf_future_failed(status)
               : sheaf_executor_run(stack, open ? open : context, computation, value);
    sheaf_release(open);
    sheaf_release(value);
    sheaf_release(computation);
    return result;
}

sheaf_status run_program(sheaf_executor *stack, const char *program, const char *argument,
                         sheaf_value **out) {
    return sheaf_future_wait(start_program(stack, NULL, program, argument), out);
}

void check_gives(sheaf_future *future, const char *expected, const char *file, int line) {
    sheaf_value *value = NULL;
    check_ok(sheaf_future_wait(future, &value), file, line);
    char *json = with_double_quotes(expected);
    check_json(value, json, file, line);
    free(json);
    sheaf_release(value);
}
