/* One stream of a server's connection, from its headers to its trailers. */
#ifndef SHEAF_TRANSPORTS_GRPC_EXCHANGE_H
#define SHEAF_TRANSPORTS_GRPC_EXCHANGE_H

#include "transports/grpc/connection.h"
#include "transports/grpc/methods.h"

/* An object: the connection that exchanges are on. */
typedef struct sheaf_inbound {
    sheaf_connection connection;
    const sheaf_loop_handle *server;
    sheaf_caller_session *caller_session;
    sheaf_ring exchanges; /* whose streams are open */
    size_t unanswered;    /* RPCs at work, even if their streams are not */
    bool is_draining;
    sheaf_status breach; /* of HTTP/2, for which the caller is being sent away; or NULL */
} sheaf_inbound;

void sheaf_exchange_add_callbacks(nghttp2_session_callbacks *callbacks);

/* Gives the streams that stay open their last reply. */
void sheaf_exchanges_conclude(sheaf_inbound *inbound);

/* The connection has closed. */
void sheaf_exchanges_abandon(sheaf_inbound *inbound);

#endif
