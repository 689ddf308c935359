/* Fetching ahead of the lanes, sharing the I/O threads, and cancelling a backend's work. The
 * backends here answer when the test says so. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executors/runtime/runtime.h"
#include "tests/support/futures.h"
#include "tests/support/stacks.h"

#define SUM "(x: {float32}@CLIENTS -> federated_sum(x))"
#define WITH_CONCURRENCY(n)                                                                        \
    "{'stack': ['resolving', 'federating', 'resolving', 'sequence', "                              \
    "{'executor': 'data', 'concurrency': " #n "}, 'eager']}"

#define await(condition)                                                                           \
    for (int waited = 0; !(condition); waited++, uv_sleep(1))                                      \
    assert_that(waited < 60000)

enum {
    MOST = 1000
};

typedef struct host {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    _Atomic(sheaf_promise *) promises[MOST];
    atomic_int asked, answered, cancelled, blocked, cursors;
    atomic_bool is_open;
} host;

static sheaf_future *number_of(size_t client) {
    sheaf_value *value = NULL;
    float element = 1 / (float)(client + 1);
    sheaf_status status = sheaf_value_tensor(SHEAF_FLOAT32, 0, NULL, &element, &value);
    return sheaf_future_of(status, value);
}

static void count_cancel(void *box) {
    (*(host **)box)->cancelled++;
}

static host **box_of(host *self, sheaf_destructor destroy) {
    host **box = sheaf_object_create(sizeof *box, destroy);
    if (box)
        *box = self;
    return box;
}

static sheaf_status watch(host *self, const sheaf_fetch *fetch) {
    SHEAF_SCOPED host **box = box_of(self, NULL);
    return box ? sheaf_fetch_on_cancel(fetch, count_cancel, box) : sheaf_no_memory();
}

static sheaf_future *promise_at(host *self, size_t index) {
    sheaf_promise *promise;
    SHEAF_TRY_ASYNC(sheaf_promise_create(&promise));
    sheaf_future *future = sheaf_promise_future(promise);
    self->promises[index] = promise;
    self->asked++;
    return future;
}

static sheaf_future *fetch_held(void *self, const sheaf_fetch *fetch) {
    SHEAF_TRY_ASYNC(watch(self, fetch));
    return promise_at(self, strtoul(fetch->path, NULL, 10));
}

static sheaf_future *fetch_now(void *self, const sheaf_fetch *fetch) {
    SHEAF_TRY_ASYNC(watch(self, fetch));
    ((host *)self)->asked++;
    if (!sheaf_type_rank(fetch->type))
        return number_of(strtoul(fetch->path, NULL, 10));
    static const float zeros[100000];
    sheaf_value *value = NULL;
    int64_t size = strtol(fetch->path, NULL, 10) < 4 ? 1 : SHEAF_COUNT(zeros);
    sheaf_status status = sheaf_value_tensor(SHEAF_FLOAT32, 1, &size, zeros, &value);
    return sheaf_future_of(status, value);
}

static void block(host *self) {
    self->blocked++;
    while (!self->is_open && !self->cancelled)
        uv_sleep(1);
}

static sheaf_future *fetch_blocked(void *self, const sheaf_fetch *fetch) {
    SHEAF_TRY_ASYNC(watch(self, fetch));
    block(self);
    return number_of(0);
}

static void close_cursor(void *box) {
    (*(host **)box)->cursors--;
}

static sheaf_status open_cursor(void *box, const sheaf_context *context, void **cursor) {
    (void)context;
    if (!(*cursor = box_of(*(host **)box, close_cursor)))
        return sheaf_no_memory();
    (*(host **)box)->cursors++;
    return SHEAF_OK;
}

static sheaf_future *read_held(void *box) {
    host *self = *(host **)box;
    return promise_at(self, (size_t)self->asked);
}

static sheaf_status next_blocked(void *box, sheaf_value **element) {
    (void)element;
    block(*(host **)box);
    return SHEAF_OK;
}

static sheaf_future *fetch_rows(void *self, const sheaf_fetch *fetch) {
    SHEAF_SCOPED host **box = box_of(self, NULL);
    sheaf_stream_definition stream = {sizeof stream, box, open_cursor, .cancel = count_cancel};
    stream.next = strstr(fetch->path, "next") ? next_blocked : NULL;
    stream.read = strstr(fetch->path, "read") ? read_held : NULL;
    sheaf_value *rows = NULL;
    sheaf_status status = sheaf_fetch_stream(fetch, &stream, &rows);
    return sheaf_future_of(status, rows);
}

/* `ones:N` is N ones, from a cursor that blocks if N is odd. */
typedef struct ones {
    host *host;
    long left;
} ones;

