/* The host's side of a round: it samples a cohort, calls the round, and keeps what comes back. */
#include <inttypes.h>
#include <string.h>
#include <uv.h>

#include "datasets/hashes.h"
#include "datasets/remote/lost.h"
#include "executors/runtime/context.h"
#include "jobs/training/embedded.h"
#include "jobs/training/metrics.h"
#include "jobs/training/training.h"
#include "values/shorthand.h"

/* What a round gave, before the training moves on to it. */
typedef struct outcome {
    size_t number, sampled;
    sheaf_spending spent;        /* with this round */
    sheaf_send_log *log;         /* or NULL, if nothing is counted */
    sheaf_secret_stream *secret; /* decides in the place of the job's seed; or NULL */
    sheaf_rows *present;         /* those of the sampled that did not drop out, and were not lost */
    sheaf_context *context;      /* of the round alone, so that its losses are the round's */
    sheaf_value *result, *lost;
    double seconds;
} outcome;

static sheaf_status sample(const sheaf_training *training, outcome *out) {
    const sheaf_job *job = training->job;
    sheaf_cohort_rng chance = {sheaf_job_seed(job, SHEAF_CHANCE_OF_COHORTS), out->secret};
    SHEAF_TRY(sheaf_cohort_sample(&training->cohort, chance, training->finished, &out->present));
    out->sampled = out->present->count;
    chance.seed = sheaf_job_seed(job, SHEAF_CHANCE_OF_DROPOUT);
    sheaf_cohort_apply_dropout(&training->cohort, chance, training->finished, out->present);
    return SHEAF_OK;
}

static sheaf_status keep_private(const sheaf_training *training, const outcome *outcome) {
    sheaf_call_privacy *privacy = &outcome->context->privacy;
    privacy->sends_once = sheaf_privacy_budget_has_fresh_noise(&training->budget);
    privacy->log = sheaf_retain(outcome->log);
    privacy->hides_cohort = training->budget.protects_clients;
    if (!privacy->hides_cohort)
        return SHEAF_OK;
    privacy->keys = sheaf_rows_create(outcome->present->count);
    if (!privacy->keys)
        return sheaf_no_memory();
    const sheaf_string_table *names = sheaf_population_clients(training->dataset->train)->names;
    for (size_t i = 0; i < outcome->present->count; i++)
        privacy->keys->numbers[i] = sheaf_hash_client(names, outcome->present->numbers[i]);
    return SHEAF_OK;
}

static sheaf_status gather_arguments(const sheaf_training *training, const outcome *outcome,
                                     sheaf_fields *arguments) {
    sheaf_value *next;
    SHEAF_TRY(sheaf_fields_take(arguments, "state", sheaf_retain(training->state)));
    SHEAF_TRY(
        sheaf_job_round(training->job, outcome->number, &training->cohort, outcome->secret, &next));
    SHEAF_TRY(sheaf_fields_take(arguments, "round", next));
    SHEAF_TRY(sheaf_population_cohort(training->dataset->train, outcome->present, &next));
    SHEAF_TRY(sheaf_fields_take(arguments, "clients", next));
    if (!sheaf_training_parameter(training, "client_states"))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_client_states_cohort(training->client_states, outcome->present, NULL, &next));
    return sheaf_fields_take(arguments, "client_states", next);
}

static sheaf_status run_round(const sheaf_training *training, const sheaf_context *context,
                              outcome *out) {
    uint64_t start = uv_hrtime();
    sheaf_fields arguments = {0};
    SHEAF_TRY(sheaf_context_branch(context, &out->context));
    SHEAF_TRY(sample(training, out));
    SHEAF_TRY(keep_private(training, out));
    sheaf_status status = gather_arguments(training, out, &arguments);
    if (!status)
        status = sheaf_embedded_call_named(training->stack, out->context, training->round,
                                           &arguments, &out->result);
    if (!status)
        status = sheaf_leave_out_lost(out->context, out->present, &out->result);
    if (!status)
        status = sheaf_list_lost(out->context, &out->lost);
    sheaf_fields_clear(&arguments);
    uint64_t microseconds = (uv_hrtime() - start) / 1000;
    out->seconds = (double)microseconds / 1e6;
    return status;
}

static sheaf_status add_train(sheaf_fields *line, const sheaf_value *metrics) {
    sheaf_fields fields = {0};
    sheaf_value *train = NULL;
    SHEAF_TRY(sheaf_fields_finish(&fields, sheaf_fields_add_metrics(&fields, metrics), &train));
    return sheaf_fields_take(line, "train", train);
}

