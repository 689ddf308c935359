/* The host's side of training: it samples a cohort, calls the round, and keeps the state. */
#include <time.h>

#include "learning/data/population.h"
#include "learning/embedded.h"
#include "learning/evaluation.h"
#include "learning/fields.h"
#include "learning/rounds/algorithm.h"
#include "serialization/safetensors.h"

struct sheaf_training {
    sheaf_job *job;
    sheaf_executor *stack;
    sheaf_population *population;
    sheaf_cohort cohort;
    sheaf_handle *round;
    sheaf_evaluation *evaluation; /* NULL without test data */
    sheaf_value *state;
    size_t finished; /* rounds */
};

static void destroy_training(void *object) {
    sheaf_training *training = object;
    sheaf_release(training->state);
    sheaf_release(training->round);
    sheaf_release(training->population);
    sheaf_release(training->evaluation);
    sheaf_release(training->stack);
    sheaf_release(training->job);
}

/* A job's training data, and its model for them. */
typedef struct inputs {
    sheaf_dataset *dataset;
    sheaf_model *model;
} inputs;

static sheaf_status load_inputs(const sheaf_job *job, inputs *out) {
    sheaf_value *weights;
    SHEAF_TRY(sheaf_dataset_load(&job->data.train, &job->model, &out->dataset));
    SHEAF_TRY(
        sheaf_network_start(&job->model, sheaf_job_seed(job, SHEAF_CHANCE_OF_WEIGHTS), &weights));
    sheaf_status status =
        sheaf_network_model(&job->model, weights, out->dataset->batch_type, &out->model);
    sheaf_release(weights);
    return status;
}

static void clear_inputs(inputs *inputs) {
    sheaf_release(inputs->dataset);
    sheaf_release(inputs->model);
}

sheaf_status sheaf_job_computation(const sheaf_job *job, sheaf_computation **out) {
    inputs inputs = {0};
    sheaf_status status = load_inputs(job, &inputs);
    if (!status)
        status = sheaf_task_compose(inputs.model, &job->recipe, job->recipe.algorithm->next, out);
    clear_inputs(&inputs);
    return status;
}

static sheaf_value *at_server(const sheaf_value *placed) {
    return sheaf_value_item(placed, 0);
}

static sheaf_status initialize(sheaf_training *training, const sheaf_model *model) {
    const sheaf_recipe *recipe = &training->job->recipe;
    sheaf_handle *function;
    sheaf_value *state = NULL;
    SHEAF_TRY(
        sheaf_embed_task(training->stack, model, recipe, recipe->algorithm->initialize, &function));
    sheaf_status status =
        sheaf_embedded_call(training->stack, NULL, function, &model->weights, &state);
    if (!status)
        training->state = sheaf_retain(at_server(state));
    sheaf_release(state);
    sheaf_release(function);
    return status;
}

static sheaf_status prepare(sheaf_training *training, sheaf_runtime *runtime,
                            const inputs *inputs) {
    const sheaf_job *job = training->job;
    const sheaf_model *model = inputs->model;
    SHEAF_TRY(sheaf_population_create(runtime, inputs->dataset, &job->data.partition,
                                      sheaf_job_seed(job, SHEAF_CHANCE_OF_PARTITION),
                                      &training->population));
    SHEAF_TRY(sheaf_cohort_read(job->cohort.place, sheaf_population_count(training->population),
                                &training->cohort));
    if (job->data.test.format)
        SHEAF_TRY(sheaf_evaluation_create(job, model->weights, runtime, training->stack,
                                          &training->evaluation));
    SHEAF_TRY(sheaf_embed_task(training->stack, model, &job->recipe, job->recipe.algorithm->next,
                               &training->round));
    return initialize(training, model);
}

sheaf_status sheaf_training_create(const sheaf_job *job, sheaf_runtime *runtime,
                                   sheaf_executor *stack, sheaf_training **out) {
    sheaf_training *training = sheaf_object_create(sizeof *training, destroy_training);
    if (!training)
        return sheaf_no_memory();
    *training = (sheaf_training){.job = sheaf_retain(job), .stack = sheaf_retain(stack)};
    inputs inputs = {0};
    sheaf_status status = load_inputs(job, &inputs);
    if (!status)
        status = prepare(training, runtime, &inputs);
    clear_inputs(&inputs);
    if (status)
        sheaf_release(training);
    else
        *out = training;
    return status;
}

static sheaf_status evaluate(const sheaf_training *training, const sheaf_context *context,
                             const sheaf_value *state, sheaf_value **out) {
    return sheaf_evaluation_run(training->evaluation, context, sheaf_value_field(state, "weights"),
                                out);
}

sheaf_status sheaf_training_evaluate(sheaf_training *training, const sheaf_context *context,
                                     sheaf_value **out) {
    SHEAF_TRY(sheaf_job_expect_test(training->job));
    return evaluate(training, context, training->state, out);
}

