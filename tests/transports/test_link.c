/* The remote executor and a worker, joined by a link that the tests can watch and disturb. */
#include <sched.h>
#include <string.h>

#include "executors/data/replicas.h"
#include "executors/runtime/runtime.h"
#include "importers/tff/convert.h"
#include "tests/support/futures.h"
#include "tests/support/programs.h"
#include "tests/support/stacks.h"
#include "tests/support/tracing.h"
#include "transports/service/protocol.h"
#include "transports/service/worker.h"
#include "transports/service/worker.pb-c.h"

#define ENDLESS                                                                                    \
    "iterate(100000000, 1.0, (x: float32, i: int32 -> iterate(100000000, x, (y: float32, j: "      \
    "int32 -> sqrt(y)))))"

static struct {
    sheaf_object_header header;
    sheaf_link link;
    sheaf_runtime *near, *far;
    sheaf_executor *stack;
    sheaf_worker *worker;

    pthread_mutex_t lock; /* for the next three */
    sheaf_caller *caller;
    sheaf_future *gate; /* if set, replies wait for it */
    sheaf_value *forged_result;
    atomic_size_t requests, calls, bytes;
} wire = {.lock = PTHREAD_MUTEX_INITIALIZER};

static sheaf_future *pass_on(void *reply, void *unused) {
    (void)unused;
    return sheaf_retain(reply);
}

static sheaf_future *forge_reply(void) {
    sheaf_arena arena = {0};
    Sheaf__Reply reply = SHEAF__REPLY__INIT;
    sheaf_bytes *bytes = NULL;
    sheaf_status status = sheaf_value_to_proto(&arena, wire.forged_result, &reply.result);
    if (!status)
        status = sheaf_message_write(&reply.base, 0, &bytes);
    sheaf_arena_clear(&arena);
    return sheaf_future_of(status, bytes);
}

static sheaf_future *deliver(const sheaf_bytes *bytes) {
    Sheaf__Request *request;
    SHEAF_TRY_ASYNC(
        sheaf_message_read(&sheaf__request__descriptor, bytes->data, bytes->size, &request));
    bool is_call = request->call;
    sheaf_release(request);
    wire.requests++;
    wire.calls += is_call;
    wire.bytes += bytes->size;
    if (is_call && wire.forged_result)
        return forge_reply();
    sheaf_future *reply = sheaf_caller_answer(wire.caller, bytes);
    if (!wire.gate)
        return reply;
    sheaf_future *held = sheaf_future_then(sheaf_retain(wire.gate), NULL, pass_on, reply);
    sheaf_release(reply);
    return held;
}

static sheaf_future *ask(sheaf_link *link, const sheaf_bytes *request,
                         const sheaf_context *context) {
    (void)link, (void)context;
    pthread_mutex_lock(&wire.lock);
    sheaf_future *reply = deliver(request);
    pthread_mutex_unlock(&wire.lock);
    return reply;
}

static sheaf_status configure(sheaf_executor *executor,
                              const sheaf_executor_config *executor_config) {
    (void)executor_config;
    return sheaf_remote_attach(executor, &wire.link);
}

#define LOCKED(statement)                                                                          \
    (pthread_mutex_lock(&wire.lock), (void)(statement), pthread_mutex_unlock(&wire.lock))

/* As after a new connection, the worker holds nothing. */
static void restart(void) {
    sheaf_caller *fresh, *old = wire.caller;
    assert_ok(sheaf_caller_create(wire.worker, &fresh));
    LOCKED(wire.caller = fresh);
    if (old)
        sheaf_caller_disconnect(old);
    sheaf_release(old);
}

static int set_up(void **state) {
    (void)state;
    static const sheaf_executor_class wired = {"wired", .configure = configure,
                                               SHEAF_REMOTE_METHODS};
    wire.link = (sheaf_link){.name = "the wire", .ask = ask};
    wire.requests = wire.calls = wire.bytes = 0;
    wire.near = runtime_with(1);
    wire.far = runtime_with(1);
    sheaf_executor *served = stack_of(wire.far, DEFAULT_STACK);
    assert_ok(sheaf_worker_create(
        served,
        &(sheaf_server_options){.size = sizeof(sheaf_server_options), .max_loop_steps = SIZE_MAX},
        &wire.worker));
    sheaf_release(served);
    restart();
    assert_ok(sheaf_runtime_add_class(wire.near, &wired));
    wire.stack = stack_of(wire.near, "{'stack': ['wired']}");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sheaf_release(wire.stack);
    sheaf_runtime_destroy(wire.far);
    sheaf_runtime_destroy(wire.near);
    sheaf_release(wire.caller);
    sheaf_release(wire.worker);
    sheaf_release(wire.gate);
    wire.caller = NULL;
    wire.gate = NULL;
    return 0;
}

