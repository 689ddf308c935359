/* The user's own files, as docs/data.md describes them. This is part of libsheaf-learning. */
#ifndef SHEAF_DATA_H
#define SHEAF_DATA_H

#include "sheaf/learning.h"

/* Lets the runtime's `file:` URIs name CSV, TSV, npz, IDX and LEAF files, and lets it read a job's
 * examples beneath its data root, as a worker does. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_add_data_files(sheaf_runtime *runtime);

/* A text that shows the job's clients, their sizes, its columns and its mix of labels. Reads all of
 * the data, and checks it as training would. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_inspect(const sheaf_job *job, sheaf_executor *stack,
                                                        const sheaf_context *context, char **out);

/* What is NULL is guessed from the data. */
typedef struct sheaf_draft_options {
    size_t size;          /* sizeof(sheaf_draft_options) */
    const char *data;     /* the path of a file, or of a folder with a file for each client */
    const char *label;    /* the column to predict; for npy and IDX, the path of the labels */
    const char *client;   /* the column that names each row's client */
    const char *job_path; /* where the job will be, which its paths are made relative to */

    /* More keys of the source, each as `KEY=JSON`. */
    size_t setting_count;
    const char *const *settings;

    /* If not NULL, gets a line for each guess that the user should check. */
    void (*note)(void *user_data, const char *line);
    void *user_data;
} sheaf_draft_options;

/* Looks at the data, and gives the JSON of a job that trains on it. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_job_draft(const sheaf_draft_options *options,
                                                      char **out);

#endif
