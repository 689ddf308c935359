/* Building one forward pass, with the metrics that it declares. */
#ifndef SHEAF_LEARNING_MODELS_PASS_H
#define SHEAF_LEARNING_MODELS_PASS_H

#include "learning/models/model.h"

/* Has `forward` fill in a copy of `start`, checks its work, and gives the result that
 * sheaf_model_forward describes. */
sheaf_node *sheaf_build_pass(const sheaf_pass *start, sheaf_forward forward, void *state);

/* The function (totals -> METRICS). */
sheaf_node *sheaf_define_metrics(sheaf_builder *builder, const sheaf_type *totals_type);

#endif
