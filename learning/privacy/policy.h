/* What a private recipe may be combined with, and the round that it runs. */
#ifndef SHEAF_LEARNING_PRIVACY_POLICY_H
#define SHEAF_LEARNING_PRIVACY_POLICY_H

#include "learning/privacy/ledger.h"
#include "learning/rounds/recipe.h"

/* The mechanism of its stage `dp` or of its `client.dp`; NULL if it is not private. */
const sheaf_gaussian *sheaf_recipe_privacy(const sheaf_recipe *recipe);

/* Refuses what would release more than the epsilon covers. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check(const sheaf_recipe *recipe);

/* The same for a job that is tested as it trains. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check_tests(const sheaf_recipe *recipe);

/* The recipe's round, with the noise of `ledger`. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_compose(const sheaf_model *model,
                                                  const sheaf_recipe *recipe,
                                                  const sheaf_ledger *ledger,
                                                  sheaf_computation **out);

#endif
