/* A literal inside a stored computation, bit for bit. jansson holds neither 64-bit unsigned
 * integers nor NaN, so the value's own JSON is embedded as a string, under "value". A tensor that
 * JSON cannot hold either, with a NaN's payload or bytes that are not UTF-8, goes under "hex". */
#ifndef SHEAF_SERIALIZATION_JSON_LITERAL_JSON_H
#define SHEAF_SERIALIZATION_JSON_LITERAL_JSON_H

#include "serialization/json/document.h"
#include "values/value.h"

/* Writes one of the two members, after a comma; and reads whichever `step` has. */
SHEAF_MUST_USE sheaf_status sheaf_literal_write_json(sheaf_text *text, const sheaf_value *value,
                                                     const sheaf_type *type);
SHEAF_MUST_USE sheaf_status sheaf_literal_read_json(sheaf_json step, const sheaf_type *type,
                                                    sheaf_value **out);

#endif
