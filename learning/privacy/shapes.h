/* The sizes that a function's tensors are sure to have, where their types say less. */
#ifndef SHEAF_LEARNING_PRIVACY_SHAPES_H
#define SHEAF_LEARNING_PRIVACY_SHAPES_H

#include "computations/op.h"

/* The shapes of the open function's tensors, by position; or NULL. The types in a model keep the
 * `?` that it was built with, even once it is inlined for a batch of one row. */
const sheaf_operand *sheaf_find_shapes(sheaf_builder *builder);

#endif
