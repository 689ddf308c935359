/* Reads and writes gRPC's length-prefixed messages, whole or in chunks. */
#include "transports/grpc/framing.h"

#include <inttypes.h>
#include <string.h>

#include "base/least.h"

enum {
    GRPC_PREFIX_BYTES = 5,
    CHUNK_DATA_TAG = 1 << 3 | 2,
    FIRST_CAPACITY = 128 << 10,
    GROWTH = 8
};

static sheaf_prefix prefix_for(size_t content, bool is_chunked) {
    sheaf_prefix prefix = {.size = GRPC_PREFIX_BYTES};
    if (is_chunked) {
        prefix.bytes[prefix.size++] = CHUNK_DATA_TAG;
        size_t rest = content;
        for (; rest >= 0x80; rest >>= 7)
            prefix.bytes[prefix.size++] = (uint8_t)(rest | 0x80);
        prefix.bytes[prefix.size++] = (uint8_t)rest;
    }
    size_t length = content + prefix.size - GRPC_PREFIX_BYTES;
    for (int i = 1; i < GRPC_PREFIX_BYTES; i++)
        prefix.bytes[i] = (uint8_t)(length >> 8 * (GRPC_PREFIX_BYTES - 1 - i));
    return prefix;
}

static sheaf_status malformed(const char *how) {
    return sheaf_fail(SHEAF_INVALID, "malformed gRPC body: %s", how);
}

sheaf_status sheaf_body_reader_announce(sheaf_body_reader *reader, uint64_t size) {
    if (reader->is_announced)
        return malformed("it has more than one message");
    if (size > reader->limit)
        return sheaf_fail(SHEAF_OVER_BUDGET,
                          "a message of %" PRIu64
                          " bytes is above the limit of %zu bytes; send less at once, or raise the "
                          "worker's --max-message-bytes",
                          size, reader->limit);
    reader->is_announced = true;
    reader->size = (size_t)size;
    return SHEAF_OK;
}

static bool is_complete(const sheaf_prefix *prefix, bool is_chunked) {
    if (!is_chunked)
        return prefix->size == GRPC_PREFIX_BYTES;
    return prefix->size == sizeof prefix->bytes ||
           (prefix->size > GRPC_PREFIX_BYTES + 1 && prefix->bytes[prefix->size - 1] < 0x80);
}

static sheaf_status read_prefix(sheaf_body_reader *reader) {
    sheaf_prefix found = reader->prefix;
    reader->prefix.size = 0;
    reader->is_compressed = found.bytes[0];
    if (reader->is_compressed)
        return malformed("the message is compressed, and only `identity` is accepted");
    size_t length = 0;
    for (int i = 1; i < GRPC_PREFIX_BYTES; i++)
        length = length << 8 | found.bytes[i];
    if (!reader->is_chunked)
        return sheaf_body_reader_announce(reader, reader->pending = length);
    reader->pending = length - (found.size - GRPC_PREFIX_BYTES);
    if (!reader->is_announced || reader->pending > reader->size - reader->received)
        return malformed("its chunks hold more than the size that was announced");
    sheaf_prefix expected = prefix_for(reader->pending, true);
    return memcmp(found.bytes, expected.bytes, found.size) ? malformed("a chunk is not a Chunk")
                                                           : SHEAF_OK;
}

/* The buffer grows with the bytes received, so announcing a size alone takes little memory. In all,
 * growing copies a seventh of the message. */
static sheaf_status make_room(sheaf_body_reader *reader, size_t wanted) {
    if (reader->charged && wanted <= reader->charged->bytes.size)
        return SHEAF_OK;
    size_t capacity = reader->size;
    while (capacity > FIRST_CAPACITY && capacity / GROWTH >= wanted)
        capacity /= GROWTH;
    sheaf_charged_buffer *larger;
    SHEAF_TRY(sheaf_charged_buffer_create(reader->account, capacity, &larger));
    if (reader->charged)
        memcpy(larger->bytes.data, reader->charged->bytes.data, reader->received);
    sheaf_release(reader->charged);
    reader->charged = larger;
    return SHEAF_OK;
}

sheaf_status sheaf_body_reader_feed(sheaf_body_reader *reader, const uint8_t *bytes, size_t size) {
    for (const uint8_t *end = bytes + size; bytes < end;) {
        if (!reader->pending) {
            reader->prefix.bytes[reader->prefix.size++] = *bytes++;
            if (is_complete(&reader->prefix, reader->is_chunked))
                SHEAF_TRY(read_prefix(reader));
            continue;
        }
        size_t count = least(reader->pending, (size_t)(end - bytes));
        SHEAF_TRY(make_room(reader, reader->received + count));
        memcpy(reader->charged->bytes.data + reader->received, bytes, count);
        reader->received += count;
        reader->pending -= count;
        bytes += count;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_body_reader_finish(sheaf_body_reader *reader, sheaf_bytes **out) {
    if (!reader->is_announced || reader->prefix.size || reader->received < reader->size)
        return malformed("it ends before its message does");
    SHEAF_TRY(make_room(reader, reader->size));
    *out = &reader->charged->bytes;
    reader->charged = NULL;
    return SHEAF_OK;
}

bool sheaf_body_writer_is_done(const sheaf_body_writer *writer) {
    return writer->has_begun && !writer->prefix.size && writer->sent == writer->message->size;
}

static size_t give_some(sheaf_body_writer *writer, uint8_t *bytes, size_t room) {
    sheaf_prefix *prefix = &writer->prefix;
    if (!prefix->size && !writer->pending) {
        size_t rest = writer->message->size - writer->sent;
        writer->pending = writer->is_chunked ? least(rest, SHEAF_CHUNK_BYTES) : rest;
        writer->has_begun = true;
        *prefix = prefix_for(writer->pending, writer->is_chunked);
    }
    size_t count = least(prefix->size ? prefix->size : writer->pending, room);
    if (prefix->size) {
        memcpy(bytes, prefix->bytes, count);
        memmove(prefix->bytes, prefix->bytes + count, prefix->size -= count);
        return count;
    }
    memcpy(bytes, writer->message->data + writer->sent, count);
    writer->sent += count;
    writer->pending -= count;
    return count;
}

size_t sheaf_body_writer_next(sheaf_body_writer *writer, uint8_t *bytes, size_t room) {
    size_t given = 0;
    while (given < room && !sheaf_body_writer_is_done(writer))
        given += give_some(writer, bytes + given, room - given);
    return given;
}
