/* Algorithms: each is a pair of federated computations, and a row of the table in algorithm.c. */
#ifndef SHEAF_LEARNING_ALGORITHMS_ALGORITHM_H
#define SHEAF_LEARNING_ALGORITHMS_ALGORITHM_H

#include "learning/algorithms/task.h"

typedef struct sheaf_algorithm {
    sheaf_entry entry;

    /* See sheaf_model_process in sheaf/learning.h. */
    sheaf_task_program initialize, next;

    const struct sheaf_variant *variant;

    /* Reads its options into a recipe that has its client, server and aggregator; or NULL. */
    sheaf_status (*read)(sheaf_json place, sheaf_train_config *config);
} sheaf_algorithm;

/* Sets the recipe's algorithm, and its variant unless it has one. */
SHEAF_MUST_USE sheaf_status sheaf_algorithm_read(sheaf_json place, sheaf_train_config *config);

#endif
