/* Plain reductions, argmax and argmin, for every dtype. */
#include <math.h>
#include <string.h>

#include "kernels/pairwise.h"
#include "kernels/scalar/elements.h"

/* The limits of an integer dtype. */
#define SIGNED_HIGHEST(x) (UINT64_MAX >> (65 - 8 * sizeof(x)))
#define SIGNED_LOWEST(x) (~SIGNED_HIGHEST(x))

#define LARGER (a > b || NOT_A_NUMBER(a) ? a : b)
#define SMALLER (a < b || NOT_A_NUMBER(a) ? a : b)

/* A row is the dtypes, the reduction, its result on nothing, and how `a` takes in `b`. */
#define FOLDS(X)                                                                                   \
    EACH_NUMBER(X, SUM, 0, WRAPPING(a) + WRAPPING(b))                                              \
    EACH_NUMBER(X, PRODUCT, 1, WRAPPING(a) * WRAPPING(b))                                          \
    EACH_BOOL(X, MAX, 0, LARGER)                                                                   \
    EACH_SIGNED(X, MAX, SIGNED_LOWEST(a), LARGER)                                                  \
    EACH_UNSIGNED(X, MAX, 0, LARGER)                                                               \
    EACH_FLOAT(X, MAX, -INFINITY, LARGER)                                                          \
    EACH_BOOL(X, MIN, 1, SMALLER)                                                                  \
    EACH_SIGNED(X, MIN, SIGNED_HIGHEST(a), SMALLER)                                                \
    EACH_UNSIGNED(X, MIN, UINT64_MAX, SMALLER)                                                     \
    EACH_FLOAT(X, MIN, INFINITY, SMALLER)

#define DEFINE_FOLD(DTYPE, REDUCTION, start, joined)                                               \
    static void fold_##REDUCTION##_##DTYPE(size_t rows, size_t width, size_t stride, void *out,    \
                                           const void *in) {                                       \
        for (size_t j = 0; j < width; j++) {                                                       \
            element_##DTYPE a = (element_##DTYPE)(start);                                          \
            for (size_t i = 0; i < rows; i++) {                                                    \
                element_##DTYPE b = ((const element_##DTYPE *)in)[i * stride + j];                 \
                a = (element_##DTYPE)(joined);                                                     \
            }                                                                                      \
            ((element_##DTYPE *)out)[j] = a;                                                       \
        }                                                                                          \
    }                                                                                              \
    static void reduce_##REDUCTION##_##DTYPE(size_t outer, size_t reduced, size_t inner,           \
                                             void *out, const void *in) {                          \
        static const sheaf_reducer reducer = {fold_##REDUCTION##_##DTYPE, sizeof(element_##DTYPE), \
                                              1};                                                  \
        sheaf_reduce_pairwise(&reducer, outer, reduced, inner, out, in);                           \
    }

/* A row is the dtypes, the reduction, and whether `b` beats the best so far, `a`. */
#define SEARCHES(X)                                                                                \
    EACH_ORDERED(X, ARGMAX, !(b <= a))                                                             \
    EACH_ORDERED(X, ARGMIN, !(b >= a))

#define DEFINE_SEARCH(DTYPE, REDUCTION, beats)                                                     \
    static size_t search_##REDUCTION##_##DTYPE(size_t count, const element_##DTYPE *in,            \
                                               size_t stride) {                                    \
        size_t best = 0;                                                                           \
        element_##DTYPE a = in[0];                                                                 \
        for (size_t i = 1; i < count && !NOT_A_NUMBER(a); sheaf_pace(i++, 1)) {                    \
            element_##DTYPE b = in[i * stride];                                                    \
            best = (beats) ? i : best;                                                             \
            a = (beats) ? b : a;                                                                   \
        }                                                                                          \
        return best;                                                                               \
    }                                                                                              \
    static void reduce_##REDUCTION##_##DTYPE(size_t outer, size_t reduced, size_t inner,           \
                                             void *out, const void *in) {                          \
        const element_##DTYPE *elements = in;                                                      \
        SHEAF_EACH_PACED (i, inner ? outer : 0, reduced * inner)                                   \
            SHEAF_EACH_PACED (j, inner, reduced)                                                   \
                ((int32_t *)out)[i * inner + j] =                                                  \
                    reduced ? (int32_t)search_##REDUCTION##_##DTYPE(                               \
                                  reduced, elements + i * reduced * inner + j, inner)              \
                            : 0;                                                                   \
    }

FOLDS(DEFINE_FOLD)
SEARCHES(DEFINE_SEARCH)

/* A row gives `decisive` if it holds one, and else the opposite. */
static void scan_bools(bool decisive, size_t rows, size_t columns, uint8_t *out,
                       const uint8_t *in) {
    SHEAF_EACH_PACED (i, rows, columns) {
        out[i] = !decisive;
        SHEAF_EACH_RUN (first, length, columns)
            if (memchr(in + i * columns + first, decisive, length)) {
                out[i] = decisive;
                break;
            }
    }
}

static void reduce_all(size_t outer, size_t reduced, size_t inner, void *out, const void *in) {
    if (inner == 1)
        scan_bools(false, outer, reduced, out, in);
    else
        reduce_MIN_BOOL(outer, reduced, inner, out, in);
}

static void reduce_any(size_t outer, size_t reduced, size_t inner, void *out, const void *in) {
    if (inner == 1)
        scan_bools(true, outer, reduced, out, in);
    else
        reduce_MAX_BOOL(outer, reduced, inner, out, in);
}

#define ENTRY(DTYPE, REDUCTION, ...)                                                               \
    [SHEAF_REDUCE_##REDUCTION][SHEAF_##DTYPE] = reduce_##REDUCTION##_##DTYPE,

const sheaf_reduction_kernel sheaf_scalar_reductions[SHEAF_REDUCTION_COUNT][SHEAF_DTYPE_COUNT] = {
    [SHEAF_REDUCE_ALL][SHEAF_BOOL] = reduce_all,
    [SHEAF_REDUCE_ANY][SHEAF_BOOL] = reduce_any,
    FOLDS(ENTRY) SEARCHES(ENTRY)};
