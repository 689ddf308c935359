/* Passes over the clients: how many, in what order, and what is kept between them. */
#include "executors/builtin.h"
#include "executors/data/backend.h"
#include "executors/federated/schedule.h"
#include "tests/support/stacks.h"

#define COUNTED "federated_eval_at_clients(( -> data(\"count:\", float32)))"

static sheaf_future *count_fetch(void *counter, const sheaf_fetch *fetch) {
    atomic_fetch_add((atomic_int *)counter, 1);
    sheaf_value *zero = NULL;
    sheaf_status status = sheaf_value_zeros(fetch->type, &zero);
    return sheaf_future_of(status, zero);
}

static sheaf_context *context_for(size_t clients) {
    sheaf_context *context;
    sheaf_context_options options = {
        .size = sizeof options, .has_clients = true, .clients = clients};
    assert_ok(sheaf_context_create(&options, &context));
    return context;
}

static void client_work_never_runs_twice(void **state) {
    (void)state;
    const char *program =
        "let x = federated_map((v: float32 -> v + 2), " COUNTED "), m = federated_mean(x),"
        " y = federated_map((v: float32, m: float32 -> v * m), federated_zip(<x, "
        "federated_broadcast(m)>)) in <federated_sum(y), federated_max(x), y>";
    const char *stacks[] = {DEFAULT_STACK, COMPOSING_STACK};
    for (size_t i = 0; i < SHEAF_COUNT(stacks); i++) {
        sheaf_runtime *runtime = runtime_with(3);
        atomic_int fetches = 0;
        sheaf_backend_definition counting = {.scheme = "count",
                                             .size = sizeof(sheaf_backend_definition),
                                             .user_data = &fetches,
                                             .fetch = count_fetch};
        assert_ok(sheaf_runtime_add_backend(runtime, &counting));
        sheaf_executor *stack = stack_of(runtime, stacks[i]);
        sheaf_context *five = context_for(5);
        assert_gives(start_program(stack, five, program, NULL),
                     "[20.0, 2.0, [4.0, 4.0, 4.0, 4.0, 4.0]]");
        assert_int_equal(fetches, 5);
        sheaf_release(five);
        sheaf_release(stack);
        sheaf_runtime_destroy(runtime);
    }
}

static const sheaf_type *same_type(sheaf_builder *builder, const sheaf_type *members) {
    (void)builder;
    return members;
}

static sheaf_node *only_work(sheaf_builder *builder, sheaf_node *inputs,
                             const sheaf_pass_parts *parts) {
    return sheaf_build_inlined(builder, parts->work, inputs);
}

/* `expected` has the folds and the kept values of each pass, as in "2+0 1+1". */
static void assert_passes(const char *body, const char *expected) {
    sheaf_text text = {0};
    char *program, *found;
    sheaf_text_printf(&text,
                      "let f = (v: float32 -> <big=exp(v), small=sqrt(v)>), scale = (v: float32, "
                      "k: float32 -> v * k) in (x: {float32}@CLIENTS -> %s)",
                      body);
    assert_ok(sheaf_text_finish(&text, &program));
    sheaf_computation *computation, *resolved;
    sheaf_schedule *schedule;
    assert_ok(sheaf_computation_from_text(program, &computation));
    assert_ok(sheaf_resolve(computation, &resolved));
    assert_ok(sheaf_schedule_create(resolved, &(sheaf_share_form){same_type, only_work, false},
                                    &schedule));
    for (size_t i = 0; i < schedule->stage_count; i++) {
        const sheaf_client_pass *pass = &schedule->stages[i].pass;
        if (pass->share)
            sheaf_text_printf(&text, "%s%zu+%zu", text.bytes.count ? " " : "", pass->folds.count,
                              pass->kept.count);
    }
    assert_ok(sheaf_text_finish(&text, &found));
    assert_string_equal(found, expected);
    void *objects[] = {program, found, computation, resolved, schedule};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
}

#define SCALED(x, by) "federated_map(scale, federated_zip(<" x ", federated_broadcast(" by ")>))"

