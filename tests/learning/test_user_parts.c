/* A GAN and a user's parts, for models written in C. */
#include <stdio.h>

#include "sheaf/gan.h"
#include "sheaf/learning.h"
#include "tests/support/stacks.h"

#define CLIENT                                                                                     \
    "\"client\": {\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 0.5}, \"batch_size\": 2,"  \
    " \"shuffle\": false"
#define SERVER                                                                                     \
    "\"server\": {\"generator\": {\"optimizer\": {\"name\": \"sgd\", \"learning_rate\": 1}}}"
#define SETTINGS "{\"algorithm\": {\"name\": \"gan\"}, " CLIENT "}, " SERVER "}"

static sheaf_type *parsed(const char *text) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(text, &type));
    return type;
}

/* The generator ignores its noise, and the discriminator is linear. */
static sheaf_status forward(void *is_generator, sheaf_pass *pass) {
    sheaf_builder *builder = pass->builder;
    sheaf_node *w = sheaf_build_field(builder, pass->trainable, "w");
    pass->predictions =
        is_generator
            ? SHEAF_APPLY(builder, "add", SHEAF_APPLY(builder, "zeros_like", pass->batch), w)
            : SHEAF_APPLY(builder, "multiply", pass->batch, w);
    pass->loss = SHEAF_APPLY(builder, "mean", pass->predictions);
    return SHEAF_OK;
}

static sheaf_model *network(bool is_generator, const char *batch_type) {
    sheaf_value *weights =
        value_of(parsed("<trainable=<w=float64>>"), is_generator ? "[[1]]" : "[[2]]");
    sheaf_type *batch = parsed(batch_type);
    sheaf_model *model;
    assert_ok(sheaf_model_create(weights, batch, forward, is_generator ? batch : NULL, &model));
    sheaf_release(batch);
    sheaf_release(weights);
    return model;
}

static sheaf_gan_options both_networks(const char *samples) {
    return (sheaf_gan_options){sizeof(sheaf_gan_options), network(true, "float64[?]"),
                               network(false, samples), .penalty = 1};
}

static void release_networks(const sheaf_gan_options *options) {
    sheaf_release(options->generator);
    sheaf_release(options->discriminator);
}

static sheaf_value *run(sheaf_executor *stack, const sheaf_computation *function,
                        const char *json) {
    sheaf_type *type = sheaf_type_parameter(sheaf_computation_type(function));
    sheaf_value *argument = value_of(sheaf_retain(type), json), *result;
    assert_ok(sheaf_future_wait(sheaf_executor_run(stack, NULL, function, argument), &result));
    sheaf_release(argument);
    return result;
}

static sheaf_status scaled_loss(void *factor, const sheaf_gan_batch *batch, sheaf_node **loss) {
    sheaf_builder *builder = batch->builder;
    sheaf_node *score =
        SHEAF_APPLY(builder, "mean", sheaf_build_call(builder, batch->discriminator, batch->fake));
    *loss = SHEAF_APPLY(builder, "multiply", score, sheaf_build_real(builder, *(double *)factor));
    return SHEAF_OK;
}

static double weight_in(const sheaf_value *state, const char *part, const char *name) {
    const sheaf_value *tensors = sheaf_value_field(sheaf_value_field(state, "weights"), part);
    return *(const double *)sheaf_value_elements(sheaf_value_field(tensors, name));
}

