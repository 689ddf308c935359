/* Softmax and its logarithm, on float32. */
#ifndef SHEAF_KERNELS_SIMD_SOFTMAX_H
#define SHEAF_KERNELS_SIMD_SOFTMAX_H

#include "kernels/isa.h"
#include "kernels/simd/elementwise.h"
#include "kernels/simd/reduce.h"

/* Elements that are worked on at a time. */
#define SOFTMAX_RUN 1024

/* Skips NaN, which reaches the results through the sum in any case. */
INLINE floats larger(floats a, floats b) {
    return choose(b > a, b, a);
}

/* From here down, the power of two in an exponential has the bits of zero. */
#define LEAST_DECAY (-88.0F)

/* e^x for x <= 0, in fewer steps than `exponential`. Nearly all that would be denormal is zero:
 * it is lost in a sum that holds e^0, and would slow down the products that read it. */
INLINE floats decay(floats x) {
    ints n;
    floats q = split_exponential(larger(x, splat(LEAST_DECAY)), &n), scale = power_of_two(n);
    return multiply_add(q, scale, scale);
}

/* A row's last vector spills into the next row of `out`, which is written after it. */
INLINE void subtract_largest(const four_rows *four, float *out) {
    size_t body = (four->columns - 1) / LANES * LANES;
    floats largest[4];
    spread_each(largest, fold_rows(larger, -INFINITY, four));
    UNROLLED
    for (size_t i = 0; i < 4; i++, out += four->columns) {
        if (i == four->count)
            break;
        for (size_t at = 0; at < body; at += LANES)
            store(out + at, load(four->at[i] + at) - largest[i]);
        store(out + body, load_part(four->at[i] + body, four->columns - body) - largest[i]);
    }
}

/* Rows that fit in a run go through each stage together. No row then waits on its own chain of
 * results, and no lane of the exponential is wasted. */
INLINE void softmax_short_rows(bool as_logarithm, size_t rows, size_t columns, float *out,
                               const float *in) {
    float shifted[SOFTMAX_RUN + LANES], powers[SOFTMAX_RUN + LANES], totals[SOFTMAX_RUN];
    for (size_t top = 0; top < rows; top += 4) {
        four_rows four = four_rows_at(top, rows, columns, in);
        subtract_largest(&four, shifted + top * columns);
    }
    map_EXP(rows * columns, powers, (const void *[]){shifted}, 0);
    for (size_t top = 0; top < rows; top += 4) {
        four_rows four = four_rows_at(top, rows, columns, powers);
        *(loose_quad *)(totals + top) = quad_of(fold_rows(add, 0, &four), 0);
    }
    if (as_logarithm)
        map_LOG(rows, totals, (const void *[]){totals}, 0);
    for (size_t i = 0; i < rows; i++) {
        const float *from = (as_logarithm ? shifted : powers) + i * columns;
        for (size_t at = 0; at < columns; at += LANES) {
            size_t width = least(LANES, columns - at);
            floats x = load_part(from + at, width);
            store_part(out + i * columns + at, as_logarithm ? x - totals[i] : x / totals[i], width);
        }
    }
}

/* Turns rows of probabilities into gradient - probabilities * sum(gradient). All of four rows is
 * read before any is written, since a load that overlaps an earlier partial store must wait for it.
 */
static void subtract_shares(size_t rows, size_t columns, float *out, const float *gradient) {
    for (size_t top = 0; top < rows; top += 4, sheaf_pace(top / 4, 4 * columns)) {
        four_rows four = four_rows_at(top, rows, columns, gradient);
        four_rows shares = four_rows_at(top, rows, columns, out);
        floats totals[4], x[4];
        spread_each(totals, fold_rows(add, 0, &four));
        for (size_t at = 0; at < columns; at += LANES) {
            size_t width = least(LANES, columns - at);
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                x[i] = load_part(four.at[i] + at, width) -
                       load_part(shares.at[i] + at, width) * totals[i];
            }
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                if (i < four.count)
                    store_part(out + (top + i) * columns + at, x[i], width);
            }
        }
    }
}

static void softmax_long_row(bool as_logarithm, size_t columns, float *out, const float *in) {
    float largest = fold_run(larger, -INFINITY, columns, in), run[SOFTMAX_RUN];
    double total = 0;
    for (size_t at = 0; at < columns; at += SOFTMAX_RUN) {
        size_t count = least(SOFTMAX_RUN, columns - at);
        float *powers = as_logarithm ? run : out + at;
        map_SUBTRACT(count, out + at, (const void *[]){in + at, &largest}, 2);
        map_EXP(count, powers, (const void *[]){out + at}, 0);
        total += fold_run(add, 0, count, powers);
        sheaf_spend(count);
    }
    float norm = (float)(as_logarithm ? log(total) : total);
    SHEAF_EACH_RUN (at, count, columns)
        (as_logarithm ? map_SUBTRACT : map_DIVIDE)(count, out + at,
                                                   (const void *[]){out + at, &norm}, 2);
}

static void softmax_rows(bool as_logarithm, size_t rows, size_t columns, float *out,
                         const float *in) {
    if (columns > SOFTMAX_RUN / 4) {
        for (size_t i = 0; i < rows; i++)
            softmax_long_row(as_logarithm, columns, out + i * columns, in + i * columns);
    } else if (columns > 0) {
        size_t group = SOFTMAX_RUN / columns;
        for (size_t i = 0; i < rows; i += group, sheaf_pace(0, i < rows ? SOFTMAX_RUN : 0))
            softmax_short_rows(as_logarithm, least(group, rows - i), columns, out + i * columns,
                               in + i * columns);
    }
}

/* Meanwhile it fetches the next row, whose first pass would otherwise do nothing but wait. */
static sheaf_normalizer find_normalizer(size_t count, const float *in) {
    float largest = -INFINITY;
    SHEAF_EACH_RUN (at, length, count)
        largest = fold_run(larger, largest, length, in + at);
    double total = 0;
    for (size_t at = 0, end; at < count; at = end, sheaf_spend(SOFTMAX_RUN)) {
        floats sum = splat(0);
        for (end = least(count, at + SOFTMAX_RUN); at + LANES <= end; at += LANES) {
            fetch((uintptr_t)(in + at) + count * sizeof *in);
            sum += decay(load(in + at) - largest);
        }
        if (at < end)
            sum += decay(load_padded(in + at, end - at, -INFINITY) - largest);
        total += join_lanes(add, sum)[0];
    }
    return (sheaf_normalizer){largest, (float)total};
}

static void scale_softmax(size_t count, float *out, const float *in, sheaf_normalizer normalizer,
                          float scale, float offset) {
    floats share = splat(scale / normalizer.total), base = splat(offset);
    for (size_t at = 0, end; at < count; at = end, sheaf_spend(SOFTMAX_RUN)) {
        for (end = least(count, at + SOFTMAX_RUN); at + LANES <= end; at += LANES)
            store(out + at, multiply_add(decay(load(in + at) - normalizer.largest), share, base));
        if (at < end) {
            floats x = load_padded(in + at, end - at, -INFINITY) - normalizer.largest;
            store_part(out + at, multiply_add(decay(x), share, base), end - at);
        }
    }
}

static void softmax(size_t rows, size_t columns, void *out, const void *in) {
    softmax_rows(false, rows, columns, out, in);
}

static void log_softmax(size_t rows, size_t columns, void *out, const void *in) {
    softmax_rows(true, rows, columns, out, in);
}

#endif
