/* The layers that clients keep, in a file beside the model's: MODEL.personal.safetensors, whose
 * tensors are called ID/LAYER/TENSOR. The model's own file can then be passed on without them. An
 * id follows the order of the training data, which may change, so the metadata has each client's
 * name. These functions take the model's own file. */
#ifndef SHEAF_JOBS_TRAINING_PERSONAL_H
#define SHEAF_JOBS_TRAINING_PERSONAL_H

#include "datasets/clients.h"
#include "jobs/job.h"
#include "jobs/training/client_states.h"
#include "serialization/file.h"

/* Only its owner may read what is written. */
SHEAF_MUST_USE sheaf_status sheaf_personal_file_write(sheaf_destination model,
                                                      const sheaf_client_states *client_states,
                                                      const sheaf_clients *population);

/* The <personal> states of the training clients. Those that the file lacks have the tensors of
 * WEIGHTS. */
SHEAF_MUST_USE sheaf_status sheaf_personal_load(const sheaf_job *job, const sheaf_value *weights,
                                                const char *model_path,
                                                const sheaf_clients *population,
                                                sheaf_client_states **out);

/* WEIGHTS, with the tensors that the client of this name keeps. Fails if the file has none. */
SHEAF_MUST_USE sheaf_status sheaf_personal_weights(const sheaf_job *job, const sheaf_value *weights,
                                                   const char *model_path, const char *client,
                                                   sheaf_value **out);

/* The same from the states of a training. */
SHEAF_MUST_USE sheaf_status sheaf_personal_weights_now(const sheaf_job *job,
                                                       const sheaf_value *weights,
                                                       const sheaf_client_states *client_states,
                                                       const sheaf_clients *population,
                                                       const char *client, sheaf_value **out);

#endif