/* The discriminator's gradient is fake - real + 2 (w - 1), which is -2 and then 4. */
static void a_round_moves_both_networks(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(2);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    sheaf_gan_options options = both_networks("float64[?]");
    options.generator_loss = scaled_loss;
    options.user_data = &(double){-3};
    sheaf_model *gan;
    sheaf_computation *initialize, *next;
    assert_ok(sheaf_gan_create(&options, &gan));
    release_networks(&options);
    assert_ok(sheaf_model_process(gan, SETTINGS, &initialize, &next));
    sheaf_value *round = run(stack, next,
                             "[[[[2], [1], []], [], [], [0, [0, []], [0, []]]], [1, 0, 1, 1],"
                             " [[0, [4, 6, 1]]]]");
    sheaf_value *after = sheaf_value_item(sheaf_value_field(round, "state"), 0);
    assert_near(weight_in(after, "trainable", "discriminator/w"), 1, 1e-9);
    assert_near(weight_in(after, "non_trainable", "generator/w"), 4, 1e-9);
    assert_json(sheaf_value_field(after, "algorithm"),
                "{\"rounds\": 1, \"generator\": {\"examples\": 2, \"optimizer\": []}, "
                "\"discriminator\": {\"examples\": 3, \"optimizer\": []}}");
    sheaf_value *samples = run(stack, sheaf_model_prediction(gan), "[[[1], [4], []], [0.5, -1]]");
    assert_json(samples, "[4.0, 4.0]");
    sheaf_release(samples);
    sheaf_release(round);
    sheaf_release(initialize);
    sheaf_release(next);
    sheaf_release(gan);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

static sheaf_status no_scalar(void *unused, const sheaf_gan_batch *batch, sheaf_node **loss) {
    (void)unused;
    *loss = batch->fake;
    return SHEAF_OK;
}

static void refuses_what_does_not_fit(void **state) {
    (void)state;
    sheaf_model *gan;
    sheaf_gan_options options = both_networks("float64[?,3]");
    assert_error(sheaf_gan_create(NULL, &gan), SHEAF_INVALID, "needs both");
    assert_error(sheaf_gan_create(&options, &gan), SHEAF_INVALID, "takes float64[?,3]");
    release_networks(&options);
    options = both_networks("float64[?]");
    options.generator_loss = no_scalar;
    assert_error(sheaf_gan_create(&options, &gan), SHEAF_INVALID,
                 "the generator's loss: expected a float scalar, found float64[?]");
    options.penalty = -1;
    assert_error(sheaf_gan_create(&options, &gan), SHEAF_INVALID, "penalty");
    release_networks(&options);
}

static sheaf_status attempt_process(const sheaf_model *model, const char *settings) {
    sheaf_computation *initialize, *next;
    SHEAF_TRY(sheaf_model_process(model, settings, &initialize, &next));
    sheaf_release(initialize);
    sheaf_release(next);
    return SHEAF_OK;
}

static sheaf_status attempt_gan(void *options) {
    sheaf_model *gan;
    SHEAF_TRY(sheaf_gan_create(options, &gan));
    sheaf_status status = attempt_process(
        gan,
        "{\"algorithm\": {\"name\": \"gan\", \"variant\": \"fedadam\"}, " CLIENT "}, " SERVER "}");
    sheaf_release(gan);
    return status;
}

static void a_gan_survives_exhaustion(void **state) {
    (void)state;
    sheaf_gan_options options = both_networks("float64[?]");
    assert_survives_exhaustion(attempt_gan, &options);
    release_networks(&options);
}

typedef struct attempt {
    sheaf_model *model;
    char settings[2048];
} attempt;

static sheaf_status attempt_parts(void *state) {
    const attempt *given = state;
    return attempt_process(given->model, given->settings);
}

static void programs_survive_exhaustion(void **state) {
    (void)state;
    char *folder = temporary_folder();
    char *update = put_text(folder, "update.sheaf",
                            "(weights: Weights, state: bool -> <update=weights * options.rate,"
                            " state=options.on, metrics=<n=1>>)");
    char *each =
        put_text(folder, "each.sheaf", "(update: Weights -> <update=update, metrics=<n=1>>)");
    char *last = put_text(folder, "last.sheaf",
                          "(updates: Matrix -> from_vector(sum(updates, 0), zeros(Weights)))");
    char *round = put_text(
        folder, "round.sheaf",
        "(state: <weights=Weights, n=int32>@SERVER -> <state=state, metrics=<n=state.n>>)");
    attempt given = {.model = network(false, "float64[?]")};
    snprintf(given.settings, sizeof given.settings,
             "{" CLIENT
             ", \"update\": {\"program\": \"%s\", \"options\": {\"rate\": 2, \"on\": true}}},"
             " \"aggregator\": [{\"program\": \"%s\"}, {\"program\": \"%s\"}]}",
             update, each, last);
    assert_survives_exhaustion(attempt_parts, &given);
    snprintf(given.settings, sizeof given.settings, "{\"algorithm\": {\"program\": \"%s\"}}",
             round);
    assert_survives_exhaustion(attempt_parts, &given);
    void *all[] = {given.model, update, each, last, round, folder};
    for (size_t i = 0; i < SHEAF_COUNT(all); i++)
        sheaf_release(all[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_round_moves_both_networks),
        cmocka_unit_test(refuses_what_does_not_fit),
        cmocka_unit_test(a_gan_survives_exhaustion),
        cmocka_unit_test(programs_survive_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
