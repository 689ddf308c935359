/* The host's side of evaluation. Unless it goes by client, shards of the test set stand as clients,
 * so that it uses every lane. */
#ifndef SHEAF_JOBS_TRAINING_EVALUATION_H
#define SHEAF_JOBS_TRAINING_EVALUATION_H

#include "datasets/clients.h"
#include "jobs/job.h"
#include "jobs/training/client_states.h"
#include "values/fields.h"

/* Adds the fields of METRICS, but leaves out the means if they are over no examples. */
SHEAF_MUST_USE sheaf_status sheaf_fields_add_metrics(sheaf_fields *fields,
                                                     const sheaf_value *metrics);

/* `metrics` has a named struct at CLIENTS for each of `members`. Gives the sequence of those, each
 * after the fields id=int64 and, if the data names its clients, name=str. If only some have no
 * examples, and so no means, their types differ, and it is a struct without names. */
SHEAF_MUST_USE sheaf_status sheaf_list_clients(const sheaf_clients *population,
                                               const sheaf_rows *members,
                                               const sheaf_value *metrics, sheaf_value **out);

/* An object: some examples and the function that measures them, in a stack. */
typedef struct sheaf_evaluation sheaf_evaluation;

/* Of the test data, and of at most `most` training clients. `weights` give only their type. */
SHEAF_MUST_USE sheaf_status sheaf_evaluation_of_test(const sheaf_job *job,
                                                     const sheaf_federated_dataset *dataset,
                                                     const sheaf_value *weights,
                                                     sheaf_executor *stack, sheaf_evaluation **out);
SHEAF_MUST_USE sheaf_status sheaf_evaluation_of_sample(const sheaf_job *job,
                                                       const sheaf_federated_dataset *dataset,
                                                       const sheaf_value *weights,
                                                       sheaf_executor *stack, size_t most,
                                                       sheaf_evaluation **out);

/* The type of its `test`, borrowed. */
const sheaf_type *sheaf_evaluation_metrics(const sheaf_evaluation *evaluation);

/* What is to be tested. */
typedef struct sheaf_candidate {
    sheaf_value *weights, *round;
    const sheaf_client_states *client_states; /* only if the job has personal layers */
} sheaf_candidate;

/* A future struct with `test`, and `per_client_test` for a sample or if the job asks for it. The
 * candidate is read before this returns. */
sheaf_future *sheaf_evaluation_start(const sheaf_evaluation *evaluation,
                                     const sheaf_context *context,
                                     const sheaf_candidate *candidate);

/* Takes such a future, and gives one of its fields. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_evaluation_wait(sheaf_future *results, const char *field,
                                                  sheaf_value **out);

#endif