/* The epsilon spent, or else what became of the cohort. */
static sheaf_status add_attendance(const sheaf_training *training, const outcome *outcome,
                                   const sheaf_value *metrics, sheaf_fields *line) {
    int64_t present = (int64_t)outcome->present->count, kept = present;
    if (sheaf_scalar_field(metrics, "kept", SHEAF_INT64, &kept) && (kept < 0 || kept > present))
        return sheaf_fail(SHEAF_FAILED,
                          "metrics.kept is %" PRId64 ", but %" PRId64 " clients took part", kept,
                          present);
    if (training->budget.unit)
        return sheaf_privacy_budget_describe(&training->budget, outcome->spent, line);
    SHEAF_TRY(sheaf_fields_add_count(line, "clients", outcome->sampled));
    return sheaf_fields_add_count(line, "dropped", outcome->sampled - (size_t)kept);
}

static sheaf_status add_metrics(const sheaf_training *training, const outcome *outcome,
                                sheaf_fields *line) {
    const sheaf_value *metrics = sheaf_server_part(outcome->result, "metrics");
    SHEAF_TRY(add_attendance(training, outcome, metrics, line));
    for (size_t i = 0; metrics && i < sheaf_value_count(metrics); i++) {
        const char *name = sheaf_value_name(metrics, i);
        sheaf_value *metric = sheaf_value_item(metrics, i);
        if (!strcmp(name, "train"))
            SHEAF_TRY(add_train(line, metric));
        else if (strcmp(name, "kept") != 0)
            SHEAF_TRY(sheaf_fields_take(line, name, sheaf_retain(metric)));
    }
    return SHEAF_OK;
}

static sheaf_status add_client_metrics(const sheaf_training *training, const outcome *outcome,
                                       sheaf_fields *line) {
    sheaf_value *each = sheaf_value_field(outcome->result, "client_metrics"), *list;
    if (!each || !training->job->config.client_metrics)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_list_clients(training->dataset->train, outcome->present, each, &list));
    return sheaf_fields_take(line, "per_client", list);
}

/* A round's time and its lost workers would show who was sampled, and how many rows they have. */
static sheaf_status describe(const sheaf_training *training, const sheaf_context *context,
                             const outcome *outcome, sheaf_fields *line) {
    size_t every = sheaf_job_hides_test(training->job) ? 0 : training->job->evaluate_every;
    SHEAF_TRY(sheaf_fields_add_count(line, "round", outcome->number));
    if (!training->budget.unit)
        SHEAF_TRY(sheaf_fields_add_scalar(line, "seconds", SHEAF_FLOAT64, &outcome->seconds));
    SHEAF_TRY(add_metrics(training, outcome, line));
    if (!training->budget.unit && outcome->lost)
        SHEAF_TRY(sheaf_fields_take(line, "lost", sheaf_retain(outcome->lost)));
    if (training->evaluation && every && outcome->number % every == 0)
        SHEAF_TRY(sheaf_training_test(
            training, context, sheaf_server_part(outcome->result, "state"), outcome->number, line));
    return add_client_metrics(training, outcome, line);
}

/* Gives the clients their new states, and `earlier` what they had. */
static sheaf_status hand_out_states(sheaf_client_states *client_states, const outcome *outcome,
                                    sheaf_list **earlier) {
    const sheaf_value *states = sheaf_value_field(outcome->result, "client_states");
    *earlier = sheaf_list_create(states ? outcome->present->count : 0);
    if (!*earlier)
        return sheaf_no_memory();
    for (size_t i = 0; i < (*earlier)->count; i++) {
        size_t id = outcome->present->numbers[i];
        (*earlier)->items[i] = sheaf_retain(sheaf_client_states_get(client_states, id));
        sheaf_client_states_put(client_states, id, sheaf_value_item(states, i));
    }
    return SHEAF_OK;
}

/* The test needs the clients' new states, so if it fails they are taken back. */
static sheaf_status conclude(sheaf_training *training, const sheaf_context *context,
                             const outcome *outcome, sheaf_value **out) {
    sheaf_list *earlier;
    sheaf_fields line = {0};
    SHEAF_TRY(hand_out_states(training->client_states, outcome, &earlier));
    sheaf_status status =
        sheaf_fields_finish(&line, describe(training, context, outcome, &line), out);
    for (size_t i = 0; status && i < earlier->count; i++)
        sheaf_client_states_put(training->client_states, outcome->present->numbers[i],
                                earlier->items[i]);
    sheaf_release(earlier);
    SHEAF_TRY(status);
    sheaf_release(training->state);
    training->state = sheaf_retain(sheaf_server_part(outcome->result, "state"));
    sheaf_release(training->lost);
    training->lost = sheaf_retain(outcome->lost);
    training->finished++;
    return SHEAF_OK;
}

