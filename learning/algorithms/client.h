/* A client's side of the round in rounds/averaging.h. */
#ifndef SHEAF_LEARNING_ALGORITHMS_CLIENT_H
#define SHEAF_LEARNING_ALGORITHMS_CLIENT_H

#include "learning/algorithms/averaging.h"

/* The OWN of a client that has not taken part yet, from the first WEIGHTS. */
sheaf_node *sheaf_build_newcomer(const sheaf_task *task, sheaf_node *weights);

/* The personal tensors of WEIGHTS, as <trainable, non_trainable>. */
sheaf_node *sheaf_build_personal(const sheaf_task *task, sheaf_node *weights);

/* A visit of `client` to the server's `weights`, which has neither `common` nor `memory` yet. */
sheaf_client_update sheaf_client_update_open(const sheaf_task *task, sheaf_node *weights,
                                             sheaf_node *personal, sheaf_node *round,
                                             sheaf_node *client);

/* The shared trainable tensors of WEIGHTS, and the change in them over a visit. */
sheaf_node *sheaf_build_shared(const sheaf_task *task, sheaf_node *weights);
sheaf_node *sheaf_build_update(const sheaf_client_update *work);

/* (weights, common, round, client, own
 *     -> <report=<update, statistics, totals, extra>, own, metrics=METRICS>) */
sheaf_node *sheaf_define_client_work(const sheaf_task *task, const sheaf_type *common_type,
                                     const sheaf_type *own_type);

/* Only the aggregator knows who was `kept`, for a stage may drop a client. These then give each
 * client the OWN that it is left with, and its <kept=bool, METRICS...>. All are at CLIENTS. */
sheaf_node *sheaf_build_settled_states(sheaf_builder *builder, sheaf_node *kept, sheaf_node *after,
                                       sheaf_node *before);
sheaf_node *sheaf_build_marked_metrics(sheaf_builder *builder, sheaf_node *kept,
                                       sheaf_node *metrics);

#endif