static sheaf_status open_ones(void *source, const sheaf_context *context, void **cursor) {
    (void)context;
    ones *copy = *cursor = sheaf_object_create(sizeof *copy, close_cursor);
    if (!copy)
        return sheaf_no_memory();
    *copy = *(const ones *)source;
    copy->host->cursors++;
    return SHEAF_OK;
}

static sheaf_status next_one(void *cursor, sheaf_value **element) {
    return ((ones *)cursor)->left--
               ? sheaf_value_tensor(SHEAF_FLOAT32, 0, NULL, &(float){1}, element)
               : SHEAF_OK;
}

static sheaf_future *read_one(void *cursor) {
    sheaf_value *element = NULL;
    sheaf_status status = next_one(cursor, &element);
    return sheaf_future_of(status, element);
}

static sheaf_future *fetch_ones(void *self, const sheaf_fetch *fetch) {
    SHEAF_SCOPED ones *source = sheaf_object_create(sizeof *source, NULL);
    if (!source)
        return sheaf_future_failed(sheaf_no_memory());
    *source = (ones){self, strtol(fetch->path, NULL, 10)};
    sheaf_stream_definition stream = {sizeof stream, source, open_ones,
                                      .next = source->left % 2 ? next_one : NULL,
                                      .read = source->left % 2 ? NULL : read_one};
    sheaf_value *rows = NULL;
    sheaf_status status = sheaf_fetch_stream(fetch, &stream, &rows);
    return sheaf_future_of(status, rows);
}

static host *start(size_t threads, size_t io_threads, const char *stack) {
    host *self = calloc(1, sizeof *self);
    assert_that(self);
    sheaf_runtime_options options = {sizeof options, threads, .io_threads = io_threads};
    assert_ok(sheaf_runtime_create(&options, &self->runtime));
    const sheaf_backend_definition backends[] = {
        {sizeof *backends, "held", self, false, fetch_held},
        {sizeof *backends, "now", self, false, fetch_now},
        {sizeof *backends, "quick", self, true, fetch_now},
        {sizeof *backends, "blocked", self, true, fetch_blocked},
        {sizeof *backends, "ones", self, false, fetch_ones},
        {sizeof *backends, "rows", self, false, fetch_rows}};
    for (size_t i = 0; i < SHEAF_COUNT(backends); i++)
        assert_ok(sheaf_runtime_add_backend(self->runtime, &backends[i]));
    self->stack = stack_of(self->runtime, stack);
    return self;
}

static void finish(host *self) {
    sheaf_release(self->stack);
    sheaf_runtime_destroy(self->runtime);
    for (size_t i = 0; i < MOST; i++)
        sheaf_release(self->promises[i]);
    assert_int_equal(self->cursors, 0);
    free(self);
}

static sheaf_future *run_over(host *self, const sheaf_context *context, const char *program,
                              const char *scheme, size_t clients) {
    static char json[32 * MOST];
    size_t size = 0;
    for (size_t i = 0; i < clients; i++)
        size += (size_t)snprintf(json + size, sizeof json - size, "%c{'$data': '%s:%zu'}%s",
                                 i ? ',' : '[', scheme, i, i + 1 < clients ? "" : "]");
    return start_program(self->stack, context, program, json);
}

static sheaf_context *context_with(sheaf_context_options options) {
    sheaf_context *context;
    options.size = sizeof options;
    assert_ok(sheaf_context_create(&options, &context));
    return context;
}

static void settle(host *self, size_t index, sheaf_status error, const sheaf_value *value) {
    await(self->promises[index]);
    sheaf_promise *promise = atomic_exchange(&self->promises[index], NULL);
    self->answered++;
    sheaf_promise_settle(promise, error, sheaf_retain(value));
    sheaf_release(promise);
}

