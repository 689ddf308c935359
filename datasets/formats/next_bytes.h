/* Any text as examples for a language model, whose tokens are its bytes. */
#ifndef SHEAF_DATASETS_FORMATS_NEXT_BYTES_H
#define SHEAF_DATASETS_FORMATS_NEXT_BYTES_H

#include "datasets/formats/input_stream.h"
#include "sheaf/value.h"

/* Cuts a plain or gzipped file into the uint8 rows `x`, of `length` bytes. `y` has the byte that
 * follows each. What fills no row is left out. The caller releases both even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_next_bytes_read(sheaf_location location, size_t length,
                                                  sheaf_value **x, sheaf_value **y);

#endif
