/* What a checkpoint says of the job that it was made of. That rests on what the user gave, and not
 * on the computation that this version of Sheaf builds from it. */
#ifndef SHEAF_JOBS_OUTPUT_IDENTITY_H
#define SHEAF_JOBS_OUTPUT_IDENTITY_H

#include "jobs/training/training.h"

/* What lies under this key is a program's own business: it names no files and has no defaults. */
#define SHEAF_OPTIONS_KEY "options"

/* JSON text: see `identity` in docs/checkpoints.md. */
SHEAF_MUST_USE sheaf_status sheaf_identity_of(const sheaf_training *training, char **out);

#endif
