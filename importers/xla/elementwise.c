/* Arithmetic, comparisons, bit operations and conversions. */
#include <math.h>
#include <string.h>

#include "computations/patterns/pattern.h"
#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

#define BUILD(call, ...) SHEAF_FORMULA((call)->builder, __VA_ARGS__)

static int width_of(sheaf_dtype dtype) {
    return (int)sheaf_dtypes[dtype].size * CHAR_BIT;
}

static sheaf_dtype integers_like(sheaf_dtype dtype, bool is_signed) {
    return (is_signed ? SHEAF_INT8 : SHEAF_UINT8) +
           (unsigned)__builtin_ctzl(sheaf_dtypes[dtype].size);
}

/* A scalar of an integer dtype, from the low bits of `bits`. */
static sheaf_node *word(sheaf_lowering *call, sheaf_dtype dtype, uint64_t bits) {
    return cast(call, int64(call, (int64_t)bits), dtype);
}

static sheaf_node *bitcast(sheaf_lowering *call, sheaf_node *x, sheaf_dtype dtype) {
    return APPLY(call, "bitcast", x, sheaf_build_scalar(call->builder, dtype, 0));
}

static bool is_constant(sheaf_node *node, double wanted) {
    double found;
    return node && !rank_of(node) && sheaf_constant_of(node, &found) && found == wanted;
}

sheaf_node *sheaf_xla_order_key(sheaf_lowering *call, sheaf_node *x) {
    if (!is_in(x, SHEAF_FLOATS))
        return x;
    sheaf_dtype dtype = integers_like(dtype_of(x), true);
    return BUILD(call, "i, rest: bitwise_xor(i, bitwise_and(right_shift(i, 63), rest))",
                 bitcast(call, x, dtype), word(call, dtype, UINT64_MAX >> (65 - width_of(dtype))));
}

static sheaf_node *lower_compare(sheaf_lowering *call) {
    static const char *const names[][2] = {{"EQ", "equal"},   {"NE", "not_equal"},
                                           {"LT", "less"},    {"LE", "less_equal"},
                                           {"GT", "greater"}, {"GE", "greater_equal"}};
    const xla_message *message = message_of(call);
    bool is_total = !strcmp(message->comparison_type, "TOTALORDER");
    for (size_t i = 0; is_total && i < call->count; i++)
        call->in[i] = sheaf_xla_order_key(call, call->in[i]);
    for (size_t i = 0; i < SHEAF_COUNT(names); i++)
        if (!strcmp(message->comparison_direction, names[i][0]))
            return sheaf_lower_apply(call, names[i][1], call->count, call->in);
    return SHEAF_REFUSE(call->builder, "\"%.20s\" is no direction", message->comparison_direction);
}

/* A module has no rules for gradients, so at 0 only its name tells jax.nn.relu, whose slope there
 * is 0, from a maximum, whose slope is a half. */
static sheaf_node *lower_maximum(sheaf_lowering *call) {
    const char *name = ((const xla_call *)call)->computation->message->name;
    if (strstr(name, "relu") && is_in(call->in[0], SHEAF_FLOATS) && is_constant(call->in[1], 0))
        return APPLY(call, "relu", call->in[0]);
    return APPLY(call, "maximum", call->in[0], call->in[1]);
}

static sheaf_node *lower_select(sheaf_lowering *call) {
    sheaf_node *condition = sheaf_node_origin(call->in[0]), *kept = call->in[1];
    if (is_op(condition, "greater") && is_in(kept, SHEAF_FLOATS) && is_constant(call->in[2], 0) &&
        is_constant(condition->operands[1], 0) &&
        sheaf_type_equal(condition->operands[0]->type, kept->type) &&
        condition->operands[0] != kept)
        return APPLY(call, "relu_gradient", kept, APPLY(call, "relu", condition->operands[0]));
    return APPLY(call, "where", call->in[0], kept, call->in[2]);
}

