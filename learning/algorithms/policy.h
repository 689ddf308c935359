/* What a private recipe may be combined with. */
#ifndef SHEAF_LEARNING_ALGORITHMS_POLICY_H
#define SHEAF_LEARNING_ALGORITHMS_POLICY_H

#include "learning/algorithms/train_config.h"

/* Refuses what would release more than the epsilon covers. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check(const sheaf_train_config *config);

/* The same for a job that is tested as it trains. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check_tests(const sheaf_train_config *config);

#endif
