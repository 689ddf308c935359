/* The names that a message's lambdas and blocks bind. A scope never changes, since a function
 * without a type is read later, in the scope where it stood. */
#ifndef SHEAF_IMPORTERS_TFF_LOCALS_H
#define SHEAF_IMPORTERS_TFF_LOCALS_H

#include "base/index.h"
#include "computations/builder.h"

/* A binding, which also stands for the scope that ends with it. It lives as long as the builder. */
typedef struct sheaf_local sheaf_local;

/* Borrows `name` and `meaning`. All bindings share one `index`. With `continues`, `scope` is the
 * newest binding of the same block. */
const sheaf_local *sheaf_local_bind(sheaf_builder *builder, sheaf_index *index,
                                    const sheaf_local *scope, bool continues, const char *name,
                                    const void *meaning);

/* NULL if the name is not defined, and then the builder fails. */
const void *sheaf_local_find(sheaf_builder *builder, const sheaf_index *index,
                             const sheaf_local *scope, const char *name);

#endif
