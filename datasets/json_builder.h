/* Helpers for building JSON. A NULL stands for a lack of memory, and passes through every call. */
#ifndef SHEAF_DATASETS_JSON_BUILDER_H
#define SHEAF_DATASETS_JSON_BUILDER_H

#include "base/text.h"
#include "datasets/formats/string_table.h"
#include "serialization/json/document.h"
#include "sheaf/value.h"

/* These take both of their arguments, and return the first. */
json_t *sheaf_json_append(json_t *array, json_t *item);
json_t *sheaf_json_put(json_t *object, const char *key, json_t *value);

json_t *sheaf_json_of_words(const sheaf_string_table *words);

/* Whether it is UTF-8. */
bool sheaf_json_can_hold(sheaf_string text);

/* Takes `document`, and appends it on one line. */
SHEAF_MUST_USE sheaf_status sheaf_json_write(json_t *document, sheaf_text *text);

/* Takes `document`, and gives it as a `str` scalar. */
SHEAF_MUST_USE sheaf_status sheaf_json_to_str(json_t *document, sheaf_value **out);

/* The reverse. Errors call the text `label`. */
SHEAF_MUST_USE sheaf_status sheaf_json_from_str(const sheaf_value *text, const char *label,
                                                json_t **out);

#endif
