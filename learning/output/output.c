/* A run's folder. Whenever a process dies, the checkpoint is whole and no further than the metrics,
 * and every model or line that anyone can have read has a line in the metrics or is counted in the
 * checkpoint. The order of the writes below is what keeps that true. */
#include "sheaf/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "learning/output/identity.h"
#include "learning/output/resume.h"
#include "learning/report/report.h"
#include "serialization/file.h"
#include "values/value.h"

typedef enum file {
    METRICS,
    CHECKPOINT,
    MODEL,
    PERSONAL, /* saving the model writes it, if clients keep layers of their own */
    REPORT,
    FILE_COUNT
} file;

static const char *const file_names[FILE_COUNT] = {"metrics.jsonl", "checkpoint",
                                                   "model.safetensors",
                                                   "model.personal.safetensors", "report.html"};

struct sheaf_output {
    sheaf_training *training;
    char *paths[FILE_COUNT];
    char *identity;
    sheaf_journal journal;
    sheaf_saver saver;
    size_t rounds; /* in the journal */
    bool claimed;  /* the folder is this run's */
    bool unsaved;  /* the training is past the last checkpoint that was begun */
};

static void destroy_output(void *object) {
    sheaf_output *output = object;
    sheaf_release(sheaf_saver_wait(&output->saver));
    sheaf_journal_close(&output->journal);
    for (file i = 0; i < FILE_COUNT; i++)
        sheaf_release(output->paths[i]);
    sheaf_release(output->identity);
    sheaf_release(output->training);
}

static sheaf_status start_saving(sheaf_output *output, uint64_t counted) {
    sheaf_value *snapshot;
    SHEAF_TRY(sheaf_training_snapshot(output->training, &snapshot));
    sheaf_status status = sheaf_saver_start(&output->saver, snapshot, counted);
    sheaf_release(snapshot);
    output->unsaved = status != SHEAF_OK;
    return status;
}

static sheaf_status finish_saving(sheaf_output *output) {
    sheaf_status status = sheaf_saver_wait(&output->saver);
    output->unsaved |= status != SHEAF_OK;
    return status;
}

static sheaf_status take_folder(sheaf_output *output) {
    SHEAF_TRY(sheaf_journal_create(&output->journal));
    for (file i = CHECKPOINT; i < FILE_COUNT; i++)
        sheaf_file_sweep(output->paths[i]);
    return SHEAF_OK;
}

/* An earlier model stays until there is a new one. */
static sheaf_status claim_afresh(sheaf_output *output) {
    SHEAF_TRY(take_folder(output));
    SHEAF_TRY(sheaf_file_remove(output->paths[CHECKPOINT]));
    SHEAF_TRY(sheaf_file_remove(output->paths[REPORT]));
    SHEAF_TRY(sheaf_journal_cut(&output->journal, 0));
    output->claimed = true;
    return SHEAF_OK;
}

static sheaf_status resume(sheaf_output *output) {
    sheaf_cut cut = {0};
    SHEAF_TRY(sheaf_resume(output->training, &output->saver, output->paths[MODEL], &cut));
    if (!output->training->releases) /* with nothing to go on from, it is a new run */
        return SHEAF_OK;
    output->rounds = output->training->finished;
    SHEAF_TRY(take_folder(output));
    if (cut.tail && sheaf_has_fresh_noise(output->training->job)) {
        SHEAF_TRY(start_saving(output, cut.tail));
        SHEAF_TRY(finish_saving(output));
    }
    SHEAF_TRY(sheaf_journal_cut(&output->journal, cut.kept_bytes));
    output->claimed = true;
    return SHEAF_OK;
}

static sheaf_status check_file(const char *path, sheaf_earlier_run earlier) {
    struct stat facts;
    if (lstat(path, &facts))
        return errno == ENOENT ? SHEAF_OK : sheaf_file_error(SHEAF_INVALID, path, errno);
    if (S_ISDIR(facts.st_mode))
        return sheaf_file_error(SHEAF_INVALID, path, EISDIR);
    if (earlier != SHEAF_EARLIER_REFUSE)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s exists already; choose another --out, or pass --resume or --overwrite",
                      path);
}

/* Spares the user a round, or a second of them, whose results could not be kept. */
static sheaf_status check_folder(const char *folder) {
    if (!faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) ||
        (errno != EACCES && errno != EROFS))
        return SHEAF_OK;
    return sheaf_file_error(SHEAF_INVALID, folder, errno);
}

