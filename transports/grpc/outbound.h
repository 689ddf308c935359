/* A caller's end of a connection to a worker. It belongs to the network's lane. */
#ifndef SHEAF_TRANSPORTS_GRPC_OUTBOUND_H
#define SHEAF_TRANSPORTS_GRPC_OUTBOUND_H

#include "executors/runtime/context.h"
#include "transports/grpc/connection.h"
#include "transports/grpc/framing.h"

/* An object: a request, until it has its reply. Whichever list it is on holds it. */
typedef struct sheaf_grpc_query {
    struct sheaf_connector *connector;
    sheaf_bytes *request;
    sheaf_promise *promise;
    bool is_patient, sends_once;
    sheaf_send_log *log; /* or NULL */
    unsigned attempts;
    uint64_t deadline; /* of its wait for a connection, by the loop's clock */
    sheaf_ring link;

    /* Of the present attempt. */
    int32_t stream;
    sheaf_ring turn; /* among the requests that have more to send */
    sheaf_outflow outflow;
    sheaf_inflow inflow;
    uint64_t http_status, grpc_status;
    bool has_grpc_status;
    char *message;
    sheaf_status error;
} sheaf_grpc_query;

/* Takes all three. An error gets the worker's `name`. */
void sheaf_grpc_query_settle(sheaf_grpc_query *query, const char *name, sheaf_status status,
                             sheaf_bytes *reply);

/* Whoever opens connections. It stands first in a larger object. */
typedef struct sheaf_connector sheaf_connector;
struct sheaf_connector {
    sheaf_loop_handle loop_handle;
    const char *name; /* HOST:PORT */

    /* These may be called from nghttp2's callbacks, so they must neither flush nor close. The first
     * two come at most once for a connection, and the last takes `query`. Causes are borrowed. */
    void (*on_established)(sheaf_connector *connector);
    void (*on_lost)(sheaf_connector *connector, sheaf_status cause); /* it takes no more requests */
    void (*on_unanswered)(sheaf_connector *connector, sheaf_grpc_query *query, sheaf_status cause);
};

/* Fills in the setup's `methods`, and takes its descriptor. `*out` is borrowed until `on_lost`. */
SHEAF_MUST_USE sheaf_status sheaf_outbound_open(sheaf_connector *connector,
                                                sheaf_connection_setup setup,
                                                sheaf_connection **out);

/* Takes `query`, which goes out with the next flush. */
void sheaf_outbound_submit(sheaf_connection *connection, sheaf_grpc_query *query);

#endif
