/* What a context and a runtime's options do to calls. */
#include <string.h>

#include "actors/future.h"
#include "tests/support/stacks.h"

#define ENDLESS                                                                                    \
    "sequence_sum(sequence_map((i: int64 -> i * 0), sequence_range(const(int64, 1e15))))"

static sheaf_context *context_with(sheaf_context_options options) {
    sheaf_context *context;
    options.size = sizeof options;
    assert_ok(sheaf_context_create(&options, &context));
    return context;
}

typedef struct fixture {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_promise *never;
    atomic_int asked, logged[SHEAF_LOG_ERROR + 1];
} fixture;

static sheaf_future *never_answer(void *host, const sheaf_fetch *fetch) {
    (void)fetch;
    fixture *self = host;
    self->asked++;
    return sheaf_promise_future(self->never);
}

/* Adds one to the counter that is the context's state. */
static sheaf_future *count_turn(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    sheaf_value *count = NULL;
    int32_t turns = atomic_fetch_add((atomic_int *)sheaf_context_state(fetch->context), 1);
    sheaf_status status = sheaf_value_tensor(SHEAF_INT32, 0, NULL, &turns, &count);
    return sheaf_future_of(status, count);
}

static void count_line(void *host, sheaf_log_level level, const char *message) {
    ((fixture *)host)->logged[level] += !strchr(message, '\n');
}

static int set_up(void **state) {
    static fixture self;
    self = (fixture){0};
    sheaf_runtime_options options = {.size = sizeof options,
                                     .threads = 1,
                                     .max_calls = 4,
                                     .count_memory = true,
                                     .log = count_line,
                                     .user_data = &self};
    assert_ok(sheaf_runtime_create(&options, &self.runtime));
    assert_ok(sheaf_promise_create(&self.never));
    const sheaf_backend_definition backends[] = {
        {sizeof(sheaf_backend_definition), "never", &self, false, never_answer},
        {sizeof(sheaf_backend_definition), "turn", NULL, false, count_turn}};
    for (size_t i = 0; i < SHEAF_COUNT(backends); i++)
        assert_ok(sheaf_runtime_add_backend(self.runtime, &backends[i]));
    self.stack = stack_of(self.runtime, DEFAULT_STACK);
    *state = &self;
    return 0;
}

static int tear_down(void **state) {
    fixture *self = *state;
    sheaf_runtime_destroy(self->runtime);
    sheaf_release(self->stack);
    sheaf_release(self->never);
    return 0;
}

static sheaf_counters counters_of(const fixture *self) {
    sheaf_counters counters = {.size = sizeof counters};
    sheaf_runtime_counters(self->runtime, &counters);
    return counters;
}

static sheaf_future *start_waiting(fixture *self, const sheaf_context *context) {
    int before = self->asked;
    sheaf_future *call = start_program(self->stack, context, "data(\"never:\", int32)", NULL);
    while (self->asked == before && !sheaf_future_is_settled(call))
        uv_sleep(1);
    return call;
}

static void a_deadline_ends_work_and_waiting(void **state) {
    fixture *self = *state;
    sheaf_context *brief = context_with((sheaf_context_options){.timeout_milliseconds = 30});
    sheaf_future *waiting = start_waiting(self, brief);
    sheaf_future *working = start_program(self->stack, brief, ENDLESS, NULL);
    assert_error(sheaf_future_wait(waiting, NULL), SHEAF_DEADLINE_EXCEEDED, "");
    assert_error(sheaf_future_wait(working, NULL), SHEAF_DEADLINE_EXCEEDED, "deadline");
    sheaf_release(brief);
}

static void cancelling_and_shutdown_end_a_wait(void **state) {
    fixture *self = *state;
    sheaf_context *context = context_with((sheaf_context_options){0});
    sheaf_future *cancelled = start_waiting(self, context), *left = start_waiting(self, NULL);
    sheaf_context_cancel(context);
    assert_error(sheaf_future_wait(cancelled, NULL), SHEAF_CANCELLED, "cancelled");
    assert_false(sheaf_future_is_settled(left));
    sheaf_runtime_destroy(self->runtime);
    self->runtime = NULL;
    assert_true(sheaf_future_is_settled(left));
    assert_error(sheaf_future_wait(left, NULL), SHEAF_CANCELLED, "shut down");
    sheaf_release(context);
}

