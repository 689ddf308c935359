/* Starting a job. Its rounds are in round.c. */
#include "jobs/training/training.h"

#include "datasets/federated_dataset.h"
#include "executors/executor.h"
#include "jobs/training/embedded.h"
#include "jobs/training/operation.h"
#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/train_config.h"

enum {
    MOST_STATE_BYTES = 256 << 20
};

static void destroy_training(void *object) {
    sheaf_training *training = object;
    sheaf_release(training->lost);
    sheaf_release(training->best);
    sheaf_release(training->fixed);
    sheaf_release(training->state);
    sheaf_release(training->client_states);
    sheaf_release(training->round);
    sheaf_release(training->evaluation);
    sheaf_release(training->model);
    sheaf_release(training->dataset);
    sheaf_release(training->stack);
    sheaf_release(training->job);
}

/* The job's model with its first weights, for the training examples of `dataset`. */
static sheaf_status start_model(const sheaf_job *job, const sheaf_federated_dataset *dataset,
                                sheaf_model **out) {
    SHEAF_SCOPED sheaf_value *weights = NULL;
    SHEAF_TRY(
        sheaf_network_start(&job->model, sheaf_job_seed(job, SHEAF_SEED_OF_WEIGHTS), &weights));
    return sheaf_network_model(&job->model, weights, dataset->train->batch_type, out);
}

/* What depends on the number of clients, which only the data may tell. */
static sheaf_status plan_rounds(const sheaf_job *job, const sheaf_federated_dataset *dataset,
                                sheaf_cohort_plan *cohort, sheaf_privacy_budget *budget) {
    SHEAF_TRY(sheaf_cohort_read(job->cohort.place, dataset->train->count, cohort));
    SHEAF_TRY(sheaf_privacy_budget_open(&job->config, cohort, job->rounds, budget));
    budget->least_claimed = job->best.patience ? job->rounds : 0;
    return SHEAF_OK;
}

sheaf_status sheaf_job_computation(const sheaf_job *job, sheaf_executor *stack,
                                   const sheaf_context *context, sheaf_computation **out) {
    SHEAF_TRY(sheaf_job_expect_learnable(job, NULL));
    sheaf_dataset_options options = sheaf_job_dataset_options(job);
    options.purpose = sheaf_job_hides_test(job) ? SHEAF_ONLY_TRAIN : SHEAF_TRAIN_AND_TEST;
    options.stack = job->data->sites || sheaf_data_config_has_uri(job->data) ? stack : NULL;
    options.context = context;
    SHEAF_SCOPED sheaf_federated_dataset *dataset = NULL;
    SHEAF_SCOPED sheaf_model *model = NULL;
    sheaf_cohort_plan cohort;
    sheaf_privacy_budget budget;
    SHEAF_TRY(sheaf_job_open_dataset(job, &options, &dataset));
    SHEAF_TRY(plan_rounds(job, dataset, &cohort, &budget));
    SHEAF_TRY(start_model(job, dataset, &model));
    SHEAF_TRY(sheaf_job_expect_learnable(job, model));
    return sheaf_privacy_budget_compose(&budget, model, &job->config, out);
}

const sheaf_type *sheaf_training_parameter(const sheaf_training *training, const char *name) {
    const sheaf_type *placed =
        sheaf_field_type(sheaf_type_parameter(sheaf_handle_type(training->round)), name);
    return placed ? placed->federated.member : NULL;
}

static sheaf_status start_client_states(sheaf_training *training, const sheaf_value *initial) {
    const sheaf_type *declared = sheaf_training_parameter(training, "client_states");
    SHEAF_SCOPED sheaf_type *type = sheaf_retain(declared);
    if (!type)
        SHEAF_TRY(sheaf_value_type(initial, &type));
    return sheaf_client_states_create(type, initial, training->dataset->train->count,
                                      &training->client_states);
}

