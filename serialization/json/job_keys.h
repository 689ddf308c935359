/* The keys of a job. job_keys.c has the one table of them, with a row for each object, and a reader
 * names its object's row. Values and their defaults are the reader's own business. */
#ifndef SHEAF_SERIALIZATION_JSON_JOB_KEYS_H
#define SHEAF_SERIALIZATION_JSON_JOB_KEYS_H

#include "serialization/json/document.h"

typedef struct sheaf_job_object {
    const char *name;
    const char *kind;        /* what its first key must be; NULL if it does not come in kinds */
    const char *const *keys; /* in the order in which errors list them */
} sheaf_job_object;

/* A row of the table, or NULL past the last. packaging/schemas/job.c says how the objects nest. */
const sheaf_job_object *sheaf_job_object_at(size_t index);

/* sheaf_json_object, with the keys that the table gives `object`. */
SHEAF_MUST_USE sheaf_status sheaf_json_job_object(sheaf_json place, const char *object);

/* The same for an object that comes in kinds, such as "layer". Gives the index of its kind in the
 * reader's own table, which is as sheaf_json_choice takes it. An absent optional object has 0. */
SHEAF_MUST_USE sheaf_status sheaf_json_job_kind(sheaf_json place, const char *object,
                                                const void *kinds, size_t count, size_t stride,
                                                size_t *out);
#define SHEAF_JSON_JOB_KIND(place, object, kinds, out)                                             \
    sheaf_json_job_kind(place, object, kinds, SHEAF_COUNT(kinds), sizeof((kinds)[0]), out)

/* sheaf_json_integer for a count, which is at most INT32_MAX. */
SHEAF_MUST_USE sheaf_status sheaf_json_count(sheaf_json place, size_t least, size_t *out);

/* sheaf_json_real for a number that is not negative, and that float32 can hold. */
SHEAF_MUST_USE sheaf_status sheaf_json_factor(sheaf_json place, double *out);

/* The same, above zero. */
SHEAF_MUST_USE sheaf_status sheaf_json_bound(sheaf_json place, double *out);

/* A path, made relative to the working directory. The caller releases it. */
SHEAF_MUST_USE sheaf_status sheaf_json_path(sheaf_json place, char **out);

#endif