static void a_full_runtime_refuses_at_once(void **state) {
    fixture *self = *state;
    sheaf_context *context = context_with((sheaf_context_options){0});
    sheaf_future *calls[4];
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        calls[i] = start_waiting(self, context);
    sheaf_future *refused = start_program(self->stack, NULL, "1", NULL);
    assert_true(sheaf_future_is_settled(refused));
    assert_error(sheaf_future_wait(refused, NULL), SHEAF_BUSY, "4 calls");
    assert_int_equal(counters_of(self).calls_in_progress, 4);
    sheaf_context_cancel(context);
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        assert_error(sheaf_future_wait(calls[i], NULL), SHEAF_CANCELLED, "");
    assert_runs(self->stack, "1", NULL, "1");
    assert_error(run_program(self->stack, "data(\"a\\nb\", int32)", NULL, NULL), SHEAF_INVALID, "");
    sheaf_counters counters = counters_of(self);
    assert_int_equal(counters.calls_in_progress, 0);
    assert_int_equal(counters.calls_finished, 6);
    assert_int_equal(counters.calls_failed, 5);
    assert_int_equal(counters.calls_refused, 1);
    assert_int_equal(self->logged[SHEAF_LOG_WARNING], 1);
    assert_int_equal(self->logged[SHEAF_LOG_ERROR], 1);
    sheaf_release(context);
}

static void a_budget_bounds_what_is_alive(void **state) {
    fixture *self = *state;
    sheaf_context *small = context_with((sheaf_context_options){.memory_budget = 200000});
    const char *streamed = "sum(sequence_sum(sequence_map((i: int32 -> broadcast_to(i, [1000])), "
                           "sequence_range(500))))";
    assert_gives(start_program(self->stack, small, streamed, NULL), "124750000");
    const char *greedy[] = {
        "sequence_map((i: int32 -> broadcast_to(i, [1000])), sequence_range(500))",
        "sequence_shuffle(sequence_range(1000000000), 1)",
        "sum(sort(random_uniform(1, [100000000])))",
    };
    for (size_t i = 0; i < SHEAF_COUNT(greedy); i++)
        assert_error(sheaf_future_wait(start_program(self->stack, small, greedy[i], NULL), NULL),
                     SHEAF_OVER_BUDGET, "200000");
    assert_gives(start_program(self->stack, small, streamed, NULL), "124750000");
    sheaf_release(small);
}

static void cancelling_frees_the_work(void **state) {
    fixture *self = *state;
    sheaf_context *context = context_with((sheaf_context_options){0});
    sheaf_future *hoarding = start_program(self->stack, context,
                                           "sequence_shuffle(sequence_range(1000000000), 1)", NULL);
    while (counters_of(self).live_values < 1000)
        uv_sleep(1);
    sheaf_context_cancel(context);
    assert_error(sheaf_future_wait(hoarding, NULL), SHEAF_CANCELLED, "");
    assert_int_equal(counters_of(self).live_values, 0);
    assert_int_equal(counters_of(self).live_bytes, 0);
    sheaf_release(context);
}

/* The light tenant runs three calls to the heavy one's one, and still gets a fraction of the turns.
 */
