/* The names through which a program knows the model, so that one program serves every model. */
#ifndef SHEAF_LEARNING_PROGRAMS_VOCABULARY_H
#define SHEAF_LEARNING_PROGRAMS_VOCABULARY_H

#include "learning/models/model.h"
#include "serialization/notation/part.h"

/* Starts as {0}. The definitions always end with a NULL name. */
typedef struct sheaf_vocabulary {
    size_t count;
    sheaf_definition definitions[20];
} sheaf_vocabulary;

void sheaf_vocabulary_type(sheaf_vocabulary *vocabulary, const char *name, const sheaf_type *type);
void sheaf_vocabulary_value(sheaf_vocabulary *vocabulary, const char *name, sheaf_node *node);

/* The types Weights, Vector, Matrix, Row, Batch, Round and Totals, and the functions loss, measure,
 * predict and summarize. Weights is `part`, some or all fields of the trainable tensors; the
 * functions take the other tensors from `rest`, which is WEIGHTS. If both are NULL, Weights is all
 * of WEIGHTS. */
sheaf_vocabulary sheaf_model_vocabulary(sheaf_builder *builder, const sheaf_model *model,
                                        const sheaf_type *part, sheaf_node *rest);

/* The type of a name that is defined, or NULL. */
const sheaf_type *sheaf_vocabulary_find(const sheaf_vocabulary *vocabulary, const char *name);

/* The fields of the struct `whole` that the struct `part` has. */
sheaf_node *sheaf_build_part_like(sheaf_builder *builder, sheaf_node *whole,
                                  const sheaf_type *part);

#endif
