/* Optimizers, with TensorFlow Federated's options and formulas. Each is a row of the table in
 * optimizer.c, and serves clients and the server alike. */
#ifndef SHEAF_LEARNING_OPTIMIZER_H
#define SHEAF_LEARNING_OPTIMIZER_H

#include "learning/catalog.h"
#include "sheaf/computation.h"

typedef struct sheaf_optimizer {
    const struct sheaf_optimizer_kind *kind;
    double learning_rate, momentum;
    bool nesterov;
} sheaf_optimizer;

/* An optional place where nothing is gives SGD at a rate of 1, which adds an update as it is. */
SHEAF_MUST_USE sheaf_status sheaf_optimizer_read(sheaf_json place, sheaf_optimizer *out);

/* These give a learner, <weights, optimizer>: before any step, and after one more. */
sheaf_node *sheaf_build_learner(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                sheaf_node *weights);
sheaf_node *sheaf_build_step(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                             sheaf_node *learner, sheaf_node *gradient);

#endif
