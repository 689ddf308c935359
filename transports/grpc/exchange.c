#include "transports/grpc/exchange.h"

#include "transports/grpc/framing.h"

/* An object, which its stream holds. */
typedef struct exchange {
    sheaf_rpc rpc;
    sheaf_inbound *inbound;
    sheaf_ring link;
    int32_t stream; /* 0 once it has closed */

    size_t header_bytes;
    bool is_post, is_grpc, has_size;
    uint64_t size, timeout;
    sheaf_inflow inflow;

    bool is_answered, is_last_reply;
    sheaf_future *outcome; /* holds the reply */
    sheaf_listener listener;
    sheaf_outflow outflow;
} exchange;

static void destroy_exchange(void *object) {
    exchange *self = object;
    sheaf_rpc_clear(&self->rpc);
    sheaf_release(self->inbound);
    sheaf_release(self->inflow.charged);
    sheaf_release(self->outcome);
}

static nghttp2_session *session_of(const exchange *self) {
    return self->inbound->connection.session;
}

static void reset(const exchange *self, uint32_t code) {
    nghttp2_submit_rst_stream(session_of(self), NGHTTP2_FLAG_NONE, self->stream, code);
}

/* Takes `error`. The whole response is one block of trailers. */
static void refuse(exchange *self, sheaf_status error) {
    sheaf_header_value code =
        sheaf_header_number(self->rpc.code ? self->rpc.code : sheaf_grpc_code_of(error->code));
    sheaf_header_value message = sheaf_header_escape(error->message);
    nghttp2_nv headers[] = {
        sheaf_header(":status", self->is_grpc ? "200" : "415"),
        sheaf_header("content-type", "application/grpc"),
        sheaf_header("grpc-accept-encoding", "identity"),
        sheaf_header("grpc-status", code.text),
        sheaf_header("grpc-message", message.text),
    };
    self->is_answered = true;
    sheaf_release(self->inflow.charged);
    self->inflow.charged = NULL;
    if (nghttp2_submit_response(session_of(self), self->stream, headers, SHEAF_COUNT(headers),
                                NULL))
        reset(self, NGHTTP2_INTERNAL_ERROR);
    sheaf_release(error);
}

static ssize_t give_reply(nghttp2_session *session, int32_t stream, uint8_t *bytes, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *unused) {
    (void)unused;
    exchange *self = source->ptr;
    if (sheaf_outflow_is_done(&self->outflow)) {
        if (!self->inbound->is_draining)
            return NGHTTP2_ERR_DEFERRED;
        self->outflow = (sheaf_outflow){.message = self->rpc.method->last_reply};
        self->is_last_reply = true;
    }
    size_t size = sheaf_outflow_give(&self->outflow, bytes, room);
    if (!self->is_last_reply || !sheaf_outflow_is_done(&self->outflow))
        return (ssize_t)size;
    *flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    nghttp2_nv trailer = sheaf_header("grpc-status", "0");
    return nghttp2_submit_trailer(session, stream, &trailer, 1)
               ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
               : (ssize_t)size;
}

static void answer(exchange *self, const sheaf_bytes *reply) {
    sheaf_header_value size = sheaf_header_number(reply->size);
    nghttp2_nv headers[] = {
        sheaf_header(":status", "200"),
        sheaf_header("content-type", "application/grpc"),
        sheaf_header(SHEAF_SIZE_HEADER, size.text),
    };
    self->is_answered = true;
    self->is_last_reply = !self->rpc.method->last_reply;
    self->outflow = (sheaf_outflow){.is_chunked = self->inflow.is_chunked, .message = reply};
    nghttp2_data_provider body = {{.ptr = self}, give_reply};
    if (nghttp2_submit_response(session_of(self), self->stream, headers,
                                SHEAF_COUNT(headers) - !self->inflow.is_chunked, &body))
        reset(self, NGHTTP2_INTERNAL_ERROR);
}

static void respond(sheaf_message *message) {
    exchange *self = SHEAF_CONTAINER(message, exchange, listener);
    sheaf_inbound *inbound = self->inbound;
    const sheaf_future *outcome = self->outcome;
    if (sheaf_loop_handle_is_in(inbound->server)) {
        inbound->unanswered--;
        if (self->stream && outcome->error)
            refuse(self, sheaf_retain(outcome->error));
        else if (self->stream)
            answer(self, outcome->result);
        sheaf_connection_flush(&inbound->connection);
    }
    sheaf_release(self);
}

static sheaf_status dispatch(exchange *self) {
    sheaf_inbound *inbound = self->inbound;
    if (inbound->unanswered >= (size_t)2 * SHEAF_MAX_STREAMS)
        return sheaf_fail(SHEAF_BUSY,
                          "%zu requests of this connection are in progress; wait for their replies",
                          inbound->unanswered);
    SHEAF_TRY(sheaf_inflow_finish(&self->inflow, &self->rpc.request));
    if (self->rpc.method->serve)
        SHEAF_TRY(sheaf_worker_context(
            inbound->caller_session->caller->worker,
            (sheaf_context_options){.timeout_milliseconds = self->timeout}, &self->rpc.context));
    self->rpc.caller_session = sheaf_retain(inbound->caller_session);
    self->outcome = sheaf_rpc_start(&self->rpc);
    self->listener = (sheaf_listener){{.deliver = respond}, inbound->server->actor};
    inbound->unanswered++;
    sheaf_retain(self);
    sheaf_future_listen(self->outcome, &self->listener);
    return SHEAF_OK;
}

