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

/* Offers the names of its ops. */
void sheaf_library_suggest(const sheaf_library *library, sheaf_suggestion *suggestion);

#endif
