#include "jobs/training/evaluation.h"

#include "executors/executor.h"
#include "jobs/training/embedded.h"
#include "jobs/training/lost_clients.h"
#include "jobs/training/personal.h"
#include "jobs/training/stored_states.h"
#include "learning/algorithms/evaluation.h"
#include "values/containers.h"

static bool has_no_examples(const sheaf_value *metrics) {
    int64_t examples;
    return sheaf_scalar_field(metrics, "examples", SHEAF_INT64, &examples) && !examples;
}

sheaf_status sheaf_fields_add_metrics(sheaf_fields *fields, const sheaf_value *metrics) {
    if (has_no_examples(metrics))
        return sheaf_fields_add_count(fields, "examples", 0);
    return sheaf_fields_add_all(fields, metrics);
}

static sheaf_status add_entry(const sheaf_clients *population, size_t member,
                              const sheaf_value *metrics, sheaf_fields *entry) {
    const char *name = sheaf_clients_name(population, member);
    int64_t id = sheaf_clients_id(population, member);
    SHEAF_TRY(sheaf_fields_add_scalar(entry, "id", SHEAF_INT64, &id));
    if (name)
        SHEAF_TRY(sheaf_fields_add_text(entry, "name", name));
    const sheaf_value *kept = sheaf_value_field(metrics, "kept");
    if (kept && has_no_examples(metrics))
        SHEAF_TRY(sheaf_fields_take(entry, "kept", sheaf_retain(kept)));
    return sheaf_fields_add_metrics(entry, metrics);
}

static sheaf_status make_list(sheaf_list *entries, sheaf_value **out) {
    SHEAF_SCOPED sheaf_type *type = NULL;
    sheaf_value *const *items = (sheaf_value *const *)entries->items;
    for (size_t i = 1; i < entries->count; i++)
        if (items[i]->fields.count != items[0]->fields.count)
            return sheaf_value_struct(entries->count, NULL, items, out);
    SHEAF_TRY(entries->count ? sheaf_value_type(entries->items[0], &type)
                             : sheaf_type_struct(0, NULL, NULL, &type));
    return sheaf_value_sequence(type, entries->count, items, out);
}

sheaf_status sheaf_list_clients(const sheaf_clients *population, const sheaf_rows *members,
                                const sheaf_value *metrics, sheaf_value **out) {
    sheaf_list *entries = sheaf_list_create(members->count);
    sheaf_status status = entries ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; i < members->count && !status; i++) {
        sheaf_fields fields = {0};
        sheaf_value *entry = NULL;
        status = add_entry(population, members->numbers[i], sheaf_value_item(metrics, i), &fields);
        status = sheaf_fields_finish(&fields, status, &entry);
        entries->items[i] = entry;
    }
    if (!status)
        status = make_list(entries, out);
    sheaf_release(entries);
    return status;
}

struct sheaf_evaluation {
    sheaf_job *job;
    sheaf_federated_dataset *dataset;
    sheaf_executor *stack;
    const sheaf_clients *tested; /* one of the data set's */
    sheaf_rows *members;         /* of that */
    sheaf_handle *function;
};

static void destroy_evaluation(void *object) {
    sheaf_evaluation *evaluation = object;
    sheaf_release(evaluation->function);
    sheaf_release(evaluation->members);
    sheaf_release(evaluation->stack);
    sheaf_release(evaluation->dataset);
    sheaf_release(evaluation->job);
}

