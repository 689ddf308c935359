/* A server and its callers inside one process, over loopback. */
#include <stdio.h>
#include <string.h>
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

static void assert_withheld(sheaf_status error) {
    assert_non_null(strstr(sheaf_status_message(error), "in its log"));
    assert_null(strstr(sheaf_status_message(error), "index 7"));
}

#define PICK "(x: {int32}@CLIENTS -> federated_map((i: int32 -> gather([1, 2], i)), x))"

static void test_a_tolerated_failure_does_not_quote_the_data(void **state) {
    pair *self = *state;
    self->may_go_on = true;
    sheaf_context *context;
    sheaf_context_options tolerant = {.size = sizeof tolerant, .tolerated_failures = 1};
    assert_ok(sheaf_context_create(&tolerant, &context));
    assert_gives(start_program(self->stack, context, PICK, "[1, {'$data': 'stall:'}]"), "[2, 0]");
    size_t client;
    sheaf_status error;
    assert_true(sheaf_context_failure(context, 0, &client, &error));
    assert_withheld(error);
    sheaf_release(context);
    assert_fails_with(start_program(self->stack, NULL, PICK, "[7]"), SHEAF_FAILED, "index 7");
}

static sheaf_handle *call_text(sheaf_executor *stack, const char *text, sheaf_handle *argument) {
    sheaf_computation *program;
    sheaf_value *value;
    sheaf_handle *function, *result;
    assert_ok(sheaf_computation_from_text(text, &program));
    assert_ok(sheaf_value_function(program, &value));
    assert_ok(sheaf_executor_create_value(stack, NULL, value, NULL, &function));
    assert_ok(sheaf_executor_create_call(stack, NULL, function, argument, &result));
    sheaf_release(function);
    sheaf_release(value);
    sheaf_release(program);
    sheaf_release(argument);
    return result;
}

static void test_a_later_call_does_not_quote_what_an_earlier_one_read(void **state) {
    pair *self = *state;
    self->may_go_on = true;
    sheaf_handle *kept =
        call_text(self->stack, "sequence_range(data(\"stall:\", int32) + 1)", NULL);
    kept = call_text(self->stack, "(x: int32* -> sequence_reverse(x))", kept);
    kept = call_text(self->stack, "(x: int32* -> sequence_map((i: int32 -> gather([1, 2], i)), x))",
                     kept);
    sheaf_status error = sheaf_future_wait(sheaf_executor_compute(self->stack, NULL, kept), NULL);
    assert_withheld(error);
    sheaf_release(error);
    sheaf_release(kept);
}

static void test_the_default_stack_serves_no_file(void **state) {
    pair *self = *state;
    const char *program = "data(\"file:absent.json\", int32)";
    assert_fails_with(start_program(self->stack, NULL, program, NULL), SHEAF_INVALID, "--root");
    assert_fails_with(start_program(self->served, NULL, program, NULL), SHEAF_INVALID,
                      "no such file");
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
        SERVED(test_a_tolerated_failure_does_not_quote_the_data),
        SERVED(test_a_later_call_does_not_quote_what_an_earlier_one_read),
        SERVED(test_the_default_stack_serves_no_file),
        SERVED(test_bad_options_and_no_memory),
        SERVED(test_calls_without_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
