/* The executor interface, driven by hand. */
#include "tests/support/stacks.h"

static sheaf_runtime *runtime;
static const char *const stacks[] = {
    DEFAULT_STACK, COMPOSING_STACK,
    "{'stack': ['sizing', 'resolving', 'federating', " LOCAL_ENTRIES "]}",
    "{'stack': ['resolving', 'sizing', 'federating', " LOCAL_ENTRIES "]}"};

static sheaf_type *type_of(const char *text) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(text, &type));
    return type;
}

/* Takes `value`. */
static sheaf_handle *embedded(sheaf_executor *stack, sheaf_value *value, const sheaf_type *type) {
    sheaf_handle *handle;
    assert_ok(sheaf_executor_create_value(stack, NULL, value, type, &handle));
    sheaf_release(value);
    return handle;
}

static sheaf_handle *constant(sheaf_executor *stack, const char *type, const char *json) {
    return embedded(stack, value_of(type_of(type), json), NULL);
}

static sheaf_handle *function(sheaf_executor *stack, const char *text) {
    sheaf_computation *computation;
    sheaf_value *value;
    assert_ok(sheaf_computation_from_text(text, &computation));
    assert_ok(sheaf_value_function(computation, &value));
    sheaf_release(computation);
    return embedded(stack, value, NULL);
}

/* These take their handles. */
static sheaf_handle *called(sheaf_executor *stack, sheaf_handle *callee, sheaf_handle *argument) {
    sheaf_handle *result;
    assert_ok(sheaf_executor_create_call(stack, NULL, callee, argument, &result));
    sheaf_release(callee);
    sheaf_release(argument);
    return result;
}

static sheaf_handle *paired(sheaf_executor *stack, sheaf_handle *a, sheaf_handle *b) {
    sheaf_handle *pair;
    assert_ok(sheaf_executor_create_struct(stack, NULL, 2, (const char *[]){"a", "b"},
                                           (sheaf_handle *[]){a, b}, &pair));
    sheaf_release(a);
    sheaf_release(b);
    return pair;
}

static sheaf_handle *selected(sheaf_executor *stack, sheaf_handle *source, size_t index) {
    sheaf_handle *field;
    assert_ok(sheaf_executor_create_selection(stack, NULL, source, index, &field));
    sheaf_release(source);
    return field;
}

static sheaf_future *computed(sheaf_executor *stack, sheaf_handle *handle) {
    sheaf_future *value = sheaf_executor_compute(stack, NULL, handle);
    sheaf_release(handle);
    return value;
}

static void on_each_stack(void **state) {
    for (size_t i = 0; i < SHEAF_COUNT(stacks); i++) {
        sheaf_executor *stack = stack_of(runtime, stacks[i]);
        (*(void (**)(sheaf_executor *)) * state)(stack);
        sheaf_release(stack);
    }
}

static void calls_pipeline_without_waiting(sheaf_executor *stack) {
    sheaf_handle *step = function(stack, "(a: int32, b: int32 -> <b, a + b>)");
    sheaf_handle *pair =
        paired(stack, constant(stack, "int32", "0"), constant(stack, "int32", "1"));
    for (int i = 0; i < 30; i++)
        pair = called(stack, sheaf_retain(step), pair);
    assert_gives(computed(stack, selected(stack, pair, 0)), "832040");
    sheaf_release(step);
}

static void per_client_results_feed_later_calls(sheaf_executor *stack) {
    sheaf_handle *mapped = called(
        stack,
        function(stack, "(x: {int32}@CLIENTS -> federated_map((v: int32 -> <n=v * v, v>), x))"),
        constant(stack, "{int32}@CLIENTS", "[1, 2, 3, 4]"));
    sheaf_handle *squares = selected(stack, mapped, 0);
    sheaf_handle *total = called(stack, function(stack, "(x: {int32}@CLIENTS -> federated_sum(x))"),
                                 sheaf_retain(squares));
    assert_gives(computed(stack, paired(stack, squares, total)), "{'a': [1, 4, 9, 16], 'b': 30}");
}

static void functions_are_arguments(sheaf_executor *stack) {
    sheaf_handle *map =
        function(stack, "(a: (int32 -> int32), b: {int32}@CLIENTS -> federated_map(a, b))");
    sheaf_handle *closure = called(stack, function(stack, "(k: int32 -> (v: int32 -> k * v))"),
                                   constant(stack, "int32", "3"));
    sheaf_handle *argument = paired(stack, closure, constant(stack, "{int32}@CLIENTS", "[1, 2]"));
    assert_gives(computed(stack, called(stack, map, argument)), "[3, 6]");

    sheaf_handle *apply =
        function(stack, "(a: ({int32}@CLIENTS -> int32@SERVER), b: {int32}@CLIENTS -> a(b))");
    argument = paired(stack, function(stack, "(x: {int32}@CLIENTS -> federated_max(x))"),
                      constant(stack, "{int32}@CLIENTS", "[4, 9, 2]"));
    assert_gives(computed(stack, called(stack, apply, argument)), "9");
}

