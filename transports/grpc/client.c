/* Calls are pure, so a request whose connection is lost can simply go again on the next. Only one
 * reply ever reaches its caller. */
#include "transports/grpc/client.h"

#include <errno.h>

#include "executors/runtime/runtime.h"
#include "transports/grpc/outbound.h"

enum {
    TICK_MILLISECONDS = 20, /* while there is no connection */
    FIRST_BACKOFF_MILLISECONDS = 20,
    LAST_BACKOFF_MILLISECONDS = 1000,
    MAX_ATTEMPTS = 4 /* a request may be what kills its worker */
};

/* An object that belongs to the network's lane. */
typedef struct client {
    sheaf_connector connector;
    sheaf_runtime *runtime;
    sheaf_client_options options;
    sheaf_address_label label;

    sheaf_ring connections; /* one that is going away still has replies to bring */
    sheaf_connection *current;
    bool is_up, has_been_up;
    sheaf_ring waiting;

    uv_timer_t tick;
    uint64_t first_deadline, next_attempt, backoff;
    sheaf_endpoints endpoints;
    size_t untried; /* of those */
    sheaf_status cause;
    sheaf_future *lookup; /* in progress; or NULL */
    sheaf_listener listener;
} client;

/* What the executor holds. Letting go of it sends the client away. */
typedef struct client_link {
    sheaf_link link;
    client *client;
} client_link;

static uint64_t now(const client *self) {
    return uv_now(self->tick.loop);
}

static sheaf_grpc_query *first_waiting(const client *self) {
    return sheaf_ring_is_alone(&self->waiting)
               ? NULL
               : SHEAF_CONTAINER(self->waiting.next, sheaf_grpc_query, link);
}

static void fail_waiting(client *self, sheaf_status error) {
    for (sheaf_grpc_query *query; (query = first_waiting(self));)
        sheaf_grpc_query_settle(query, self->label.text, sheaf_retain(error), NULL);
}

static void on_tick(uv_timer_t *tick);

static void start_ticking(client *self) {
    if (!self->connector.loop_handle.has_departed)
        uv_timer_start(&self->tick, on_tick, 0, TICK_MILLISECONDS);
}

/* A certificate that is refused from the start will not improve with waiting. */
static void on_lost(sheaf_connector *connector, sheaf_status cause) {
    client *self = (client *)connector;
    if (self->is_up)
        sheaf_log(self->runtime, SHEAF_LOG_INFO, "%s: %s", self->label.text, cause->message);
    if (!self->has_been_up && cause->code == SHEAF_FAILED)
        fail_waiting(self, cause);
    sheaf_release(self->cause);
    self->cause = sheaf_retain(cause);
    self->current = NULL;
    self->is_up = false;
    if (!self->untried) {
        /* Callers that lost their worker together should not all come back together. */
        self->next_attempt = now(self) + self->backoff / 2 + uv_hrtime() % (self->backoff / 2);
        self->backoff = 2 * self->backoff < LAST_BACKOFF_MILLISECONDS ? 2 * self->backoff
                                                                      : LAST_BACKOFF_MILLISECONDS;
    }
    start_ticking(self);
}

static void on_established(sheaf_connector *connector) {
    client *self = (client *)connector;
    self->is_up = self->has_been_up = true;
    self->backoff = FIRST_BACKOFF_MILLISECONDS;
    self->untried = 0;
    uv_timer_stop(&self->tick);
    for (sheaf_grpc_query *query; (query = first_waiting(self));) {
        sheaf_ring_leave(&query->link);
        sheaf_outbound_submit(self->current, query);
    }
}

static void dial(client *self) {
    int descriptor =
        sheaf_endpoint_connect(&self->endpoints.items[self->endpoints.count - self->untried--]);
    sheaf_connection_setup setup = {.loop = self->tick.loop,
                                    .descriptor = descriptor,
                                    .tls = self->options.tls,
                                    .keepalive_milliseconds = self->options.keepalive_milliseconds,
                                    .list = &self->connections};
    sheaf_status status = descriptor < 0
                              ? sheaf_socket_error(errno)
                              : sheaf_outbound_open(&self->connector, setup, &self->current);
    if (status)
        on_lost(&self->connector, status);
    sheaf_release(status);
}

