/* Pooling a vector of channels at a time. */
#ifndef SHEAF_KERNELS_SIMD_POOLING_H
#define SHEAF_KERNELS_SIMD_POOLING_H

#include "kernels/simd/vector.h"
#include "kernels/windows.h"

/* The pointers are at the window, and at the first of `count` channels. */
typedef void (*window_kernel)(const sheaf_windows *shape, window at, size_t count, float *out,
                              const float *in, const float *x);

INLINE void add_some(float *to, floats x, size_t count) {
    store_part(to, load_some(to, count) + x, count);
}

INLINE ints beats(floats rival, floats best) {
    return ~((rival <= best) | is_nan(best));
}

INLINE void pool_winners_at(const sheaf_windows *shape, window at, size_t count, float *out,
                            const float *in, const float *x) {
    floats best = load_some(x, count), chosen = load_some(in, count);
    EACH_TAP (at, i, j) {
        floats rival = load_some(x + tap_offset(shape, i, j), count);
        ints wins = beats(rival, best);
        best = choose(wins, rival, best);
        chosen =
            in == x ? best : choose(wins, load_some(in + tap_offset(shape, i, j), count), chosen);
    }
    store_part(out, chosen, count);
}

INLINE void add_at_winners(bool only_positive, const sheaf_windows *shape, window at, size_t count,
                           float *out, const float *in, const float *x) {
    floats best = load_some(x, count), gradient = load_some(in, count);
    ints winner = {0}, tap = {0};
    EACH_TAP (at, i, j) {
        floats rival = load_some(x + tap_offset(shape, i, j), count);
        ints wins = beats(rival, best);
        best = choose(wins, rival, best);
        winner = (ints)choose(wins, (floats)tap, (floats)winner);
        tap += 1;
    }
    if (only_positive)
        gradient = zero_unless(best > 0, gradient);
    EACH_TAP (at, i, j) {
        add_some(out + tap_offset(shape, i, j), zero_unless(winner == 0, gradient), count);
        winner -= 1;
    }
}

INLINE void unpool_winners_at(const sheaf_windows *shape, window at, size_t count, float *out,
                              const float *in, const float *x) {
    add_at_winners(false, shape, at, count, out, in, x);
}

INLINE void unpool_positive_at(const sheaf_windows *shape, window at, size_t count, float *out,
                               const float *in, const float *x) {
    add_at_winners(true, shape, at, count, out, in, x);
}

INLINE void pool_large_average_at(const sheaf_windows *shape, window at, size_t count, float *out,
                                  const float *in, const float *x) {
    (void)x;
    double totals[LANES] = {0};
    size_t taps = at.down.count * at.across.count, left = taps;
    floats sum = {0};
    EACH_TAP (at, i, j) {
        sum += load_some(in + tap_offset(shape, i, j), count);
        if (--left % TAPS_IN_A_RUN)
            continue;
        for (size_t lane = 0; lane < LANES; lane++)
            totals[lane] += sum[lane];
        sum = (floats){0};
    }
    for (size_t lane = 0; lane < count; lane++)
        out[lane] = (float)(totals[lane] / (double)taps);
}

INLINE void pool_average_at(const sheaf_windows *shape, window at, size_t count, float *out,
                            const float *in, const float *x) {
    (void)x;
    floats sum = {0};
    EACH_TAP (at, i, j)
        sum += load_some(in + tap_offset(shape, i, j), count);
    store_part(out, sum / (float)(at.down.count * at.across.count), count);
}

INLINE void unpool_average_at(const sheaf_windows *shape, window at, size_t count, float *out,
                              const float *in, const float *x) {
    (void)x;
    floats share = load_some(in, count) / (float)(at.down.count * at.across.count);
    EACH_TAP (at, i, j)
        add_some(out + tap_offset(shape, i, j), share, count);
}

INLINE void pool_channels(window_kernel kernel, const sheaf_windows *shape, window at, float *out,
                          const float *in, const float *x) {
    size_t c = 0;
    for (; c + LANES <= shape->channels; c += LANES)
        kernel(shape, at, LANES, out + c, in + c, x + c);
    if (c < shape->channels)
        kernel(shape, at, shape->channels - c, out + c, in + c, x + c);
}

/* Most windows are two by two, and get a copy of the kernel whose loops are unrolled. */
INLINE void pool(window_kernel kernel, bool unpools, sheaf_windows shape, float *out,
                 const float *in, const float *x) {
    shape.down.dilation = shape.across.dilation = 1;
    for (size_t image = 0; image < shape.images; image++) {
        if (unpools)
            sheaf_paced_clear(out + image * input_size(&shape), input_size(&shape) * sizeof *out);
        EACH_WINDOW (at, &shape, image, image + 1) {
            size_t to = unpools ? at.input : at.output, from = unpools ? at.output : at.input;
            if (at.down.count == 2 && at.across.count == 2)
                pool_channels(kernel, &shape, (window){.down.count = 2, .across.count = 2},
                              out + to, in + from, x + at.input);
            else
                pool_channels(kernel, &shape, at, out + to, in + from, x + at.input);
        }
    }
}

static void pool_winners(const sheaf_windows *shape, void *out, const void *in, const void *x) {
    if (in == x)
        pool(pool_winners_at, false, *shape, out, x, x);
    else
        pool(pool_winners_at, false, *shape, out, in, x);
}

static void unpool_winners(const sheaf_windows *shape, void *out, const void *in, const void *x) {
    pool(unpool_winners_at, true, *shape, out, in, x);
}

static void unpool_positive(const sheaf_windows *shape, void *out, const void *in, const void *x) {
    pool(unpool_positive_at, true, *shape, out, in, x);
}

static void pool_average(const sheaf_windows *shape, void *out, const void *in, const void *x) {
    (void)x;
    if (has_large_windows(shape))
        pool(pool_large_average_at, false, *shape, out, in, in);
    else
        pool(pool_average_at, false, *shape, out, in, in);
}

static void unpool_average(const sheaf_windows *shape, void *out, const void *in, const void *x) {
    (void)x;
    pool(unpool_average_at, true, *shape, out, in, out);
}

#endif
