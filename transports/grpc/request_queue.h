/* The requests that a caller has for one worker, over whatever connection a connector supplies. It
 * belongs to the network lane. */
#ifndef SHEAF_TRANSPORTS_GRPC_REQUEST_QUEUE_H
#define SHEAF_TRANSPORTS_GRPC_REQUEST_QUEUE_H

#include "transports/grpc/connection.h"
#include "transports/grpc/framing.h"
#include "transports/service/link.h"

/* An object: a request, until it has its reply. Whichever list it is on holds it. */
typedef struct sheaf_grpc_query {
    struct sheaf_request_queue *queue;
    sheaf_bytes *request;
    sheaf_promise *promise;
    bool waits_for_reconnect, sends_once;
    sheaf_send_log *log; /* or NULL */
    unsigned attempts;
    uint64_t deadline; /* of its wait for a connection, by the loop's clock */
    sheaf_ring link;

    /* Of the present attempt. */
    int32_t stream;
    sheaf_ring turn; /* among the requests that have more to send */
    sheaf_body_writer writer;
    sheaf_body_reader reader;
    uint64_t http_status, grpc_status;
    bool has_grpc_status;
    char *message;
    sheaf_status error;
} sheaf_grpc_query;

/* Takes all three. An error is prefixed with the worker's name. */
void sheaf_grpc_query_settle(sheaf_grpc_query *query, sheaf_status status, sheaf_bytes *reply);

typedef struct sheaf_request_queue sheaf_request_queue;

/* A connector gets connections for a queue, and hands each to sheaf_client_connection_open. The
 * queue calls these on the network lane. A connection that was not asked for may precede `start`.
 */
typedef struct sheaf_connector_class {
    void (*start)(sheaf_request_queue *queue); /* once, at the first request that must wait */
    void (*stop)(sheaf_request_queue *queue);  /* at the end, even if it never started */
    void (*on_established)(sheaf_request_queue *queue);
    void (*on_lost)(sheaf_request_queue *queue); /* the queue needs another connection */

    /* What the user should check when a request has waited in vain. */
    const char *(*advice)(const sheaf_request_queue *queue);
} sheaf_connector_class;

/* The first member of its connector's object, whose destructor clears it. */
struct sheaf_request_queue {
    sheaf_loop_handle loop_handle;

    /* The connector sets these three. */
    const sheaf_connector_class *connector;
    const char *name;              /* of the worker, such as HOST:PORT */
    uint64_t connect_milliseconds; /* how long a request waits for a connection */

    sheaf_runtime *runtime;
    sheaf_ring connections;    /* includes any that are draining, and still have replies to bring */
    sheaf_connection *current; /* established or not; NULL if there is none */
    bool is_up, has_been_up;
    sheaf_status cause; /* why the last connection or attempt failed; or NULL */
    sheaf_ring waiting;
    uv_timer_t expiry;       /* runs while requests wait */
    uint64_t first_deadline; /* of the first request that waited; 0 until then */
};

/* Any thread. Gives a link that sends through `queue`. Releasing the link stops the queue. */
SHEAF_MUST_USE sheaf_status sheaf_request_queue_open(sheaf_request_queue *queue,
                                                     sheaf_runtime *runtime, sheaf_link **out);
void sheaf_request_queue_clear(sheaf_request_queue *queue);

/* What a connection tells its queue. These may run inside nghttp2's callbacks, so they neither
 * flush nor close. The first two come at most once for a connection. A connector also calls the
 * second when an attempt fails. The last takes `query`. Causes are borrowed. */
void sheaf_request_queue_established(sheaf_request_queue *queue);
void sheaf_request_queue_lost(sheaf_request_queue *queue, sheaf_status cause);
void sheaf_request_queue_retry(sheaf_grpc_query *query, sheaf_status cause);

/* Makes a socket the queue's `current` connection. Takes the setup's descriptor, and fills in its
 * `methods`, `loop` and `list`. */
SHEAF_MUST_USE sheaf_status sheaf_client_connection_open(sheaf_request_queue *queue,
                                                         sheaf_connection_setup setup);

/* Takes `query`, which goes out with the next flush. */
void sheaf_client_connection_submit(sheaf_connection *connection, sheaf_grpc_query *query);

#endif
