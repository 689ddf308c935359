/* The backends that every runtime has, and what lies behind a backend's view of a fetch. */
#ifndef SHEAF_EXECUTORS_DATA_BACKEND_H
#define SHEAF_EXECUTORS_DATA_BACKEND_H

#include "executors/executor.h"

typedef struct sheaf_whole_fetch {
    sheaf_fetch visible;
    sheaf_runtime *runtime;
    const sheaf_value *reference;
} sheaf_whole_fetch;

/* SHEAF_OK if a backend may give `value`, which may be NULL, for `type`. */
SHEAF_MUST_USE sheaf_status sheaf_check_fetched(const sheaf_value *value, const sheaf_type *type);

SHEAF_MUST_USE sheaf_status sheaf_add_file_backend(sheaf_runtime *runtime);
SHEAF_MUST_USE sheaf_status sheaf_add_memory_backend(sheaf_runtime *runtime);

#endif
