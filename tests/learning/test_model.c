/* Models written in C, from a forward pass or by tracing. */
#include "sheaf/learning.h"
#include "sheaf/model.h"
#include "tests/support/programs.h"
#include "tests/support/stacks.h"
#include "tests/support/tracing.h"

static sheaf_runtime *runtime;
static sheaf_executor *stack;
static sheaf_type *batch;
static sheaf_value *zero_weights;

static int set_up(void **state) {
    (void)state;
    runtime = runtime_with(2);
    stack = stack_of(runtime, DEFAULT_STACK);
    batch = parsed_type("<x=float32[?], y=float32[?]>");
    zero_weights = value_of(parsed_type("<trainable=<a=float32, b=float32>>"),
                            "{\"trainable\": {\"a\": 0, \"b\": 0}}");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sheaf_release(zero_weights);
    sheaf_release(batch);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return 0;
}

static void compare(sheaf_pass *pass, sheaf_node *predictions) {
    sheaf_builder *builder = pass->builder;
    sheaf_node *errors =
        SHEAF_APPLY(builder, "subtract", predictions, sheaf_build_field(builder, pass->batch, "y"));
    pass->predictions = predictions;
    pass->loss = SHEAF_APPLY(builder, "mean", SHEAF_APPLY(builder, "square", errors));
}

static sheaf_status dense_unit(void *state, sheaf_pass *pass) {
    (void)state;
    sheaf_builder *builder = pass->builder;
    sheaf_node *x = sheaf_build_field(builder, pass->batch, "x");
    sheaf_node *product =
        SHEAF_APPLY(builder, "multiply", x, sheaf_build_field(builder, pass->trainable, "a"));
    compare(pass,
            SHEAF_APPLY(builder, "add", product, sheaf_build_field(builder, pass->trainable, "b")));
    sheaf_node *size = SHEAF_APPLY(builder, "size", x), *one = sheaf_build_integer(builder, 1);
    sheaf_pass_sum(pass, "batches", one);
    sheaf_pass_mean(pass, "x", SHEAF_APPLY(builder, "mean", x), NULL);
    sheaf_pass_mean(pass, "batch_size", size, one);
    return SHEAF_OK;
}

static sheaf_node *scale_layer(sheaf_pass *pass, sheaf_node *x) {
    sheaf_tracer_open_scope(pass->tracer, "scale");
    sheaf_variable *factor = variable_of(pass->tracer, "factor", SHEAF_TRAINABLE, "1.0 + 1.0");
    sheaf_tracer_close_scope(pass->tracer, &(size_t){0});
    return SHEAF_APPLY(pass->builder, "multiply", x, sheaf_variable_read(factor));
}

/* Centres x as batch normalization does, and applies one layer twice. */
static sheaf_status layered(void *state, sheaf_pass *pass) {
    (void)state;
    sheaf_builder *builder = pass->builder;
    sheaf_node *x = sheaf_build_field(builder, pass->batch, "x");
    sheaf_variable *moving = variable_of(pass->tracer, "moving_mean", SHEAF_NON_TRAINABLE, "1.0");
    sheaf_variable *steps = variable_of(pass->tracer, "steps", SHEAF_LOCAL, "0");
    sheaf_node *mean = sheaf_variable_read(moving);
    if (pass->training)
        mean = sheaf_variable_assign(moving, SHEAF_APPLY(builder, "mean", x));
    compare(pass, scale_layer(pass, scale_layer(pass, SHEAF_APPLY(builder, "subtract", x, mean))));
    sheaf_pass_sum(pass, "steps", increase(builder, steps, sheaf_build_integer(builder, 1)));
    return SHEAF_OK;
}

static sheaf_future *run(const sheaf_computation *function, const char *json) {
    sheaf_value *argument = json_as(sheaf_type_parameter(sheaf_computation_type(function)), json);
    sheaf_future *result = sheaf_executor_run(stack, NULL, function, argument);
    sheaf_release(argument);
    return result;
}

