/* The JSON Schemas (draft 7) of jobs and stacks. They cover keys, kinds and how objects nest. Other
 * values are left to the readers, so a schema accepts whatever Sheaf does. */
#ifndef SHEAF_PACKAGING_SCHEMAS_SCHEMAS_H
#define SHEAF_PACKAGING_SCHEMAS_SCHEMAS_H

#include "serialization/json/document.h"

/* Each fills `definitions`, and gives the schema of the root. */
json_t *job_schema(json_t *definitions);
json_t *stack_schema(json_t *definitions);

/* These end the program if they fail, and take the values that they are given. */
void check(sheaf_status status);
json_t *pack(const char *format, ...);
void put(json_t *object, const char *key, json_t *value);
void append(json_t *array, json_t *value);

json_t *reference_to(const char *definition);

/* An object may have only these properties. */
json_t *closed(json_t *properties);

/* An object whose `key` is `kind` must fit `schema`. */
json_t *when_kind(const char *key, const char *kind, json_t *schema);

/* An object that has `key` must fit `with`, and anything else `without`. */
json_t *by_presence(const char *key, json_t *with, json_t *without);

#endif
