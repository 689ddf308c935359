/* A job's layers: their tensors, initializers and losses. */
#include "learning/models/weights.h"
#include <string.h>

#include "tests/support/job_fixture.h"

static sheaf_value *starting_weights(const char *folder, const char *const *overrides) {
    sheaf_job *job = job_with(folder, overrides);
    sheaf_value *nested, *flat;
    assert_ok(sheaf_network_start(&job->model, 3, &nested));
    assert_ok(sheaf_weights_flatten(nested, &flat));
    sheaf_release(nested);
    sheaf_release(job);
    return flat;
}

static void tensors_have_the_names_and_shapes_of_keras(void **state) {
    sheaf_value *weights = starting_weights(
        *state, SHEAF_WORDS("model.layers=[{\"type\": \"reshape\", \"target_shape\": [-1, 2]},"
                            "{\"type\": \"dense\", \"units\": 5, \"use_bias\": false},"
                            "{\"type\": \"flatten\"},"
                            "{\"type\": \"dense\", \"units\": 3, \"name\": \"head\"}]"));
    const struct {
        const char *name, *type;
    } expected[] = {{"dense_1/kernel", "float32[2,5]"},
                    {"head/kernel", "float32[10,3]"},
                    {"head/bias", "float32[3]"}};
    assert_int_equal(sheaf_value_count(weights), SHEAF_COUNT(expected));
    for (size_t i = 0; i < SHEAF_COUNT(expected); i++) {
        sheaf_type *type;
        assert_string_equal(sheaf_value_name(weights, i), expected[i].name);
        assert_ok(sheaf_value_type(sheaf_value_item(weights, i), &type));
        assert_type(type, expected[i].type);
        sheaf_release(type);
    }
    assert_json(sheaf_value_field(weights, "head/bias"), "[0.0, 0.0, 0.0]");
    sheaf_release(weights);
}

static void kernels_start_glorot_uniform(void **state) {
    sheaf_value *weights =
        starting_weights(*state, SHEAF_WORDS("model.input=[400]", "model.layers[1].units=200"));
    const float *kernel = sheaf_value_elements(sheaf_value_field(weights, "dense_1/kernel"));
    double limit = sqrt(6.0 / (400 + 200)), largest = 0, mean = 0, variance = 0;
    size_t count = (size_t)400 * 200;
    for (size_t i = 0; i < count; i++) {
        double share = kernel[i] / limit;
        largest = fmax(largest, fabs(share));
        mean += share / (double)count;
        variance += share * share / (double)count;
    }
    assert_near(largest, 1, 1e-3);
    assert_near(mean, 0, 0.01);
    assert_near(variance, 1.0 / 3, 0.005);
    sheaf_release(weights);
}

static void equal_layers_start_differently(void **state) {
    sheaf_value *weights =
        starting_weights(*state, SHEAF_WORDS("model.layers[0]={\"type\": \"dense\", \"units\": 4}",
                                             "model.layers[1].units=4"));
    assert_false(sheaf_value_equal(sheaf_value_field(weights, "dense_0/kernel"),
                                   sheaf_value_field(weights, "dense_1/kernel")));
    sheaf_release(weights);
}

static bool folds(const char *folder, const char *loss, const char *activation) {
    char settings[2][80];
    snprintf(settings[0], sizeof settings[0], "model.loss=\"%s\"", loss);
    snprintf(settings[1], sizeof settings[1], "model.layers[1].activation=\"%s\"", activation);
    sheaf_job *job = job_with(folder, SHEAF_WORDS(settings[0], settings[1]));
    bool folded = !job->model.layers[1].activation;
    sheaf_release(job);
    return folded;
}

static void a_loss_folds_only_its_own_activation(void **state) {
    assert_true(folds(*state, "sparse_categorical_crossentropy", "softmax"));
    assert_true(folds(*state, "binary_crossentropy", "sigmoid"));
    assert_false(folds(*state, "sparse_categorical_crossentropy", "sigmoid"));
    assert_false(folds(*state, "binary_crossentropy", "softmax"));
    assert_false(folds(*state, "mean_squared_error", "sigmoid"));
}

