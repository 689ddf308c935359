/* The files of a run. It writes them through the folder that it has opened, and only while
 * metrics.jsonl there is the file that it has locked. So a folder that is moved takes the run with
 * it, and a later run at the old path is left alone. */
#ifndef SHEAF_JOBS_OUTPUT_FOLDER_H
#define SHEAF_JOBS_OUTPUT_FOLDER_H

#include "jobs/output/metrics_file.h"
#include "sheaf/output.h"

typedef enum sheaf_run_file {
    SHEAF_RUN_METRICS,
    SHEAF_RUN_CHECKPOINT,
    SHEAF_RUN_MODEL,
    SHEAF_RUN_PERSONAL, /* saving the model writes it, if clients keep layers of their own */
    SHEAF_RUN_REPORT,
    SHEAF_RUN_RELEASES, /* how many rounds of a private job have been started */
    SHEAF_RUN_RECORDS,
    SHEAF_RUN_BEST,
    SHEAF_RUN_BEST_PERSONAL,
    SHEAF_RUN_ONNX, /* these two are the run's only if its model is an ONNX file */
    SHEAF_RUN_BEST_ONNX,
    SHEAF_RUN_FILES
} sheaf_run_file;

typedef struct sheaf_run_folder {
    char *paths[SHEAF_RUN_FILES];
    int descriptor; /* -1 until it is taken */
    int releases;   /* that file, once this run has written it; or -1 */
    sheaf_metrics_file metrics;
} sheaf_run_folder;

/* Locks and checks what is there, and changes nothing. `onnx` is the path of the job's ONNX file,
 * or NULL. Close `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_run_folder_open(const sheaf_output_options *options,
                                                  const char *onnx, sheaf_run_folder *out);

/* Fails if the run would replace `source`, which is a file of the job's model. */
SHEAF_MUST_USE sheaf_status sheaf_run_folder_check_not_source(const sheaf_run_folder *folder,
                                                              const char *source);

/* Comes before any write. Makes the folder if it is missing, and does nothing a second time. */
SHEAF_MUST_USE sheaf_status sheaf_run_folder_take(sheaf_run_folder *folder);

static inline bool sheaf_run_folder_is_taken(const sheaf_run_folder *folder) {
    return folder->descriptor >= 0;
}

/* Where to write a file now. Fails if the folder is no longer this run's. Any thread. */
SHEAF_MUST_USE sheaf_status sheaf_run_folder_file(const sheaf_run_folder *folder,
                                                  sheaf_run_file file, sheaf_destination *out);

SHEAF_MUST_USE sheaf_status sheaf_run_folder_remove(const sheaf_run_folder *folder,
                                                    sheaf_run_file file);

/* The count is 0 if there is no such file. Writing it is durable. */
SHEAF_MUST_USE sheaf_status sheaf_run_folder_read_releases(const sheaf_run_folder *folder,
                                                           size_t *out);
SHEAF_MUST_USE sheaf_status sheaf_run_folder_write_releases(sheaf_run_folder *folder, size_t count);

void sheaf_run_folder_close(sheaf_run_folder *folder);

#endif
