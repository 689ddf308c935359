/* The gRPC server: listening, accepting and draining. */
#include <errno.h>
#include <unistd.h>

#include "base/options.h"
#include "executors/runtime/runtime.h"
#include "transports/grpc/server_connection.h"

enum {
    ACCEPTS_PER_TURN = 16,
    RETRY_MILLISECONDS = 100 /* after the system has had no descriptor for a connection */
};

/* An object, which lasts until its last connection has closed. */
typedef struct listener {
    sheaf_acceptor acceptor;
    size_t count;
    int descriptors[SHEAF_MAX_ENDPOINTS]; /* a name can stand for several addresses */
    uv_poll_t polls[SHEAF_MAX_ENDPOINTS];
    uv_timer_t retry;
    bool is_listening;
    sheaf_promise *drained;
} listener;

struct sheaf_server {
    listener *listener;
    sheaf_address_label address;
};

static const sheaf_runtime *runtime_of(const listener *self) {
    return self->acceptor.worker->stack->runtime;
}

static sheaf_status accept_caller(listener *self, int descriptor, const sheaf_address *caller) {
    size_t most = self->acceptor.worker->options.max_connections;
    if (self->acceptor.count < most)
        return sheaf_server_connection_open(&self->acceptor, descriptor, caller);
    close(descriptor);
    return sheaf_fail(SHEAF_BUSY,
                      "the server has its limit of %zu connections; --max-connections raises it",
                      most);
}

static void resume_accepting(uv_timer_t *retry);

static void on_acceptable(uv_poll_t *poll, int failure, int events) {
    (void)failure, (void)events;
    listener *self = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        sheaf_address caller;
        int descriptor = sheaf_accept(self->descriptors[poll - self->polls], &caller);
        if (descriptor < 0 && errno != EAGAIN) {
            uv_poll_stop(poll);
            uv_timer_start(&self->retry, resume_accepting, RETRY_MILLISECONDS, 0);
        }
        if (descriptor < 0)
            return;
        sheaf_status status = accept_caller(self, descriptor, &caller);
        if (status)
            sheaf_log(runtime_of(self), SHEAF_LOG_WARNING, "refused %s: %s",
                      sheaf_label_address(&caller).text, status->message);
        sheaf_release(status);
    }
}

static void resume_accepting(uv_timer_t *retry) {
    listener *self = retry->data;
    for (size_t i = 0; i < self->count; i++)
        if (self->polls[i].data)
            uv_poll_start(&self->polls[i], UV_READABLE, on_acceptable);
}

static void on_open(sheaf_loop_handle *loop_handle) {
    listener *self = (listener *)loop_handle;
    uv_loop_t *loop = sheaf_loop_handle_loop(loop_handle);
    for (size_t i = 0; i < self->count; i++) {
        int failure = uv_poll_init(loop, &self->polls[i], self->descriptors[i]);
        if (failure)
            sheaf_log(runtime_of(self), SHEAF_LOG_ERROR, "cannot accept connections: %s",
                      uv_strerror(failure));
        else
            self->polls[i].data = sheaf_retain(self);
    }
    uv_timer_init(loop, &self->retry);
    self->retry.data = sheaf_retain(self);
    self->is_listening = true;
    resume_accepting(&self->retry);
}

static void close_descriptors(listener *self) {
    while (self->count)
        close(self->descriptors[--self->count]);
}

static void check_drained(sheaf_acceptor *acceptor) {
    listener *self = (listener *)acceptor;
    if (!self->is_listening && !acceptor->count)
        sheaf_promise_settle(self->drained, SHEAF_OK, NULL);
}

static void stop_listening(listener *self) {
    if (!self->is_listening)
        return;
    for (size_t i = 0; i < self->count; i++)
        if (self->polls[i].data)
            sheaf_uv_close(&self->polls[i]);
    sheaf_uv_close(&self->retry);
    close_descriptors(self);
    self->is_listening = false;
    check_drained(&self->acceptor);
}

static void on_close(sheaf_loop_handle *loop_handle) {
    static const sheaf_constant_error stopped = {
        .error = {.code = SHEAF_CANCELLED, .message = "the server has stopped"}};
    listener *self = (listener *)loop_handle;
    sheaf_ring *connections = &self->acceptor.connections;
    if (!sheaf_ring_is_alone(connections))
        sheaf_promise_settle(self->drained, (sheaf_status)&stopped.error, NULL);
    stop_listening(self);
    while (!sheaf_ring_is_alone(connections))
        sheaf_connection_close(SHEAF_CONTAINER(connections->next, sheaf_connection, link),
                               (sheaf_status)&stopped.error);
}