static sheaf_status embed(sheaf_evaluation *evaluation, const sheaf_value *weights,
                          bool by_client) {
    const sheaf_job *job = evaluation->job;
    SHEAF_SCOPED sheaf_model *tested = NULL, *trained = NULL;
    SHEAF_SCOPED sheaf_computation *function = NULL;
    /* A sample is ranked only by its loss and accuracy. No epsilon covers a test, so a private one
     * gives no more figures than were asked for. Nor does a site, whose rare labels they would
     * show. */
    sheaf_network network = job->model;
    if (evaluation->tested != evaluation->dataset->test)
        network.metrics = (sheaf_metrics){.classifier = network.metrics.classifier};
    else if (!sheaf_job_hides_test(job) && !job->data->sites)
        network.metrics.chosen = network.metrics.in_test;
    SHEAF_TRY(sheaf_network_model(&network, weights, evaluation->tested->batch_type, &tested));
    if (sheaf_adapts_before_evaluation(&job->config))
        SHEAF_TRY(sheaf_network_model(&job->model, weights, evaluation->dataset->train->batch_type,
                                      &trained));
    SHEAF_TRY(sheaf_compose_evaluation(trained ? trained : tested, tested, &job->config, by_client,
                                       &function));
    return sheaf_embed_computation(evaluation->stack, function, &evaluation->function);
}

static sheaf_status create(sheaf_evaluation parts, size_t most, const sheaf_value *weights,
                           bool by_client, sheaf_evaluation **out) {
    sheaf_evaluation *evaluation = sheaf_object_create(sizeof *evaluation, destroy_evaluation);
    if (!evaluation)
        return sheaf_no_memory();
    size_t all = parts.tested->count, count = all < most ? all : most;
    *evaluation = (sheaf_evaluation){.job = sheaf_retain(parts.job),
                                     .dataset = sheaf_retain(parts.dataset),
                                     .stack = sheaf_retain(parts.stack),
                                     .tested = parts.tested,
                                     .members = sheaf_rows_create(count)};
    for (size_t i = 0; evaluation->members && i < count; i++)
        evaluation->members->numbers[i] = (size_t)((__uint128_t)i * all / count);
    sheaf_status status =
        evaluation->members ? embed(evaluation, weights, by_client) : sheaf_no_memory();
    if (status)
        sheaf_release(evaluation);
    else
        *out = evaluation;
    return status;
}

sheaf_status sheaf_evaluation_of_test(const sheaf_job *job, const sheaf_federated_dataset *dataset,
                                      const sheaf_value *weights, sheaf_executor *stack,
                                      sheaf_evaluation **out) {
    sheaf_evaluation parts = {(sheaf_job *)job, (sheaf_federated_dataset *)dataset, stack,
                              .tested = dataset->test};
    return create(parts, SIZE_MAX, weights,
                  job->config.evaluation.by_client && job->config.client_metrics, out);
}

sheaf_status sheaf_evaluation_of_sample(const sheaf_job *job,
                                        const sheaf_federated_dataset *dataset,
                                        const sheaf_value *weights, sheaf_executor *stack,
                                        size_t most, sheaf_evaluation **out) {
    sheaf_evaluation parts = {(sheaf_job *)job, (sheaf_federated_dataset *)dataset, stack,
                              .tested = dataset->train};
    return create(parts, most, weights, true, out);
}

const sheaf_type *sheaf_evaluation_metrics(const sheaf_evaluation *evaluation) {
    const sheaf_type *result = sheaf_type_result(sheaf_handle_type(evaluation->function));
    return sheaf_field_type(result, "metrics")->federated.member;
}

/* What the tested clients have from training: their personal layers, and their examples. */
static sheaf_status add_client_parts(const sheaf_evaluation *evaluation,
                                     const sheaf_client_states *client_states,
                                     sheaf_stored_states **stored, sheaf_fields *arguments) {
    const sheaf_train_config *config = &evaluation->job->config;
    sheaf_value *next;
    sheaf_rows *ids = sheaf_rows_create(evaluation->members->count);
    SHEAF_TRY(ids ? sheaf_arena_hold(&arguments->held, ids) : sheaf_no_memory());
    for (size_t i = 0; i < ids->count; i++)
        ids->numbers[i] =
            (size_t)sheaf_clients_id(evaluation->tested, evaluation->members->numbers[i]);
    if (config->personal.value) {
        SHEAF_TRY(sheaf_client_states_refer(client_states, ids, "personal",
                                            evaluation->stack->runtime, stored, &next));
        SHEAF_TRY(sheaf_fields_take(arguments, "personal", next));
    }
    if (!sheaf_adapts_before_evaluation(config))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_clients_cohort(evaluation->dataset->train, ids, &next));
    return sheaf_fields_take(arguments, "clients", next);
}

