/* A client's part of the round in averaging.h. */
#ifndef SHEAF_LEARNING_ALGORITHMS_CLIENT_UPDATE_H
#define SHEAF_LEARNING_ALGORITHMS_CLIENT_UPDATE_H

#include "learning/algorithms/averaging.h"

/* The OWN of a client that has not taken part yet, from the initial WEIGHTS. */
sheaf_node *sheaf_build_initial_own(const sheaf_task *task, sheaf_node *weights);

/* The personal tensors of WEIGHTS, as <trainable, non_trainable>. */
sheaf_node *sheaf_build_personal(const sheaf_task *task, sheaf_node *weights);

/* Starts the update of the CLIENT `client_data` from the server's `weights`. The variant's states
 * are left for the caller to set. */
sheaf_client_update sheaf_client_update_open(const sheaf_task *task, sheaf_node *weights,
                                             sheaf_node *personal, sheaf_node *round,
                                             sheaf_node *client_data);

/* The shared trainable tensors of WEIGHTS, and the change that a client has made to them. */
sheaf_node *sheaf_build_shared(const sheaf_task *task, sheaf_node *weights);
sheaf_node *sheaf_build_update(const sheaf_client_update *client);

/* (weights, common, round, client, own
 *     -> <report=<update, statistics, totals, extra>, own, metrics=METRICS>) */
sheaf_node *sheaf_define_client_update(const sheaf_task *task, const sheaf_type *server_state_type,
                                       const sheaf_type *own_type);

/* Statistics are the non-trainable numbers that a forward pass in training replaces. No other
 * non-trainable weights are sent to the server, which takes their weighted mean.
 *
 * This gives those of WEIGHTS that are in `subset`, as floats. They are sent whole: a mean of
 * changes, added to the old value, could round a variance to less than zero. */
sheaf_node *sheaf_build_statistics(const sheaf_task *task, sheaf_subset subset,
                                   sheaf_node *weights);

/* The non-trainable part of `weights`, with these shared statistics. Integers are rounded. */
sheaf_node *sheaf_build_with_statistics(const sheaf_task *task, sheaf_node *weights,
                                        sheaf_node *statistics);

/* Half of a client's examples: the support set to adapt on, or the query set to be measured on.
 * Rows alternate, so that the halves are alike even if the rows are sorted. The first is query. */
typedef enum sheaf_half {
    SHEAF_QUERY,
    SHEAF_SUPPORT
} sheaf_half;

sheaf_node *sheaf_build_half(sheaf_builder *builder, sheaf_node *examples, sheaf_half half);

#endif