static void shares_belong_to_contexts(void **state) {
    fixture *self = *state;
    const char *counting = "iterate(const(int64, 1e15), 0, (n: int32, i: int64 -> "
                           "data(\"turn:\", int32)))";
    atomic_int *turns[2];
    sheaf_context *tenants[2];
    for (unsigned i = 0; i < 2; i++) {
        turns[i] = sheaf_object_create(sizeof *turns[i], NULL);
        tenants[i] =
            context_with((sheaf_context_options){.state = turns[i], .share = i ? 10000 : 1});
    }
    sheaf_future *calls[4];
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        calls[i] = start_program(self->stack, tenants[i == 0], counting, NULL);
    while (*turns[0] + *turns[1] < 150000 || !*turns[0])
        uv_sleep(1);
    for (size_t i = 0; i < 2; i++)
        sheaf_context_cancel(tenants[i]);
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        assert_error(sheaf_future_wait(calls[i], NULL), SHEAF_CANCELLED, "");
    assert_true(*turns[1] > 2 * *turns[0]);
    for (size_t i = 0; i < 2; i++) {
        sheaf_release(tenants[i]);
        sheaf_release(turns[i]);
    }
}

static void assert_lost(const sheaf_context *context, size_t index, size_t expected,
                        const char *cause) {
    size_t client;
    sheaf_status error;
    assert_true(sheaf_context_failure(context, index, &client, &error));
    assert_int_equal(client, expected);
    assert_non_null(strstr(sheaf_status_message(error), cause));
}

static void check_tolerance(sheaf_executor *stack) {
    const char *program =
        "(x: {float32}@CLIENTS -> let y = federated_map((v: float32 -> require(v, greater(v, 0), "
        "\"not positive\")), x), m = federated_mean(y) in <m, "
        "federated_sum(federated_broadcast(m)), "
        "federated_collect(y), y>)";
    const char *argument = "[-1, {'$data': 'memory:gone'}, 2, -5, 4, 6]";
    sheaf_context *three = context_with((sheaf_context_options){
        .tolerated_failures = 3, .scheme_count = 1, .schemes = EVERY_SCHEME});
    assert_gives(start_program(stack, three, program, argument),
                 "[4.0, 12.0, [2.0, 4.0, 6.0], [0.0, 0.0, 2.0, 0.0, 4.0, 6.0]]");
    assert_lost(three, 0, 0, "not positive");
    assert_lost(three, 1, 1, "memory:gone");
    assert_lost(three, 2, 3, "not positive");
    assert_false(sheaf_context_failure(three, 3, &(size_t){0}, &(sheaf_status){0}));
    assert_error(sheaf_future_wait(start_program(stack, three, program, "[0, 0, 0, 0, 1]"), NULL),
                 SHEAF_FAILED, "more clients failed than the 3 allowed");
    assert_error(sheaf_future_wait(start_program(stack, three, program, "[0, 0]"), NULL),
                 SHEAF_FAILED, "a mean over no clients");
    sheaf_release(three);
}

static void a_call_can_go_on_without_some_clients(void **state) {
    fixture *self = *state;
    sheaf_executor *composing = stack_of(self->runtime, COMPOSING_STACK);
    check_tolerance(self->stack);
    check_tolerance(composing);
    sheaf_release(composing);
}

static sheaf_handle *embed_text(sheaf_executor *stack, const char *text) {
    sheaf_computation *program;
    sheaf_value *function;
    sheaf_handle *handle;
    assert_ok(sheaf_computation_from_text(text, &program));
    assert_ok(sheaf_value_function(program, &function));
    assert_ok(sheaf_executor_create_value(stack, NULL, function, NULL, &handle));
    sheaf_release(function);
    sheaf_release(program);
    return handle;
}

static void a_context_ends_its_wait_for_the_work_of_another(void **state) {
    fixture *self = *state;
    sheaf_context *brief = context_with((sheaf_context_options){.timeout_milliseconds = 10});
    sheaf_context *dropped = context_with((sheaf_context_options){0});
    sheaf_handle *stall = embed_text(self->stack, "( -> data(\"never:\", int32))");
    sheaf_handle *echo = embed_text(self->stack, "(x: int32 -> x)"), *pending, *echoed;
    assert_ok(sheaf_executor_create_call(self->stack, NULL, stall, NULL, &pending));
    assert_error(sheaf_future_wait(sheaf_executor_compute(self->stack, brief, pending), NULL),
                 SHEAF_DEADLINE_EXCEEDED, "deadline");
    assert_ok(sheaf_executor_create_call(self->stack, dropped, echo, pending, &echoed));
    sheaf_context_cancel(dropped);
    assert_error(sheaf_future_wait(sheaf_executor_compute(self->stack, NULL, echoed), NULL),
                 SHEAF_CANCELLED, "cancelled");
    assert_int_equal(counters_of(self).calls_in_progress, 1);
    void *objects[] = {brief, dropped, stall, echo, pending, echoed};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
}

