/* A training's progress as a checkpoint holds it, and back: see docs/checkpoints.md. */
#ifndef SHEAF_JOBS_TRAINING_SNAPSHOT_H
#define SHEAF_JOBS_TRAINING_SNAPSHOT_H

#include "jobs/training/records.h"
#include "sheaf/learning.h"

/* An object: all that changes in a training. Later rounds leave it alone, and any thread may use
 * it. */
typedef struct sheaf_snapshot sheaf_snapshot;

SHEAF_MUST_USE sheaf_status sheaf_training_snapshot(sheaf_training *training, sheaf_snapshot **out);

/* For `file`, see sheaf_records_to_value. */
SHEAF_MUST_USE sheaf_status sheaf_snapshot_to_value(const sheaf_snapshot *snapshot,
                                                    sheaf_record_file *file, sheaf_value **out);

/* Checks such a value against the job, and goes back to it. On failure nothing changes. */
SHEAF_MUST_USE sheaf_status sheaf_training_restore(sheaf_training *training,
                                                   const sheaf_value *saved,
                                                   sheaf_record_file *file);

#endif