/* `x` if `node` is 1 + exp(-x). */
static sheaf_node *logit_of(sheaf_node *node) {
    for (size_t i = 0; i < 2 && is_op(node, "add"); i++) {
        const sheaf_node *power = node->operands[i];
        if (is_constant(node->operands[!i], 1) && is_op(power, "exp") &&
            is_op(power->operands[0], "negative"))
            return power->operands[0]->operands[0];
    }
    return NULL;
}

/* Toward zero, and all bits set for a divisor of zero. */
static sheaf_node *integer_quotient(sheaf_lowering *call) {
    sheaf_node *a = call->in[0], *b = call->in[1];
    sheaf_node *quotient = BUILD(
        call,
        "a, b: let q = floor_divide(a, b) in "
        "where(logical_and(not_equal(q * b, a), not_equal(less(a, 0), less(b, 0))), q + 1, q)",
        a, b);
    return BUILD(call, "b, ones, q: where(equal(b, 0), ones, q)", b,
                 word(call, dtype_of(a), UINT64_MAX), quotient);
}

/* JAX spells the sigmoid out, and the gradient of that would overflow. */
static sheaf_node *lower_divide(sheaf_lowering *call) {
    if (is_in(call->in[0], SHEAF_INTEGERS))
        return integer_quotient(call);
    sheaf_node *logit = is_constant(call->in[0], 1) ? logit_of(call->in[1]) : NULL;
    return logit ? APPLY(call, "sigmoid", logit) : APPLY(call, "divide", call->in[0], call->in[1]);
}

/* With the sign of the dividend. */
static sheaf_node *lower_remainder(sheaf_lowering *call) {
    sheaf_node *a = call->in[0], *b = call->in[1];
    if (is_in(a, SHEAF_INTEGERS))
        return BUILD(call, "a, q, b: a - q * b", a, integer_quotient(call), b);
    return BUILD(call,
                 "a, b: let r = remainder(abs(a), abs(b)) in "
                 "where(less(a, 0), -r, where(equal(a, 0), a * (r + 1), r))",
                 a, b);
}

static sheaf_node *lower_not(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (is_in(x, SHEAF_BOOLEANS))
        return APPLY(call, "logical_not", x);
    return APPLY(call, "bitwise_xor", x, word(call, dtype_of(x), UINT64_MAX));
}

static sheaf_node *lower_right_shift(sheaf_lowering *call) {
    sheaf_dtype own = dtype_of(call->in[0]);
    if (!sheaf_xla_expect(call, sheaf_dtype_in(own, SHEAF_INTEGERS) && dtype_of(call->in[1]) == own,
                          "integers of one type"))
        return NULL;
    sheaf_dtype dtype =
        integers_like(own, is_opcode(instruction_of(call), "shift-right-arithmetic"));
    return cast(
        call,
        APPLY(call, "right_shift", cast(call, call->in[0], dtype), cast(call, call->in[1], dtype)),
        own);
}

/* Adds neighbouring fields of 1, 2, 4, ... bits. Leading zeros are what is left once the highest
 * bit has been copied into all below it. */
static sheaf_node *lower_bit_count(sheaf_lowering *call) {
    sheaf_dtype own = dtype_of(call->in[0]), dtype = integers_like(own, false);
    if (!sheaf_xla_expect(call, sheaf_dtype_in(own, SHEAF_INTEGERS), "integers"))
        return NULL;
    bool counts_zeros = is_opcode(instruction_of(call), "count-leading-zeros");
    sheaf_node *x = cast(call, call->in[0], dtype);
    for (int shift = 1; counts_zeros && shift < width_of(own); shift *= 2)
        x = BUILD(call, "x, n: bitwise_or(x, right_shift(x, n))", x, shift);
    for (int shift = 1; shift < width_of(own); shift *= 2)
        x = BUILD(call, "x, n, low: bitwise_and(x, low) + bitwise_and(right_shift(x, n), low)", x,
                  shift, word(call, dtype, UINT64_MAX / ((1ULL << shift) + 1)));
    return cast(call, counts_zeros ? BUILD(call, "n, x: n - x", width_of(own), x) : x, own);
}

