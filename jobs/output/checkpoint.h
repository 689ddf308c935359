/* A file that holds one value, with a version and a checksum: see docs/checkpoints.md. */
#ifndef SHEAF_JOBS_OUTPUT_CHECKPOINT_H
#define SHEAF_JOBS_OUTPUT_CHECKPOINT_H

#include "serialization/file.h"
#include "sheaf/value.h"

/* Replaces the file all at once and durably. `value` is made of tensors, structs and lists, and is
 * not copied on its way. */
SHEAF_MUST_USE sheaf_status sheaf_checkpoint_write(sheaf_destination file,
                                                   const sheaf_value *value);

/* A file that is not whole, or is of a newer format, is SHEAF_INVALID. */
SHEAF_MUST_USE sheaf_status sheaf_checkpoint_read(const char *path, uint32_t *format,
                                                  sheaf_value **out);

#endif
