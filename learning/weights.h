/* A model's weights: a struct with a field for each layer that has any, which is a struct of
 * float32 tensors. In a file they are one flat list, each named `LAYER/TENSOR`. */
#ifndef SHEAF_LEARNING_WEIGHTS_H
#define SHEAF_LEARNING_WEIGHTS_H

#include "learning/model.h"

/* From the model's file if it names one, and else from its initializers. */
SHEAF_MUST_USE sheaf_status sheaf_weights_start(const sheaf_model *model, uint64_t seed,
                                                sheaf_value **out);

SHEAF_MUST_USE sheaf_status sheaf_weights_flatten(const sheaf_value *weights, sheaf_value **out);

#endif