static sheaf_status open_folder(sheaf_output *output, const sheaf_output_options *options) {
    const char *slash = sheaf_file_has_extension(options->folder, "/") ? "" : "/";
    for (file i = 0; i < FILE_COUNT; i++) {
        sheaf_text path = {0};
        sheaf_text_printf(&path, "%s%s%s", options->folder, slash, file_names[i]);
        SHEAF_TRY(sheaf_text_finish(&path, &output->paths[i]));
    }
    /* The lock comes first, so that what is checked stays as it is. */
    SHEAF_TRY(sheaf_journal_open(output->paths[METRICS], &output->journal));
    for (file i = 0; i < FILE_COUNT; i++)
        SHEAF_TRY(check_file(output->paths[i], options->earlier));
    SHEAF_TRY(check_folder(options->folder));
    SHEAF_TRY(sheaf_identity_of(output->training, &output->identity));
    output->saver.path = output->paths[CHECKPOINT];
    output->saver.identity = output->identity;
    output->saver.population = output->training->corpus->train;
    output->saver.journal = &output->journal;
    return options->earlier == SHEAF_EARLIER_RESUME ? resume(output) : SHEAF_OK;
}

sheaf_status sheaf_output_open(sheaf_training *training, const sheaf_output_options *options,
                               sheaf_output **out) {
    sheaf_output_options known;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &known));
    if (!known.folder || !*known.folder)
        return sheaf_fail(SHEAF_INVALID, "an output needs a folder");
    if ((unsigned)known.earlier > SHEAF_EARLIER_RESUME)
        return sheaf_fail(SHEAF_INVALID, "%d is not a sheaf_earlier_run", (int)known.earlier);
    if (training->finished)
        return sheaf_fail(SHEAF_INVALID, "an output must be opened before its training's round 1");
    sheaf_output *output = sheaf_object_create(sizeof *output, destroy_output);
    if (!output)
        return sheaf_no_memory();
    output->training = sheaf_retain(training);
    output->journal.descriptor = -1;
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
    if (output->rounds == output->training->finished)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "%s lacks round %zu; resume from the checkpoint",
                      output->paths[METRICS], output->rounds + 1);
}

static sheaf_status record(sheaf_output *output, const sheaf_value *line) {
    if (!output->claimed)
        SHEAF_TRY(claim_afresh(output));
    SHEAF_TRY(sheaf_journal_append(&output->journal, line));
    output->rounds++;
    output->unsaved = true;
    if (!sheaf_saver_is_due(&output->saver))
        return SHEAF_OK;
    SHEAF_TRY(finish_saving(output));
    return start_saving(output, 0);
}

sheaf_status sheaf_output_next(sheaf_output *output, const sheaf_context *context,
                               sheaf_value **out) {
    sheaf_value *line;
    SHEAF_TRY(expect_in_step(output));
    SHEAF_TRY(sheaf_training_next(output->training, context, &line));
    return sheaf_value_finish(line, record(output, line), out);
}

static sheaf_status add_to_history(void *history, sheaf_string line) {
    return sheaf_history_add(history, line);
}

/* The report does without it if the clients cannot be reached, or if there is no time. */
static sheaf_status survey(sheaf_output *output, const sheaf_context *context,
                           sheaf_report *report) {
    sheaf_value *list = NULL;
    sheaf_release(sheaf_training_survey(output->training, context, &list));
    sheaf_status status = list ? sheaf_report_add_survey(report, list) : SHEAF_OK;
    sheaf_release(list);
    return status;
}

static sheaf_status write_report(sheaf_output *output, const sheaf_context *context) {
    const sheaf_training *training = output->training;
    bool is_private = sheaf_job_corpus_options(training->job).is_private;
    sheaf_report report = {.job = training->job,
                           .history = {.rounds = output->rounds},
                           .population = is_private ? NULL : output->saver.population,
                           .releases = is_private ? training->releases : 0};
    sheaf_status status = sheaf_journal_read(&output->journal, add_to_history, &report.history);
    if (!status && !is_private && output->rounds)
        status = survey(output, context, &report);
    if (!status)
        status = sheaf_report_write(&report, output->paths[REPORT]);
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
        SHEAF_TRY(start_saving(output, 0));
    return finish_saving(output);
}

static sheaf_status save_model(const sheaf_output *output) {
    SHEAF_TRY(sheaf_training_save(output->training, output->paths[MODEL]));
    bool is_personal = output->training->job->recipe.personal.value;
    return is_personal ? SHEAF_OK : sheaf_file_remove(output->paths[PERSONAL]);
}

sheaf_status sheaf_output_finish(sheaf_output *output, const sheaf_context *context) {
    SHEAF_TRY(expect_in_step(output));
    if (!output->claimed && sheaf_job_rounds(output->training->job))
        return SHEAF_OK;
    if (!output->claimed)
        SHEAF_TRY(claim_afresh(output));
    /* Each file is worth having without the others. */
    sheaf_status status = save_last(output);
    status = first_of(status, save_model(output));
    return first_of(status, write_report(output, context));
}
