/* What a worker keeps for a caller, and the items of a request that refer to it. These run on the
 * caller's actor. */
#ifndef SHEAF_TRANSPORTS_SERVICE_HOLDINGS_H
#define SHEAF_TRANSPORTS_SERVICE_HOLDINGS_H

#include "transports/service/worker.h"
#include "transports/service/worker.pb-c.h"

/* An object: an item, or else a call. */
typedef struct sheaf_kept {
    sheaf_value *item;
    sheaf_parcel *receipt; /* for a program, whose memory is not in tensors */

    sheaf_context *context; /* that the call runs under */
    sheaf_list *leaves;     /* a handle for each leaf of its result; NULL if none is kept */

    bool has_data; /* see sheaf_worker_disclose */
} sheaf_kept;

/* Retains the parts, in place of what had the number. */
SHEAF_MUST_USE sheaf_status sheaf_hold(sheaf_caller *caller, uint64_t number, sheaf_kept parts);

/* Cancels it too, if it is a call. */
void sheaf_forget(sheaf_caller *caller, uint64_t number);

/* A constant, to be compared by address: an item refers to something that is not kept. */
sheaf_status sheaf_lacks_item(void);

/* `is_argument`: of a function, rather than something to be handed back. Sets `has_data` if the
 * item has any. */
SHEAF_MUST_USE sheaf_status sheaf_item_read(sheaf_caller *caller, const sheaf_context *context,
                                            const Sheaf__Item *item, bool is_argument,
                                            bool *has_data, sheaf_handle **out);

#endif
