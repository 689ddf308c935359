/* Primitives that go a lane at a time, for the instruction sets that have no masks. */
#ifndef SHEAF_KERNELS_SIMD_LANEWISE_H
#define SHEAF_KERNELS_SIMD_LANEWISE_H

#include "kernels/simd/types.h"

_Static_assert(LANES == 4, "these spell out four lanes");

INLINE floats load_part(const float *from, size_t count) {
    if (count == LANES)
        return (floats){from[0], from[1], from[2], from[3]};
    return (floats){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void store_part(float *to, floats x, size_t count) {
    UNROLLED
    for (size_t i = 0; i < LANES; i++) {
        if (i < count)
            to[i] = x[i];
    }
}

INLINE floats repeat_quad(const float *from) {
    return load_part(from, LANES);
}

INLINE ints load_bytes(const uint8_t *from) {
    return (ints){from[0], from[1], from[2], from[3]};
}

INLINE void store_bytes(uint8_t *to, ints x) {
    UNROLLED
    for (size_t i = 0; i < LANES; i++) {
        to[i] = (uint8_t)x[i];
    }
}

#endif
