/* A server and its callers inside one process, over loopback. */
#include <stdio.h>
#include <unistd.h>

#include "sheaf/remote.h"
#include "tests/support/futures.h"
#include "tests/support/stacks.h"

typedef struct pair {
    sheaf_runtime *near, *far;
    sheaf_executor *served, *stack;
    sheaf_server *server;
    char address[64];
    atomic_bool is_stalled, may_go_on;
} pair;

/* Holds the worker's only lane, as a kernel that never yields would. */
static sheaf_future *stall(void *host, const sheaf_fetch *fetch) {
    (void)fetch;
    pair *self = host;
    for (self->is_stalled = true; !self->may_go_on;)
        usleep(1000);
    sheaf_value *seven = NULL;
    sheaf_status status = sheaf_value_tensor(SHEAF_INT32, 0, NULL, &(int32_t){7}, &seven);
    return sheaf_future_of(status, seven);
}

static void serve(pair *self, const char *address) {
    sheaf_server_options options = {.size = sizeof options, .address = address};
    assert_ok(sheaf_server_start(self->served, &options, &self->server));
}

static int set_up(void **state) {
    pair *self = *state = sheaf_allocate(1, sizeof *self);
    self->near = runtime_with(2);
    self->far = runtime_with(1);
    assert_ok(sheaf_runtime_add_remote(self->near));
    assert_ok(sheaf_runtime_add_backend(
        self->far, &(sheaf_backend_definition){sizeof(sheaf_backend_definition), "stall", self,
                                               .fetch = stall}));
    self->served = stack_of(self->far, DEFAULT_STACK);
    serve(self, "127.0.0.1:0");
    snprintf(self->address, sizeof self->address, "%s", sheaf_server_address(self->server));
    char config[200];
    snprintf(config, sizeof config,
             "{'stack': [{'executor': 'remote', 'address': '%s', 'keepalive_seconds': 1}]}",
             self->address);
    self->stack = stack_of(self->near, config);
    return 0;
}

/* Runtimes go first: what they ran must be safe to release afterwards. */
static int tear_down(void **state) {
    pair *self = *state;
    self->may_go_on = true;
    sheaf_runtime_destroy(self->near);
    sheaf_runtime_destroy(self->far);
    sheaf_release(self->server);
    sheaf_release(self->served);
    sheaf_release(self->stack);
    sheaf_free(self);
    return 0;
}

static sheaf_future *stalled_call(pair *self) {
    sheaf_future *result = start_program(self->stack, NULL, "data(\"stall:\", int32)", NULL);
    while (!self->is_stalled)
        usleep(1000);
    return result;
}

/* Had the caller given up and come back, the drain would have left it nobody to ask. */
static void test_a_busy_worker_is_not_taken_for_dead(void **state) {
    pair *self = *state;
    sheaf_future *result = stalled_call(self), *drained = sheaf_server_drain(self->server);
    usleep(1600 * 1000);
    assert_false(sheaf_future_is_settled(drained));
    self->may_go_on = true;
    assert_gives(result, "7");
    assert_ok(sheaf_future_wait(drained, NULL));
}

static void test_calls_wait_for_a_server_that_restarts(void **state) {
    pair *self = *state;
    for (int i = 0; i < 3; i++) {
        assert_runs(self->stack, "(x: int32 -> 2 * x)", "1", "2");
        assert_ok(sheaf_future_wait(sheaf_server_drain(self->server), NULL));
        sheaf_release(self->server);
        sheaf_future *waiting = start_program(self->stack, NULL, "(x: int32 -> 2 * x)", "4");
        serve(self, self->address);
        assert_gives(waiting, "8");
    }
}

static void test_more_calls_than_streams(void **state) {
    pair *self = *state;
    sheaf_future *results[1500] = {stalled_call(self)};
    for (size_t i = 1; i < SHEAF_COUNT(results); i++)
        results[i] = start_program(self->stack, NULL, "(x: int32 -> x + 1)", "6");
    self->may_go_on = true;
    for (size_t i = 0; i < SHEAF_COUNT(results); i++)
        assert_gives(results[i], "7");
}

static void test_a_deadline_ends_the_wait_for_a_connection(void **state) {
    pair *self = *state;
    assert_ok(sheaf_future_wait(sheaf_server_drain(self->server), NULL));
    sheaf_context *context;
    sheaf_context_options brief = {.size = sizeof brief, .timeout_milliseconds = 30};
    assert_ok(sheaf_context_create(&brief, &context));
    assert_fails_with(start_program(self->stack, context, "1", NULL), SHEAF_DEADLINE_EXCEEDED,
                      "deadline");
    sheaf_release(context);
}

static void test_destroying_the_runtime_cancels_its_calls(void **state) {
    pair *self = *state;
    sheaf_future *result = stalled_call(self);
    sheaf_runtime_destroy(self->near);
    self->near = NULL;
    assert_fails_with(result, SHEAF_CANCELLED, "shut down");
    assert_fails_with(start_program(self->stack, NULL, "1", NULL), SHEAF_CANCELLED, "shut down");
}

static sheaf_status start_and_stop(void *served) {
    sheaf_server *server;
    sheaf_server_options options = {.size = sizeof options, .address = "127.0.0.1:0"};
    SHEAF_TRY(sheaf_server_start(served, &options, &server));
    sheaf_status status = sheaf_future_wait(sheaf_server_drain(server), NULL);
    sheaf_release(server);
    return status;
}

static void test_bad_options_and_no_memory(void **state) {
    pair *self = *state;
    sheaf_server *server;
    sheaf_server_options huge = {sizeof huge, "127.0.0.1:0", .max_message_bytes = (size_t)1 << 31};
    assert_error(sheaf_server_start(self->served, NULL, &server), SHEAF_INVALID, "HOST:PORT");
    assert_error(sheaf_server_start(self->served, &huge, &server), SHEAF_INVALID, "2147483647");
    assert_survives_exhaustion(start_and_stop, self->served);
}

static sheaf_status call_through(void *stack) {
    return sheaf_future_wait(start_program(stack, NULL, "(x: int32 -> x)", "1"), NULL);
}

/* gRPC has one status for a lack of memory and for a limit, and it is read as the limit. */
static sheaf_status call_short_of_memory(void *stack) {
    sheaf_status status = call_through(stack);
    if (sheaf_status_code(status) != SHEAF_OVER_BUDGET)
        return status;
    sheaf_release(status);
    return sheaf_no_memory();
}

static void test_calls_without_memory(void **state) {
    pair *self = *state;
    assert_ok(call_through(self->stack));
    assert_survives_exhaustion(call_short_of_memory, self->stack);
}

#define SERVED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVED(test_a_busy_worker_is_not_taken_for_dead),
        SERVED(test_calls_wait_for_a_server_that_restarts),
        SERVED(test_more_calls_than_streams),
        SERVED(test_a_deadline_ends_the_wait_for_a_connection),
        SERVED(test_destroying_the_runtime_cancels_its_calls),
        SERVED(test_bad_options_and_no_memory),
        SERVED(test_calls_without_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
