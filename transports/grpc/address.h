/* HOST:PORT, and the sockets that it stands for. */
#ifndef SHEAF_TRANSPORTS_GRPC_ADDRESS_H
#define SHEAF_TRANSPORTS_GRPC_ADDRESS_H

#include <sys/socket.h>

#include "base/status.h"

#define SHEAF_MAX_HOST_BYTES 255
#define SHEAF_MAX_ENDPOINTS 8 /* of one name; the rest are ignored */

typedef struct sheaf_address {
    char host[SHEAF_MAX_HOST_BYTES + 1]; /* a name or a number, without brackets */
    unsigned port;
} sheaf_address;

/* An IPv6 number is written in brackets. */
SHEAF_MUST_USE sheaf_status sheaf_address_parse(const char *text, sheaf_address *out);

typedef struct sheaf_address_label {
    char text[SHEAF_MAX_HOST_BYTES + sizeof "[]:65535"];
} sheaf_address_label;

sheaf_address_label sheaf_label_address(const sheaf_address *address);

typedef struct sheaf_endpoint {
    struct sockaddr_storage name;
    socklen_t size;
} sheaf_endpoint;

typedef struct sheaf_endpoints {
    size_t count; /* at least one */
    sheaf_endpoint items[SHEAF_MAX_ENDPOINTS];
} sheaf_endpoints;

/* Blocks. Fails with SHEAF_UNAVAILABLE. */
SHEAF_MUST_USE sheaf_status sheaf_address_resolve(const sheaf_address *address,
                                                  sheaf_endpoints *out);

bool sheaf_endpoint_is_loopback(const sheaf_endpoint *endpoint);

/* 0.0.0.0 or [::], which to a caller mean its own machine. */
bool sheaf_endpoint_is_wildcard(const sheaf_endpoint *endpoint);

/* These give a descriptor that does not block, or -1 and errno. Connecting goes on afterwards. A
 * `*port` of 0 is replaced by the one that was picked. */
int sheaf_endpoint_connect(const sheaf_endpoint *endpoint);
int sheaf_endpoint_listen(const sheaf_endpoint *endpoint, unsigned *port);
int sheaf_accept(int listening, sheaf_address *caller);

#endif