static void federated_functions_are_results(sheaf_executor *stack) {
    sheaf_handle *both =
        called(stack,
               function(stack, "(k: int32 -> <k + 1, (x: {int32}@CLIENTS -> "
                               "federated_sum(federated_map((v: int32 -> k * v), x)))>)"),
               constant(stack, "int32", "10"));
    assert_gives(computed(stack, selected(stack, sheaf_retain(both), 0)), "11");
    assert_gives(computed(stack, called(stack, selected(stack, both, 1),
                                        constant(stack, "{int32}@CLIENTS", "[1, 2]"))),
                 "30");
}

static void an_all_equal_value_fits_a_per_client_type(sheaf_executor *stack) {
    sheaf_handle *product = function(stack, "(a: {int32}@CLIENTS, b: {int32}@CLIENTS -> "
                                            "<a, federated_sum(a), federated_sum(b)>)");
    sheaf_handle *argument = paired(stack, constant(stack, "int32@CLIENTS", "7"),
                                    constant(stack, "{int32}@CLIENTS", "[1, 2]"));
    assert_gives(computed(stack, called(stack, product, argument)), "[[7, 7], 14, 3]");
}

static void lazy_sequences_stay_lazy_between_calls(sheaf_executor *stack) {
    sheaf_handle *endless =
        called(stack, function(stack, "sequence_range(const(int64, 1000000000000000))"), NULL);
    sheaf_handle *nested = function(
        stack, "(s: int64* -> sequence_map((n: int64 -> sequence_range(n)), sequence_take(s, 3)))");
    assert_gives(computed(stack, called(stack, nested, endless)), "[[], [0], [0, 1]]");
}

static void a_failure_reaches_all_that_depend_on_it(sheaf_executor *stack) {
    sheaf_handle *failed = called(stack, function(stack, "(a: int32[?] -> a + [1, 2])"),
                                  constant(stack, "int32[3]", "[1, 2, 3]"));
    sheaf_handle *pair = paired(stack, constant(stack, "int32", "1"), failed);
    assert_error(sheaf_future_wait(computed(stack, selected(stack, pair, 0)), NULL), SHEAF_FAILED,
                 "add");
}

static void misuse_is_refused_at_once(sheaf_executor *stack) {
    sheaf_executor *other = stack_of(runtime, DEFAULT_STACK);
    sheaf_handle *twice = function(stack, "(x: int32 -> 2 * x)"), *out = NULL;
    sheaf_handle *real = constant(stack, "float32", "1"), *foreign = constant(other, "int32", "1");
    assert_error(sheaf_executor_create_call(stack, NULL, twice, real, &out), SHEAF_INVALID,
                 "expected int32, found float32");
    assert_error(sheaf_executor_create_call(stack, NULL, twice, NULL, &out), SHEAF_INVALID,
                 "the argument is missing");
    assert_error(sheaf_executor_create_call(stack, NULL, real, real, &out), SHEAF_INVALID,
                 "cannot call");
    assert_error(sheaf_executor_create_call(stack, NULL, twice, foreign, &out), SHEAF_INVALID,
                 "another stack");
    assert_error(sheaf_executor_create_selection(stack, NULL, real, 0, &out), SHEAF_INVALID,
                 "no field");
    assert_null(out);
    void *objects[] = {twice, real, foreign, other};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
}

#define ON_EACH_STACK(test)                                                                        \
    {                                                                                              \
#test, on_each_stack, NULL, NULL, &(void (*)(sheaf_executor *)) {                          \
            test                                                                                   \
        }                                                                                          \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EACH_STACK(calls_pipeline_without_waiting),
        ON_EACH_STACK(per_client_results_feed_later_calls),
        ON_EACH_STACK(functions_are_arguments),
        ON_EACH_STACK(federated_functions_are_results),
        ON_EACH_STACK(an_all_equal_value_fits_a_per_client_type),
        ON_EACH_STACK(lazy_sequences_stay_lazy_between_calls),
        ON_EACH_STACK(a_failure_reaches_all_that_depend_on_it),
        ON_EACH_STACK(misuse_is_refused_at_once),
    };
    runtime = runtime_with(2);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    sheaf_runtime_destroy(runtime);
    return failed;
}
