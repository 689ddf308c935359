/* A training that keeps its results. Whenever a process dies, the checkpoint is whole and no
 * further than the metrics, and every private round that was started has been counted. The order of
 * the writes below is what keeps that true. */
#include "sheaf/output.h"
#include "base/options.h"
#include "jobs/output/job_identity.h"
#include "jobs/output/resume.h"
#include "jobs/report/report.h"
#include "values/value.h"

struct sheaf_output {
    sheaf_training *training;
    sheaf_run_folder folder;
    char *identity;
    sheaf_saver saver;
    size_t rounds; /* in the metrics file */
    bool claimed;  /* the metrics file and the checkpoint are this run's */
    bool unsaved;  /* the training is past the last checkpoint that was begun */

    /* The releases of a run that this one is to overwrite, which until then can be resumed. */
    size_t earlier_releases;
};

static void destroy_output(void *object) {
    sheaf_output *output = object;
    sheaf_release(sheaf_saver_wait(&output->saver));
    sheaf_release(output->saver.records);
    sheaf_run_folder_close(&output->folder);
    sheaf_release(output->identity);
    sheaf_release(output->training);
}

static sheaf_status start_saving(sheaf_output *output) {
    sheaf_snapshot *snapshot;
    SHEAF_TRY(sheaf_training_snapshot(output->training, &snapshot));
    sheaf_status status = sheaf_saver_start(&output->saver, snapshot);
    sheaf_release(snapshot);
    output->unsaved = status != SHEAF_OK;
    return status;
}

static sheaf_status finish_saving(sheaf_output *output) {
    sheaf_status status = sheaf_saver_wait(&output->saver);
    output->unsaved |= status != SHEAF_OK;
    return status;
}

static sheaf_status count_releases(void *state, size_t releases) {
    sheaf_output *output = state;
    SHEAF_TRY(sheaf_run_folder_take(&output->folder));
    return sheaf_run_folder_write_releases(&output->folder, output->earlier_releases + releases);
}

static sheaf_status renew_records(sheaf_output *output) {
    sheaf_record_file *records;
    SHEAF_TRY(sheaf_record_file_create(output->folder.paths[SHEAF_RUN_RECORDS], &records));
    sheaf_release(output->saver.records);
    output->saver.records = records;
    return SHEAF_OK;
}

/* An earlier run's, unless this one starts from it and so needs it to resume. */
static sheaf_status remove_best(const sheaf_output *output) {
    const char *start = output->training->job->model.weights_path;
    if (start && sheaf_file_is_same(start, output->folder.paths[SHEAF_RUN_BEST]))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_run_folder_remove(&output->folder, SHEAF_RUN_BEST));
    if (output->training->job->model.onnx) /* under any other job, such a file is the user's */
        SHEAF_TRY(sheaf_run_folder_remove(&output->folder, SHEAF_RUN_BEST_ONNX));
    return sheaf_run_folder_remove(&output->folder, SHEAF_RUN_BEST_PERSONAL);
}

/* An earlier model stays until there is a new one, if there is to be one. */
static sheaf_status claim_afresh(sheaf_output *output) {
    sheaf_run_folder *folder = &output->folder;
    SHEAF_TRY(sheaf_run_folder_take(folder));
    SHEAF_TRY(sheaf_run_folder_remove(folder, SHEAF_RUN_CHECKPOINT));
    SHEAF_TRY(renew_records(output));
    SHEAF_TRY(sheaf_run_folder_remove(folder, SHEAF_RUN_RECORDS));
    SHEAF_TRY(sheaf_run_folder_remove(folder, SHEAF_RUN_REPORT));
    if (!output->training->job->best.metric)
        SHEAF_TRY(remove_best(output));
    SHEAF_TRY(sheaf_metrics_file_cut(&folder->metrics, 0));
    output->earlier_releases = 0;
    SHEAF_TRY(sheaf_privacy_budget_has_fresh_noise(&output->training->budget)
                  ? count_releases(output, output->training->releases)
                  : sheaf_run_folder_remove(folder, SHEAF_RUN_RELEASES));
    output->claimed = true;
    return SHEAF_OK;
}

static sheaf_status resume(sheaf_output *output) {
    sheaf_training *training = output->training;
    uint64_t kept_bytes = 0;
    SHEAF_TRY(sheaf_resume(training, &output->saver, &kept_bytes));
    if (!training->finished && training->job->rounds && !sheaf_training_rounds_left(training))
        return sheaf_fail(
            SHEAF_INVALID,
            "%s: there is no checkpoint to go on from, and %zu rounds have spent the "
            "target epsilon; keep what is there, or start a new count with --overwrite",
            output->folder.paths[SHEAF_RUN_CHECKPOINT], atomic_load(&training->releases));
    if (!training->finished) /* it is a new run, but for the privacy that has been spent */
        return SHEAF_OK;
    output->rounds = training->finished;
    SHEAF_TRY(sheaf_run_folder_take(&output->folder));
    if (sheaf_privacy_budget_has_fresh_noise(&training->budget))
        SHEAF_TRY(count_releases(output, training->releases));
    SHEAF_TRY(sheaf_metrics_file_cut(&output->folder.metrics, kept_bytes));
    output->claimed = true;
    return SHEAF_OK;
}