/* A float that is out of range becomes the nearest integer that is not. */
static sheaf_node *lower_convert(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    sheaf_dtype dtype = result_dtype(call);
    if (!is_in(x, SHEAF_FLOATS) || !sheaf_dtype_in(dtype, SHEAF_INTEGERS))
        return cast(call, x, dtype);
    bool is_signed = sheaf_dtype_in(dtype, SHEAF_SIGNED);
    int bits = width_of(dtype) - is_signed;
    sheaf_node *raised =
        APPLY(call, "maximum", x, scalar_like(call, is_signed ? -ldexp(1, bits) : 0, x));
    return APPLY(call, "where",
                 APPLY(call, "greater_equal", x, scalar_like(call, ldexp(1, bits), x)),
                 word(call, dtype, UINT64_MAX >> (64 - bits)), cast(call, raised, dtype));
}

static sheaf_node *lower_bitcast(sheaf_lowering *call) {
    const xla_instruction *it = instruction_of(call);
    sheaf_dtype from = it->operands[0]->declared->tensor.dtype, to = it->declared->tensor.dtype;
    if (from == to)
        return call->in[0];
    return cast(call, bitcast(call, cast(call, call->in[0], from), to), result_dtype(call));
}

/* Rounds the fraction to even. What the narrower exponent cannot hold becomes infinite or zero. */
static sheaf_node *lower_reduce_precision(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *rounded = x;
    int exponent = message_of(call)->exponent_bits, fraction = message_of(call)->mantissa_bits;
    if (!sheaf_xla_expect(call, is_in(x, SHEAF_FLOATS) && exponent > 0 && fraction >= 0,
                          "floats, and counts of bits that a float can have"))
        return NULL;
    sheaf_dtype own = dtype_of(x), dtype = integers_like(own, false);
    int own_fraction = own == SHEAF_FLOAT32 ? 23 : 52, dropped = own_fraction - fraction;
    if (dropped > 0) {
        sheaf_node *bits =
            BUILD(call,
                  "i, n, half: left_shift(right_shift(i + half + bitwise_and(right_shift(i, n), "
                  "1), n), n)",
                  bitcast(call, x, dtype), dropped, word(call, dtype, (1ULL << (dropped - 1)) - 1));
        rounded = BUILD(call, "x, r: where(isnan(x), x, r)", x, bitcast(call, bits, own));
    }
    if (exponent < width_of(own) - 1 - own_fraction) {
        int bias = (1 << (exponent - 1)) - 1;
        rounded =
            BUILD(call,
                  "r, high, low, infinity: where(greater_equal(abs(r), high), r * infinity, "
                  "where(less(abs(r), low), r * 0, r))",
                  rounded, ldexp(1, bias + 1), ldexp(1, 1 - bias), scalar_like(call, INFINITY, x));
    }
    return rounded == x ? x : sheaf_xla_rounded(call, x, APPLY(call, "stop_gradient", rounded));
}

#define EXACT XLA_ELEMENTWISE
#define INEXACT (XLA_ELEMENTWISE | XLA_ROUNDS)
#define FUNCTION(opcode, text)                                                                     \
    { opcode, 1, 1, INEXACT, .floats = (text) }
#define IN_FLOAT64(opcode, text)                                                                   \
    { opcode, 1, 1, INEXACT | XLA_IN_FLOAT64, .floats = (text) }
#define ARITHMETIC(opcode, count, flags, name, on_booleans)                                        \
    { opcode, count, count, flags, .floats = (name), .integers = (name), .booleans = (on_booleans) }

