/* Philox 4x32 with ten rounds, the counter-based generator of Salmon and others (2011). Programs
 * from TensorFlow need exactly its bits. */
#ifndef SHEAF_BASE_PHILOX_H
#define SHEAF_BASE_PHILOX_H

#include <stddef.h>
#include <stdint.h>

enum {
    SHEAF_PHILOX_WORDS = 4
};

typedef struct sheaf_philox_block {
    uint32_t words[SHEAF_PHILOX_WORDS];
} sheaf_philox_block;

static inline sheaf_philox_block sheaf_philox(uint64_t key, __uint128_t counter) {
    uint32_t low_key = (uint32_t)key, high_key = (uint32_t)(key >> 32);
    sheaf_philox_block x;
    for (size_t i = 0; i < SHEAF_PHILOX_WORDS; i++)
        x.words[i] = (uint32_t)(counter >> 32 * i);
    for (size_t round = 0; round < 10; round++, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
        uint64_t first = (uint64_t)0xd2511f53 * x.words[0];
        uint64_t second = (uint64_t)0xcd9e8d57 * x.words[2];
        x = (sheaf_philox_block){{(uint32_t)(second >> 32) ^ x.words[1] ^ low_key, (uint32_t)second,
                                  (uint32_t)(first >> 32) ^ x.words[3] ^ high_key,
                                  (uint32_t)first}};
    }
    return x;
}

#endif
