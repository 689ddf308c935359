/* The inside of a worker and of its callers. */
#ifndef SHEAF_TRANSPORTS_SERVICE_WORKER_H
#define SHEAF_TRANSPORTS_SERVICE_WORKER_H

#include "actors/cancellation.h"
#include "sheaf/remote.h"
#include "transports/service/charged_buffer.h"
#include "transports/service/id_map.h"
#include "transports/service/link.h"
#include "transports/service/worker.pb-c.h"

struct sheaf_worker {
    sheaf_executor *stack;
    sheaf_server_options options; /* with the defaults filled in, and without its strings */
    bool trusts_callers;
    char *root;             /* the `served_root` of its contexts; NULL if it trusts its callers */
    sheaf_account *account; /* NULL if memory has no limit */
    atomic_uint_least64_t serial; /* numbers what needs a number, across callers */
};

struct sheaf_caller {
    sheaf_worker *worker;
    sheaf_actor *actor;
    sheaf_context *context; /* has no deadline, and is cancelled when the caller goes */

    /* Only the actor touches these. */
    sheaf_id_map value_store; /* of sheaf_stored_value */
    size_t held;              /* those, and the values that other services keep for it */

    atomic_size_t running; /* calls that go on even if it holds nothing of them */
};

SHEAF_MUST_USE sheaf_status sheaf_worker_expect_clients(const sheaf_worker *worker, size_t count);

/* A context within the worker's limits of time, steps, memory and clients. */
SHEAF_MUST_USE sheaf_status sheaf_worker_context(const sheaf_worker *worker,
                                                 sheaf_context_options options,
                                                 sheaf_context **out);

/* The same without the limit of time, for what lasts as long as a caller does. */
SHEAF_MUST_USE sheaf_status sheaf_worker_untimed_context(const sheaf_worker *worker,
                                                         sheaf_context **out);

/* Takes the future of work under `context`, and cancels that if the caller goes first. An
 * error comes out as it may be disclosed. */
sheaf_future *sheaf_caller_supervise(const sheaf_caller *caller, sheaf_context *context,
                                     bool has_data, sheaf_future *work);

/* What a caller is told of an `error` of its work, which is borrowed. `has_data`: the work refers
 * to the worker's data, or uses the result of work that does. Then only the safe message goes. */
SHEAF_MUST_USE sheaf_status sheaf_worker_disclose(const sheaf_worker *worker, bool has_data,
                                                  sheaf_status error);

/* SHEAF_OK if the caller may hold one more value. */
SHEAF_MUST_USE sheaf_status sheaf_caller_expect_room(const sheaf_caller *caller);

/* The future sheaf_bytes of a reply. */
sheaf_future *sheaf_caller_reply(const sheaf_caller *caller, const ProtobufCMessage *reply);

/* Whether the worker accepts `value`, which has just been read from a caller's message and is not
 * shared yet. Charges its tensors to the budget. `is_client_data`: it is within a client's member
 * of a call's argument. Sets `has_data` if it refers to the worker's data. */
SHEAF_MUST_USE sheaf_status sheaf_worker_admit(const sheaf_worker *worker, sheaf_value *value,
                                               bool is_client_data, bool *has_data);

/* What a worker keeps for a caller, and the items of a request that refer to it. These run on the
 * caller's actor. */

/* An object: an item, or else a call. */
typedef struct sheaf_stored_value {
    sheaf_value *item;
    sheaf_charged_buffer *charge; /* for a program, whose memory is not in tensors */

    sheaf_context *context; /* that the call runs under */
    sheaf_list *leaves;     /* a handle for each leaf of its result; NULL if none is kept */
    sheaf_list *lineages;   /* of those leaves */

    bool has_data; /* see sheaf_worker_disclose */
} sheaf_stored_value;

/* Retains the parts, in place of what had the number. */
SHEAF_MUST_USE sheaf_status sheaf_caller_store(sheaf_caller *caller, uint64_t number,
                                               sheaf_stored_value parts);

/* Cancels it too, if it is a call. */
void sheaf_caller_forget(sheaf_caller *caller, uint64_t number);

/* A constant, to be compared by address: an item refers to something that is not kept. */
sheaf_status sheaf_lacks_item(void);

/* An item as a value in which some leaves are placeholders for handles, and the lineages of its
 * leaves. */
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
