#include <stdio.h>

#include "sheaf/tracing.h"
#include "tests/support/evaluate.h"
#include "tests/support/programs.h"
#include "tests/support/tracing.h"
#include "tests/support/values.h"

typedef sheaf_node *(*expression)(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x);

static sheaf_status run_body(void *state, sheaf_tracer *tracer, sheaf_node *x, sheaf_node **out) {
    *out = (*(expression *)state)(tracer, sheaf_tracer_builder(tracer), x);
    return SHEAF_OK;
}

static sheaf_status trace(expression body, const char *parameter, sheaf_computation **out) {
    sheaf_type *type = parameter ? parsed_type(parameter) : NULL;
    sheaf_status status = sheaf_computation_trace(type, run_body, &body, out);
    sheaf_release(type);
    return status;
}

/* The trace is serializable, and gives `expected` at each of two calls. */
static void assert_traces(expression body, const char *parameter, const char *argument,
                          const char *expected) {
    sheaf_computation *function;
    assert_ok(trace(body, parameter, &function));
    assert_survives_text(function);
    assert_survives_json(function);
    const sheaf_type *type = sheaf_computation_type(function);
    sheaf_value *given = parameter ? json_as(sheaf_type_parameter(type), argument) : NULL, *result;
    for (int call = 0; call < 2; call++) {
        assert_ok(evaluate(function, given, &result));
        assert_json(result, expected);
        sheaf_release(result);
    }
    sheaf_release(given);
    sheaf_release(function);
}

static sheaf_node *pair(sheaf_builder *builder, sheaf_node *first, sheaf_node *second) {
    return sheaf_build_struct(builder, 2, NULL, (sheaf_node *[]){first, second});
}

static sheaf_node *add_twice(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x) {
    sheaf_variable *total = variable_of(tracer, "total", SHEAF_TRAINABLE, "5");
    increase(builder, total, x);
    increase(builder, variable_of(tracer, "total", SHEAF_TRAINABLE, "0"), x);
    return sheaf_variable_read(total);
}

static void test_variables_leave_a_pure_function(void **state) {
    (void)state;
    assert_traces(add_twice, "int32", "1", "7");
    sheaf_computation *traced, *plain = parsed("(x: int32 -> 5 + x + x)");
    assert_ok(trace(add_twice, "int32", &traced));
    assert_true(sheaf_computation_equal(traced, plain));
    sheaf_release(traced);
    sheaf_release(plain);
}

static sheaf_node *nest_scopes(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x) {
    size_t inner_count, outer_count;
    variable_of(tracer, "before", SHEAF_TRAINABLE, "0");
    sheaf_tracer_open_scope(tracer, "net");
    variable_of(tracer, "w", SHEAF_TRAINABLE, "0");
    sheaf_tracer_open_scope(tracer, NULL);
    variable_of(tracer, "w", SHEAF_TRAINABLE, "0");
    sheaf_tracer_open_scope(tracer, "norm");
    variable_of(tracer, "w", SHEAF_NON_TRAINABLE, "[0.0]");
    assert_non_null(sheaf_tracer_close_scope(tracer, &inner_count));
    sheaf_variable *const *inner = sheaf_tracer_close_scope(tracer, &inner_count);
    variable_of(tracer, "seen", SHEAF_LOCAL, "0");
    sheaf_variable *const *outer = sheaf_tracer_close_scope(tracer, &outer_count);
    assert_that(inner_count == 1 && outer_count == 3 && inner[0] == outer[1]);
    const char *names[] = {"net/w", "net/norm/w", "net/seen"};
    sheaf_trainability kinds[] = {SHEAF_TRAINABLE, SHEAF_NON_TRAINABLE, SHEAF_LOCAL};
    for (size_t i = 0; i < SHEAF_COUNT(names); i++) {
        assert_string_equal(sheaf_variable_name(outer[i]), names[i]);
        assert_int_equal(sheaf_variable_trainability(outer[i]), kinds[i]);
    }
    assert_type(sheaf_variable_type(inner[0]), "float32[1]");
    increase(builder, outer[0], x);
    return pair(builder, sheaf_variable_read(outer[0]), sheaf_variable_read(outer[2]));
}