static sheaf_status open_zeros(void *source, const sheaf_context *context, void **cursor) {
    (void)source, (void)context, (void)cursor;
    return SHEAF_OK;
}

static sheaf_status make_zeros(void *cursor, sheaf_value **out) {
    (void)cursor;
    return sheaf_value_tensor(SHEAF_INT8, 1, (int64_t[]){100000}, NULL, out);
}

/* A tensor, or an endless stream of them. */
static sheaf_future *fetch_zeros(void *unused, const sheaf_fetch *fetch) {
    static const sheaf_stream_definition endless = {sizeof endless, NULL, open_zeros,
                                                    .next = make_zeros};
    sheaf_value *value = NULL;
    sheaf_status status =
        *fetch->path ? sheaf_fetch_stream(fetch, &endless, &value) : make_zeros(unused, &value);
    return sheaf_future_of(status, value);
}

static void a_budget_counts_what_backends_make(void **state) {
    fixture *self = *state;
    sheaf_backend_definition backend = {sizeof backend, "zeros", NULL, true, fetch_zeros};
    assert_ok(sheaf_runtime_add_backend(self->runtime, &backend));
    sheaf_context *small = context_with((sheaf_context_options){.memory_budget = 50000});
    sheaf_context *ample = context_with((sheaf_context_options){.memory_budget = 2000000});
    const char *one = "data(\"zeros:\", int8[?])";
    const char *kept = "sequence_take(data(\"zeros:endless\", int8[?]*), 100)";
    const char *scanned =
        "sum(sequence_sum(sequence_take(data(\"zeros:endless\", int8[100000]*), 100)))";
    assert_error(sheaf_future_wait(start_program(self->stack, small, one, NULL), NULL),
                 SHEAF_OVER_BUDGET, "50000");
    assert_gives(start_program(self->stack, ample, scanned, NULL), "0");
    assert_error(sheaf_future_wait(start_program(self->stack, ample, kept, NULL), NULL),
                 SHEAF_OVER_BUDGET, "2000000");
    sheaf_release(small);
    sheaf_release(ample);
}

static void selecting_from_a_federated_handle_is_work_of_its_context(void **state) {
    fixture *self = *state;
    sheaf_context *dropped = context_with((sheaf_context_options){0});
    sheaf_handle *make = embed_text(self->stack, "( -> federated_value_at_server(<1, 2>))");
    sheaf_handle *pair, *second, *late, *wrapped;
    assert_ok(sheaf_executor_create_call(self->stack, NULL, make, NULL, &pair));
    assert_ok(sheaf_executor_create_selection(self->stack, dropped, pair, 1, &second));
    assert_gives(sheaf_executor_compute(self->stack, NULL, second), "2");
    sheaf_context_cancel(dropped);
    assert_ok(sheaf_executor_create_selection(self->stack, dropped, pair, 1, &late));
    assert_ok(sheaf_executor_create_struct(self->stack, NULL, 1, NULL, &late, &wrapped));
    assert_error(sheaf_future_wait(sheaf_executor_compute(self->stack, NULL, wrapped), NULL),
                 SHEAF_CANCELLED, "cancelled");
    void *objects[] = {dropped, make, pair, second, late, wrapped};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
}

