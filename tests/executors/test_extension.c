/* Executors, backends and buffers of the host's own, through the public API. */
#include <stdlib.h>
#include <string.h>

#include "actors/future.h"
#include "base/random.h"
#include "tests/support/stacks.h"

static sheaf_future *integer(int32_t number) {
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_value_tensor(SHEAF_INT32, 0, NULL, &number, &value);
    return sheaf_future_of(status, value);
}

static void add_backend(sheaf_runtime *runtime, const char *scheme, void *host,
                        sheaf_future *(*fetch)(void *, const sheaf_fetch *)) {
    sheaf_backend_definition backend = {
        .size = sizeof backend, .scheme = scheme, .user_data = host, .fetch = fetch};
    assert_ok(sheaf_runtime_add_backend(runtime, &backend));
}

enum {
    LEAVES = 40 /* more than there are lanes or I/O threads */
};

typedef struct gate {
    size_t asked;
    sheaf_promise *promises[LEAVES];
} gate;

static sheaf_future *answer_when_all_have_asked(void *host, const sheaf_fetch *fetch) {
    (void)fetch;
    gate *self = host;
    sheaf_status status = sheaf_promise_create(&self->promises[self->asked]);
    if (status)
        return sheaf_future_of(status, NULL);
    sheaf_future *answer = sheaf_promise_future(self->promises[self->asked++]);
    for (int32_t i = LEAVES; self->asked == LEAVES && i--;) {
        sheaf_value *value = NULL;
        status = sheaf_value_tensor(SHEAF_INT32, 0, NULL, &i, &value);
        sheaf_promise_settle(self->promises[i], status, value);
        sheaf_release(self->promises[i]);
    }
    return answer;
}

static void a_structs_leaves_are_all_requested_before_any_is_needed(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    gate all = {0};
    add_backend(runtime, "gate", &all, answer_when_all_have_asked);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    sheaf_type *type = scalar_type(SHEAF_INT32);
    sheaf_value *nested = struct_of(0), *leaf, *result = NULL, *flat;
    assert_ok(sheaf_value_data("gate:", type, &leaf));
    for (size_t i = 0; i < LEAVES; i++)
        nested = struct_of(2, "inner", nested, "leaf", sheaf_retain(leaf));
    sheaf_handle *handle;
    assert_ok(sheaf_executor_create_value(stack, NULL, nested, NULL, &handle));
    assert_ok(sheaf_future_wait(sheaf_executor_compute(stack, NULL, handle), &result));
    assert_ok(sheaf_value_flatten(result, &flat));
    for (size_t i = 0; i < LEAVES; i++)
        assert_int_equal(*(const int32_t *)sheaf_value_elements(sheaf_value_item(flat, i)), i);
    void *objects[] = {type, nested, leaf, result, flat, handle, stack};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
    sheaf_runtime_destroy(runtime);
}

/* `scan:N` streams N batches of 1,000 ones; with `scan:N!` the next one fails. */
typedef struct scans {
    atomic_long open, made, alive, most_alive;
    int64_t ones[1000];
} scans;

typedef struct scan {
    scans *all;
    long left;
    bool fails;
} scan;

static void close_scan(void *object) {
    ((scan *)object)->all->open--;
}

static sheaf_status open_scan(void *source, const sheaf_context *context, void **cursor) {
    (void)context;
    scan *self = *cursor = sheaf_object_create(sizeof *self, close_scan);
    if (!self)
        return sheaf_no_memory();
    *self = *(scan *)source;
    self->all->open++;
    return SHEAF_OK;
}

static void drop_batch(void *owner) {
    (*(scans **)owner)->alive--;
}

static sheaf_status next_batch(void *cursor, sheaf_value **element) {
    scan *self = cursor;
    scans *all = self->all;
    if (!self->left--)
        return self->fails ? sheaf_fail(SHEAF_FAILED, "the disk is on fire") : SHEAF_OK;
    scans **owner = sheaf_object_create(sizeof *owner, drop_batch);
    if (!owner)
        return sheaf_no_memory();
    *owner = all;
    all->made++;
    long alive = ++all->alive;
    all->most_alive = alive > all->most_alive ? alive : all->most_alive;
    sheaf_status status =
        sheaf_value_wrap(SHEAF_INT64, 1, (int64_t[]){1000}, all->ones, owner, element);
    sheaf_release(owner);
    return status;
}

