/* A training's present weights: testing them, and saving them. */
#include "jobs/training/personal.h"
#include "jobs/training/training.h"
#include "learning/models/model.h"
#include "learning/models/model_file.h"

enum {
    LEAST_SURVEYED = 10,
    MOST_SURVEYED = 100
};

static sheaf_status run_test(const sheaf_training *training, const sheaf_evaluation *evaluation,
                             const sheaf_context *context, const sheaf_value *state, size_t number,
                             sheaf_fields *line) {
    sheaf_candidate candidate = {.weights = sheaf_value_field(state, "weights"),
                                 .client_states = training->client_states};
    SHEAF_TRY(sheaf_job_round(training->job, number, &training->cohort, NULL, &candidate.round));
    sheaf_status status = sheaf_evaluation_run(evaluation, context, &candidate, line);
    sheaf_release(candidate.round);
    return status;
}

sheaf_status sheaf_training_test(const sheaf_training *training, const sheaf_context *context,
                                 const sheaf_value *state, size_t number, sheaf_fields *line) {
    return run_test(training, training->evaluation, context, state, number, line);
}

sheaf_status sheaf_training_evaluate(sheaf_training *training, const sheaf_context *context,
                                     sheaf_value **out) {
    sheaf_fields line = {0};
    SHEAF_TRY(sheaf_job_expect_test(training->job));
    SHEAF_TRY(sheaf_training_open_test(training, context));
    return sheaf_fields_pick(
        &line, sheaf_training_test(training, context, training->state, training->finished, &line),
        "test", out);
}

/* A tenth of the clients that have trained, so that a short run is not slowed by its report. */
static size_t count_surveyed(const sheaf_training *training) {
    size_t tenth = training->finished * training->cohort.size / 10;
    return tenth < LEAST_SURVEYED ? LEAST_SURVEYED : tenth < MOST_SURVEYED ? tenth : MOST_SURVEYED;
}

sheaf_status sheaf_training_survey(const sheaf_training *training, const sheaf_context *context,
                                   sheaf_value **out) {
    sheaf_evaluation *survey;
    sheaf_fields line = {0};
    SHEAF_TRY(sheaf_evaluation_of_sample(training->job, training->dataset, training->model->weights,
                                         training->stack, count_surveyed(training), &survey));
    sheaf_status status =
        run_test(training, survey, context, training->state, training->finished, &line);
    sheaf_release(survey);
    return sheaf_fields_pick(&line, status, "per_client_test", out);
}

sheaf_status sheaf_training_weights(const sheaf_training *training, sheaf_value **out) {
    return sheaf_weights_flatten(sheaf_value_field(training->state, "weights"), out);
}

sheaf_status sheaf_training_write(const sheaf_training *training, sheaf_destination file) {
    SHEAF_SCOPED sheaf_value *weights = NULL;
    if (training->job->config.personal.value)
        SHEAF_TRY(
            sheaf_personal_file_write(file, training->client_states, training->dataset->train));
    SHEAF_TRY(sheaf_training_weights(training, &weights));
    return sheaf_model_file_write(file, training->dataset->metadata, weights);
}

sheaf_status sheaf_training_save(const sheaf_training *training, const char *path) {
    return sheaf_training_write(training, sheaf_destination_of(path));
}
