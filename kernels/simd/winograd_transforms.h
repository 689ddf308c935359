/* Winograd's two outputs of a filter of three or five taps, from one more product than taps.
 *
 * Pixels and weights are taken as polynomials at the points 0, 1, -1, then 2 and -2 for five taps,
 * and infinity. Only the first point reads the first pixel and only the first output reads that
 * point, and likewise the last. So an output depends on no pixel outside its own window: a blank
 * window gives exactly zero. Each coefficient is whole, so that small whole numbers stay exact. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_TRANSFORMS_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_TRANSFORMS_H

#include "kernels/simd/vector.h"

#define MOST_POINTS 6

/* What a pass along one axis leaves the outputs multiplied by. */
INLINE float winograd_gain(size_t taps) {
    return taps == 3 ? 2 : 24;
}

INLINE floats plus_times(floats x, float factor, floats y) {
    return multiply_add(splat(factor), y, x);
}

/* Differences come first, so that two windows over equal pixels give equal bits. */
INLINE void pixels_to_points(size_t taps, const floats d[MOST_POINTS], floats out[MOST_POINTS]) {
    if (taps == 3) {
        out[0] = d[0] - d[2];
        out[1] = d[1] + d[2];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    floats even = d[4] - d[2], odd = d[3] - d[1];
    out[0] = plus_times(even, 4, d[0] - d[2]);
    out[1] = plus_times(d[3] + d[4], -4, d[1] + d[2]);
    out[2] = plus_times(d[4] - d[3], 4, d[1] - d[2]);
    out[3] = plus_times(even, 2, odd);
    out[4] = plus_times(even, -2, odd);
    out[5] = plus_times(d[5] - d[3], -4, odd);
}

INLINE void weights_to_points(size_t taps, const floats g[MOST_POINTS], floats out[MOST_POINTS]) {
    if (taps == 3) {
        out[0] = 2 * g[0];
        out[1] = g[0] + g[2] + g[1];
        out[2] = g[0] + g[2] - g[1];
        out[3] = 2 * g[2];
        return;
    }
    floats even = g[0] + g[2] + g[4], odd = g[1] + g[3];
    floats even_at_two = plus_times(plus_times(g[0], 4, g[2]), 16, g[4]);
    floats odd_at_two = plus_times(g[1], 4, g[3]);
    out[0] = 6 * g[0];
    out[1] = -4 * (even + odd);
    out[2] = -4 * (even - odd);
    out[3] = plus_times(even_at_two, 2, odd_at_two);
    out[4] = plus_times(even_at_two, -2, odd_at_two);
    out[5] = 24 * g[4];
}

INLINE void points_to_outputs(size_t taps, const floats m[MOST_POINTS], floats out[2]) {
    floats even = m[1] + m[2], odd = m[1] - m[2];
    if (taps == 5) {
        even += m[3] + m[4];
        odd = plus_times(odd, 2, m[3] - m[4]);
    }
    out[0] = even + m[0];
    out[1] = odd + m[taps];
}

#endif