/* Takes `value`. */
static sheaf_handle *embedded(sheaf_value *value) {
    sheaf_handle *handle;
    assert_ok(sheaf_executor_create_value(wire.stack, NULL, value, NULL, &handle));
    sheaf_release(value);
    return handle;
}

static sheaf_handle *function_of(const char *text) {
    sheaf_computation *program = parsed(text);
    sheaf_value *function;
    assert_ok(sheaf_value_function(program, &function));
    sheaf_release(program);
    return embedded(function);
}

/* Takes `argument`. */
static sheaf_handle *called(const sheaf_handle *function, sheaf_handle *argument) {
    sheaf_handle *result;
    assert_ok(sheaf_executor_create_call(wire.stack, NULL, function, argument, &result));
    sheaf_release(argument);
    return result;
}

/* Takes `handle`. */
static sheaf_future *computed(sheaf_handle *handle) {
    sheaf_future *value = sheaf_executor_compute(wire.stack, NULL, handle);
    sheaf_release(handle);
    return value;
}

static uint64_t calls_in_progress(void) {
    sheaf_counters counters = {.size = sizeof counters};
    sheaf_runtime_counters(wire.far, &counters);
    return counters.calls_in_progress;
}

static void test_a_chain_of_calls_waits_for_no_reply(void **state) {
    (void)state;
    sheaf_promise *gate = new_promise();
    LOCKED(wire.gate = sheaf_promise_future(gate));
    sheaf_handle *next = function_of("(x: int32 -> x + 1)");
    sheaf_handle *total = embedded(tensor_of(SHEAF_INT32, "0"));
    for (int i = 0; i < 50; i++)
        total = called(next, total);
    while (wire.calls < 50)
        sched_yield();
    keep_promise(gate, 0);
    assert_gives(computed(total), "50");
    assert_int_equal(wire.calls, 50);
    sheaf_release(next);
}

static void test_a_program_is_sent_once_and_again_after_a_restart(void **state) {
    (void)state;
    sheaf_handle *twice = function_of("(x: int32 -> 2 * x)");
    for (int life = 0; life < 2; life++, restart()) {
        wire.bytes = 0;
        assert_gives(computed(called(twice, embedded(tensor_of(SHEAF_INT32, "1")))), "2");
        size_t first = atomic_exchange(&wire.bytes, 0);
        assert_gives(computed(called(twice, embedded(tensor_of(SHEAF_INT32, "2")))), "4");
        assert_in_range(wire.bytes, 1, first / 4);
    }
    sheaf_release(twice);
}

static void test_after_a_restart_only_what_stayed_behind_is_lost(void **state) {
    (void)state;
    sheaf_handle *both = function_of("(x: {int32}@CLIENTS -> <federated_sum(x), x>)");
    sheaf_handle *twice = function_of("(x: int32@SERVER -> federated_map((x: int32 -> 2 * x), x))");
    sheaf_handle *result =
        called(both, embedded(value_of(parsed_type("{int32}@CLIENTS"), "[1, 2]")));
    assert_gives(computed(sheaf_retain(result)), "[3, [1, 2]]");
    sheaf_handle *total, *members;
    assert_ok(sheaf_executor_create_selection(wire.stack, NULL, result, 0, &total));
    assert_ok(sheaf_executor_create_selection(wire.stack, NULL, result, 1, &members));
    restart();
    assert_gives(computed(called(twice, called(twice, total))), "12");
    assert_fails_with(computed(members), SHEAF_UNAVAILABLE, "the wire: the worker no longer holds");
    sheaf_release(result);
    sheaf_release(twice);
    sheaf_release(both);
}

static void test_functions_as_results_and_arguments(void **state) {
    (void)state;
    sheaf_handle *adder = function_of("(n: int32 -> (x: int32 -> x + n))");
    sheaf_handle *at_one = function_of("(f: (int32 -> int32) -> f(1))");
    sheaf_handle *add_five = called(adder, embedded(tensor_of(SHEAF_INT32, "5")));
    assert_gives(computed(called(at_one, sheaf_retain(add_five))), "6");
    sheaf_value *closure;
    assert_ok(sheaf_future_wait(computed(add_five), &closure));
    restart();
    assert_gives(computed(called(at_one, embedded(closure))), "6");
    sheaf_release(at_one);
    sheaf_release(adder);
}

