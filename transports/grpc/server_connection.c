/* The server's end of an HTTP/2 connection. Each stream is an "exchange": one RPC, from its headers
 * to its trailers. */
#include "transports/grpc/server_connection.h"

#include <unistd.h>

#include "executors/runtime/runtime.h"
#include "transports/grpc/connection.h"
#include "transports/grpc/framing.h"
#include "transports/grpc/methods.h"

/* An object. */
typedef struct server_connection {
    sheaf_connection connection;
    sheaf_acceptor *acceptor;
    sheaf_address_label label;
    sheaf_caller_session *session;
    sheaf_ring exchanges; /* whose streams are open */
    size_t unanswered;    /* RPCs at work, even if their streams are not */
    bool is_draining;
    sheaf_status protocol_error; /* for which the connection is being closed; or NULL */
} server_connection;

/* An object, which its stream holds. */
typedef struct exchange {
    sheaf_rpc rpc;
    server_connection *owner;
    sheaf_ring link;
    int32_t stream; /* 0 once it has closed */

    size_t header_bytes;
    bool is_post, is_grpc, has_size;
    uint64_t size, timeout;
    sheaf_body_reader reader;

    bool is_answered, is_last_reply;
    sheaf_future *outcome; /* holds the reply */
    sheaf_listener listener;
    sheaf_body_writer writer;
} exchange;

static void destroy_exchange(void *object) {
    exchange *self = object;
    sheaf_rpc_clear(&self->rpc);
    sheaf_release(self->owner);
    sheaf_release(self->reader.charged);
    sheaf_release(self->outcome);
}

static nghttp2_session *session_of(const exchange *self) {
    return self->owner->connection.session;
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
    sheaf_release(self->reader.charged);
    self->reader.charged = NULL;
    if (nghttp2_submit_response(session_of(self), self->stream, headers, SHEAF_COUNT(headers),
                                NULL))
        reset(self, NGHTTP2_INTERNAL_ERROR);
    sheaf_release(error);
}

static ssize_t give_reply(nghttp2_session *session, int32_t stream, uint8_t *bytes, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *unused) {
    (void)unused;
    exchange *self = source->ptr;
    if (sheaf_body_writer_is_done(&self->writer)) {
        if (!self->owner->is_draining)
            return NGHTTP2_ERR_DEFERRED;
        self->writer = (sheaf_body_writer){.message = self->rpc.method->last_reply};
        self->is_last_reply = true;
    }
    size_t size = sheaf_body_writer_next(&self->writer, bytes, room);
    if (!self->is_last_reply || !sheaf_body_writer_is_done(&self->writer))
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
    self->writer = (sheaf_body_writer){.is_chunked = self->reader.is_chunked, .message = reply};
    nghttp2_data_provider body = {{.ptr = self}, give_reply};
    if (nghttp2_submit_response(session_of(self), self->stream, headers,
                                SHEAF_COUNT(headers) - !self->reader.is_chunked, &body))
        reset(self, NGHTTP2_INTERNAL_ERROR);
}

static void respond(sheaf_message *message) {
    exchange *self = SHEAF_CONTAINER(message, exchange, listener);
    server_connection *owner = self->owner;
    const sheaf_future *outcome = self->outcome;
    if (sheaf_loop_handle_is_usable(&owner->acceptor->loop_handle)) {
        owner->unanswered--;
        if (self->stream && outcome->error)
            refuse(self, sheaf_retain(outcome->error));
        else if (self->stream)
            answer(self, outcome->result);
        sheaf_connection_flush(&owner->connection);
    }
    sheaf_release(self);
}

