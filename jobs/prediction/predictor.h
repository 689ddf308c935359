/* The inside of a predictor, and of its work on some rows. */
#ifndef SHEAF_JOBS_PREDICTION_PREDICTOR_H
#define SHEAF_JOBS_PREDICTION_PREDICTOR_H

#include <pthread.h>

#include "jobs/job.h"

/* An object: the model as a function in the stack, for one type of encoded rows.
 *
 *     (weights: WEIGHTS, x: SHARD -> ANSWERS)
 *     (weights: WEIGHTS@SERVER, shards: {SHARD}@CLIENTS -> {ANSWERS}@CLIENTS)    if it is federated
 */
typedef struct sheaf_prediction_function {
    sheaf_dtype dtype;
    size_t row_size;
    bool is_federated;
    sheaf_type *shard;
    sheaf_handle *handle;
    sheaf_handle *weights; /* NULL if it is federated */
} sheaf_prediction_function;

struct sheaf_predictor {
    sheaf_job *job;
    const sheaf_network *network; /* the job's model, or a GAN's generator */
    sheaf_executor *stack;
    bool probabilities;
    sheaf_source source; /* how tables are read; it borrows from the job */
    sheaf_input_spec input_spec;
    sheaf_value *weights;
    sheaf_encoding *encoding;

    /* Only rows show their dtype, so each function is made when it is first needed. */
    pthread_mutex_t lock;
    SHEAF_VECTOR(sheaf_prediction_function *) functions;
};

/* One that still lacks its weights and its encoding. */
SHEAF_MUST_USE sheaf_status sheaf_predictor_begin(const sheaf_job *job, sheaf_executor *stack,
                                                  bool probabilities, sheaf_predictor **out);

/* Fails unless a client is named exactly if the job has personal layers. */
SHEAF_MUST_USE sheaf_status sheaf_predictor_check_client(const sheaf_job *job, const char *client);

/* Sets the encoding from a model file's `metadata`, or else from the job. */
SHEAF_MUST_USE sheaf_status sheaf_predictor_read_encoding(sheaf_predictor *predictor,
                                                          const char *path,
                                                          const sheaf_value *metadata);

static inline sheaf_reading sheaf_predictor_reading(const sheaf_predictor *predictor) {
    return (sheaf_reading){.source = &predictor->source,
                           .known_encoding = predictor->encoding,
                           .input_spec = &predictor->input_spec};
}

/* The function for rows like `x`. Any thread. */
SHEAF_MUST_USE sheaf_status sheaf_predictor_function(const sheaf_predictor *predictor,
                                                     const sheaf_value *x, bool is_federated,
                                                     sheaf_prediction_function **out);

/* Encoded rows on their way through a predictor. They go in groups, so the memory for activations
 * has a bound. */
typedef struct sheaf_prediction_run {
    sheaf_predictor *predictor;
    sheaf_context *context;
    sheaf_value *x, *dropped; /* see sheaf_inputs_next */
    size_t delivered;         /* of those rows */
    size_t earlier;           /* rows before those */
    const char *label;        /* of the input, in errors */
    sheaf_prediction_sink sink;
    void *user_data;
} sheaf_prediction_run;

/* The future answers for the next group, which the function below gives to the sink. */
sheaf_future *sheaf_prediction_start_group(const sheaf_prediction_run *self);
SHEAF_MUST_USE sheaf_status sheaf_prediction_deliver(sheaf_prediction_run *self,
                                                     const sheaf_value *answers);

#endif