static void assert_evaluates(const sheaf_model *model, const char *argument, const char *expected) {
    sheaf_computation *evaluation;
    assert_ok(sheaf_model_evaluation(model, &evaluation));
    assert_survives_text(evaluation);
    assert_gives(run(evaluation, argument), expected);
    sheaf_release(evaluation);
}

static void test_metrics_aggregate_as_declared(void **state) {
    (void)state;
    sheaf_model *model;
    assert_ok(sheaf_model_create(zero_weights, batch, dense_unit, NULL, &model));
    assert_gives(run(sheaf_model_prediction(model), "[[[2, 1], [], []], [1, 3]]"), "[3.0, 7.0]");
    assert_evaluates(model,
                     "[[[1, 0], [], []], [[[[1, 2, 3], [1, 2, 5]], [[], []]], [], "
                     "[[[6], [2]], [[], []]]]]",
                     "{'examples': 4, 'loss': 5.0, 'batches': 4, 'x': 3.0, 'batch_size': 1.0}");
    sheaf_release(model);
}

static void test_variables_become_weights(void **state) {
    (void)state;
    sheaf_model *model;
    assert_ok(sheaf_model_trace(stack, batch, layered, NULL, &model));
    assert_json(sheaf_model_weights(model),
                "{\"trainable\": {\"scale/factor\": 2.0}, \"non_trainable\": {\"moving_mean\": "
                "1.0}, \"local\": {\"steps\": 0}}");
    const char *argument = "[[[3], [1], [7]], [[1, 3], [-9, 7]], 0]";
    assert_gives(run(sheaf_model_forward(model, true), argument),
                 "{'loss': 2.0, 'predictions': [-9.0, 9.0], 'examples': 2, 'non_trainable': "
                 "{'moving_mean': 2.0}, 'local': {'steps': 8}, "
                 "'totals': {'examples': 2, 'loss': 4.0, 'steps': 8}}");
    assert_gives(run(sheaf_model_prediction(model), "[[[3], [1], [7]], [1, 3]]"), "[0.0, 18.0]");
    /* Local weights go on from batch to batch, but not from client to client: 1 + 2, and 1. */
    assert_evaluates(model, "[[[1], [1], [0]], [[[[1], [0]], [[2], [1]]], [[[3], [2]]]]]",
                     "{'examples': 3, 'loss': 0.0, 'steps': 4}");
    sheaf_release(model);
}

/* Runs FedAvg from the model's own weights, and gives the last round's result. */
static sheaf_value *federate(const sheaf_model *model, const char *clients, int rounds) {
    sheaf_computation *initialize, *next;
    assert_ok(
        sheaf_model_process(model,
                            "{\"client\": {\"optimizer\": {\"name\": \"sgd\", "
                            "\"learning_rate\": 0.01}, \"batch_size\": 1, \"shuffle\": false}}",
                            &initialize, &next));
    const sheaf_type *given = sheaf_type_parameter(sheaf_computation_type(next));
    sheaf_value *weights = sheaf_model_weights(model), *placed, *state, *result = NULL;
    sheaf_type *type;
    assert_ok(sheaf_value_type(weights, &type));
    assert_ok(sheaf_value_federated(type, SHEAF_AT_SERVER, 1, &weights, &placed));
    sheaf_value *argument = struct_of(1, "weights", placed);
    assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, initialize, argument), &result));
    state = sheaf_retain(sheaf_value_field(result, "state"));
    for (int round = 0; round < rounds; round++) {
        sheaf_release(argument);
        sheaf_release(result);
        argument =
            struct_of(3, "state", state, "round", json_as(given->fields.types[1], "[1, 0, 2, 2]"),
                      "clients", json_as(given->fields.types[2], clients));
        assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, next, argument), &result));
        state = sheaf_retain(sheaf_value_field(result, "state"));
    }
    const void *used[] = {state, argument, type, initialize, next};
    for (size_t i = 0; i < SHEAF_COUNT(used); i++)
        sheaf_release(used[i]);
    return result;
}

static sheaf_value *at_server(const sheaf_value *result, const char *part, const char *field) {
    return sheaf_value_field(sheaf_value_item(sheaf_value_field(result, part), 0), field);
}

