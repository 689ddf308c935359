/* Optimizers, with TensorFlow Federated's options and formulas, and schedules for their learning
 * rates. Each is a row of the table in optimizer.c or schedule.c, and serves clients and the server
 * alike. */
#ifndef SHEAF_LEARNING_ALGORITHMS_OPTIMIZER_H
#define SHEAF_LEARNING_ALGORITHMS_OPTIMIZER_H

#include "learning/building.h"
#include "serialization/json/job_keys.h"

/* A learning rate. No schedule depends on the job's count of rounds, so a run can be resumed with
 * more. */
typedef struct sheaf_rate {
    const struct sheaf_rate_kind *kind; /* NULL for a constant */
    double initial, final, decay_rate;
    size_t warmup_rounds, decay_rounds;
    bool staircase;
    json_t *boundaries, *values; /* checked, and borrowed from the job */
} sheaf_rate;

/* Reads a number or a schedule. */
SHEAF_MUST_USE sheaf_status sheaf_rate_read(sheaf_json place, sheaf_rate *out);

/* The rate in round `number`, which counts from 1: a float64 scalar. */
sheaf_node *sheaf_build_rate(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *number);

typedef struct sheaf_optimizer {
    const struct sheaf_optimizer_kind *kind;
    sheaf_rate rate;
    double weight_decay, epsilon;
    double clip_value, clip_norm, clip_global_norm; /* of the gradient; 0 for none */
    double momentum;      /* the decay of the gradients' average: `momentum` or `beta_1` */
    double decay;         /* that of their squares': `decay` or `beta_2` */
    double first_squares; /* `initial_preconditioner_value` */
    bool nesterov;
} sheaf_optimizer;

/* If `place` is optional and absent, gives SGD at a rate of 1, which adds an update as it is. */
SHEAF_MUST_USE sheaf_status sheaf_optimizer_read(sheaf_json place, sheaf_optimizer *out);

/* The state before any step, for a struct of trainable weights. */
sheaf_node *sheaf_build_optimizer_state(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                        sheaf_node *weights);

/* `x` times the learning rate of round `number`, which counts from 1. */
sheaf_node *sheaf_build_times_rate(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                   sheaf_node *number, sheaf_node *x);

/* The weights after one more step in that round. Replaces `state`. */
sheaf_node *sheaf_build_step(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                             sheaf_node *number, sheaf_node *weights, sheaf_node *gradient,
                             sheaf_node **state);

#endif
