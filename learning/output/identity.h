/* Telling whether a job is the one that a checkpoint was made of. That rests on what the user
 * wrote, and not on the computation that this version of Sheaf builds from it. */
#ifndef SHEAF_LEARNING_OUTPUT_IDENTITY_H
#define SHEAF_LEARNING_OUTPUT_IDENTITY_H

#include "sheaf/learning.h"

/* JSON text: {"job": the job as it was given, "programs": {PATH: the checksum of that file}} */
SHEAF_MUST_USE sheaf_status sheaf_identity_of(const sheaf_job *job, char **out);

/* Fails, and names the first key at which `job` means something else than the job `before`.
 * `rounds` may differ, unless the noise depends on it. The jobs have this many clients. */
SHEAF_MUST_USE sheaf_status sheaf_identity_compare(const sheaf_job *job, const char *identity,
                                                   sheaf_string before, size_t clients);

#endif
