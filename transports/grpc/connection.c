/* Drives an HTTP/2 session over a socket, with keep-alive.
 *
 * Keep-alive looks only at silence. The network lane answers a ping however busy the other lanes
 * are, so a slow process is never taken for a dead one. It counts timer ticks and not elapsed time,
 * so a process that was itself suspended does not blame the other end when it wakes. */
#include "transports/grpc/connection.h"

#include <string.h>

enum {
    WINDOW_BYTES = 16 << 20, /* keeps a gigabit link full over 100 ms */
    BATCH_BYTES = 128 << 10, /* of one read or write */
    BATCHES_PER_TURN = 16,   /* after which the other connections have theirs */
    MOST_QUEUED_FRAMES = 16 * SHEAF_MAX_STREAMS,
    TICKS_PER_KEEPALIVE = 4,
    ACKNOWLEDGE_MILLISECONDS = 250,
    LINGER_MILLISECONDS = 30000,
    LINGER_CHECK_MILLISECONDS = 10
};

static sheaf_status check(ssize_t result) {
    if (result >= 0)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_UNAVAILABLE, "HTTP/2: %s", nghttp2_strerror((int)result));
}

static void ping(sheaf_connection *connection) {
    nghttp2_submit_ping(connection->session, NGHTTP2_FLAG_NONE, NULL);
}

static sheaf_status receive(sheaf_connection *connection) {
    uint8_t bytes[BATCH_BYTES];
    size_t size = 1;
    for (int i = 0; size && i < BATCHES_PER_TURN; i++) {
        SHEAF_TRY(sheaf_socket_read(&connection->socket, bytes, sizeof bytes, &size));
        SHEAF_TRY(check(nghttp2_session_mem_recv(connection->session, bytes, size)));
        if (size && connection->is_established)
            connection->silent_ticks = 0;
    }
    return SHEAF_OK;
}

/* On a slow link a sender's pings queue behind its data, so the receiver sends a sign of life
 * unasked. */
static void acknowledge(sheaf_connection *connection) {
    uint64_t now = uv_now(connection->poll.loop);
    if (now - connection->last_write < ACKNOWLEDGE_MILLISECONDS || connection->silent_ticks ||
        !nghttp2_session_get_effective_recv_data_length(connection->session))
        return;
    connection->last_write = now;
    nghttp2_submit_window_update(
        connection->session, NGHTTP2_FLAG_NONE, 0,
        nghttp2_session_get_effective_recv_data_length(connection->session));
}

static sheaf_status gather_frames(sheaf_connection *connection) {
    connection->outgoing.count = connection->written = 0;
    while (connection->outgoing.count < BATCH_BYTES) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(connection->session, &frame);
        if (size <= 0)
            return check(size);
        SHEAF_TRY(SHEAF_RESERVE(&connection->outgoing, (size_t)size));
        memcpy(connection->outgoing.items + connection->outgoing.count, frame, (size_t)size);
        connection->outgoing.count += (size_t)size;
    }
    return SHEAF_OK;
}

static size_t unwritten(const sheaf_connection *connection) {
    return connection->outgoing.count - connection->written;
}

static sheaf_status transmit(sheaf_connection *connection) {
    for (size_t total = 0, size; total < (size_t)BATCHES_PER_TURN * BATCH_BYTES; total += size) {
        if (!unwritten(connection))
            SHEAF_TRY(gather_frames(connection));
        if (!unwritten(connection))
            return SHEAF_OK;
        SHEAF_TRY(sheaf_socket_write(&connection->socket,
                                     connection->outgoing.items + connection->written,
                                     unwritten(connection), &size));
        if (!size)
            return SHEAF_OK;
        connection->written += size;
        connection->last_write = uv_now(connection->poll.loop);
    }
    connection->socket.is_full = true; /* to come back for the rest */
    return SHEAF_OK;
}

/* Takes the error of a write. If the other end said why it left, that is the better cause. */
static sheaf_status best_error(sheaf_connection *connection, sheaf_status error) {
    sheaf_status read_error = receive(connection);
    bool explains = sheaf_status_code(read_error) == SHEAF_FAILED;
    sheaf_release(explains ? error : read_error);
    return explains ? read_error : error;
}

static void on_ready(uv_poll_t *poll, int failure, int events);

static void on_lingered(uv_timer_t *keepalive) {
    sheaf_connection_flush(keepalive->data);
}

/* A closed socket answers whatever arrives with a reset, which would destroy the last replies. */
static sheaf_status linger(sheaf_connection *connection) {
    if (!connection->methods->is_server || sheaf_socket_is_delivered(&connection->socket) ||
        uv_now(connection->poll.loop) - connection->last_write > LINGER_MILLISECONDS)
        return sheaf_fail(SHEAF_UNAVAILABLE, "the HTTP/2 session has ended");
    uv_timer_start(&connection->keepalive, on_lingered, LINGER_CHECK_MILLISECONDS,
                   LINGER_CHECK_MILLISECONDS);
    return SHEAF_OK;
}

