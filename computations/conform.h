/* Fitting nodes to types that were declared elsewhere. */
#ifndef SHEAF_COMPUTATIONS_CONFORM_H
#define SHEAF_COMPUTATIONS_CONFORM_H

#include "computations/builder.h"

/* `node` with exactly the type `type`. Beyond what sheaf_build_widened does, fields match by
 * position whatever their names, and a `?` fits a size, which is then checked while running. */
sheaf_node *sheaf_build_conformed(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type);

/* The type of `a`, with a `?` for each size in which `b` differs. Fails if the two differ in more
 * than sizes and names. */
SHEAF_MUST_USE sheaf_status sheaf_type_join(const sheaf_type *a, const sheaf_type *b,
                                            sheaf_type **out);

#endif
