/* A value from the bytes of a file. */
#ifndef SHEAF_SERIALIZATION_VALUE_FILE_H
#define SHEAF_SERIALIZATION_VALUE_FILE_H

#include "serialization/file.h"
#include "sheaf/value.h"

/* sheaf_value_load for a file that has been read already. Errors call it `label`. */
SHEAF_MUST_USE sheaf_status sheaf_value_decode(const sheaf_bytes *bytes, const char *label,
                                               const sheaf_type *type, sheaf_value **out);

#endif
