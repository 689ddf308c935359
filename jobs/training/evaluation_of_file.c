/* Testing the weights in a file, outside any training. */
#include "executors/executor.h"
#include "jobs/training/evaluation.h"
#include "jobs/training/personal.h"

/* Everything that it makes goes into `held`, but for the file's `metadata`. */
static sheaf_status test_file(const sheaf_job *job, const char *path,
                              sheaf_dataset_options *options, sheaf_value **metadata,
                              sheaf_arena *held, sheaf_fields *line) {
    sheaf_candidate candidate = {0};
    sheaf_federated_dataset *dataset;
    sheaf_evaluation *evaluation = NULL;
    SHEAF_TRY(sheaf_weights_load(&job->model.weights, path, metadata, &candidate.weights));
    SHEAF_TRY(sheaf_arena_hold(held, candidate.weights));
    if (sheaf_split_moves_rows(options->split, job->data) ||
        sheaf_value_field(*metadata, SHEAF_SPLIT_METADATA)) /* as the model was trained */
        SHEAF_TRY(sheaf_annotate(sheaf_split_read(*metadata, SHEAF_SPLIT_METADATA, &options->split),
                                 "%s", path));
    SHEAF_TRY(sheaf_annotate(sheaf_split_read_seed(*metadata, &options->seed), "%s", path));
    SHEAF_SCOPED sheaf_encoding *known = NULL;
    SHEAF_TRY(sheaf_job_known_encoding(job, path, *metadata, &options->input_spec, &known));
    options->encoding = known;
    SHEAF_TRY(sheaf_job_open_dataset(job, options, &dataset));
    SHEAF_TRY(sheaf_arena_hold(held, dataset));
    SHEAF_TRY(
        sheaf_evaluation_of_test(job, dataset, candidate.weights, options->stack, &evaluation));
    SHEAF_TRY(sheaf_arena_hold(held, evaluation));
    size_t clients = dataset->train ? sheaf_population_count(dataset->train) : 0;
    SHEAF_TRY(sheaf_job_round(job, job->rounds, &(sheaf_cohort_plan){.clients = clients}, NULL,
                              &candidate.round));
    SHEAF_TRY(sheaf_arena_hold(held, candidate.round));
    if (job->config.personal.value) {
        sheaf_client_states *client_states;
        SHEAF_TRY(
            sheaf_personal_load(job, candidate.weights, path, dataset->train, &client_states));
        SHEAF_TRY(sheaf_arena_hold(held, candidate.client_states = client_states));
    }
    return sheaf_evaluation_run(evaluation, options->context, &candidate, line);
}

sheaf_status sheaf_job_evaluate(const sheaf_job *job, sheaf_executor *stack,
                                const sheaf_context *context, const char *weights_path,
                                sheaf_value **out) {
    SHEAF_TRY(sheaf_job_expect_test(job));
    sheaf_dataset_options options = sheaf_job_dataset_options(job);
    options.runtime = stack->runtime;
    options.stack = stack;
    options.context = context;
    options.only_test = !job->config.evaluation.by_client;
    sheaf_arena held = {0};
    sheaf_fields line = {0};
    sheaf_value *metadata = NULL;
    sheaf_status status = test_file(job, weights_path, &options, &metadata, &held, &line);
    sheaf_release(metadata);
    sheaf_arena_clear(&held);
    return sheaf_fields_pick(&line, status, "test", out);
}
