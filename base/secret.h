/* Random numbers that nobody can predict without their key: ChaCha20 (RFC 8439), with the first
 * word of its nonce as the upper half of a 64-bit counter. */
#ifndef SHEAF_BASE_SECRET_H
#define SHEAF_BASE_SECRET_H

#include "base/status.h"

enum {
    SHEAF_KEY_SIZE = 32,
    SHEAF_SECRET_DRAWS = 32 /* in four blocks, which are made side by side */
};

typedef struct sheaf_secret_stream {
    uint32_t key[SHEAF_KEY_SIZE / 4];
    uint64_t nonce, block; /* the next to be made */
    size_t left;
    uint64_t draws[SHEAF_SECRET_DRAWS];
} sheaf_secret_stream;

void sheaf_secret_open(sheaf_secret_stream *stream, const uint8_t *key, uint64_t nonce,
                       uint64_t block);
void sheaf_secret_refill(sheaf_secret_stream *stream);

/* The next eight bytes of the key stream, in little-endian order. */
static inline uint64_t sheaf_secret_draw(sheaf_secret_stream *stream) {
    if (!stream->left)
        sheaf_secret_refill(stream);
    return stream->draws[SHEAF_SECRET_DRAWS - stream->left--];
}

/* In [0, 1). */
static inline double sheaf_secret_uniform(sheaf_secret_stream *stream) {
    return (double)(int64_t)(sheaf_secret_draw(stream) >> 11) * 0x1p-53;
}

/* A new key of SHEAF_KEY_SIZE bytes from the operating system. */
SHEAF_MUST_USE sheaf_status sheaf_secret_key(uint8_t *out);

#endif
