/* What a worker asks its operator to approve: each program, and each pair of a program and the data
 * that reaches it. Data reaches a program through earlier results too, so each leaf that a caller
 * holds has a lineage. Unless the host approves programs, these do nothing and give NULL. They may
 * block. */
#ifndef SHEAF_TRANSPORTS_SERVICE_APPROVAL_H
#define SHEAF_TRANSPORTS_SERVICE_APPROVAL_H

#include "transports/service/worker.h"

/* An object: where one leaf came from. A value's are a list, with NULL for each leaf that is simply
 * the caller's own. */
typedef struct sheaf_lineage sheaf_lineage;

/* The lineages of a value that has been admitted, whose programs must be approved. `known`, which
 * may be NULL, gives that of a leaf which stands in for something that is here already. */
typedef sheaf_lineage *(*sheaf_known_lineage)(const sheaf_value *leaf);
SHEAF_MUST_USE sheaf_status sheaf_approve_value(const sheaf_worker *worker,
                                                const sheaf_value *value, sheaf_known_lineage known,
                                                sheaf_list **out);

/* The lineages of a call's result, if each of its uses of data is approved. `type` is the
 * function's, and `argument` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_approve_call(const sheaf_worker *worker, const sheaf_type *type,
                                               const sheaf_list *function,
                                               const sheaf_list *argument, sheaf_list **out);

/* The lineages of a field of a struct or of a federated struct, which has this `type`. */
SHEAF_MUST_USE sheaf_status sheaf_select_lineages(const sheaf_list *whole, const sheaf_type *type,
                                                  size_t index, sheaf_list **out);

#endif
