/* The host's side of a round, in steps that wait for nothing: sample a cohort and call the round's
 * computation, test its result if that is due, and commit. Only then does the training change. */
#include <inttypes.h>
#include <string.h>
#include <uv.h>

#include "actors/future.h"
#include "datasets/stable_random_draws.h"
#include "executors/runtime/context.h"
#include "jobs/training/embedded.h"
#include "jobs/training/evaluation.h"
#include "jobs/training/lost_clients.h"
#include "jobs/training/operation.h"
#include "values/containers.h"

/* One attempt at a round, from its start to its commit. */
typedef struct attempt {
    size_t number, sampled;
    uint64_t started;       /* by uv_hrtime */
    sheaf_spending spent;   /* with this round */
    sheaf_send_log *log;    /* borrowed; NULL unless the round draws fresh noise */
    sheaf_rows *present;    /* those of the sampled that did not drop out, and were not lost */
    sheaf_context *context; /* of this attempt alone, so that its failures are its own */
    sheaf_value *result, *lost;
    double seconds;
    sheaf_list *earlier; /* the records that the present clients had, once they have new ones */
    sheaf_best *best;    /* if the job keeps it, and this round was tested */
    sheaf_fields line;
} attempt;

typedef struct round_operation {
    sheaf_operation operation;
    const sheaf_release_counter *counter; /* borrowed; or NULL */
    sheaf_send_log *log;                  /* NULL unless the round draws fresh noise */
    bool is_repeated;
    attempt attempt;
} round_operation;

static void clear_attempt(attempt *self) {
    sheaf_release(self->context);
    sheaf_release(self->present);
    sheaf_release(self->result);
    sheaf_release(self->lost);
    sheaf_release(self->earlier);
    sheaf_release(self->best);
    sheaf_fields_clear(&self->line);
    *self = (attempt){0};
}

static sheaf_status sample(const sheaf_training *training, sheaf_secret_stream *secret,
                           attempt *self) {
    const sheaf_job *job = training->job;
    sheaf_cohort_rng rng = {sheaf_job_seed(job, SHEAF_SEED_OF_COHORTS), secret};
    SHEAF_TRY(sheaf_cohort_sample(&training->cohort, rng, training->finished, &self->present));
    self->sampled = self->present->count;
    rng.seed = sheaf_job_seed(job, SHEAF_SEED_OF_DROPOUT);
    sheaf_cohort_apply_dropout(&training->cohort, rng, training->finished, self->present);
    return SHEAF_OK;
}

static sheaf_status set_privacy(const sheaf_training *training, const attempt *self) {
    sheaf_call_privacy *privacy = &self->context->privacy;
    privacy->sends_once = sheaf_privacy_budget_has_fresh_noise(&training->budget);
    privacy->log = sheaf_retain(self->log);
    privacy->hides_cohort = training->budget.protects_clients;
    if (!privacy->hides_cohort)
        return SHEAF_OK;
    privacy->keys = sheaf_rows_create(self->present->count);
    if (!privacy->keys)
        return sheaf_no_memory();
    const sheaf_string_table *names = training->dataset->train->names;
    for (size_t i = 0; i < self->present->count; i++)
        privacy->keys->numbers[i] = sheaf_hash_client(names, self->present->numbers[i]);
    return SHEAF_OK;
}

static sheaf_status gather_arguments(const sheaf_training *training, sheaf_secret_stream *secret,
                                     const attempt *self, sheaf_fields *arguments) {
    sheaf_value *next;
    SHEAF_TRY(sheaf_fields_take(arguments, "state", sheaf_retain(training->state)));
    SHEAF_TRY(sheaf_job_round(training->job, self->number, &training->cohort, secret, &next));
    SHEAF_TRY(sheaf_fields_take(arguments, "round", next));
    SHEAF_TRY(sheaf_clients_cohort(training->dataset->train, self->present, &next));
    SHEAF_TRY(sheaf_fields_take(arguments, "clients", next));
    if (!sheaf_training_parameter(training, "client_states"))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_client_states_cohort(training->client_states, self->present, NULL, &next));
    return sheaf_fields_take(arguments, "client_states", next);
}

