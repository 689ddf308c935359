#include <pthread.h>

#include "tests/support/stacks.h"
#include "tests/support/tracing.h"

static sheaf_runtime *runtime;
static sheaf_executor *stack;
static sheaf_type *int32;
static sheaf_value *one;

static int set_up(void **state) {
    (void)state;
    runtime = runtime_with(2);
    stack = stack_of(runtime, DEFAULT_STACK);
    int32 = parsed_type("int32");
    one = json_as(int32, "1");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sheaf_release(one);
    sheaf_release(int32);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return 0;
}

/* `state` is the initial value, in the notation. */
static sheaf_status accumulate(void *state, sheaf_tracer *tracer, sheaf_node *x, sheaf_node **out) {
    sheaf_variable *total = variable_of(tracer, "total", SHEAF_TRAINABLE, state);
    *out = increase(sheaf_tracer_builder(tracer), total, x);
    return SHEAF_OK;
}

/* Counts its calls, and sets the total to the function `state` of <total, x>. */
static sheaf_status update(void *state, sheaf_tracer *tracer, sheaf_node *x, sheaf_node **out) {
    sheaf_builder *builder = sheaf_tracer_builder(tracer);
    sheaf_variable *calls = variable_of(tracer, "calls", SHEAF_LOCAL, "0");
    sheaf_variable *total = variable_of(tracer, "total", SHEAF_TRAINABLE, "1000");
    sheaf_tracer_name(tracer, "count", increase(builder, calls, sheaf_build_integer(builder, 1)));
    sheaf_node *both[] = {sheaf_variable_read(total), sheaf_tracer_name(tracer, "x", x)};
    sheaf_node *next = sheaf_build_call(builder, written(builder, state),
                                        sheaf_build_struct(builder, 2, NULL, both));
    next = sheaf_variable_assign(total, sheaf_tracer_name(tracer, "next", next));
    *out = SHEAF_APPLY(builder, "negative", sheaf_tracer_name(tracer, "store", next));
    return SHEAF_OK;
}

#define MULTIPLY "(total: int32, x: int32 -> total * x)"

static sheaf_wrapped *wrapped(sheaf_trace_body body, const char *text) {
    sheaf_wrapped *function;
    assert_ok(sheaf_wrapped_trace(stack, int32, body, (void *)text, &function));
    return function;
}

static sheaf_future *call(const sheaf_wrapped *function, const char *json) {
    const sheaf_type *type = sheaf_type_parameter(sheaf_wrapped_type(function));
    sheaf_value *argument = json ? json_as(type, json) : NULL;
    sheaf_future *result = sheaf_wrapped_call(function, NULL, argument);
    sheaf_release(argument);
    return result;
}

#define assert_fails(future, code, part) assert_error(sheaf_future_wait(future, NULL), code, part)

static void test_each_wrap_keeps_its_own_variables(void **state) {
    (void)state;
    sheaf_wrapped *first = wrapped(accumulate, "5"), *second = wrapped(accumulate, "5");
    assert_type(sheaf_wrapped_type(first), "(int32 -> int32)");
    assert_gives(call(first, "1"), "6");
    assert_gives(call(first, "1"), "7");
    assert_gives(call(second, "1"), "6");
    assert_string_equal(sheaf_variable_name(sheaf_wrapped_variable(first, 0)), "total");
    assert_null(sheaf_wrapped_variable(first, 1));
    assert_gives(sheaf_wrapped_read(first, "total"), "7");
    sheaf_release(sheaf_wrapped_write(first, "total", one));
    sheaf_future *pending = call(first, "1");
    sheaf_release(first);
    assert_gives(pending, "2");
    sheaf_release(second);
}

static void test_shared_variables_change_in_order(void **state) {
    (void)state;
    sheaf_wrapped *add = wrapped(accumulate, "0"), *multiply, *clash;
    assert_ok(sheaf_wrapped_trace_sharing(add, int32, update, MULTIPLY, &multiply));
    for (int i = 0; i < 20; i++) {
        sheaf_release(call(add, "1"));
        sheaf_release(call(multiply, "2"));
    }
    assert_gives(sheaf_wrapped_read(add, "total"), "2097150");
    assert_gives(sheaf_wrapped_read(multiply, "calls"), "20");
    assert_error(sheaf_wrapped_trace_sharing(add, int32, accumulate, "[0]", &clash), SHEAF_INVALID,
                 "variable \"total\" cannot be both");
    sheaf_release(multiply);
    sheaf_release(add);
}

static void test_the_line_is_bounded(void **state) {
    (void)state;
    sheaf_wrapped *stuck = wrapped(update, "(total: int32, x: int32 -> iterate(const(int64, 1e15), "
                                           "total, (t: int32, i: int64 -> t + x)))");
    assert_gives(sheaf_wrapped_read(stuck, "total"), "1000");
    sheaf_context *context;
    assert_ok(sheaf_context_create(NULL, &context));
    sheaf_future *last = sheaf_wrapped_call(stuck, context, one);
    for (int i = 1; i < 65536; i++) {
        sheaf_release(last);
        last = sheaf_wrapped_read(stuck, "total");
    }
    assert_fails(sheaf_wrapped_read(stuck, "total"), SHEAF_BUSY, "65536");
    sheaf_context_cancel(context);
    assert_gives(last, "1000");
    assert_gives(sheaf_wrapped_read(stuck, "calls"), "0");
    sheaf_release(context);
    sheaf_release(stuck);
}

