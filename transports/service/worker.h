/* The inside of a worker and of its callers. */
#ifndef SHEAF_TRANSPORTS_SERVICE_WORKER_H
#define SHEAF_TRANSPORTS_SERVICE_WORKER_H

#include "actors/cancellation.h"
#include "sheaf/remote.h"
#include "transports/service/charged_buffer.h"
#include "transports/service/id_map.h"
#include "transports/service/link.h"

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
    sheaf_id_map value_store; /* see transports/service/value_store.h */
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

/* Whether the worker will have `value`, which has just been read from a caller's message and is not
 * shared yet. Charges its tensors to the budget. `is_client_data`: it is within a client's member
 * of a call's argument. Sets `has_data` if it refers to the worker's data. */
SHEAF_MUST_USE sheaf_status sheaf_worker_admit(const sheaf_worker *worker, sheaf_value *value,
                                               bool is_client_data, bool *has_data);

#endif
