/* Optimizers, with TensorFlow Federated's options and formulas. Each is a row of the table in
 * optimizer.c, and serves clients and the server alike. */
#ifndef SHEAF_LEARNING_ROUNDS_OPTIMIZER_H
#define SHEAF_LEARNING_ROUNDS_OPTIMIZER_H

#include "learning/catalog.h"
#include "sheaf/computation.h"

typedef struct sheaf_optimizer {
    const struct sheaf_optimizer_kind *kind;
    double learning_rate, weight_decay, epsilon;
    double momentum;      /* the decay of the gradients' average: `momentum` or `beta_1` */
    double decay;         /* that of their squares': `decay` or `beta_2` */
    double first_squares; /* `initial_preconditioner_value` */
    bool nesterov;
} sheaf_optimizer;

/* An optional place where nothing is gives SGD at a rate of 1, which adds an update as it is. */
SHEAF_MUST_USE sheaf_status sheaf_optimizer_read(sheaf_json place, sheaf_optimizer *out);

/* The state before any step, for a struct of trainable weights. */
sheaf_node *sheaf_build_optimizer_state(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                        sheaf_node *weights);

/* The weights after one more step. Replaces `state`. */
sheaf_node *sheaf_build_step(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                             sheaf_node *weights, sheaf_node *gradient, sheaf_node **state);

#endif