static void test_cancelling_stops_the_workers_work(void **state) {
    (void)state;
    sheaf_context *context;
    assert_ok(sheaf_context_create(NULL, &context));
    sheaf_future *endless = start_program(wire.stack, context, ENDLESS, NULL);
    while (!calls_in_progress())
        sched_yield();
    sheaf_context_cancel(context);
    assert_fails_with(endless, SHEAF_CANCELLED, "cancelled");
    while (calls_in_progress())
        sched_yield();
    sheaf_release(context);

    sheaf_context_options brief = {.size = sizeof brief, .timeout_milliseconds = 20};
    assert_ok(sheaf_context_create(&brief, &context));
    assert_fails_with(start_program(wire.stack, context, ENDLESS, NULL), SHEAF_DEADLINE_EXCEEDED,
                      "deadline");
    sheaf_release(context);
}

static void test_tolerated_failures_come_back(void **state) {
    (void)state;
    sheaf_executor *tree = stack_of(wire.near, "{'stack': ['resolving', {'executor': 'composing', "
                                               "'children': [['wired']]}, " LOCAL_ENTRIES "]}");
    const char *two_passes = "(x: {int32}@CLIENTS -> let total = federated_sum(x) in <total, "
                             "federated_sum(federated_broadcast(total))>)";
    sheaf_executor *stacks[] = {wire.stack, tree};
    for (size_t i = 0; i < SHEAF_COUNT(stacks); i++) {
        sheaf_context *context;
        assert_ok(sheaf_context_create(
            &(sheaf_context_options){sizeof(sheaf_context_options), .tolerated_failures = 1},
            &context));
        assert_gives(start_program(stacks[i], context, two_passes, "[1, {'$data': 'no:such'}, 4]"),
                     "[5, 10]");
        size_t client;
        sheaf_status error;
        assert_true(sheaf_context_failure(context, 0, &client, &error));
        assert_int_equal(client, 1);
        assert_error(sheaf_retain(error), SHEAF_INVALID, "the wire: no:such");
        assert_false(sheaf_context_failure(context, 1, &client, &error));
        sheaf_release(context);
    }
    sheaf_release(tree);
}

/* Takes `value`. */
static void publish(sheaf_runtime *runtime, const char *name, sheaf_value *value) {
    assert_ok(sheaf_runtime_publish(runtime, name, value));
    sheaf_release(value);
}

static void test_memory_is_the_callers_own(void **state) {
    (void)state;
    publish(wire.far, "x", tensor_of(SHEAF_INT32, "666"));
    publish(wire.near, "x", tensor_of(SHEAF_INT32, "1"));
    assert_runs(wire.stack, "(x: {int32}@CLIENTS -> federated_sum(x))",
                "[{'$data': 'memory:x'}, 2]", "3");
    const char *const programs[] = {
        "data(\"memory:x\", int32)",
        "federated_eval_at_server(( -> data(\"memory:x\", int32)))",
    };
    for (size_t i = 0; i < SHEAF_COUNT(programs); i++)
        assert_fails_with(start_program(wire.stack, NULL, programs[i], NULL), SHEAF_INVALID,
                          "not open to its callers");
}

static void test_a_replica_does_not_bypass_a_contexts_schemes(void **state) {
    (void)state;
    assert_ok(sheaf_runtime_publish_replica(wire.near, "rows", "file:rows-"));
    sheaf_context_options options = {
        .size = sizeof options, .scheme_count = 1, .schemes = (const char *[]){"file"}};
    sheaf_context *context;
    assert_ok(sheaf_context_create(&options, &context));
    assert_fails_with(
        start_program(wire.stack, context, "(x: int32 -> x)", "{'$data': 'memory:rows/0'}"),
        SHEAF_INVALID, "only URIs that start with file:");
    assert_int_equal(wire.calls, 0);
    sheaf_release(context);
}

static void test_a_programs_constants_go_with_its_caller(void **state) {
    (void)state;
    assert_runs(wire.stack, "(x: int32 -> sum(x * const(int32[3], [1, 2, 3])))", "2", "12");
    assert_true(wire.worker->account->values > 0);
    for (; wire.worker->account->values; sched_yield())
        restart(); /* an eviction may come just too early, and then the next one does it */
}

