/* What a data reference would read, as a text for a worker's operator to approve. */
#ifndef SHEAF_EXECUTORS_DATA_DESCRIBE_FOR_APPROVAL_H
#define SHEAF_EXECUTORS_DATA_DESCRIBE_FOR_APPROVAL_H

#include <jansson.h>

#include "sheaf/runtime.h"

/* For a scheme whose URIs differ between clients and runs: gives what `path` has in common with all
 * the paths that disclose the same data, so that one approval covers them. */
typedef sheaf_status (*sheaf_describer)(const char *path, json_t **out);

SHEAF_MUST_USE sheaf_status sheaf_runtime_add_describer(sheaf_runtime *runtime, const char *scheme,
                                                        sheaf_describer describer);

/* A JSON object in ASCII. It has the `uri` and the `type`, which can
 * choose the columns. Where the scheme has a describer, `reads` takes the place of the path. */
SHEAF_MUST_USE sheaf_status sheaf_describe_reference(sheaf_runtime *runtime,
                                                     const sheaf_value *reference, char **out);

#endif
