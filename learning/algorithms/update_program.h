/* `client.update`: a client's work as a program, in the round of rounds/averaging.h. */
#ifndef SHEAF_LEARNING_ALGORITHMS_UPDATE_PROGRAM_H
#define SHEAF_LEARNING_ALGORITHMS_UPDATE_PROGRAM_H

#include "learning/algorithms/averaging.h"

/* If there is anything at `place`, gives the recipe its `update` and its variant. */
SHEAF_MUST_USE sheaf_status sheaf_read_client_update(sheaf_json place, sheaf_train_config *config);

#endif
