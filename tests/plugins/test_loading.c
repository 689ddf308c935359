/* A host decides whether a stack file's plug-ins are loaded. */
#include <glob.h>
#include <libgen.h>
#include <stdlib.h>
#include <uv.h>

#include "executors/stack.h"
#include "sheaf/plugin.h"
#include "tests/support/stacks.h"

static void assert_load_fails(const char *text, const char *creating, const char *loading) {
    sheaf_runtime *runtime;
    sheaf_stack_config *config;
    sheaf_executor *stack;
    assert_ok(sheaf_runtime_create(NULL, &runtime));
    assert_ok(sheaf_stack_config_from_json(text, &config));
    assert_error(sheaf_stack_create(runtime, config, &stack), SHEAF_INVALID, creating);
    assert_error(sheaf_runtime_load_plugins(runtime, config, NULL), SHEAF_INVALID, loading);
    assert_error(sheaf_stack_create(runtime, config, &stack), SHEAF_INVALID, creating);
    assert_ok(sheaf_runtime_load_plugins(runtime, NULL, NULL));
    sheaf_release(config);
    sheaf_runtime_destroy(runtime);
}

static void creating_a_stack_loads_none(void **state) {
    (void)state;
    assert_load_fails("{\"plugins\": [{\"plugin\": \"./absent.so\"}]}",
                      "plugins[0]: this program has not loaded it", "absent.so: cannot open");
}

static void bad_lists_are_explained(void **state) {
    (void)state;
    assert_load_fails("{\"plugins\": \"sqlite\"}", "expected an array", "expected an array");
    assert_load_fails("{\"plugins\": [1]}", "expected an object", "expected an object");
    assert_load_fails("{\"plugins\": [{}]}", "has not loaded", "plugins[0].plugin: missing");
}

static sheaf_stack_config *config_of(const char *name, const char *database, const char *file) {
    char *build = realpath("/proc/self/exe", NULL);
    assert_that(build);
    json_t *plugin = json_sprintf("%s/../../libsheaf-%s-plugin.so", dirname(build), name);
    free(build);
    sheaf_stack_config *config;
    assert_ok(sheaf_stack_config_of(json_pack("{s:[{s:o, s:s, s:[s]}]}", "plugins", "plugin",
                                              plugin, "database", database, "tables", "sales"),
                                    file, &config));
    return config;
}

static void the_same_entry_in_another_folder_is_another_plugin(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    SHEAF_SCOPED sheaf_stack_config *one = config_of("sqlite", ".", "/tmp/stack.json");
    SHEAF_SCOPED sheaf_stack_config *other = config_of("sqlite", ".", "/stack.json");
    sheaf_executor *stack;
    assert_ok(sheaf_runtime_load_plugins(runtime, one, NULL));
    assert_ok(sheaf_runtime_load_plugins(runtime, one, NULL));
    assert_error(sheaf_stack_create(runtime, other, &stack), SHEAF_INVALID, "has not loaded");
    assert_error(sheaf_runtime_load_plugins(runtime, other, NULL), SHEAF_INVALID, "is in use");
    sheaf_runtime_destroy(runtime);
}

static size_t count_threads(void) {
    glob_t found;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* The stack holds on to the runtime's memory, as a scan that is leaving does. */
static void a_plugins_thread_ends_with_the_runtime(void **state) {
    (void)state;
    size_t before = count_threads();
    sheaf_runtime *runtime = runtime_with(1);
    SHEAF_SCOPED sheaf_stack_config *config = config_of("postgres", "dbname=unused", NULL);
    SHEAF_SCOPED sheaf_executor *stack = NULL;
    assert_ok(sheaf_runtime_load_plugins(runtime, config, NULL));
    assert_ok(sheaf_stack_create(runtime, config, &stack));
    sheaf_runtime_destroy(runtime);
    for (int waited = 0; count_threads() > before; waited++, uv_sleep(1))
        assert_that(waited < 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creating_a_stack_loads_none),
        cmocka_unit_test(bad_lists_are_explained),
        cmocka_unit_test(the_same_entry_in_another_folder_is_another_plugin),
        cmocka_unit_test(a_plugins_thread_ends_with_the_runtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
