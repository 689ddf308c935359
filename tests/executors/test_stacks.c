/* Stack files, stacks that lack a part, and work that is cut short. */
#include "tests/support/stacks.h"

#define ENDLESS                                                                                    \
    "(x: {int64}@CLIENTS -> federated_sum(federated_map((n: int64 -> "                             \
    "sequence_sum(sequence_map((i: int64 -> i * 0), sequence_range(n)))), x)))"
#define ENDLESS_ARGUMENT "[1000000000000000, 1000000000000000, 1000000000000000]"

static void bad_stack_files_are_explained(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"{'stak': []}", "did you mean \"stack\""},
        {"{'threads': 0}", "threads: expected"},
        {"{'stack': []}", "stack: expected"},
        {"{'stack': ['resolving', 3]}", "stack[1]: expected an executor's name"},
        {"{'stack': ['egaer']}", "stack[0]: unknown executor \"egaer\""},
        {"{'stack': [{'root': '.'}]}", "executor"},
        {"{'stack': ['eager', 'data']}", "stack[0]: `eager` ends a stack"},
        {"{'stack': [{'executor': 'data', 'rot': '.'}, 'eager']}", "did you mean \"root\""},
        {"{'stack': [{'executor': 'data', 'root': 'Makefile'}]}", "stack[0].root: "},
        {"{'stack': [{'executor': 'eager', 'fast': true}]}", "fast"},
        {"{'stack': ['composing', 'eager']}", "children"},
        {"{'stack': [{'executor': 'composing', 'children': []}]}", "stack[0].children: expected"},
        {"{'stack': [{'executor': 'composing', 'children': {'a': ['x']}}]}", "children.a[0]"},
        {"{'stack': [{'executor': 'composing', 'children': [['eager']], 'quorum': 2}]}", "quorum"},
        {"{'stack': [{'executor': 'federating', 'clients': ['x']}]}", "stack[0].clients[0]"},
        {"{'stack': ['federating', 'federating', 'federating', 'federating', 'federating', "
         "'federating', 'federating', 'federating', 'federating']}",
         "beyond the limits"},
    };
    sheaf_runtime *runtime = runtime_with(4);
    for (size_t i = 0; i < SHEAF_COUNT(rows); i++) {
        sheaf_executor *stack = NULL;
        assert_error(create_stack(runtime, rows[i][0], &stack), SHEAF_INVALID, rows[i][1]);
    }
    sheaf_runtime_destroy(runtime);
}

static void a_missing_executor_is_named(void **state) {
    (void)state;
    static const struct {
        const char *stack, *program, *argument, *missing;
    } rows[] = {
        {"{'stack': ['eager']}", "(x: int32 -> x)(1)", NULL, "`resolving`"},
        {"{'stack': ['resolving', 'eager']}", "federated_value_at_server(1)", NULL, "`federating`"},
        {"{'stack': ['resolving', 'eager']}", "(x: int32@SERVER -> x)", "1", "`federating`"},
        {"{'stack': ['resolving', 'eager']}", "sequence_range(3)", NULL, "`sequence`"},
        {"{'stack': ['resolving', 'eager']}", "data(\"file:a.json\", int32)", NULL, "`data`"},
        {"{'stack': ['eager']}", "(x: int32 -> x)", "{'$data': 'file:a.json'}", "`data`"},
        {"{'stack': ['resolving']}", "1 + 2", NULL, "`eager`"},
        {"{'stack': ['federating', 'eager']}", "(x: int32@SERVER -> (y: int32@SERVER -> y)(x))",
         "1", "`resolving`"},
        {"{'stack': ['resolving', {'executor': 'federating', 'clients': ['eager']}, " LOCAL_ENTRIES
         "]}",
         "(x: {int32*}@CLIENTS -> federated_map((s: int32* -> sequence_sum(s)), x))", "[[1]]",
         "`sequence`"},
    };
    sheaf_runtime *runtime = runtime_with(2);
    for (size_t i = 0; i < SHEAF_COUNT(rows); i++) {
        sheaf_executor *stack = stack_of(runtime, rows[i].stack);
        assert_error(run_program(stack, rows[i].program, rows[i].argument, NULL), SHEAF_INVALID,
                     rows[i].missing);
        sheaf_release(stack);
    }
    sheaf_executor *least = stack_of(runtime, "{'stack': ['federating', 'eager']}");
    assert_runs(least, "(x: {int32}@CLIENTS -> federated_sum(x))", "[1, 2]", "3");
    sheaf_release(least);
    sheaf_runtime_destroy(runtime);
}

