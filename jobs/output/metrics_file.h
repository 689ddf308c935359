/* metrics.jsonl: a line for each round. A run holds a lock on it for as long as it lives. */
#ifndef SHEAF_JOBS_OUTPUT_METRICS_FILE_H
#define SHEAF_JOBS_OUTPUT_METRICS_FILE_H

#include "serialization/file.h"
#include "sheaf/value.h"

typedef struct sheaf_metrics_file {
    const char *path; /* borrowed */
    int descriptor;   /* or -1, while there is no file */
    uint64_t size;    /* of the lines that this run has kept or written */
} sheaf_metrics_file;

/* Locks the file if it is there, and changes nothing. Close `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_file_open(const char *path, sheaf_metrics_file *out);

/* Makes the file, and lets go of any other. Fails if another run has made it first. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_file_create(sheaf_metrics_file *metrics,
                                                      sheaf_destination file);

/* Visits each line, with its newline. Only the last can lack one. */
typedef sheaf_status (*sheaf_line_visitor)(void *state, sheaf_string line);
SHEAF_MUST_USE sheaf_status sheaf_metrics_file_read(const sheaf_metrics_file *metrics,
                                                    sheaf_line_visitor visit, void *state);

/* Keeps the first `size` bytes, and appends after them from now on. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_file_cut(sheaf_metrics_file *metrics, uint64_t size);

/* Adds all of a line, or none. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_file_append(sheaf_metrics_file *metrics,
                                                      const sheaf_value *line);

/* Makes the lines so far durable. Another thread may do this while lines are appended. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_file_sync(const sheaf_metrics_file *metrics);

void sheaf_metrics_file_close(sheaf_metrics_file *metrics);

#endif