static sheaf_status check_external_data(const sheaf_output *output) {
    const sheaf_network *network = &output->training->job->model;
    const char *location;
    sheaf_string data;
    for (size_t i = 0; sheaf_network_external_data(network, i, &location, &data); i++) {
        SHEAF_SCOPED char *path = NULL;
        if (!location)
            continue;
        SHEAF_TRY(sheaf_file_resolve(network->onnx_path, location, &path));
        SHEAF_TRY(sheaf_run_folder_check_not_source(&output->folder, path));
    }
    return SHEAF_OK;
}

static sheaf_status open_folder(sheaf_output *output, const sheaf_output_options *options) {
    SHEAF_TRY(
        sheaf_run_folder_open(options, output->training->job->model.onnx_path, &output->folder));
    SHEAF_TRY(check_external_data(output));
    SHEAF_TRY(sheaf_identity_of(output->training, &output->identity));
    SHEAF_TRY(renew_records(output));
    output->saver.folder = &output->folder;
    output->saver.identity = output->identity;
    output->saver.population = output->training->dataset->train;
    if (options->earlier == SHEAF_EARLIER_RESUME)
        return resume(output);
    /* A count that is corrupt belongs to a run that cannot be resumed. */
    sheaf_release(sheaf_run_folder_read_releases(&output->folder, &output->earlier_releases));
    return SHEAF_OK;
}

/* Takes `status`. SHEAF_INVALID tells the caller that no file has changed. */
static sheaf_status as_reported(const sheaf_output *output, sheaf_status status) {
    bool is_late =
        sheaf_status_code(status) == SHEAF_INVALID && sheaf_run_folder_is_taken(&output->folder);
    return is_late ? sheaf_recode(status, SHEAF_FAILED) : status;
}

sheaf_status sheaf_output_open(sheaf_training *training, const sheaf_output_options *options,
                               sheaf_output **out) {
    sheaf_output_options known;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &known));
    if (!known.folder || !*known.folder)
        return sheaf_fail(SHEAF_INVALID, "an output needs a folder");
    if ((unsigned)known.earlier > SHEAF_EARLIER_RESUME)
        return sheaf_fail(SHEAF_INVALID, "%d is not a sheaf_earlier_run", (int)known.earlier);
    SHEAF_TRY(sheaf_training_expect_idle(training));
    if (training->finished)
        return sheaf_fail(SHEAF_INVALID, "an output must be opened before its training's round 1");
    sheaf_output *output = sheaf_object_create(sizeof *output, destroy_output);
    if (!output)
        return sheaf_no_memory();
    output->training = sheaf_retain(training);
    output->unsaved = true;
    sheaf_status status = open_folder(output, &known);
    if (status)
        sheaf_release(output);
    else
        *out = output;
    return status;
}

size_t sheaf_output_rounds(const sheaf_output *output) {
    return output->rounds;
}

/* Nothing may be written of a round whose line is not. */
static sheaf_status expect_in_step(const sheaf_output *output) {
    SHEAF_TRY(sheaf_training_expect_idle(output->training));
    if (output->rounds == output->training->finished)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "%s lacks round %zu; resume from the checkpoint",
                      output->folder.metrics.path, output->rounds + 1);
}

/* Clients' states leave memory by way of a checkpoint. When they pass their limit, the rounds wait
 * for the one in progress, and the next is begun unless that made enough room. */
static sheaf_status save_if_needed(sheaf_output *output) {
    sheaf_training *training = output->training;
    sheaf_client_states *states = training->client_states;
    bool is_due = sheaf_saver_is_due(&output->saver);
    bool is_full = states->in_memory > training->most_in_memory;
    if (is_due || is_full)
        SHEAF_TRY(finish_saving(output));
    if (is_full) {
        if (training->best && training->best->client_states)
            sheaf_client_states_evict(training->best->client_states, 0);
        sheaf_client_states_evict(states, training->most_in_memory / 2);
        is_due |= states->in_memory > training->most_in_memory / 2;
    }
    return is_due ? start_saving(output) : SHEAF_OK;
}

static sheaf_status record(sheaf_output *output, const sheaf_value *line) {
    if (!output->claimed)
        SHEAF_TRY(claim_afresh(output));
    SHEAF_TRY(sheaf_metrics_file_append(&output->folder.metrics, line));
    output->rounds++;
    output->unsaved = true;
    return save_if_needed(output);
}

sheaf_status sheaf_output_next(sheaf_output *output, const sheaf_context *context,
                               sheaf_value **out) {
    sheaf_value *line;
    SHEAF_TRY(expect_in_step(output));
    sheaf_release_counter counter = {count_releases, output};
    SHEAF_TRY(
        as_reported(output, sheaf_training_advance(output->training, context, &counter, &line)));
    return sheaf_value_finish(line, as_reported(output, record(output, line)), out);
}

