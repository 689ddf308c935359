/* A program from a file, in whichever form it has. */
#ifndef SHEAF_SERIALIZATION_COMPUTATION_FILE_H
#define SHEAF_SERIALIZATION_COMPUTATION_FILE_H

#include "serialization/file.h"
#include "sheaf/library.h"

/* sheaf_computation_load_with, for a file that has been read. */
SHEAF_MUST_USE sheaf_status sheaf_program_read(const sheaf_library *library, const char *path,
                                               const sheaf_bytes *bytes, sheaf_computation **out);

/* Refuses what shows only once calls are inlined. */
SHEAF_MUST_USE sheaf_status sheaf_check_inlining(const sheaf_computation *program);

#endif