static sheaf_status initialize(sheaf_training *training, const sheaf_context *context) {
    const sheaf_train_config *config = &training->job->config;
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    SHEAF_SCOPED sheaf_handle *function = NULL;
    SHEAF_SCOPED sheaf_value *start = NULL;
    SHEAF_SCOPED_WITH(sheaf_fields_clear) sheaf_fields arguments = {0};
    SHEAF_TRY(
        sheaf_task_compose(training->model, config, config->algorithm->initialize, &computation));
    SHEAF_TRY(sheaf_embed_computation(training->stack, computation, &function));
    SHEAF_TRY(sheaf_fields_take(&arguments, "weights", sheaf_retain(training->model->weights)));
    SHEAF_TRY(sheaf_future_wait(sheaf_embedded_call(training->stack, context, function, &arguments),
                                &start));
    training->state = sheaf_retain(sheaf_server_part(start, "state"));
    return start_client_states(training, sheaf_server_part(start, "client_state"));
}

static sheaf_status embed_round(sheaf_training *training) {
    SHEAF_SCOPED sheaf_computation *round = NULL;
    SHEAF_TRY(sheaf_privacy_budget_compose(&training->budget, training->model,
                                           &training->job->config, &round));
    return sheaf_embed_computation(training->stack, round, &training->round);
}

static sheaf_status open_dataset(const sheaf_training *training, const sheaf_context *context,
                                 sheaf_split split, bool is_rounded, sheaf_dataset_purpose purpose,
                                 sheaf_federated_dataset **out) {
    sheaf_dataset_options options = sheaf_job_dataset_options(training->job);
    options.context = context;
    options.stack = training->stack;
    options.split = split;
    options.purpose = purpose;
    if (purpose == SHEAF_ONLY_TEST)
        options.encoding = training->dataset->encoding;
    if (is_rounded)
        sheaf_input_spec_round(&options.input_spec);
    return sheaf_job_open_dataset(training->job, &options, out);
}

/* Test metrics have no noise, so a private job leaves its test data unread unless that is public.
 */
static sheaf_status open_data(sheaf_training *training, const sheaf_context *context,
                              sheaf_split split, bool is_rounded) {
    sheaf_federated_dataset *dataset;
    SHEAF_TRY(open_dataset(
        training, context, split, is_rounded,
        sheaf_job_hides_test(training->job) ? SHEAF_ONLY_TRAIN : SHEAF_TRAIN_AND_TEST, &dataset));
    sheaf_release(training->dataset);
    training->dataset = dataset;
    return SHEAF_OK;
}

static sheaf_status embed_evaluation(sheaf_training *training,
                                     const sheaf_federated_dataset *dataset) {
    sheaf_release(training->evaluation);
    training->evaluation = NULL;
    if (!dataset->test)
        return SHEAF_OK;
    return sheaf_evaluation_of_test(training->job, dataset, training->model->weights,
                                    training->stack, &training->evaluation);
}

static sheaf_status prepare(sheaf_training *training, const sheaf_context *context) {
    const sheaf_job *job = training->job;
    if (job->best.metric)
        SHEAF_TRY(sheaf_job_check_best(job));
    SHEAF_TRY(open_data(training, context, sheaf_job_dataset_options(job).split, false));
    const sheaf_federated_dataset *dataset = training->dataset;
    if (dataset->test && job->evaluate_every)
        SHEAF_TRY(sheaf_privacy_check_evaluation(&job->config));
    SHEAF_TRY(plan_rounds(job, dataset, &training->cohort, &training->budget));
    SHEAF_TRY(start_model(job, dataset, &training->model));
    SHEAF_TRY(embed_round(training));
    SHEAF_TRY(embed_evaluation(training, dataset));
    if (job->best.metric)
        SHEAF_TRY(
            sheaf_best_config_check(&job->best, sheaf_evaluation_metrics(training->evaluation)));
    return initialize(training, context);
}

sheaf_status sheaf_training_create(const sheaf_job *job, sheaf_executor *stack,
                                   const sheaf_context *context, sheaf_training **out) {
    SHEAF_SCOPED sheaf_training *training = sheaf_object_create(sizeof *training, destroy_training);
    if (!training)
        return sheaf_no_memory();
    *training = (sheaf_training){
        .job = sheaf_retain(job), .stack = sheaf_retain(stack), .most_in_memory = MOST_STATE_BYTES};
    SHEAF_TRY(prepare(training, context));
    *out = SHEAF_TAKE(training);
    return SHEAF_OK;
}