static sheaf_status add_to_history(void *history, sheaf_string line) {
    return sheaf_history_add(history, line);
}

/* The report does without it if the clients cannot be reached, or if there is no time. */
static sheaf_status survey(sheaf_output *output, const sheaf_context *context,
                           sheaf_report *report) {
    SHEAF_SCOPED sheaf_value *list = NULL;
    sheaf_release(sheaf_training_survey(output->training, context, &list));
    return list ? sheaf_report_add_survey(report, list) : SHEAF_OK;
}

static sheaf_status write_report(sheaf_output *output, const sheaf_context *context) {
    const sheaf_training *training = output->training;
    bool is_private = sheaf_job_dataset_options(training->job).is_private;
    sheaf_report report = {.job = training->job,
                           .history = {.rounds = output->rounds},
                           .population = is_private ? NULL : output->saver.population,
                           .has_stopped = training->has_stopped,
                           .is_spent = !sheaf_training_rounds_left(training)};
    if (is_private) {
        sheaf_spending spent = sheaf_training_spending(training, 0);
        /* The lines that version 1.0 wrote have these. */
        static const char *const withheld[] = {"test", "seconds", "lost", NULL};
        report.history.ignored = withheld + !sheaf_job_hides_test(training->job);
        report.releases = spent.releases;
        report.epsilon = sheaf_privacy_budget_claim(&training->budget, spent);
    }
    sheaf_status status =
        sheaf_metrics_file_read(&output->folder.metrics, add_to_history, &report.history);
    if (!status && !is_private && output->rounds)
        status = survey(output, context, &report);
    sheaf_destination file;
    if (!status)
        status = sheaf_run_folder_file(&output->folder, SHEAF_RUN_REPORT, &file);
    if (!status)
        status = sheaf_report_write(&report, file);
    sheaf_history_clear(&report.history);
    return status;
}

/* Takes both, and gives the first that is an error. */
static sheaf_status first_of(sheaf_status first, sheaf_status second) {
    if (first)
        sheaf_release(second);
    return first ? first : second;
}

static sheaf_status save_last(sheaf_output *output) {
    sheaf_release(finish_saving(output)); /* what failed is tried again */
    if (output->unsaved)
        SHEAF_TRY(start_saving(output));
    return finish_saving(output);
}

/* Writes the file `model`, and `personal` beside it. What this run lacks is an earlier run's. */
static sheaf_status save_model(const sheaf_output *output, const sheaf_value *weights,
                               const sheaf_client_states *client_states, sheaf_run_file model,
                               sheaf_run_file personal) {
    sheaf_destination file;
    SHEAF_TRY(sheaf_run_folder_file(&output->folder, model, &file));
    SHEAF_TRY(sheaf_training_write(output->training, weights, client_states, file));
    bool is_personal = output->training->job->config.personal.value;
    return is_personal ? SHEAF_OK : sheaf_run_folder_remove(&output->folder, personal);
}

static sheaf_status save_onnx(const sheaf_output *output, const sheaf_value *weights,
                              sheaf_run_file which) {
    const sheaf_network *network = &output->training->job->model;
    sheaf_destination file;
    if (!network->onnx)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_run_folder_file(&output->folder, which, &file));
    return weights ? sheaf_network_write_onnx(network, weights, file) : sheaf_file_remove(file);
}

static sheaf_status save_models(const sheaf_output *output) {
    const sheaf_training *training = output->training;
    sheaf_best best = training->best ? *training->best : (sheaf_best){0};
    sheaf_status status = save_model(output, sheaf_value_field(training->state, "weights"),
                                     training->client_states, SHEAF_RUN_MODEL, SHEAF_RUN_PERSONAL);
    status = first_of(
        status, save_onnx(output, sheaf_value_field(training->state, "weights"), SHEAF_RUN_ONNX));
    if (training->job->best.metric)
        status = first_of(status, save_onnx(output, best.weights, SHEAF_RUN_BEST_ONNX));
    if (!best.weights)
        return training->job->best.metric ? first_of(status, remove_best(output)) : status;
    return first_of(status, save_model(output, best.weights, best.client_states, SHEAF_RUN_BEST,
                                       SHEAF_RUN_BEST_PERSONAL));
}

sheaf_status sheaf_output_finish(sheaf_output *output, const sheaf_context *context) {
    SHEAF_TRY(expect_in_step(output));
    if (!output->claimed && sheaf_job_rounds(output->training->job))
        return SHEAF_OK;
    if (!output->claimed)
        SHEAF_TRY(claim_afresh(output));
    /* Each file is worth having without the others. */
    sheaf_status status = save_last(output);
    status = first_of(status, save_models(output));
    return as_reported(output, first_of(status, write_report(output, context)));
}
