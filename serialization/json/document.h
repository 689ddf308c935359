/* Reading job and stack files, with errors that name the file, the place and the cause:
 *
 *     job.json: model.layers[2].units: expected a whole number of at least 1, found -3
 *
 *     int64_t units;
 *     bool use_bias = true;
 *     SHEAF_TRY(sheaf_json_object(layer, SHEAF_WORDS("units", "use_bias")));
 *     SHEAF_TRY(sheaf_json_integer(sheaf_json_required(layer, "units"), 1, INT64_MAX, &units));
 *     SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(layer, "use_bias"), &use_bias));
 */
#ifndef SHEAF_SERIALIZATION_JSON_DOCUMENT_H
#define SHEAF_SERIALIZATION_JSON_DOCUMENT_H

#include <jansson.h>
#include <math.h>

#include "base/status.h"

/* Any JSON value, which the caller gives to json_decref. A byte-order mark is skipped, and a
 * repeated key refused. Errors start with "FILE:LINE:COLUMN". */
SHEAF_MUST_USE sheaf_status sheaf_json_parse(const char *text, size_t size, const char *file,
                                             json_t **out);

/* The same for a file that should hold an object, or standard input for "-". */
SHEAF_MUST_USE sheaf_status sheaf_json_load(const char *path, json_t **out);

/* A place in a document. It borrows the document and the file's name, and is passed by value. */
typedef struct sheaf_json {
    json_t *value; /* NULL if nothing is there */
    bool optional;
    bool nullable;     /* leaving it out means none, which an empty object does not */
    uint8_t key_start; /* where the last step of `path` begins */
    const char *file;  /* may be NULL */
    json_t *defaults;  /* NULL, or an object that records them: see sheaf_json_note_default */
    const struct sheaf_library *library; /* for the programs that it names; or NULL */
    char path[160];
} sheaf_json;

sheaf_json sheaf_json_root(json_t *document, const char *file);

/* Going down never fails; reading does. Reading an optional place where nothing is succeeds, and
 * leaves `out` with the default that the caller put there. */
sheaf_json sheaf_json_required(sheaf_json object, const char *key);
sheaf_json sheaf_json_optional(sheaf_json object, const char *key);
sheaf_json sheaf_json_item(sheaf_json array, size_t index);

/* An optional key for which `null` also means the default, as None does in Keras and TFF. */
sheaf_json sheaf_json_nullable(sheaf_json object, const char *key);

/* Records what a place means if it is left out or null, given as json_pack takes it, if
 * the root has `defaults`. The readers below do this themselves. A later record replaces an
 * earlier. */
void sheaf_json_note_default(sheaf_json place, const char *format, ...);

/* Writes the recorded defaults into the document, from `place` down. */
SHEAF_MUST_USE sheaf_status sheaf_json_fill_defaults(sheaf_json place);

/* Removes "$schema" from a document's root. It is for editors, and changes no meaning. */
SHEAF_MUST_USE sheaf_status sheaf_json_drop_schema(sheaf_json root);

/* A list of words that ends in NULL. */
#define SHEAF_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* An object that has no keys but `keys`, or any if that is NULL. Suggests the nearest. */
SHEAF_MUST_USE sheaf_status sheaf_json_object(sheaf_json place, const char *const *keys);

/* An array of `least` to `most` items. Gives their count. */
SHEAF_MUST_USE sheaf_status sheaf_json_array(sheaf_json place, size_t least, size_t most,
                                             size_t *out);

/* From `least` to `most`, both included. 1e3 and 2.0 are whole numbers too. */
SHEAF_MUST_USE sheaf_status sheaf_json_integer(sheaf_json place, int64_t least, int64_t most,
                                               int64_t *out);

typedef struct sheaf_interval {
    double least, most;
    bool without_least, without_most;
} sheaf_interval;

#define SHEAF_ANY_REAL ((sheaf_interval){-INFINITY, INFINITY, false, false})
#define SHEAF_POSITIVE ((sheaf_interval){0, INFINITY, true, false})
#define SHEAF_NOT_NEGATIVE ((sheaf_interval){0, INFINITY, false, false})
#define SHEAF_BELOW_ONE ((sheaf_interval){0, 1, false, true}) /* [0, 1) */

SHEAF_MUST_USE sheaf_status sheaf_json_real(sheaf_json place, sheaf_interval interval, double *out);
SHEAF_MUST_USE sheaf_status sheaf_json_boolean(sheaf_json place, bool *out);

/* A string without NULs, borrowed from the document. */
SHEAF_MUST_USE sheaf_status sheaf_json_string(sheaf_json place, const char **out);

/* The index of the row that a string names, in a table of `count` rows of `stride` bytes that each
 * start with a `const char *`. Suggests a name that is near, or else lists them all. */
SHEAF_MUST_USE sheaf_status sheaf_json_choice(sheaf_json place, const void *rows, size_t count,
                                              size_t stride, size_t *out);
#define SHEAF_JSON_CHOICE(place, table, out)                                                       \
    sheaf_json_choice(place, table, SHEAF_COUNT(table), sizeof((table)[0]), out)

/* Errors of the caller's own: any cause, "expected WANTED, found ...", or a status from below. */
SHEAF_MUST_USE sheaf_status sheaf_json_fail(sheaf_json place, const char *format, ...)
    SHEAF_PRINTF(2, 3) __attribute__((returns_nonnull));
SHEAF_MUST_USE sheaf_status sheaf_json_expected(sheaf_json place, const char *wanted)
    __attribute__((returns_nonnull));
SHEAF_MUST_USE sheaf_status sheaf_json_annotate(sheaf_json place, sheaf_status status);

#endif