static void endless_work_yields_and_can_be_cancelled(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    sheaf_context *context;
    assert_ok(sheaf_context_create(NULL, &context));
    sheaf_future *endless = start_program(stack, context, ENDLESS, ENDLESS_ARGUMENT);
    for (int i = 0; i < 3; i++)
        assert_runs(stack, "(x: {int32}@CLIENTS -> federated_sum(x))", "[1, 2]", "3");
    sheaf_context_cancel(context);
    assert_error(sheaf_future_wait(endless, NULL), SHEAF_CANCELLED, "cancelled");
    sheaf_release(context);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static void a_stack_outlives_its_runtime(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(2);
    sheaf_executor *stack = stack_of(runtime, COMPOSING_STACK);
    sheaf_future *endless = start_program(stack, NULL, ENDLESS, ENDLESS_ARGUMENT);
    assert_runs(stack, "1 + 1", NULL, "2");
    sheaf_runtime_destroy(runtime);
    assert_error(sheaf_future_wait(endless, NULL), SHEAF_CANCELLED, "shut down");
    assert_error(run_program(stack, "1 + 1", NULL, NULL), SHEAF_CANCELLED, "shut down");
    sheaf_release(stack);
}

typedef struct trial {
    const char *config;
    sheaf_computation *program;
    sheaf_value *argument, *published;
} trial;

static sheaf_status run_from_scratch(void *state) {
    const trial *self = state;
    sheaf_runtime *runtime;
    sheaf_runtime_options options = {.size = sizeof options, .threads = 1};
    SHEAF_TRY(sheaf_runtime_create(&options, &runtime));
    sheaf_executor *stack = NULL;
    sheaf_status status = sheaf_runtime_publish(runtime, "rows", self->published);
    if (!status)
        status = create_stack(runtime, self->config, &stack);
    sheaf_context *context = NULL;
    sheaf_context_options leave = {sizeof leave, .scheme_count = 1, .schemes = EVERY_SCHEME};
    if (!status)
        status = sheaf_context_create(&leave, &context);
    if (!status)
        status = sheaf_future_wait(
            sheaf_executor_run(stack, context, self->program, self->argument), NULL);
    sheaf_release(context);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return status;
}

static void exhaustion_is_an_error_in_every_executor(void **state) {
    (void)state;
    trial self = {.published = value_of(sequence_type(scalar_type(SHEAF_INT32)), "[1, 2, 3]")};
    assert_ok(sheaf_computation_from_text(
        "(x: {int32*}@CLIENTS -> let y = federated_map((s: int32* -> sequence_sum(sequence_map("
        "(b: int32[?] -> sum(b)), sequence_batch(sequence_shuffle(s, 1), 2)))), x) in "
        "<federated_broadcast(federated_sum(y)), federated_collect(y)>)",
        &self.program));
    self.argument =
        value_of(sheaf_retain(sheaf_type_parameter(sheaf_computation_type(self.program))),
                 "[{\"$data\": \"memory:rows\"}, [4]]");
    self.config =
        "{'stack': ['resolving', 'sizing', {'executor': 'composing', 'children': "
        "[['federating', 'sequence', 'data', 'eager'], ['federating', 'sequence', 'eager']]"
        "}, 'eager']}";
    assert_survives_exhaustion(run_from_scratch, &self);
    sheaf_release(self.program);
    sheaf_release(self.argument);
    sheaf_release(self.published);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_stack_files_are_explained),
        cmocka_unit_test(a_missing_executor_is_named),
        cmocka_unit_test(endless_work_yields_and_can_be_cancelled),
        cmocka_unit_test(a_stack_outlives_its_runtime),
        cmocka_unit_test(exhaustion_is_an_error_in_every_executor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
