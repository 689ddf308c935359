/* Making a named struct, field by field. */
#ifndef SHEAF_VALUES_FIELDS_H
#define SHEAF_VALUES_FIELDS_H

#include "base/arena.h"
#include "sheaf/value.h"

/* Starts as {0}. It borrows the names, unless they are given to `held`. */
typedef struct sheaf_fields {
    SHEAF_VECTOR(const char *) names;
    SHEAF_VECTOR(sheaf_value *) values;
    sheaf_arena held;
} sheaf_fields;

/* Takes `value`, even on failure. */
SHEAF_MUST_USE sheaf_status sheaf_fields_take(sheaf_fields *fields, const char *name,
                                              sheaf_value *value);

SHEAF_MUST_USE sheaf_status sheaf_fields_add_scalar(sheaf_fields *fields, const char *name,
                                                    sheaf_dtype dtype, const void *element);

/* The same for an int64. */
SHEAF_MUST_USE sheaf_status sheaf_fields_add_count(sheaf_fields *fields, const char *name,
                                                   size_t count);

/* The same for a str. */
SHEAF_MUST_USE sheaf_status sheaf_fields_add_text(sheaf_fields *fields, const char *name,
                                                  const char *text);

/* Each field of a named struct. */
SHEAF_MUST_USE sheaf_status sheaf_fields_add_all(sheaf_fields *fields, const sheaf_value *source);

/* Borrowed; NULL if there is no such field. */
sheaf_value *sheaf_fields_find(const sheaf_fields *fields, const char *name);

void sheaf_fields_clear(sheaf_fields *fields);

/* Takes the fields, and the `status` of making them. */
SHEAF_MUST_USE sheaf_status sheaf_fields_finish(sheaf_fields *fields, sheaf_status status,
                                                sheaf_value **out);

#endif
