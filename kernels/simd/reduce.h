/* Sums, extremes and their places, on float32. */
#ifndef SHEAF_KERNELS_SIMD_REDUCE_H
#define SHEAF_KERNELS_SIMD_REDUCE_H

#include "kernels/pairwise.h"
#include "kernels/scalar/scalar.h"
#include "kernels/simd/quads.h"

/* Vectors of partial results, so that no join waits for the one before. */
#define CHAINS 4

#define SEARCH_RUN ((size_t)16 * LANES)

INLINE floats load_padded(const float *from, size_t count, float padding) {
    return choose(first_lanes(count), load_part(from, count), splat(padding));
}

INLINE float fold_run(binary_function join, float start, size_t count, const float *in) {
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
    return join_lanes(join, result)[0];
}

/* Four rows from `top` on. The last of all stands in for those past the end. */
typedef struct four_rows {
    const float *at[4];
    size_t count, columns;
} four_rows;

INLINE four_rows four_rows_at(size_t top, size_t rows, size_t columns, const float *in) {
    four_rows four = {.count = least(4, rows - top), .columns = columns};
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        four.at[i] = in + least(top + i, rows - 1) * columns;
    }
    return four;
}

/* Joining lanes is most of the work on a short row, and four rows can share it. Lane i of every
 * quad of the result is for row i. */
INLINE floats fold_rows(binary_function join, float start, const four_rows *four) {
    floats folded[4] = {splat(start), splat(start), splat(start), splat(start)};
    size_t at = 0;
    for (; at + LANES < four->columns; at += LANES) {
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            folded[i] = join(folded[i], load(four->at[i] + at));
        }
    }
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        floats last = load_padded(four->at[i] + at, four->columns - at, start);
        folded[i] = at ? join(folded[i], last) : last;
    }
    return join_each(join, folded);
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
            *(float *)out = fold_run(join, start, rows, in);                                       \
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

INLINE floats lower_place(floats a, floats b) {
    return choose((ints)a < (ints)b, a, b);
}

/* In each lane, the first place that holds `best` or NaN. There is one, so the padding never wins.
 */
INLINE floats first_places(floats best, size_t start, size_t count, const float *in) {
    floats nowhere = (floats)((ints){0} + INT32_MAX), found = nowhere;
    for (size_t at = start; at < count; at += LANES) {
        floats x = load_part(in + at, least(LANES, count - at));
        floats places = (floats)((words)lane_numbers() + (uint32_t)at);
        found = lower_place(found, choose((x == best) | is_nan(x), places, nowhere));
    }
    return found;
}

/* How much of the start of a long row holds neither `best` nor NaN, in whole runs. */
INLINE size_t skip_to_best(floats best, size_t count, const float *in) {
    size_t at = 0;
    for (; at + SEARCH_RUN < count; at += SEARCH_RUN, sheaf_pace(at / SEARCH_RUN, SEARCH_RUN)) {
        ints differs = ~(ints){0};
        UNROLLED
        for (size_t i = 0; i < SEARCH_RUN; i += LANES) {
            floats x = load(in + at + i);
            differs &= (x != best) & ~is_nan(x);
        }
        if (join_lanes(add, zero_unless(~differs, splat(1)))[0] != 0)
            break;
    }
    return at;
}

/* `fold` is what `join` does to a whole row, which is the better way for long ones. */
INLINE void search_rows(sheaf_fold fold, binary_function join, float start, bool is_short,
                        const four_rows *four, int32_t *out) {
    floats best[4], places[4];
    if (is_short) {
        spread_each(best, fold_rows(join, start, four));
    } else {
        float each[4] = {0};
        for (size_t i = 0; i < four->count; i++)
            fold(four->columns, 1, 1, &each[i], four->at[i]);
        spread_each(best, repeat_quad(each));
    }
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        size_t count = is_short || i < four->count ? four->columns : 0;
        size_t start = is_short ? 0 : skip_to_best(best[i], count, four->at[i]);
        places[i] = first_places(best[i], start, least(count, start + SEARCH_RUN), four->at[i]);
    }
    ints first = (ints)join_each(lower_place, places);
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        if (i < four->count)
            out[i] = first[i];
    }
}

#define DEFINE_SEARCH(name, REDUCTION, fold, join, start)                                          \
    static void reduce_##name(size_t outer, size_t reduced, size_t inner, void *out,               \
                              const void *in) {                                                    \
        if (inner != 1 || reduced == 0) {                                                          \
            sheaf_scalar_reductions[REDUCTION][SHEAF_FLOAT32](outer, reduced, inner, out, in);     \
            return;                                                                                \
        }                                                                                          \
        for (size_t top = 0; top < outer; top += 4) {                                              \
            four_rows four = four_rows_at(top, outer, reduced, in);                                \
            if (reduced <= LANES) /* the same call, which GCC then makes without loops */          \
                search_rows(fold, join, start, true, &four, (int32_t *)out + top);                 \
            else                                                                                   \
                search_rows(fold, join, start, reduced <= (size_t)CHAINS * LANES, &four,           \
                            (int32_t *)out + top);                                                 \
            sheaf_pace(top / 4, reduced);                                                          \
        }                                                                                          \
    }

DEFINE_SEARCH(argmax, SHEAF_REDUCE_ARGMAX, fold_max, maximum, -INFINITY)
DEFINE_SEARCH(argmin, SHEAF_REDUCE_ARGMIN, fold_min, minimum, INFINITY)

#endif