/* A round is counted before anything is sent, since whatever becomes of it may have been seen. */
static sheaf_status spend(sheaf_training *training, const sheaf_release_counter *counter,
                          sheaf_spending spent) {
    const sheaf_privacy_budget *budget = &training->budget;
    if (!sheaf_privacy_budget_allows(budget, spent))
        return sheaf_fail(SHEAF_OVER_BUDGET,
                          "it would pass the target epsilon of %g at delta %g, for %zu rounds "
                          "have been started",
                          budget->gaussian.target, budget->gaussian.delta,
                          atomic_load(&training->releases));
    if (counter && sheaf_privacy_budget_has_fresh_noise(budget))
        SHEAF_TRY(counter->count(counter->state, spent.releases));
    training->releases = spent.releases;
    return SHEAF_OK;
}

/* With fresh noise, nothing may follow from a client's id and a seed that others know: ids move up
 * when a client leaves, so its presence would change what the others do. */
static sheaf_status open_secret(sheaf_secret_stream *stream) {
    uint8_t key[SHEAF_KEY_SIZE];
    SHEAF_TRY(sheaf_secret_key(key));
    sheaf_secret_open(stream, key, 0, 0);
    return SHEAF_OK;
}

/* Gives the future result of the round's computation. */
static sheaf_future *start_round(sheaf_training *training, const sheaf_context *context,
                                 const sheaf_release_counter *counter, attempt *self) {
    sheaf_secret_stream stream, *secret = self->log ? &stream : NULL;
    SHEAF_SCOPED_WITH(sheaf_fields_clear) sheaf_fields arguments = {0};
    self->number = training->finished + 1;
    self->spent = sheaf_training_spending(training, 1);
    SHEAF_TRY_ASYNC(sheaf_context_check(context));
    SHEAF_TRY_ASYNC(secret ? open_secret(secret) : SHEAF_OK);
    SHEAF_TRY_ASYNC(spend(training, counter, self->spent));
    self->started = uv_hrtime();
    SHEAF_TRY_ASYNC(sheaf_context_branch(context, &self->context));
    SHEAF_TRY_ASYNC(sample(training, secret, self));
    SHEAF_TRY_ASYNC(set_privacy(training, self));
    SHEAF_TRY_ASYNC(gather_arguments(training, secret, self, &arguments));
    return sheaf_embedded_call(training->stack, self->context, training->round, &arguments);
}

static sheaf_status add_train(sheaf_fields *line, const sheaf_value *metrics) {
    sheaf_fields fields = {0};
    sheaf_value *train = NULL;
    SHEAF_TRY(sheaf_fields_finish(&fields, sheaf_fields_add_metrics(&fields, metrics), &train));
    return sheaf_fields_take(line, "train", train);
}

/* The epsilon spent, or else what became of the cohort. */
static sheaf_status add_participation(const sheaf_training *training, const attempt *self,
                                      const sheaf_value *metrics, sheaf_fields *line) {
    int64_t present = (int64_t)self->present->count, kept = present;
    if (sheaf_scalar_field(metrics, "kept", SHEAF_INT64, &kept) && (kept < 0 || kept > present))
        return sheaf_fail(SHEAF_FAILED,
                          "metrics.kept is %" PRId64 ", but %" PRId64 " clients took part", kept,
                          present);
    if (training->budget.unit)
        return sheaf_privacy_budget_describe(&training->budget, self->spent, line);
    SHEAF_TRY(sheaf_fields_add_count(line, "clients", self->sampled));
    return sheaf_fields_add_count(line, "dropped", self->sampled - (size_t)kept);
}

static sheaf_status add_metrics(const sheaf_training *training, const attempt *self,
                                sheaf_fields *line) {
    const sheaf_value *metrics = sheaf_server_part(self->result, "metrics");
    SHEAF_TRY(add_participation(training, self, metrics, line));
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

static sheaf_status add_client_metrics(const sheaf_training *training, const attempt *self,
                                       sheaf_fields *line) {
    sheaf_value *each = sheaf_value_field(self->result, "client_metrics"), *list;
    if (!each || !training->job->config.client_metrics)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_list_clients(training->dataset->train, self->present, each, &list));
    return sheaf_fields_take(line, "per_client", list);
}

