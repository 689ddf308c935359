/* What a checkpoint records of its job, and whether a job is still that one. The record rests on
 * what the user gave, and not on the computation that this version of Sheaf builds from it. */
#ifndef SHEAF_JOBS_OUTPUT_JOB_IDENTITY_H
#define SHEAF_JOBS_OUTPUT_JOB_IDENTITY_H

#include "jobs/output/folder.h"
#include "jobs/training/training.h"

/* What lies under this key is a program's own business: it names no files and has no defaults. */
#define SHEAF_OPTIONS_KEY "options"

/* JSON text: see `identity` in docs/checkpoints.md. */
SHEAF_MUST_USE sheaf_status sheaf_identity_of(const sheaf_training *training, char **out);

/* Fails, and names the first key at which the training's job, whose identity this is, means
 * something else than the job `before`. `rounds` may differ, unless the noise depends on it.
 * `folder` is where the run writes. */
SHEAF_MUST_USE sheaf_status sheaf_refuse_changes(const sheaf_training *training,
                                                 const char *identity, sheaf_string before,
                                                 const sheaf_run_folder *folder);

#endif
