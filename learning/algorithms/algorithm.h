/* The job's `algorithm`: a pair of federated computations, built in or written by the user. */
#ifndef SHEAF_LEARNING_ALGORITHMS_ALGORITHM_H
#define SHEAF_LEARNING_ALGORITHMS_ALGORITHM_H

#include "learning/algorithms/averaging.h"

typedef struct sheaf_algorithm {
    const char *name;

    /* See sheaf_model_process in sheaf/learning.h. */
    sheaf_task_program initialize, next;

    const sheaf_variant *variant;

    /* Reads its options into a config that has its client, server and aggregator; or NULL. */
    sheaf_status (*read)(sheaf_json place, sheaf_train_config *config);
} sheaf_algorithm;

/* Sets the config's algorithm, and its variant unless client.update has set one. */
SHEAF_MUST_USE sheaf_status sheaf_algorithm_read(sheaf_json place, sheaf_train_config *config);

/* gan.c: the algorithm `gan`. It wraps the variant that `config` has. */
SHEAF_MUST_USE sheaf_status sheaf_read_gan(sheaf_json place, sheaf_train_config *config);

/* The same for a round that is a program. Its initial state suits either variant of GAN. */
SHEAF_MUST_USE sheaf_status sheaf_read_gan_start(sheaf_train_config *config);

/* round_program.c: sets `algorithm` and `round`. `config` must have a variant, for the initial
 * states. */
SHEAF_MUST_USE sheaf_status sheaf_read_round_program(sheaf_json place, sheaf_train_config *config);

/* update_program.c: sets `update` and `variant`, unless `place` is absent. */
SHEAF_MUST_USE sheaf_status sheaf_read_client_update(sheaf_json place, sheaf_train_config *config);

#endif
