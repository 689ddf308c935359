/* The ChaCha20 block function, on as many consecutive blocks as a vector has lanes. The file that
 * includes this first defines `words`, a vector of uint32_t. */
#ifndef SHEAF_BASE_CHACHA_H
#define SHEAF_BASE_CHACHA_H

#include "base/secret.h"

enum {
    CHACHA_WORDS = 16,
    CHACHA_BLOCKS = sizeof(words) / sizeof(uint32_t),
    CHACHA_DOUBLE_ROUNDS = 10
};

static inline __attribute__((always_inline)) words chacha_rotated(words x, int bits) {
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__clang__)
    /* AVX2 has no rotation, but moves whole bytes in one instruction. */
    typedef uint8_t octets __attribute__((vector_size(sizeof(words))));
    if (bits % 8 == 0) {
        words order = {0};
#pragma GCC unroll 16
        for (uint32_t i = 0; i < CHACHA_BLOCKS; i++)
            order[i] = (bits == 8 ? 0x02010003 : 0x01000302) + i * 0x04040404;
        return (words)__builtin_shuffle((octets)x, (octets)order);
    }
#endif
    return x << bits | x >> (32 - bits);
}

static inline __attribute__((always_inline)) void chacha_quarter_round(words *x, int a, int b,
                                                                       int c, int d) {
    x[a] += x[b];
    x[d] = chacha_rotated(x[d] ^ x[a], 16);
    x[c] += x[d];
    x[b] = chacha_rotated(x[b] ^ x[c], 12);
    x[a] += x[b];
    x[d] = chacha_rotated(x[d] ^ x[a], 8);
    x[c] += x[d];
    x[b] = chacha_rotated(x[b] ^ x[c], 7);
}

static inline void chacha_lay_out(const sheaf_secret_stream *stream, words *state) {
    static const uint32_t constants[] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    const words zeros = {0};
    words steps = zeros;
#pragma GCC unroll 16
    for (uint32_t i = 0; i < CHACHA_BLOCKS; i++)
        steps[i] = i;
    for (int i = 0; i < 4; i++)
        state[i] = zeros + constants[i];
    for (int i = 0; i < 8; i++)
        state[4 + i] = zeros + stream->key[i];
    state[12] = steps + (uint32_t)stream->block;
    words carries = (words)(state[12] < steps) & 1;
    state[13] = carries + (uint32_t)(stream->block >> 32);
    state[14] = zeros + (uint32_t)stream->nonce;
    state[15] = zeros + (uint32_t)(stream->nonce >> 32);
}

/* Takes the stream's next blocks. out[i] has word i of each. */
static inline void chacha_next_blocks(sheaf_secret_stream *stream, words out[CHACHA_WORDS]) {
    words x[CHACHA_WORDS];
    chacha_lay_out(stream, out);
#pragma GCC unroll 16
    for (int i = 0; i < CHACHA_WORDS; i++)
        x[i] = out[i];
    for (int round = 0; round < CHACHA_DOUBLE_ROUNDS; round++) {
        chacha_quarter_round(x, 0, 4, 8, 12);
        chacha_quarter_round(x, 1, 5, 9, 13);
        chacha_quarter_round(x, 2, 6, 10, 14);
        chacha_quarter_round(x, 3, 7, 11, 15);
        chacha_quarter_round(x, 0, 5, 10, 15);
        chacha_quarter_round(x, 1, 6, 11, 12);
        chacha_quarter_round(x, 2, 7, 8, 13);
        chacha_quarter_round(x, 3, 4, 9, 14);
    }
#pragma GCC unroll 16
    for (int i = 0; i < CHACHA_WORDS; i++)
        out[i] += x[i];
    stream->block += CHACHA_BLOCKS;
}

#endif
