/* A vector as LANES / 4 quads side by side. Shuffles that stay within quads are the cheap ones. */
#ifndef SHEAF_KERNELS_SIMD_QUADS_H
#define SHEAF_KERNELS_SIMD_QUADS_H

#include "kernels/simd/vector.h"

#define QUADS (LANES / 4)

/* Makes each quad from the same quad of `x`, whose lanes count from 0, and of `y`, from 4. */
#define QUAD_LANE(i, at) ((i) < 4 ? (i) + (at) : (i)-4 + LANES + (at))
#define QUAD_LANES(at, a, b, c, d)                                                                 \
    QUAD_LANE(a, at), QUAD_LANE(b, at), QUAD_LANE(c, at), QUAD_LANE(d, at)
#if LANES == 4
#define IN_QUADS(x, y, ...) __builtin_shufflevector(x, y, QUAD_LANES(0, __VA_ARGS__))
#elif LANES == 8
#define IN_QUADS(x, y, ...)                                                                        \
    __builtin_shufflevector(x, y, QUAD_LANES(0, __VA_ARGS__), QUAD_LANES(4, __VA_ARGS__))
#else
#define IN_QUADS(x, y, ...)                                                                        \
    __builtin_shufflevector(x, y, QUAD_LANES(0, __VA_ARGS__), QUAD_LANES(4, __VA_ARGS__),          \
                            QUAD_LANES(8, __VA_ARGS__), QUAD_LANES(12, __VA_ARGS__))
#endif

INLINE void transpose_in_quads(floats x[4]) {
    floats low01 = IN_QUADS(x[0], x[1], 0, 4, 1, 5), low23 = IN_QUADS(x[2], x[3], 0, 4, 1, 5);
    floats high01 = IN_QUADS(x[0], x[1], 2, 6, 3, 7), high23 = IN_QUADS(x[2], x[3], 2, 6, 3, 7);
    x[0] = IN_QUADS(low01, low23, 0, 1, 4, 5);
    x[1] = IN_QUADS(low01, low23, 2, 3, 6, 7);
    x[2] = IN_QUADS(high01, high23, 0, 1, 4, 5);
    x[3] = IN_QUADS(high01, high23, 2, 3, 6, 7);
}

/* Joins the lanes of four vectors at once. Lane i of every quad of the result is for x[i]. */
INLINE floats join_each(binary_function join, const floats x[4]) {
    floats columns[4] = {x[0], x[1], x[2], x[3]};
    transpose_in_quads(columns);
    return join_quads(join, join(join(columns[0], columns[1]), join(columns[2], columns[3])));
}

/* Fills out[i] with lane i of the quads of `x`. */
INLINE void spread_each(floats out[4], floats x) {
    out[0] = IN_QUADS(x, x, 0, 0, 0, 0);
    out[1] = IN_QUADS(x, x, 1, 1, 1, 1);
    out[2] = IN_QUADS(x, x, 2, 2, 2, 2);
    out[3] = IN_QUADS(x, x, 3, 3, 3, 3);
}

INLINE quad quad_of(floats x, size_t index) {
    return (quad){x[4 * index], x[4 * index + 1], x[4 * index + 2], x[4 * index + 3]};
}

/* repeat_quad of only the first `count` floats, from 0 up, and zeros. */
INLINE floats repeat_part(const float *from, size_t count) {
    if (__builtin_expect(count >= 4, true))
        return repeat_quad(from);
    float padded[4] = {count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0};
    return repeat_quad(padded);
}

#endif
