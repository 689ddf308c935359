/* For executors that make functions out of others. */
#ifndef SHEAF_EXECUTORS_FUNCTIONS_H
#define SHEAF_EXECUTORS_FUNCTIONS_H

#include "computations/builder.h"

/* Whether a function of this type takes or gives functions. */
bool sheaf_is_higher_order(const sheaf_type *type);

/* sheaf_builder_finish, and then sheaf_value_function. */
SHEAF_MUST_USE sheaf_status sheaf_finish_function(sheaf_builder *builder, sheaf_node *lambda,
                                                  sheaf_value **out);

/* An unnamed struct. */
#define SHEAF_TUPLE(builder, ...) sheaf_build_tuple(builder, SHEAF_NODES(__VA_ARGS__))
sheaf_node *sheaf_build_tuple(sheaf_builder *builder, size_t count, sheaf_node *const *fields);

/* Types that last as long as the builder. NULL if it fails. */
const sheaf_type *sheaf_build_sequence_type(sheaf_builder *builder, const sheaf_type *element);
const sheaf_type *sheaf_build_tuple_type(sheaf_builder *builder, size_t count,
                                         const sheaf_type *const *fields);

/* Opens a function of two arguments, and gives them in `pair`. */
void sheaf_build_pair_parameter(sheaf_builder *builder, const sheaf_type *first,
                                const sheaf_type *second, sheaf_node **pair);

/* Keeps `type`, which it takes together with the `status` of making it, as long as the builder. */
const sheaf_type *sheaf_builder_keep_type(sheaf_builder *builder, sheaf_status status,
                                          sheaf_type *type);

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