static sheaf_status gather_arguments(const sheaf_evaluation *evaluation,
                                     const sheaf_candidate *candidate, sheaf_stored_states **stored,
                                     sheaf_fields *arguments) {
    sheaf_value *tests;
    SHEAF_TRY(sheaf_fields_take(arguments, "weights", sheaf_retain(candidate->weights)));
    SHEAF_TRY(sheaf_fields_take(arguments, "round", sheaf_retain(candidate->round)));
    SHEAF_TRY(sheaf_clients_cohort(evaluation->tested, evaluation->members, &tests));
    SHEAF_TRY(sheaf_fields_take(arguments, "tests", tests));
    const sheaf_train_config *config = &evaluation->job->config;
    bool is_personalized = config->personal.value || sheaf_adapts_before_evaluation(config);
    return is_personalized
               ? add_client_parts(evaluation, candidate->client_states, stored, arguments)
               : SHEAF_OK;
}

static sheaf_status add_test(const sheaf_job *job, const sheaf_context *context,
                             const sheaf_value *result, sheaf_fields *line) {
    sheaf_fields fields = {0};
    sheaf_value *test, *lost = NULL;
    sheaf_status status = sheaf_fields_add_metrics(&fields, sheaf_server_part(result, "metrics"));
    if (!status && !sheaf_train_config_privacy(&job->config))
        status = sheaf_list_lost(context, &lost);
    if (lost)
        status = sheaf_fields_take(&fields, "lost", lost);
    SHEAF_TRY(sheaf_fields_finish(&fields, status, &test));
    return sheaf_fields_take(line, "test", test);
}

/* `context` is that of this call alone. */
static sheaf_status add_results(const sheaf_evaluation *evaluation, const sheaf_context *context,
                                sheaf_value **result, sheaf_fields *line) {
    SHEAF_TRY(add_test(evaluation->job, context, *result, line));
    if (!sheaf_value_field(*result, "client_metrics"))
        return SHEAF_OK;
    sheaf_value *list;
    sheaf_rows *left = sheaf_rows_create(evaluation->members->count);
    SHEAF_TRY(left ? sheaf_arena_hold(&line->held, left) : sheaf_no_memory());
    for (size_t i = 0; i < left->count; i++)
        left->numbers[i] = evaluation->members->numbers[i];
    SHEAF_TRY(sheaf_leave_out_lost(context, left, result));
    SHEAF_TRY(sheaf_list_clients(evaluation->tested, left,
                                 sheaf_value_field(*result, "client_metrics"), &list));
    return sheaf_fields_take(line, "per_client_test", list);
}

/* An object. */
typedef struct evaluation_call {
    sheaf_evaluation *evaluation;
    sheaf_context *context;
    sheaf_stored_states *stored;
} evaluation_call;

static void destroy_call(void *object) {
    evaluation_call *call = object;
    sheaf_release(call->stored);
    sheaf_release(call->context);
    sheaf_release(call->evaluation);
}

static sheaf_future *describe_results(void *state, void *computed) {
    const evaluation_call *call = state;
    SHEAF_SCOPED sheaf_value *result = sheaf_retain(computed);
    sheaf_fields fields = {0};
    sheaf_value *results = NULL;
    sheaf_status status = add_results(call->evaluation, call->context, &result, &fields);
    status = sheaf_fields_finish(&fields, status, &results);
    return sheaf_future_of(status, results);
}

sheaf_future *sheaf_evaluation_start(const sheaf_evaluation *evaluation,
                                     const sheaf_context *context,
                                     const sheaf_candidate *candidate) {
    SHEAF_SCOPED_WITH(sheaf_fields_clear) sheaf_fields arguments = {0};
    SHEAF_SCOPED evaluation_call *call = sheaf_object_create(sizeof *call, destroy_call);
    if (!call)
        return sheaf_future_failed(sheaf_no_memory());
    call->evaluation = sheaf_retain(evaluation);
    SHEAF_TRY_ASYNC(sheaf_context_branch(context, &call->context));
    SHEAF_TRY_ASYNC(gather_arguments(evaluation, candidate, &call->stored, &arguments));
    return sheaf_future_then(
        sheaf_embedded_call(evaluation->stack, call->context, evaluation->function, &arguments),
        evaluation->stack->actor, describe_results, call);
}