static void aggregations_share_passes(void **state) {
    (void)state;
    assert_passes("let m = federated_map(f, x) in <federated_sum(m.big), federated_max(m.small), "
                  "federated_mean(m.big, m.small)>",
                  "3+0");
    /* The second pass needs one field of the first one's work. */
    assert_passes("let m = federated_map(f, x) in federated_sum(" SCALED(
                      "m.small", "federated_sum(m.big)") ")",
                  "1+1 1+0");
    /* Work that could start at once waits for the pass that uses it, so nothing is kept. */
    assert_passes("let m = federated_map(f, x) in <federated_sum(m.small), federated_sum(" SCALED(
                      "m.big", "federated_sum(x)") ")>",
                  "1+0 2+0");
    assert_passes("<federated_sum(x), federated_map(f, x)>", "1+1");
    assert_passes("x", "");
}

static sheaf_value *uneven_members(size_t clients) {
    sheaf_text text = {0};
    for (size_t i = 0; i < clients; i++)
        sheaf_text_printf(&text, "%c%zu.1e%d", i ? ',' : '[', i * 7919 % 1009, (int)(i % 9) - 4);
    sheaf_text_put(&text, "]");
    char *json;
    assert_ok(sheaf_text_finish(&text, &json));
    sheaf_value *members =
        value_of(federated_type(scalar_type(SHEAF_FLOAT32), SHEAF_AT_CLIENTS), json);
    sheaf_release(json);
    return members;
}

static sheaf_value *run_on_threads(size_t threads, const sheaf_computation *program,
                                   const sheaf_value *argument) {
    sheaf_runtime *runtime = runtime_with(threads);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    sheaf_value *result = NULL;
    assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, program, argument), &result));
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return result;
}

/* Subtraction in `merge` shows any change in the order or the shape of the tree. */
static void threads_do_not_change_the_bits(void **state) {
    (void)state;
    sheaf_computation *program;
    assert_ok(sheaf_computation_from_text(
        "let f = (a: float32, b: float32 -> 0.9 * a - b) in (x: {float32}@CLIENTS -> "
        "<federated_sum(x), federated_aggregate(x, 1.0, f, f, (a: float32 -> a)), "
        "federated_sum(federated_value_at_clients(1)), federated_map((v: float32 -> v), x)>)",
        &program));
    const size_t cohorts[] = {1, 2, 3, 7, 127, 129, 257, 1000, 3001};
    for (size_t i = 0; i < SHEAF_COUNT(cohorts); i++) {
        sheaf_value *members = uneven_members(cohorts[i]);
        sheaf_value *alone = run_on_threads(1, program, members);
        const sheaf_value *count = sheaf_value_item(sheaf_value_item(alone, 2), 0);
        assert_int_equal(*(const int32_t *)sheaf_value_elements(count), cohorts[i]);
        assert_true(sheaf_value_equal(sheaf_value_item(alone, 3), members));
        for (size_t threads = 2; threads <= 7; threads += 5) {
            sheaf_value *together = run_on_threads(threads, program, members);
            assert_true(sheaf_value_equal(together, alone));
            sheaf_release(together);
        }
        sheaf_release(alone);
        sheaf_release(members);
    }
    sheaf_release(program);
}

static void the_first_client_to_fail_is_named(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(4);
    const char *stacks[] = {DEFAULT_STACK, COMPOSING_STACK};
    for (size_t i = 0; i < 20; i++) {
        sheaf_executor *stack = stack_of(runtime, stacks[i % 2]);
        assert_error(run_program(stack, "(x: {int32}@CLIENTS -> federated_secure_sum(x, 5))",
                                 "[1, 1, 1, 1, 6, 7, 8, 9, 1]", NULL),
                     SHEAF_FAILED, "client 4: ");
        assert_error(run_program(stack, "(x: {float32[?]}@CLIENTS -> federated_sum(x))",
                                 "[[1], [1, 2]]", NULL),
                     SHEAF_FAILED, "float32[2]");
        sheaf_release(stack);
    }
    sheaf_runtime_destroy(runtime);
}