static void answer(host *self, size_t index) {
    SHEAF_SCOPED sheaf_value *value = NULL;
    assert_ok(sheaf_future_wait(number_of(index), &value));
    settle(self, index, SHEAF_OK, value);
}

/* Answers the latest fetch first, until `call` settles. */
static void answer_backwards(host *self, const sheaf_future *call, int concurrency) {
    for (int waited = 0; !sheaf_future_is_settled(call); waited++, uv_sleep(1)) {
        assert_that(waited < 60000);
        assert_in_range(self->asked - self->answered + 1, 0, concurrency + 1);
        for (size_t i = MOST; i--;)
            if (self->promises[i])
                answer(self, i);
    }
}

static void fetches_fill_the_concurrency_and_change_no_bits(void **state) {
    (void)state;
    const struct {
        const char *stack, *program;
        int concurrency;
        size_t clients;
    } cases[] = {{DEFAULT_STACK, SUM, 64, 100},
                 {DEFAULT_STACK, SUM, 64, MOST},
                 {WITH_CONCURRENCY(1), SUM, 1, 20},
                 {WITH_CONCURRENCY(5), SUM, 5, MOST},
                 {WITH_CONCURRENCY(5), "(x: float32* -> sequence_sum(x))", 5, 50}};
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        host *self = start(3, 0, cases[i].stack), *alone = start(1, 0, WITH_CONCURRENCY(1));
        sheaf_future *call = run_over(self, NULL, cases[i].program, "held", cases[i].clients);
        await(self->asked >= cases[i].concurrency);
        answer_backwards(self, call, cases[i].concurrency);
        SHEAF_SCOPED sheaf_value *found = NULL, *expected = NULL;
        assert_ok(sheaf_future_wait(call, &found));
        assert_ok(sheaf_future_wait(
            run_over(alone, NULL, cases[i].program, "now", cases[i].clients), &expected));
        assert_true(sheaf_value_equal(found, expected));
        assert_int_equal(self->asked, cases[i].clients);
        assert_int_equal(self->cancelled + alone->cancelled, 0);
        finish(self);
        finish(alone);
    }
}

static void the_window_does_not_run_away_from_a_slow_client(void **state) {
    (void)state;
    host *self = start(1, 0, WITH_CONCURRENCY(8));
    sheaf_future *call = run_over(self, NULL, SUM, "held", 100);
    for (size_t i = 1; i <= 8; i++)
        answer(self, i);
    assert_runs(self->stack, SUM, "[1, 2]", "3.0");
    assert_int_equal(self->asked, 9);
    answer_backwards(self, call, 8);
    assert_ok(sheaf_future_wait(call, NULL));
    finish(self);
}

static void the_first_client_to_fail_is_reported_and_the_rest_are_abandoned(void **state) {
    (void)state;
    host *self = start(1, 0, DEFAULT_STACK);
    sheaf_future *call = run_over(self, NULL, SUM, "held", 10);
    await(self->asked == 10);
    settle(self, 5, sheaf_fail(SHEAF_FAILED, "sooner"), NULL);
    settle(self, 1, sheaf_fail(SHEAF_FAILED, "later"), NULL);
    answer(self, 0);
    assert_fails_with(call, SHEAF_FAILED, "held:1: later");
    await(self->cancelled == 7);
    finish(self);
}

static void a_failed_fetch_is_tolerated_and_not_repeated(void **state) {
    (void)state;
    host *self = start(2, 0, DEFAULT_STACK);
    SHEAF_SCOPED sheaf_context *context =
        context_with((sheaf_context_options){.tolerated_failures = 1});
    sheaf_future *call =
        run_over(self, context,
                 "(x: {float32}@CLIENTS -> federated_sum(federated_map((a: float32, b: float32 -> "
                 "a * b), federated_zip(<x, federated_broadcast(federated_sum(x))>))))",
                 "held", 3);
    settle(self, 2, sheaf_fail(SHEAF_FAILED, "gone"), NULL);
    answer_backwards(self, call, 64);
    assert_gives(call, "2.25");
    assert_int_equal(self->asked, 5);
    finish(self);
}

