/* Fetches what a kernel will read or write next, a few lines before each tile. The processor's own
 * prefetching does not, since it sees no access to the images while tiles work on what is cached.
 */
#ifndef SHEAF_KERNELS_SIMD_LOOKAHEAD_H
#define SHEAF_KERNELS_SIMD_LOOKAHEAD_H

#include "kernels/simd/vector.h"

/* More would not stay in the second-level cache until it is used. */
#define MOST_AHEAD_FLOATS 0x10000

typedef struct lookahead {
    uintptr_t next, end; /* numbers, since they may lie past the buffer */
    size_t bytes;        /* for each tile */
    size_t runs;         /* that follow this one, */
    size_t size, stride; /* in bytes */
} lookahead;

/* Plans to fetch, during so many tiles, `runs` of `count` floats that start `stride` apart. The
 * first follows `skipped` floats at `from`. */
INLINE lookahead look_at_runs(const float *from, size_t skipped, size_t count, size_t runs,
                              size_t stride, size_t tiles) {
    uintptr_t start = (uintptr_t)from + skipped * sizeof(float);
    size_t size = count * sizeof(float);
    return (lookahead){start,    start + size, divide_up(runs * size, tiles),
                       runs - 1, size,         stride * sizeof(float)};
}

/* The same for one run, none of which is used before the last tile. */
INLINE lookahead look_ahead(const float *from, size_t skipped, size_t count, size_t tiles) {
    return look_at_runs(from, skipped, count <= MOST_AHEAD_FLOATS ? count : 0, 1, 0, tiles);
}

/* A convolution goes through two tensors at a time. */
INLINE void fetch_ahead(lookahead both[2]) {
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        uintptr_t at = both[i].next, end = least(at + both[i].bytes, both[i].end);
        for (; at < end; at += LINE_BYTES)
            __builtin_prefetch((const void *)at, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
        both[i].next = at;
        if (both[i].runs && at >= both[i].end) {
            both[i].runs--;
            both[i].end += both[i].stride;
            both[i].next = both[i].end - both[i].size;
        }
    }
}

#endif
