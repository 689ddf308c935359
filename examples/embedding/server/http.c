#include "http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_CONNECTIONS 512
#define PATIENCE_MILLISECONDS 10000 /* for a caller to send a request, or to take an answer */
#define LINGER_MILLISECONDS 500

typedef enum phase {
    READING,
    ANSWERING,
    LINGERING
} phase;

/* An object. Its two handles hold a reference each, and so does the handler until it responds. */
struct connection {
    http_server *server;
    LIST_ENTRY(connection) link;
    uv_tcp_t socket;
    uv_timer_t timer;
    uv_write_t write;
    uv_shutdown_t shutdown;
    phase phase;
    request request;
    sheaf_context *work;
    char *response;
    size_t input_size;
    char input[4096]; /* received, and not yet parsed */
};

static uv_stream_t *stream_of(connection *self) {
    return (uv_stream_t *)&self->socket;
}

static bool is_closed(const connection *self) {
    return uv_is_closing((const uv_handle_t *)&self->socket);
}

static void on_close(uv_handle_t *handle) {
    sheaf_release(handle->data);
}

static void close_connection(connection *self) {
    if (is_closed(self))
        return;
    if (self->work)
        sheaf_context_cancel(self->work);
    LIST_REMOVE(self, link);
    self->server->connection_count--;
    uv_close((uv_handle_t *)&self->socket, on_close);
    uv_close((uv_handle_t *)&self->timer, on_close);
}

static void on_timeout(uv_timer_t *timer) {
    close_connection(timer->data);
}

static void parse_input(connection *self) {
    size_t taken = request_feed(&self->request, self->input, self->input_size);
    self->input_size -= taken;
    memmove(self->input, self->input + taken, self->input_size);
    if (!self->request.complete)
        return;

    self->phase = ANSWERING;
    uv_timer_stop(&self->timer);
    sheaf_retain(self);
    if (self->request.refusal)
        http_respond_error(self, self->request.refusal, http_status_str(self->request.refusal));
    else
        self->server->handler(self->server->user_data, self, &self->request);
}

static void on_allocate(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    connection *self = socket->data;
    *buffer = uv_buf_init(self->input + self->input_size, sizeof self->input - self->input_size);
}

/* Reading goes on while a request is in hand, since that is how a hang-up shows. */
static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer) {
    (void)buffer;
    connection *self = socket->data;
    if (size == UV_ENOBUFS) {
        uv_read_stop(socket);
    } else if (size < 0) {
        close_connection(self);
    } else if (size > 0 && self->phase != LINGERING) {
        self->input_size += (size_t)size;
        if (self->phase == READING)
            parse_input(self);
    }
}

static void start_reading(connection *self, phase next, uint64_t milliseconds) {
    self->phase = next;
    uv_timer_start(&self->timer, on_timeout, milliseconds, 0);
    int error = uv_read_start(stream_of(self), on_allocate, on_read);
    if (error && error != UV_EALREADY)
        close_connection(self);
}

static void await_request(connection *self) {
    request_reset(&self->request);
    start_reading(self, READING, PATIENCE_MILLISECONDS);
    if (self->input_size && !is_closed(self))
        parse_input(self);
}

/* Closing with input unread would reset the connection, and the caller could lose its answer. */
static void linger(connection *self) {
    self->input_size = 0;
    if (uv_shutdown(&self->shutdown, stream_of(self), NULL))
        close_connection(self);
    else
        start_reading(self, LINGERING, LINGER_MILLISECONDS);
}

static void on_written(uv_write_t *write, int error) {
    connection *self = write->handle->data;
    free(self->response);
    self->response = NULL;
    if (error || is_closed(self))
        close_connection(self);
    else if (self->request.keep_alive)
        await_request(self);
    else
        linger(self);
}

static const char *extra_header(enum http_status status) {
    if (status == HTTP_STATUS_UNAUTHORIZED)
        return "WWW-Authenticate: Bearer\r\n";
    return status == HTTP_STATUS_SERVICE_UNAVAILABLE ? "Retry-After: 1\r\n" : "";
}

