/* A link over gRPC that dials its worker: at the first request, and then whenever it is down. */
#ifndef SHEAF_TRANSPORTS_GRPC_CONNECTOR_H
#define SHEAF_TRANSPORTS_GRPC_CONNECTOR_H

#include "transports/grpc/address.h"
#include "transports/grpc/tls.h"
#include "transports/service/link.h"

typedef struct sheaf_connector_options {
    sheaf_address address;
    sheaf_tls *tls;                  /* or NULL */
    bool insecure;                   /* allows an address beyond this machine without TLS */
    uint64_t connect_milliseconds;   /* that a request waits for a connection */
    uint64_t keepalive_milliseconds; /* of silence that end one */
} sheaf_connector_options;

SHEAF_MUST_USE sheaf_status sheaf_connector_create(sheaf_runtime *runtime,
                                                   const sheaf_connector_options *options,
                                                   sheaf_link **out);

#endif
