/* Values as JSON, and from files. The type says how the JSON is read: see docs/values.md.
 * A reference in it to files or to `memory:` needs leave: see `schemes` in sheaf/context.h. */
#ifndef SHEAF_JSON_H
#define SHEAF_JSON_H

#include "sheaf/value.h"

/* `text` need not be terminated, so that it can be a request's body. An error gives the line, the
 * column, the path inside the value and the cause. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_from_json(const char *text, size_t size,
                                                            const sheaf_type *type,
                                                            sheaf_value **out);

/* One line of JSON; release it. If `type` is not NULL the value must fit it, and takes its names.
 * Refuses functions, lazy sequences, and strings that are not UTF-8. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_to_json(const sheaf_value *value,
                                                          const sheaf_type *type, char **out);

/* Reads a value of `type` from a JSON or .npy file, or from standard input for "-". Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_value_load(const char *path, const sheaf_type *type,
                                                       sheaf_value **out);

#endif