static void assert_traffic(const char *config, uint64_t broadcast, uint64_t aggregated) {
    sheaf_runtime *runtime = runtime_with(2);
    sheaf_executor *stack = stack_of(runtime, config);
    assert_runs(
        stack,
        "(w: float32[3]@SERVER, x: {float32}@CLIENTS -> federated_sum(federated_map((w: "
        "float32[3], v: float32 -> <w * v, v>), federated_zip(<federated_broadcast(w), x>))))",
        "[[1, 2, 3], [1, 1, 1, 1, 1]]", "[[5.0, 10.0, 15.0], 5.0]");
    uint64_t down, up;
    assert_int_equal(sheaf_stack_traffic(stack, &down, &up), broadcast != 0);
    assert_int_equal(down, broadcast);
    assert_int_equal(up, aggregated);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static void sizing_counts_bytes_wherever_it_stands(void **state) {
    (void)state;
    assert_traffic(DEFAULT_STACK, 0, 0);
    assert_traffic("{'stack': ['sizing', 'resolving', 'federating', " LOCAL_ENTRIES "]}", 60, 80);
    assert_traffic("{'stack': ['resolving', 'sizing', 'federating', " LOCAL_ENTRIES "]}", 60, 80);
    assert_traffic("{'stack': ['resolving', 'federating', 'sizing', " LOCAL_ENTRIES "]}", 60, 80);
}

static atomic_size_t bytes_computed;

static sheaf_future *note_bytes(void *unused, void *value) {
    (void)unused;
    bytes_computed += sheaf_value_bytes(value);
    return sheaf_future_ready(value);
}

static sheaf_future *watch_compute(sheaf_request *request) {
    return sheaf_future_then(
        sheaf_compute(request->executor->below, request->context, request->value), NULL, note_bytes,
        NULL);
}

static void only_partial_aggregates_leave_a_child(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(2);
    sheaf_executor_class watching = {
        .name = "watching", .compute = watch_compute, .computes = SHEAF_HOLDS_ANYTHING};
    assert_ok(sheaf_runtime_add_class(runtime, &watching));
    sheaf_executor *stack =
        stack_of(runtime, "{'stack': " COMPOSING_OVER(
                              "['watching', 'resolving', 'federating', " LOCAL_ENTRIES "]") "}");
    assert_runs(
        stack,
        "(x: {float32}@CLIENTS -> let y = federated_map((v: float32 -> v * v), x), scale = "
        "(v: float32, k: float32 -> v * k) in federated_sum(" SCALED("y", "federated_max(y)") "))",
        "[1, 1, 1, 1, 1, 1, 1, 1, 2]", "48.0");
    assert_int_equal(bytes_computed, sizeof(float) * 3 * 2); /* three children, two passes */
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static void trees_of_stacks_nest(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(2);
    sheaf_executor *stack = stack_of(
        runtime, "{'stack': ['resolving', {'executor': 'composing', 'quorum': 1, 'children': "
                 "{'north': " COMPOSING_OVER(DEFAULT_LIST) ", 'south': " DEFAULT_LIST
                                                           "}}, " LOCAL_ENTRIES "]}");
    const char *program = "(x: {int32}@CLIENTS -> let y = federated_map((v: int32 -> 2 * v), x) in "
                          "<federated_collect(y), federated_sum(y), y>)";
    assert_runs(stack, program, "[1, 2, 3, 4, 5]", "[[2, 4, 6, 8, 10], 30, [2, 4, 6, 8, 10]]");
    assert_runs(stack, program, "[1]", "[[2], 2, [2]]");
    assert_runs(stack, program, "[]", "[[], 0, []]");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(client_work_never_runs_twice),
        cmocka_unit_test(aggregations_share_passes),
        cmocka_unit_test(threads_do_not_change_the_bits),
        cmocka_unit_test(the_first_client_to_fail_is_named),
        cmocka_unit_test(sizing_counts_bytes_wherever_it_stands),
        cmocka_unit_test(only_partial_aggregates_leave_a_child),
        cmocka_unit_test(trees_of_stacks_nest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
