#include "transports/grpc/inbound.h"

#include <unistd.h>

#include "executors/runtime/runtime.h"
#include "transports/grpc/exchange.h"

typedef struct guest {
    sheaf_inbound inbound;
    sheaf_reception *reception;
    sheaf_address_label label;
} guest;

static void destroy_guest(void *object) {
    guest *self = object;
    sheaf_release(self->inbound.tenant);
    sheaf_release(self->inbound.breach);
    sheaf_release(self->reception);
}

static void on_close(sheaf_connection *connection, sheaf_status cause) {
    guest *self = (guest *)connection;
    sheaf_reception *reception = self->reception;
    const sheaf_runtime *runtime = reception->worker->stack->runtime;
    cause = self->inbound.breach ? self->inbound.breach : cause;
    /* One that connects and leaves, as a load balancer's probe does, is no news. */
    if (cause->code == SHEAF_FAILED)
        sheaf_log(runtime, SHEAF_LOG_WARNING, "refused %s: %s", self->label.text, cause->message);
    else if (connection->is_established)
        sheaf_log(runtime, SHEAF_LOG_INFO, "%s has left: %s", self->label.text, cause->message);
    sheaf_exchanges_abandon(&self->inbound);
    sheaf_caller_dismiss(self->inbound.tenant->caller);
    reception->count--;
    reception->on_vacancy(reception);
}

sheaf_status sheaf_inbound_open(sheaf_reception *reception, int descriptor,
                                const sheaf_address *caller) {
    static const sheaf_connection_class methods = {true, sheaf_exchange_add_callbacks, on_close};
    guest *self = sheaf_object_create(sizeof *self, destroy_guest);
    sheaf_status status =
        self ? sheaf_tenant_create(reception->worker, &self->inbound.tenant) : sheaf_no_memory();
    if (status) {
        close(descriptor);
        sheaf_release(self);
        return status;
    }
    self->reception = sheaf_retain(reception);
    self->label = sheaf_label_address(caller);
    self->inbound.server = &reception->resident;
    sheaf_ring_init(&self->inbound.exchanges);
    sheaf_connection_setup setup = {
        &methods,       sheaf_resident_loop(&reception->resident),         descriptor,
        reception->tls, reception->worker->options.keepalive_milliseconds, &reception->connections};
    status = sheaf_connection_open(&self->inbound.connection, &setup);
    reception->count += !status;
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
