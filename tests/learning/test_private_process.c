/* Stages and privacy for a model written in C. */
#include <math.h>

#include "sheaf/learning.h"
#include "sheaf/notation.h"
#include "sheaf/stack.h"
#include "tests/support/values.h"

enum {
    WIDTH = 10000
};

#define CLIENT "\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 1}, \"batch_size\": 4"
#define NOISE "\"noise_multiplier\": 3, \"delta\": 1e-5"
#define STAGES(list) "{\"client\": {" CLIENT "}, \"aggregator\": [" list "]}"
#define OF_CLIENTS STAGES("{\"name\": \"dp\", \"clip\": 2, " NOISE "}")
#define OF_ROWS "{\"client\": {" CLIENT ", \"dp\": {\"clip\": 2, \"sampling_rate\": 1, " NOISE "}}}"

static sheaf_status forward(void *unused, sheaf_pass *pass) {
    (void)unused;
    sheaf_builder *builder = pass->builder;
    sheaf_node *column =
        SHEAF_APPLY(builder, "expand_dims", pass->batch, sheaf_build_integer(builder, 1));
    pass->predictions = SHEAF_APPLY(builder, "matmul", column, pass->trainable);
    pass->loss = SHEAF_APPLY(builder, "mean", pass->predictions);
    return SHEAF_OK;
}

static int make_model(void **state) {
    sheaf_value *kernel, *weights;
    sheaf_type *batch;
    assert_ok(sheaf_value_tensor(SHEAF_FLOAT64, 2, (int64_t[]){1, WIDTH}, NULL, &kernel));
    assert_ok(sheaf_value_struct(1, (const char *[]){"trainable"}, &kernel, &weights));
    assert_ok(sheaf_type_from_text("float64[?]", &batch));
    assert_ok(sheaf_model_create(weights, batch, forward, NULL, (sheaf_model **)state));
    sheaf_release(batch);
    sheaf_release(weights);
    sheaf_release(kernel);
    return 0;
}

static int release_model(void **state) {
    sheaf_release(*state);
    return 0;
}

/* The result of a first round, in which four clients were expected. */
static sheaf_value *run_round(const sheaf_model *model, const char *settings, const char *clients) {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_computation *initialize, *next;
    sheaf_value *weights = sheaf_model_weights(model), *placed, *argument, *start, *result;
    sheaf_type *type;
    assert_ok(sheaf_runtime_create(NULL, &runtime));
    assert_ok(sheaf_stack_create(runtime, NULL, &stack));
    assert_ok(sheaf_model_process(model, settings, &initialize, &next));
    assert_ok(sheaf_value_type(weights, &type));
    assert_ok(sheaf_value_federated(type, SHEAF_AT_SERVER, 1, &weights, &placed));
    assert_ok(sheaf_value_struct(1, NULL, &placed, &argument));
    assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, initialize, argument), &start));
    sheaf_release(argument);
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_computation_type(next));
    sheaf_value *parts[] = {sheaf_value_field(start, "state"),
                            value_of(sheaf_retain(sheaf_type_item(parameter, 1)), "[1, 0, 100, 4]"),
                            value_of(sheaf_retain(sheaf_type_item(parameter, 2)), clients)};
    assert_ok(sheaf_value_struct(3, NULL, parts, &argument));
    assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, next, argument), &result));
    const void *made[] = {argument, parts[1],   parts[2], start, placed,
                          type,     initialize, next,     stack};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        sheaf_release(made[i]);
    sheaf_runtime_destroy(runtime);
    return result;
}

/* Takes `result`. The margin is seven standard errors. */
static void assert_only_noise(sheaf_value *result, double deviation) {
    const sheaf_value *state = sheaf_value_item(sheaf_value_field(result, "state"), 0);
    const double *kernel =
        sheaf_value_elements(sheaf_value_field(sheaf_value_field(state, "weights"), "trainable"));
    double variance = 0;
    for (size_t i = 0; i < WIDTH; i++)
        variance += kernel[i] * kernel[i] / WIDTH;
    assert_near(variance / (deviation * deviation), 1, 0.1);
    assert_int_equal(sheaf_value_count(sheaf_value_item(sheaf_value_field(result, "metrics"), 0)),
                     0);
    sheaf_release(result);
}

static void no_clients_still_get_noise(void **state) {
    assert_only_noise(run_round(*state, OF_CLIENTS, "[]"), 2 * 3 / 4.0);
}

/* If the empty one were dropped, or weighed less, its noise would not be averaged in. */
static void a_client_without_rows_is_like_any_other(void **state) {
    assert_only_noise(run_round(*state, OF_ROWS, "[[0, []], [1, [0, 0, 0]]]"),
                      2 * 3 / 4.0 / sqrt(2));
}

typedef struct attempt {
    const sheaf_model *model;
    const char *settings;
} attempt;

static sheaf_status attempt_process(void *state) {
    const attempt *given = state;
    sheaf_computation *initialize, *next;
    SHEAF_TRY(sheaf_model_process(given->model, given->settings, &initialize, &next));
    sheaf_release(initialize);
    sheaf_release(next);
    return SHEAF_OK;
}

static void a_target_needs_a_job(void **state) {
    attempt target = {*state,
                      STAGES("{\"name\": \"dp\", \"clip\": 1, \"epsilon\": 1, \"delta\": 0.1}")};
    assert_error(attempt_process(&target), SHEAF_INVALID, "sheaf_privacy_noise");
}

static void survives_exhaustion(void **state) {
    const char *const settings[] = {
        OF_ROWS,
        STAGES("{\"name\": \"quantize\", \"stream\": true},"
               "{\"name\": \"dp\", \"clip\": {\"quantile\": 0.5}, " NOISE "}"),
        STAGES("{\"name\": \"clip\", \"norm\": {\"quantile\": 0.5}},"
               "{\"name\": \"quantize\", \"bits\": 2}, {\"name\": \"median\"}"),
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        assert_survives_exhaustion(attempt_process, &(attempt){*state, settings[i]});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_clients_still_get_noise),
        cmocka_unit_test(a_client_without_rows_is_like_any_other),
        cmocka_unit_test(a_target_needs_a_job),
        cmocka_unit_test(survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, make_model, release_model);
}