static void assert_request_refused(const Sheaf__Request *request, const char *part) {
    sheaf_bytes *sent, *received;
    Sheaf__Reply *reply;
    assert_ok(sheaf_message_write(&request->base, 0, &sent));
    assert_ok(sheaf_future_wait(sheaf_caller_answer(wire.caller, sent), &received));
    assert_ok(
        sheaf_message_read(&sheaf__reply__descriptor, received->data, received->size, &reply));
    assert_that(reply->failure && strstr(reply->failure->message, part));
    assert_int_equal(reply->revision, SHEAF_PROTOCOL_REVISION);
    sheaf_release(reply);
    sheaf_release(received);
    sheaf_release(sent);
}

/* Asks for `argument` back, as no remote executor would. */
static void assert_refused(Sheaf__Item *argument, const char *part) {
    Sheaf__Request request = SHEAF__REQUEST__INIT;
    request.call = 1;
    request.whole = true;
    request.terms = &(Sheaf__Terms)SHEAF__TERMS__INIT;
    request.argument = argument;
    assert_request_refused(&request, part);
}

static void test_a_caller_that_needs_a_later_worker_is_told(void **state) {
    (void)state;
    Sheaf__Request request = SHEAF__REQUEST__INIT;
    request.revision = SHEAF_PROTOCOL_REVISION + 1;
    assert_request_refused(&request, "upgrade the worker");
}

static void test_uris_stand_for_all_elements_and_are_charged_in_full(void **state) {
    (void)state;
    sheaf_arena arena = {0};
    Sheaf__Item list = SHEAF__ITEM__INIT, first = SHEAF__ITEM__INIT;
    sheaf_type *element = parsed_type("int32");
    assert_ok(sheaf_arena_hold(&arena, element));
    assert_ok(sheaf_type_to_proto(&arena, element, &list.sequence));
    list.kind_case = SHEAF__ITEM__KIND_SEQUENCE;
    char uri[1001] = {0}, *ends[1000];
    list.uri_start = memset(uri, 'x', sizeof uri - 1);
    for (size_t i = 0; i < SHEAF_COUNT(ends); i++)
        ends[i] = "";
    list.n_uri_ends = SHEAF_COUNT(ends);
    list.uri_ends = ends;
    list.items = (Sheaf__Item *[]){&first};
    list.n_items = 1;
    assert_refused(&list, "can only stand for all");
    list.n_items = 0;
    wire.worker->account->limit = 500000;
    assert_refused(&list, "budget is 500000");
    sheaf_arena_clear(&arena);
}

/* Takes `value`. */
static Sheaf__Item item_of(sheaf_arena *arena, sheaf_value *value) {
    Sheaf__Item item = SHEAF__ITEM__INIT;
    item.kind_case = SHEAF__ITEM__KIND_VALUE;
    assert_ok(sheaf_value_to_proto(arena, value, &item.value));
    sheaf_release(value);
    return item;
}

static void test_forged_requests(void **state) {
    (void)state;
    sheaf_arena arena = {0};
    publish(wire.far, "x", tensor_of(SHEAF_INT32, "666"));
    Sheaf__Item item = item_of(&arena, value_of(parsed_type("int32"), "{\"$data\": \"memory:x\"}"));
    assert_refused(&item, "not open to its callers");
    item = item_of(&arena, value_of(parsed_type("int32"), "{\"$data\": \"file:x.json\"}"));
    item.keep_as = 7;
    assert_refused(&item, "can be kept");
    assert_refused(&(Sheaf__Item)SHEAF__ITEM__INIT, "no kind");

    Sheaf__Item column = item_of(&arena, tensor_of(SHEAF_INT32, "[[1, 2], [3, 4], [5, 6]]"));
    const struct {
        const char *element;
        uint64_t rows, batch;
    } tables[] = {{"int32[2]", 4, 0},
                  {"int32[9]", 3, 0},
                  {"int64[2]", 3, 0},
                  {"int32[2,2]", 3, 2},
                  {"int32*", 3, 0}};
    for (size_t i = 0; i < SHEAF_COUNT(tables); i++) {
        Sheaf__Item__Table table = SHEAF__ITEM__TABLE__INIT;
        sheaf_type *element = parsed_type(tables[i].element);
        assert_ok(sheaf_arena_hold(&arena, element));
        assert_ok(sheaf_type_to_proto(&arena, element, &table.element));
        table.rows = tables[i].rows;
        table.batch = tables[i].batch;
        item = (Sheaf__Item)SHEAF__ITEM__INIT;
        item.kind_case = SHEAF__ITEM__KIND_TABLE;
        item.table = &table;
        item.n_items = 1;
        item.items = (Sheaf__Item *[]){&column};
        assert_refused(&item, "do not fit");
    }
    sheaf_arena_clear(&arena);
}

