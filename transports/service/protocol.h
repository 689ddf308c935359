/* What both ends of a link must agree on, beyond worker.proto. */
#ifndef SHEAF_TRANSPORTS_SERVICE_PROTOCOL_H
#define SHEAF_TRANSPORTS_SERVICE_PROTOCOL_H

#include "transports/service/worker.h"
#include "transports/service/worker.pb-c.h"
#include "values/value.h"

/* See worker.proto. */
#define SHEAF_PROTOCOL_REVISION 2

/* Whether a leaf of a result stays at the worker until it is asked for. A sequence may be lazy, and
 * so of any length. */
static inline bool sheaf_stays_at_worker(const sheaf_type *leaf) {
    return leaf->holds & (SHEAF_HOLDS(SHEAF_SEQUENCE) | SHEAF_HOLDS(SHEAF_FUNCTION)) ||
           (leaf->kind == SHEAF_FEDERATED && leaf->federated.placement == SHEAF_AT_CLIENTS);
}

/* How a call's context crosses a link, and how its errors and lost clients come back. The caller's
 * end: */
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
