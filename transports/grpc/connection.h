/* An HTTP/2 session on a socket: what a server's and a client's have in common. It belongs to the
 * network's lane. */
#ifndef SHEAF_TRANSPORTS_GRPC_CONNECTION_H
#define SHEAF_TRANSPORTS_GRPC_CONNECTION_H

#include <nghttp2/nghttp2.h>

#include "actors/event_lane.h"
#include "base/vector.h"
#include "transports/grpc/tls.h"

/* Bytes in and out of a TCP socket, through TLS or not. Nothing blocks. */

typedef struct sheaf_socket {
    int descriptor;
    SSL *tls;     /* or NULL */
    bool is_full; /* set when a read or a write must wait until the socket can be written to */
} sheaf_socket;

/* Each gives the bytes that it moved, which are none if it has to wait. A socket that has ended
 * fails with SHEAF_UNAVAILABLE, and one whose TLS either end has refused with SHEAF_FAILED. */
SHEAF_MUST_USE sheaf_status sheaf_socket_read(sheaf_socket *socket, void *bytes, size_t size,
                                              size_t *moved);
SHEAF_MUST_USE sheaf_status sheaf_socket_write(sheaf_socket *socket, const void *bytes, size_t size,
                                               size_t *moved);

/* Whether the other machine has all that was written. */
bool sheaf_socket_is_delivered(const sheaf_socket *socket);

void sheaf_socket_close(sheaf_socket *socket);

/* The error for an errno value, where 0 stands for an orderly end. */
SHEAF_MUST_USE sheaf_status sheaf_socket_error(int number);

/* Whether an error says that the other end took the connection, and then ended it. */
bool sheaf_socket_was_dropped(sheaf_status error);

/* Of one connection. A caller's further requests wait their turn. */
#define SHEAF_MAX_STREAMS 1024
#define SHEAF_MAX_HEADER_BYTES 16384

typedef struct sheaf_connection sheaf_connection;

/* One end's part. nghttp2's callbacks get the connection as their last argument. */
typedef struct sheaf_connection_class {
    bool is_server;
    void (*add_callbacks)(nghttp2_session_callbacks *callbacks);

    /* Called once, whoever ends the connection. Borrows `cause`. Open streams get no other
     * callback. */
    void (*on_close)(sheaf_connection *connection, sheaf_status cause);
} sheaf_connection_class;

/* The first member of a larger zeroed object, which it retains while it is open. */
struct sheaf_connection {
    const sheaf_connection_class *methods;
    nghttp2_session *session; /* NULL once it has closed */
    bool is_established;      /* the other end has spoken HTTP/2: its class sets this */
    sheaf_ring link;          /* for its owner's list, which it leaves as it closes */

    sheaf_socket socket;
    uv_poll_t poll;
    int events;
    SHEAF_VECTOR(uint8_t) outgoing;
    size_t written; /* of those */

    uv_timer_t keepalive;
    unsigned silent_ticks;
    uint64_t last_write; /* by the loop's clock */
};

typedef struct sheaf_connection_setup {
    const sheaf_connection_class *methods;
    uv_loop_t *loop;
    int descriptor;
    const sheaf_tls *tls; /* or NULL */
    uint64_t keepalive_milliseconds;
    sheaf_ring *list;
} sheaf_connection_setup;

/* Takes the descriptor, even if it fails. */
SHEAF_MUST_USE sheaf_status sheaf_connection_open(sheaf_connection *connection,
                                                  const sheaf_connection_setup *setup);

/* Neither of these may be called from one of nghttp2's callbacks, and both accept a connection that
 * has closed. Flushing sends what has been submitted. Closing takes `cause`. */
void sheaf_connection_flush(sheaf_connection *connection);
void sheaf_connection_close(sheaf_connection *connection, sheaf_status cause);

#endif
