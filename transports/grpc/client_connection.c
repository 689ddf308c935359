/* The caller's end of an HTTP/2 connection: a stream for each request. HTTP/2 would interleave
 * their bodies. They go one after another instead, so each reaches the worker after those whose
 * items it refers to. */
#include "transports/grpc/request_queue.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "transports/grpc/headers.h"

typedef struct client_connection {
    sheaf_connection connection;
    sheaf_request_queue *queue;
    sheaf_ring queries, turns;
    bool is_secure, is_lost;
} client_connection;

static void end_attempt(sheaf_grpc_query *query) {
    sheaf_ring_leave(&query->link);
    sheaf_release(query->reader.charged);
    sheaf_release(query->message);
    sheaf_release(query->error);
    *query = (sheaf_grpc_query){.queue = query->queue,
                                .request = query->request,
                                .promise = query->promise,
                                .waits_for_reconnect = query->waits_for_reconnect,
                                .sends_once = query->sends_once,
                                .log = query->log,
                                .attempts = query->attempts};
    sheaf_ring_init(&query->link);
}

void sheaf_grpc_query_settle(sheaf_grpc_query *query, sheaf_status status, sheaf_bytes *reply) {
    end_attempt(query);
    sheaf_promise_settle(query->promise, sheaf_annotate(status, "%s", query->queue->name), reply);
    sheaf_release(query);
}

static sheaf_grpc_query *query_at(nghttp2_session *session, int32_t stream) {
    return nghttp2_session_get_stream_user_data(session, stream);
}

static ssize_t give_request(nghttp2_session *session, int32_t stream, uint8_t *bytes, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *state) {
    (void)session, (void)stream;
    const client_connection *self = state;
    sheaf_grpc_query *query = source->ptr;
    if (self->turns.next != &query->turn)
        return NGHTTP2_ERR_DEFERRED;
    size_t size = sheaf_body_writer_next(&query->writer, bytes, room);
    if (sheaf_body_writer_is_done(&query->writer))
        *flags = NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)size;
}

static void end_turn(client_connection *self, sheaf_grpc_query *query) {
    sheaf_ring_leave(&query->turn);
    if (!sheaf_ring_is_alone(&self->turns))
        nghttp2_session_resume_data(
            self->connection.session,
            SHEAF_CONTAINER(self->turns.next, sheaf_grpc_query, turn)->stream);
}

void sheaf_client_connection_submit(sheaf_connection *connection, sheaf_grpc_query *query) {
    client_connection *self = (client_connection *)connection;
    sheaf_header_value size = sheaf_header_number(query->request->size);
    nghttp2_nv headers[] = {
        sheaf_header(":method", "POST"),
        sheaf_header(":scheme", self->is_secure ? "https" : "http"),
        sheaf_header(":path", SHEAF_WORKER_PATH),
        sheaf_header(":authority", self->queue->name),
        sheaf_header("content-type", "application/grpc"),
        sheaf_header("te", "trailers"),
        sheaf_header(SHEAF_SIZE_HEADER, size.text),
    };
    query->attempts++;
    if (query->log)
        atomic_store(&query->log->was_sent, true);
    query->writer = (sheaf_body_writer){.is_chunked = true, .message = query->request};
    query->reader = (sheaf_body_reader){.is_chunked = true, .limit = SHEAF_MAX_MESSAGE_BYTES};
    nghttp2_data_provider body = {{.ptr = query}, give_request};
    query->stream = nghttp2_submit_request(connection->session, NULL, headers, SHEAF_COUNT(headers),
                                           &body, query);
    if (query->stream < 0) {
        /* Out of memory, or of stream numbers. The session then ends, and a new one takes over. */
        nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR);
        query->stream = 0;
    }
    sheaf_ring_append(&self->queries, &query->link);
    sheaf_ring_append(&self->turns, &query->turn);
}

static void note_error(sheaf_grpc_query *query, sheaf_status error) {
    if (query->error)
        sheaf_release(error);
    else
        query->error = sheaf_recode(error, SHEAF_FAILED);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t size, uint8_t flags,
                     void *unused) {
    (void)flags, (void)unused;
    sheaf_grpc_query *query = query_at(session, frame->hd.stream_id);
    uint64_t number;
    bool is_number = sheaf_header_read_number(value, size, &number);
    if (!query)
        return 0;
    if (sheaf_header_is(name, name_size, ":status")) {
        query->http_status = number;
    } else if (sheaf_header_is(name, name_size, "grpc-status")) {
        query->has_grpc_status = is_number;
        query->grpc_status = number;
    } else if (sheaf_header_is(name, name_size, "grpc-message") && !query->message) {
        sheaf_header_value message = sheaf_header_unescape(value, size);
        query->message = sheaf_text_copy(message.text, strlen(message.text));
    } else if (sheaf_header_is(name, name_size, SHEAF_SIZE_HEADER) && is_number) {
        note_error(query, sheaf_body_reader_announce(&query->reader, number));
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t size, void *unused) {
    (void)flags, (void)unused;
    sheaf_grpc_query *query = query_at(session, stream);
    if (!query || query->error)
        return 0;
    note_error(query, sheaf_body_reader_feed(&query->reader, bytes, size));
    return query->error
               ? nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_CANCEL)
               : 0;
}