/* A call carries its arguments, which may be a job's rows. */
static sheaf_status check_endpoints(const client *self) {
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
    client *self = state;
    SHEAF_TRY_ASYNC(sheaf_address_resolve(&self->options.address, &self->endpoints));
    return sheaf_future_of(check_endpoints(self), NULL);
}

static void on_resolved(sheaf_message *message) {
    client *self = SHEAF_CONTAINER(message, client, listener);
    if (sheaf_loop_handle_is_in(&self->connector.loop_handle)) {
        if (self->lookup->error) {
            on_lost(&self->connector, self->lookup->error);
        } else {
            self->untried = self->endpoints.count;
            dial(self);
        }
        sheaf_release(self->lookup);
        self->lookup = NULL;
    }
    sheaf_release(self);
}

/* Afresh for each round of attempts: a worker that comes back may have another address. */
static void look_up(client *self) {
    sheaf_actor *reader;
    sheaf_status status = sheaf_actor_create(self->runtime->io, &reader);
    if (status) {
        sheaf_release(status);
        return;
    }
    self->lookup = sheaf_actor_run(reader, resolve, self);
    self->listener = (sheaf_listener){{.deliver = on_resolved}, self->connector.loop_handle.actor};
    sheaf_retain(self);
    sheaf_future_listen(self->lookup, &self->listener);
    sheaf_release(reader);
}

static sheaf_status no_connection(const client *self, const sheaf_grpc_query *query) {
    const char *cause = self->cause ? self->cause->message : "no answer";
    if (!query->is_patient && self->has_been_up)
        return sheaf_fail(SHEAF_UNAVAILABLE, "%s", cause);
    bool may_want_tls = !self->has_been_up && !self->options.tls && self->cause &&
                        sheaf_socket_was_dropped(self->cause);
    return sheaf_fail(SHEAF_UNAVAILABLE, "no connection within %g s: %s; %s",
                      (double)self->options.connect_milliseconds / 1000, cause,
                      may_want_tls ? "does the worker expect TLS, or is it full?"
                                   : "is `sheaf serve` listening there?");
}

static void on_tick(uv_timer_t *tick) {
    client *self = tick->data;
    for (sheaf_ring *link = self->waiting.next, *next; link != &self->waiting; link = next) {
        next = link->next;
        sheaf_grpc_query *query = SHEAF_CONTAINER(link, sheaf_grpc_query, link);
        if (now(self) >= query->deadline)
            sheaf_grpc_query_settle(query, self->label.text, no_connection(self, query), NULL);
    }
    if (self->current || self->lookup)
        return;
    if (self->untried)
        dial(self);
    else if (now(self) >= self->next_attempt)
        look_up(self);
}

/* Takes `query`. Even one that is not patient waits for the first connection. */
static void send_or_hold(client *self, sheaf_grpc_query *query) {
    if (self->is_up) {
        sheaf_outbound_submit(self->current, query);
        return;
    }
    uint64_t deadline = now(self) + self->options.connect_milliseconds;
    if (!self->first_deadline) {
        self->first_deadline = deadline;
        start_ticking(self);
    }
    query->deadline = query->is_patient ? deadline : self->has_been_up ? 0 : self->first_deadline;
    if (now(self) >= query->deadline)
        sheaf_grpc_query_settle(query, self->label.text, no_connection(self, query), NULL);
    else
        sheaf_ring_append(&self->waiting, &query->link);
}

static void on_unanswered(sheaf_connector *connector, sheaf_grpc_query *query, sheaf_status cause) {
    client *self = (client *)connector;
    if (query->log)
        atomic_store(&query->log->was_cut, true);
    if (connector->loop_handle.has_departed)
        sheaf_grpc_query_settle(query, self->label.text, sheaf_shut_down(), NULL);
    else if (!query->is_patient || query->sends_once)
        sheaf_grpc_query_settle(query, self->label.text,
                                sheaf_recode(sheaf_retain(cause), SHEAF_UNAVAILABLE), NULL);
    else if (query->attempts < MAX_ATTEMPTS)
        send_or_hold(self, query);
    else
        sheaf_grpc_query_settle(
            query, self->label.text,
            sheaf_fail(SHEAF_UNAVAILABLE,
                       "%s, at each of %d attempts; see the worker's log, for this "
                       "call may be what ends it",
                       cause->message, MAX_ATTEMPTS),
            NULL);
}

