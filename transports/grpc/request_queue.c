/* Holds requests until there is a connection, and resends those whose connection is lost. Calls are
 * pure, so that is safe, and only one reply ever reaches the caller. */
#include "transports/grpc/request_queue.h"

#include "executors/runtime/runtime.h"

enum {
    EXPIRY_CHECK_MILLISECONDS = 20,
    MAX_ATTEMPTS = 4 /* bounded, since a request may be what kills its worker */
};

/* What the executor holds. Releasing it stops the queue. */
typedef struct queue_link {
    sheaf_link link;
    sheaf_request_queue *queue;
} queue_link;

static uint64_t now(const sheaf_request_queue *queue) {
    return uv_now(queue->expiry.loop);
}

static sheaf_grpc_query *first_waiting(const sheaf_request_queue *queue) {
    return sheaf_ring_is_alone(&queue->waiting)
               ? NULL
               : SHEAF_CONTAINER(queue->waiting.next, sheaf_grpc_query, link);
}

static void fail_waiting(sheaf_request_queue *queue, sheaf_status error) {
    for (sheaf_grpc_query *query; (query = first_waiting(queue));)
        sheaf_grpc_query_settle(query, sheaf_retain(error), NULL);
}

static sheaf_status no_connection(const sheaf_request_queue *queue, const sheaf_grpc_query *query) {
    const char *cause = queue->cause ? queue->cause->message : "no answer";
    if (!query->waits_for_reconnect && queue->has_been_up)
        return sheaf_fail(SHEAF_UNAVAILABLE, "%s", cause);
    return sheaf_fail(SHEAF_UNAVAILABLE, "no connection within %g s: %s; %s",
                      (double)queue->connect_milliseconds / 1000, cause,
                      queue->connector->advice(queue));
}

static void expire_waiting(uv_timer_t *expiry) {
    sheaf_request_queue *queue = expiry->data;
    for (sheaf_ring *link = queue->waiting.next, *next; link != &queue->waiting; link = next) {
        next = link->next;
        sheaf_grpc_query *query = SHEAF_CONTAINER(link, sheaf_grpc_query, link);
        if (now(queue) >= query->deadline)
            sheaf_grpc_query_settle(query, no_connection(queue, query), NULL);
    }
    if (!first_waiting(queue))
        uv_timer_stop(expiry);
}

/* Takes `query`. Even one that would not wait for a reconnection waits for the first connection. */
static void send_or_hold(sheaf_request_queue *queue, sheaf_grpc_query *query) {
    SHEAF_ASSERT(sheaf_is_on_loop(queue->expiry.loop));
    if (queue->is_up) {
        sheaf_client_connection_submit(queue->current, query);
        return;
    }
    uint64_t deadline = now(queue) + queue->connect_milliseconds;
    if (!queue->first_deadline) {
        queue->first_deadline = deadline;
        queue->connector->start(queue);
    }
    query->deadline = query->waits_for_reconnect ? deadline
                      : queue->has_been_up       ? 0
                                                 : queue->first_deadline;
    if (now(queue) >= query->deadline) {
        sheaf_grpc_query_settle(query, no_connection(queue, query), NULL);
        return;
    }
    if (!first_waiting(queue))
        uv_timer_start(&queue->expiry, expire_waiting, EXPIRY_CHECK_MILLISECONDS,
                       EXPIRY_CHECK_MILLISECONDS);
    sheaf_ring_append(&queue->waiting, &query->link);
}

void sheaf_request_queue_retry(sheaf_grpc_query *query, sheaf_status cause) {
    sheaf_request_queue *queue = query->queue;
    if (query->log)
        atomic_store(&query->log->was_cut, true);
    if (queue->loop_handle.is_closed)
        sheaf_grpc_query_settle(query, sheaf_shut_down(), NULL);
    else if (!query->waits_for_reconnect || query->sends_once)
        sheaf_grpc_query_settle(query, sheaf_recode(sheaf_retain(cause), SHEAF_UNAVAILABLE), NULL);
    else if (query->attempts < MAX_ATTEMPTS)
        send_or_hold(queue, query);
    else
        sheaf_grpc_query_settle(
            query,
            sheaf_fail(SHEAF_UNAVAILABLE,
                       "%s, at each of %d attempts; see the worker's log, for this "
                       "call may be what ends it",
                       cause->message, MAX_ATTEMPTS),
            NULL);
}

/* SHEAF_FAILED before any connection, as for a refused certificate, will not improve with waiting.
 */
