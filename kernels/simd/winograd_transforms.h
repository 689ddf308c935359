/* Winograd's transforms along one axis. A cell of outputs takes one product less than it has
 * outputs and taps together.
 *
 * Pixels and weights are taken as polynomials at the points 0, 1, -1, then 2 and -2 if there are
 * six, and infinity. Only the first point reads the first pixel and only the first output reads
 * that point, and likewise the last. So in a cell of two, an output depends on no pixel outside its
 * own window: a blank window gives exactly zero. Each coefficient is whole, so that small whole
 * numbers stay exact. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_TRANSFORMS_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_TRANSFORMS_H

#include "kernels/simd/vector.h"

#define MOST_POINTS 6

typedef struct cell_form {
    size_t taps, cell;
} cell_form;

#define SMALL_THREE ((cell_form){3, 2})
#define SMALL_FIVE ((cell_form){5, 2})
#define LARGE_THREE ((cell_form){3, 4})

/* The points, and the pixels, along one axis of a cell. */
INLINE size_t side_of(cell_form form) {
    return form.taps + form.cell - 1;
}

/* The whole coefficients leave a result multiplied by 2, or by 24, for each axis. */
INLINE floats without_gain(cell_form form, floats x) {
    return x / (side_of(form) == 4 ? 4.0F : 576.0F);
}

INLINE floats plus_times(floats x, float factor, floats y) {
    return multiply_add(splat(factor), y, x);
}

/* Differences come first, so that two windows over equal pixels give equal bits. */
INLINE void pixels_to_points(size_t side, const floats d[MOST_POINTS], floats out[MOST_POINTS]) {
    if (side == 4) {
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

INLINE void weights_to_points(cell_form form, const floats g[MOST_POINTS],
                              floats out[MOST_POINTS]) {
    if (side_of(form) == 4) {
        out[0] = 2 * g[0];
        out[1] = g[0] + g[2] + g[1];
        out[2] = g[0] + g[2] - g[1];
        out[3] = 2 * g[2];
        return;
    }
    floats even = g[0] + g[2], odd = g[1];
    floats even_at_two = plus_times(g[0], 4, g[2]), odd_at_two = g[1];
    if (form.taps == 5) {
        even += g[4];
        odd += g[3];
        even_at_two = plus_times(even_at_two, 16, g[4]);
        odd_at_two = plus_times(odd_at_two, 4, g[3]);
    }
    out[0] = 6 * g[0];
    out[1] = -4 * (even + odd);
    out[2] = -4 * (even - odd);
    out[3] = plus_times(even_at_two, 2, odd_at_two);
    out[4] = plus_times(even_at_two, -2, odd_at_two);
    out[5] = 24 * g[form.taps - 1];
}

INLINE void points_to_outputs(cell_form form, const floats m[MOST_POINTS],
                              floats out[MOST_POINTS]) {
    floats even = m[1] + m[2], odd = m[1] - m[2];
    if (side_of(form) == 4) {
        out[0] = even + m[0];
        out[1] = odd + m[3];
        return;
    }
    floats even_at_two = m[3] + m[4], odd_at_two = m[3] - m[4];
    out[0] = even + even_at_two + m[0];
    out[1] = plus_times(odd, 2, odd_at_two);
    if (form.cell == 4) {
        out[2] = plus_times(even, 4, even_at_two);
        out[3] = plus_times(odd, 8, odd_at_two);
    }
    out[form.cell - 1] += m[5];
}

/* A kernel's gradient takes the transposes of the last two, with six points. */

INLINE void outputs_to_points(cell_form form, const floats y[MOST_POINTS],
                              floats out[MOST_POINTS]) {
    bool is_large = form.cell == 4;
    floats even = is_large ? y[0] + y[2] : y[0], odd = is_large ? y[1] + y[3] : y[1];
    floats even_at_two = is_large ? plus_times(y[0], 4, y[2]) : y[0];
    floats odd_at_two = is_large ? plus_times(y[1], 4, y[3]) : y[1];
    out[0] = y[0];
    out[1] = even + odd;
    out[2] = even - odd;
    out[3] = plus_times(even_at_two, 2, odd_at_two);
    out[4] = plus_times(even_at_two, -2, odd_at_two);
    out[5] = y[form.cell - 1];
}

INLINE void points_to_weights(size_t taps, const floats m[MOST_POINTS], floats out[MOST_POINTS]) {
    floats even = -4 * (m[1] + m[2]), odd = -4 * (m[1] - m[2]);
    floats even_at_two = m[3] + m[4], odd_at_two = m[3] - m[4];
    out[0] = plus_times(even + even_at_two, 6, m[0]);
    out[1] = plus_times(odd, 2, odd_at_two);
    out[2] = plus_times(even, 4, even_at_two);
    if (taps == 5) {
        out[3] = plus_times(odd, 8, odd_at_two);
        out[4] = plus_times(even, 16, even_at_two);
    }
    out[taps - 1] = plus_times(out[taps - 1], 24, m[5]);
}

#endif
