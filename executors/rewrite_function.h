/* For executors that make a function by rewriting another. */
#ifndef SHEAF_EXECUTORS_REWRITE_FUNCTION_H
#define SHEAF_EXECUTORS_REWRITE_FUNCTION_H

#include "computations/shorthand.h"

/* Whether a function of this type takes or gives functions. */
bool sheaf_is_higher_order(const sheaf_type *type);

/* sheaf_builder_finish, and then sheaf_value_function. */
SHEAF_MUST_USE sheaf_status sheaf_finish_function(sheaf_builder *builder, sheaf_node *lambda,
                                                  sheaf_value **out);

/* Builds what stands for one instruction, usually by sheaf_build_copy. */
typedef sheaf_node *(*sheaf_rewrite_rule)(void *state, sheaf_builder *builder,
                                          const sheaf_instruction *instruction,
                                          sheaf_node *const *operands);

/* Replays a function that captures nothing on `argument`, with `rule` building each instruction. */
sheaf_node *sheaf_build_rewritten(sheaf_builder *builder, const sheaf_computation *function,
                                  sheaf_node *argument, sheaf_rewrite_rule rule, void *state);

/* `rule` for one instruction, whose operands have their nodes in `nodes`. */
sheaf_node *sheaf_apply_rule(sheaf_builder *builder, const sheaf_instruction *instruction,
                             sheaf_node *const *nodes, sheaf_rewrite_rule rule, void *state);

#endif