void sheaf_request_queue_lost(sheaf_request_queue *queue, sheaf_status cause) {
    if (queue->is_up)
        sheaf_log(queue->runtime, SHEAF_LOG_INFO, "%s: %s", queue->name, cause->message);
    if (!queue->has_been_up && cause->code == SHEAF_FAILED)
        fail_waiting(queue, cause);
    sheaf_release(queue->cause);
    queue->cause = sheaf_retain(cause);
    queue->current = NULL;
    queue->is_up = false;
    if (!queue->loop_handle.is_closed)
        queue->connector->on_lost(queue);
}

void sheaf_request_queue_established(sheaf_request_queue *queue) {
    queue->is_up = queue->has_been_up = true;
    queue->connector->on_established(queue);
    for (sheaf_grpc_query *query; (query = first_waiting(queue));) {
        sheaf_ring_leave(&query->link);
        sheaf_client_connection_submit(queue->current, query);
    }
}

static sheaf_future *take_query(void *state, void *unused) {
    (void)unused;
    sheaf_grpc_query *query = state;
    sheaf_request_queue *queue = query->queue;
    if (queue->loop_handle.is_closed)
        return sheaf_future_failed(sheaf_shut_down());
    uv_update_time(queue->expiry.loop);
    send_or_hold(queue, sheaf_retain(query));
    if (queue->is_up)
        sheaf_connection_flush(queue->current);
    return sheaf_promise_future(query->promise);
}

static void destroy_query(void *object) {
    sheaf_grpc_query *query = object;
    sheaf_release(query->queue);
    sheaf_release(query->request);
    sheaf_release(query->promise);
    sheaf_release(query->log);
}

static sheaf_future *ask(sheaf_link *link, const sheaf_bytes *request,
                         const sheaf_context *context) {
    sheaf_request_queue *queue = ((queue_link *)link)->queue;
    SHEAF_SCOPED sheaf_grpc_query *query = sheaf_object_create(sizeof *query, destroy_query);
    if (!query)
        return sheaf_future_failed(sheaf_no_memory());
    *query = (sheaf_grpc_query){sheaf_retain(queue), sheaf_retain(request),
                                .waits_for_reconnect = context && !context->dispensable};
    if (context) {
        query->sends_once = context->privacy.sends_once;
        query->log = sheaf_retain(context->privacy.log);
    }
    sheaf_ring_init(&query->link);
    SHEAF_TRY_ASYNC(sheaf_promise_create(&query->promise));
    return sheaf_actor_run(queue->loop_handle.actor, take_query, query);
}

static void on_open(sheaf_loop_handle *loop_handle) {
    sheaf_request_queue *queue = (sheaf_request_queue *)loop_handle;
    uv_timer_init(sheaf_loop_handle_loop(loop_handle), &queue->expiry);
    queue->expiry.data = sheaf_retain(queue);
}

static void on_close(sheaf_loop_handle *loop_handle) {
    sheaf_request_queue *queue = (sheaf_request_queue *)loop_handle;
    queue->is_up = false;
    while (!sheaf_ring_is_alone(&queue->connections))
        sheaf_connection_close(SHEAF_CONTAINER(queue->connections.next, sheaf_connection, link),
                               sheaf_shut_down());
    fail_waiting(queue, sheaf_shut_down());
    sheaf_uv_close(&queue->expiry);
    queue->connector->stop(queue);
}

static void destroy_link(void *object) {
    sheaf_request_queue *queue = ((queue_link *)object)->queue;
    sheaf_loop_handle_close(&queue->loop_handle);
    sheaf_release(queue);
}

sheaf_status sheaf_request_queue_open(sheaf_request_queue *queue, sheaf_runtime *runtime,
                                      sheaf_link **out) {
    queue->loop_handle = (sheaf_loop_handle){.on_open = on_open, .on_close = on_close};
    queue->runtime = sheaf_retain(runtime);
    sheaf_ring_init(&queue->connections);
    sheaf_ring_init(&queue->waiting);
    SHEAF_SCOPED queue_link *handle = sheaf_object_create(sizeof *handle, destroy_link);
    if (!handle)
        return sheaf_no_memory();
    *handle = (queue_link){{.name = queue->name, .ask = ask}, sheaf_retain(queue)};
    SHEAF_TRY(sheaf_event_lane_add(runtime->network, &queue->loop_handle));
    *out = &SHEAF_TAKE(handle)->link;
    return SHEAF_OK;
}

void sheaf_request_queue_clear(sheaf_request_queue *queue) {
    sheaf_release(queue->loop_handle.actor);
    sheaf_release(queue->runtime);
    sheaf_release(queue->cause);
}
