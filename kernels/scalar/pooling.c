/* Pooling a window and a channel at a time. */
#include <string.h>

#include "kernels/scalar/elements.h"
#include "kernels/scalar/images.h"
#include "kernels/windows.h"

#define DEFINE_POOLING(name, DTYPE, unpools)                                                       \
    static void name##_##DTYPE(const sheaf_windows *shape, void *out, const void *in,              \
                               const void *x) {                                                    \
        if (unpools)                                                                               \
            sheaf_paced_clear(out, shape->images *input_size(shape) * sizeof(element_##DTYPE));    \
        EACH_WINDOW (at, shape, 0, shape->images)                                                  \
            for (size_t c = 0; c < shape->channels; c++)                                           \
                name##_at_##DTYPE(shape, &at, c, out, in, x);                                      \
    }

#define CHANNEL_KERNEL(name, DTYPE)                                                                \
    static void name##_at_##DTYPE(const sheaf_windows *shape, const window *at, size_t c,          \
                                  element_##DTYPE out[], const element_##DTYPE in[],               \
                                  const element_##DTYPE x[])

#define DEFINE(DTYPE, ...)                                                                         \
    static size_t winner_##DTYPE(const sheaf_windows *shape, const window *at, size_t c,           \
                                 const element_##DTYPE x[]) {                                      \
        size_t best = at->input + c;                                                               \
        EACH_TAP (*at, i, j) {                                                                     \
            size_t tap = at->input + tap_offset(shape, i, j) + c;                                  \
            best = x[tap] <= x[best] || NOT_A_NUMBER(x[best]) ? best : tap;                        \
        }                                                                                          \
        return best;                                                                               \
    }                                                                                              \
    CHANNEL_KERNEL(pool_winners, DTYPE) {                                                          \
        out[at->output + c] = in[winner_##DTYPE(shape, at, c, x)];                                 \
    }                                                                                              \
    CHANNEL_KERNEL(unpool_winners, DTYPE) {                                                        \
        out[winner_##DTYPE(shape, at, c, x)] += in[at->output + c];                                \
    }                                                                                              \
    CHANNEL_KERNEL(unpool_positive, DTYPE) {                                                       \
        size_t winner = winner_##DTYPE(shape, at, c, x);                                           \
        out[winner] += x[winner] > 0 ? in[at->output + c] : 0;                                     \
    }                                                                                              \
    CHANNEL_KERNEL(pool_average, DTYPE) {                                                          \
        (void)x;                                                                                   \
        size_t taps = at->down.count * at->across.count, left = taps;                              \
        element_##DTYPE sum = 0;                                                                   \
        double total = 0;                                                                          \
        EACH_TAP (*at, i, j) {                                                                     \
            sum += in[at->input + tap_offset(shape, i, j) + c];                                    \
            if (--left % TAPS_IN_A_RUN == 0 && (!left || has_large_windows(shape))) {              \
                total += sum;                                                                      \
                sum = 0;                                                                           \
            }                                                                                      \
        }                                                                                          \
        out[at->output + c] = (element_##DTYPE)(total / (double)taps);                             \
    }                                                                                              \
    CHANNEL_KERNEL(unpool_average, DTYPE) {                                                        \
        (void)x;                                                                                   \
        element_##DTYPE share =                                                                    \
            in[at->output + c] / (element_##DTYPE)(at->down.count * at->across.count);             \
        EACH_TAP (*at, i, j)                                                                       \
            out[at->input + tap_offset(shape, i, j) + c] += share;                                 \
    }                                                                                              \
    DEFINE_POOLING(pool_winners, DTYPE, false)                                                     \
    DEFINE_POOLING(unpool_winners, DTYPE, true)                                                    \
    DEFINE_POOLING(unpool_positive, DTYPE, true)                                                   \
    DEFINE_POOLING(pool_average, DTYPE, false)                                                     \
    DEFINE_POOLING(unpool_average, DTYPE, true)

EACH_FLOAT(DEFINE, )

#define ENTRY(DTYPE, name) [SHEAF_##DTYPE] = name##_##DTYPE,

const sheaf_pooling_kernel sheaf_scalar_poolings[SHEAF_POOLING_COUNT][SHEAF_DTYPE_COUNT] = {
    [SHEAF_POOL_WINNERS] = {EACH_FLOAT(ENTRY, pool_winners)},
    [SHEAF_UNPOOL_WINNERS] = {EACH_FLOAT(ENTRY, unpool_winners)},
    [SHEAF_UNPOOL_POSITIVE_WINNERS] = {EACH_FLOAT(ENTRY, unpool_positive)},
    [SHEAF_POOL_AVERAGE] = {EACH_FLOAT(ENTRY, pool_average)},
    [SHEAF_UNPOOL_AVERAGE] = {EACH_FLOAT(ENTRY, unpool_average)},
};
