/* Values as JSON, in the middle of other text: see docs/values.md. */
#ifndef SHEAF_SERIALIZATION_JSON_VALUE_JSON_H
#define SHEAF_SERIALIZATION_JSON_VALUE_JSON_H

#include "serialization/json/scanner.h"
#include "values/value.h"

#define SHEAF_DATA_KEY "$data"

/* Reads one value of `type`, and stops after it. An error holds the path inside the value and the
 * cause, and leaves the scanner at the fault. For `is_callers`, see sheaf_data_parsed. */
SHEAF_MUST_USE sheaf_status sheaf_value_read_json(sheaf_scanner *scanner, const sheaf_type *type,
                                                  bool is_callers, sheaf_value **out);

/* Appends `value` on one line. If `type` is not NULL the value must fit it, and takes its names.
 * Refuses functions, lazy sequences, and strings that are not UTF-8. */
SHEAF_MUST_USE sheaf_status sheaf_value_write_json(sheaf_text *text, const sheaf_value *value,
                                                   const sheaf_type *type);

/* Appends a JSON string. Fails unless `bytes` are UTF-8. */
SHEAF_MUST_USE sheaf_status sheaf_string_write_json(sheaf_text *text, const char *bytes,
                                                    size_t size);

#endif