static sheaf_status attempt_model(void *loaded) {
    const sheaf_job *job = loaded;
    sheaf_value *weights = NULL;
    sheaf_type *batch = NULL;
    sheaf_model *model = NULL;
    SHEAF_TRY(sheaf_network_start(&job->model, 0, &weights));
    sheaf_input_spec needs = sheaf_input_spec_of(&job->model);
    int64_t sizes[SHEAF_MAX_RANK] = {0};
    memcpy(sizes + 1, needs.input.sizes, needs.input.rank * sizeof *sizes);
    sheaf_value *x = NULL;
    sheaf_status status = sheaf_value_tensor(SHEAF_UINT8, needs.input.rank + 1, sizes, NULL, &x);
    if (!status)
        status = sheaf_batch_type(&needs, x, SHEAF_UINT8, &batch);
    sheaf_release(x);
    if (!status)
        status = sheaf_network_model(&job->model, weights, batch, &model);
    sheaf_release(model);
    sheaf_release(batch);
    sheaf_release(weights);
    return status;
}

typedef struct variant {
    const char *folder, *setting;
} variant;

static sheaf_status attempt_variant(void *state) {
    const variant *variant = state;
    sheaf_job *job;
    char *summary = NULL;
    SHEAF_TRY(load_job(variant->folder, SHEAF_WORDS(variant->setting), &job));
    sheaf_status status = sheaf_job_summary(job, &summary);
    if (!status)
        status = attempt_model(job);
    sheaf_release(summary);
    sheaf_release(job);
    return status;
}

static void survives_exhaustion(void **state) {
    static const char *const settings[] = {
        "model.layers=[{\"type\": \"reshape\", \"target_shape\": [2, 2]},"
        "{\"type\": \"lstm\", \"units\": 1, \"return_sequences\": true},"
        "{\"type\": \"batch_normalization\", \"name\": \"a\"},"
        "{\"type\": \"batch_normalization\", \"shares\": \"a\"}]",
        "model.layers=[{\"type\": \"embedding\", \"input_dim\": 3, \"output_dim\": 2,"
        "\"mask_zero\": true, \"name\": \"a\"}, {\"type\": \"sine_position_encoding\"},"
        "{\"type\": \"concatenate\", \"inputs\": [\"a\", \"sine_position_encoding_1\"], \"axis\": "
        "1},"
        "{\"type\": \"transformer_block\", \"num_heads\": 1, \"intermediate_dim\": 1,"
        "\"lora_rank\": 1, \"dropout\": 0.5}, {\"type\": \"global_max_pooling1d\"},"
        "{\"type\": \"dense\", \"tied_to\": \"a\"}]",
        "model.layers=[{\"type\": \"reshape\", \"target_shape\": [2, 2, 1]},"
        "{\"type\": \"zero_padding2d\"}, {\"type\": \"random_crop\", \"height\": 1, \"width\": 1},"
        "{\"type\": \"random_flip\"}, {\"type\": \"dense\", \"units\": 2}]",
        "model={\"input\": [4], \"program\": \"net.sheaf\", \"loss\": \"mean_squared_error\"}",
        ("model={\"input\": [4], \"program\": \"sized.sheaf\", \"options\": {\"n\": 2},"
         "\"loss\": \"mean_squared_error\"}"),
    };
    sheaf_release(put_text(*state, "net.sheaf",
                           "(weights: <a=<b=float32>>, x: float32[?,4] -> <output=x * weights.a.b, "
                           "weights=weights>)"));
    sheaf_release(put_text(*state, "sized.sheaf",
                           "(weights: <a=float32[options.n]>, x: float32[?,4] -> "
                           "reshape(x, [-1, 2, options.n]) * weights.a)"));
    for (size_t i = 0; i < SHEAF_COUNT(settings); i++)
        assert_survives_exhaustion(attempt_variant, &(variant){*state, settings[i]});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_have_the_names_and_shapes_of_keras),
        cmocka_unit_test(kernels_start_glorot_uniform),
        cmocka_unit_test(equal_layers_start_differently),
        cmocka_unit_test(a_loss_folds_only_its_own_activation),
        cmocka_unit_test(survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, write_job, remove_job);
}
