/* A training that keeps its results in a folder, as `sheaf train` does: metrics.jsonl, a
 * checkpoint, model.safetensors and report.html. See docs/checkpoints.md. This is part of
 * libsheaf-learning. */
#ifndef SHEAF_OUTPUT_H
#define SHEAF_OUTPUT_H

#include "sheaf/learning.h"

/* What to do if the folder holds an earlier run. One that is still going is always refused. */
typedef enum sheaf_earlier_run {
    SHEAF_EARLIER_REFUSE = 0,
    SHEAF_EARLIER_OVERWRITE = 1,
    SHEAF_EARLIER_RESUME = 2, /* from its checkpoint, or without one from round 1 */
} sheaf_earlier_run;

typedef struct sheaf_output_options {
    size_t size;        /* sizeof(sheaf_output_options) */
    const char *folder; /* made if it is missing */
    sheaf_earlier_run earlier;
} sheaf_output_options;

/* It belongs to its training's thread, and these functions block. Releasing it without finishing
 * leaves the folder as a kill would, ready to be resumed. */
typedef struct sheaf_output sheaf_output;

/* Takes charge of a training that has run no round, and restores it if a run is resumed. A refusal
 * changes no file. A new run writes nothing until its first round is over, but for the count of a
 * private job's rounds. After any write, an error is no longer SHEAF_INVALID. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_output_open(sheaf_training *training,
                                                        const sheaf_output_options *options,
                                                        sheaf_output **out);

/* The rounds that metrics.jsonl holds, those from before a resume included. */
SHEAF_API size_t sheaf_output_rounds(const sheaf_output *output);

/* Use this in place of sheaf_training_next. It also appends the line, and at most once a second has
 * a checkpoint written on another thread. If that fails, so does a later call. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_output_next(sheaf_output *output,
                                                        const sheaf_context *context,
                                                        sheaf_value **out);

/* Writes the checkpoint, the model and the report of the last finished round. Call it however the
 * rounds ended; more may follow. A cancelled `context` only spares the report a last look at the
 * clients. Writes nothing if a new run has yet to finish its first round. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_output_finish(sheaf_output *output,
                                                          const sheaf_context *context);

#endif