static sheaf_future *fetch_scan(void *host, const sheaf_fetch *fetch) {
    scan *source = sheaf_object_create(sizeof *source, NULL);
    if (!source)
        return sheaf_future_of(sheaf_no_memory(), NULL);
    *source = (scan){host, strtol(fetch->path, NULL, 10), strchr(fetch->path, '!')};
    sheaf_value *sequence = NULL;
    sheaf_status status =
        sheaf_fetch_stream(fetch,
                           &(sheaf_stream_definition){sizeof(sheaf_stream_definition), source,
                                                      open_scan, .next = next_batch},
                           &sequence);
    sheaf_release(source);
    return sheaf_future_of(status, sequence);
}

static sheaf_runtime *runtime_with_scans(size_t threads, scans *all) {
    for (size_t i = 0; i < SHEAF_COUNT(all->ones); i++)
        all->ones[i] = 1;
    sheaf_runtime *runtime = runtime_with(threads);
    add_backend(runtime, "scan", all, fetch_scan);
    return runtime;
}

#define TOTAL(s)                                                                                   \
    "sum(sequence_reduce(" s ", zeros(int64[1000]), (a: int64[1000], b: int64[1000] -> a + b)))"
#define OVER_SCANS                                                                                 \
    "(x: {int64[1000]*}@CLIENTS -> federated_sum(federated_map((s: int64[1000]* -> " TOTAL(        \
        "s") "), x)))"

static void a_stream_is_read_in_flat_memory(void **state) {
    (void)state;
    static scans all;
    sheaf_runtime *runtime = runtime_with_scans(2, &all);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    assert_runs(stack, "(s: int64[1000]* -> " TOTAL("sequence_repeat(s, 2)") ")",
                "{'$data': 'scan:5000'}", "10000000");
    assert_int_equal(all.made, 10000);
    assert_in_range(all.most_alive, 1, 130);
    assert_runs(stack, "(s: int64[1000]* -> " TOTAL("sequence_take(s, 3)") ")",
                "{'$data': 'scan:1000000000000'}", "3000");
    assert_runs(stack, OVER_SCANS,
                "[{'$data': 'scan:0'}, {'$data': 'scan:70'}, {'$data': 'scan:1'}]", "71000");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    assert_int_equal(all.open, 0);
    assert_int_equal(all.alive, 0);
    assert_int_equal(all.ones[0], 1);
}

