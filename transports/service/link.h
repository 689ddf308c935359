/* A link carries requests to a stack in another process, and brings back the replies. It is all
 * that a transport supplies: the `remote` executor is one end, and a sheaf_caller the other. What
 * the bytes mean, deadlines and cancellation included, is theirs: see worker.proto. */
#ifndef SHEAF_TRANSPORTS_SERVICE_LINK_H
#define SHEAF_TRANSPORTS_SERVICE_LINK_H

#include "executors/executor.h"
#include "serialization/file.h"

/* An object. A transport puts this first in a larger struct. */
typedef struct sheaf_link sheaf_link;
struct sheaf_link {
    const char *name; /* of the other end, for errors: "10.0.0.7:7000", "rank 3" */

    /* Any thread. The future sheaf_bytes of the reply. Requests arrive in the order they were made,
     * and replies in any. A link that is down fails with SHEAF_UNAVAILABLE once it has had
     * its time to come back; or at once if the call is dispensable, or `context` is NULL. The link
     * keeps to the context's `privacy`. */
    sheaf_future *(*ask)(sheaf_link *link, const sheaf_bytes *request,
                         const sheaf_context *context);

    /* A `composing` above it has a similar name for it, and prefixes its errors with that. */
    bool is_named_by_parent;
};

/* Makes `executor`, whose class has SHEAF_REMOTE_METHODS, the near end of `link`. */
SHEAF_MUST_USE sheaf_status sheaf_remote_attach(sheaf_executor *executor, sheaf_link *link);

sheaf_future *sheaf_remote_executor_embed(sheaf_request *request);
sheaf_future *sheaf_remote_executor_call(sheaf_request *request);
sheaf_future *sheaf_remote_executor_compute(sheaf_request *request);

#define SHEAF_REMOTE_METHODS                                                                       \
    .ends_stack = true, .is_remote = true, .embed = sheaf_remote_executor_embed,                   \
    .call = sheaf_remote_executor_call, .compute = sheaf_remote_executor_compute,                  \
    .embeds = SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY,                                          \
    .computes = SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY | SHEAF_HOLDS(SHEAF_FUNCTION)

/* An object: a stack, and the limits within which other processes may use it. */
typedef struct sheaf_worker sheaf_worker;
struct sheaf_library;
struct sheaf_server_options;

/* A worker without limits or approval, for callers that are trusted. `library` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_worker_create_trusting(sheaf_executor *stack,
                                                         const struct sheaf_library *library,
                                                         sheaf_worker **out);

/* Reads the limits and the approval in `options`. NULL sets none, as above. */
SHEAF_MUST_USE sheaf_status sheaf_worker_create(sheaf_executor *stack,
                                                const struct sheaf_server_options *options,
                                                sheaf_worker **out);

/* An object: the far end of one link, with the values that it holds there. Any thread. */
typedef struct sheaf_caller sheaf_caller;

SHEAF_MUST_USE sheaf_status sheaf_caller_create(sheaf_worker *worker, sheaf_caller **out);

/* The future sheaf_bytes of the reply. Hand requests over in the order they came. A computation's
 * error is in the reply, so this fails only for a request that cannot be read or answered. */
sheaf_future *sheaf_caller_answer(sheaf_caller *caller, const sheaf_bytes *request);

/* The caller has gone: cancels its work, and frees its values. */
void sheaf_caller_disconnect(sheaf_caller *caller);

#endif
