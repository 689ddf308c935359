/* Evaluation is federated too: shards of the test set stand as clients, so it uses every lane. */
#ifndef SHEAF_LEARNING_EVALUATION_H
#define SHEAF_LEARNING_EVALUATION_H

#include "learning/job.h"

/* Enough for products to run at full speed, and few enough to share a small set among lanes. */
enum {
    SHEAF_SHARD_ROWS = 128
};

/* An object: a job's test data and the function that measures it, in a stack. */
typedef struct sheaf_evaluation sheaf_evaluation;

/* `weights` give only their type. */
SHEAF_MUST_USE sheaf_status sheaf_evaluation_create(const sheaf_job *job,
                                                    const sheaf_value *weights,
                                                    sheaf_runtime *runtime, sheaf_executor *stack,
                                                    sheaf_evaluation **out);

/* Blocks, and gives METRICS. */
SHEAF_MUST_USE sheaf_status sheaf_evaluation_run(const sheaf_evaluation *evaluation,
                                                 const sheaf_context *context, sheaf_value *weights,
                                                 sheaf_value **out);

#endif
