/* What a client does with the server's weights. */
#ifndef SHEAF_LEARNING_ROUNDS_CLIENT_H
#define SHEAF_LEARNING_ROUNDS_CLIENT_H

#include "learning/rounds/task.h"

/* (weights, seed: int64, client -> <update, statistics, totals>): some epochs of steps from
 * `weights`, with fresh optimizer state. Each batch is measured before its step. */
sheaf_node *sheaf_define_local_training(const sheaf_task *task);

#endif
