/* Building a computation's instructions again, in the open function. */
#ifndef SHEAF_COMPUTATIONS_REPLAY_H
#define SHEAF_COMPUTATIONS_REPLAY_H

#include "computations/builder.h"

/* Makes the node for one instruction, as sheaf_build_copy does, and may overwrite `operands`. */
typedef sheaf_node *(*sheaf_rebuild)(sheaf_builder *builder, const sheaf_instruction *instruction,
                                     sheaf_node **operands);

/* The result of `body`, given nodes of exactly the types of its parameter and its captures. Every
 * node keeps the type that it was checked with, even where more has become known. The nodes borrow
 * their names from `body`, so the builder must be holding it. */
sheaf_node *sheaf_replay(sheaf_builder *builder, const sheaf_computation *body,
                         sheaf_node *argument, sheaf_node *const *captures, sheaf_rebuild rebuild);

/* The same for an expression, which the builder need not be holding. */
sheaf_node *sheaf_replay_expression(sheaf_builder *builder, const sheaf_computation *expression,
                                    sheaf_rebuild rebuild);

#endif
