/* What a job means by leaving a key out, as far as a constant says it. */
#ifndef SHEAF_JOBS_OUTPUT_DEFAULTS_H
#define SHEAF_JOBS_OUTPUT_DEFAULTS_H

#include <jansson.h>

/* What `object` means by lacking `key`, or by giving it as null, as JSON text; or NULL. It lies
 * under the key `scope`, itself or as an item. The job's own scope is "job". */
const char *sheaf_default_for(const char *scope, const json_t *object, const char *key);

#endif
