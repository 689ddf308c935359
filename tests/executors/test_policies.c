/* The executors `timeout`, `retry`, `limit`, `log` and `cache`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "actors/future.h"
#include "executors/policies/policies.h"
#include "executors/runtime/context.h"
#include "tests/support/stacks.h"

#define ON_TOP(entries) "{'stack': [" entries ", 'resolving', 'federating', " LOCAL_ENTRIES "]}"
#define IN_CLIENTS(entries) "{'stack': ['resolving', 'federating', " entries ", " LOCAL_ENTRIES "]}"
#define RETRY "{'executor': 'retry', 'delay_seconds': 0}"
#define READ(uri) "data(\"" uri "\", int32) + 1"
#define SUM "(x: {int32}@CLIENTS -> federated_sum(x))"
#define IDENTITY "(x: int32 -> x)"

/* `db:N` gives N, after `failures` errors. `db:hold` waits until the test settles its promise. */
typedef struct fixture {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    atomic_int fetches, failures, calls, held, lines;
    sheaf_code code;
    _Atomic(sheaf_promise *) promises[8];
    char line[256];
} fixture;

static sheaf_future *fetch_db(void *host, const sheaf_fetch *fetch) {
    fixture *self = host;
    self->fetches++;
    if (self->failures-- > 0)
        return sheaf_future_failed(sheaf_fail(self->code, "the secret is 42"));
    if (!strcmp(fetch->path, "hold")) {
        sheaf_promise *promise;
        SHEAF_TRY_ASYNC(sheaf_promise_create(&promise));
        sheaf_future *later = sheaf_promise_future(promise);
        self->promises[self->held++] = promise;
        return later;
    }
    sheaf_value *value = NULL;
    int32_t number = (int32_t)strtol(fetch->path, NULL, 10);
    sheaf_status status = sheaf_value_tensor(SHEAF_INT32, 0, NULL, &number, &value);
    return sheaf_future_of(status, value);
}

static sheaf_future *count_call(void *host, const sheaf_request *request) {
    ((fixture *)host)->calls++;
    return sheaf_request_attempt(request, 0);
}

static void keep_line(void *host, sheaf_log_level level, const char *message) {
    fixture *self = host;
    if (level == SHEAF_LOG_INFO && *message == '{') {
        snprintf(self->line, sizeof self->line, "%s", message);
        self->lines++;
    }
}

static int set_up(void **state) {
    fixture *self = *state = calloc(1, sizeof *self);
    assert_that(self);
    self->code = SHEAF_UNAVAILABLE;
    sheaf_runtime_options options = {sizeof options, 2, .log = keep_line, .user_data = self};
    assert_ok(sheaf_runtime_create(&options, &self->runtime));
    sheaf_backend_definition db = {sizeof db, "db", self, .fetch = fetch_db};
    assert_ok(sheaf_runtime_add_backend(self->runtime, &db));
    sheaf_executor_definition count = {sizeof count, "count", self, .call = count_call};
    assert_ok(sheaf_runtime_add_executor(self->runtime, &count));
    return 0;
}

static int tear_down(void **state) {
    fixture *self = *state;
    sheaf_release(self->stack);
    sheaf_runtime_destroy(self->runtime);
    for (int i = 0; i < self->held; i++)
        sheaf_release(self->promises[i]);
    free(self);
    return 0;
}

static fixture *on(void **state, const char *stack) {
    fixture *self = *state;
    sheaf_release(self->stack);
    self->stack = stack_of(self->runtime, stack);
    self->fetches = self->calls = 0;
    return self;
}

static void await_held(fixture *self, int index) {
    while (!self->promises[index])
        usleep(200);
}

static void let_go(fixture *self, int index) {
    await_held(self, index);
    sheaf_value *zero;
    assert_ok(sheaf_value_tensor(SHEAF_INT32, 0, NULL, NULL, &zero));
    sheaf_promise_settle(self->promises[index], SHEAF_OK, zero);
}

static sheaf_context *context_of(sheaf_context_options options) {
    sheaf_context *context;
    options.size = sizeof options;
    assert_ok(sheaf_context_create(&options, &context));
    return context;
}

static sheaf_status run_under(fixture *self, const sheaf_context *context, const char *program) {
    return sheaf_future_wait(start_program(self->stack, context, program, NULL), NULL);
}

