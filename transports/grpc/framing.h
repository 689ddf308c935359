/* gRPC's messages in the body of an HTTP/2 stream. Bytes in, bytes out.
 *
 * A body holds one message. Between Sheaf's own ends it is `chunked` instead: the message is cut
 * into the `data` of Chunks that any gRPC proxy lets through, and a header has its size. */
#ifndef SHEAF_TRANSPORTS_GRPC_FRAMING_H
#define SHEAF_TRANSPORTS_GRPC_FRAMING_H

#include "transports/service/charged_buffer.h"

#define SHEAF_CHUNK_BYTES (1 << 20)

/* What comes before the content: gRPC's five bytes, and then a Chunk's tag and length. */
typedef struct sheaf_prefix {
    uint8_t bytes[11];
    size_t size;
} sheaf_prefix;

/* Start with the first three fields set, and release `charged` at the end. */
typedef struct sheaf_body_reader {
    bool is_chunked;
    size_t limit;
    sheaf_account *account; /* borrowed; or NULL */

    bool is_announced, is_compressed;
    size_t size, received;
    sheaf_charged_buffer *charged; /* grows with what has really come */
    sheaf_prefix prefix;
    size_t pending; /* bytes of content before the next prefix */
} sheaf_body_reader;

/* The size of a chunked message. Beyond the limit, this and the next give SHEAF_OVER_BUDGET. */
SHEAF_MUST_USE sheaf_status sheaf_body_reader_announce(sheaf_body_reader *reader, uint64_t size);
SHEAF_MUST_USE sheaf_status sheaf_body_reader_feed(sheaf_body_reader *reader, const uint8_t *bytes,
                                                   size_t size);

/* At the end of the body: gives the message, if it is whole. */
SHEAF_MUST_USE sheaf_status sheaf_body_reader_finish(sheaf_body_reader *reader, sheaf_bytes **out);

/* Starts with the first two set. */
typedef struct sheaf_body_writer {
    bool is_chunked;
    const sheaf_bytes *message; /* borrowed */

    bool has_begun;
    size_t sent, pending;
    sheaf_prefix prefix; /* what is left of it */
} sheaf_body_writer;

/* Writes the body's next bytes, and returns how many. */
size_t sheaf_body_writer_next(sheaf_body_writer *writer, uint8_t *bytes, size_t room);
bool sheaf_body_writer_is_done(const sheaf_body_writer *writer);

#endif
