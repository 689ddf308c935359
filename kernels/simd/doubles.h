/* Vectors of float64, and the kernels of kernels/doubles.h. */
#ifndef SHEAF_KERNELS_SIMD_DOUBLES_H
#define SHEAF_KERNELS_SIMD_DOUBLES_H

#include "kernels/doubles.h"
#include "kernels/pace.h"
#include "kernels/simd/vector.h"

#define DOUBLE_LANES ((size_t)LANES / 2)

typedef double doubles __attribute__((vector_size(4 * LANES)));
typedef uint64_t longs __attribute__((vector_size(4 * LANES)));
typedef doubles loose_doubles __attribute__((aligned(8)));
typedef float half_floats __attribute__((vector_size(2 * LANES), aligned(4)));

INLINE doubles load_doubles(const double *from) {
    return *(const loose_doubles *)from;
}

INLINE doubles splat_double(double x) {
    return x - (doubles){0};
}

/* GCC 12 converts a vector in two halves unless it is told the instruction. */
INLINE doubles widened(half_floats x) {
#if defined(__AVX512F__) && LANES == 16
    return _mm512_cvtps_pd(x);
#elif defined(__AVX2__) && LANES == 8
    return _mm256_cvtps_pd(x);
#else
    return __builtin_convertvector(x, doubles);
#endif
}

/* For a product that is exact, so that the bits are the same whether or not it is fused. */
INLINE doubles add_exact_product(doubles a, doubles b, doubles sum) {
#if defined(__AVX512F__) && LANES == 16
    return _mm512_fmadd_pd(a, b, sum);
#elif defined(__AVX2__) && LANES == 8
    return _mm256_fmadd_pd(a, b, sum);
#else
    return a * b + sum;
#endif
}

/* The first `count` floats, and then zeros. */
INLINE half_floats load_half(const float *from, size_t count) {
    if (__builtin_constant_p(count) && count == DOUBLE_LANES)
        return *(const half_floats *)from;
    floats whole = load_part(from, count);
    half_floats half;
    memcpy(&half, &whole, sizeof half);
    return half;
}

INLINE double sum_of_doubles(doubles x) {
    double sum = x[0];
    UNROLLED
    for (size_t i = 1; i < DOUBLE_LANES; i++) {
        sum += x[i];
    }
    return sum;
}

#define DEFINE_DOUBLE_MAP(OPERATION, operator)                                                     \
    static void map_doubles_##OPERATION(size_t count, void *out, const void *const inputs[],       \
                                        unsigned scalar_mask) {                                    \
        if (!count)                                                                                \
            return;                                                                                \
        const double *a = inputs[0], *b = inputs[1];                                               \
        doubles x = splat_double(*a), y = splat_double(*b);                                        \
        size_t at = 0;                                                                             \
        for (; at + DOUBLE_LANES <= count; at += DOUBLE_LANES)                                     \
            *(loose_doubles *)((double *)out + at) =                                               \
                (scalar_mask & 1 ? x : load_doubles(a + at)) operator(                             \
                    scalar_mask & 2 ? y : load_doubles(b + at));                                   \
        for (; at < count; at++)                                                                   \
            ((double *)out)[at] =                                                                  \
                (scalar_mask & 1 ? x[0] : a[at]) operator(scalar_mask & 2 ? y[0] : b[at]);         \
    }

DEFINE_DOUBLE_MAP(ADD, +)
DEFINE_DOUBLE_MAP(SUBTRACT, -)
DEFINE_DOUBLE_MAP(MULTIPLY, *)
DEFINE_DOUBLE_MAP(DIVIDE, /)

static void map_widen(size_t count, void *out, const void *const inputs[], unsigned scalar_mask) {
    const float *in = inputs[0];
    size_t at = 0;
    for (; !(scalar_mask & 1) && at + DOUBLE_LANES <= count; at += DOUBLE_LANES)
        *(loose_doubles *)((double *)out + at) = widened(load_half(in + at, DOUBLE_LANES));
    for (; at < count; at++)
        ((double *)out)[at] = in[scalar_mask & 1 ? 0 : at];
}

static void map_narrow(size_t count, void *out, const void *const inputs[], unsigned scalar_mask) {
    const double *in = inputs[0];
    size_t at = 0;
    for (; !(scalar_mask & 1) && at + DOUBLE_LANES <= count; at += DOUBLE_LANES)
        *(half_floats *)((float *)out + at) =
            __builtin_convertvector(load_doubles(in + at), half_floats);
    for (; at < count; at++)
        ((float *)out)[at] = (float)in[scalar_mask & 1 ? 0 : at];
}

INLINE doubles add_squares(bool subtracts, const float *a, const float *b, size_t count,
                           doubles sum) {
    half_floats x = load_half(a, count);
    doubles wide = widened(subtracts ? x - load_half(b, count) : x);
    return add_exact_product(wide, wide, sum);
}

