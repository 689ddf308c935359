/* What a stack file reads from the environment stays out of a host's errors and log. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executors/runtime/runtime.h"
#include "tests/support/check.h"
#include "tests/support/stacks.h"

enum {
    LINE_SIZE = 2048
};

static void keep_line(void *line, sheaf_log_level level, const char *message) {
    (void)level;
    snprintf(line, LINE_SIZE, "%s", message);
}

static void the_log_names_the_variable(void **state) {
    (void)state;
    char line[LINE_SIZE];
    sheaf_runtime *runtime;
    sheaf_runtime_options options = {
        .size = sizeof options, .threads = 1, .log = keep_line, .user_data = line};
    assert_ok(sheaf_runtime_create(&options, &runtime));
    sheaf_executor *stack;
    assert_error(create_stack(runtime, "{'stack': [{'$env': 'LONG'}, {'$env': 'SHORT'}]}", &stack),
                 SHEAF_INVALID, "$LONG");
    sheaf_log(runtime, SHEAF_LOG_INFO, "xcorrect-horse-batteryx, ab, cab, abc, correct-horses");
    assert_string_equal(line, "x$LONGx, $SHORT, cab, abc, correct-horses");
    sheaf_log(runtime, SHEAF_LOG_INFO, "%1010s%s", "", "correct-horse-battery");
    assert_string_equal(line + 1010, "$LONG");
    sheaf_runtime_destroy(runtime);
}

static sheaf_status load(void *unused) {
    (void)unused;
    sheaf_stack_config *config;
    SHEAF_TRY(sheaf_stack_config_from_json(
        "{\"threads\": {\"$env\": \"COUNT\"}, \"stack\": [{\"$env\": \"LONG\"}]}", &config));
    assert_int_equal(sheaf_stack_config_threads(config), 3);
    sheaf_release(config);
    return SHEAF_OK;
}

static void loading_survives_exhaustion(void **state) {
    (void)state;
    assert_survives_exhaustion(load, NULL);
}

int main(void) {
    setenv("LONG", "correct-horse-battery", 1);
    setenv("SHORT", "ab", 1);
    setenv("COUNT", "3", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_log_names_the_variable),
        cmocka_unit_test(loading_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
