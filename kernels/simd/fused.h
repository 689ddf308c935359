/* The maps of kernels/fused.h. A product is rounded before it is added, as it would be apart. */
#ifndef SHEAF_KERNELS_SIMD_FUSED_H
#define SHEAF_KERNELS_SIMD_FUSED_H

#include "kernels/simd/doubles.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/reduce.h"

/* `singles` has a bit for each input that is one element. */
#define DEFINE_FUSED(OPERATION, arity, takes_bytes, singles, result)                               \
    INLINE floats lanes_##OPERATION(const floats x[MOST_INPUTS]) {                                 \
        return result;                                                                             \
    }                                                                                              \
    static void map_##OPERATION(size_t count, void *out, const void *const inputs[],               \
                                unsigned scalar_mask) {                                            \
        (void)scalar_mask;                                                                         \
        map(lanes_##OPERATION, (form){arity, takes_bytes, false}, count, out, inputs, singles);    \
    }

/* The last of its inputs is the single one. */
#define DEFINE_SCALING(OPERATION, arity, takes_bytes, result)                                      \
    DEFINE_FUSED(OPERATION, arity, takes_bytes, 1U << ((arity)-1), result)

/* The root of a subnormal number is slow, and averages of squares decay into those. It is below
 * 2^-63, so it changes no bit of a sum with a usual epsilon. */
INLINE floats root_plus(floats x, floats epsilon) {
    words least_kept = (words)zero_unless(epsilon >= 0x1p-37F, splat(FLT_MIN));
    return square_root(zero_unless((words)x >= least_kept, x)) + epsilon;
}

DEFINE_FUSED(SIGMOID_SLOPE, 2, false, 0, (x[1] * (1 - x[1])) * x[0])
DEFINE_FUSED(TANH_SLOPE, 2, false, 0, (1 - x[1] * x[1]) * x[0])
DEFINE_FUSED(ADD_PRODUCT, 3, false, 0, x[0] + x[1] * x[2])
DEFINE_SCALING(SCALE_BYTES, 2, true, lanes_CAST_BYTES(x) * x[1])
DEFINE_SCALING(SCALE, 2, false, x[0] * x[1])
DEFINE_SCALING(SCALE_DIFFERENCE, 3, false, (x[0] - x[1]) * x[2])
DEFINE_SCALING(SUBTRACT_SCALED, 3, false, x[0] - x[1] * x[2])
DEFINE_SCALING(ADD_SCALED, 3, false, x[0] + x[1] * x[2])
DEFINE_SCALING(ADD_SCALED_DIFFERENCE, 4, false, x[0] + (x[1] - x[2]) * x[3])
DEFINE_FUSED(BLEND, 4, false, 12, x[0] * x[2] + x[1] * x[3])
DEFINE_FUSED(BLEND_SQUARE, 4, false, 12, x[0] * x[2] + (x[1] * x[1]) * x[3])
DEFINE_SCALING(DIVIDE_BY_ROOT, 3, false,
               lanes_DIVIDE_OR_ZERO((floats[MOST_INPUTS]){x[0], root_plus(x[1], x[2])}))
DEFINE_FUSED(SCALE_BY_ROOT, 4, false, 12, lanes_DIVIDE_BY_ROOT(x) * x[3])

static void give_zeros(size_t count, void *out, const void *const inputs[]) {
    (void)inputs;
    map_COPY(count, out, (const void *[]){&(float){0}}, 1);
}

/* Not a copy, which would keep the sign of a zero. */
static void add_zeros(size_t count, void *out, const void *const inputs[]) {
    map_ADD(count, out, (const void *[]){inputs[0], &(float){0}}, 2);
}

/* The gate follows the `arity` inputs of OPERATION. */
#define DEFINE_GATED(OPERATION, arity, if_closed)                                                  \
    static void map_##OPERATION##_IF(size_t count, void *out, const void *const inputs[],          \
                                     unsigned scalar_mask) {                                       \
        if (*(const uint8_t *)inputs[arity])                                                       \
            map_##OPERATION(count, out, inputs, scalar_mask);                                      \
        else                                                                                       \
            if_closed(count, out, inputs);                                                         \
    }

DEFINE_GATED(SCALE, 2, give_zeros)
DEFINE_GATED(SCALE_DIFFERENCE, 3, give_zeros)
DEFINE_GATED(ADD_SCALED, 3, add_zeros)
DEFINE_GATED(ADD_SCALED_DIFFERENCE, 4, add_zeros)

/* Zero times x is a zero if x is finite, and else NaN, whose bits survive an `or`. */
INLINE ints nan_unless_finite(bool subtracts, const float *a, const float *b, size_t count) {
    floats x = load_some(a, count);
    return (ints)((subtracts ? x - load_some(b, count) : x) * 0);
}

INLINE bool all_finite(bool subtracts, size_t count, const float *a, const float *b) {
    ints found[CHAINS] = {0};
    size_t at = 0, group = (size_t)CHAINS * LANES;
    for (; at + group <= count; at += group) {
        UNROLLED
        for (size_t i = 0; i < CHAINS; i++) {
            found[i] |= nan_unless_finite(subtracts, a + at + i * LANES, b + at + i * LANES, LANES);
        }
    }
    for (; at < count; at += LANES)
        found[0] |= nan_unless_finite(subtracts, a + at, b + at, least(LANES, count - at));
    return join_lanes(add, (floats)(found[0] | found[1] | found[2] | found[3]))[0] == 0;
}

#define DEFINE_TOTAL(OPERATION, type, total, subtracts)                                            \
    static void map_##OPERATION(size_t count, void *out, const void *const inputs[],               \
                                unsigned scalar_mask) {                                            \
        (void)scalar_mask;                                                                         \
        *(type *)out = total(subtracts, count, inputs[0], inputs[subtracts]);                      \
    }

DEFINE_TOTAL(ALL_FINITE, uint8_t, all_finite, false)
DEFINE_TOTAL(ALL_FINITE_DIFFERENCE, uint8_t, all_finite, true)
DEFINE_TOTAL(SUM_OF_SQUARES, double, sum_of_squares, false)
DEFINE_TOTAL(SUM_OF_SQUARES_DIFFERENCE, double, sum_of_squares, true)

#define FUSED_MAPS(X)                                                                              \
    X(SCALE_BYTES, )                                                                               \
    X(SCALE_IF, )                                                                                  \
    X(SCALE_DIFFERENCE_IF, )                                                                       \
    X(SUBTRACT_SCALED, )                                                                           \
    X(ADD_SCALED, )                                                                                \
    X(ADD_SCALED_IF, )                                                                             \
    X(ADD_SCALED_DIFFERENCE, )                                                                     \
    X(ADD_SCALED_DIFFERENCE_IF, )                                                                  \
    X(SIGMOID_SLOPE, )                                                                             \
    X(TANH_SLOPE, )                                                                                \
    X(ADD_PRODUCT, )                                                                               \
    X(BLEND, )                                                                                     \
    X(BLEND_SQUARE, )                                                                              \
    X(DIVIDE_BY_ROOT, )                                                                            \
    X(SCALE_BY_ROOT, )                                                                             \
    X(SUM_OF_SQUARES, )                                                                            \
    X(SUM_OF_SQUARES_DIFFERENCE, )                                                                 \
    X(ALL_FINITE, )                                                                                \
    X(ALL_FINITE_DIFFERENCE, )

#endif