sheaf_status sheaf_evaluation_wait(sheaf_future *results, const char *field, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *all = NULL;
    SHEAF_TRY(sheaf_future_wait(results, &all));
    *out = sheaf_retain(sheaf_value_field(all, field));
    return SHEAF_OK;
}

/* The data is read and split as it was when the model was trained, which its `metadata` tells. */
static sheaf_status open_for_model(const sheaf_job *job, const char *path,
                                   const sheaf_value *metadata, sheaf_dataset_options options,
                                   sheaf_federated_dataset **out) {
    if (sheaf_split_moves_rows(options.split, job->data) ||
        sheaf_value_field(metadata, SHEAF_SPLIT_METADATA))
        SHEAF_TRY(sheaf_annotate(sheaf_split_read(metadata, SHEAF_SPLIT_METADATA, &options.split),
                                 "%s", path));
    SHEAF_TRY(sheaf_annotate(sheaf_split_read_seed(metadata, &options.seed), "%s", path));
    SHEAF_SCOPED sheaf_encoding *known = NULL;
    SHEAF_TRY(sheaf_job_known_encoding(job, path, metadata, &options.input_spec, &known));
    options.encoding = known;
    return sheaf_job_open_dataset(job, &options, out);
}

static sheaf_status add_with_warning(const sheaf_job *job, const sheaf_value *metadata,
                                     const sheaf_value *metrics, sheaf_fields *fields) {
    SHEAF_SCOPED char *warning = NULL;
    SHEAF_TRY(sheaf_fields_add_all(fields, metrics));
    SHEAF_TRY(sheaf_holdout_warning(job->data, metadata, &warning));
    return warning ? sheaf_fields_add_text(fields, "warning", warning) : SHEAF_OK;
}

sheaf_status sheaf_job_evaluate(const sheaf_job *job, sheaf_executor *stack,
                                const sheaf_context *context, const char *weights_path,
                                sheaf_value **out) {
    SHEAF_TRY(sheaf_job_expect_test(job));
    sheaf_dataset_options options = sheaf_job_dataset_options(job);
    options.stack = stack;
    options.context = context;
    options.purpose = job->config.evaluation.by_client ? SHEAF_TRAIN_AND_TEST : SHEAF_ONLY_TEST;
    SHEAF_SCOPED sheaf_value *metadata = NULL, *weights = NULL, *round = NULL;
    SHEAF_SCOPED sheaf_federated_dataset *dataset = NULL;
    SHEAF_SCOPED sheaf_evaluation *evaluation = NULL;
    SHEAF_SCOPED sheaf_client_states *personal = NULL;
    SHEAF_TRY(sheaf_weights_load(&job->model.weights, weights_path, &metadata, &weights));
    SHEAF_TRY(open_for_model(job, weights_path, metadata, options, &dataset));
    SHEAF_TRY(sheaf_evaluation_of_test(job, dataset, weights, stack, &evaluation));
    size_t clients = dataset->train ? dataset->train->count : 0;
    SHEAF_TRY(
        sheaf_job_round(job, job->rounds, &(sheaf_cohort_plan){.clients = clients}, NULL, &round));
    if (job->config.personal.value)
        SHEAF_TRY(sheaf_personal_load(job, weights, weights_path, dataset->train, &personal));
    sheaf_candidate candidate = {weights, round, personal};
    SHEAF_SCOPED sheaf_value *metrics = NULL;
    SHEAF_TRY(sheaf_evaluation_wait(sheaf_evaluation_start(evaluation, context, &candidate), "test",
                                    &metrics));
    sheaf_fields fields = {0};
    return sheaf_fields_finish(&fields, add_with_warning(job, metadata, metrics, &fields), out);
}
