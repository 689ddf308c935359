/* Elementwise operations on float32. Every element goes through the same vector code. */
#ifndef SHEAF_KERNELS_SIMD_ELEMENTWISE_H
#define SHEAF_KERNELS_SIMD_ELEMENTWISE_H

#include "kernels/simd/gaussian.h"

#define MOST_INPUTS 4

/* How an operation's inputs and its result are stored. Bytes travel as the bits of `ints`. */
typedef struct form {
    size_t arity;
    bool takes_bytes; /* as its first input */
    bool gives_bytes;
} form;

#define UNARY ((form){1, false, false})
#define BINARY ((form){2, false, false})
#define PREDICATE ((form){1, false, true})
#define RELATION ((form){2, false, true})
#define FROM_BYTES ((form){1, true, false})
#define CHOICE ((form){3, true, false})

typedef floats (*lane_function)(const floats inputs[MOST_INPUTS]);

INLINE floats read_whole(bool bytes, const void *input, size_t at) {
    return bytes ? (floats)load_bytes((const uint8_t *)input + at)
                 : load((const float *)input + at);
}

INLINE floats read_part(bool bytes, const void *input, size_t count) {
    if (!bytes)
        return load_part(input, count);
    uint8_t padded[LANES] = {0};
    memcpy(padded, input, count);
    return (floats)load_bytes(padded);
}

/* By its bits, since it may be an integer that float arithmetic would take for a NaN and change. */
INLINE floats read_repeated(bool bytes, const void *input) {
    int32_t bits = *(const uint8_t *)input;
    if (!bytes)
        memcpy(&bits, input, sizeof bits);
    return (floats)((ints){0} + bits);
}

INLINE void write_whole(bool bytes, void *out, size_t at, floats x) {
    if (bytes)
        store_bytes((uint8_t *)out + at, (ints)x & 1);
    else
        store((float *)out + at, x);
}

INLINE void write_part(bool bytes, void *out, floats x, size_t count) {
    if (!bytes) {
        store_part(out, x, count);
        return;
    }
    uint8_t padded[LANES];
    write_whole(true, padded, 0, x);
    memcpy(out, padded, count);
}

/* Applies `function` to the vector at `at`, or to its first `count` lanes if those are all. */
INLINE floats apply_at(lane_function function, form kind, const void *const inputs[],
                       const floats repeated[], unsigned scalar_mask, size_t at, size_t count) {
    floats x[MOST_INPUTS] = {0};
    UNROLLED
    for (size_t i = 0; i < kind.arity; i++) {
        bool bytes = kind.takes_bytes && i == 0;
        x[i] = scalar_mask >> i & 1 ? repeated[i]
               : count < LANES      ? read_part(bytes, inputs[i], count)
                                    : read_whole(bytes, inputs[i], at);
    }
    return function(x);
}

INLINE void apply_along(lane_function function, form kind, size_t end, void *out,
                        const void *const inputs[], const floats repeated[], unsigned scalar_mask) {
    _Pragma("GCC unroll 2") for (size_t at = 0; at < end; at += LANES) {
        write_whole(kind.gives_bytes, out, at,
                    apply_at(function, kind, inputs, repeated, scalar_mask, at, LANES));
    }
}

INLINE void map(lane_function function, form kind, size_t count, void *out,
                const void *const given[], unsigned scalar_mask) {
    if (count == 0)
        return;
    const void *inputs[MOST_INPUTS] = {0};
    floats repeated[MOST_INPUTS] = {0};
    UNROLLED
    for (size_t i = 0; i < kind.arity; i++) {
        inputs[i] = given[i];
        repeated[i] = read_repeated(kind.takes_bytes && i == 0, given[i]);
    }
    /* The last vector may overlap the one before, so it is read before anything is overwritten. */
    size_t last = count < LANES ? 0 : count - LANES;
    floats ending = apply_at(function, kind, inputs, repeated, scalar_mask, last, count);
    if (count < LANES) {
        write_part(kind.gives_bytes, out, ending, count);
        return;
    }
    /* The usual masks get loops that test nothing. */
    if (scalar_mask == 0)
        apply_along(function, kind, last, out, inputs, repeated, 0);
    else if (kind.arity == 2 && scalar_mask == 1)
        apply_along(function, kind, last, out, inputs, repeated, 1);
    else if (kind.arity == 2 && scalar_mask == 2)
        apply_along(function, kind, last, out, inputs, repeated, 2);
    else if (kind.arity > 2)
        apply_along(function, kind, last, out, inputs, repeated, scalar_mask);
    else
        for (size_t at = 0; at < last; at += LANES)
            write_whole(kind.gives_bytes, out, at, ending);
    write_whole(kind.gives_bytes, out, last, ending);
}

