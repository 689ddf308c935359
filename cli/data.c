/* `sheaf init` and `sheaf inspect`: from a data file to a job, and a look before training it. */
#include "sheaf/data.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/job.h"
#include "cli/session.h"

static const sheaf_option label_option = {
    .name = "--label",
    .value = "COLUMN",
    .help = "the column to predict; for npy and IDX, the file of labels"};

static const sheaf_option client_option = {
    .name = "--client", .value = "COLUMN", .help = "the column that names each row's client"};

static const sheaf_option source_option = {
    .name = "--source",
    .value = "KEY=JSON",
    .help = "say how to read the file, as in decimal='\",\"' or skip=2",
    .repeats = true};

static const sheaf_option out_option = {
    .name = "--out", .value = "JOB.json", .help = "write a new file, and not standard output"};

static void print_note(void *unused, const char *line) {
    (void)unused;
    sheaf_print_message("note: ", line);
}

static sheaf_status write_new_file(const char *path, const char *text) {
    FILE *file = fopen(path, "wxe");
    if (!file)
        return sheaf_fail(SHEAF_INVALID, "%s: %s", path,
                          errno == EEXIST ? "it exists already, and is left alone"
                                          : strerror(errno));
    bool failed = fputs(text, file) < 0;
    if (fclose(file) == 0 && !failed)
        return SHEAF_OK;
    sheaf_status status = sheaf_fail(SHEAF_FAILED, "%s: %s", path, strerror(errno));
    remove(path);
    return status;
}

static sheaf_status init(const sheaf_arguments *arguments) {
    const char **settings = calloc(arguments->count + 1, sizeof *settings);
    if (!settings)
        return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
    sheaf_draft_options options = {
        .size = sizeof options,
        .data = arguments->operand,
        .label = sheaf_argument(arguments, &label_option),
        .client = sheaf_argument(arguments, &client_option),
        .job_path = sheaf_argument(arguments, &out_option),
        .settings = settings,
        .note = print_note,
    };
    for (size_t i = 0; i < arguments->count; i++)
        if (arguments->options[i] == &source_option)
            settings[options.setting_count++] = arguments->values[i];
    char *job = NULL;
    sheaf_status status = sheaf_job_draft(&options, &job);
    if (!status && options.job_path)
        status = write_new_file(options.job_path, job);
    else if (!status)
        fputs(job, stdout);
    sheaf_release(job);
    free(settings);
    return status;
}

static sheaf_status inspect(const sheaf_arguments *arguments) {
    sheaf_job *job = NULL;
    sheaf_session session;
    char *text = NULL;
    SHEAF_TRY(sheaf_load_job(arguments, &job));
    sheaf_status status = sheaf_session_open(arguments, &session);
    if (!status)
        status = sheaf_session_close(&session, sheaf_job_inspect(job, session.stack, NULL, &text));
    if (!status)
        fputs(text, stdout);
    sheaf_release(text);
    sheaf_release(job);
    return status;
}

const sheaf_command sheaf_init_command = {
    .name = "init",
    .operand = "DATA",
    .summary = "Look at a data file or folder, and write a job that trains on it.",
    .example = "examples/tables/visits.csv --out job.json",
    .options = (const sheaf_option *const[]){&label_option, &client_option, &source_option,
                                             &out_option, NULL},
    .run = init,
};

const sheaf_command sheaf_inspect_command = {
    .name = "inspect",
    .operand = "JOB.json",
    .summary = "Show a job's clients, their sizes, its columns and its labels.",
    .example = "job.json",
    .options = (const sheaf_option *const[]){&sheaf_set_option, SHEAF_SESSION_OPTIONS, NULL},
    .run = inspect,
};