static void timeout_ends_waits_and_work(void **state) {
    fixture *self = on(state, ON_TOP("{'executor': 'timeout', 'seconds': 0.05}"));
    const char *cause = "the `timeout` executor allows 0.05 s";
    sheaf_context *context = context_of((sheaf_context_options){0});
    assert_error(run_under(self, context, READ("db:hold")), SHEAF_DEADLINE_EXCEEDED, cause);
    assert_ok(sheaf_context_check(context));
    sheaf_release(context);
    assert_error(run_program(self->stack, IDENTITY, "{'$data': 'db:hold'}", NULL),
                 SHEAF_DEADLINE_EXCEEDED, cause);
    assert_error(
        run_under(self, NULL, "sequence_sum(sequence_repeat(sequence_range(2), 2000000000))"),
        SHEAF_DEADLINE_EXCEEDED, cause);
    sheaf_counters counters = {.size = sizeof counters, .queue_depth = 1};
    for (; counters.queue_depth; usleep(200))
        sheaf_runtime_counters(self->runtime, &counters);
    on(state, ON_TOP("{'executor': 'timeout', 'seconds': 1000}"));
    assert_runs(self->stack, SUM, "[1, 2]", "3");
}

static void retry_repeats_only_what_may_pass(void **state) {
    fixture *self = on(state, ON_TOP(RETRY));
    self->failures = 2;
    assert_runs(self->stack, READ("db:4"), NULL, "5");
    self->failures = 2;
    assert_runs(self->stack, IDENTITY, "{'$data': 'db:4'}", "4");
    self->failures = 9;
    assert_error(run_under(self, NULL, READ("db:4")), SHEAF_UNAVAILABLE, "attempt 3 of 3: ");
    assert_int_equal(self->fetches, 9);
    self->code = SHEAF_INVALID;
    assert_error(run_under(self, NULL, READ("db:4")), SHEAF_INVALID, "db:4");
    assert_int_equal(self->fetches, 10);
    self->code = SHEAF_BUSY;
    const char *stacks[] = {ON_TOP(RETRY), IN_CLIENTS(RETRY)};
    for (size_t i = 0; i < SHEAF_COUNT(stacks); i++) {
        on(state, stacks[i])->failures = 2;
        assert_runs(self->stack, SUM, "[{'$data': 'db:1'}, {'$data': 'db:2'}]", "3");
    }
}

static void retry_follows_a_timeout_and_stops_at_the_deadline(void **state) {
    fixture *self = on(state, ON_TOP(RETRY ", {'executor': 'timeout', 'seconds': 0.05}"));
    assert_error(run_under(self, NULL, READ("db:hold")), SHEAF_DEADLINE_EXCEEDED, "attempt 3 of 3");
    on(state, ON_TOP("{'executor': 'retry', 'delay_seconds': 1000}"))->failures = 1;
    sheaf_context *context = context_of((sheaf_context_options){.timeout_milliseconds = 50});
    assert_error(run_under(self, context, READ("db:1")), SHEAF_DEADLINE_EXCEEDED, "");
    sheaf_release(context);
}

static void retry_never_draws_noise_twice(void **state) {
    fixture *self = on(state, ON_TOP(RETRY ", 'count'"));
    sheaf_context *round = context_of((sheaf_context_options){0});
    round->privacy.sends_once = true;
    self->failures = 1;
    assert_error(run_under(self, round, READ("db:1")), SHEAF_UNAVAILABLE, "db:1");
    sheaf_release(round);
    self->failures = 1;
    assert_error(run_under(self, NULL, "<data(\"entropy:\", uint8[32]), " READ("db:1") ">"),
                 SHEAF_UNAVAILABLE, "db:1");
    assert_int_equal(self->calls, 2);
}

static void limit_queues_in_order_and_refuses_the_rest(void **state) {
    fixture *self = on(state, ON_TOP("{'executor': 'limit', 'concurrency': 1, 'queue': 1}"));
    sheaf_future *first = start_program(self->stack, NULL, READ("db:hold"), NULL);
    await_held(self, 0);
    sheaf_context *brief = context_of((sheaf_context_options){.timeout_milliseconds = 30});
    assert_error(run_under(self, brief, READ("db:1")), SHEAF_DEADLINE_EXCEEDED, "");
    sheaf_release(brief);
    assert_int_equal(self->fetches, 1);
    sheaf_future *pair[] = {start_program(self->stack, NULL, READ("db:7"), NULL),
                            start_program(self->stack, NULL, READ("db:7"), NULL)};
    sheaf_future *race[] = {sheaf_retain(pair[0]), sheaf_retain(pair[1])};
    assert_error(sheaf_future_wait(sheaf_future_race(2, race), NULL), SHEAF_BUSY, "`queue`");
    assert_int_equal(self->fetches, 1);
    let_go(self, 0);
    assert_gives(first, "1");
    assert_error(sheaf_future_wait(sheaf_future_gather(2, pair), NULL), SHEAF_BUSY, "`queue`");
    assert_runs(self->stack, READ("db:2"), NULL, "3");
}