/* A round's time and its lost workers would show who was sampled, and how many rows they have. */
static sheaf_status describe(const sheaf_training *training, const attempt *self,
                             sheaf_fields *line) {
    SHEAF_TRY(sheaf_fields_add_count(line, "round", self->number));
    if (!training->budget.unit)
        SHEAF_TRY(sheaf_fields_add_scalar(line, "seconds", SHEAF_FLOAT64, &self->seconds));
    SHEAF_TRY(add_metrics(training, self, line));
    if (!training->budget.unit && self->lost)
        SHEAF_TRY(sheaf_fields_take(line, "lost", sheaf_retain(self->lost)));
    return SHEAF_OK;
}

/* Gives the clients their new states, and `earlier` what they had. */
static sheaf_status replace_client_states(sheaf_client_states *client_states, const attempt *self,
                                          sheaf_list **earlier) {
    const sheaf_value *states = sheaf_value_field(self->result, "client_states");
    *earlier = sheaf_list_create(states ? self->present->count : 0);
    if (!*earlier)
        return sheaf_no_memory();
    const size_t *ids = self->present->numbers;
    for (size_t i = 0; i < (*earlier)->count; i++)
        (*earlier)->items[i] = sheaf_retain(sheaf_client_states_record(client_states, ids[i]));
    for (size_t i = 0; i < (*earlier)->count; i++)
        SHEAF_TRY(sheaf_client_states_put(client_states, ids[i], sheaf_value_item(states, i)));
    return SHEAF_OK;
}

/* Begins the line of metrics. The clients get their new states already, since a test needs them. */
static sheaf_status read_result(sheaf_training *training, attempt *self) {
    SHEAF_TRY(sheaf_leave_out_lost(self->context, self->present, &self->result));
    SHEAF_TRY(sheaf_list_lost(self->context, &self->lost));
    uint64_t microseconds = (uv_hrtime() - self->started) / 1000;
    self->seconds = (double)microseconds / 1e6;
    SHEAF_TRY(replace_client_states(training->client_states, self, &self->earlier));
    return describe(training, self, &self->line);
}

static sheaf_status add_best(const sheaf_training *training, attempt *self,
                             const sheaf_value *tested) {
    const sheaf_job *job = training->job;
    sheaf_best model = {
        .round = self->number,
        .weights = sheaf_value_field(sheaf_server_part(self->result, "state"), "weights"),
        .client_states = job->config.personal.value ? training->client_states : NULL};
    SHEAF_TRY(sheaf_best_after(&job->best, training->best, model, sheaf_value_field(tested, "test"),
                               &self->best));
    return sheaf_fields_take(&self->line, "best", sheaf_retain(self->best->summary));
}

static sheaf_status finish_line(const sheaf_training *training, attempt *self,
                                const sheaf_value *tested, sheaf_value **out) {
    if (tested)
        SHEAF_TRY(sheaf_fields_add_all(&self->line, tested));
    if (tested && training->job->best.metric)
        SHEAF_TRY(add_best(training, self, tested));
    SHEAF_TRY(add_client_metrics(training, self, &self->line));
    sheaf_fields line = self->line;
    self->line = (sheaf_fields){0};
    return sheaf_fields_finish(&line, SHEAF_OK, out);
}

static void commit_round(sheaf_training *training, attempt *self) {
    sheaf_release(training->state);
    training->state = sheaf_retain(sheaf_server_part(self->result, "state"));
    sheaf_release(training->lost);
    training->lost = SHEAF_TAKE(self->lost);
    if (self->best) {
        sheaf_release(training->best);
        training->best = SHEAF_TAKE(self->best);
        training->has_stopped = training->best->stops;
    }
    training->finished++;
}

static void restore_client_states(sheaf_training *training, const attempt *self) {
    for (size_t i = 0; self->earlier && i < self->earlier->count; i++)
        sheaf_client_states_set(training->client_states, self->present->numbers[i],
                                self->earlier->items[i]);
}

/* Every round ends here. `tested` is NULL if no test was due. */
static void end_round(sheaf_operation *operation, sheaf_status status, sheaf_value *tested) {
    round_operation *self = (round_operation *)operation;
    sheaf_training *training = operation->training;
    sheaf_value *line = NULL;
    if (!status)
        status = finish_line(training, &self->attempt, tested, &line);
    status = sheaf_annotate(status, "round %zu", training->finished + 1);
    if (status)
        restore_client_states(training, &self->attempt);
    else
        commit_round(training, &self->attempt);
    clear_attempt(&self->attempt);
    sheaf_release(self->log);
    sheaf_release(tested);
    sheaf_operation_end(operation, status, line);
}

