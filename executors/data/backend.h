/* Registering data backends, and the private part of a fetch. */
#ifndef SHEAF_EXECUTORS_DATA_BACKEND_H
#define SHEAF_EXECUTORS_DATA_BACKEND_H

#include "executors/executor.h"

typedef struct sheaf_whole_fetch {
    sheaf_fetch visible;
    sheaf_runtime *runtime;
    sheaf_executor *executor;
    const sheaf_value *reference;
    const sheaf_context *grouped; /* the visible context, with its fetch group */
    struct sheaf_limiter
        *cursors;            /* places for those opened ahead, over all the executor's calls */
    sheaf_promise *answered; /* made by the first sheaf_fetch_on_cancel */
} sheaf_whole_fetch;

/* Takes the future that a backend returned for `fetch`, and gives one that settles as it does. From
 * then on the backend's cancellation callbacks are not called. */
sheaf_future *sheaf_fetch_answered(sheaf_whole_fetch *fetch, sheaf_future *answer);

/* SHEAF_OK if a backend may give `value`, which may be NULL, for `type`. */
SHEAF_MUST_USE sheaf_status sheaf_check_fetched(const sheaf_value *value, const sheaf_type *type);

/* Takes the `status` of reading data as `type`. A refusal gets a safe message that names the type.
 */
SHEAF_MUST_USE sheaf_status sheaf_with_expected_type(sheaf_status status, const sheaf_type *type);

/* Registers an object whose first member is its sheaf_backend_definition. It lives as long as any
 * fetch uses it. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_hold_backend(sheaf_runtime *runtime,
                                                       const sheaf_backend_definition *backend);

/* Hands a fetch over to such an object, on an I/O thread. */
sheaf_future *sheaf_fetch_blocking(const sheaf_fetch *fetch,
                                   const sheaf_backend_definition *backend);

/* Publishes data that is read when it is asked for: `memory:NAME/PATH` goes to such an object, on
 * an I/O thread. Publishing NULL under the name withdraws it. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_publish_backend(sheaf_runtime *runtime, const char *name,
                                                          const sheaf_backend_definition *backend);

/* What `file:` does until a host gives the scheme to another backend. */
sheaf_future *sheaf_fetch_file(void *unused, const sheaf_fetch *fetch);

SHEAF_MUST_USE sheaf_status sheaf_add_builtin_backends(sheaf_runtime *runtime);

#endif
