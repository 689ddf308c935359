/* A training's present weights: testing them, and saving them. */
#include "jobs/training/operation.h"
#include "jobs/training/personal.h"
#include "jobs/training/training.h"
#include "learning/models/model.h"
#include "learning/models/model_file.h"
#include "serialization/tensors/safetensors.h"

enum {
    LEAST_SURVEYED = 10,
    MOST_SURVEYED = 100
};

static sheaf_future *start_test(const sheaf_training *training, const sheaf_evaluation *evaluation,
                                const sheaf_context *context, const sheaf_value *state,
                                size_t number) {
    SHEAF_SCOPED sheaf_value *round = NULL;
    SHEAF_TRY_ASYNC(sheaf_job_round(training->job, number, &training->cohort, NULL, &round));
    sheaf_candidate candidate = {sheaf_value_field(state, "weights"), round,
                                 training->client_states};
    return sheaf_evaluation_start(evaluation, context, &candidate);
}

sheaf_future *sheaf_training_test(const sheaf_training *training, const sheaf_context *context,
                                  const sheaf_value *state, size_t number) {
    return start_test(training, training->evaluation, context, state, number);
}

static void end_evaluation(sheaf_operation *self, sheaf_status status, sheaf_value *results) {
    sheaf_value *metrics = status ? NULL : sheaf_retain(sheaf_value_field(results, "test"));
    sheaf_release(results);
    sheaf_operation_end(self, status, metrics);
}

static void open_and_test(sheaf_operation *self, sheaf_status status, sheaf_value *unused) {
    (void)unused;
    sheaf_training *training = self->training;
    if (!status)
        status = sheaf_actor_refusal(self->listener.actor);
    if (!status)
        status = sheaf_training_open_test(training, self->context);
    sheaf_operation_await(
        self,
        status ? sheaf_future_failed(status)
               : sheaf_training_test(training, self->context, training->state, training->finished),
        end_evaluation);
}

/* A private job has not read its test data, so its first evaluation begins on a thread that may
 * wait. */
sheaf_future *sheaf_training_start_evaluation(sheaf_training *training,
                                              const sheaf_context *context) {
    sheaf_operation *self;
    SHEAF_TRY_ASYNC(sheaf_job_expect_test(training->job));
    SHEAF_TRY_ASYNC(sheaf_training_expect_idle(training));
    SHEAF_TRY_ASYNC(
        sheaf_operation_begin(training, context, sizeof *self, !training->evaluation, &self));
    sheaf_operation_await(self, sheaf_future_ready(NULL), open_and_test);
    return &self->future;
}

sheaf_status sheaf_training_evaluate(sheaf_training *training, const sheaf_context *context,
                                     sheaf_value **out) {
    SHEAF_TRY(sheaf_expect_may_wait());
    return sheaf_future_wait(sheaf_training_start_evaluation(training, context), out);
}

/* A tenth of the clients that have trained, so that a short run is not slowed by its report. */
static size_t count_surveyed(const sheaf_training *training) {
    size_t tenth = training->finished * training->cohort.size / 10;
    return tenth < LEAST_SURVEYED ? LEAST_SURVEYED : tenth < MOST_SURVEYED ? tenth : MOST_SURVEYED;
}

sheaf_status sheaf_training_survey(const sheaf_training *training, const sheaf_context *context,
                                   sheaf_value **out) {
    SHEAF_SCOPED sheaf_evaluation *survey = NULL;
    SHEAF_TRY(sheaf_training_expect_idle(training));
    SHEAF_TRY(sheaf_evaluation_of_sample(training->job, training->dataset, training->model->weights,
                                         training->stack, count_surveyed(training), &survey));
    return sheaf_evaluation_wait(
        start_test(training, survey, context, training->state, training->finished),
        "per_client_test", out);
}

sheaf_status sheaf_training_weights(const sheaf_training *training, sheaf_value **out) {
    SHEAF_TRY(sheaf_training_expect_idle(training));
    return sheaf_weights_to_tensors(&training->job->model.weights,
                                    sheaf_value_field(training->state, "weights"), out);
}

sheaf_status sheaf_training_write(const sheaf_training *training, const sheaf_value *weights,
                                  const sheaf_client_states *client_states,
                                  sheaf_destination file) {
    SHEAF_SCOPED sheaf_value *tensors = NULL;
    SHEAF_TRY(sheaf_weights_to_tensors(&training->job->model.weights, weights, &tensors));
    if (training->job->config.personal.value)
        SHEAF_TRY(sheaf_personal_file_write(file, client_states, training->dataset->train));
    return sheaf_model_file_write(file, training->dataset->metadata, tensors);
}

sheaf_status sheaf_training_to_safetensors(const sheaf_training *training, char **bytes,
                                           size_t *size) {
    SHEAF_SCOPED sheaf_value *weights = NULL;
    SHEAF_SCOPED sheaf_bytes *file = NULL;
    SHEAF_TRY(sheaf_training_weights(training, &weights));
    SHEAF_TRY(sheaf_safetensors_write(weights, training->dataset->metadata, &file));
    char *copy = sheaf_text_copy(file->data, file->size);
    if (!copy)
        return sheaf_no_memory();
    *bytes = copy;
    *size = file->size;
    return SHEAF_OK;
}

sheaf_status sheaf_training_save(const sheaf_training *training, const char *path) {
    SHEAF_TRY(sheaf_training_expect_idle(training));
    return sheaf_training_write(training, sheaf_value_field(training->state, "weights"),
                                training->client_states, sheaf_destination_of(path));
}