const xla_op sheaf_xla_elementwise_ops[] = {
    ARITHMETIC("add", 2, INEXACT, "add", "logical_or"),
    ARITHMETIC("subtract", 2, INEXACT, "subtract", NULL),
    ARITHMETIC("multiply", 2, INEXACT, "multiply", "logical_and"),
    ARITHMETIC("power", 2, INEXACT, "power", NULL),
    ARITHMETIC("minimum", 2, EXACT, "minimum", "minimum"),
    ARITHMETIC("negate", 1, EXACT, "negative", NULL),
    ARITHMETIC("abs", 1, EXACT, "abs", NULL),
    ARITHMETIC("clamp", 3, EXACT, "low, x, high: clip(x, low, high)", NULL),
    {"divide", 2, 2, INEXACT, .lower = lower_divide},
    {"remainder", 2, 2, EXACT, .lower = lower_remainder},
    {"maximum", 2, 2, EXACT, .lower = lower_maximum},
    {"compare", 2, 2, EXACT, .lower = lower_compare},
    {"select", 3, 3, EXACT, .lower = lower_select},
    {"sign", 1, 1, EXACT, .floats = "x: where(equal(x, 0), stop_gradient(x), sign(x))",
     .integers = "sign"},
    {"floor", 1, 1, EXACT, .floats = "floor"},
    {"ceil", 1, 1, EXACT, .floats = "ceil"},
    {"round-nearest-even", 1, 1, EXACT, .floats = "round"},
    {"round-nearest-afz", 1, 1, EXACT,
     .floats = "x: where(equal(abs(x - round(x)), 0.5), round(x + sign(x) / 2), round(x))"},
    {"is-finite", 1, 1, EXACT, .floats = "isfinite"},
    {"real", 1, 1, EXACT, .floats = "x: x"},
    {"imag", 1, 1, EXACT, .floats = "zeros_like"},
    {"atan2", 2, 2, INEXACT, .floats = "atan2"},
    FUNCTION("sqrt", "sqrt"),
    FUNCTION("rsqrt", "x: 1 / sqrt(x)"),
    FUNCTION("exponential", "exp"),
    FUNCTION("exponential-minus-one", "expm1"),
    FUNCTION("log", "log"),
    FUNCTION("log-plus-one", "log1p"),
    FUNCTION("logistic", "sigmoid"),
    FUNCTION("tanh", "tanh"),
    FUNCTION("erf", "erf"),
    FUNCTION("sine", "sin"),
    FUNCTION("cosine", "cos"),
    IN_FLOAT64("tan", "x: sin(x) / cos(x)"),
    IN_FLOAT64("cbrt", "x: sign(x) * power(abs(x), 0.3333333333333333)"),
    IN_FLOAT64("sinh", "x: (expm1(x) - expm1(-x)) / 2"),
    IN_FLOAT64("cosh", "x: (exp(x) + exp(-x)) / 2"),
    IN_FLOAT64("asin", "x: atan2(x, sqrt((1 - x) * (1 + x)))"),
    IN_FLOAT64("acos", "x: atan2(sqrt((1 - x) * (1 + x)), x)"),
    IN_FLOAT64("atanh", "x: (log1p(x) - log1p(-x)) / 2"),
    IN_FLOAT64("acosh", "x: log(x + sqrt(x - 1) * sqrt(x + 1))"),
    IN_FLOAT64("asinh", "x: let s = 1 - 2 * cast(less(x, 0), float64) in let a = s * x in "
                        "s * where(greater(a, 1e100), log(maximum(a, 1)) + 0.6931471805599453, "
                        "log1p(a + a * a / (1 + sqrt(1 + a * a))))"),
    {"and", 2, 2, EXACT, .integers = "bitwise_and", .booleans = "logical_and"},
    {"or", 2, 2, EXACT, .integers = "bitwise_or", .booleans = "logical_or"},
    {"xor", 2, 2, EXACT, .integers = "bitwise_xor", .booleans = "not_equal"},
    {"not", 1, 1, EXACT, .lower = lower_not},
    {"shift-left", 2, 2, EXACT, .integers = "left_shift"},
    {"shift-right-logical", 2, 2, EXACT, .lower = lower_right_shift},
    {"shift-right-arithmetic", 2, 2, EXACT, .lower = lower_right_shift},
    {"popcnt", 1, 1, EXACT, .lower = lower_bit_count},
    {"count-leading-zeros", 1, 1, EXACT, .lower = lower_bit_count},
    {"convert", 1, 1, INEXACT, .lower = lower_convert},
    {"bitcast-convert", 1, 1, XLA_ON_SCALARS, .lower = lower_bitcast},
    {"reduce-precision", 1, 1, EXACT, .lower = lower_reduce_precision},
    {0},
};