static void *call_often(void *function) {
    for (int i = 0; i < 500; i++)
        sheaf_release(sheaf_wrapped_call(function, NULL, one));
    return NULL;
}

static void test_threads_lose_no_update(void **state) {
    (void)state;
    sheaf_wrapped *add = wrapped(accumulate, "0");
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, call_often, add), 0);
    call_often(add);
    assert_int_equal(pthread_join(other, NULL), 0);
    assert_gives(sheaf_wrapped_read(add, "total"), "1000");
    sheaf_release(add);
}

static sheaf_status prune(const sheaf_wrapped *function, const char *feed, const char *fetch,
                          sheaf_wrapped **out) {
    return sheaf_wrapped_prune(function, feed != NULL, &feed, 1, &fetch, out);
}

static void test_pruning_runs_only_what_is_fetched(void **state) {
    (void)state;
    static const struct {
        const char *feed, *fetch, *argument, *result, *calls, *total;
    } steps[] = {
        {"x", "next", "[2]", "{'next': 2000}", "0", "1000"},
        {NULL, "count", NULL, "{'count': 1}", "1", "1000"},
        {"next", "store", "[7]", "{'store': 7}", "1", "7"},
        {"argument", "result", "[3]", "{'result': -21}", "1", "21"},
        {"store", "result", "[4]", "{'result': -4}", "1", "21"},
    };
    sheaf_wrapped *whole = wrapped(update, MULTIPLY), *part;
    for (size_t i = 0; i < SHEAF_COUNT(steps); i++) {
        assert_ok(prune(whole, steps[i].feed, steps[i].fetch, &part));
        assert_gives(call(part, steps[i].argument), steps[i].result);
        assert_gives(sheaf_wrapped_read(whole, "calls"), steps[i].calls);
        assert_gives(sheaf_wrapped_read(whole, "total"), steps[i].total);
        sheaf_release(part);
    }
    assert_error(prune(whole, NULL, "next", &part), SHEAF_INVALID,
                 "fetching \"next\": it depends on the argument");
    assert_error(prune(whole, "y", "next", &part), SHEAF_INVALID, "cannot feed \"y\"");
    assert_error(prune(whole, "x", "y", &part), SHEAF_INVALID, "cannot fetch \"y\"");
    sheaf_release(whole);
}

static void test_a_failure_changes_nothing(void **state) {
    (void)state;
    sheaf_wrapped *picky =
        wrapped(update, "(total: int32, x: int32 -> require(x, greater(x, 0), \"too small\"))");
    sheaf_value *real = tensor_of(SHEAF_FLOAT32, "1.5");
    assert_fails(call(picky, "0"), SHEAF_FAILED, "too small");
    assert_fails(call(picky, NULL), SHEAF_INVALID, "the argument is missing");
    assert_fails(sheaf_wrapped_call(picky, NULL, real), SHEAF_INVALID, "the argument");
    assert_fails(sheaf_wrapped_write(picky, "calls", real), SHEAF_INVALID, "variable \"calls\"");
    assert_fails(sheaf_wrapped_read(picky, "other"), SHEAF_INVALID, "no variable \"other\"");
    assert_gives(sheaf_wrapped_read(picky, "calls"), "0");
    assert_gives(call(picky, "3"), "-3");
    sheaf_release(real);
    sheaf_release(picky);
}

static sheaf_status start_at_argument(void *state, sheaf_tracer *tracer, sheaf_node *x,
                                      sheaf_node **out) {
    *out = sheaf_variable_read(sheaf_tracer_variable(tracer, state, SHEAF_LOCAL, x));
    return SHEAF_OK;
}

static void test_initializers_that_fail(void **state) {
    (void)state;
    sheaf_wrapped *add = wrapped(accumulate, "require(1, false, \"no start\")"), *other;
    assert_fails(call(add, "1"), SHEAF_FAILED, "no start");
    sheaf_release(sheaf_wrapped_write(add, "total", one));
    assert_gives(call(add, "1"), "2");
    assert_error(sheaf_wrapped_trace(stack, int32, start_at_argument, "v", &other), SHEAF_INVALID,
                 "the initial value of \"v\": it depends on the argument");
    sheaf_release(add);
}

static sheaf_status offset_and_sum(void *state, sheaf_tracer *tracer, sheaf_node *xs,
                                   sheaf_node **out) {
    sheaf_builder *builder = sheaf_tracer_builder(tracer);
    sheaf_variable *offset = variable_of(tracer, "offset", SHEAF_LOCAL, state);
    increase(builder, offset, sheaf_build_integer(builder, 10));
    sheaf_node *x = sheaf_build_parameter(builder, int32);
    sheaf_node *slice =
        sheaf_build_lambda(builder, SHEAF_APPLY(builder, "add", x, sheaf_variable_read(offset)));
    *out = SHEAF_APPLY(builder, "federated_sum", SHEAF_APPLY(builder, "federated_map", slice, xs));
    return SHEAF_OK;
}

