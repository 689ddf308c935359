/* Most parts of a job are an object in which one key chooses a row of a table, and the row says
 * which other keys there may be. */
#ifndef SHEAF_SERIALIZATION_JSON_CATALOG_H
#define SHEAF_SERIALIZATION_JSON_CATALOG_H

#include "serialization/json/document.h"

/* How each row starts. */
typedef struct sheaf_entry {
    const char *name;
    const char *const *keys; /* the choosing one too */
} sheaf_entry;

typedef struct sheaf_catalog {
    const char *key;
    const void *rows;
    size_t count, stride;
    const char *other_key; /* one that may stand in place of `key`, and is worth suggesting */
} sheaf_catalog;

#define SHEAF_CATALOG(key, table)                                                                  \
    ((sheaf_catalog){key, table, SHEAF_COUNT(table), sizeof((table)[0]), NULL})

/* Checks the object's keys, and gives its row's index. An absent optional object has row 0. */
SHEAF_MUST_USE sheaf_status sheaf_catalog_find(sheaf_catalog catalog, sheaf_json object,
                                               size_t *out);

/* sheaf_json_integer for a count, which is at most INT32_MAX. */
SHEAF_MUST_USE sheaf_status sheaf_json_count(sheaf_json place, size_t least, size_t *out);

/* sheaf_json_real for a number that is not negative, and that float32 can hold. */
SHEAF_MUST_USE sheaf_status sheaf_json_factor(sheaf_json place, double *out);

/* The same, above zero. */
SHEAF_MUST_USE sheaf_status sheaf_json_bound(sheaf_json place, double *out);

/* A path, made relative to the working directory. The caller releases it. */
SHEAF_MUST_USE sheaf_status sheaf_json_path(sheaf_json place, char **out);

#endif