static sheaf_value *train_metric(const sheaf_value *result, const char *name) {
    return sheaf_value_field(at_server(result, "metrics", "train"), name);
}

static float loss_after(const sheaf_model *model, int rounds) {
    sheaf_value *result = federate(model, "[[0, [[1, 3], [2, 5], [3, 7]]]]", rounds);
    float loss = *(const float *)sheaf_value_elements(train_metric(result, "loss"));
    sheaf_release(result);
    return loss;
}

static void test_fedavg_trains_a_dense_unit(void **state) {
    (void)state;
    sheaf_model *model;
    assert_ok(sheaf_model_create(zero_weights, batch, dense_unit, NULL, &model));
    assert_true(loss_after(model, 1) > 2);
    assert_true(loss_after(model, 30) < 0.2);
    sheaf_release(model);
}

static void test_only_non_trainable_updates_reach_the_server(void **state) {
    (void)state;
    sheaf_model *model;
    assert_ok(sheaf_model_trace(stack, batch, layered, NULL, &model));
    sheaf_value *result = federate(model, "[[0, [[4, 0]]], [1, [[8, 0]]]]", 2);
    const sheaf_value *weights = at_server(result, "state", "weights");
    assert_json(sheaf_value_field(weights, "non_trainable"), "{\"moving_mean\": 6.0}");
    assert_json(sheaf_value_field(weights, "local"), "{\"steps\": 0}");
    assert_json(train_metric(result, "steps"), "2");
    sheaf_release(result);
    sheaf_release(model);
}

static const char *const mistakes[] = {
    "loss: expected a float scalar, found float32[?]",
    "the predictions need more of a batch than its field x",
    "the metrics differ",
    "metric \"all\": expected numbers of a fixed shape",
    "cannot assign to \"v\", which is trainable",
    "\"v\" exists in inference, but not in training",
    "local: expected <>",
};

static sheaf_status err(void *state, sheaf_pass *pass) {
    size_t which = *(size_t *)state;
    sheaf_node *x = sheaf_build_field(pass->builder, pass->batch, "x");
    compare(pass, which == 1 ? sheaf_build_field(pass->builder, pass->batch, "y") : x);
    if (which == 0)
        pass->loss = x;
    if (which == 3 || (which == 2 && pass->training))
        sheaf_pass_sum(pass, "all", which == 3 ? x : pass->loss);
    if (which == 4 || (which == 5 && !pass->training))
        sheaf_variable_assign(variable_of(pass->tracer, "v", SHEAF_TRAINABLE, "0.0"), pass->loss);
    if (which == 6)
        pass->local = x;
    return SHEAF_OK;
}

static void test_mistakes_are_named(void **state) {
    (void)state;
    sheaf_model *model;
    for (size_t i = 0; i < SHEAF_COUNT(mistakes); i++)
        assert_error(sheaf_model_trace(stack, batch, err, &i, &model), SHEAF_INVALID, mistakes[i]);
    assert_error(
        sheaf_model_create(sheaf_value_item(zero_weights, 0), batch, dense_unit, NULL, &model),
        SHEAF_INVALID, "among trainable, non_trainable and local");
}

static sheaf_status attempt(void *state) {
    sheaf_model *model;
    sheaf_computation *evaluation = NULL;
    SHEAF_TRY(sheaf_model_trace(stack, batch, layered, state, &model));
    sheaf_status status = sheaf_model_evaluation(model, &evaluation);
    sheaf_release(evaluation);
    sheaf_release(model);
    return status;
}

static void test_out_of_memory(void **state) {
    (void)state;
    assert_survives_exhaustion(attempt, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_metrics_aggregate_as_declared),
        cmocka_unit_test(test_variables_become_weights),
        cmocka_unit_test(test_fedavg_trains_a_dense_unit),
        cmocka_unit_test(test_only_non_trainable_updates_reach_the_server),
        cmocka_unit_test(test_mistakes_are_named),
        cmocka_unit_test(test_out_of_memory),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