static void a_streams_error_comes_in_its_turn(void **state) {
    (void)state;
    static scans all;
    sheaf_runtime *runtime = runtime_with_scans(1, &all);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    const char *failing = "{'$data': 'scan:3!'}";
    assert_runs(stack, "(s: int64[1000]* -> " TOTAL("sequence_take(s, 3)") ")", failing, "3000");
    assert_error(run_program(stack, "(s: int64[1000]* -> " TOTAL("s") ")", failing, NULL),
                 SHEAF_FAILED, "scan:3!: the disk is on fire");
    assert_error(run_program(stack, "(s: int64[2]* -> s)", failing, NULL), SHEAF_INVALID,
                 "expected int64[2], found int64[1000]");
    assert_error(run_program(stack, "(s: int64 -> s)", failing, NULL), SHEAF_INVALID, "a sequence");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static sheaf_status scan_once(void *stack) {
    return run_program(stack, "(s: int64[1000]* -> size(sequence_sum(s)))", "{'$data': 'scan:2'}",
                       NULL);
}

static void a_stream_survives_exhaustion(void **state) {
    (void)state;
    static scans all;
    sheaf_runtime *runtime = runtime_with_scans(1, &all);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    assert_survives_exhaustion(scan_once, stack);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    assert_int_equal(all.open, 0);
}

static sheaf_status create_fixer(void *unused, const char *entry, void **state) {
    (void)unused;
    const char *option = strstr(entry, "\"answer\":");
    if (!option)
        return sheaf_fail(SHEAF_INVALID, "needs an answer");
    int32_t *answer = *state = sheaf_object_create(sizeof *answer, NULL);
    if (!answer)
        return sheaf_no_memory();
    *answer = (int32_t)strtol(strchr(option, ':') + 1, NULL, 10);
    return SHEAF_OK;
}

/* Answers the calls that have no argument by itself. */
static sheaf_future *fix_call(void *answer, const sheaf_request *request) {
    sheaf_value *argument = sheaf_request_argument(request);
    return argument ? sheaf_request_forward(request, sheaf_request_value(request), argument)
                    : integer(*(int32_t *)answer);
}

static sheaf_future *count_and_forward(void *counter, const sheaf_request *request) {
    atomic_fetch_add((atomic_int *)counter, 1);
    return sheaf_request_forward(request, sheaf_request_value(request), NULL);
}

static void a_hosts_executor_is_named_in_a_stack_file(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(2);
    atomic_int seen = 0;
    const sheaf_executor_definition definitions[] = {
        {sizeof definitions[0], "fixer", .create = create_fixer, .call = fix_call},
        {sizeof definitions[0], "counter", &seen, .embed = count_and_forward,
         .compute = count_and_forward}};
    for (size_t i = 0; i < SHEAF_COUNT(definitions); i++)
        assert_ok(sheaf_runtime_add_executor(runtime, &definitions[i]));
    sheaf_executor *stack =
        stack_of(runtime, "{'stack': ['counter', {'executor': 'fixer', 'answer': 42}, 'eager']}");
    assert_runs(stack, "1 + 1", NULL, "42");
    assert_runs(stack, "(x: int32 -> x + 1)", "1", "2");
    assert_int_equal(seen, 5);
    assert_error(run_program(stack, "<1, 2>", NULL, NULL), SHEAF_FAILED, "without the shape of");
    sheaf_release(stack);
    assert_error(create_stack(runtime, "{'stack': ['fixer', 'eager']}", &stack), SHEAF_INVALID,
                 "stack[0]: needs an answer");
    assert_error(create_stack(runtime, "{'stack': [{'executor': 'counter', 'a': 1}]}", &stack),
                 SHEAF_INVALID, "unknown key");
    assert_error(sheaf_runtime_add_executor(runtime, &(sheaf_executor_definition){0}),
                 SHEAF_INVALID, "`size`");
    sheaf_runtime_destroy(runtime);
}

static sheaf_future *fetch_own_number(void *host, const sheaf_fetch *fetch) {
    (void)fetch;
    return integer(*(int32_t *)host);
}

static void two_runtimes_share_nothing(void **state) {
    (void)state;
    int32_t numbers[] = {1, 2};
    sheaf_runtime *runtimes[2];
    sheaf_executor *stacks[2];
    for (size_t i = 0; i < 2; i++) {
        runtimes[i] = runtime_with(2);
        add_backend(runtimes[i], "own", &numbers[i], fetch_own_number);
        stacks[i] = stack_of(runtimes[i], DEFAULT_STACK);
    }
    const char *sum = "(x: {int32}@CLIENTS -> federated_sum(x))";
    const char *clients = "[{'$data': 'own:'}, {'$data': 'own:'}, {'$data': 'own:'}]";
    sheaf_future *second = start_program(stacks[1], NULL, sum, clients);
    assert_runs(stacks[0], sum, clients, "3");
    sheaf_runtime_destroy(runtimes[0]);
    assert_gives(second, "6");
    assert_runs(stacks[1], sum, clients, "6");
    sheaf_runtime_destroy(runtimes[1]);
    sheaf_release(stacks[0]);
    sheaf_release(stacks[1]);
}

enum {
    ROUNDS = 10000,
    MOST_IN_FLIGHT = 8
};

typedef struct storm {
    scans all;
    sheaf_value *program;
    sheaf_handle *function;
    sheaf_value *arguments[2]; /* brief, and endless */
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    size_t in_flight, finished;
    sheaf_future *calls[MOST_IN_FLIGHT];
    sheaf_context *contexts[MOST_IN_FLIGHT];
} storm;

static void end_call(storm *self) {
    sheaf_value *total = NULL;
    sheaf_status status = sheaf_future_wait(self->calls[--self->in_flight], &total);
    if (status)
        assert_error(status, SHEAF_CANCELLED, "");
    else
        assert_json(total, "3000");
    self->finished += !status;
    sheaf_release(total);
    sheaf_release(self->contexts[self->in_flight]);
}

static void shut_down(storm *self) {
    sheaf_runtime_destroy(self->runtime);
    for (size_t i = 0; i < self->in_flight; i++)
        assert_true(sheaf_future_is_settled(self->calls[i]));
    while (self->in_flight)
        end_call(self);
    sheaf_release(self->function);
    sheaf_release(self->stack);
    self->runtime = NULL;
    assert_int_equal(self->all.open, 0);
    assert_int_equal(self->all.alive, 0);
}

static sheaf_future *submit(const storm *self, const sheaf_context *context,
                            const sheaf_value *value) {
    sheaf_handle *argument, *call;
    assert_ok(sheaf_executor_create_value(self->stack, context, value, NULL, &argument));
    assert_ok(sheaf_executor_create_call(self->stack, context, self->function, argument, &call));
    sheaf_future *result = sheaf_executor_compute(self->stack, context, call);
    sheaf_release(argument);
    sheaf_release(call);
    return result;
}

static void storm_round(storm *self, uint64_t dice) {
    if (!self->runtime) {
        self->runtime = runtime_with_scans(1 + dice % 3, &self->all);
        self->stack = stack_of(self->runtime, dice >> 8 & 1 ? DEFAULT_STACK : COMPOSING_STACK);
        assert_ok(
            sheaf_executor_create_value(self->stack, NULL, self->program, NULL, &self->function));
    }
    size_t slot = self->in_flight++;
    bool endless = (dice >> 16) % 16 == 0, stays = (dice >> 24) % 8 == 0;
    assert_ok(sheaf_context_create(NULL, &self->contexts[slot]));
    self->calls[slot] = submit(self, self->contexts[slot], self->arguments[endless]);
    for (uint64_t spin = (dice >> 32) % 8; spin--;)
        sched_yield();
    if (endless || (dice >> 40) % 8)
        sheaf_context_cancel(self->contexts[slot]);
    if (!stays)
        end_call(self);
    if (self->in_flight == MOST_IN_FLIGHT || (dice >> 48) % 64 == 0)
        shut_down(self);
}

static void submit_cancel_and_shut_down_at_random(void **state) {
    (void)state;
    static storm self;
    sheaf_computation *program;
    assert_ok(sheaf_computation_from_text(OVER_SCANS, &program));
    assert_ok(sheaf_value_function(program, &self.program));
    const sheaf_type *type = sheaf_type_parameter(sheaf_computation_type(program));
    self.arguments[0] =
        value_of(sheaf_retain(type), "[{\"$data\": \"scan:1\"}, {\"$data\": \"scan:2\"}]");
    self.arguments[1] = value_of(sheaf_retain(type), "[{\"$data\": \"scan:1000000000000\"}]");
    for (uint64_t round = 0; round < ROUNDS; round++)
        storm_round(&self, sheaf_random(2024, round));
    if (self.runtime)
        shut_down(&self);
    assert_in_range(self.finished, 1, ROUNDS - 1);
    sheaf_values_clear(self.arguments, 2);
    sheaf_release(self.program);
    sheaf_release(program);
}

static sheaf_future *fetch_nothing(void *host, const sheaf_fetch *fetch) {
    (void)host, (void)fetch;
    return NULL;
}

static sheaf_future *cancel_and_call_nothing(void *state, const sheaf_request *request) {
    (void)state;
    sheaf_context_cancel(sheaf_request_context(request));
    return NULL;
}

static sheaf_future *continue_with_nothing(void *state, void *result) {
    (void)state, (void)result;
    return NULL;
}

static void a_missing_future_is_an_error(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    add_backend(runtime, "mute", NULL, fetch_nothing);
    sheaf_executor_definition mute = {sizeof mute, "mute", .call = cancel_and_call_nothing};
    assert_ok(sheaf_runtime_add_executor(runtime, &mute));
    sheaf_executor *stack = stack_of(runtime, "{'stack': ['mute', 'data', 'eager']}");
    sheaf_context_cancel(NULL);
    assert_error(run_program(stack, "1", NULL, NULL), SHEAF_FAILED, "an executor returned NULL");
    assert_error(run_program(stack, "(x: int32 -> x)", "{'$data': 'mute:'}", NULL), SHEAF_FAILED,
                 "mute:: the backend returned NULL");
    assert_error(
        sheaf_future_wait(sheaf_future_then(integer(1), NULL, continue_with_nothing, NULL), NULL),
        SHEAF_FAILED, "a continuation returned NULL");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static sheaf_future *embed_as_zero(void *unused, const sheaf_request *request) {
    (void)unused;
    (void)request;
    return integer(0);
}

static void an_embedding_of_another_shape_is_an_error(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    sheaf_executor_definition zeroing = {sizeof zeroing, "zeroing", .embed = embed_as_zero};
    assert_ok(sheaf_runtime_add_executor(runtime, &zeroing));
    sheaf_executor *stack = stack_of(runtime, "{'stack': ['zeroing', 'eager']}");
    assert_error(run_program(stack, "1 + 1", NULL, NULL), SHEAF_FAILED, "another shape");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static void a_result_of_another_type_is_an_error(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    const sheaf_executor_definition wrong[] = {
        {sizeof wrong[0], "calls", .call = embed_as_zero},
        {sizeof wrong[0], "computes", .compute = embed_as_zero}};
    for (size_t i = 0; i < SHEAF_COUNT(wrong); i++)
        assert_ok(sheaf_runtime_add_executor(runtime, &wrong[i]));
    const char *stacks[] = {"{'stack': ['calls', 'eager']}", "{'stack': ['computes', 'eager']}"};
    for (size_t i = 0; i < SHEAF_COUNT(stacks); i++) {
        sheaf_executor *stack = stack_of(runtime, stacks[i]);
        assert_runs(stack, "1 + 1", NULL, "0");
        assert_error(run_program(stack, "1.5", NULL, NULL), SHEAF_FAILED,
                     "expected float32, found int32");
        assert_error(run_program(stack, "zeros(int32[9])", NULL, NULL), SHEAF_FAILED,
                     "expected int32[9], found int32");
        assert_error(run_program(stack, "<1, 2>", NULL, NULL), SHEAF_FAILED, "found int32");
        sheaf_release(stack);
    }
    sheaf_runtime_destroy(runtime);
}

static sheaf_future *forward(void *unused, const sheaf_request *request) {
    (void)unused;
    return sheaf_request_forward(request, sheaf_request_value(request),
                                 sheaf_request_argument(request));
}

static sheaf_future *forward_now(void *request, void *unused) {
    bool is_on_its_lane = sheaf_running_lane == sheaf_request_actor(request)->lane;
    return is_on_its_lane ? forward(unused, request) : NULL;
}

static sheaf_future *forward_later(void *unused, const sheaf_request *request) {
    (void)unused;
    return sheaf_future_then(sheaf_future_of(SHEAF_OK, NULL), sheaf_request_actor(request),
                             forward_now, request);
}

static void a_hosts_executor_may_forward_from_any_place(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(2);
    sheaf_executor_definition relay = {sizeof relay, "r", .embed = forward, .call = forward_later,
                                       .compute = forward};
    assert_ok(sheaf_runtime_add_executor(runtime, &relay));
    sheaf_executor *stack =
        stack_of(runtime, "{'stack': ['r', 'resolving', 'r', 'federating', 'r', 'resolving', 'r', "
                          "'sequence', 'r', 'data', 'r', 'eager']}");
    assert_runs(stack,
                "(x: {float32}@CLIENTS -> let y = federated_map((v: float32 -> <v, <v * v>>), x) "
                "in <y, federated_mean(y), federated_collect(x), <sequence_range(2), <>>>)",
                "[1, 3]", "[[[1.0, [1.0]], [3.0, [9.0]]], [2.0, [5.0]], [1.0, 3.0], [[0, 1], []]]");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_structs_leaves_are_all_requested_before_any_is_needed),
        cmocka_unit_test(a_stream_is_read_in_flat_memory),
        cmocka_unit_test(a_streams_error_comes_in_its_turn),
        cmocka_unit_test(a_stream_survives_exhaustion),
        cmocka_unit_test(a_hosts_executor_is_named_in_a_stack_file),
        cmocka_unit_test(two_runtimes_share_nothing),
        cmocka_unit_test(submit_cancel_and_shut_down_at_random),
        cmocka_unit_test(a_missing_future_is_an_error),
        cmocka_unit_test(an_embedding_of_another_shape_is_an_error),
        cmocka_unit_test(a_result_of_another_type_is_an_error),
        cmocka_unit_test(a_hosts_executor_may_forward_from_any_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
