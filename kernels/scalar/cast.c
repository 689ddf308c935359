/* A cast widens a run of elements without loss, and then narrows them, so that it rounds once and
 * needs a loop for each dtype rather than for each pair. */
#include <complex.h>

#include "kernels/scalar/elements.h"

#define RUN 128

typedef struct wide_run {
    enum {
        SIGNED,
        UNSIGNED,
        REAL,
        COMPLEX
    } kind;
    union {
        int64_t as_SIGNED[RUN];
        uint64_t as_UNSIGNED[RUN];
        double as_REAL[RUN];
        double complex as_COMPLEX[RUN];
    };
} wide_run;

static uint64_t whole_part(double x) {
    if (x >= 0 && x < 0x1p64)
        return (uint64_t)x;
    return x < 0 && x >= -0x1p63 ? (uint64_t)(int64_t)x : 0;
}

#define WIDEN(DTYPE, KIND, read)                                                                   \
    static void widen_##DTYPE(size_t count, wide_run *restrict wide, const void *in, size_t first, \
                              size_t step) {                                                       \
        wide->kind = KIND;                                                                         \
        for (size_t i = 0; i < count; i++)                                                         \
            wide->as_##KIND[i] =                                                                   \
                read(SHEAF_##DTYPE, ((const element_##DTYPE *)in)[(first + i) * step]);            \
    }

#define AS_IT_IS(dtype, x) (x)
#define AS_SIGNED(dtype, x) (int64_t)(x)

EACH_BOOL(WIDEN, SIGNED, AS_SIGNED)
EACH_SIGNED(WIDEN, SIGNED, AS_SIGNED)
EACH_UNSIGNED(WIDEN, UNSIGNED, AS_IT_IS)
EACH_HALF(WIDEN, REAL, sheaf_half_widen)
EACH_FLOAT(WIDEN, REAL, AS_IT_IS)
EACH_COMPLEX(WIDEN, COMPLEX, AS_IT_IS)

#define NARROW_KIND(DTYPE, KIND, write)                                                            \
    for (size_t i = 0, end = wide->kind == (KIND) ? count : 0; i < end; i++)                       \
    ((element_##DTYPE *)out)[first + i] = (element_##DTYPE)write(SHEAF_##DTYPE, wide->as_##KIND[i])

#define NARROW(DTYPE, from_integer, from_float)                                                    \
    static void narrow_##DTYPE(size_t count, const wide_run *restrict wide, void *out,             \
                               size_t first) {                                                     \
        NARROW_KIND(DTYPE, SIGNED, from_integer);                                                  \
        NARROW_KIND(DTYPE, UNSIGNED, from_integer);                                                \
        NARROW_KIND(DTYPE, REAL, from_float);                                                      \
        NARROW_KIND(DTYPE, COMPLEX, from_float);                                                   \
    }

#define TO_BOOL(dtype, x) ((x) != 0)
#define TO_WHOLE(dtype, x) whole_part((double)(x))
#define TO_HALF(dtype, x) sheaf_half_narrow(dtype, (double)(x))

EACH_BOOL(NARROW, TO_BOOL, TO_BOOL)
EACH_INTEGER(NARROW, AS_IT_IS, TO_WHOLE)
EACH_HALF(NARROW, TO_HALF, TO_HALF)
EACH_FLOAT(NARROW, AS_IT_IS, AS_IT_IS)
EACH_COMPLEX(NARROW, AS_IT_IS, AS_IT_IS)

typedef void (*widener)(size_t count, wide_run *wide, const void *in, size_t first, size_t step);
typedef void (*narrower)(size_t count, const wide_run *wide, void *out, size_t first);

__attribute__((noinline)) static void cast(size_t count, void *out, const void *in,
                                           unsigned scalar_mask, widener widen, narrower narrow) {
    wide_run wide;
    for (size_t first = 0; first < count; first += RUN) {
        size_t length = count - first < RUN ? count - first : RUN;
        widen(length, &wide, in, first, step_of(scalar_mask, 0));
        narrow(length, &wide, out, first);
    }
}

#define DEFINE(TO, FROM)                                                                           \
    static void cast_##FROM##_##TO(size_t count, void *out, const void *const inputs[],            \
                                   unsigned scalar_mask) {                                         \
        cast(count, out, inputs[0], scalar_mask, widen_##FROM, narrow_##TO);                       \
    }

#define ENTRY(TO, FROM) [SHEAF_##FROM][SHEAF_##TO] = cast_##FROM##_##TO,

/* A macro cannot expand within itself, so the outer list is spelled out. */
#define EACH_PAIR(X)                                                                               \
    EACH_CASTABLE(X, BOOL)                                                                         \
    EACH_CASTABLE(X, INT8)                                                                         \
    EACH_CASTABLE(X, INT16)                                                                        \
    EACH_CASTABLE(X, INT32)                                                                        \
    EACH_CASTABLE(X, INT64)                                                                        \
    EACH_CASTABLE(X, UINT8)                                                                        \
    EACH_CASTABLE(X, UINT16)                                                                       \
    EACH_CASTABLE(X, UINT32)                                                                       \
    EACH_CASTABLE(X, UINT64)                                                                       \
    EACH_CASTABLE(X, FLOAT16)                                                                      \
    EACH_CASTABLE(X, BFLOAT16)                                                                     \
    EACH_CASTABLE(X, FLOAT32)                                                                      \
    EACH_CASTABLE(X, FLOAT64)                                                                      \
    EACH_CASTABLE(X, COMPLEX64)                                                                    \
    EACH_CASTABLE(X, COMPLEX128)

EACH_PAIR(DEFINE)

const sheaf_elementwise_kernel sheaf_scalar_casts[SHEAF_DTYPE_COUNT][SHEAF_DTYPE_COUNT] = {
    EACH_PAIR(ENTRY)};
