#include "request.h"

#include <string.h>
#include <strings.h>

/* The parser hands over each text in as many pieces as the network cut it into. */
static int append(request *self, char *text, size_t *size, size_t capacity, const char *piece,
                  size_t piece_size, enum http_status overflow) {
    if (piece_size >= capacity - *size) {
        self->refusal = overflow;
        return -1;
    }
    memcpy(text + *size, piece, piece_size);
    *size += piece_size;
    return 0;
}

static int on_url(http_parser *parser, const char *piece, size_t size) {
    request *self = parser->data;
    return append(self, self->url, &self->url_size, sizeof self->url, piece, size,
                  HTTP_STATUS_URI_TOO_LONG);
}

static int on_header_field(http_parser *parser, const char *piece, size_t size) {
    request *self = parser->data;
    if (self->in_value)
        self->field_size = 0;
    self->in_value = false;
    if (self->field_size + size < sizeof self->field)
        memcpy(self->field + self->field_size, piece, size);
    self->field_size += size;
    return 0;
}

static int on_header_value(http_parser *parser, const char *piece, size_t size) {
    request *self = parser->data;
    self->in_value = true;
    if (self->field_size != strlen("authorization") ||
        strcasecmp(self->field, "authorization") != 0)
        return 0;
    return append(self, self->authorization, &self->authorization_size, sizeof self->authorization,
                  piece, size, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE);
}

static int on_body(http_parser *parser, const char *piece, size_t size) {
    request *self = parser->data;
    return append(self, self->body, &self->body_size, sizeof self->body, piece, size,
                  HTTP_STATUS_PAYLOAD_TOO_LARGE);
}

/* Pausing leaves the next request's bytes unread until this one has its answer. */
static int on_message_complete(http_parser *parser) {
    request *self = parser->data;
    self->keep_alive = http_should_keep_alive(parser) && !parser->upgrade;
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings settings = {
    .on_url = on_url,
    .on_header_field = on_header_field,
    .on_header_value = on_header_value,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void request_reset(request *self) {
    *self = (request){.parser.data = self};
    http_parser_init(&self->parser, HTTP_REQUEST);
}

size_t request_feed(request *self, const char *bytes, size_t size) {
    size_t taken = http_parser_execute(&self->parser, &settings, bytes, size);
    enum http_errno error = HTTP_PARSER_ERRNO(&self->parser);
    self->complete = error != HPE_OK;
    if (error == HPE_HEADER_OVERFLOW) /* the parser's own bound, 80 KiB */
        self->refusal = HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
    else if (self->complete && error != HPE_PAUSED && !self->refusal)
        self->refusal = HTTP_STATUS_BAD_REQUEST;
    return taken;
}
