/* The layers that clients keep, in a file beside the model's: MODEL.personal.safetensors, whose
 * tensors are called ID/LAYER/TENSOR. The model's own file can then be passed on without them. */
#ifndef SHEAF_LEARNING_TRAINING_PERSONAL_H
#define SHEAF_LEARNING_TRAINING_PERSONAL_H

#include "learning/jobs/job.h"
#include "learning/training/roster.h"

SHEAF_MUST_USE sheaf_status sheaf_personal_save(const sheaf_roster *roster, const char *model_path);

/* A roster of <personal>, in which clients that the file lacks have the tensors of WEIGHTS. */
SHEAF_MUST_USE sheaf_status sheaf_personal_load(const sheaf_job *job, const sheaf_value *weights,
                                                const char *model_path, size_t clients,
                                                sheaf_roster **out);

/* WEIGHTS, with the tensors that the client of this id keeps. Fails if the file has none. */
SHEAF_MUST_USE sheaf_status sheaf_personal_weights(const sheaf_job *job, const sheaf_value *weights,
                                                   const char *model_path, size_t id,
                                                   sheaf_value **out);

#endif
