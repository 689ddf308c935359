/* A process whose clients keep state, driven from C, and its evaluation. */
#include "sheaf/learning.h"
#include "sheaf/notation.h"
#include "sheaf/stack.h"
#include "tests/support/values.h"

#define CLIENT(more)                                                                               \
    "\"client\": {\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 0.25}, \"batch_size\": 1," \
    " \"shuffle\": false" more "}"
#define PERSONAL CLIENT(", \"personal\": [\"own\", \"steps\", \"label\"]")
#define FINE_TUNE "\"evaluation\": {\"fine_tune\": {\"layers\": [\"own\"]}}"

#define WEIGHTS "[[0, 0], [0, \"text\"], []]"
#define NEW_CLIENT "[[[0], [0, \"text\"]], [0]]"
#define ROUND "[1, 0, 4, 2]"

typedef struct fixture {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_model *model;
} fixture;

/* Predicts shared + own, so that a step moves each by half of the error. */
static sheaf_status forward(void *unused, sheaf_pass *pass) {
    (void)unused;
    sheaf_builder *builder = pass->builder;
    pass->predictions =
        SHEAF_APPLY(builder, "subtract", SHEAF_APPLY(builder, "add", pass->trainable), pass->batch);
    pass->loss = SHEAF_APPLY(builder, "mean", SHEAF_APPLY(builder, "square", pass->predictions));
    sheaf_node *kept[] = {SHEAF_APPLY(builder, "add",
                                      sheaf_build_item(builder, pass->non_trainable, 0),
                                      sheaf_build_integer(builder, 1)),
                          sheaf_build_item(builder, pass->non_trainable, 1)};
    pass->non_trainable = sheaf_build_struct(builder, 2, (const char *[]){"steps", "label"}, kept);
    return SHEAF_OK;
}

static int set_up(void **state) {
    static fixture shared;
    sheaf_type *type, *batch;
    assert_ok(sheaf_type_from_text("<trainable=<shared=float64,own=float64>,"
                                   "non_trainable=<steps=int32,label=str>,local=<>>",
                                   &type));
    assert_ok(sheaf_type_from_text("float64[?]", &batch));
    sheaf_value *weights = value_of(type, WEIGHTS);
    assert_ok(sheaf_model_create(weights, batch, forward, NULL, &shared.model));
    assert_ok(sheaf_runtime_create(NULL, &shared.runtime));
    assert_ok(sheaf_stack_create(shared.runtime, NULL, &shared.stack));
    sheaf_release(batch);
    sheaf_release(weights);
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *self = *state;
    sheaf_release(self->model);
    sheaf_release(self->stack);
    sheaf_runtime_destroy(self->runtime);
    return 0;
}

/* Takes `function`. */
static sheaf_value *run(const fixture *self, sheaf_computation *function, const char *json) {
    sheaf_type *type = sheaf_type_parameter(sheaf_computation_type(function));
    sheaf_value *argument = value_of(sheaf_retain(type), json), *result;
    assert_ok(
        sheaf_future_wait(sheaf_executor_run(self->stack, NULL, function, argument), &result));
    sheaf_release(argument);
    sheaf_release(function);
    return result;
}

#define OWN(own, steps, control)                                                                   \
    "{\"personal\": {\"trainable\": {\"own\": " #own "}, \"non_trainable\": {\"steps\": " #steps   \
    ", \"label\": \"text\"}}, \"algorithm\": {\"shared\": " #control "}}"

static void only_kept_clients_change_their_states(void **state) {
    const fixture *self = *state;
    sheaf_computation *initialize, *next;
    assert_ok(sheaf_model_process(self->model,
                                  "{" PERSONAL ", \"algorithm\": {\"name\": \"scaffold\"}}",
                                  &initialize, &next));
    sheaf_value *first = run(self, initialize, "[" WEIGHTS "]");
    assert_json(sheaf_value_field(first, "client_state"), OWN(0.0, 0, 0.0));
    sheaf_value *round = run(self, next,
                             "[[" WEIGHTS ", [], [], [0]], " ROUND ","
                             " [[0, [4]], [1, [\"NaN\"]], [2, []]],"
                             " [" NEW_CLIENT ", " OWN(7, 3, 1) ", " NEW_CLIENT "]]");
    assert_json(sheaf_value_field(round, "client_states"),
                "[" OWN(2.0, 1, -8.0) ", " OWN(7.0, 3, 1.0) ", " OWN(0.0, 0, 0.0) "]");
    assert_json(sheaf_value_field(round, "state"),
                "{\"weights\": {\"trainable\": {\"shared\": 2.0, \"own\": 0.0}, \"non_trainable\": "
                "{\"steps\": 0, \"label\": \"text\"}, \"local\": []}, \"optimizer\": [], "
                "\"aggregator\": [], \"algorithm\": {\"shared\": -2.0}}");
    sheaf_release(first);
    sheaf_release(round);
}

