/* A small HTTP/1.1 server on loopback. Each connection has one request in hand at a time. */
#ifndef HTTP_H
#define HTTP_H

#include <sys/queue.h>

#include <sheaf/sheaf.h>
#include <uv.h>

#include "request.h"

typedef struct connection connection;

/* Must see to it that http_respond is called once, now or later. `request` lasts until then. */
typedef void (*http_handler)(void *user_data, connection *caller, const request *request);

typedef struct http_server {
    http_handler handler;
    void *user_data;
    uv_tcp_t listener;
    LIST_HEAD(, connection) connections;
    size_t connection_count;
} http_server;

/* Given its handler and user_data. With a `*port` of 0, picks a free one and stores it there. Call
 * http_stop afterwards, even if this fails. */
sheaf_status http_listen(http_server *server, uv_loop_t *loop, int *port);

/* Accepts no more, and closes each connection once its request in hand has been answered. */
void http_stop(http_server *server);

/* Has `context` cancelled if the caller hangs up before its answer, or if the server stops. */
void http_cancel_on_hang_up(connection *caller, sheaf_context *context);

/* Copies `body`. `content_type` goes into a header, so it is never a caller's text. */
void http_respond(connection *caller, enum http_status status, const char *content_type,
                  const char *body);

/* Responds with {"error": MESSAGE}, where the message may hold any text. */
void http_respond_error(connection *caller, enum http_status status, const char *message);

#endif
