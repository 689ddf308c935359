/* `sheaf init`: from a data file to a job. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/files.h"
#include "cli/print.h"
#include "sheaf/data.h"

static const sheaf_option data_operand = {
    .name = "DATA",
    .help = "a CSV, TSV, npz, npy, IDX or LEAF file, or a folder of clients' files"};

static const sheaf_option label_option = {
    .name = "--label",
    .value = "COLUMN",
    .help = "the column to predict; for npy and IDX, the file of labels"};

static const sheaf_option client_option = {
    .name = "--client", .value = "COLUMN", .help = "the column that names each row's client"};

static const sheaf_option source_option = {.name = "--source",
                                           .value = "KEY=JSON",
                                           .help = "say how to read the file, as in skip=2",
                                           .repeats = true};

static const sheaf_option out_option = {.name = "--out",
                                        .value = "JOB.json",
                                        .help =
                                            "write the job to this new file, and do not print it"};

static void print_note(void *unused, const char *line) {
    (void)unused;
    sheaf_print_message("note: ", line);
}

static sheaf_status check_new(const char *path) {
    if (access(path, F_OK) == 0)
        return sheaf_fail(SHEAF_INVALID, "%s exists already; remove it, or choose another --out",
                          path);
    return sheaf_check_destination(path);
}

static sheaf_status save(const char *path, const char *job) {
    int failure = sheaf_write_new_file(path, job);
    bool is_full = failure == ENOSPC || failure == EDQUOT || failure == EFBIG;
    return failure ? sheaf_system_error(is_full ? SHEAF_FAILED : SHEAF_INVALID, path, failure)
                   : SHEAF_OK;
}

static sheaf_status init(const sheaf_arguments *arguments) {
    sheaf_argument_list settings = sheaf_argument_values(arguments, &source_option);
    sheaf_draft_options options = {
        .size = sizeof options,
        .data = arguments->operand,
        .label = sheaf_argument(arguments, &label_option),
        .client = sheaf_argument(arguments, &client_option),
        .job_path = sheaf_argument(arguments, &out_option),
        .settings = settings.values,
        .setting_count = settings.count,
        .note = print_note,
    };
    if (options.job_path)
        SHEAF_TRY(check_new(options.job_path));
    char *job;
    SHEAF_TRY(sheaf_job_draft(&options, &job));
    sheaf_status status = SHEAF_OK;
    if (options.job_path)
        status = save(options.job_path, job);
    else
        fputs(job, stdout);
    sheaf_release(job);
    return status;
}

const sheaf_command sheaf_init_command = {
    .name = "init",
    .operand = &data_operand,
    .summary = "Look at a data file or folder, and write a job that trains on it.",
    .example = "examples/tables/visits.csv --label risk --client clinic",
    .options = (const sheaf_option *const[]){&label_option, &client_option, &source_option,
                                             &out_option, NULL},
    .run = init,
};
