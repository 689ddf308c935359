#include "transports/grpc/inbound.h"

#include <unistd.h>

#include "executors/runtime/runtime.h"
#include "transports/grpc/exchange.h"

typedef struct server_connection {
    sheaf_inbound inbound;
    sheaf_acceptor *acceptor;
    sheaf_address_label label;
} server_connection;

static void destroy_server_connection(void *object) {
    server_connection *self = object;
    sheaf_release(self->inbound.caller_session);
    sheaf_release(self->inbound.breach);
    sheaf_release(self->acceptor);
}

static void on_close(sheaf_connection *connection, sheaf_status cause) {
    server_connection *self = (server_connection *)connection;
    sheaf_acceptor *acceptor = self->acceptor;
    const sheaf_runtime *runtime = acceptor->worker->stack->runtime;
    cause = self->inbound.breach ? self->inbound.breach : cause;
    /* One that connects and leaves, as a load balancer's probe does, is no news. */
    if (cause->code == SHEAF_FAILED)
        sheaf_log(runtime, SHEAF_LOG_WARNING, "refused %s: %s", self->label.text, cause->message);
    else if (connection->is_established)
        sheaf_log(runtime, SHEAF_LOG_INFO, "%s has left: %s", self->label.text, cause->message);
    sheaf_exchanges_abandon(&self->inbound);
    sheaf_caller_dismiss(self->inbound.caller_session->caller);
    acceptor->count--;
    acceptor->on_vacancy(acceptor);
}

sheaf_status sheaf_inbound_open(sheaf_acceptor *acceptor, int descriptor,
                                const sheaf_address *caller) {
    static const sheaf_connection_class methods = {true, sheaf_exchange_add_callbacks, on_close};
    server_connection *self = sheaf_object_create(sizeof *self, destroy_server_connection);
    sheaf_status status =
        self ? sheaf_caller_session_create(acceptor->worker, &self->inbound.caller_session)
             : sheaf_no_memory();
    if (status) {
        close(descriptor);
        sheaf_release(self);
        return status;
    }
    self->acceptor = sheaf_retain(acceptor);
    self->label = sheaf_label_address(caller);
    self->inbound.server = &acceptor->loop_handle;
    sheaf_ring_init(&self->inbound.exchanges);
    sheaf_connection_setup setup = {
        &methods,      sheaf_loop_handle_loop(&acceptor->loop_handle),   descriptor,
        acceptor->tls, acceptor->worker->options.keepalive_milliseconds, &acceptor->connections};
    status = sheaf_connection_open(&self->inbound.connection, &setup);
    acceptor->count += !status;
    sheaf_release(self);
    return status;
}

void sheaf_inbound_drain(sheaf_connection *connection) {
    sheaf_inbound *inbound = (sheaf_inbound *)connection;
    nghttp2_session *session = connection->session;
    if (!connection->is_established ||
        nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(session), NGHTTP2_NO_ERROR,
                              NULL, 0)) {
        sheaf_connection_close(connection, sheaf_fail(SHEAF_CANCELLED, "the server is draining"));
        return;
    }
    inbound->is_draining = true;
    sheaf_exchanges_conclude(inbound);
    sheaf_connection_flush(connection);
}