static bool start_writing(connection *self, enum http_status status, const char *content_type,
                          const char *body) {
    char *text;
    int size = asprintf(&text,
                        "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                        "Connection: %s\r\n%s\r\n%s",
                        status, http_status_str(status), content_type, strlen(body),
                        self->request.keep_alive ? "keep-alive" : "close", extra_header(status),
                        self->request.parser.method == HTTP_HEAD ? "" : body);
    if (size < 0)
        return false;
    self->response = text;
    uv_buf_t buffer = uv_buf_init(text, (unsigned)size);
    uv_timer_start(&self->timer, on_timeout, PATIENCE_MILLISECONDS, 0);
    return !uv_write(&self->write, stream_of(self), &buffer, 1, on_written);
}

void http_respond(connection *caller, enum http_status status, const char *content_type,
                  const char *body) {
    sheaf_release(caller->work);
    caller->work = NULL;
    if (!is_closed(caller) && !start_writing(caller, status, content_type, body))
        close_connection(caller);
    sheaf_release(caller);
}

/* Sheaf's own writer does the escaping, and refuses what is not UTF-8. */
void http_respond_error(connection *caller, enum http_status status, const char *message) {
    sheaf_value *text = NULL, *object = NULL;
    char *json = NULL;
    sheaf_status failure =
        sheaf_value_tensor(SHEAF_STR, 0, NULL, &(sheaf_string){message, strlen(message)}, &text);
    if (!failure)
        failure = sheaf_value_struct(1, (const char *[]){"error"}, &text, &object);
    if (!failure)
        failure = sheaf_value_to_json(object, NULL, &json);
    http_respond(caller, status, "application/json",
                 failure ? "{\"error\": \"the message cannot be shown\"}" : json);
    sheaf_release(failure);
    sheaf_release(json);
    sheaf_release(object);
    sheaf_release(text);
}

void http_cancel_on_hang_up(connection *caller, sheaf_context *context) {
    caller->work = sheaf_retain(context);
}

static void destroy_connection(void *object) {
    connection *self = object;
    free(self->response);
}

static void on_connection(uv_stream_t *listener, int error) {
    http_server *server = listener->data;
    if (error)
        return;
    connection *self = sheaf_object_create(sizeof *self, destroy_connection);
    if (!self) { /* libuv accepts no more until this one is taken, so it is better to stop */
        uv_kill(uv_os_getpid(), SIGTERM);
        return;
    }
    self->server = server;
    uv_tcp_init(listener->loop, &self->socket);
    uv_timer_init(listener->loop, &self->timer);
    self->socket.data = self;
    self->timer.data = sheaf_retain(self);
    LIST_INSERT_HEAD(&server->connections, self, link);
    server->connection_count++;

    if (uv_accept(listener, stream_of(self)) || uv_tcp_nodelay(&self->socket, 1) ||
        server->connection_count > MOST_CONNECTIONS)
        close_connection(self);
    else
        await_request(self);
}

sheaf_status http_listen(http_server *server, uv_loop_t *loop, int *port) {
    struct sockaddr_in address;
    int size = sizeof address;
    uv_tcp_init(loop, &server->listener);
    server->listener.data = server;
    int error = uv_ip4_addr("127.0.0.1", *port, &address);
    if (!error)
        error = uv_tcp_bind(&server->listener, (struct sockaddr *)&address, 0);
    if (!error)
        error = uv_listen((uv_stream_t *)&server->listener, MOST_CONNECTIONS, on_connection);
    if (!error)
        error = uv_tcp_getsockname(&server->listener, (struct sockaddr *)&address, &size);
    if (error)
        return sheaf_fail(SHEAF_FAILED, "cannot listen on port %d: %s", *port, uv_strerror(error));
    *port = ntohs(address.sin_port);
    return SHEAF_OK;
}

void http_stop(http_server *server) {
    uv_close((uv_handle_t *)&server->listener, NULL);
    for (connection *next, *each = LIST_FIRST(&server->connections); each; each = next) {
        next = LIST_NEXT(each, link);
        each->request.keep_alive = false;
        if (each->work)
            sheaf_context_cancel(each->work);
        if (each->phase == READING)
            close_connection(each);
    }
}