static void assert_evaluation(const fixture *self, const char *settings, const char *argument,
                              const char *field, const char *expected) {
    sheaf_computation *evaluation;
    assert_ok(sheaf_model_personal_evaluation(self->model, settings, &evaluation));
    sheaf_value *result = run(self, evaluation, argument);
    assert_json(sheaf_value_field(result, field), expected);
    sheaf_release(result);
}

static void each_client_is_tested_with_its_own_tensors(void **state) {
    const char *argument = "[" WEIGHTS ", " ROUND ", [[0, [5]], [1, [1, 1, 1]]],"
                           " [[[2], [0, \"\"]], [[0], [0, \"\"]]]]";
    assert_evaluation(*state, "{" PERSONAL "}", argument, "client_metrics",
                      "[{\"examples\": 1, \"loss\": 9.0}, {\"examples\": 3, \"loss\": 1.0}]");
    assert_evaluation(*state, "{" PERSONAL "}", argument, "metrics",
                      "{\"examples\": 4, \"loss\": 3.0}");
}

/* Client 9 is beyond the population, and so fits on its second test example. */
static void clients_adapt_before_they_are_tested(void **state) {
    const char *argument =
        "[" WEIGHTS ", " ROUND ", [[0, [5]], [9, [4, 6]]], [[0, [2]], [9, [100]]]]";
    assert_evaluation(
        *state, "{" CLIENT("") ", " FINE_TUNE "}", argument, "client_metrics",
        "[{\"examples\": 1, \"loss\": 16.0, \"baseline\": {\"examples\": 1, \"loss\": 25.0}}, "
        "{\"examples\": 1, \"loss\": 1.0, \"baseline\": {\"examples\": 1, \"loss\": 16.0}}]");
    assert_evaluation(
        *state, "{" CLIENT("") ", \"algorithm\": {\"name\": \"fedrecon\", \"local\": [\"own\"]}}",
        argument, "metrics", "{\"examples\": 2, \"loss\": 8.5}");
}

static void refuses_a_name_that_the_model_lacks(void **state) {
    const fixture *self = *state;
    sheaf_computation *evaluation;
    assert_error(sheaf_model_personal_evaluation(
                     self->model, "{" CLIENT(", \"personal\": [\"mine\"]") "}", &evaluation),
                 SHEAF_INVALID, "client.personal[0]");
}

static sheaf_status attempt_process(void *model) {
    sheaf_computation *initialize, *next;
    SHEAF_TRY(sheaf_model_process(
        model, "{" PERSONAL ", \"algorithm\": {\"name\": \"scaffold\"}, \"client_metrics\": true}",
        &initialize, &next));
    sheaf_release(initialize);
    sheaf_release(next);
    return SHEAF_OK;
}

static sheaf_status attempt_evaluation(void *model) {
    sheaf_computation *evaluation;
    SHEAF_TRY(sheaf_model_personal_evaluation(model, "{" PERSONAL ", " FINE_TUNE "}", &evaluation));
    sheaf_release(evaluation);
    return SHEAF_OK;
}

static void survives_exhaustion(void **state) {
    const fixture *self = *state;
    assert_survives_exhaustion(attempt_process, self->model);
    assert_survives_exhaustion(attempt_evaluation, self->model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_kept_clients_change_their_states),
        cmocka_unit_test(each_client_is_tested_with_its_own_tensors),
        cmocka_unit_test(clients_adapt_before_they_are_tested),
        cmocka_unit_test(refuses_a_name_that_the_model_lacks),
        cmocka_unit_test(survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