static void test_a_federated_body(void **state) {
    (void)state;
    sheaf_type *type = parsed_type("{int32}@CLIENTS");
    sheaf_wrapped *function;
    assert_ok(sheaf_wrapped_trace(stack, type, offset_and_sum, "0", &function));
    assert_gives(call(function, "[1, 2]"), "23");
    assert_gives(call(function, "[1, 2, 3]"), "66");
    sheaf_release(function);
    sheaf_release(type);
}

/* One step of SGD on the squared error of a dense unit, for the example <x, y>. */
static sheaf_status train(void *state, sheaf_tracer *tracer, sheaf_node *example,
                          sheaf_node **out) {
    sheaf_builder *builder = sheaf_tracer_builder(tracer);
    sheaf_variable *weights[] = {variable_of(tracer, "kernel", SHEAF_TRAINABLE, "0.0"),
                                 variable_of(tracer, "bias", SHEAF_TRAINABLE, "0.0")};
    sheaf_node *product = SHEAF_APPLY(builder, "multiply", sheaf_build_item(builder, example, 0),
                                      sheaf_variable_read(weights[0]));
    sheaf_node *output = sheaf_tracer_name(
        tracer, "output", SHEAF_APPLY(builder, "add", product, sheaf_variable_read(weights[1])));
    sheaf_node *error =
        SHEAF_APPLY(builder, "subtract", output, sheaf_build_item(builder, example, 1));
    *out = SHEAF_APPLY(builder, "square", error);
    sheaf_node *steps = SHEAF_APPLY(builder, "multiply", written(builder, state),
                                    sheaf_tracer_gradient(tracer, *out, 2, weights));
    increase(builder, weights[0], sheaf_build_field(builder, steps, "kernel"));
    sheaf_tracer_name(tracer, "stepped",
                      increase(builder, weights[1], sheaf_build_field(builder, steps, "bias")));
    return SHEAF_OK;
}

static double train_for_a_pass(const sheaf_wrapped *step) {
    static const char *const examples[] = {"[1, 3]", "[2, 5]", "[3, 7]"};
    double total = 0;
    for (size_t i = 0; i < SHEAF_COUNT(examples); i++) {
        sheaf_value *loss;
        assert_ok(sheaf_future_wait(call(step, examples[i]), &loss));
        total += *(const float *)sheaf_value_elements(loss);
        sheaf_release(loss);
    }
    return total / 3;
}

static void test_a_traced_step_trains_a_dense_unit(void **state) {
    (void)state;
    sheaf_type *type = parsed_type("<float32, float32>");
    sheaf_wrapped *step, *part;
    assert_ok(sheaf_wrapped_trace(stack, type, train, "-0.01", &step));
    assert_true(train_for_a_pass(step) > 2);
    for (int pass = 2; pass < 30; pass++)
        train_for_a_pass(step);
    assert_true(train_for_a_pass(step) < 0.2);
    assert_error(sheaf_wrapped_prune(step, 2, (const char *[]){"argument", "output"}, 1,
                                     (const char *[]){"stepped"}, &part),
                 SHEAF_INVALID, "cannot feed \"output\": a gradient");
    sheaf_release(step);
    sheaf_release(type);
}

static sheaf_status attempt(void *state) {
    sheaf_wrapped *whole, *part = NULL;
    SHEAF_TRY(sheaf_wrapped_trace(stack, int32, update, state, &whole));
    sheaf_status status = prune(whole, NULL, "count", &part);
    if (!status)
        status = sheaf_future_wait(sheaf_wrapped_write(whole, "total", one), NULL);
    if (!status)
        status = sheaf_future_wait(sheaf_wrapped_call(part, NULL, NULL), NULL);
    sheaf_status drained = sheaf_future_wait(sheaf_wrapped_read(whole, "calls"), NULL);
    sheaf_release(part);
    sheaf_release(whole);
    if (status)
        sheaf_release(drained);
    return status ? status : drained;
}

static void test_out_of_memory(void **state) {
    (void)state;
    assert_survives_exhaustion(attempt, MULTIPLY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_wrap_keeps_its_own_variables),
        cmocka_unit_test(test_shared_variables_change_in_order),
        cmocka_unit_test(test_the_line_is_bounded),
        cmocka_unit_test(test_threads_lose_no_update),
        cmocka_unit_test(test_pruning_runs_only_what_is_fetched),
        cmocka_unit_test(test_a_failure_changes_nothing),
        cmocka_unit_test(test_initializers_that_fail),
        cmocka_unit_test(test_a_federated_body),
        cmocka_unit_test(test_a_traced_step_trains_a_dense_unit),
        cmocka_unit_test(test_out_of_memory),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