/* A round is counted before anything is sent, since whatever becomes of it may have been seen. */
static sheaf_status spend(sheaf_training *training, const sheaf_release_counter *counter,
                          sheaf_spending spent) {
    const sheaf_privacy_budget *budget = &training->budget;
    if (!sheaf_privacy_budget_allows(budget, spent))
        return sheaf_fail(SHEAF_OVER_BUDGET,
                          "it would pass the target epsilon of %g at delta %g, for %zu rounds "
                          "have been started",
                          budget->gaussian.target, budget->gaussian.delta, training->releases);
    if (counter && sheaf_privacy_budget_has_fresh_noise(budget))
        SHEAF_TRY(counter->count(counter->state, spent.releases));
    training->releases = spent.releases;
    return SHEAF_OK;
}

/* In a private job, nothing may follow from a client's id and a seed that others know. Ids move up
 * when a client leaves, so its presence would change what the others do. */
static sheaf_status open_secret(sheaf_secret_stream *stream, outcome *outcome) {
    uint8_t key[SHEAF_KEY_SIZE];
    SHEAF_TRY(sheaf_secret_key(key));
    sheaf_secret_open(stream, key, 0, 0);
    outcome->secret = stream;
    return SHEAF_OK;
}

/* If the count cannot be written, the file keeps the higher one. */
static void refund(sheaf_training *training, const sheaf_release_counter *counter) {
    training->releases--;
    if (counter)
        sheaf_release(counter->count(counter->state, training->releases));
}

static sheaf_status attempt(sheaf_training *training, const sheaf_context *context,
                            const sheaf_release_counter *counter, sheaf_send_log *log,
                            sheaf_value **out) {
    outcome outcome = {training->finished + 1, .spent = sheaf_training_spending(training, 1),
                       .log = log};
    sheaf_secret_stream stream;
    SHEAF_TRY(sheaf_context_check(context));
    if (log)
        SHEAF_TRY(open_secret(&stream, &outcome));
    SHEAF_TRY(spend(training, counter, outcome.spent));
    sheaf_status status = run_round(training, context, &outcome);
    if (log && sheaf_status_code(status) == SHEAF_UNAVAILABLE && !atomic_load(&log->was_sent))
        refund(training, counter); /* no worker could be reached */
    if (!status)
        status = conclude(training, context, &outcome, out);
    sheaf_release(outcome.context);
    sheaf_release(outcome.present);
    sheaf_release(outcome.result);
    sheaf_release(outcome.lost);
    return status;
}

/* A link does not resend a request that draws fresh noise, so after a broken connection the round
 * is run once more from here, and counted. */
static sheaf_status attempt_with_fresh_noise(sheaf_training *training, const sheaf_context *context,
                                             const sheaf_release_counter *counter,
                                             sheaf_value **out) {
    sheaf_send_log *log = sheaf_object_create(sizeof *log, NULL);
    if (!log)
        return sheaf_no_memory();
    sheaf_status status = attempt(training, context, counter, log, out);
    if (sheaf_status_code(status) == SHEAF_UNAVAILABLE && atomic_load(&log->was_cut) &&
        sheaf_privacy_budget_allows(&training->budget, sheaf_training_spending(training, 1))) {
        sheaf_release(status);
        atomic_store(&log->was_sent, false);
        status = attempt(training, context, counter, log, out);
    }
    sheaf_release(log);
    return status;
}

sheaf_status sheaf_training_advance(sheaf_training *training, const sheaf_context *context,
                                    const sheaf_release_counter *counter, sheaf_value **out) {
    size_t number = training->finished + 1;
    if (!training->finished)
        SHEAF_TRY(sheaf_job_expect_learnable(training->job));
    SHEAF_TRY(sheaf_split_check(training->dataset->split, training->job->data));
    return sheaf_annotate(sheaf_privacy_budget_has_fresh_noise(&training->budget)
                              ? attempt_with_fresh_noise(training, context, counter, out)
                              : attempt(training, context, counter, NULL, out),
                          "round %zu", number);
}

sheaf_status sheaf_training_next(sheaf_training *training, const sheaf_context *context,
                                 sheaf_value **out) {
    return sheaf_training_advance(training, context, NULL, out);
}
