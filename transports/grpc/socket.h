/* Bytes in and out of a TCP socket, through TLS or not. Nothing blocks. */
#ifndef SHEAF_TRANSPORTS_GRPC_SOCKET_H
#define SHEAF_TRANSPORTS_GRPC_SOCKET_H

#include "transports/grpc/tls.h"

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

#endif
