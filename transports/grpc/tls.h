/* Certificates, and what each end of a connection demands of the other. */
#ifndef SHEAF_TRANSPORTS_GRPC_TLS_H
#define SHEAF_TRANSPORTS_GRPC_TLS_H

#include <openssl/types.h>

#include "base/status.h"

/* Paths of PEM files; each may be NULL. */
typedef struct sheaf_tls_files {
    const char *certificate, *key; /* one's own */
    const char *authority;         /* who may have signed the other end's */
} sheaf_tls_files;

/* An object. */
typedef struct sheaf_tls sheaf_tls;

/* With an authority, it refuses callers that have no certificate. */
SHEAF_MUST_USE sheaf_status sheaf_tls_for_server(sheaf_tls_files files, sheaf_tls **out);

/* The server's certificate must be for `host`, a name or a number. Without an authority, it trusts
 * those that the system does. */
SHEAF_MUST_USE sheaf_status sheaf_tls_for_client(sheaf_tls_files files, const char *host,
                                                 sheaf_tls **out);

/* The state of one connection, or NULL if there is no memory. Its handshake happens as it is read
 * and written. */
SSL *sheaf_tls_begin(const sheaf_tls *tls, int descriptor);

/* Why the session has just failed on this thread, and what to do about it. */
SHEAF_MUST_USE sheaf_status sheaf_tls_failure(const SSL *session);

#endif