/* The first shards are tiny, so the window opens wide, and the later ones overflow the budget. */
static void what_fits_a_budget_without_fetching_ahead_still_does(void **state) {
    (void)state;
    const char *program =
        "(x: {float32[?]}@CLIENTS -> federated_sum(federated_map((v: float32[?] -> sum(v)), x)))";
    for (size_t threads = 1; threads <= 2; threads++) {
        host *self = start(threads, 0, DEFAULT_STACK);
        SHEAF_SCOPED sheaf_context *enough =
            context_with((sheaf_context_options){.memory_budget = 1500000});
        SHEAF_SCOPED sheaf_context *small =
            context_with((sheaf_context_options){.memory_budget = 300000});
        assert_gives(run_over(self, enough, program, "now", 100), "0.0");
        assert_gives(run_over(self, enough, program, "quick", 100), "0.0");
        assert_fails_with(run_over(self, small, program, "now", 100), SHEAF_OVER_BUDGET, "budget");
        finish(self);
    }
}

/* The window leaves less than a shard of the budget. In some runs that is enough for a client's
 * result, but not for merging two. */
static void a_merge_gets_back_the_memory_of_the_window(void **state) {
    (void)state;
    const char *program =
        "(x: {float32[?]}@CLIENTS -> federated_map((t: float32[25000] -> sum(t)), federated_sum("
        "federated_map((v: float32[?] -> zeros(float32[25000]) + sum(v)), x))))";
    host *self = start(1, 0, DEFAULT_STACK);
    for (size_t budget = 2000000; budget < 2400000; budget += 25000) {
        SHEAF_SCOPED sheaf_context *context =
            context_with((sheaf_context_options){.memory_budget = budget});
        assert_gives(run_over(self, context, program, "now", 20), "0.0");
    }
    finish(self);
}

static void a_backend_hears_of_cancellation_a_deadline_and_shutdown(void **state) {
    (void)state;
    host *self = start(2, 0, DEFAULT_STACK);
    SHEAF_SCOPED sheaf_context *context = context_with((sheaf_context_options){0});
    sheaf_future *call = run_over(self, context, SUM, "held", MOST);
    await(self->asked == 64);
    sheaf_context_cancel(context);
    assert_fails_with(call, SHEAF_CANCELLED, "cancelled");
    await(self->cancelled == 64);
    assert_int_equal(self->asked, 64);
    finish(self);

    self = start(2, 0, DEFAULT_STACK);
    SHEAF_SCOPED sheaf_context *timed =
        context_with((sheaf_context_options){.timeout_milliseconds = 100});
    assert_fails_with(run_over(self, timed, SUM, "held", 10), SHEAF_DEADLINE_EXCEEDED, "");
    await(self->cancelled >= self->asked);
    finish(self);

    self = start(2, 2, DEFAULT_STACK);
    call = run_over(self, NULL, SUM, "blocked", MOST);
    await(self->blocked);
    finish(self);
    assert_fails_with(call, SHEAF_CANCELLED, "");
}

static void slow_tenants_leave_threads_for_others(void **state) {
    (void)state;
    host *self = start(2, 8, DEFAULT_STACK);
    SHEAF_SCOPED long *tenant = number(1);
    sheaf_future *calls[11];
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++) {
        bool is_other = i == SHEAF_COUNT(calls) - 1;
        if (is_other) {
            await(self->blocked == 4);
            assert_gives(run_over(self, NULL, SUM, "quick", 2), "1.5");
            assert_int_equal(self->blocked, 4);
        }
        SHEAF_SCOPED sheaf_context *context =
            context_with((sheaf_context_options){.state = is_other ? NULL : tenant});
        calls[i] = run_over(self, context, SUM, "blocked", 20);
    }
    await(self->blocked == 6);
    assert_gives(run_over(self, NULL, SUM, "quick", 2), "1.5");
    assert_int_equal(self->blocked, 6);
    self->is_open = true;
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        assert_gives(calls[i], "20.0");
    finish(self);
}

#define SUM_ROWS "(x: float32* -> sequence_sum(x))"

