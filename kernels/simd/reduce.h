/* Sums, extremes and their places, on float32. */
#ifndef SHEAF_KERNELS_SIMD_REDUCE_H
#define SHEAF_KERNELS_SIMD_REDUCE_H

#include "kernels/pairwise.h"
#include "kernels/scalar/scalar.h"
#include "kernels/simd/vector.h"

/* Vectors of partial results, so that no join waits for the one before. */
#define CHAINS 4

INLINE floats load_padded(const float *from, size_t count, float padding) {
    return choose(first_lanes(count), load_part(from, count), splat(padding));
}

/* Leaves the result in every lane. */
INLINE floats fold_run(binary_function join, float start, size_t count, const float *in) {
    floats result = splat(start);
    size_t at = 0, group = (size_t)CHAINS * LANES;
    if (count >= group) {
        floats chains[CHAINS] = {result, result, result, result};
        for (; at + group <= count; at += group) {
            UNROLLED
            for (size_t i = 0; i < CHAINS; i++) {
                chains[i] = join(chains[i], load(in + at + i * LANES));
            }
        }
        result = join(join(chains[0], chains[1]), join(chains[2], chains[3]));
    }
    for (; at + LANES <= count; at += LANES)
        result = join(result, load(in + at));
    if (at < count)
        result = join(result, load_padded(in + at, count - at, start));
    return join_lanes(join, result);
}

INLINE void fold_columns(binary_function join, float start, size_t rows, size_t width,
                         size_t stride, float *out, const float *in) {
    size_t at = 0, group = (size_t)CHAINS * LANES;
    for (; at + group <= width; at += group) {
        floats chains[CHAINS] = {splat(start), splat(start), splat(start), splat(start)};
        for (size_t row = 0; row < rows; row++) {
            UNROLLED
            for (size_t i = 0; i < CHAINS; i++) {
                chains[i] = join(chains[i], load(in + row * stride + at + i * LANES));
            }
        }
        UNROLLED
        for (size_t i = 0; i < CHAINS; i++) {
            store(out + at + i * LANES, chains[i]);
        }
    }
    for (; at < width; at += LANES) {
        size_t count = least(LANES, width - at);
        floats result = splat(start);
        for (size_t row = 0; row < rows; row++)
            result = join(result, load_part(in + row * stride + at, count));
        store_part(out + at, result, count);
    }
}

#define DEFINE_REDUCTION(name, join, start)                                                        \
    static void fold_##name(size_t rows, size_t width, size_t stride, void *out, const void *in) { \
        if (stride == 1)                                                                           \
            *(float *)out = fold_run(join, start, rows, in)[0];                                    \
        else                                                                                       \
            fold_columns(join, start, rows, width, stride, out, in);                               \
    }                                                                                              \
    static void reduce_##name(size_t outer, size_t reduced, size_t inner, void *out,               \
                              const void *in) {                                                    \
        static const sheaf_reducer reducer = {fold_##name, sizeof(float), (size_t)CHAINS * LANES}; \
        sheaf_reduce_pairwise(&reducer, outer, reduced, inner, out, in);                           \
    }

DEFINE_REDUCTION(sum, add, 0)
DEFINE_REDUCTION(max, maximum, -INFINITY)
DEFINE_REDUCTION(min, minimum, INFINITY)

/* Zero times x is a zero if x is finite, and else NaN, whose bits survive an `or`. */
static void reduce_all_finite(size_t outer, size_t count, size_t inner, void *out, const void *in) {
    (void)outer, (void)inner;
    const float *x = in;
    ints found[CHAINS] = {0};
    size_t at = 0, group = (size_t)CHAINS * LANES;
    for (; at + group <= count; at += group) {
        UNROLLED
        for (size_t i = 0; i < CHAINS; i++) {
            found[i] |= (ints)(load(x + at + i * LANES) * 0);
        }
    }
    for (; at < count; at += LANES)
        found[0] |= (ints)(load_part(x + at, least(LANES, count - at)) * 0);
    *(uint8_t *)out = join_lanes(add, (floats)(found[0] | found[1] | found[2] | found[3]))[0] == 0;
}

INLINE floats lower_place(floats a, floats b) {
    return choose((ints)a < (ints)b, a, b);
}

/* The first place that holds `best` or NaN. There is one, so the padding never wins. */
INLINE int32_t first_place(floats best, size_t count, const float *in) {
    floats nowhere = (floats)((ints){0} + INT32_MAX), found = nowhere;
    for (size_t at = 0; at < count; at += LANES) {
        floats x = load_part(in + at, least(LANES, count - at));
        floats places = (floats)((words)lane_numbers() + (uint32_t)at);
        found = lower_place(found, choose((x == best) | is_nan(x), places, nowhere));
    }
    return ((ints)join_lanes(lower_place, found))[0];
}

INLINE void search(sheaf_reduction reduction, sheaf_fold fold, size_t outer, size_t reduced,
                   size_t inner, int32_t *out, const float *in) {
    if (inner != 1 || reduced == 0) {
        sheaf_scalar_reductions[reduction][SHEAF_FLOAT32](outer, reduced, inner, out, in);
        return;
    }
    for (size_t i = 0; i < outer; i++, in += reduced) {
        float best;
        fold(reduced, 1, 1, &best, in);
        out[i] = first_place(splat(best), reduced, in);
    }
}

static void reduce_argmax(size_t outer, size_t reduced, size_t inner, void *out, const void *in) {
    search(SHEAF_REDUCE_ARGMAX, fold_max, outer, reduced, inner, out, in);
}

static void reduce_argmin(size_t outer, size_t reduced, size_t inner, void *out, const void *in) {
    search(SHEAF_REDUCE_ARGMIN, fold_min, outer, reduced, inner, out, in);
}

#endif