static void limit_holds_a_rate_across_lanes(void **state) {
    fixture *self =
        on(state, IN_CLIENTS("{'executor': 'limit', 'calls_per_second': 200}, 'count'"));
    double started = sheaf_policy_seconds();
    assert_runs(self->stack, SUM, "[1, 2, 3, 4, 5, 6, 7, 8]", "36");
    assert_that(self->calls > 2);
    assert_that(sheaf_policy_seconds() - started >= (self->calls - 1) / 200.0);
    on(state, ON_TOP("{'executor': 'limit', 'calls_per_second': 1e-5, 'burst': 2}"));
    assert_runs(self->stack, "1", NULL, "1");
    assert_runs(self->stack, "2", NULL, "2");
    sheaf_future *waiting = start_program(self->stack, NULL, "3", NULL);
    usleep(20000);
    sheaf_runtime_destroy(SHEAF_TAKE(self->runtime));
    assert_error(sheaf_future_wait(waiting, NULL), SHEAF_CANCELLED, "");
}

static void log_tells_outcomes_and_no_data(void **state) {
    fixture *self = on(state, ON_TOP("{'executor': 'log', 'label': 'top'}"));
    assert_runs(self->stack, SUM, "[1, 2]", "3");
    assert_that(strstr(self->line, "\"label\": \"top\", \"outcome\": \"ok\""));
    self->failures = 1;
    assert_error(run_under(self, NULL, READ("db:1")), SHEAF_UNAVAILABLE, "secret");
    assert_that(strstr(self->line, "\"unavailable\""));
    assert_that(!strstr(self->line, "secret") && !strstr(self->line, "db:"));
    assert_int_equal(self->lines, 2);
}

static void cache_keeps_calls_and_data(void **state) {
    fixture *self = on(state, ON_TOP("'cache', 'count'"));
    for (int i = 0; i < 2; i++) {
        assert_runs(self->stack, SUM, "[1, 2]", "3");
        assert_runs(self->stack, SUM, "[1, 3]", "4");
        assert_runs(self->stack, "(x: int32 -> x + 1)", "{'$data': 'db:5'}", "6");
        assert_runs(self->stack, "(x: int32 -> x + 2)", "{'$data': 'db:5'}", "7");
        assert_runs(self->stack, "(x: str -> <a = x>)", "'text'", "{'a': 'text'}");
    }
    assert_int_equal(self->calls, 5);
    assert_int_equal(self->fetches, 1);
    self->failures = 1;
    assert_error(run_under(self, NULL, READ("db:1")), SHEAF_UNAVAILABLE, "db:1");
    assert_runs(self->stack, READ("db:1"), NULL, "2");
    on(state, IN_CLIENTS("'cache'"));
    assert_runs(self->stack, SUM, "[{'$data': 'db:1'}, {'$data': 'db:2'}]", "3");
    assert_runs(self->stack, SUM, "[{'$data': 'db:2'}, {'$data': 'db:1'}, 4]", "7");
    assert_int_equal(self->fetches, 2);
}

static void cache_keeps_tenants_and_rights_apart(void **state) {
    fixture *self = on(state, ON_TOP("'cache'"));
    for (int i = 1; i <= 3; i++) {
        void *tenant = sheaf_object_create(1, NULL);
        for (int again = 0; again < 2; again++) {
            sheaf_context *context = context_of((sheaf_context_options){.state = tenant});
            assert_ok(run_under(self, context, READ("db:1")));
            sheaf_release(context);
        }
        sheaf_release(tenant);
        assert_int_equal(self->fetches, i);
    }
    assert_ok(run_under(self, NULL, READ("db:1")));
    sheaf_context *barred = context_of((sheaf_context_options){.schemes = EVERY_SCHEME});
    assert_error(run_under(self, barred, READ("db:1")), SHEAF_INVALID, "may fetch no data");
    sheaf_release(barred);
}

