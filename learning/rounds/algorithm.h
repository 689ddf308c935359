/* Algorithms: each is a pair of federated computations, and a row of the table in algorithm.c. */
#ifndef SHEAF_LEARNING_ROUNDS_ALGORITHM_H
#define SHEAF_LEARNING_ROUNDS_ALGORITHM_H

#include "learning/rounds/task.h"

/* STATE is a struct that has the field `weights`. */
typedef struct sheaf_algorithm {
    sheaf_entry entry;

    /* (<weights=weights@SERVER> -> STATE@SERVER) */
    sheaf_task_program initialize;

    /* (state: STATE@SERVER, seed: int64@SERVER, clients: {client}@CLIENTS
     *     -> <state=STATE@SERVER, kept=int64@SERVER, train=METRICS@SERVER>) */
    sheaf_task_program next;
} sheaf_algorithm;

SHEAF_MUST_USE sheaf_status sheaf_algorithm_read(sheaf_json place, const sheaf_algorithm **out);

#endif
