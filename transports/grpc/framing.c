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

sheaf_status sheaf_inflow_announce(sheaf_inflow *inflow, uint64_t size) {
    if (inflow->is_announced)
        return malformed("it has more than one message");
    if (size > inflow->limit)
        return sheaf_fail(SHEAF_OVER_BUDGET,
                          "a message of %" PRIu64
                          " bytes is above the limit of %zu bytes; send less at once, or raise the "
                          "worker's --max-message-bytes",
                          size, inflow->limit);
    inflow->is_announced = true;
    inflow->size = (size_t)size;
    return SHEAF_OK;
}

static bool is_complete(const sheaf_prefix *prefix, bool is_chunked) {
    if (!is_chunked)
        return prefix->size == GRPC_PREFIX_BYTES;
    return prefix->size == sizeof prefix->bytes ||
           (prefix->size > GRPC_PREFIX_BYTES + 1 && prefix->bytes[prefix->size - 1] < 0x80);
}

static sheaf_status read_prefix(sheaf_inflow *inflow) {
    sheaf_prefix found = inflow->prefix;
    inflow->prefix.size = 0;
    inflow->is_compressed = found.bytes[0];
    if (inflow->is_compressed)
        return malformed("the message is compressed, and only `identity` is accepted");
    size_t length = 0;
    for (int i = 1; i < GRPC_PREFIX_BYTES; i++)
        length = length << 8 | found.bytes[i];
    if (!inflow->is_chunked)
        return sheaf_inflow_announce(inflow, inflow->pending = length);
    inflow->pending = length - (found.size - GRPC_PREFIX_BYTES);
    if (!inflow->is_announced || inflow->pending > inflow->size - inflow->received)
        return malformed("its chunks hold more than the size that was announced");
    sheaf_prefix expected = prefix_for(inflow->pending, true);
    return memcmp(found.bytes, expected.bytes, found.size) ? malformed("a chunk is not a Chunk")
                                                           : SHEAF_OK;
}

/* An announcement alone remote references little memory, and growing copies a seventh of the
 * message. */
static sheaf_status make_room(sheaf_inflow *inflow, size_t wanted) {
    if (inflow->charged && wanted <= inflow->charged->bytes.size)
        return SHEAF_OK;
    size_t capacity = inflow->size;
    while (capacity > FIRST_CAPACITY && capacity / GROWTH >= wanted)
        capacity /= GROWTH;
    sheaf_charged_buffer *larger;
    SHEAF_TRY(sheaf_charged_buffer_create(inflow->account, capacity, &larger));
    if (inflow->charged)
        memcpy(larger->bytes.data, inflow->charged->bytes.data, inflow->received);
    sheaf_release(inflow->charged);
    inflow->charged = larger;
    return SHEAF_OK;
}

sheaf_status sheaf_inflow_take(sheaf_inflow *inflow, const uint8_t *bytes, size_t size) {
    for (const uint8_t *end = bytes + size; bytes < end;) {
        if (!inflow->pending) {
            inflow->prefix.bytes[inflow->prefix.size++] = *bytes++;
            if (is_complete(&inflow->prefix, inflow->is_chunked))
                SHEAF_TRY(read_prefix(inflow));
            continue;
        }
        size_t count = least(inflow->pending, (size_t)(end - bytes));
        SHEAF_TRY(make_room(inflow, inflow->received + count));
        memcpy(inflow->charged->bytes.data + inflow->received, bytes, count);
        inflow->received += count;
        inflow->pending -= count;
        bytes += count;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_inflow_finish(sheaf_inflow *inflow, sheaf_bytes **out) {
    if (!inflow->is_announced || inflow->prefix.size || inflow->received < inflow->size)
        return malformed("it ends before its message does");
    SHEAF_TRY(make_room(inflow, inflow->size));
    *out = &inflow->charged->bytes;
    inflow->charged = NULL;
    return SHEAF_OK;
}

bool sheaf_outflow_is_done(const sheaf_outflow *outflow) {
    return outflow->has_begun && !outflow->prefix.size && outflow->sent == outflow->message->size;
}

static size_t give_some(sheaf_outflow *outflow, uint8_t *bytes, size_t room) {
    sheaf_prefix *prefix = &outflow->prefix;
    if (!prefix->size && !outflow->pending) {
        size_t rest = outflow->message->size - outflow->sent;
        outflow->pending = outflow->is_chunked ? least(rest, SHEAF_CHUNK_BYTES) : rest;
        outflow->has_begun = true;
        *prefix = prefix_for(outflow->pending, outflow->is_chunked);
    }
    size_t count = least(prefix->size ? prefix->size : outflow->pending, room);
    if (prefix->size) {
        memcpy(bytes, prefix->bytes, count);
        memmove(prefix->bytes, prefix->bytes + count, prefix->size -= count);
        return count;
    }
    memcpy(bytes, outflow->message->data + outflow->sent, count);
    outflow->sent += count;
    outflow->pending -= count;
    return count;
}

size_t sheaf_outflow_give(sheaf_outflow *outflow, uint8_t *bytes, size_t room) {
    size_t given = 0;
    while (given < room && !sheaf_outflow_is_done(outflow))
        given += give_some(outflow, bytes + given, room - given);
    return given;
}