/* An object. */
typedef struct start {
    sheaf_job *job;
    sheaf_executor *stack;
    sheaf_context *context;
} start;

static void destroy_start(void *object) {
    start *self = object;
    sheaf_release(self->job);
    sheaf_release(self->stack);
    sheaf_release(self->context);
}

static sheaf_future *create_now(void *state, void *unused) {
    (void)unused;
    const start *self = state;
    sheaf_training *training = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_check(self->context));
    SHEAF_TRY_ASYNC(sheaf_training_create(self->job, self->stack, self->context, &training));
    return sheaf_future_of(SHEAF_OK, training);
}

sheaf_future *sheaf_training_start(const sheaf_job *job, sheaf_executor *stack,
                                   const sheaf_context *context) {
    SHEAF_SCOPED sheaf_actor *actor = NULL;
    SHEAF_SCOPED start *self = sheaf_object_create(sizeof *self, destroy_start);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (start){sheaf_retain(job), sheaf_retain(stack), sheaf_retain(context)};
    SHEAF_TRY_ASYNC(sheaf_waiting_actor(stack, &actor));
    return sheaf_future_then(sheaf_future_ready(NULL), actor, create_now, self);
}

/* Rounded examples may be of another dtype. */
static sheaf_status rebuild_round(sheaf_training *training) {
    sheaf_release(training->round);
    sheaf_release(training->model);
    training->round = NULL;
    training->model = NULL;
    SHEAF_TRY(start_model(training->job, training->dataset, &training->model));
    return embed_round(training);
}

sheaf_status sheaf_training_read_as_before(sheaf_training *training, sheaf_split split,
                                           bool is_rounded) {
    const sheaf_federated_dataset *now = training->dataset;
    sheaf_input_spec input_spec = sheaf_input_spec_of(&training->job->model);
    bool moves = split == SHEAF_SPLIT_BY_POSITION && now->split != split;
    bool rounds =
        is_rounded && !now->is_rounded && sheaf_rounding_matters(&input_spec, now->encoding);
    if (!moves && !rounds)
        return SHEAF_OK;
    if (moves && now->split == SHEAF_SPLIT_FOR_ROWS && !training->budget.warning &&
        sheaf_split_moves_rows(now->split, training->job->data))
        training->budget.warning = "Sheaf 1.0 began this run and split its rows by position, so "
                                   "epsilon is about a row of a client's share, not of the file";
    SHEAF_TRY(open_data(training, NULL, moves ? split : now->split, rounds || now->is_rounded));
    if (rounds)
        SHEAF_TRY(rebuild_round(training));
    return embed_evaluation(training, training->dataset);
}

sheaf_status sheaf_training_open_test(sheaf_training *training, const sheaf_context *context) {
    SHEAF_SCOPED sheaf_federated_dataset *dataset = NULL;
    if (training->evaluation)
        return SHEAF_OK;
    SHEAF_TRY(open_dataset(
        training, context, training->dataset->split, training->dataset->is_rounded,
        training->job->config.evaluation.by_client ? SHEAF_TRAIN_AND_TEST : SHEAF_ONLY_TEST,
        &dataset));
    return embed_evaluation(training, dataset);
}

size_t sheaf_training_rounds_left(const sheaf_training *training) {
    size_t rounds = training->job->rounds, allowed = 0;
    if (training->has_stopped)
        return 0;
    size_t refused = rounds > training->finished ? rounds - training->finished + 1 : 1;
    for (size_t more = refused - 1; allowed + 1 < refused; more = allowed + (refused - allowed) / 2)
        if (sheaf_privacy_budget_allows(&training->budget, sheaf_training_spending(training, more)))
            allowed = more;
        else
            refused = more;
    return allowed;
}

const sheaf_value *sheaf_training_lost(const sheaf_training *training) {
    return atomic_load(&training->is_busy) ? NULL : training->lost;
}

const sheaf_value *sheaf_training_best(const sheaf_training *training) {
    return atomic_load(&training->is_busy) || !training->best ? NULL : training->best->summary;
}
