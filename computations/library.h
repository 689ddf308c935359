/* A host's ops, as rows like those of the op table. */
#ifndef SHEAF_COMPUTATIONS_LIBRARY_H
#define SHEAF_COMPUTATIONS_LIBRARY_H

#include "base/text.h"
#include "computations/op.h"

/* Each gives NULL if there is none, and accepts a NULL library. */
const sheaf_op *sheaf_library_op_named(const sheaf_library *library, const char *name);
const sheaf_op *sheaf_library_op_at(const sheaf_library *library, size_t index);

/* A library with the ops of both. `first` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_library_join(const sheaf_library *first,
                                               const sheaf_library *second, sheaf_library **out);

/* Reads a model's program from a file in another framework's format. */
typedef sheaf_status (*sheaf_model_importer)(const char *path, sheaf_computation **out);

/* A library with the ops of `ops`, which may be NULL, and an importer; and that importer, or NULL.
 */
SHEAF_MUST_USE sheaf_status sheaf_library_with_importer(const sheaf_library *ops,
                                                        sheaf_model_importer importer,
                                                        sheaf_library **out);
sheaf_model_importer sheaf_library_importer(const sheaf_library *library);

/* Offers the names of its ops. */
void sheaf_library_suggest(const sheaf_library *library, sheaf_suggestion *suggestion);

#endif
