/* The types and functions that are predefined for a user's program. They are how it refers to the
 * model, so that one program serves every model. */
#ifndef SHEAF_LEARNING_PROGRAMS_PRELUDE_H
#define SHEAF_LEARNING_PROGRAMS_PRELUDE_H

#include "learning/models/model.h"
#include "serialization/notation/part.h"

/* Starts as {0}. The definitions always end with a NULL name. */
typedef struct sheaf_prelude {
    size_t count;
    sheaf_definition definitions[20];
} sheaf_prelude;

void sheaf_prelude_add_type(sheaf_prelude *prelude, const char *name, const sheaf_type *type);
void sheaf_prelude_add_value(sheaf_prelude *prelude, const char *name, sheaf_node *node);

/* A type for each field of the struct `types`, which may be NULL, under the field's name. */
sheaf_prelude sheaf_prelude_of(const sheaf_type *types);

/* The types Weights, Vector, Matrix, Row, Batch, Round and Totals, and the functions forward, loss,
 * measure, predict and summarize. Weights is `part`, some or all fields of the trainable tensors;
 * the functions take the other tensors from `rest`, which is WEIGHTS. If both are NULL, Weights is
 * all of WEIGHTS. */
sheaf_prelude sheaf_model_prelude(sheaf_builder *builder, const sheaf_model *model,
                                  const sheaf_type *part, sheaf_node *rest);

/* The type of a name that is defined, or NULL. */
const sheaf_type *sheaf_prelude_find_type(const sheaf_prelude *prelude, const char *name);

/* The fields of the struct `whole` that the struct `part` has. */
sheaf_node *sheaf_build_part_like(sheaf_builder *builder, sheaf_node *whole,
                                  const sheaf_type *part);

#endif
