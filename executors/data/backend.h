/* A data backend serves the URIs of one scheme. */
#ifndef SHEAF_EXECUTORS_DATA_BACKEND_H
#define SHEAF_EXECUTORS_DATA_BACKEND_H

#include "executors/executor.h"

/* Borrowed until the backend's function returns. */
typedef struct sheaf_fetch {
    const sheaf_context *context;
    const char *path; /* the URI after its scheme and colon */
    const char *root; /* the data executor's folder, absolute and free of links */
    const sheaf_type *type;
} sheaf_fetch;

typedef struct sheaf_backend {
    const char *scheme;
    bool blocks; /* if so it is called on an I/O thread, and else on a lane */
    void *state;

    /* A future value, which the data executor checks against the type. Many threads may call it at
     * once. The executor puts the URI before an error. */
    sheaf_future *(*fetch)(void *state, const sheaf_fetch *fetch);
} sheaf_backend;

/* Copies `backend`, in place of any that had its scheme. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_add_backend(sheaf_runtime *runtime,
                                                      const sheaf_backend *backend);

SHEAF_MUST_USE sheaf_status sheaf_add_file_backend(sheaf_runtime *runtime);
SHEAF_MUST_USE sheaf_status sheaf_add_memory_backend(sheaf_runtime *runtime);

#endif
