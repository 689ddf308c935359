/* The names that are visible at a point of a program. A later binding hides an earlier one. */
#ifndef SHEAF_SERIALIZATION_NOTATION_SYMBOLS_H
#define SHEAF_SERIALIZATION_NOTATION_SYMBOLS_H

#include "base/arena.h"
#include "base/index.h"
#include "base/text.h"
#include "sheaf/type.h"

/* Starts as {0}. */
typedef struct sheaf_symbols {
    SHEAF_VECTOR(struct sheaf_binding) bindings; /* oldest first */
    sheaf_index symbols;
    sheaf_arena arena;
} sheaf_symbols;

/* What a name means now, or NULL. */
void *sheaf_symbols_find(const sheaf_symbols *table, sheaf_string name);

/* Copies the name, and borrows `meaning`, which is not NULL. */
SHEAF_MUST_USE sheaf_status sheaf_symbols_bind(sheaf_symbols *table, sheaf_string name,
                                               void *meaning);

/* Undoes bindings, newest first, until `count` are left. */
void sheaf_symbols_unwind(sheaf_symbols *table, size_t count);

/* Offers each visible name. */
void sheaf_symbols_suggest(const sheaf_symbols *table, sheaf_suggestion *suggestion);

void sheaf_symbols_clear(sheaf_symbols *table);

#endif
