/* The ChaCha20 key stream, four blocks at a time, and keys from the operating system. */
#include "base/secret.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

enum {
    WORDS = 16,
    BLOCKS = 2 * SHEAF_SECRET_DRAWS / WORDS,
    DOUBLE_ROUNDS = 10
};

/* One word of each block. */
typedef uint32_t words __attribute__((vector_size(BLOCKS * sizeof(uint32_t))));

static inline words rotated(words x, int bits) {
    return x << bits | x >> (32 - bits);
}

static inline void quarter_round(words *x, int a, int b, int c, int d) {
    x[a] += x[b];
    x[d] = rotated(x[d] ^ x[a], 16);
    x[c] += x[d];
    x[b] = rotated(x[b] ^ x[c], 12);
    x[a] += x[b];
    x[d] = rotated(x[d] ^ x[a], 8);
    x[c] += x[d];
    x[b] = rotated(x[b] ^ x[c], 7);
}

static void lay_out(const sheaf_secret_stream *stream, words *state) {
    static const uint32_t constants[] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    for (int block = 0; block < BLOCKS; block++) {
        uint64_t counter = stream->block + (uint64_t)block;
        for (int i = 0; i < 4; i++)
            state[i][block] = constants[i];
        for (int i = 0; i < 8; i++)
            state[4 + i][block] = stream->key[i];
        state[12][block] = (uint32_t)counter;
        state[13][block] = (uint32_t)(counter >> 32);
        state[14][block] = (uint32_t)stream->nonce;
        state[15][block] = (uint32_t)(stream->nonce >> 32);
    }
}

void sheaf_secret_refill(sheaf_secret_stream *stream) {
    words start[WORDS] = {0}, x[WORDS];
    lay_out(stream, start);
    memcpy(x, start, sizeof x);
    for (int round = 0; round < DOUBLE_ROUNDS; round++) {
        quarter_round(x, 0, 4, 8, 12);
        quarter_round(x, 1, 5, 9, 13);
        quarter_round(x, 2, 6, 10, 14);
        quarter_round(x, 3, 7, 11, 15);
        quarter_round(x, 0, 5, 10, 15);
        quarter_round(x, 1, 6, 11, 12);
        quarter_round(x, 2, 7, 8, 13);
        quarter_round(x, 3, 4, 9, 14);
    }
    for (int i = 0; i < WORDS; i += 2) {
        words low = x[i] + start[i], high = x[i + 1] + start[i + 1];
        for (int block = 0; block < BLOCKS; block++)
            stream->draws[(block * WORDS + i) / 2] = (uint64_t)high[block] << 32 | low[block];
    }
    stream->block += BLOCKS;
    stream->left = SHEAF_SECRET_DRAWS;
}

void sheaf_secret_open(sheaf_secret_stream *stream, const uint8_t *key, uint64_t nonce,
                       uint64_t block) {
    *stream = (sheaf_secret_stream){.nonce = nonce, .block = block};
    for (size_t i = 0; i < SHEAF_KEY_SIZE; i++)
        stream->key[i / 4] |= (uint32_t)key[i] << 8 * (i % 4);
}

sheaf_status sheaf_secret_key(uint8_t *out) {
    if (!getentropy(out, SHEAF_KEY_SIZE))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "the system gave no random key (getentropy: error %d)", errno);
}
