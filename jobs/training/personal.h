/* A model's weights, put together with the layers that its clients keep in personal_file.h. */
#ifndef SHEAF_JOBS_TRAINING_PERSONAL_H
#define SHEAF_JOBS_TRAINING_PERSONAL_H

#include "jobs/job.h"
#include "jobs/training/client_states.h"

/* A client states of <personal> for the training clients, in which those that the file lacks have
 * the tensors of WEIGHTS. */
SHEAF_MUST_USE sheaf_status sheaf_personal_load(const sheaf_job *job, const sheaf_value *weights,
                                                const char *model_path,
                                                const sheaf_population *population,
                                                sheaf_client_states **out);

/* WEIGHTS, with the tensors that the client of this name keeps. Fails if the file has none. */
SHEAF_MUST_USE sheaf_status sheaf_personal_weights(const sheaf_job *job, const sheaf_value *weights,
                                                   const char *model_path, const char *client,
                                                   sheaf_value **out);

#endif