/* Of `a`, or of a - b in float32. For kernels/fused.h. */
INLINE double sum_of_squares(bool subtracts, size_t count, const float *a, const float *b) {
    doubles sums[4] = {0};
    size_t at = 0;
    for (; at + 4 * DOUBLE_LANES <= count; at += 4 * DOUBLE_LANES) {
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            size_t first = at + i * DOUBLE_LANES;
            sums[i] = add_squares(subtracts, a + first, b + first, DOUBLE_LANES, sums[i]);
        }
    }
    for (; at < count; at += DOUBLE_LANES)
        sums[0] = add_squares(subtracts, a + at, b + at, least(DOUBLE_LANES, count - at), sums[0]);
    return sum_of_doubles((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* The side of a tile of a widened product, and the steps that it takes between two reports. */
#define WIDENED_SIDE ((size_t)(REGISTERS == 32 ? 4 : 3))
#define WIDENED_DEPTH ((size_t)16384)

typedef struct widened_tile {
    const float *a[WIDENED_SIDE], *b[WIDENED_SIDE];
    double totals[WIDENED_SIDE][WIDENED_SIDE];
} widened_tile;

INLINE void widened_step(const widened_tile *rows, doubles sums[][WIDENED_SIDE], size_t k,
                         size_t count) {
    doubles left[WIDENED_SIDE];
    UNROLLED
    for (size_t i = 0; i < WIDENED_SIDE; i++) {
        left[i] = widened(load_half(rows->a[i] + k, count));
    }
    UNROLLED
    for (size_t j = 0; j < WIDENED_SIDE; j++) {
        doubles right = widened(load_half(rows->b[j] + k, count));
        UNROLLED
        for (size_t i = 0; i < WIDENED_SIDE; i++) {
            sums[i][j] = add_exact_product(left[i], right, sums[i][j]);
        }
    }
}

/* Adds the steps from `k` up to `end` to the totals. */
static void widened_steps(widened_tile *rows, size_t k, size_t end) {
    doubles sums[WIDENED_SIDE][WIDENED_SIDE];
    UNROLLED
    for (size_t i = 0; i < WIDENED_SIDE * WIDENED_SIDE; i++) {
        sums[i / WIDENED_SIDE][i % WIDENED_SIDE] = splat_double(0);
    }
    for (; k + DOUBLE_LANES <= end; k += DOUBLE_LANES)
        widened_step(rows, sums, k, DOUBLE_LANES);
    if (k < end)
        widened_step(rows, sums, k, end - k);
    UNROLLED
    for (size_t i = 0; i < WIDENED_SIDE * WIDENED_SIDE; i++) {
        rows->totals[i / WIDENED_SIDE][i % WIDENED_SIDE] +=
            sum_of_doubles(sums[i / WIDENED_SIDE][i % WIDENED_SIDE]);
    }
}

/* A tile at an edge repeats the last row. */
static void widened_product(size_t rows, size_t columns, size_t depth, double *out, const float *a,
                            const float *b) {
    bool symmetric = a == b && rows == columns;
    for (size_t top = 0; top < rows; top += WIDENED_SIDE)
        for (size_t left = symmetric ? top : 0; left < columns; left += WIDENED_SIDE) {
            widened_tile part = {0};
            for (size_t i = 0; i < WIDENED_SIDE; i++) {
                part.a[i] = a + least(top + i, rows - 1) * depth;
                part.b[i] = b + least(left + i, columns - 1) * depth;
            }
            for (size_t k = 0; k < depth; k += WIDENED_DEPTH) {
                widened_steps(&part, k, least(depth, k + WIDENED_DEPTH));
                sheaf_spend(least(depth, WIDENED_DEPTH));
            }
            for (size_t i = 0; i < least(WIDENED_SIDE, rows - top); i++)
                for (size_t j = 0; j < least(WIDENED_SIDE, columns - left); j++) {
                    out[(top + i) * columns + left + j] = part.totals[i][j];
                    if (symmetric)
                        out[(left + j) * columns + top + i] = part.totals[i][j];
                }
            sheaf_spend(WIDENED_SIDE * WIDENED_SIDE);
        }
}

static void project_panel(size_t length, double *panel, double *overlaps, const double *last,
                          const double *next) {
    enum {
        VECTORS = SHEAF_PROJECTED / DOUBLE_LANES
    };
    doubles factors[VECTORS], sums[VECTORS] = {0};
    memcpy(factors, overlaps, sizeof factors);
    for (size_t i = 0; i < length; i++, panel += SHEAF_PROJECTED) {
        doubles removed = splat_double(last[i]), measured = splat_double(next[i]);
        fetch((uintptr_t)(next + i) + 16 * LINE_BYTES);
        UNROLLED
        for (size_t v = 0; v < VECTORS; v++) {
            doubles x = load_doubles(panel + v * DOUBLE_LANES) - factors[v] * removed;
            *(loose_doubles *)(panel + v * DOUBLE_LANES) = x;
            sums[v] += x * measured;
        }
    }
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        *(loose_doubles *)(overlaps + v * DOUBLE_LANES) = sums[v];
    }
}

static const sheaf_double_isa double_kernels = {
    .elementwise = {[SHEAF_ADD] = map_doubles_ADD,
                    [SHEAF_SUBTRACT] = map_doubles_SUBTRACT,
                    [SHEAF_MULTIPLY] = map_doubles_MULTIPLY,
                    [SHEAF_DIVIDE] = map_doubles_DIVIDE},
    .widen = map_widen,
    .narrow = map_narrow,
    .widened_product = widened_product,
    .project = project_panel,
};

#endif
