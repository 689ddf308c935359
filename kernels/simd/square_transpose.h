/* Transposing in squares of whole vectors. Each cache line is visited once, which matters for the
 * weights of a wide layer: their rows fall in the same few sets of the cache. */
#ifndef SHEAF_KERNELS_SIMD_SQUARE_TRANSPOSE_H
#define SHEAF_KERNELS_SIMD_SQUARE_TRANSPOSE_H

#include "kernels/simd/transpose.h"

/* Of two rows `bit` apart, the lanes that each gets when that bit of row and lane trade places. */
#define UPPER_LANE(lane, bit) ((lane) & (bit) ? LANES + (lane) - (bit) : (lane))
#define LOWER_LANE(lane, bit) ((lane) & (bit) ? LANES + (lane) : (lane) + (bit))
#define FOUR_LANES(X, first, bit)                                                                  \
    X(first, bit), X((first) + 1, bit), X((first) + 2, bit), X((first) + 3, bit)
#if LANES == 4
#define ALL_LANES(X, bit) FOUR_LANES(X, 0, bit)
#elif LANES == 8
#define ALL_LANES(X, bit) FOUR_LANES(X, 0, bit), FOUR_LANES(X, 4, bit)
#else
#define ALL_LANES(X, bit)                                                                          \
    FOUR_LANES(X, 0, bit), FOUR_LANES(X, 4, bit), FOUR_LANES(X, 8, bit), FOUR_LANES(X, 12, bit)
#endif

#define TRADE_BIT(x, bit)                                                                          \
    UNROLLED                                                                                       \
    for (size_t i = 0; i < LANES; i++) {                                                           \
        if ((bit) < LANES && !(i & (bit))) {                                                       \
            floats upper = (x)[i], lower = (x)[i + (bit) % LANES];                                 \
            (x)[i] = __builtin_shufflevector(upper, lower, ALL_LANES(UPPER_LANE, (bit) % LANES));  \
            (x)[i + (bit) % LANES] =                                                               \
                __builtin_shufflevector(upper, lower, ALL_LANES(LOWER_LANE, (bit) % LANES));       \
        }                                                                                          \
    }

INLINE void transpose_square(float *out, size_t out_stride, const float *in, size_t in_stride) {
    floats x[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++, in += in_stride) {
        OPAQUE(in);
        x[i] = load(in);
    }
    TRADE_BIT(x, 8)
    TRADE_BIT(x, 4)
    TRADE_BIT(x, 2)
    TRADE_BIT(x, 1)
    UNROLLED
    for (size_t i = 0; i < LANES; i++, out += out_stride) {
        OPAQUE(out);
        store(out, x[i]);
    }
}

/* As transpose_strided. A square at an edge steps back to overlap the one before. */
static void transpose_in_squares(size_t rows, size_t columns, float *out, size_t out_stride,
                                 const float *in, size_t in_stride) {
    if (rows < LANES || columns < LANES) {
        transpose_strided(rows, columns, out, out_stride, in, in_stride);
        return;
    }
    for (size_t top = 0; top < rows; top += LANES) {
        for (size_t left = 0; left < columns; left += LANES) {
            size_t i = least(top, rows - LANES), j = least(left, columns - LANES);
            transpose_square(out + j * out_stride + i, out_stride, in + i * in_stride + j,
                             in_stride);
        }
        sheaf_spend(columns);
    }
}

#endif
