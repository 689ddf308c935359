/* How a call's context crosses a link, and how its errors and its lost clients come back. */
#ifndef SHEAF_TRANSPORTS_SERVICE_WIRE_CONTEXT_H
#define SHEAF_TRANSPORTS_SERVICE_WIRE_CONTEXT_H

#include "transports/service/worker.h"
#include "transports/service/worker.pb-c.h"

/* The caller's end. */
SHEAF_MUST_USE sheaf_status sheaf_wire_context_write(sheaf_arena *arena,
                                                     const sheaf_context *context,
                                                     Sheaf__Terms **out);
SHEAF_MUST_USE sheaf_status sheaf_failure_read(const Sheaf__Failure *failure);
SHEAF_MUST_USE sheaf_status sheaf_client_failures_read(const sheaf_context *context,
                                                       const char *worker,
                                                       const Sheaf__Reply *reply);

/* The worker's end. A failure borrows its error's message. */
SHEAF_MUST_USE sheaf_status sheaf_wire_context_read(const sheaf_worker *worker,
                                                    const Sheaf__Terms *terms, sheaf_context **out);
Sheaf__Failure sheaf_failure_of(sheaf_status error);
SHEAF_MUST_USE sheaf_status sheaf_client_failures_write(sheaf_arena *arena,
                                                        const sheaf_worker *worker, bool has_data,
                                                        const sheaf_context *context,
                                                        Sheaf__Reply *reply);

#endif
