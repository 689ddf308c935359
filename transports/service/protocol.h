/* What both ends of a link must agree on, beyond worker.proto. */
#ifndef SHEAF_TRANSPORTS_SERVICE_PROTOCOL_H
#define SHEAF_TRANSPORTS_SERVICE_PROTOCOL_H

#include <string.h>

#include "values/value.h"

/* See worker.proto. */
#define SHEAF_PROTOCOL_REVISION 2

/* Whether a leaf of a result stays at the worker until it is asked for. A sequence may be lazy, and
 * so of any length. */
static inline bool sheaf_stays_at_worker(const sheaf_type *leaf) {
    return leaf->holds & (SHEAF_HOLDS(SHEAF_SEQUENCE) | SHEAF_HOLDS(SHEAF_FUNCTION)) ||
           (leaf->kind == SHEAF_FEDERATED && leaf->federated.placement == SHEAF_AT_CLIENTS);
}

/* Whether a data reference is one that only the process that made it may follow. */
static inline bool sheaf_is_in_memory(const sheaf_value *reference) {
    return !strncmp(reference->data.uri, "memory:", strlen("memory:"));
}

#endif