static sheaf_status check_headers(exchange *self) {
    if (!self->is_post || !self->is_grpc)
        return sheaf_fail(SHEAF_INVALID, "this is a gRPC server: POST application/grpc to it");
    if (!self->rpc.method) {
        self->rpc.code = SHEAF_GRPC_UNIMPLEMENTED;
        return sheaf_fail(SHEAF_INVALID,
                          "there is no such method; this server has " SHEAF_WORKER_SERVICE
                          ", " SHEAF_GROUP_SERVICE " and gRPC's health service");
    }
    const sheaf_worker *worker = self->inbound->caller_session->caller->worker;
    self->inflow = (sheaf_inflow){!self->rpc.method->serve, worker->options.max_message_bytes,
                                  .account = worker->account};
    if (!self->inflow.is_chunked)
        return SHEAF_OK;
    return self->has_size
               ? sheaf_inflow_announce(&self->inflow, self->size)
               : sheaf_fail(SHEAF_INVALID, "the header " SHEAF_SIZE_HEADER " is missing");
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *state) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    exchange *self = sheaf_object_create(sizeof *self, destroy_exchange);
    if (!self)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    self->inbound = sheaf_retain(state);
    self->stream = frame->hd.stream_id;
    sheaf_ring_append(&self->inbound->exchanges, &self->link);
    return nghttp2_session_set_stream_user_data(session, self->stream, self);
}

static bool names_grpc(const uint8_t *type, size_t size) {
    return sheaf_header_is(type, size, "application/grpc") ||
           sheaf_header_is(type, size, "application/grpc+proto");
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t size, uint8_t flags,
                     void *unused) {
    (void)flags, (void)unused;
    exchange *self = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!self || (self->header_bytes += name_size + size) > SHEAF_MAX_HEADER_BYTES)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    bool is_sound = true;
    if (sheaf_header_is(name, name_size, ":path"))
        self->rpc.method = sheaf_rpc_method_at(value, size);
    else if (sheaf_header_is(name, name_size, ":method"))
        self->is_post = sheaf_header_is(value, size, "POST");
    else if (sheaf_header_is(name, name_size, "content-type"))
        self->is_grpc = names_grpc(value, size);
    else if (sheaf_header_is(name, name_size, "grpc-timeout"))
        is_sound = sheaf_header_read_timeout(value, size, &self->timeout);
    else if (sheaf_header_is(name, name_size, SHEAF_SIZE_HEADER))
        is_sound = self->has_size = sheaf_header_read_number(value, size, &self->size);
    return is_sound ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t size, void *unused) {
    (void)flags, (void)unused;
    exchange *self = nghttp2_session_get_stream_user_data(session, stream);
    if (!self || self->is_answered)
        return 0;
    sheaf_status status = sheaf_inflow_take(&self->inflow, bytes, size);
    if (self->inflow.is_compressed)
        self->rpc.code = SHEAF_GRPC_UNIMPLEMENTED;
    if (status)
        refuse(self, status);
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *connection) {
    ((sheaf_connection *)connection)->is_established = true;
    exchange *self = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!self || self->is_answered)
        return 0;
    bool opens = frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    sheaf_status status = opens ? check_headers(self) : SHEAF_OK;
    if (!status && ends_stream(frame))
        status = dispatch(self);
    if (status)
        refuse(self, status);
    return 0;
}

static void note_breach(sheaf_inbound *inbound, const nghttp2_goaway *frame) {
    if (frame->error_code && !inbound->breach)
        inbound->breach =
            sheaf_fail(SHEAF_FAILED, "HTTP/2: %s%s%.*s", nghttp2_http2_strerror(frame->error_code),
                       frame->opaque_data_len ? ": " : "", (int)frame->opaque_data_len,
                       frame->opaque_data_len ? (const char *)frame->opaque_data : "");
}

/* A refusal may come long before the end of a request, and then the rest need not be sent. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *inbound) {
    if (frame->hd.type == NGHTTP2_GOAWAY)
        note_breach(inbound, &frame->goaway);
    exchange *self = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (self && ends_stream(frame) &&
        !nghttp2_session_get_stream_remote_close(session, self->stream))
        reset(self, NGHTTP2_NO_ERROR);
    return 0;
}

static void abandon(exchange *self) {
    sheaf_context_cancel(self->rpc.context);
    sheaf_ring_leave(&self->link);
    self->stream = 0;
    sheaf_release(self);
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *unused) {
    (void)code, (void)unused;
    exchange *self = nghttp2_session_get_stream_user_data(session, stream);
    if (self)
        abandon(self);
    return 0;
}

void sheaf_exchange_add_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}

void sheaf_exchanges_conclude(sheaf_inbound *inbound) {
    for (sheaf_ring *link = inbound->exchanges.next; link != &inbound->exchanges; link = link->next)
        nghttp2_session_resume_data(inbound->connection.session,
                                    SHEAF_CONTAINER(link, exchange, link)->stream);
}

void sheaf_exchanges_abandon(sheaf_inbound *inbound) {
    while (!sheaf_ring_is_alone(&inbound->exchanges))
        abandon(SHEAF_CONTAINER(inbound->exchanges.next, exchange, link));
}
