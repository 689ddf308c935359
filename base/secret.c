/* The ChaCha20 key stream, four blocks at a time, and keys from the operating system. */
#include "base/secret.h"

#include <errno.h>
#include <sys/random.h>

typedef uint32_t words __attribute__((vector_size(16)));

#include "base/chacha.h"

void sheaf_secret_refill(sheaf_secret_stream *stream) {
    words x[CHACHA_WORDS];
    _Static_assert(sizeof x == sizeof stream->draws, "the blocks fill the draws");
    chacha_next_blocks(stream, x);
    for (int i = 0; i < CHACHA_WORDS; i += 2)
        for (int block = 0; block < CHACHA_BLOCKS; block++)
            stream->draws[(block * CHACHA_WORDS + i) / 2] =
                (uint64_t)x[i + 1][block] << 32 | x[i][block];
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