static void test_scopes_record_variables_in_order(void **state) {
    (void)state;
    assert_traces(nest_scopes, "int32", "4", "[4, 0]");
}

static sheaf_node *score_words(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *words) {
    sheaf_variable *scores = variable_of(tracer, "scores", SHEAF_NON_TRAINABLE, "[1, 2]");
    return SHEAF_APPLY(builder, "lookup", written(builder, "[\"a\", \"b\"]"),
                       increase(builder, scores, sheaf_build_integer(builder, 10)), words,
                       sheaf_build_integer(builder, -1));
}

static sheaf_node *score_twice(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *words) {
    sheaf_variable *scores = variable_of(tracer, "scores", SHEAF_TRAINABLE, "100");
    sheaf_computation *inner;
    assert_ok(trace(score_words, "str[?]", &inner));
    sheaf_node *score = sheaf_build_computation(builder, inner);
    sheaf_release(inner);
    sheaf_node *first = sheaf_build_call(builder, score, written(builder, "[\"a\"]"));
    return pair(builder, increase(builder, scores, SHEAF_APPLY(builder, "sum", first)),
                sheaf_build_call(builder, score, words));
}

static void test_nested_traces_and_tables_start_afresh(void **state) {
    (void)state;
    assert_traces(score_twice, "str[?]", "['b', 'c', 'a']", "[111, [12, -1, 11]]");
}

static sheaf_node *read_inside(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x) {
    sheaf_variable *scale = variable_of(tracer, "scale", SHEAF_TRAINABLE, "2.0");
    sheaf_variable_assign(scale, sheaf_build_integer(builder, 3));
    sheaf_node *item = sheaf_build_parameter(builder, sheaf_variable_type(scale));
    sheaf_node *scaled = SHEAF_APPLY(builder, "multiply", item, sheaf_variable_read(scale));
    sheaf_node *function = sheaf_build_lambda(builder, scaled);
    sheaf_variable_assign(scale, x);
    return sheaf_build_call(builder, function, x);
}

static void test_an_inner_function_reads_a_variable(void **state) {
    (void)state;
    assert_traces(read_inside, "float32", "5", "15.0");
}

/* The loss is (a * x + b)^2, where a and b start alike and `idle` has no part. */
static sheaf_node *descend(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x) {
    sheaf_variable *all[] = {variable_of(tracer, "a", SHEAF_TRAINABLE, "1.0"),
                             variable_of(tracer, "b", SHEAF_TRAINABLE, "1.0"),
                             variable_of(tracer, "idle", SHEAF_TRAINABLE, "[1.0]")};
    sheaf_node *gradient = NULL;
    for (int step = 0; step < 2; step++) {
        sheaf_node *y =
            SHEAF_APPLY(builder, "add", sheaf_variable_read(all[1]),
                        SHEAF_APPLY(builder, "multiply", sheaf_variable_read(all[0]), x));
        gradient = sheaf_tracer_gradient(tracer, SHEAF_APPLY(builder, "square", y), 3, all);
        for (size_t i = 0; i < 2; i++)
            increase(builder, all[i],
                     SHEAF_APPLY(builder, "negative", sheaf_build_item(builder, gradient, i)));
    }
    return gradient;
}

static sheaf_node *second_order(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x) {
    sheaf_variable *v = sheaf_tracer_variable(tracer, "v", SHEAF_TRAINABLE, x);
    sheaf_node *before = sheaf_variable_read(v);
    sheaf_node *square =
        sheaf_tracer_name(tracer, "square", SHEAF_APPLY(builder, "square", before));
    sheaf_node *cube = SHEAF_APPLY(builder, "multiply", square, before);
    sheaf_node *slope = sheaf_build_item(builder, sheaf_tracer_gradient(tracer, cube, 1, &v), 0);
    sheaf_node *both = SHEAF_APPLY(builder, "add", square, sheaf_variable_assign(v, cube));
    return pair(builder, sheaf_tracer_gradient(tracer, slope, 1, &v),
                sheaf_tracer_gradient(tracer, both, 1, &v));
}

