/* A vector as LANES / 2 pairs side by side. */
#ifndef SHEAF_KERNELS_SIMD_PAIRS_H
#define SHEAF_KERNELS_SIMD_PAIRS_H

#include "kernels/simd/vector.h"

typedef uint64_t pairs __attribute__((vector_size(4 * LANES)));

/* The lane numbers that X gives for each pair. */
#if LANES == 4
#define EACH_PAIR(X) X(0), X(1)
#elif LANES == 8
#define EACH_PAIR(X) X(0), X(1), X(2), X(3)
#else
#define EACH_PAIR(X) X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7)
#endif
#define FROM_BOTH(i) (i), LANES + (i)
#define FROM_SECOND_HALVES(i) FROM_BOTH(LANES / 2 + (i))
#define FIRST_OF(i) (2 * (i))

INLINE floats repeat_pair(const float *from) {
    uint64_t pair;
    memcpy(&pair, from, sizeof pair);
    return (floats)(pair + (pairs){0});
}

/* Pairs each lane in the first half of `x` with the same lane of `y`. */
INLINE floats interleave(floats x, floats y) {
    return __builtin_shufflevector(x, y, EACH_PAIR(FROM_BOTH));
}

/* Likewise for the second half. */
INLINE floats interleave_rest(floats x, floats y) {
    return __builtin_shufflevector(x, y, EACH_PAIR(FROM_SECOND_HALVES));
}

/* Each half of the result has the sum of each pair. */
INLINE floats add_pairs(floats x) {
    x += SWAP(x, 1);
    return __builtin_shufflevector(x, x, EACH_PAIR(FIRST_OF), EACH_PAIR(FIRST_OF));
}

#endif