static sheaf_future *begin_draining(void *state, void *unused) {
    (void)unused;
    listener *self = state;
    sheaf_ring *connections = &self->acceptor.connections;
    stop_listening(self);
    for (sheaf_ring *link = connections->next, *next; link != connections; link = next) {
        next = link->next;
        sheaf_server_connection_drain(SHEAF_CONTAINER(link, sheaf_connection, link));
    }
    return sheaf_promise_future(self->drained);
}

sheaf_future *sheaf_server_drain(sheaf_server *server) {
    return sheaf_actor_run(server->listener->acceptor.loop_handle.actor, begin_draining,
                           server->listener);
}

static sheaf_status cannot_bind(int cause) {
    return sheaf_fail(SHEAF_FAILED, "%s; choose %s", uv_strerror(uv_translate_sys_error(cause)),
                      cause == EADDRINUSE || cause == EACCES ? "another port, or 0 for a free one"
                                                             : "an address of this machine");
}

/* A name may have an address that this machine cannot use, such as ::1 without IPv6. */
static sheaf_status bind_all(listener *self, const sheaf_endpoints *endpoints, unsigned *port) {
    int cause = 0;
    for (size_t i = 0; i < endpoints->count; i++) {
        int descriptor = sheaf_endpoint_listen(&endpoints->items[i], port);
        if (descriptor >= 0)
            self->descriptors[self->count++] = descriptor;
        else if ((cause = errno) != EADDRNOTAVAIL && cause != EAFNOSUPPORT)
            return cannot_bind(cause);
    }
    return self->count ? SHEAF_OK : cannot_bind(cause);
}

static sheaf_status open_address(listener *self, const sheaf_server_options *options,
                                 sheaf_address *address) {
    sheaf_endpoints endpoints;
    SHEAF_TRY(sheaf_recode(sheaf_address_resolve(address, &endpoints), SHEAF_INVALID));
    for (size_t i = 0; i < endpoints.count && !options->tls_authority && !options->insecure; i++)
        if (!sheaf_endpoint_is_loopback(&endpoints.items[i]))
            return sheaf_fail(
                SHEAF_INVALID,
                "other machines could run programs here and read its data: %s, or say --insecure",
                self->acceptor.tls ? "admit callers by certificate (--tls-authority)"
                                   : "turn on TLS (--tls-certificate, --tls-key, --tls-authority)");
    return bind_all(self, &endpoints, &address->port);
}

static void destroy_listener(void *object) {
    listener *self = object;
    close_descriptors(self);
    sheaf_release(self->acceptor.loop_handle.actor);
    sheaf_release(self->acceptor.worker);
    sheaf_release(self->acceptor.tls);
    sheaf_release(self->drained);
}

static sheaf_status start(sheaf_server *server, sheaf_executor *stack,
                          const sheaf_server_options *options) {
    listener *self = server->listener = sheaf_object_create(sizeof *self, destroy_listener);
    if (!self)
        return sheaf_no_memory();
    sheaf_acceptor *acceptor = &self->acceptor;
    *acceptor = (sheaf_acceptor){{.on_open = on_open, .on_close = on_close},
                                 .on_connection_closed = check_drained};
    sheaf_ring_init(&acceptor->connections);
    sheaf_address address;
    SHEAF_TRY(
        sheaf_annotate(sheaf_address_parse(options->address ? options->address : "", &address),
                       "the address to listen on"));
    SHEAF_TRY(sheaf_worker_create(stack, options, &acceptor->worker));
    SHEAF_TRY(sheaf_promise_create(&self->drained));
    sheaf_tls_files files = {options->tls_certificate, options->tls_key, options->tls_authority};
    if (files.certificate || files.key || files.authority)
        SHEAF_TRY(sheaf_tls_for_server(files, &acceptor->tls));
    SHEAF_TRY(sheaf_annotate(open_address(self, options, &address), "cannot listen on %s",
                             options->address));
    server->address = sheaf_label_address(&address);
    return sheaf_event_lane_add(stack->runtime->network, &acceptor->loop_handle);
}

static void destroy_server(void *object) {
    sheaf_server *server = object;
    if (server->listener)
        sheaf_loop_handle_close(&server->listener->acceptor.loop_handle);
    sheaf_release(server->listener);
}

sheaf_status sheaf_server_start(sheaf_executor *stack, const sheaf_server_options *options,
                                sheaf_server **out) {
    sheaf_server_options chosen;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &chosen));
    SHEAF_SCOPED sheaf_server *server = sheaf_object_create(sizeof *server, destroy_server);
    if (!server)
        return sheaf_no_memory();
    SHEAF_TRY(start(server, stack, &chosen));
    *out = SHEAF_TAKE(server);
    return SHEAF_OK;
}

const char *sheaf_server_address(const sheaf_server *server) {
    return server->address.text;
}
