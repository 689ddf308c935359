/* Programs and values from the bytes of a file, in whichever format it has. */
#ifndef SHEAF_SERIALIZATION_LOAD_H
#define SHEAF_SERIALIZATION_LOAD_H

#include "serialization/file.h"
#include "serialization/json/document.h"
#include "sheaf/library.h"
#include "sheaf/value.h"

/* sheaf_computation_load_with, for a file that has been read. */
SHEAF_MUST_USE sheaf_status sheaf_program_read(const sheaf_library *library, const char *path,
                                               const sheaf_bytes *bytes, sheaf_computation **out);

/* sheaf_computation_load, for a program that may mention `options`: see notation/part.h. */
SHEAF_MUST_USE sheaf_status sheaf_program_load(const char *path, sheaf_json options,
                                               sheaf_computation **out);

/* Reports the errors that show only once calls are inlined. */
SHEAF_MUST_USE sheaf_status sheaf_check_inlining(const sheaf_computation *program);

/* sheaf_value_load for a file that has been read already. Errors call it `label`. */
SHEAF_MUST_USE sheaf_status sheaf_value_decode(const sheaf_bytes *bytes, const char *label,
                                               const sheaf_type *type, sheaf_value **out);

#endif