static void a_context_ends_its_structs_and_selections(void **state) {
    fixture *self = *state;
    sheaf_context *dropped = context_with((sheaf_context_options){0});
    sheaf_handle *stall = embed_text(self->stack, "( -> <data(\"never:\", int32)>)");
    sheaf_handle *pending, *made[2];
    assert_ok(sheaf_executor_create_call(self->stack, NULL, stall, NULL, &pending));
    assert_ok(sheaf_executor_create_struct(self->stack, dropped, 1, NULL, &pending, &made[0]));
    assert_ok(sheaf_executor_create_selection(self->stack, dropped, pending, 0, &made[1]));
    sheaf_context_cancel(dropped);
    for (size_t i = 0; i < SHEAF_COUNT(made); i++)
        assert_error(sheaf_future_wait(sheaf_executor_compute(self->stack, NULL, made[i]), NULL),
                     SHEAF_CANCELLED, "cancelled");
    void *objects[] = {dropped, stall, pending, made[0], made[1]};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
}

static void check_schemes(sheaf_executor *stack) {
    static const char *const schemes[] = {"memory", "memor", "file"};
    static const char *const calls[][2] = {
        {"data(\"memory:seven\", int32)", NULL},
        {"(x: <int32> -> x[0])", "[{'$data': 'memory:seven'}]"},
        {"(x: {int32}@CLIENTS -> federated_sum(x))", "[0, {'$data': 'memory:seven'}]"},
        {"(x: {int32}@CLIENTS -> federated_sum(federated_map((y: int32 -> y + "
         "data(\"memory:seven\", int32)), x)))",
         "[0]"}};
    sheaf_context *all =
        context_with((sheaf_context_options){.scheme_count = 3, .schemes = schemes});
    sheaf_context *others =
        context_with((sheaf_context_options){.scheme_count = 2, .schemes = schemes + 1});
    sheaf_context *none = context_with((sheaf_context_options){.schemes = schemes});
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++) {
        assert_gives(start_program(stack, all, calls[i][0], calls[i][1]), "7");
        assert_error(
            sheaf_future_wait(start_program(stack, others, calls[i][0], calls[i][1]), NULL),
            SHEAF_INVALID, "only URIs that start with memor: or file:");
        assert_error(sheaf_future_wait(start_program(stack, none, calls[i][0], calls[i][1]), NULL),
                     SHEAF_INVALID, "may fetch no data");
    }
    sheaf_release(all);
    sheaf_release(others);
    sheaf_release(none);
}

static void a_context_fetches_only_its_schemes(void **state) {
    fixture *self = *state;
    sheaf_value *seven;
    assert_ok(sheaf_value_tensor(SHEAF_INT32, 0, NULL, &(int32_t){7}, &seven));
    assert_ok(sheaf_runtime_publish(self->runtime, "seven", seven));
    sheaf_executor *composing = stack_of(self->runtime, COMPOSING_STACK);
    check_schemes(self->stack);
    check_schemes(composing);
    sheaf_release(composing);
    sheaf_release(seven);

    sheaf_context *refused = NULL;
    sheaf_context_options options = {.size = sizeof options, .scheme_count = 1};
    assert_error(sheaf_context_create(&options, &refused), SHEAF_INVALID, "set `schemes`");
    options.schemes = (const char *[]){"file:"};
    assert_error(sheaf_context_create(&options, &refused), SHEAF_INVALID, "without its colon");
}

#define WITH_RUNTIME(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RUNTIME(a_deadline_ends_work_and_waiting),
        WITH_RUNTIME(cancelling_and_shutdown_end_a_wait),
        WITH_RUNTIME(a_full_runtime_refuses_at_once),
        WITH_RUNTIME(a_budget_bounds_what_is_alive),
        WITH_RUNTIME(cancelling_frees_the_work),
        WITH_RUNTIME(shares_belong_to_contexts),
        WITH_RUNTIME(a_call_can_go_on_without_some_clients),
        WITH_RUNTIME(a_context_ends_its_wait_for_the_work_of_another),
        WITH_RUNTIME(a_budget_counts_what_backends_make),
        WITH_RUNTIME(selecting_from_a_federated_handle_is_work_of_its_context),
        WITH_RUNTIME(a_context_ends_its_structs_and_selections),
        WITH_RUNTIME(a_context_fetches_only_its_schemes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
