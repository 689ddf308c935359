/* Types, strings and tuples in one call, for code that builds computations. Like the builder's own
 * functions, these give NULL if it fails. A type lasts as long as its builder. */
#ifndef SHEAF_COMPUTATIONS_SHORTHAND_H
#define SHEAF_COMPUTATIONS_SHORTHAND_H

#include "computations/builder.h"

/* Takes `*type`, and the `status` of making it. */
sheaf_type *sheaf_keep_type(sheaf_builder *builder, sheaf_status status, sheaf_type *const *type);

sheaf_type *sheaf_scalar_type(sheaf_builder *builder, sheaf_dtype dtype);
sheaf_type *sheaf_sequence_type(sheaf_builder *builder, const sheaf_type *element);
sheaf_type *sheaf_placed_type(sheaf_builder *builder, const sheaf_type *member,
                              sheaf_placement placement);

/* A `str` literal. */
sheaf_node *sheaf_build_string(sheaf_builder *builder, const char *text);

/* A tuple is an unnamed struct. */
sheaf_type *sheaf_tuple_type(sheaf_builder *builder, size_t count, const sheaf_type *const *fields);
sheaf_node *sheaf_build_tuple(sheaf_builder *builder, size_t count, sheaf_node *const *fields);
#define SHEAF_TUPLE(builder, ...) sheaf_build_tuple(builder, SHEAF_NODES(__VA_ARGS__))

/* Opens a function of two arguments, and returns their tuple. */
sheaf_node *sheaf_open_pair(sheaf_builder *builder, const sheaf_type *first,
                            const sheaf_type *second);

/* The same, but gives the two in `pair`. */
void sheaf_build_pair_parameter(sheaf_builder *builder, const sheaf_type *first,
                                const sheaf_type *second, sheaf_node **pair);

#endif
