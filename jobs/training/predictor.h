/* Prediction is federated like evaluation: shards of the input stand as clients. They go through
 * the stack a wave at a time, so the memory for activations and results has a bound. */
#ifndef SHEAF_JOBS_TRAINING_PREDICTOR_H
#define SHEAF_JOBS_TRAINING_PREDICTOR_H

#include "datasets/tables/inputs.h"
#include "jobs/job.h"

typedef struct sheaf_predictor {
    const sheaf_job *job;
    const sheaf_network *network; /* the job's model, or a GAN's generator */
    sheaf_prediction_options options;
    sheaf_executor *stack;
    const sheaf_context *context;
    sheaf_value *weights;
    sheaf_encoding *encoding;
} sheaf_predictor;

/* Gives the sink a prediction for each row. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_predictor_run(const sheaf_predictor *predictor,
                                                sheaf_inputs *inputs);

#endif
