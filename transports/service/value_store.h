/* What a worker keeps for a caller, and the items of a request that refer to it. These run on the
 * caller's actor. */
#ifndef SHEAF_TRANSPORTS_SERVICE_VALUE_STORE_H
#define SHEAF_TRANSPORTS_SERVICE_VALUE_STORE_H

#include "transports/service/approval.h"
#include "transports/service/worker.pb-c.h"

/* An object: an item, or else a call. */
typedef struct sheaf_kept {
    sheaf_value *item;
    sheaf_charged_buffer *receipt; /* for a program, whose memory is not in tensors */

    sheaf_context *context; /* that the call runs under */
    sheaf_list *leaves;     /* a handle for each leaf of its result; NULL if none is kept */
    sheaf_list *lineages;   /* of those leaves */

    bool has_data; /* see sheaf_worker_disclose */
} sheaf_kept;

/* Retains the parts, in place of what had the number. */
SHEAF_MUST_USE sheaf_status sheaf_hold(sheaf_caller *caller, uint64_t number, sheaf_kept parts);

/* Cancels it too, if it is a call. */
void sheaf_forget(sheaf_caller *caller, uint64_t number);

/* A constant, to be compared by address: an item refers to something that is not kept. */
sheaf_status sheaf_lacks_item(void);

/* An item as a value in which some leaves stand in for handles, and the lineages of its leaves. */
typedef struct sheaf_item {
    sheaf_value *value;
    sheaf_list *lineages;
    bool has_data;
} sheaf_item;

/* Fills in a zeroed `out` as far as it gets, and reads no data. `is_argument`: of a function,
 * rather than something to be handed back. */
SHEAF_MUST_USE sheaf_status sheaf_item_read(sheaf_caller *caller, const Sheaf__Item *item,
                                            bool is_argument, sheaf_item *out);

SHEAF_MUST_USE sheaf_status sheaf_item_embed(sheaf_executor *stack, const sheaf_context *context,
                                             const sheaf_value *value, sheaf_handle **out);

#endif
