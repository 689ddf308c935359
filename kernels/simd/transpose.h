/* Transposing float32, in blocks of four by four: wider ones would need as many shuffles. */
#ifndef SHEAF_KERNELS_SIMD_TRANSPOSE_H
#define SHEAF_KERNELS_SIMD_TRANSPOSE_H

#include "kernels/pace.h"
#include "kernels/simd/vector.h"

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

/* A block at an edge steps back to overlap the one before. */
static void transpose_strided(size_t rows, size_t columns, float *out, size_t out_stride,
                              const float *in, size_t in_stride) {
    if (rows < 4 || columns < 4) {
        SHEAF_EACH_PACED (i, columns ? rows : 0, columns)
            SHEAF_EACH_PACED (j, columns, 1)
                out[j * out_stride + i] = in[i * in_stride + j];
        return;
    }
    for (size_t top = 0; top < rows; top += TRANSPOSE_BAND) {
        size_t bottom = least(rows, top + TRANSPOSE_BAND);
        for (size_t column = 0; column < columns; column += 4) {
            for (size_t row = top; row < bottom; row += 4) {
                size_t i = least(row, rows - 4), j = least(column, columns - 4);
                transpose_block(out + j * out_stride + i, out_stride, in + i * in_stride + j,
                                in_stride);
            }
            sheaf_pace(column / 4, TRANSPOSE_BAND);
        }
        sheaf_pace(top / TRANSPOSE_BAND, columns);
    }
}

__attribute__((unused)) static void transpose(size_t rows, size_t columns, void *out,
                                              const void *in) {
    transpose_strided(rows, columns, out, rows, in, columns);
}

#endif
