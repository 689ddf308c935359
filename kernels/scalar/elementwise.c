/* Plain elementwise kernels, for every dtype. */
#include <string.h>
#include <tgmath.h>

#include "kernels/scalar/elements.h"

static uint64_t signed_floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1) /* the lowest value over -1 would trap */
        return (uint64_t)a * (uint64_t)b;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t signed_remainder(int64_t a, int64_t b) {
    return b ? (uint64_t)a - signed_floor_divide(a, b) * (uint64_t)b : 0;
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static uint64_t signed_power(int64_t base, int64_t exponent) {
    bool is_fraction = exponent < 0 && base != 1 && base != -1;
    return is_fraction ? 0 : unsigned_power((uint64_t)base, (uint64_t)exponent);
}

static double real_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0.0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Flooring a / b would be wrong where the division rounds up to a whole number, as 1 / 0.1 does. */
static double real_floor_divide(double a, double b) {
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0.0, a / b) : quotient;
}

static uint64_t signed_right_shift(int64_t a, uint64_t count) {
    return (uint64_t)(a >> (count < 64 ? count : 63));
}

static double sigmoid(double x) {
    double decay = exp(-fabs(x));
    return (x < 0 ? decay : 1) / (1 + decay);
}

static double normal_share(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_slope(double x) {
    return normal_share(x) + x * exp(-x * x / 2) * SHEAF_NORMAL_PEAK;
}

static double gelu_logit(double x) {
    return x * (SHEAF_GELU_LINEAR + SHEAF_GELU_CUBIC * x * x);
}

static double gelu_tanh_slope(double x) {
    double share = sigmoid(gelu_logit(x)), weight = x * share * sigmoid(-gelu_logit(x));
    return share + weight * SHEAF_GELU_LINEAR + weight * x * x * (3 * SHEAF_GELU_CUBIC);
}

static bool same_string(sheaf_string a, sheaf_string b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

/* A row is the dtypes, the operation, its form, and its result from `a` and `b` of `dtype`. */
#define OPERATIONS(X)                                                                              \
    EACH_NUMBER(X, ADD, BINARY, WRAPPING(a) + WRAPPING(b))                                         \
    EACH_NUMBER(X, SUBTRACT, BINARY, WRAPPING(a) - WRAPPING(b))                                    \
    EACH_NUMBER(X, MULTIPLY, BINARY, WRAPPING(a) * WRAPPING(b))                                    \
    EACH_FLOAT(X, DIVIDE, BINARY, a / b)                                                           \
    EACH_FLOAT(X, DIVIDE_OR_ZERO, BINARY, b == 0 ? 0 : a / b)                                      \
    EACH_SIGNED(X, FLOOR_DIVIDE, BINARY, signed_floor_divide(a, b))                                \
    EACH_UNSIGNED(X, FLOOR_DIVIDE, BINARY, b ? a / b : 0)                                          \
    EACH_FLOAT(X, FLOOR_DIVIDE, BINARY, real_floor_divide(a, b))                                   \
    EACH_SIGNED(X, REMAINDER, BINARY, signed_remainder(a, b))                                      \
    EACH_UNSIGNED(X, REMAINDER, BINARY, b ? a % b : 0)                                             \
    EACH_FLOAT(X, REMAINDER, BINARY, real_remainder(a, b))                                         \
    EACH_SIGNED(X, POWER, BINARY, signed_power(a, b))                                              \
    EACH_UNSIGNED(X, POWER, BINARY, unsigned_power(a, b))                                          \
    EACH_FLOAT(X, POWER, BINARY, pow(a, b))                                                        \
    EACH_ORDERED(X, MAXIMUM, BINARY, a > b || NOT_A_NUMBER(a) ? a : b)                             \
    EACH_ORDERED(X, MINIMUM, BINARY, a < b || NOT_A_NUMBER(a) ? a : b)                             \
    EACH_FLOAT(X, ATAN2, BINARY, atan2(a, b))                                                      \
    EACH_INTEGER(X, BITWISE_AND, BINARY, WRAPPING(a) & WRAPPING(b))                                \
    EACH_INTEGER(X, BITWISE_OR, BINARY, WRAPPING(a) | WRAPPING(b))                                 \
    EACH_INTEGER(X, BITWISE_XOR, BINARY, WRAPPING(a) ^ WRAPPING(b))                                \
    EACH_INTEGER(X, LEFT_SHIFT, BINARY, WRAPPING(b) < 64 ? WRAPPING(a) << b : 0)                   \
    EACH_SIGNED(X, RIGHT_SHIFT, BINARY, signed_right_shift(a, WRAPPING(b)))                        \
    EACH_UNSIGNED(X, RIGHT_SHIFT, BINARY, WRAPPING(b) < 64 ? WRAPPING(a) >> b : 0)                 \
    EACH_NUMBER(X, RELU_GRADIENT, BINARY, b > 0 ? a : 0)                                           \
    EACH_NUMBER(X, NEGATIVE, UNARY, -WRAPPING(a))                                                  \
    EACH_SIGNED(X, ABS, UNARY, a < 0 ? -WRAPPING(a) : WRAPPING(a))                                 \
    EACH_UNSIGNED(X, ABS, UNARY, a)                                                                \
    EACH_FLOAT(X, ABS, UNARY, fabs(a))                                                             \
    EACH_INTEGER(X, SIGN, UNARY, a > 0 ? 1 : -(a != 0))                                            \
    EACH_FLOAT(X, SIGN, UNARY, isnan(a) ? a : (a > 0) - (a < 0))                                   \
    EACH_NUMBER(X, SQUARE, UNARY, WRAPPING(a) * WRAPPING(a))                                       \
    EACH_NUMBER(X, RELU, UNARY, a <= 0 ? 0 : a)                                                    \
    EACH_INTEGER(X, FLOOR, UNARY, a)                                                               \
    EACH_FLOAT(X, FLOOR, UNARY, floor(a))                                                          \
    EACH_INTEGER(X, CEIL, UNARY, a)                                                                \
    EACH_FLOAT(X, CEIL, UNARY, ceil(a))                                                            \
    EACH_INTEGER(X, ROUND, UNARY, a)                                                               \
    EACH_FLOAT(X, ROUND, UNARY, rint(a))                                                           \
    EACH_FLOAT(X, SQRT, UNARY, sqrt(a))                                                            \
    EACH_FLOAT(X, EXP, UNARY, exp(a))                                                              \
    EACH_FLOAT(X, EXPM1, UNARY, expm1(a))                                                          \
    EACH_FLOAT(X, LOG, UNARY, log(a))                                                              \
    EACH_FLOAT(X, LOG1P, UNARY, log1p(a))                                                          \
    EACH_FLOAT(X, TANH, UNARY, tanh(a))                                                            \
    EACH_FLOAT(X, SIGMOID, UNARY, sigmoid(a))                                                      \
    EACH_FLOAT(X, ERF, UNARY, erf(a))                                                              \
    EACH_FLOAT(X, GELU, UNARY, normal_share(a) * (a))                                              \
    EACH_FLOAT(X, GELU_TANH, UNARY, sigmoid(gelu_logit(a)) * (a))                                  \
    EACH_FLOAT(X, GELU_GRADIENT, BINARY, gelu_slope(b) * (a))                                      \
    EACH_FLOAT(X, GELU_TANH_GRADIENT, BINARY, gelu_tanh_slope(b) * (a))                            \
    EACH_FLOAT(X, SIN, UNARY, sin(a))                                                              \
    EACH_FLOAT(X, COS, UNARY, cos(a))                                                              \
    EACH_ORDERED(X, LESS, RELATION, a < b)                                                         \
    EACH_ORDERED(X, LESS_EQUAL, RELATION, a <= b)                                                  \
    EACH_ORDERED(X, GREATER, RELATION, a > b)                                                      \
    EACH_ORDERED(X, GREATER_EQUAL, RELATION, a >= b)                                               \
    EACH_ORDERED(X, EQUAL, RELATION, a == b)                                                       \
    EACH_COMPLEX(X, EQUAL, RELATION, a == b)                                                       \
    EACH_HALF(X, EQUAL, RELATION, sheaf_half_widen(dtype, a) == sheaf_half_widen(dtype, b))        \
    EACH_STRING(X, EQUAL, RELATION, same_string(a, b))                                             \
    EACH_ORDERED(X, NOT_EQUAL, RELATION, a != b)                                                   \
    EACH_COMPLEX(X, NOT_EQUAL, RELATION, a != b)                                                   \
    EACH_HALF(X, NOT_EQUAL, RELATION, sheaf_half_widen(dtype, a) != sheaf_half_widen(dtype, b))    \
    EACH_STRING(X, NOT_EQUAL, RELATION, !same_string(a, b))                                        \
    EACH_NUMBER(X, IS_FINITE, PREDICATE, isfinite((double)a) != 0)                                 \
    EACH_NUMBER(X, IS_NAN, PREDICATE, NOT_A_NUMBER(a) != 0)                                        \
    EACH_BOOL(X, LOGICAL_AND, RELATION, a &&b)                                                     \
    EACH_BOOL(X, LOGICAL_OR, RELATION, a || b)                                                     \
    EACH_BOOL(X, LOGICAL_NOT, PREDICATE, !a)                                                       \
    EACH_DTYPE(X, WHERE, CHOICE, conditions[i * step_of(scalar_mask, 0)] ? a : b)

#define READ(DTYPE, input) ((const element_##DTYPE *)inputs[input])[i * step_of(scalar_mask, input)]

#define UNARY(DTYPE, result)                                                                       \
    element_##DTYPE a = READ(DTYPE, 0);                                                            \
    ((element_##DTYPE *)out)[i] = (element_##DTYPE)(result)

#define BINARY(DTYPE, result)                                                                      \
    element_##DTYPE b = READ(DTYPE, 1);                                                            \
    UNARY(DTYPE, result)

#define PREDICATE(DTYPE, result)                                                                   \
    element_##DTYPE a = READ(DTYPE, 0);                                                            \
    ((element_BOOL *)out)[i] = (result)

#define RELATION(DTYPE, result)                                                                    \
    element_##DTYPE b = READ(DTYPE, 1);                                                            \
    PREDICATE(DTYPE, result)

#define CHOICE(DTYPE, result)                                                                      \
    const element_BOOL *conditions = inputs[0];                                                    \
    element_##DTYPE a = READ(DTYPE, 1), b = READ(DTYPE, 2);                                        \
    ((element_##DTYPE *)out)[i] = (result)

#define DEFINE(DTYPE, OPERATION, FORM, result)                                                     \
    static void apply_##OPERATION##_##DTYPE(                                                       \
        size_t count, void *out, const void *const inputs[restrict], unsigned scalar_mask) {       \
        const sheaf_dtype dtype = SHEAF_##DTYPE;                                                   \
        (void)dtype;                                                                               \
        for (size_t i = 0; i < count; i++) {                                                       \
            FORM(DTYPE, result);                                                                   \
        }                                                                                          \
    }

#define ENTRY(DTYPE, OPERATION, FORM, result)                                                      \
    [SHEAF_##OPERATION][SHEAF_##DTYPE] = apply_##OPERATION##_##DTYPE,

OPERATIONS(DEFINE)

const sheaf_elementwise_kernel sheaf_scalar_elementwise[SHEAF_ELEMENTWISE_COUNT]
                                                       [SHEAF_DTYPE_COUNT] = {OPERATIONS(ENTRY)};
