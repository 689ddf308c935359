/* Federated evaluation, of the server's model or of each client's own version of it. */
#ifndef SHEAF_LEARNING_ALGORITHMS_EVALUATION_H
#define SHEAF_LEARNING_ALGORITHMS_EVALUATION_H

#include "learning/algorithms/task.h"

/* The computation that sheaf_model_personal_evaluation describes in sheaf/learning.h. `trained` and
 * `tested` are one model, for the dtypes of the training and of the test examples. The result has
 * `client_metrics` only if `by_client`. */
SHEAF_MUST_USE sheaf_status sheaf_compose_evaluation(const sheaf_model *trained,
                                                     const sheaf_model *tested,
                                                     const sheaf_train_config *config,
                                                     bool by_client, sheaf_computation **out);

/* Whether clients learn from their training examples before they are tested. */
bool sheaf_adapts_before_evaluation(const sheaf_train_config *config);

#endif
