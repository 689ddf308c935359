/* Transposing float32, in squares as wide as a vector, or of four if the matrix is narrower. */
#ifndef SHEAF_KERNELS_SIMD_TRANSPOSE_H
#define SHEAF_KERNELS_SIMD_TRANSPOSE_H

#include "kernels/pace.h"
#include "kernels/simd/quads.h"

/* Rows that are read together, so that each line of the result is filled at one visit. */
#define TRANSPOSE_BAND 16

INLINE void transpose_quads(quad x[4]) {
    quad low01 = __builtin_shufflevector(x[0], x[1], 0, 4, 1, 5);
    quad low23 = __builtin_shufflevector(x[2], x[3], 0, 4, 1, 5);
    quad high01 = __builtin_shufflevector(x[0], x[1], 2, 6, 3, 7);
    quad high23 = __builtin_shufflevector(x[2], x[3], 2, 6, 3, 7);
    x[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
    x[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
    x[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
    x[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

INLINE void transpose_block(float *out, size_t out_stride, const float *in, size_t in_stride) {
    quad x[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        x[i] = *(const loose_quad *)(in + i * in_stride);
    }
    transpose_quads(x);
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        *(loose_quad *)(out + i * out_stride) = x[i];
    }
}

#if LANES > 4

/* The even quads of `x` and then of `y`; or from lane 4, the odd ones. */
#define QUAD_AT(lane) (lane), (lane) + 1, (lane) + 2, (lane) + 3
#if LANES == 8
#define OTHER_QUADS(x, y, from) __builtin_shufflevector(x, y, QUAD_AT(from), QUAD_AT((from) + 8))
#else
#define OTHER_QUADS(x, y, from)                                                                    \
    __builtin_shufflevector(x, y, QUAD_AT(from), QUAD_AT((from) + 8), QUAD_AT((from) + 16),        \
                            QUAD_AT((from) + 24))
#endif

/* Transposes the square of quads that the vectors make. */
INLINE void transpose_across_quads(floats x[QUADS]) {
    UNROLLED
    for (size_t span = 1; span < QUADS; span *= 2) {
        floats y[QUADS];
        UNROLLED
        for (size_t i = 0; i < QUADS / 2; i++) {
            y[i] = OTHER_QUADS(x[2 * i], x[2 * i + 1], 0);
            y[i + QUADS / 2] = OTHER_QUADS(x[2 * i], x[2 * i + 1], 4);
        }
        UNROLLED
        for (size_t i = 0; i < QUADS; i++) {
            x[i] = y[i];
        }
    }
}

INLINE void transpose_square(float *out, size_t out_stride, const float *in, size_t in_stride) {
    floats x[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++, in += in_stride) {
        OPAQUE(in);
        x[i] = load(in);
        if (i % 4 == 3)
            transpose_in_quads(x + i - 3);
    }
    UNROLLED
    for (size_t i = 0; i < 4; i++, out += out_stride) {
        floats columns[QUADS];
        UNROLLED
        for (size_t q = 0; q < QUADS; q++) {
            columns[q] = x[4 * q + i];
        }
        transpose_across_quads(columns);
        OPAQUE(out);
        UNROLLED
        for (size_t q = 0; q < QUADS; q++) {
            store(out + 4 * q * out_stride, columns[q]);
        }
    }
}

#endif

typedef void (*square_transposer)(float *out, size_t out_stride, const float *in, size_t in_stride);

/* The first two are constants. A square at an edge steps back to overlap the one before. */
INLINE void transpose_in_squares(square_transposer transpose_one, size_t side, size_t rows,
                                 size_t columns, float *out, size_t out_stride, const float *in,
                                 size_t in_stride) {
    for (size_t top = 0; top < rows; top += TRANSPOSE_BAND) {
        size_t bottom = least(rows, top + TRANSPOSE_BAND);
        for (size_t column = 0; column < columns; column += side) {
            for (size_t row = top; row < bottom; row += side) {
                size_t i = least(row, rows - side), j = least(column, columns - side);
                transpose_one(out + j * out_stride + i, out_stride, in + i * in_stride + j,
                              in_stride);
            }
            sheaf_pace(column / side, TRANSPOSE_BAND);
        }
        sheaf_pace(top / TRANSPOSE_BAND, columns);
    }
}

static void transpose_strided(size_t rows, size_t columns, float *out, size_t out_stride,
                              const float *in, size_t in_stride) {
#if LANES > 4
    if (rows >= LANES && columns >= LANES) {
        transpose_in_squares(transpose_square, LANES, rows, columns, out, out_stride, in,
                             in_stride);
        return;
    }
#endif
    if (rows >= 4 && columns >= 4)
        transpose_in_squares(transpose_block, 4, rows, columns, out, out_stride, in, in_stride);
    else
        SHEAF_EACH_PACED (i, columns ? rows : 0, columns)
            SHEAF_EACH_PACED (j, columns, 1)
                out[j * out_stride + i] = in[i * in_stride + j];
}

__attribute__((unused)) static void transpose(size_t rows, size_t columns, void *out,
                                              const void *in) {
    transpose_strided(rows, columns, out, rows, in, columns);
}

#endif
