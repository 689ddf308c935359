/* Bringing a new training to where an earlier run's checkpoint left off. This changes no file. */
#ifndef SHEAF_JOBS_OUTPUT_RESUME_H
#define SHEAF_JOBS_OUTPUT_RESUME_H

#include "jobs/output/checkpoint.h"
#include "jobs/training/training.h"

/* Restores the checkpoint that `saver` would replace, if there is one, and the count of all rounds
 * that have spent privacy. `kept_bytes` gets the size of the metrics' lines that stay. */
SHEAF_MUST_USE sheaf_status sheaf_resume(sheaf_training *training, sheaf_saver *saver,
                                         uint64_t *kept_bytes);

#endif
