/* The names that are visible at a point of a program. A later binding hides an earlier one. */
#ifndef SHEAF_SERIALIZATION_NOTATION_SCOPE_H
#define SHEAF_SERIALIZATION_NOTATION_SCOPE_H

#include "base/arena.h"
#include "base/index.h"
#include "base/text.h"
#include "sheaf/type.h"

/* Starts as {0}. */
typedef struct sheaf_scope {
    SHEAF_VECTOR(struct sheaf_binding) bindings; /* oldest first */
    sheaf_index symbols;
    sheaf_arena arena;
} sheaf_scope;

/* What a name means now, or NULL. */
void *sheaf_scope_find(const sheaf_scope *scope, sheaf_string name);

/* Copies the name, and borrows `meaning`, which is not NULL. */
SHEAF_MUST_USE sheaf_status sheaf_scope_bind(sheaf_scope *scope, sheaf_string name, void *meaning);

/* Undoes bindings, newest first, until `count` are left. */
void sheaf_scope_unwind(sheaf_scope *scope, size_t count);

/* Offers each visible name. */
void sheaf_scope_suggest(const sheaf_scope *scope, sheaf_suggestion *suggestion);

void sheaf_scope_clear(sheaf_scope *scope);

#endif
