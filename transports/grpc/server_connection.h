/* A server's end of a connection: its streams become RPCs. It belongs to the network's lane. */
#ifndef SHEAF_TRANSPORTS_GRPC_SERVER_CONNECTION_H
#define SHEAF_TRANSPORTS_GRPC_SERVER_CONNECTION_H

#include "transports/grpc/address.h"
#include "transports/grpc/connection.h"
#include "transports/service/worker.h"

/* What a server's connections share. The first member of a larger object. */
typedef struct sheaf_acceptor sheaf_acceptor;
struct sheaf_acceptor {
    sheaf_loop_handle loop_handle;
    sheaf_worker *worker;
    sheaf_tls *tls;         /* or NULL */
    sheaf_ring connections; /* by sheaf_connection's link */
    size_t count;
    void (*on_connection_closed)(sheaf_acceptor *acceptor); /* after one has closed */
};

/* Takes the descriptor, even if it fails. */
SHEAF_MUST_USE sheaf_status sheaf_server_connection_open(sheaf_acceptor *acceptor, int descriptor,
                                                         const sheaf_address *caller);

/* Refuses new RPCs, and closes the connection once those in progress have been answered. */
void sheaf_server_connection_drain(sheaf_connection *connection);

#endif
