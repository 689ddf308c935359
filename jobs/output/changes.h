/* Telling whether a job is the one that a checkpoint was made of. */
#ifndef SHEAF_JOBS_OUTPUT_CHANGES_H
#define SHEAF_JOBS_OUTPUT_CHANGES_H

#include "jobs/output/identity.h"

/* Fails, and names the first key at which the training's job, whose identity this is, means
 * something else than the job `before`. `rounds` may differ, unless the noise depends on it.
 * `model` is the path of the model that the run writes. */
SHEAF_MUST_USE sheaf_status sheaf_refuse_changes(const sheaf_training *training,
                                                 const char *identity, sheaf_string before,
                                                 const char *model);

#endif