static void cache_skips_entropy_and_lost_clients(void **state) {
    const char *stacks[] = {ON_TOP("'cache'"), IN_CLIENTS("'cache'")};
    const char *programs[][2] = {
        {"data(\"entropy:\", uint8[32])", NULL},
        {"(k: uint8[32] -> k)", "{'$data': 'entropy:'}"},
        {"(x: {int32}@CLIENTS -> federated_map((v: int32 -> data(\"entropy:\", uint8[32])), x))",
         "[1]"}};
    for (size_t i = 0; i < 2 * SHEAF_COUNT(programs); i++) {
        const fixture *self = on(state, stacks[i % 2]);
        SHEAF_SCOPED sheaf_value *a = NULL, *b = NULL;
        assert_ok(run_program(self->stack, programs[i / 2][0], programs[i / 2][1], &a));
        assert_ok(run_program(self->stack, programs[i / 2][0], programs[i / 2][1], &b));
        assert_that(!sheaf_value_equal(a, b));
    }
    fixture *self = on(state, stacks[0]);
    self->code = SHEAF_FAILED;
    self->failures = 1;
    for (int i = 0; i < 2; i++) {
        SHEAF_SCOPED sheaf_context *context =
            context_of((sheaf_context_options){.tolerated_failures = 1});
        assert_gives(start_program(self->stack, context, SUM, "[{'$data': 'db:5'}, 1]"),
                     i ? "6" : "1");
    }
}

static void cache_is_bounded_and_expires(void **state) {
    fixture *self = on(state, ON_TOP("{'executor': 'cache', 'bytes': 16000}, 'count'"));
    const char *large = "(x: int32 -> zeros(int32[1500]) + x)";
    const char *arguments[] = {"1", "2", "1", "3", "1", "2"};
    const int calls[] = {1, 2, 2, 3, 3, 4};
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++) {
        assert_ok(run_program(self->stack, large, arguments[i], NULL));
        assert_int_equal(self->calls, calls[i]);
    }
    for (int i = 0; i < 2; i++)
        assert_ok(run_under(self, NULL, "zeros(int32[5000]) + 1"));
    assert_int_equal(self->calls, 6);
    on(state, ON_TOP("{'executor': 'cache', 'seconds': 0.01}"));
    for (int i = 0; i < 2; i++, usleep(15000))
        assert_ok(run_under(self, NULL, READ("db:1")));
    assert_int_equal(self->fetches, 2);
}

static void a_hosts_executor_of_the_same_name_wins(void **state) {
    fixture *self = *state;
    sheaf_executor_definition own = {sizeof own, "timeout", self, .call = count_call};
    assert_ok(sheaf_runtime_add_executor(self->runtime, &own));
    assert_runs(on(state, ON_TOP("'timeout'"))->stack, "1", NULL, "1");
    assert_int_equal(self->calls, 1);
}

#define ALL                                                                                        \
    ON_TOP("'log', 'cache', 'retry', {'executor': 'limit', 'concurrency': 1}, "                    \
           "{'executor': 'timeout', 'seconds': 1000}")

static sheaf_status run_on_all(void *runtime) {
    SHEAF_SCOPED sheaf_executor *stack = NULL;
    SHEAF_TRY(create_stack(runtime, ALL, &stack));
    return run_program(stack, IDENTITY, "{'$data': 'db:1'}", NULL);
}

static void all_survive_exhaustion(void **state) {
    sheaf_runtime *runtime = ((fixture *)*state)->runtime;
    assert_ok(run_on_all(runtime));
    assert_survives_exhaustion(run_on_all, runtime);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(timeout_ends_waits_and_work),
        TEST(retry_repeats_only_what_may_pass),
        TEST(retry_follows_a_timeout_and_stops_at_the_deadline),
        TEST(retry_never_draws_noise_twice),
        TEST(limit_queues_in_order_and_refuses_the_rest),
        TEST(limit_holds_a_rate_across_lanes),
        TEST(log_tells_outcomes_and_no_data),
        TEST(cache_keeps_calls_and_data),
        TEST(cache_keeps_tenants_and_rights_apart),
        TEST(cache_skips_entropy_and_lost_clients),
        TEST(cache_is_bounded_and_expires),
        TEST(a_hosts_executor_of_the_same_name_wins),
        TEST(all_survive_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
