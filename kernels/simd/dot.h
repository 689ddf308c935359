/* A product as dot products of rows, for a transposed `b` that few rows of `a` would not repay
 * transposing. */
#ifndef SHEAF_KERNELS_SIMD_DOT_H
#define SHEAF_KERNELS_SIMD_DOT_H

#include "kernels/kernels.h"
#include "kernels/simd/quads.h"

#define DOT_ROWS (REGISTERS == 32 ? 5 : 3)
#define DOT_COLUMNS 4

/* Lane j of the result is the sum of the lanes of x[j]. */
INLINE quad sum_each(const floats x[DOT_COLUMNS]) {
    floats low = IN_QUADS(x[0], x[1], 0, 4, 1, 5) + IN_QUADS(x[0], x[1], 2, 6, 3, 7);
    floats high = IN_QUADS(x[2], x[3], 0, 4, 1, 5) + IN_QUADS(x[2], x[3], 2, 6, 3, 7);
    floats sums = IN_QUADS(low, high, 0, 1, 4, 5) + IN_QUADS(low, high, 2, 3, 6, 7);
    return quad_of(join_quads(add, sums), 0);
}

/* Takes in `count` elements of each row, from `k` on. */
INLINE void dot_step(size_t rows, floats sums[][DOT_COLUMNS], const float *a,
                     const float *const b[], size_t depth, size_t k, size_t count) {
    floats left[DOT_ROWS];
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        left[i] = count < LANES ? load_part(a + i * depth + k, count) : load(a + i * depth + k);
    }
    UNROLLED
    for (size_t j = 0; j < DOT_COLUMNS; j++) {
        floats right = count < LANES ? load_part(b[j] + k, count) : load(b[j] + k);
        UNROLLED
        for (size_t i = 0; i < rows; i++) {
            sums[i][j] = multiply_add(left[i], right, sums[i][j]);
        }
    }
}

/* Meanwhile it fetches from `ahead` on, `ahead_step` bytes further at each step. */
INLINE void dot_tile(size_t rows, size_t depth, float *out, size_t out_stride, const float *a,
                     const float *const b[], uintptr_t ahead, size_t ahead_step) {
    floats sums[DOT_ROWS][DOT_COLUMNS];
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = splat(0);
    }
    size_t rest = depth % LANES;
    for (size_t k = 0; k < depth - rest; k += LANES, ahead += ahead_step) {
        fetch(ahead);
        dot_step(rows, sums, a, b, depth, k, LANES);
    }
    if (rest)
        dot_step(rows, sums, a, b, depth, depth - rest, rest);
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        *(loose_quad *)(out + i * out_stride) = sum_each(sums[i]);
    }
}

/* The distance between rows of the sums, which has room for a whole last tile. */
INLINE size_t dot_stride(size_t columns) {
    return divide_up(columns, DOT_COLUMNS) * DOT_COLUMNS;
}

static void dot_rows(size_t rows, size_t columns, size_t depth, float *sums, const float *a,
                     const float *b) {
    size_t bands = divide_up(rows, DOT_ROWS), low = rows / bands, higher = rows % bands;
    size_t stride = dot_stride(columns);
    /* Each band fetches its share of the rows of `b` that the next tiles read. */
    size_t ahead_step = DOT_COLUMNS * sizeof(floats) / bands, share = depth / LANES * ahead_step;
    for (size_t left = 0; left < columns; left += DOT_COLUMNS) {
        const float *b_rows[DOT_COLUMNS];
        UNROLLED
        for (size_t j = 0; j < DOT_COLUMNS; j++) {
            b_rows[j] = b + least(left + j, columns - 1) * depth;
        }
        uintptr_t ahead = (uintptr_t)(b + least(left + DOT_COLUMNS, columns) * depth);
        for (size_t i = 0, top = 0; i < bands; i++) {
            size_t height = low + (i < higher);
            UNROLLED
            for (size_t constant = 1; constant <= DOT_ROWS; constant++) {
                if (height == constant)
                    dot_tile(constant, depth, sums + top * stride + left, stride, a + top * depth,
                             b_rows, ahead + i * share, ahead_step);
            }
            top += height;
        }
        sheaf_pace(left / DOT_COLUMNS, depth);
    }
}

#endif
