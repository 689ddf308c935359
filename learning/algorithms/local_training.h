/* Builds a client's training steps over its examples. The state of that loop is PROGRESS =
 * <weights, optimizer, totals, steps=int64>. */
#ifndef SHEAF_LEARNING_ALGORITHMS_LOCAL_TRAINING_H
#define SHEAF_LEARNING_ALGORITHMS_LOCAL_TRAINING_H

#include "learning/algorithms/averaging.h"

typedef struct sheaf_local_training sheaf_local_training;

struct sheaf_local_training {
    const sheaf_task *task;
    const sheaf_local_config *local_config;
    sheaf_subset moving; /* the trainable tensors that it changes */
    sheaf_node *weights, *examples, *seed;
    sheaf_node *number; /* of the round */

    /* The rest is optional. The first two concern the shared tensors. */
    double mu;             /* each gradient gains mu * (w - weights) */
    sheaf_node *drift;     /* rate * drift is subtracted after each step */
    sheaf_node *optimizer; /* the state to start from, in place of a fresh one */

    /* Replaces the optimizer: gives the next trainable tensors, and replaces `state`. */
    sheaf_node *(*step)(const sheaf_local_training *training, sheaf_node *pass,
                        sheaf_node *trainable, sheaf_node *gradient, sheaf_node **state);
};

/* The training that the job's `client` describes. */
sheaf_local_training sheaf_local_training_of(const sheaf_client_update *client);

/* The last PROGRESS. Each batch is measured before its step. */
sheaf_node *sheaf_build_local_training(const sheaf_local_training *training);

/* The same by DP-SGD. Its totals are zeros, except that each step counts as one example. */
sheaf_node *sheaf_build_private_local_training(const sheaf_local_training *training,
                                               const sheaf_private_sgd *sgd);

/* Whichever of the two the job asks for. It also sets the client's `trained` and `totals`. */
sheaf_node *sheaf_client_update_train(sheaf_client_update *client,
                                      const sheaf_local_training *training);

/* For DP-SGD's loop: the first PROGRESS, and the next. `pass` is the result of a forward
 * pass, and `gradient` has every trainable tensor. */
sheaf_node *sheaf_build_local_training_start(const sheaf_local_training *training);
sheaf_node *sheaf_build_local_training_step(const sheaf_local_training *training,
                                            sheaf_node *progress, sheaf_node *pass,
                                            sheaf_node *gradient);

#endif
