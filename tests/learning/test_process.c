/* A model written in C, trained by the code that trains jobs. */
#include "sheaf/learning.h"
#include "sheaf/notation.h"
#include "sheaf/stack.h"
#include "tests/support/values.h"

#define SETTINGS                                                                                   \
    "{\"client\": {\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 0.5}, \"batch_size\": 1," \
    " \"shuffle\": false}}"

#define REST "\"optimizer\": [], \"aggregator\": [], \"algorithm\": []"

static sheaf_type *parsed(const char *text) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(text, &type));
    return type;
}

static sheaf_node *plus_one(sheaf_builder *builder, sheaf_node *x) {
    return SHEAF_APPLY(builder, "add", x, sheaf_build_integer(builder, 1));
}

/* Fits a constant, which each step sets to its example. It counts its steps twice over: in a weight
 * that the server sees, and in a local one. */
static sheaf_status forward(void *unused, sheaf_pass *pass) {
    (void)unused;
    sheaf_builder *builder = pass->builder;
    sheaf_node *error = SHEAF_APPLY(builder, "subtract", pass->trainable, pass->batch);
    sheaf_node *kept[] = {sheaf_build_item(builder, pass->non_trainable, 0),
                          plus_one(builder, sheaf_build_item(builder, pass->non_trainable, 1))};
    pass->predictions = error;
    pass->loss = SHEAF_APPLY(builder, "mean", SHEAF_APPLY(builder, "square", error));
    pass->non_trainable = sheaf_build_struct(builder, 2, NULL, kept);
    pass->local = plus_one(builder, pass->local);
    sheaf_pass_sum(pass, "local", pass->local);
    return SHEAF_OK;
}

static sheaf_model *counting_model(const char *batch_type) {
    sheaf_value *weights =
        value_of(parsed("<trainable=float64,non_trainable=<str,int32>,local=int32>"),
                 "[0, [\"frozen\", 10], 0]");
    sheaf_type *batch = parsed(batch_type);
    sheaf_model *model;
    assert_ok(sheaf_model_create(weights, batch, forward, NULL, &model));
    sheaf_release(batch);
    sheaf_release(weights);
    return model;
}

static sheaf_value *run(sheaf_executor *stack, sheaf_computation *function, const char *json) {
    sheaf_type *type = sheaf_type_parameter(sheaf_computation_type(function));
    sheaf_value *argument = value_of(sheaf_retain(type), json), *result;
    assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, function, argument), &result));
    sheaf_release(argument);
    sheaf_release(function);
    return result;
}

static void each_kind_of_weight_is_treated_as_its_own(void **state) {
    (void)state;
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_computation *initialize, *next;
    sheaf_model *model = counting_model("float64[?]");
    assert_ok(sheaf_runtime_create(NULL, &runtime));
    assert_ok(sheaf_stack_create(runtime, NULL, &stack));
    assert_ok(sheaf_model_process(model, SETTINGS, &initialize, &next));
    sheaf_value *first = run(stack, initialize, "[[0, [\"frozen\", 10], 0]]");
    sheaf_value *round = run(stack, next,
                             "[[[0, [\"frozen\", 10], 0], [], [], []], [1, 0, 2, 2],"
                             " [[0, [4]], [1, [2, 2, 8]]]]");
    assert_json(sheaf_value_field(first, "state"),
                "{\"weights\": {\"trainable\": 0.0, \"non_trainable\": [\"frozen\", 10], "
                "\"local\": 0}, " REST "}");
    assert_json(round, "{\"state\": {\"weights\": {\"trainable\": 7.0, \"non_trainable\": "
                       "[\"frozen\", 12], \"local\": 0}, " REST "}, \"metrics\": {\"kept\": 2, "
                       "\"train\": {\"examples\": 4, \"loss\": 14.0, \"local\": 7}}}");
    sheaf_release(first);
    sheaf_release(round);
    sheaf_release(model);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static void refuses_bad_settings_and_fixed_batches(void **state) {
    (void)state;
    sheaf_computation *initialize, *next;
    sheaf_model *model = counting_model("float64[2]");
    assert_error(sheaf_model_process(model, "{", &initialize, &next), SHEAF_INVALID, "settings:1");
    assert_error(sheaf_model_process(model, "{\"clint\": 1}", &initialize, &next), SHEAF_INVALID,
                 "\"client\"");
    assert_error(sheaf_model_process(model, SETTINGS, &initialize, &next), SHEAF_INVALID,
                 "first size is ?");
    sheaf_release(model);
}

static sheaf_status attempt_process(void *model) {
    sheaf_computation *initialize, *next;
    SHEAF_TRY(sheaf_model_process(model, SETTINGS, &initialize, &next));
    sheaf_release(initialize);
    sheaf_release(next);
    return SHEAF_OK;
}

static void survives_exhaustion(void **state) {
    (void)state;
    sheaf_model *model = counting_model("float64[?]");
    assert_survives_exhaustion(attempt_process, model);
    sheaf_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_weight_is_treated_as_its_own),
        cmocka_unit_test(refuses_bad_settings_and_fixed_batches),
        cmocka_unit_test(survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
