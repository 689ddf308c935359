/* HTTP/2 would interleave the requests' bodies. They go one after another instead, so that each
 * reaches the worker after those whose items it refers to. */
#include "transports/grpc/outbound.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "transports/grpc/headers.h"

typedef struct outbound {
    sheaf_connection connection;
    sheaf_connector *connector;
    sheaf_ring queries, turns;
    bool is_secure, is_lost;
} outbound;

static void end_attempt(sheaf_grpc_query *query) {
    sheaf_ring_leave(&query->link);
    sheaf_release(query->inflow.charged);
    sheaf_release(query->message);
    sheaf_release(query->error);
    *query = (sheaf_grpc_query){query->connector,           query->request,    query->promise,
                                query->is_patient,          query->sends_once, query->log,
                                .attempts = query->attempts};
    sheaf_ring_init(&query->link);
}

void sheaf_grpc_query_settle(sheaf_grpc_query *query, const char *name, sheaf_status status,
                             sheaf_bytes *reply) {
    end_attempt(query);
    sheaf_promise_settle(query->promise, sheaf_annotate(status, "%s", name), reply);
    sheaf_release(query);
}

static sheaf_grpc_query *query_at(nghttp2_session *session, int32_t stream) {
    return nghttp2_session_get_stream_user_data(session, stream);
}

static ssize_t give_request(nghttp2_session *session, int32_t stream, uint8_t *bytes, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *state) {
    (void)session, (void)stream;
    const outbound *self = state;
    sheaf_grpc_query *query = source->ptr;
    if (self->turns.next != &query->turn)
        return NGHTTP2_ERR_DEFERRED;
    size_t size = sheaf_outflow_give(&query->outflow, bytes, room);
    if (sheaf_outflow_is_done(&query->outflow))
        *flags = NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)size;
}

static void end_turn(outbound *self, sheaf_grpc_query *query) {
    sheaf_ring_leave(&query->turn);
    if (!sheaf_ring_is_alone(&self->turns))
        nghttp2_session_resume_data(
            self->connection.session,
            SHEAF_CONTAINER(self->turns.next, sheaf_grpc_query, turn)->stream);
}

void sheaf_outbound_submit(sheaf_connection *connection, sheaf_grpc_query *query) {
    outbound *self = (outbound *)connection;
    sheaf_header_value size = sheaf_header_number(query->request->size);
    nghttp2_nv headers[] = {
        sheaf_header(":method", "POST"),
        sheaf_header(":scheme", self->is_secure ? "https" : "http"),
        sheaf_header(":path", SHEAF_WORKER_PATH),
        sheaf_header(":authority", self->connector->name),
        sheaf_header("content-type", "application/grpc"),
        sheaf_header("te", "trailers"),
        sheaf_header(SHEAF_SIZE_HEADER, size.text),
    };
    query->attempts++;
    if (query->log)
        atomic_store(&query->log->was_sent, true);
    query->outflow = (sheaf_outflow){.is_chunked = true, .message = query->request};
    query->inflow = (sheaf_inflow){.is_chunked = true, .limit = SHEAF_MAX_MESSAGE_BYTES};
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
        note_error(query, sheaf_inflow_announce(&query->inflow, number));
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t size, void *unused) {
    (void)flags, (void)unused;
    sheaf_grpc_query *query = query_at(session, stream);
    if (!query || query->error)
        return 0;
    note_error(query, sheaf_inflow_take(&query->inflow, bytes, size));
    return query->error
               ? nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_CANCEL)
               : 0;
}

static void lose(outbound *self, sheaf_status cause) {
    if (!self->is_lost)
        self->connector->on_lost(self->connector, cause);
    self->is_lost = true;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *state) {
    static const sheaf_constant_error leaving = {
        .error = {.code = SHEAF_UNAVAILABLE, .message = "the worker is shutting down"}};
    (void)session;
    outbound *self = state;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        lose(self, (sheaf_status)&leaving.error);
    if (frame->hd.type != NGHTTP2_SETTINGS || self->connection.is_established)
        return 0;
    self->connection.is_established = true;
    if (!self->is_lost)
        self->connector->on_established(self->connector);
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
    if (query->http_status && query->http_status != 200) /* from 502 on, a proxy's word */
        return sheaf_fail(query->http_status > 501 ? SHEAF_UNAVAILABLE : SHEAF_FAILED,
                          "it answers with the HTTP status %" PRIu64
                          "; is this a worker's address, and does any proxy pass gRPC?",
                          query->http_status);
    SHEAF_TRY(sheaf_retain(query->error));
    if (!query->has_grpc_status)
        return sheaf_fail(SHEAF_UNAVAILABLE, "the request was cut short (%s)",
                          nghttp2_http2_strerror(reset_code));
    return sheaf_recode(sheaf_inflow_finish(&query->inflow, reply), SHEAF_FAILED);
}

static void hand_back(const outbound *self, sheaf_grpc_query *query, sheaf_status cause) {
    end_attempt(query);
    self->connector->on_unanswered(self->connector, query, cause);
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *state) {
    outbound *self = state;
    sheaf_grpc_query *query = query_at(session, stream);
    if (!query)
        return 0;
    end_turn(self, query);
    sheaf_bytes *reply = NULL;
    sheaf_status status = outcome_of(query, code, &reply);
    if (sheaf_status_code(status) == SHEAF_UNAVAILABLE)
        hand_back(self, query, status);
    else
        sheaf_grpc_query_settle(query, self->connector->name, sheaf_retain(status), reply);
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
    outbound *self = (outbound *)connection;
    lose(self, cause);
    while (!sheaf_ring_is_alone(&self->queries))
        hand_back(self, SHEAF_CONTAINER(self->queries.next, sheaf_grpc_query, link), cause);
}

static void destroy_outbound(void *object) {
    sheaf_release(((outbound *)object)->connector);
}

sheaf_status sheaf_outbound_open(sheaf_connector *connector, sheaf_connection_setup setup,
                                 sheaf_connection **out) {
    static const sheaf_connection_class methods = {false, add_callbacks, on_close};
    outbound *self = sheaf_object_create(sizeof *self, destroy_outbound);
    if (!self) {
        close(setup.descriptor);
        return sheaf_no_memory();
    }
    self->connector = sheaf_retain(connector);
    self->is_secure = setup.tls;
    sheaf_ring_init(&self->queries);
    sheaf_ring_init(&self->turns);
    setup.methods = &methods;
    sheaf_status status = sheaf_connection_open(&self->connection, &setup);
    if (!status)
        *out = &self->connection;
    sheaf_release(self);
    return status;
}
