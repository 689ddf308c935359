/* Stacks in other processes, over gRPC: see docs/serving.md. Link libsheaf-remote. */
#ifndef SHEAF_REMOTE_H
#define SHEAF_REMOTE_H

#include "sheaf/executor.h"
#include "sheaf/library.h"

/* Lets the runtime's stacks name the `remote` executor. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_add_remote(sheaf_runtime *runtime);

typedef struct sheaf_server_options {
    size_t size;         /* sizeof(sheaf_server_options) */
    const char *address; /* required: HOST:PORT, where port 0 picks a free one */

    /* PEM files. The first two turn on TLS. With the third, a caller needs a certificate that one
     * of its authorities has signed. */
    const char *tls_certificate, *tls_key, *tls_authority;
    bool insecure; /* allows an address beyond loopback without all three */

    size_t max_message_bytes;        /* of a request; by default 1 GiB, and less than 2 */
    size_t memory_budget;            /* for all callers together; by default half the machine's */
    size_t max_connections;          /* by default 512 */
    size_t max_values;               /* that one connection holds; by default 65,536 */
    size_t max_clients;              /* of one call; by default 1,048,576 */
    size_t max_loop_steps;           /* of a loop and those in it; by default 100,000,000 */
    uint64_t max_call_milliseconds;  /* that one call may take; by default an hour */
    uint64_t keepalive_milliseconds; /* of silence that end a connection; by default a minute */

    const sheaf_library *library; /* the host's ops that programs may use; retained */

    /* If set, a program runs only if this returns SHEAF_OK, callers reach data only through such
     * programs, and why one failed goes to the log instead of to them. `text` is the program in the
     * notation, and `hash` that text's SHA-256 in hex. At each call it is also asked about each
     * use of data, and then `text` is a JSON object of the program, the data, and how the one
     * reaches the other. It is called on the I/O threads, perhaps on several at once, and may
     * block. `user_data` must last as long as the runtime. */
    sheaf_status (*approve)(void *user_data, const char *hash, const char *text);
    void *user_data;

    /* The folder whose files callers may read, through each `data` executor that names no `root`.
     * By default those serve none. */
    const char *root;
} sheaf_server_options;

/* Serves a stack on its runtime's threads. Releasing it, or destroying the runtime, stops it and
 * cancels its calls. Any thread may use it. */
typedef struct sheaf_server sheaf_server;

/* Once this returns, callers can connect. It reads files and looks up names, so it may block. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_server_start(sheaf_executor *stack,
                                                         const sheaf_server_options *options,
                                                         sheaf_server **out);

/* HOST:PORT, with the port that was picked. */
SHEAF_API const char *sheaf_server_address(const sheaf_server *server);

/* Takes no more connections or requests. The future settles, with no result, once those in progress
 * have been answered. */
SHEAF_API sheaf_future *sheaf_server_drain(sheaf_server *server);

#endif
