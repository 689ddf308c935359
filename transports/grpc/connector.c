/* Dials a worker for a request queue, and dials again with backoff whenever the connection is
 * lost. */
#include "transports/grpc/connector.h"

#include <errno.h>

#include "base/least.h"
#include "executors/runtime/runtime.h"
#include "transports/grpc/request_queue.h"

enum {
    TICK_MILLISECONDS = 20, /* while there is no connection */
    FIRST_BACKOFF_MILLISECONDS = 20,
    LAST_BACKOFF_MILLISECONDS = 1000
};

/* An object that belongs to the network lane. */
typedef struct connector {
    sheaf_request_queue queue;
    sheaf_connector_options options;
    sheaf_address_label label;

    uv_timer_t tick;
    uint64_t next_attempt, backoff;
    sheaf_endpoints endpoints;
    size_t untried;       /* of those */
    sheaf_future *lookup; /* in progress; or NULL */
    sheaf_listener listener;
} connector;

static void dial(connector *self) {
    int descriptor =
        sheaf_endpoint_connect(&self->endpoints.items[self->endpoints.count - self->untried--]);
    sheaf_connection_setup setup = {.descriptor = descriptor,
                                    .tls = self->options.tls,
                                    .keepalive_milliseconds = self->options.keepalive_milliseconds};
    sheaf_status status = descriptor < 0 ? sheaf_socket_error(errno)
                                         : sheaf_client_connection_open(&self->queue, setup);
    if (status)
        sheaf_request_queue_lost(&self->queue, status);
    sheaf_release(status);
}

/* A call carries its arguments, which may be a job's rows. */
static sheaf_status check_endpoints(const connector *self) {
    for (size_t i = 0; i < self->endpoints.count && !self->options.tls && !self->options.insecure;
         i++)
        if (!sheaf_endpoint_is_loopback(&self->endpoints.items[i]) &&
            !sheaf_endpoint_is_wildcard(&self->endpoints.items[i]))
            return sheaf_fail(SHEAF_FAILED,
                              "calls and their data would cross the network unencrypted: "
                              "give this `remote` \"tls\", or \"insecure\": true");
    return SHEAF_OK;
}

/* On an I/O thread. The lane leaves the endpoints alone meanwhile. */
static sheaf_future *resolve(void *state, void *unused) {
    (void)unused;
    connector *self = state;
    SHEAF_TRY_ASYNC(sheaf_address_resolve(&self->options.address, &self->endpoints));
    return sheaf_future_of(check_endpoints(self), NULL);
}

static void on_resolved(sheaf_message *message) {
    connector *self = SHEAF_CONTAINER(message, connector, listener);
    if (sheaf_loop_handle_is_usable(&self->queue.loop_handle)) {
        if (self->lookup->error) {
            sheaf_request_queue_lost(&self->queue, self->lookup->error);
        } else {
            self->untried = self->endpoints.count;
            dial(self);
        }
        sheaf_release(self->lookup);
        self->lookup = NULL;
    }
    sheaf_release(self);
}

/* Resolves the name again for each round of attempts, since a worker may return at another
 * address. */
static void look_up(connector *self) {
    sheaf_actor *reader;
    sheaf_status status = sheaf_actor_create(self->queue.runtime->io, &reader);
    if (status) {
        sheaf_release(status);
        return;
    }
    self->lookup = sheaf_actor_run(reader, resolve, self);
    self->listener = (sheaf_listener){{.deliver = on_resolved}, self->queue.loop_handle.actor};
    sheaf_retain(self);
    sheaf_future_listen(self->lookup, &self->listener);
    sheaf_release(reader);
}

static void on_tick(uv_timer_t *tick) {
    connector *self = tick->data;
    if (self->queue.current || self->lookup)
        return;
    if (self->untried)
        dial(self);
    else if (uv_now(tick->loop) >= self->next_attempt)
        look_up(self);
}

static void start(sheaf_request_queue *queue) {
    connector *self = (connector *)queue;
    uv_timer_init(sheaf_loop_handle_loop(&queue->loop_handle), &self->tick);
    self->tick.data = sheaf_retain(self);
    uv_timer_start(&self->tick, on_tick, 0, TICK_MILLISECONDS);
}

static void stop(sheaf_request_queue *queue) {
    connector *self = (connector *)queue;
    if (self->tick.data)
        sheaf_uv_close(&self->tick);
}

static void on_established(sheaf_request_queue *queue) {
    connector *self = (connector *)queue;
    self->backoff = FIRST_BACKOFF_MILLISECONDS;
    self->untried = 0;
    uv_timer_stop(&self->tick);
}

static void on_lost(sheaf_request_queue *queue) {
    connector *self = (connector *)queue;
    if (!self->untried) {
        /* Jitter, so that callers who lost their worker together do not all reconnect together. */
        self->next_attempt =
            uv_now(self->tick.loop) + self->backoff / 2 + uv_hrtime() % (self->backoff / 2);
        self->backoff = least(2 * self->backoff, LAST_BACKOFF_MILLISECONDS);
    }
    uv_timer_start(&self->tick, on_tick, 0, TICK_MILLISECONDS);
}

static const char *advice(const sheaf_request_queue *queue) {
    bool may_want_tls = !queue->has_been_up && !((const connector *)queue)->options.tls &&
                        sheaf_socket_was_dropped(queue->cause);
    return may_want_tls ? "does the worker expect TLS, or is it full?"
                        : "is `sheaf serve` listening there?";
}

static void destroy_connector(void *object) {
    connector *self = object;
    sheaf_request_queue_clear(&self->queue);
    sheaf_release(self->options.tls);
    sheaf_release(self->lookup);
}

sheaf_status sheaf_connector_create(sheaf_runtime *runtime, const sheaf_connector_options *options,
                                    sheaf_link **out) {
    static const sheaf_connector_class methods = {start, stop, on_established, on_lost, advice};
    SHEAF_SCOPED connector *self = sheaf_object_create(sizeof *self, destroy_connector);
    if (!self)
        return sheaf_no_memory();
    *self = (connector){.queue = {.connector = &methods,
                                  .name = self->label.text,
                                  .connect_milliseconds = options->connect_milliseconds},
                        .options = *options,
                        .label = sheaf_label_address(&options->address),
                        .backoff = FIRST_BACKOFF_MILLISECONDS};
    sheaf_retain(options->tls);
    return sheaf_request_queue_open(&self->queue, runtime, out);
}
