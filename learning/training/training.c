/* Starting a job. Its rounds are in next.c. */
#include "learning/training/training.h"

#include "executors/executor.h"
#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/policy.h"
#include "learning/training/embedded.h"

static void destroy_training(void *object) {
    sheaf_training *training = object;
    sheaf_release(training->state);
    sheaf_release(training->roster);
    sheaf_release(training->round);
    sheaf_release(training->evaluation);
    sheaf_release(training->model);
    sheaf_release(training->corpus);
    sheaf_release(training->stack);
    sheaf_release(training->job);
}

/* The job's model with its first weights, for the training examples of `corpus`. */
static sheaf_status start_model(const sheaf_job *job, const sheaf_corpus *corpus,
                                sheaf_model **out) {
    sheaf_value *weights;
    SHEAF_TRY(
        sheaf_network_start(&job->model, sheaf_job_seed(job, SHEAF_CHANCE_OF_WEIGHTS), &weights));
    sheaf_status status =
        sheaf_network_model(&job->model, weights, sheaf_population_batch_type(corpus->train), out);
    sheaf_release(weights);
    return status;
}

/* What depends on the number of clients, which only the data may tell. */
static sheaf_status plan_rounds(const sheaf_job *job, const sheaf_corpus *corpus,
                                sheaf_cohort_plan *cohort, sheaf_ledger *ledger) {
    SHEAF_TRY(sheaf_cohort_read(job->cohort.place, sheaf_population_count(corpus->train), cohort));
    return sheaf_ledger_open(&job->recipe, cohort, job->rounds, ledger);
}

sheaf_status sheaf_job_computation(const sheaf_job *job, sheaf_executor *stack,
                                   const sheaf_context *context, sheaf_computation **out) {
    sheaf_corpus_options options = sheaf_job_corpus_options(job);
    options.stack = job->data->sites ? stack : NULL;
    options.context = context;
    sheaf_corpus *corpus;
    sheaf_model *model = NULL;
    sheaf_cohort_plan cohort;
    sheaf_ledger ledger;
    SHEAF_TRY(sheaf_corpus_open(job->data, &options, &corpus));
    sheaf_status status = plan_rounds(job, corpus, &cohort, &ledger);
    if (!status)
        status = start_model(job, corpus, &model);
    if (!status)
        status = sheaf_ledger_compose(&ledger, model, &job->recipe, out);
    sheaf_release(model);
    sheaf_release(corpus);
    return status;
}

const sheaf_type *sheaf_training_parameter(const sheaf_training *training, const char *name) {
    const sheaf_type *placed =
        sheaf_field_type(sheaf_type_parameter(sheaf_handle_type(training->round)), name);
    return placed ? placed->federated.member : NULL;
}

static sheaf_status enrol_clients(sheaf_training *training, const sheaf_value *newcomer) {
    const sheaf_type *declared = sheaf_training_parameter(training, "client_states");
    sheaf_type *type = sheaf_retain(declared);
    if (!type)
        SHEAF_TRY(sheaf_value_type(newcomer, &type));
    sheaf_status status = sheaf_roster_create(
        type, newcomer, sheaf_population_count(training->corpus->train), &training->roster);
    sheaf_release(type);
    return status;
}

static sheaf_status initialize(sheaf_training *training, const sheaf_context *context) {
    const sheaf_recipe *recipe = &training->job->recipe;
    sheaf_handle *function;
    sheaf_value *start = NULL;
    SHEAF_TRY(sheaf_embed_task(training->stack, training->model, recipe,
                               recipe->algorithm->initialize, &function));
    sheaf_status status =
        sheaf_embedded_call(training->stack, context, function, &training->model->weights, &start);
    if (!status) {
        training->state = sheaf_retain(sheaf_server_part(start, "state"));
        status = enrol_clients(training, sheaf_server_part(start, "client_state"));
    }
    sheaf_release(start);
    sheaf_release(function);
    return status;
}

static sheaf_status embed_round(sheaf_training *training) {
    sheaf_computation *round;
    SHEAF_TRY(
        sheaf_ledger_compose(&training->ledger, training->model, &training->job->recipe, &round));
    sheaf_status status = sheaf_embed_computation(training->stack, round, &training->round);
    sheaf_release(round);
    return status;
}

static sheaf_status prepare(sheaf_training *training, const sheaf_context *context) {
    const sheaf_job *job = training->job;
    sheaf_corpus_options options = sheaf_job_corpus_options(job);
    options.runtime = training->stack->runtime;
    options.context = context;
    options.stack = training->stack;
    SHEAF_TRY(sheaf_corpus_open(job->data, &options, &training->corpus));
    const sheaf_corpus *corpus = training->corpus;
    if (corpus->test && job->evaluate_every)
        SHEAF_TRY(sheaf_privacy_check_tests(&job->recipe));
    SHEAF_TRY(plan_rounds(job, corpus, &training->cohort, &training->ledger));
    SHEAF_TRY(start_model(job, corpus, &training->model));
    SHEAF_TRY(embed_round(training));
    if (corpus->test)
        SHEAF_TRY(sheaf_evaluation_of_test(job, corpus, training->model->weights, training->stack,
                                           &training->evaluation));
    return initialize(training, context);
}

sheaf_status sheaf_training_create(const sheaf_job *job, sheaf_executor *stack,
                                   const sheaf_context *context, sheaf_training **out) {
    sheaf_training *training = sheaf_object_create(sizeof *training, destroy_training);
    if (!training)
        return sheaf_no_memory();
    *training = (sheaf_training){.job = sheaf_retain(job), .stack = sheaf_retain(stack)};
    sheaf_status status = prepare(training, context);
    if (status)
        sheaf_release(training);
    else
        *out = training;
    return status;
}

sheaf_status sheaf_training_round(const sheaf_training *training, size_t number,
                                  sheaf_value **out) {
    return sheaf_job_round(training->job, number, &training->cohort, out);
}