/* A row is the operation, its form, and its result from `a`, `b` and `c`. */
#define VECTOR_OPERATIONS(X)                                                                       \
    X(ADD, BINARY, a + b)                                                                          \
    X(SUBTRACT, BINARY, a - b)                                                                     \
    X(MULTIPLY, BINARY, (a) * (b))                                                                 \
    X(DIVIDE, BINARY, a / b)                                                                       \
    X(DIVIDE_OR_ZERO, BINARY, zero_unless(b != 0, a / b))                                          \
    X(MAXIMUM, BINARY, maximum(a, b))                                                              \
    X(MINIMUM, BINARY, minimum(a, b))                                                              \
    X(RELU_GRADIENT, BINARY, zero_unless(b > 0, a))                                                \
    X(NEGATIVE, UNARY, -a)                                                                         \
    X(ABS, UNARY, absolute(a))                                                                     \
    X(SIGN, UNARY, choose(is_nan(a), a, zero_unless(a != 0, with_sign_of(a, splat(1)))))           \
    X(SQUARE, UNARY, (a) * (a))                                                                    \
    X(RELU, UNARY, relu(a))                                                                        \
    X(SQRT, UNARY, square_root(a))                                                                 \
    X(EXP, UNARY, exponential(a))                                                                  \
    X(LOG, UNARY, logarithm(a))                                                                    \
    X(TANH, UNARY, hyperbolic_tangent(a))                                                          \
    X(SIGMOID, UNARY, sigmoid(a))                                                                  \
    X(ERF, UNARY, error_function(a))                                                               \
    X(GELU, UNARY, exact_gelu(a, false))                                                           \
    X(GELU_TANH, UNARY, tanh_gelu(a, false))                                                       \
    X(GELU_GRADIENT, BINARY, exact_gelu(b, true) * (a))                                            \
    X(GELU_TANH_GRADIENT, BINARY, tanh_gelu(b, true) * (a))                                        \
    X(LESS, RELATION, a < b)                                                                       \
    X(LESS_EQUAL, RELATION, a <= b)                                                                \
    X(GREATER, RELATION, a > b)                                                                    \
    X(GREATER_EQUAL, RELATION, a >= b)                                                             \
    X(EQUAL, RELATION, a == b)                                                                     \
    X(NOT_EQUAL, RELATION, a != b)                                                                 \
    X(IS_FINITE, PREDICATE, absolute(a) < INFINITY)                                                \
    X(IS_NAN, PREDICATE, is_nan(a))

#define DEFINE_MAP(OPERATION, FORM, result)                                                        \
    INLINE floats lanes_##OPERATION(const floats inputs[MOST_INPUTS]) {                            \
        floats a = inputs[0], b = inputs[1], c = inputs[2];                                        \
        (void)b, (void)c;                                                                          \
        return (floats)(result);                                                                   \
    }                                                                                              \
    static void map_##OPERATION(size_t count, void *out, const void *const inputs[],               \
                                unsigned scalar_mask) {                                            \
        map(lanes_##OPERATION, FORM, count, out, inputs, scalar_mask);                             \
    }

VECTOR_OPERATIONS(DEFINE_MAP)
DEFINE_MAP(CAST_BYTES, FROM_BYTES, __builtin_convertvector((ints)a, floats))
DEFINE_MAP(CHOOSE, CHOICE, choose((ints)a != 0, b, c))
DEFINE_MAP(COPY, UNARY, a)

static void map_WHERE(size_t count, void *out, const void *const inputs[], unsigned scalar_mask) {
    if (!(scalar_mask & 1)) {
        map_CHOOSE(count, out, inputs, scalar_mask);
        return;
    }
    unsigned chosen = *(const uint8_t *)inputs[0] ? 1 : 2;
    if (inputs[chosen] != out)
        map_COPY(count, out, inputs + chosen, scalar_mask >> chosen & 1);
}

#endif