/* nghttp2 bounds the answers that it queues to pings and settings, but not its resets. */
static sheaf_status check_backlog(const sheaf_connection *connection) {
    if (!connection->methods->is_server ||
        nghttp2_session_get_outbound_queue_size(connection->session) <= MOST_QUEUED_FRAMES)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "it leaves more than the limit of %d frames unread",
                      MOST_QUEUED_FRAMES);
}

static sheaf_status watch(sheaf_connection *connection) {
    SHEAF_TRY(check_backlog(connection));
    if (!unwritten(connection) && !nghttp2_session_want_read(connection->session) &&
        !nghttp2_session_want_write(connection->session))
        SHEAF_TRY(linger(connection));
    int events = UV_READABLE | (connection->socket.is_full ? UV_WRITABLE : 0);
    if (events != connection->events)
        uv_poll_start(&connection->poll, connection->events = events, on_ready);
    return SHEAF_OK;
}

void sheaf_connection_flush(sheaf_connection *connection) {
    SHEAF_ASSERT(sheaf_is_on_loop(connection->poll.loop));
    if (!connection->session)
        return;
    sheaf_status status = transmit(connection);
    status = status ? best_error(connection, status) : watch(connection);
    if (status)
        sheaf_connection_close(connection, status);
}

static void on_ready(uv_poll_t *poll, int failure, int events) {
    (void)events;
    sheaf_connection *connection = poll->data;
    connection->socket.is_full = false;
    sheaf_status status = receive(connection);
    if (status || failure) {
        sheaf_connection_close(connection, status ? status : sheaf_socket_error(ECONNRESET));
        return;
    }
    acknowledge(connection);
    sheaf_connection_flush(connection);
}

static void on_keepalive_tick(uv_timer_t *keepalive) {
    sheaf_connection *connection = keepalive->data;
    if (++connection->silent_ticks > TICKS_PER_KEEPALIVE) {
        double seconds = (double)(uv_timer_get_repeat(keepalive) * TICKS_PER_KEEPALIVE) / 1000;
        sheaf_connection_close(connection,
                               sheaf_fail(SHEAF_UNAVAILABLE, "no answer for %g s", seconds));
    } else if (connection->silent_ticks == 2 && connection->is_established) {
        ping(connection);
        sheaf_connection_flush(connection);
    }
}

static sheaf_status open_session(sheaf_connection *connection) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, SHEAF_MAX_STREAMS},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, SHEAF_MAX_HEADER_BYTES},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
    };
    bool is_server = connection->methods->is_server;
    nghttp2_session_callbacks *callbacks;
    SHEAF_TRY(check(nghttp2_session_callbacks_new(&callbacks)));
    connection->methods->add_callbacks(callbacks);
    int result = (is_server ? nghttp2_session_server_new : nghttp2_session_client_new)(
        &connection->session, callbacks, connection);
    nghttp2_session_callbacks_del(callbacks);
    SHEAF_TRY(check(result));
    /* The first setting is only a client's to send. */
    SHEAF_TRY(
        check(nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings + is_server,
                                      SHEAF_COUNT(settings) - is_server)));
    return check(nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0,
                                                       WINDOW_BYTES));
}

static sheaf_status acquire(sheaf_connection *connection, const sheaf_connection_setup *setup) {
    if (setup->tls && !(connection->socket.tls = sheaf_tls_begin(setup->tls, setup->descriptor)))
        return sheaf_no_memory();
    SHEAF_TRY(open_session(connection));
    int failure = uv_poll_init(setup->loop, &connection->poll, setup->descriptor);
    return failure ? sheaf_socket_error(-failure) : SHEAF_OK;
}

static void release_resources(sheaf_connection *connection) {
    nghttp2_session_del(connection->session);
    connection->session = NULL;
    sheaf_socket_close(&connection->socket);
    sheaf_free(connection->outgoing.items);
}

sheaf_status sheaf_connection_open(sheaf_connection *connection,
                                   const sheaf_connection_setup *setup) {
    SHEAF_ASSERT(sheaf_is_on_loop(setup->loop));
    connection->methods = setup->methods;
    connection->socket.descriptor = setup->descriptor;
    sheaf_status status = acquire(connection, setup);
    if (status) {
        release_resources(connection);
        return status;
    }
    uint64_t interval = (setup->keepalive_milliseconds - 1) / TICKS_PER_KEEPALIVE + 1;
    uv_timer_init(setup->loop, &connection->keepalive);
    uv_timer_start(&connection->keepalive, on_keepalive_tick, interval, interval);
    uv_poll_start(&connection->poll, connection->events = UV_READABLE | UV_WRITABLE, on_ready);
    connection->poll.data = sheaf_retain(connection);
    connection->keepalive.data = sheaf_retain(connection);
    sheaf_ring_append(setup->list, &connection->link);
    return SHEAF_OK;
}

void sheaf_connection_close(sheaf_connection *connection, sheaf_status cause) {
    SHEAF_ASSERT(sheaf_is_on_loop(connection->poll.loop));
    if (connection->session) {
        sheaf_uv_close(&connection->poll);
        sheaf_uv_close(&connection->keepalive);
        release_resources(connection);
        sheaf_ring_leave(&connection->link);
        connection->methods->on_close(connection, cause);
    }
    sheaf_release(cause);
}