static void an_asynchronous_cursor_is_read_to_its_end_or_its_error(void **state) {
    (void)state;
    host *self = start(2, 0, DEFAULT_STACK);
    sheaf_future *call = start_program(self->stack, NULL, SUM_ROWS, "{'$data': 'rows:read'}");
    for (size_t i = 0; i < 2; i++) {
        await(self->asked == (int)i + 1);
        answer(self, i);
    }
    await(self->asked == 3);
    settle(self, 2, SHEAF_OK, NULL);
    assert_gives(call, "1.5");
    call = start_program(self->stack, NULL, SUM_ROWS, "{'$data': 'rows:read'}");
    settle(self, 3, sheaf_fail(SHEAF_UNAVAILABLE, "hung up"), NULL);
    assert_fails_with(call, SHEAF_UNAVAILABLE, "rows:read: hung up");
    call = start_program(self->stack, NULL, "(x: int32* -> x)", "{'$data': 'rows:read'}");
    answer(self, 4);
    assert_fails_with(call, SHEAF_INVALID, "int32");
    assert_int_equal(self->cancelled, 0);
    assert_error(run_program(self->stack, SUM_ROWS, "{'$data': 'rows:read,next'}", NULL),
                 SHEAF_INVALID, "one of `next` and `read`");
    finish(self);
}

static void a_cursor_is_cancelled_when_its_reader_leaves(void **state) {
    (void)state;
    const char *arguments[] = {"{'$data': 'rows:read'}", "{'$data': 'rows:next'}"};
    for (size_t i = 0; i < SHEAF_COUNT(arguments); i++) {
        host *self = start(2, 0, DEFAULT_STACK);
        SHEAF_SCOPED sheaf_context *context = context_with((sheaf_context_options){0});
        sheaf_future *call = start_program(self->stack, context, SUM_ROWS, arguments[i]);
        await(self->asked || self->blocked);
        sheaf_context_cancel(context);
        assert_fails_with(call, SHEAF_CANCELLED, "cancelled");
        await(!self->cursors);
        assert_int_equal(self->cancelled, 1);
        finish(self);
    }
}

#define SUM_EACH(body)                                                                             \
    "(x: {float32*}@CLIENTS -> federated_sum(federated_map((s: float32* -> " body "), x)))"

static void cursors_open_ahead_up_to_the_concurrency_of_each_tenant(void **state) {
    (void)state;
    host *self = start(1, 0, WITH_CONCURRENCY(8));
    SHEAF_SCOPED sheaf_context *context = context_with((sheaf_context_options){0});
    sheaf_future *calls[3];
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        calls[i] = run_over(self, context, SUM_EACH("sequence_sum(s)"), "rows:read", 50);
    await(self->cursors >= 8 + 3);
    uv_sleep(20);
    assert_int_equal(self->cursors, 8 + 3); /* each call also has one that is being read */
    SHEAF_SCOPED sheaf_context *other = context_with((sheaf_context_options){0});
    sheaf_future *others = run_over(self, other, SUM_EACH("sequence_sum(s)"), "rows:read", 50);
    await(self->cursors == 8 + 3 + 8 + 1);
    sheaf_context_cancel(other);
    assert_fails_with(others, SHEAF_CANCELLED, "cancelled");
    sheaf_context_cancel(context);
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++)
        assert_fails_with(calls[i], SHEAF_CANCELLED, "cancelled");
    await(!self->cursors);
    finish(self);
}

static void a_stream_that_was_opened_ahead_is_read_whole_twice_or_never(void **state) {
    (void)state;
    host *self = start(2, 0, DEFAULT_STACK);
    assert_gives(run_over(self, NULL, SUM_EACH("sequence_sum(s)"), "ones", 300), "44850.0");
    assert_gives(run_over(self, NULL,
                          SUM_EACH("sequence_sum(sequence_take(s, 1)) + sequence_sum(s)"), "ones",
                          300),
                 "45149.0");
    assert_gives(run_over(self, NULL, SUM_EACH("sequence_sum(sequence_take(s, 0))"), "ones", 300),
                 "0.0");
    await(!self->cursors);
    finish(self);
}