static bool is_test_due(const sheaf_training *training, size_t number) {
    size_t every = sheaf_job_hides_test(training->job) ? 0 : training->job->evaluate_every;
    return training->evaluation && every && number % every == 0;
}

/* If the count cannot be written, the file keeps the higher one. */
static void refund(sheaf_training *training, const sheaf_release_counter *counter) {
    training->releases--;
    if (counter)
        sheaf_release(counter->count(counter->state, training->releases));
}

/* A link does not resend a request that draws fresh noise, so after a broken connection the round
 * is run once more from here, and counted. */
static bool may_repeat(const round_operation *self) {
    const sheaf_training *training = self->operation.training;
    return !self->is_repeated && atomic_load(&self->log->was_cut) &&
           sheaf_privacy_budget_allows(&training->budget, sheaf_training_spending(training, 1));
}

static void take_result(sheaf_operation *operation, sheaf_status status, sheaf_value *result);

static void start_attempt(round_operation *self) {
    sheaf_operation *operation = &self->operation;
    clear_attempt(&self->attempt);
    self->attempt.log = self->log;
    sheaf_operation_await(
        operation,
        start_round(operation->training, operation->context, self->counter, &self->attempt),
        take_result);
}

static void take_result(sheaf_operation *operation, sheaf_status status, sheaf_value *result) {
    round_operation *self = (round_operation *)operation;
    sheaf_training *training = operation->training;
    attempt *attempt = &self->attempt;
    attempt->result = result;
    if (self->log && sheaf_status_code(status) == SHEAF_UNAVAILABLE) {
        if (!atomic_load(&self->log->was_sent))
            refund(training, self->counter); /* no worker could be reached */
        if (may_repeat(self)) {
            sheaf_release(status);
            self->is_repeated = true;
            atomic_store(&self->log->was_sent, false);
            start_attempt(self);
            return;
        }
    }
    if (!status)
        status = read_result(training, attempt);
    if (status || !is_test_due(training, attempt->number)) {
        end_round(operation, status, NULL);
        return;
    }
    const sheaf_value *state = sheaf_server_part(attempt->result, "state");
    sheaf_operation_await(operation,
                          sheaf_training_test(training, operation->context, state, attempt->number),
                          end_round);
}

/* A counter writes a file, so with one this blocks, and the later steps may too. */
static sheaf_future *begin_round(sheaf_training *training, const sheaf_context *context,
                                 const sheaf_release_counter *counter) {
    if (!training->finished)
        SHEAF_TRY_ASYNC(sheaf_job_expect_learnable(training->job, training->model));
    SHEAF_TRY_ASYNC(sheaf_split_check(training->dataset->split, training->job->data));
    SHEAF_SCOPED sheaf_send_log *log = NULL;
    if (sheaf_privacy_budget_has_fresh_noise(&training->budget)) {
        log = sheaf_object_create(sizeof *log, NULL);
        SHEAF_TRY_ASYNC(log ? SHEAF_OK : sheaf_no_memory());
    }
    sheaf_operation *operation;
    SHEAF_TRY_ASYNC(sheaf_operation_begin(training, context, sizeof(round_operation),
                                          counter && log, &operation));
    round_operation *self = (round_operation *)operation;
    self->counter = counter;
    self->log = SHEAF_TAKE(log);
    start_attempt(self);
    return &operation->future;
}

sheaf_future *sheaf_training_start_round(sheaf_training *training, const sheaf_context *context) {
    return begin_round(training, context, NULL);
}

sheaf_status sheaf_training_advance(sheaf_training *training, const sheaf_context *context,
                                    const sheaf_release_counter *counter, sheaf_value **out) {
    SHEAF_TRY(sheaf_expect_may_wait());
    return sheaf_future_wait(begin_round(training, context, counter), out);
}

sheaf_status sheaf_training_next(sheaf_training *training, const sheaf_context *context,
                                 sheaf_value **out) {
    return sheaf_training_advance(training, context, NULL, out);
}