static void lose(client_connection *self, sheaf_status cause) {
    if (!self->is_lost)
        sheaf_request_queue_lost(self->queue, cause);
    self->is_lost = true;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *state) {
    static const sheaf_constant_error leaving = {
        .error = {.code = SHEAF_UNAVAILABLE, .message = "the worker is shutting down"}};
    (void)session;
    client_connection *self = state;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        lose(self, (sheaf_status)&leaving.error);
    if (frame->hd.type != NGHTTP2_SETTINGS || self->connection.is_established)
        return 0;
    self->connection.is_established = true;
    if (!self->is_lost)
        sheaf_request_queue_established(self->queue);
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *state) {
    sheaf_grpc_query *query = query_at(session, frame->hd.stream_id);
    if (query && frame->hd.type == NGHTTP2_DATA && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        end_turn(state, query);
    return 0;
}

static sheaf_status outcome_of(sheaf_grpc_query *query, uint32_t reset_code, sheaf_bytes **reply) {
    if (query->has_grpc_status && query->grpc_status == SHEAF_GRPC_UNIMPLEMENTED)
        return sheaf_fail(SHEAF_FAILED,
                          "it is a gRPC server, but not a Sheaf worker: `remote` cannot call "
                          "TensorFlow Federated's workers, so run `sheaf serve` there");
    if (query->has_grpc_status && query->grpc_status == SHEAF_GRPC_CANCELLED)
        return sheaf_fail(SHEAF_UNAVAILABLE, "the worker has stopped");
    if (query->has_grpc_status && query->grpc_status)
        return sheaf_fail(sheaf_code_of_grpc(query->grpc_status), "%s",
                          query->message ? query->message : "the request failed");
    if (query->http_status && query->http_status != 200) /* from 502 on, it comes from a proxy */
        return sheaf_fail(query->http_status > 501 ? SHEAF_UNAVAILABLE : SHEAF_FAILED,
                          "it answers with the HTTP status %" PRIu64
                          "; is this a worker's address, and does any proxy pass gRPC?",
                          query->http_status);
    SHEAF_TRY(sheaf_retain(query->error));
    if (!query->has_grpc_status)
        return sheaf_fail(SHEAF_UNAVAILABLE, "the request was cut short (%s)",
                          nghttp2_http2_strerror(reset_code));
    return sheaf_recode(sheaf_body_reader_finish(&query->reader, reply), SHEAF_FAILED);
}

static void hand_back(sheaf_grpc_query *query, sheaf_status cause) {
    end_attempt(query);
    sheaf_request_queue_retry(query, cause);
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *state) {
    client_connection *self = state;
    sheaf_grpc_query *query = query_at(session, stream);
    if (!query)
        return 0;
    end_turn(self, query);
    sheaf_bytes *reply = NULL;
    sheaf_status status = outcome_of(query, code, &reply);
    if (sheaf_status_code(status) == SHEAF_UNAVAILABLE)
        hand_back(query, status);
    else
        sheaf_grpc_query_settle(query, sheaf_retain(status), reply);
    sheaf_release(status);
    return 0;
}

static void add_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}

static void on_close(sheaf_connection *connection, sheaf_status cause) {
    client_connection *self = (client_connection *)connection;
    lose(self, cause);
    while (!sheaf_ring_is_alone(&self->queries))
        hand_back(SHEAF_CONTAINER(self->queries.next, sheaf_grpc_query, link), cause);
}

static void destroy_connection(void *object) {
    sheaf_release(((client_connection *)object)->queue);
}

sheaf_status sheaf_client_connection_open(sheaf_request_queue *queue,
                                          sheaf_connection_setup setup) {
    static const sheaf_connection_class methods = {false, add_callbacks, on_close};
    SHEAF_SCOPED client_connection *self = sheaf_object_create(sizeof *self, destroy_connection);
    if (!self) {
        close(setup.descriptor);
        return sheaf_no_memory();
    }
    self->queue = sheaf_retain(queue);
    self->is_secure = setup.tls;
    sheaf_ring_init(&self->queries);
    sheaf_ring_init(&self->turns);
    setup.methods = &methods;
    setup.loop = sheaf_loop_handle_loop(&queue->loop_handle);
    setup.list = &queue->connections;
    SHEAF_TRY(sheaf_connection_open(&self->connection, &setup));
    queue->current = &self->connection;
    return SHEAF_OK;
}
