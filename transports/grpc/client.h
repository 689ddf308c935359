/* A link over gRPC. It connects at its first request, and from then on whenever it is down. */
#ifndef SHEAF_TRANSPORTS_GRPC_CLIENT_H
#define SHEAF_TRANSPORTS_GRPC_CLIENT_H

#include "transports/grpc/address.h"
#include "transports/grpc/tls.h"
#include "transports/service/link.h"

typedef struct sheaf_client_options {
    sheaf_address address;
    sheaf_tls *tls;                  /* or NULL */
    bool insecure;                   /* allows an address beyond this machine without TLS */
    uint64_t connect_milliseconds;   /* that a request waits for a connection */
    uint64_t keepalive_milliseconds; /* of silence that end one */
} sheaf_client_options;

SHEAF_MUST_USE sheaf_status sheaf_client_create(sheaf_runtime *runtime,
                                                const sheaf_client_options *options,
                                                sheaf_link **out);

#endif
