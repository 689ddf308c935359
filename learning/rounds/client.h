/* A client's side of the round in rounds/averaging.h. */
#ifndef SHEAF_LEARNING_ROUNDS_CLIENT_H
#define SHEAF_LEARNING_ROUNDS_CLIENT_H

#include "learning/rounds/averaging.h"

/* The OWN of a client that has not taken part yet, from the first WEIGHTS. */
sheaf_node *sheaf_build_newcomer(const sheaf_task *task, sheaf_node *weights);

/* The personal tensors of WEIGHTS, as <trainable, non_trainable>. */
sheaf_node *sheaf_build_personal(const sheaf_task *task, sheaf_node *weights);

/* A visit of `client` to the server's `weights`, which has neither `common` nor `memory` yet. */
sheaf_visit sheaf_visit_open(const sheaf_task *task, sheaf_node *weights, sheaf_node *personal,
                             sheaf_node *round, sheaf_node *client);

/* The shared trainable tensors of WEIGHTS, and the change in them over a visit. */
sheaf_node *sheaf_build_shared(const sheaf_task *task, sheaf_node *weights);
sheaf_node *sheaf_build_update(const sheaf_visit *visit);

/* (weights, common, round, client, own
 *     -> <report=<update, statistics, totals, extra>, own, metrics=<kept=bool, METRICS...>>) */
sheaf_node *sheaf_define_client_work(const sheaf_task *task, const sheaf_type *common_type,
                                     const sheaf_type *own_type);

#endif
