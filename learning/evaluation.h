/* Evaluation is federated too: shards of the test set stand as clients, so it uses every lane. */
#ifndef SHEAF_LEARNING_EVALUATION_H
#define SHEAF_LEARNING_EVALUATION_H

#include "learning/task.h"

/* Depends on the count of examples alone, and so the order of every sum does. */
sheaf_partition sheaf_evaluation_shards(const sheaf_dataset *dataset);

/* (weights: weights@SERVER, clients: {client}@CLIENTS -> METRICS@SERVER) */
sheaf_node *sheaf_define_evaluation(const sheaf_task *task);

#endif
