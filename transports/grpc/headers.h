/* gRPC's headers and trailers: statuses, their messages, and timeouts. */
#ifndef SHEAF_TRANSPORTS_GRPC_HEADERS_H
#define SHEAF_TRANSPORTS_GRPC_HEADERS_H

#include <nghttp2/nghttp2.h>

#include "base/status.h"
#include "sheaf/type.h"

#define SHEAF_WORKER_SERVICE "sheaf.v1.Worker"
#define SHEAF_WORKER_PATH "/" SHEAF_WORKER_SERVICE "/Ask"
#define SHEAF_GROUP_SERVICE "tensorflow_federated.v0.ExecutorGroup"
#define SHEAF_SIZE_HEADER "sheaf-size" /* of a chunked message */

typedef enum sheaf_grpc_code {
    SHEAF_GRPC_OK,
    SHEAF_GRPC_CANCELLED,
    SHEAF_GRPC_INVALID_ARGUMENT = 3,
    SHEAF_GRPC_DEADLINE_EXCEEDED,
    SHEAF_GRPC_NOT_FOUND,
    SHEAF_GRPC_RESOURCE_EXHAUSTED = 8,
    SHEAF_GRPC_FAILED_PRECONDITION,
    SHEAF_GRPC_ABORTED,
    SHEAF_GRPC_UNIMPLEMENTED = 12,
    SHEAF_GRPC_INTERNAL,
    SHEAF_GRPC_UNAVAILABLE,
} sheaf_grpc_code;

/* Never one of the two that TensorFlow Federated's clients retry for ever. */
sheaf_grpc_code sheaf_grpc_code_of(sheaf_code code);
sheaf_code sheaf_code_of_grpc(uint64_t code);

/* nghttp2 copies both. */
nghttp2_nv sheaf_header(const char *name, const char *value);
bool sheaf_header_is(const uint8_t *text, size_t size, const char *expected);

typedef struct sheaf_header_value {
    char text[4096]; /* with the other trailers, well within the 8 KiB that stock clients take */
} sheaf_header_value;

sheaf_header_value sheaf_header_number(uint64_t number);

/* To and from the percent-encoding of `grpc-message`. Both cut a long message short. */
sheaf_header_value sheaf_header_escape(const char *message);
sheaf_header_value sheaf_header_unescape(const uint8_t *text, size_t size);

/* False if the text is malformed. A timeout is rounded up, so it is never 0. */
bool sheaf_header_read_number(const uint8_t *text, size_t size, uint64_t *out);
bool sheaf_header_read_timeout(const uint8_t *text, size_t size, uint64_t *milliseconds);

#endif
