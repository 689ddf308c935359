/* The RPCs that a server answers. They know nothing of HTTP/2. */
#ifndef SHEAF_TRANSPORTS_GRPC_METHODS_H
#define SHEAF_TRANSPORTS_GRPC_METHODS_H

#include "transports/grpc/headers.h"
#include "transports/service/worker.h"

/* An object: what one connection's RPCs share. */
typedef struct sheaf_caller_session {
    sheaf_caller *caller;
    sheaf_id_map executors; /* TensorFlow Federated's; only the caller's actor touches them */
} sheaf_caller_session;

SHEAF_MUST_USE sheaf_status sheaf_caller_session_create(sheaf_worker *worker,
                                                        sheaf_caller_session **out);

typedef struct sheaf_rpc sheaf_rpc;

typedef struct sheaf_rpc_method {
    const char *path;

    /* Runs on the caller's actor, and gives the future sheaf_bytes of the reply. `request` is an
     * object of the descriptor's type. Both are NULL for Sheaf's own service. */
    const ProtobufCMessageDescriptor *descriptor;
    sheaf_future *(*serve)(sheaf_rpc *rpc, void *request);

    /* If set, the stream stays open after the reply, and gets this one too as the server drains. */
    const sheaf_bytes *last_reply;
} sheaf_rpc_method;

/* The first member of a larger object. */
struct sheaf_rpc {
    const sheaf_rpc_method *method;
    sheaf_caller_session *session;
    sheaf_context *context; /* has the RPC's deadline, and is cancelled if nobody waits for it */
    sheaf_bytes *request;
    sheaf_grpc_code code; /* for an error, if set; else that follows from the error's own */
};

void sheaf_rpc_clear(sheaf_rpc *rpc);

const sheaf_rpc_method *sheaf_rpc_method_at(const uint8_t *path, size_t size); /* or NULL */

/* Any thread. The future sheaf_bytes of the reply. */
sheaf_future *sheaf_rpc_start(sheaf_rpc *rpc);

/* Each ends with an empty row. */
extern const sheaf_rpc_method sheaf_group_methods[];

#endif
