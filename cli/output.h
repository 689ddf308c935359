/* The folder that a training writes into. Nothing is made until there is something to write. */
#ifndef SHEAF_CLI_OUTPUT_H
#define SHEAF_CLI_OUTPUT_H

#include <limits.h>

#include "sheaf/value.h"

typedef struct sheaf_output {
    const char *folder;
    bool overwrite;
    char metrics_path[PATH_MAX], model_path[PATH_MAX];
    int metrics; /* a descriptor, or -1 until the output is claimed */
} sheaf_output;

/* Fails if the folder cannot be used, or has another run's files and `overwrite` is not set. */
SHEAF_MUST_USE sheaf_status sheaf_output_plan(const char *folder, bool overwrite,
                                              sheaf_output *out);

/* Makes the folder and an empty metrics.jsonl, unless this run has done so already. */
SHEAF_MUST_USE sheaf_status sheaf_output_claim(sheaf_output *output);

/* Claims the output, and adds a line to metrics.jsonl: all of it, or none. */
SHEAF_MUST_USE sheaf_status sheaf_output_append(sheaf_output *output, const sheaf_value *line);

void sheaf_output_close(sheaf_output *output);

#endif