/* What a round gave, before the training moves on to it. */
typedef struct outcome {
    sheaf_value *result;
    int64_t sampled;
    double seconds;
} outcome;

static int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static sheaf_status sample(const sheaf_training *training, sheaf_value **out) {
    const sheaf_job *job = training->job;
    sheaf_rows *chosen;
    SHEAF_TRY(sheaf_cohort_sample(&training->cohort, sheaf_job_seed(job, SHEAF_CHANCE_OF_COHORTS),
                                  training->finished, &chosen));
    sheaf_status status = sheaf_population_cohort(training->population, chosen, out);
    sheaf_release(chosen);
    return status;
}

static sheaf_status run_round(const sheaf_training *training, const sheaf_context *context,
                              outcome *out) {
    int64_t start = microseconds();
    uint64_t bits =
        sheaf_random(sheaf_job_seed(training->job, SHEAF_CHANCE_OF_ROUNDS), training->finished);
    sheaf_value *clients, *seed = NULL;
    SHEAF_TRY(sample(training, &clients));
    sheaf_status status = sheaf_value_tensor(SHEAF_INT64, 0, NULL, &bits, &seed);
    if (!status)
        status =
            sheaf_embedded_call(training->stack, context, training->round,
                                (sheaf_value *[]){training->state, seed, clients}, &out->result);
    out->sampled = (int64_t)sheaf_value_count(clients);
    sheaf_release(seed);
    sheaf_release(clients);
    out->seconds = (double)(microseconds() - start) / 1e6;
    return status;
}

static sheaf_value *part_of(const outcome *outcome, const char *name) {
    return at_server(sheaf_value_field(outcome->result, name));
}

/* A mean over no examples is left out. */
static sheaf_status add_train_metrics(sheaf_fields *line, sheaf_value *metrics, int64_t kept) {
    if (kept)
        return sheaf_fields_take(line, "train", sheaf_retain(metrics));
    sheaf_value *examples = sheaf_value_field(metrics, "examples"), *only;
    SHEAF_TRY(sheaf_value_struct(1, SHEAF_WORDS("examples"), &examples, &only));
    return sheaf_fields_take(line, "train", only);
}

static sheaf_status describe(const sheaf_training *training, const sheaf_context *context,
                             const outcome *outcome, sheaf_fields *line) {
    size_t every = training->job->evaluate_every;
    int64_t round = (int64_t)training->finished + 1;
    int64_t kept = *(const int64_t *)sheaf_tensor_elements(part_of(outcome, "kept"));
    int64_t dropped = outcome->sampled - kept;
    SHEAF_TRY(sheaf_fields_add_scalar(line, "round", SHEAF_INT64, &round));
    SHEAF_TRY(sheaf_fields_add_scalar(line, "seconds", SHEAF_FLOAT64, &outcome->seconds));
    SHEAF_TRY(sheaf_fields_add_scalar(line, "clients", SHEAF_INT64, &outcome->sampled));
    SHEAF_TRY(sheaf_fields_add_scalar(line, "dropped", SHEAF_INT64, &dropped));
    SHEAF_TRY(add_train_metrics(line, part_of(outcome, "train"), kept));
    if (!training->evaluation || !every || (size_t)round % every)
        return SHEAF_OK;
    sheaf_value *test = NULL;
    SHEAF_TRY(evaluate(training, context, part_of(outcome, "state"), &test));
    return sheaf_fields_take(line, "test", test);
}

sheaf_status sheaf_training_next(sheaf_training *training, const sheaf_context *context,
                                 sheaf_value **out) {
    outcome outcome = {0};
    sheaf_fields line = {0};
    sheaf_status status = run_round(training, context, &outcome);
    if (!status)
        status = sheaf_fields_finish(&line, describe(training, context, &outcome, &line), out);
    if (!status) {
        sheaf_release(training->state);
        training->state = sheaf_retain(part_of(&outcome, "state"));
        training->finished++;
    }
    sheaf_release(outcome.result);
    return sheaf_annotate(status, "round %zu", training->finished + 1);
}

sheaf_status sheaf_training_weights(const sheaf_training *training, sheaf_value **out) {
    return sheaf_weights_flatten(sheaf_value_field(training->state, "weights"), out);
}

sheaf_status sheaf_training_save(const sheaf_training *training, const char *path) {
    sheaf_value *weights;
    sheaf_bytes *bytes = NULL;
    SHEAF_TRY(sheaf_training_weights(training, &weights));
    sheaf_status status = sheaf_safetensors_write(weights, NULL, &bytes);
    if (!status)
        status = sheaf_file_write(path, bytes->data, bytes->size);
    sheaf_release(bytes);
    sheaf_release(weights);
    return status;
}
