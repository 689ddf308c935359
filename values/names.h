/* The names of a struct's fields: one object, which a type shares with its values. */
#ifndef SHEAF_VALUES_NAMES_H
#define SHEAF_VALUES_NAMES_H

#include "sheaf/base.h"

typedef struct sheaf_names sheaf_names;

/* Fails if a name is empty or repeats. Gives NULL if no field is named; the functions below
 * accept that. */
SHEAF_MUST_USE sheaf_status sheaf_names_create(size_t count, const char *const *names,
                                               sheaf_names **out);

const char *sheaf_names_at(const sheaf_names *names, size_t index); /* NULL if unnamed */
bool sheaf_names_find(const sheaf_names *names, const char *name, size_t length, size_t *index);
bool sheaf_names_complete(const sheaf_names *names); /* there are fields, and all are named */

/* Compares the names of `count` fields. Accepting lets an unnamed source fit a named target. */
bool sheaf_names_equal(const sheaf_names *a, const sheaf_names *b, size_t count);
bool sheaf_names_accept(const sheaf_names *target, const sheaf_names *source, size_t count);

#endif