static sheaf_future *take_query(void *state, void *unused) {
    (void)unused;
    sheaf_grpc_query *query = state;
    client *self = (client *)query->connector;
    if (self->connector.loop_handle.has_departed)
        return sheaf_future_failed(sheaf_shut_down());
    uv_update_time(self->tick.loop);
    send_or_hold(self, sheaf_retain(query));
    if (self->is_up)
        sheaf_connection_flush(self->current);
    return sheaf_promise_future(query->promise);
}

static void destroy_query(void *object) {
    sheaf_grpc_query *query = object;
    sheaf_release(query->connector);
    sheaf_release(query->request);
    sheaf_release(query->promise);
    sheaf_release(query->log);
}

static sheaf_future *ask(sheaf_link *link, const sheaf_bytes *request,
                         const sheaf_context *context) {
    client *self = ((client_link *)link)->client;
    sheaf_grpc_query *query = sheaf_object_create(sizeof *query, destroy_query);
    if (!query)
        return sheaf_future_failed(sheaf_no_memory());
    *query = (sheaf_grpc_query){sheaf_retain(self), sheaf_retain(request),
                                .is_patient = context && !context->dispensable};
    if (context) {
        query->sends_once = context->privacy.sends_once;
        query->log = sheaf_retain(context->privacy.log);
    }
    sheaf_ring_init(&query->link);
    sheaf_status status = sheaf_promise_create(&query->promise);
    sheaf_future *reply =
        status ? sheaf_future_failed(status)
               : sheaf_actor_run(self->connector.loop_handle.actor, take_query, query);
    sheaf_release(query);
    return reply;
}

static void arrive(sheaf_loop_handle *loop_handle) {
    client *self = (client *)loop_handle;
    uv_timer_init(sheaf_loop_handle_loop(loop_handle), &self->tick);
    self->tick.data = sheaf_retain(self);
}

static void depart(sheaf_loop_handle *loop_handle) {
    client *self = (client *)loop_handle;
    self->is_up = false;
    while (!sheaf_ring_is_alone(&self->connections))
        sheaf_connection_close(SHEAF_CONTAINER(self->connections.next, sheaf_connection, link),
                               sheaf_shut_down());
    fail_waiting(self, sheaf_shut_down());
    sheaf_close_handle(&self->tick);
}

static void destroy_client(void *object) {
    client *self = object;
    sheaf_release(self->connector.loop_handle.actor);
    sheaf_release(self->runtime);
    sheaf_release(self->options.tls);
    sheaf_release(self->cause);
    sheaf_release(self->lookup);
}

static void destroy_link(void *object) {
    client *self = ((client_link *)object)->client;
    if (self)
        sheaf_loop_handle_dismiss(&self->connector.loop_handle);
    sheaf_release(self);
}

static sheaf_status start(client_link *handle, sheaf_runtime *runtime,
                          const sheaf_client_options *options) {
    client *self = handle->client = sheaf_object_create(sizeof *self, destroy_client);
    if (!self)
        return sheaf_no_memory();
    self->connector = (sheaf_connector){{.arrive = arrive, .depart = depart},
                                        self->label.text,
                                        on_established,
                                        on_lost,
                                        on_unanswered};
    self->runtime = sheaf_retain(runtime);
    self->options = *options;
    sheaf_retain(options->tls);
    self->label = sheaf_label_address(&options->address);
    self->backoff = FIRST_BACKOFF_MILLISECONDS;
    sheaf_ring_init(&self->connections);
    sheaf_ring_init(&self->waiting);
    handle->link = (sheaf_link){.name = self->label.text, .ask = ask};
    return sheaf_network_lane_admit(runtime->network, &self->connector.loop_handle);
}

sheaf_status sheaf_client_create(sheaf_runtime *runtime, const sheaf_client_options *options,
                                 sheaf_link **out) {
    client_link *handle = sheaf_object_create(sizeof *handle, destroy_link);
    sheaf_status status = handle ? start(handle, runtime, options) : sheaf_no_memory();
    if (status)
        sheaf_release(handle);
    else
        *out = &handle->link;
    return status;
}