static void test_gradients(void **state) {
    (void)state;
    /* The first step finds 12 and 6, and leaves a = -11 and b = -5. */
    assert_traces(descend, "float32", "2", "{\"a\": -108.0, \"b\": -54.0, \"idle\": [0.0]}");
    assert_traces(second_order, "float32", "5", "[{\"v\": 30.0}, {\"v\": 11.0}]");
}

static sheaf_node *count_far(sheaf_tracer *tracer, sheaf_builder *builder, sheaf_node *x) {
    for (int i = 0; i < 5000; i++) {
        char name[16];
        assert_that(snprintf(name, sizeof name, "v%d", i) > 0);
        x = increase(builder, sheaf_tracer_variable(tracer, name, SHEAF_LOCAL, x),
                     sheaf_build_integer(builder, 1));
    }
    return x;
}

static void test_a_long_chain_of_variables(void **state) {
    (void)state;
    sheaf_computation *function;
    assert_ok(trace(count_far, "int32", &function));
    assert_int_equal(function->count, 5000 + 2);
    sheaf_release(function);
}

static const char *const mistakes[] = {
    "cannot assign to \"v\" in an inner function",
    "cannot create the variable \"w\" in an inner function",
    "cannot take the gradient for \"v\" in an inner function",
    "must close the functions and the scopes",
    "assigning to \"v\": expected float32, found int32[1]",
    "\"v\" cannot be both a trainable float32 and a local float32",
    "variable \"w\": expected a tensor, found <>",
    "two tensors are named \"result\"",
    "expected a float scalar, found int32",
    "there is no open scope",
    "a name is missing",
    "its own reason",
};

static sheaf_status err(void *state, sheaf_tracer *tracer, sheaf_node *x, sheaf_node **out) {
    size_t which = *(size_t *)state, count;
    sheaf_builder *builder = sheaf_tracer_builder(tracer);
    sheaf_variable *v = variable_of(tracer, "v", SHEAF_TRAINABLE, "0.0");
    *out = sheaf_variable_read(v);
    if (which < 4)
        sheaf_build_parameter(builder, NULL);
    switch (which) {
    case 0:
        sheaf_variable_assign(v, *out);
        break;
    case 1:
        variable_of(tracer, "w", SHEAF_LOCAL, "0");
        break;
    case 2:
        sheaf_tracer_gradient(tracer, *out, 1, &v);
        break;
    case 3:
        break;
    case 4:
        sheaf_variable_assign(v, written(builder, "[1]"));
        break;
    case 5:
        variable_of(tracer, "v", SHEAF_LOCAL, "0.0");
        break;
    case 6:
        variable_of(tracer, "w", SHEAF_LOCAL, "<>");
        break;
    case 7:
        sheaf_tracer_name(tracer, "result", *out);
        break;
    case 8:
        sheaf_tracer_gradient(tracer, written(builder, "1"), 1, &v);
        break;
    case 9:
        sheaf_tracer_close_scope(tracer, &count);
        break;
    case 10:
        sheaf_tracer_name(tracer, NULL, x);
        break;
    default:
        return sheaf_fail(SHEAF_INVALID, "its own reason");
    }
    return SHEAF_OK;
}

static void test_mistakes_are_named(void **state) {
    (void)state;
    sheaf_computation *function;
    for (size_t i = 0; i < SHEAF_COUNT(mistakes); i++)
        assert_error(sheaf_computation_trace(NULL, err, &i, &function), SHEAF_INVALID, mistakes[i]);
}

static sheaf_status attempt(void *type) {
    sheaf_computation *function;
    SHEAF_TRY(sheaf_computation_trace(type, run_body, &(expression){second_order}, &function));
    sheaf_release(function);
    return SHEAF_OK;
}

static void test_out_of_memory(void **state) {
    (void)state;
    sheaf_type *type = parsed_type("float32");
    assert_survives_exhaustion(attempt, type);
    sheaf_release(type);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_variables_leave_a_pure_function),
        cmocka_unit_test(test_scopes_record_variables_in_order),
        cmocka_unit_test(test_nested_traces_and_tables_start_afresh),
        cmocka_unit_test(test_an_inner_function_reads_a_variable),
        cmocka_unit_test(test_gradients),
        cmocka_unit_test(test_a_long_chain_of_variables),
        cmocka_unit_test(test_mistakes_are_named),
        cmocka_unit_test(test_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