static void a_cursor_that_was_refused_ahead_is_opened_again(void **state) {
    (void)state;
    host *self = start(1, 0, DEFAULT_STACK);
    sheaf_future *call = run_over(self, NULL, SUM_EACH("sequence_sum(s)"), "rows:read", 2);
    await(self->asked == 2);
    settle(self, 1, sheaf_fail(SHEAF_UNAVAILABLE, "too many connections"), NULL);
    settle(self, 0, SHEAF_OK, NULL);
    answer(self, 2);
    settle(self, 3, SHEAF_OK, NULL);
    assert_gives(call, "0.33333334");
    finish(self);
}

static void a_call_leaves_nothing_queued_behind_a_stalled_one(void **state) {
    (void)state;
    host *self = start(1, 0, WITH_CONCURRENCY(2)), other = {.cursors = 1};
    SHEAF_SCOPED sheaf_context *slow = context_with((sheaf_context_options){0});
    sheaf_future *stalled = run_over(self, slow, SUM_EACH("sequence_sum(s)"), "rows:read", 50);
    await(self->cursors == 2 + 1);
    host **tenant = box_of(&other, close_cursor);
    sheaf_context *context = context_with((sheaf_context_options){.state = tenant});
    assert_gives(run_over(self, context, SUM_EACH("sequence_sum(s)"), "ones", 20), "190.0");
    sheaf_release(context);
    sheaf_release(tenant);
    await(!other.cursors); /* the tenant is freed, so nothing holds its context */
    sheaf_context_cancel(slow);
    assert_fails_with(stalled, SHEAF_CANCELLED, "cancelled");
    finish(self);
}

static sheaf_status fetch_a_few(void *self) {
    sheaf_context_options options = {sizeof options, .memory_budget = 1 << 24};
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY(sheaf_context_create(&options, &context));
    SHEAF_TRY(sheaf_future_wait(run_over(self, context, SUM, "quick", 4), NULL));
    return sheaf_future_wait(run_over(self, context, SUM_EACH("sequence_sum(s)"), "ones", 4), NULL);
}

static void fetching_survives_exhaustion(void **state) {
    (void)state;
    host *self = start(1, 0, WITH_CONCURRENCY(2));
    assert_survives_exhaustion(fetch_a_few, self);
    finish(self);
}

static void bad_options_are_refused(void **state) {
    (void)state;
    sheaf_runtime *runtime;
    sheaf_runtime_options options = {sizeof options, .io_threads = SIZE_MAX};
    assert_error(sheaf_runtime_create(&options, &runtime), SHEAF_INVALID, "I/O threads");
    runtime = runtime_with(1);
    sheaf_executor *stack;
    assert_error(create_stack(runtime, WITH_CONCURRENCY(0), &stack), SHEAF_INVALID, "concurrency");
    sheaf_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fetches_fill_the_concurrency_and_change_no_bits),
        cmocka_unit_test(the_window_does_not_run_away_from_a_slow_client),
        cmocka_unit_test(the_first_client_to_fail_is_reported_and_the_rest_are_abandoned),
        cmocka_unit_test(a_failed_fetch_is_tolerated_and_not_repeated),
        cmocka_unit_test(what_fits_a_budget_without_fetching_ahead_still_does),
        cmocka_unit_test(a_merge_gets_back_the_memory_of_the_window),
        cmocka_unit_test(a_backend_hears_of_cancellation_a_deadline_and_shutdown),
        cmocka_unit_test(slow_tenants_leave_threads_for_others),
        cmocka_unit_test(an_asynchronous_cursor_is_read_to_its_end_or_its_error),
        cmocka_unit_test(a_cursor_is_cancelled_when_its_reader_leaves),
        cmocka_unit_test(cursors_open_ahead_up_to_the_concurrency_of_each_tenant),
        cmocka_unit_test(a_stream_that_was_opened_ahead_is_read_whole_twice_or_never),
        cmocka_unit_test(a_cursor_that_was_refused_ahead_is_opened_again),
        cmocka_unit_test(a_call_leaves_nothing_queued_behind_a_stalled_one),
        cmocka_unit_test(fetching_survives_exhaustion),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