static void test_forged_results(void **state) {
    (void)state;
    const char *const forgeries[][3] = {
        {"<int32>", "[{\"$data\": \"file:secret.json\"}]", "refers to data"},
        {"<float32>", "[1]", "expected int32"},
        {"int32", "1", "lacks the leaves"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(forgeries); i++) {
        sheaf_value *forged = value_of(parsed_type(forgeries[i][0]), forgeries[i][1]);
        LOCKED(wire.forged_result = forged);
        assert_fails_with(start_program(wire.stack, NULL, "1 + 1", NULL), SHEAF_FAILED,
                          forgeries[i][2]);
        LOCKED(wire.forged_result = NULL);
        sheaf_release(forged);
    }
}

static sheaf_future *count_held(void *caller, void *unused) {
    (void)unused;
    return sheaf_future_of(SHEAF_OK, number((long)((sheaf_caller *)caller)->held));
}

static long values_held(void) {
    long *held;
    assert_ok(
        sheaf_future_wait(sheaf_actor_run(wire.caller->actor, count_held, wire.caller), &held));
    long count = *held;
    sheaf_release(held);
    return count;
}

static void test_the_worker_holds_a_bounded_amount(void **state) {
    (void)state;
    sheaf_handle *total = function_of("(x: float32[?] -> sum(x))");
    for (int64_t round = 0; round < 300; round++) {
        sheaf_value *fresh;
        assert_ok(sheaf_value_tensor(SHEAF_FLOAT32, 1, (int64_t[]){1000 + round}, NULL, &fresh));
        assert_ok(sheaf_future_wait(computed(called(total, embedded(fresh))), NULL));
    }
    assert_in_range(values_held(), 1, 6);
    assert_in_range(wire.worker->account->bytes, 1, sizeof(float) * 1300 * 8);
    assert_in_range(wire.requests, 300, 2 * 300 - 1); /* forgetting rides with the calls */
    sheaf_release(total);
}

static void test_the_worker_forgets_a_result_though_no_call_follows(void **state) {
    (void)state;
    assert_runs(wire.stack, "(x: int32 -> x + 1)", "1", "2");
    while (values_held() > 1) /* the program stays */
        sched_yield();
    assert_int_equal(wire.requests, 2);
}

static sheaf_status call_through(void *state) {
    sheaf_handle *const *parts = state;
    sheaf_handle *result;
    SHEAF_TRY(sheaf_executor_create_call(wire.stack, NULL, parts[0], parts[1], &result));
    return sheaf_future_wait(computed(result), NULL);
}

static void test_running_out_of_memory(void **state) {
    (void)state;
    sheaf_handle *parts[] = {
        function_of("(x: <a=int32, b=int32*> -> <x.b, x.a>)"),
        embedded(value_of(parsed_type("<a=int32,b=int32*>"), "[1, [2, 3]]")),
    };
    assert_ok(call_through(parts));
    assert_survives_exhaustion(call_through, parts);
    sheaf_release(parts[0]);
    sheaf_release(parts[1]);
}

#define WIRED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WIRED(test_a_chain_of_calls_waits_for_no_reply),
        WIRED(test_a_program_is_sent_once_and_again_after_a_restart),
        WIRED(test_after_a_restart_only_what_stayed_behind_is_lost),
        WIRED(test_functions_as_results_and_arguments),
        WIRED(test_cancelling_stops_the_workers_work),
        WIRED(test_tolerated_failures_come_back),
        WIRED(test_memory_is_the_callers_own),
        WIRED(test_a_replica_does_not_bypass_a_contexts_schemes),
        WIRED(test_a_programs_constants_go_with_its_caller),
        WIRED(test_forged_requests),
        WIRED(test_a_caller_that_needs_a_later_worker_is_told),
        WIRED(test_uris_stand_for_all_elements_and_are_charged_in_full),
        WIRED(test_forged_results),
        WIRED(test_the_worker_holds_a_bounded_amount),
        WIRED(test_the_worker_forgets_a_result_though_no_call_follows),
        WIRED(test_running_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