static sheaf_status dispatch(exchange *self) {
    server_connection *owner = self->owner;
    if (owner->unanswered >= (size_t)2 * SHEAF_MAX_STREAMS)
        return sheaf_fail(SHEAF_BUSY,
                          "%zu requests of this connection are in progress; wait for their replies",
                          owner->unanswered);
    SHEAF_TRY(sheaf_body_reader_finish(&self->reader, &self->rpc.request));
    if (self->rpc.method->serve)
        SHEAF_TRY(sheaf_worker_context(
            owner->session->caller->worker,
            (sheaf_context_options){.timeout_milliseconds = self->timeout}, &self->rpc.context));
    self->rpc.session = sheaf_retain(owner->session);
    self->outcome = sheaf_rpc_start(&self->rpc);
    self->listener = (sheaf_listener){{.deliver = respond}, owner->acceptor->loop_handle.actor};
    owner->unanswered++;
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
    const sheaf_worker *worker = self->owner->session->caller->worker;
    self->reader = (sheaf_body_reader){!self->rpc.method->serve, worker->options.max_message_bytes,
                                       .account = worker->account};
    if (!self->reader.is_chunked)
        return SHEAF_OK;
    return self->has_size
               ? sheaf_body_reader_announce(&self->reader, self->size)
               : sheaf_fail(SHEAF_INVALID, "the header " SHEAF_SIZE_HEADER " is missing");
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *state) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    exchange *self = sheaf_object_create(sizeof *self, destroy_exchange);
    if (!self)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    self->owner = sheaf_retain(state);
    self->stream = frame->hd.stream_id;
    sheaf_ring_append(&self->owner->exchanges, &self->link);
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
    bool is_valid = true;
    if (sheaf_header_is(name, name_size, ":path"))
        self->rpc.method = sheaf_rpc_method_at(value, size);
    else if (sheaf_header_is(name, name_size, ":method"))
        self->is_post = sheaf_header_is(value, size, "POST");
    else if (sheaf_header_is(name, name_size, "content-type"))
        self->is_grpc = names_grpc(value, size);
    else if (sheaf_header_is(name, name_size, "grpc-timeout"))
        is_valid = sheaf_header_read_timeout(value, size, &self->timeout);
    else if (sheaf_header_is(name, name_size, SHEAF_SIZE_HEADER))
        is_valid = self->has_size = sheaf_header_read_number(value, size, &self->size);
    return is_valid ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t size, void *unused) {
    (void)flags, (void)unused;
    exchange *self = nghttp2_session_get_stream_user_data(session, stream);
    if (!self || self->is_answered)
        return 0;
    sheaf_status status = sheaf_body_reader_feed(&self->reader, bytes, size);
    if (self->reader.is_compressed)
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

static void note_protocol_error(server_connection *owner, const nghttp2_goaway *frame) {
    if (frame->error_code && !owner->protocol_error)
        owner->protocol_error =
            sheaf_fail(SHEAF_FAILED, "HTTP/2: %s%s%.*s", nghttp2_http2_strerror(frame->error_code),
                       frame->opaque_data_len ? ": " : "", (int)frame->opaque_data_len,
                       frame->opaque_data_len ? (const char *)frame->opaque_data : "");
}

/* A refusal may come long before the end of a request, and then the rest need not be sent. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *owner) {
    if (frame->hd.type == NGHTTP2_GOAWAY)
        note_protocol_error(owner, &frame->goaway);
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

static void add_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}

static void destroy_server_connection(void *object) {
    server_connection *self = object;
    sheaf_release(self->session);
    sheaf_release(self->protocol_error);
    sheaf_release(self->acceptor);
}

static void on_close(sheaf_connection *connection, sheaf_status cause) {
    server_connection *self = (server_connection *)connection;
    sheaf_acceptor *acceptor = self->acceptor;
    const sheaf_runtime *runtime = acceptor->worker->stack->runtime;
    cause = self->protocol_error ? self->protocol_error : cause;
    /* A peer that only connects and leaves, as a load balancer's probe does, is not logged. */
    if (cause->code == SHEAF_FAILED)
        sheaf_log(runtime, SHEAF_LOG_WARNING, "refused %s: %s", self->label.text, cause->message);
    else if (connection->is_established)
        sheaf_log(runtime, SHEAF_LOG_INFO, "%s has left: %s", self->label.text, cause->message);
    while (!sheaf_ring_is_alone(&self->exchanges))
        abandon(SHEAF_CONTAINER(self->exchanges.next, exchange, link));
    sheaf_caller_disconnect(self->session->caller);
    acceptor->count--;
    acceptor->on_connection_closed(acceptor);
}

sheaf_status sheaf_server_connection_open(sheaf_acceptor *acceptor, int descriptor,
                                          const sheaf_address *caller) {
    static const sheaf_connection_class methods = {true, add_callbacks, on_close};
    SHEAF_SCOPED server_connection *self =
        sheaf_object_create(sizeof *self, destroy_server_connection);
    sheaf_status status =
        self ? sheaf_caller_session_create(acceptor->worker, &self->session) : sheaf_no_memory();
    if (status) {
        close(descriptor);
        return status;
    }
    self->acceptor = sheaf_retain(acceptor);
    self->label = sheaf_label_address(caller);

    sheaf_ring_init(&self->exchanges);
    sheaf_connection_setup setup = {.methods = &methods,
                                    .loop = sheaf_loop_handle_loop(&acceptor->loop_handle),
                                    .descriptor = descriptor,
                                    .tls = acceptor->tls,
                                    .keepalive_milliseconds =
                                        acceptor->worker->options.keepalive_milliseconds,
                                    .list = &acceptor->connections};
    SHEAF_TRY(sheaf_connection_open(&self->connection, &setup));
    acceptor->count++;
    return SHEAF_OK;
}

void sheaf_server_connection_drain(sheaf_connection *connection) {
    server_connection *owner = (server_connection *)connection;
    nghttp2_session *session = connection->session;
    if (!connection->is_established ||
        nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(session), NGHTTP2_NO_ERROR,
                              NULL, 0)) {
        sheaf_connection_close(connection, sheaf_fail(SHEAF_CANCELLED, "the server is draining"));
        return;
    }
    owner->is_draining = true;
    /* Streams that stay open, such as a health watch, now get their last reply. */
    for (sheaf_ring *link = owner->exchanges.next; link != &owner->exchanges; link = link->next)
        nghttp2_session_resume_data(session, SHEAF_CONTAINER(link, exchange, link)->stream);
    sheaf_connection_flush(connection);
}
