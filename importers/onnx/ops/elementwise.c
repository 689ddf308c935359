/* Ops on each element, which keep the layout of their operands. */
#include "importers/onnx/call.h"

/* An operand of `exp` that cannot overflow, and that has its whole gradient at 0. */
#define BELOW_ZERO "where(greater(x, 0), 0, x)"

enum {
    MOST_OPERANDS = 4
};

/* `formula` may be just the name of a function, whose result is then folded. */
static sheaf_node *map(sheaf_lowering *call, const char *formula, size_t count,
                       sheaf_node *const *operands) {
    onnx_layout layout = sheaf_onnx_common_layout(count, operands);
    sheaf_node *stored[MOST_OPERANDS];
    for (size_t i = 0; i < count; i++)
        stored[i] = sheaf_onnx_stored(call, operands[i], &layout);
    sheaf_node *result = strchr(formula, ':')
                             ? sheaf_build_formula(call->builder, formula, count, stored)
                             : sheaf_lower_apply(call, formula, count, stored);
    return sheaf_onnx_restored(call, sheaf_lower_fold(call, result), &layout);
}
#define MAP(call, formula, ...) map(call, formula, SHEAF_NODES(__VA_ARGS__))

static sheaf_node *lower_map(sheaf_lowering *call) {
    return map(call, onnx_of(call)->op->formula, call->count, call->in);
}

static sheaf_node *attribute_like(sheaf_lowering *call, const char *name, double fallback) {
    return scalar_like(call, sheaf_onnx_real(call, name, fallback), call->in[0]);
}

static sheaf_node *with_alpha(sheaf_lowering *call, double fallback) {
    return MAP(call, onnx_of(call)->op->formula, call->in[0],
               attribute_like(call, "alpha", fallback));
}

static sheaf_node *lower_with_alpha(sheaf_lowering *call) {
    return with_alpha(call, 1);
}

static sheaf_node *lower_leaky_relu(sheaf_lowering *call) {
    return with_alpha(call, 0.01);
}

static sheaf_node *lower_selu(sheaf_lowering *call) {
    return MAP(
        call, "x, alpha, gamma: gamma * where(greater(x, 0), x, alpha * (exp(" BELOW_ZERO ") - 1))",
        call->in[0], attribute_like(call, "alpha", 1.6732632423543772),
        attribute_like(call, "gamma", 1.0507009873554805));
}

static sheaf_node *lower_hard_sigmoid(sheaf_lowering *call) {
    return MAP(call, "x, alpha, beta: clip(alpha * x + beta, 0, 1)", call->in[0],
               attribute_like(call, "alpha", 0.2), attribute_like(call, "beta", 0.5));
}

static sheaf_node *lower_gelu(sheaf_lowering *call) {
    return MAP(call, CHOICE(call, "approximate", "none", "tanh") ? "gelu_tanh" : "gelu",
               call->in[0]);
}

static sheaf_node *lower_variadic(sheaf_lowering *call) {
    sheaf_node *total = call->in[0];
    for (size_t i = 1; i < call->count; i++)
        total = MAP(call, onnx_of(call)->op->formula, total, call->in[i]);
    return total;
}

static sheaf_node *lower_mean(sheaf_lowering *call) {
    return MAP(call, "divide", lower_variadic(call),
               scalar_like(call, (double)call->count, call->in[0]));
}

/* Element `index` of a scalar or a vector that broadcasts. */
static sheaf_node *element_of(sheaf_lowering *call, sheaf_node *x, size_t index) {
    return rank_of(x)
               ? APPLY(call, "gather", x, number(call, size_of(x, 0) == 1 ? 0 : (int64_t)index))
               : x;
}

/* The op on scalars of which one at least is an open size, if the result can be traced; or NULL. */
static sheaf_node *combine_scalars(sheaf_lowering *call, sheaf_node *const *in) {
    const char *op = onnx_of(call)->op->formula;
    if (call->count == 3)
        return is_literal(in[0]) ? APPLY(call, op, in[0], in[1], in[2]) : NULL;
    onnx_size a = sheaf_onnx_size_at(call, in[0], 0), b = sheaf_onnx_size_at(call, in[1], 0);
    if (is_literal(in[0]) && is_literal(in[1]))
        return strcmp(op, "divide") ? APPLY(call, op, in[0], in[1]) : NULL;
    if (!strcmp(op, "equal")) {
        bool differ = (a.symbols && is_literal(in[1]) && b.factor < 0) ||
                      (b.symbols && is_literal(in[0]) && a.factor < 0);
        return differ || is_same_size(a, b) ? sheaf_build_scalar(call->builder, SHEAF_BOOL, !differ)
                                            : NULL;
    }
    if (!strcmp(op, "add"))
        return !a.factor ? in[1] : !b.factor ? in[0] : NULL;
    onnx_shape shape = {1,
                        {strcmp(op, "divide") ? sheaf_onnx_product(2, (onnx_size[]){a, b})
                                              : sheaf_onnx_quotient(a, b)}};
    return sheaf_onnx_is_known(&shape) ? sheaf_lower_size(call, sheaf_onnx_like(call, &shape), 0)
                                       : NULL;
}

/* Exporters compute with shapes, as in where(shape == -1, 1, shape). Element by element, the sizes
 * stay known or traced. NULL if the operands are not such shapes. */
static sheaf_node *combine_sizes(sheaf_lowering *call) {
    sheaf_node *parts[SHEAF_MAX_RANK + 1], *in[MOST_OPERANDS] = {0};
    size_t length = 1, rank = 0;
    bool is_open = false;
    for (size_t i = 0; i < call->count; i++) {
        int64_t count = sheaf_static_count(call->in[i]);
        bool is_condition = call->count == 3 && !i;
        if (dtype_of(call->in[i]) != (is_condition ? SHEAF_BOOL : SHEAF_INT64) ||
            rank_of(call->in[i]) > 1 || count < 1 || count > SHEAF_MAX_RANK ||
            (count > 1 && length > 1 && (size_t)count != length))
            return NULL;
        length = count > 1 ? (size_t)count : length;
        rank |= rank_of(call->in[i]);
        is_open |= !is_literal(call->in[i]);
    }
    for (size_t index = 0; index < length; index++) {
        for (size_t i = 0; is_open && i < call->count; i++)
            in[i] = element_of(call, call->in[i], index);
        if (!is_open || !(parts[index] = combine_scalars(call, in)))
            return NULL;
    }
    parts[length] = number(call, 0);
    return rank ? sheaf_lower_apply(call, "stack", length + 1, parts) : parts[0];
}

static sheaf_node *lower_on_sizes(sheaf_lowering *call) {
    sheaf_node *sizes = combine_sizes(call);
    return sizes ? sizes : lower_map(call);
}

/* The remainder that has the sign of the dividend. Each step is folded, as shapes need. */
static sheaf_node *truncated_remainder(sheaf_lowering *call, sheaf_node *a, sheaf_node *b) {
    if (is_in(a, SHEAF_FLOATS))
        return MAP(call, "a, b: sign(a) * remainder(abs(a), abs(b))", a, b);
    sheaf_node *zero = scalar_like(call, 0, a), *floored = MAP(call, "remainder", a, b);
    sheaf_node *differ =
        MAP(call, "not_equal", MAP(call, "less", a, zero), MAP(call, "less", b, zero));
    return MAP(call, "where",
               MAP(call, "logical_and", differ, MAP(call, "not_equal", floored, zero)),
               MAP(call, "subtract", floored, b), floored);
}

static sheaf_node *lower_divide(sheaf_lowering *call) {
    sheaf_node *a = call->in[0], *b = call->in[1], *size = combine_sizes(call);
    if (size || !is_in(a, SHEAF_INTEGERS))
        return size ? size : MAP(call, "divide", a, b);
    return MAP(call, "floor_divide", MAP(call, "subtract", a, truncated_remainder(call, a, b)), b);
}

static sheaf_node *lower_mod(sheaf_lowering *call) {
    return sheaf_onnx_integer(call, "fmod", 0) ? truncated_remainder(call, call->in[0], call->in[1])
                                               : MAP(call, "remainder", call->in[0], call->in[1]);
}

static sheaf_node *cast_in_layout(sheaf_lowering *call, sheaf_node *x, sheaf_dtype dtype) {
    onnx_layout layout = sheaf_onnx_layout_of(x);
    if (dtype_of(x) == dtype)
        return x;
    if (dtype == SHEAF_STR || dtype_of(x) == SHEAF_STR)
        return SHEAF_UNSUPPORTED(call->builder, "%s of strings", call->op_name);
    return sheaf_onnx_restored(call, cast(call, sheaf_onnx_stored(call, x, &layout), dtype),
                               &layout);
}

static sheaf_node *lower_cast(sheaf_lowering *call) {
    sheaf_dtype dtype = dtype_of(call->in[call->count - 1]);
    if (call->count == 1)
        sheaf_builder_check(call->builder,
                            sheaf_onnx_dtype(sheaf_onnx_integer(call, "to", 0), &dtype));
    return cast_in_layout(call, call->in[0], dtype);
}

static sheaf_node *lower_power(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *y = call->in[1];
    if (is_literal(y) && !rank_of(y) && sheaf_onnx_constant(call, y, 0, "exponent") == 2)
        return MAP(call, "square", x);
    sheaf_dtype dtype =
        is_in(x, SHEAF_INTEGERS) && is_in(y, SHEAF_FLOATS) ? SHEAF_FLOAT64 : dtype_of(x);
    return cast_in_layout(
        call, MAP(call, "power", cast_in_layout(call, x, dtype), cast_in_layout(call, y, dtype)),
        dtype_of(x));
}

/* As in PyTorch, an element that equals a bound keeps its whole gradient. */
static sheaf_node *lower_clip(sheaf_lowering *call) {
    static const char *const names[] = {"min", "max"};
    static const char *const formulas[] = {"x, low: where(less(x, low), low, x)",
                                           "x, high: where(greater(x, high), high, x)"};
    sheaf_node *x = call->in[0];
    for (size_t i = 0; i < 2; i++) {
        sheaf_node *bound = sheaf_onnx_attribute(call, names[i], ONNX_REAL)
                                ? attribute_like(call, names[i], 0)
                                : call->in[i + 1];
        if (bound && is_in(x, SHEAF_INTEGERS))
            x = MAP(call, i ? "minimum" : "maximum", x, bound);
        else if (bound)
            x = MAP(call, formulas[i], x, bound);
    }
    return x;
}

static sheaf_node *lower_is_infinite(sheaf_lowering *call) {
    return MAP(call,
               "x, up, down: logical_and(logical_not(isfinite(x)), logical_or("
               "logical_and(greater(x, 0), up), logical_and(less(x, 0), down)))",
               call->in[0],
               sheaf_build_scalar(call->builder, SHEAF_BOOL,
                                  !!sheaf_onnx_integer(call, "detect_positive", 1)),
               sheaf_build_scalar(call->builder, SHEAF_BOOL,
                                  !!sheaf_onnx_integer(call, "detect_negative", 1)));
}

/* In a job each node has a stream of the step's seed. Otherwise the file's seed decides. */
static sheaf_node *seed_of(sheaf_lowering *call, double own) {
    const onnx_call *self = onnx_of(call);
    sheaf_node *seed = self->graph->pass->seed;
    int64_t bits;
    memcpy(&bits, &own, sizeof bits);
    return SHEAF_APPLY(call->builder, "random_split", seed ? seed : int64(call, bits),
                       int64(call, (int64_t)self->position));
}

static sheaf_node *lower_dropout(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *flag = call->in[2];
    sheaf_node *kept = MAP(call, "x: broadcast_like(true, x)", x);
    onnx_of(call)->out[1] = opset_of(call) < 10 ? cast(call, kept, dtype_of(x)) : kept;
    if (!flag || onnx_of(call)->graph->pass->mode == SHEAF_ONNX_INFERENCE ||
        (is_literal(flag) && !sheaf_onnx_constant(call, flag, 0, "training_mode")))
        return x;
    sheaf_node *ratio =
        call->in[1] ? cast(call, call->in[1], dtype_of(x)) : scalar_like(call, 0.5, x);
    if (!is_literal(flag))
        ratio = MATH(call, "ratio, flag: where(flag, ratio, 0)", ratio, flag);
    else if (is_literal(ratio) && !sheaf_onnx_constant(call, ratio, 0, "ratio"))
        return x;
    onnx_of(call)->out[1] = kept =
        MAP(call, "x, seed, ratio: greater_equal(random_uniform_like(seed, x), ratio)", x,
            seed_of(call, (double)sheaf_onnx_integer(call, "seed", 0)), ratio);
    return MAP(call, "x, kept, ratio: where(kept, x * (1 / (1 - ratio)), 0)", x, kept, ratio);
}

static sheaf_node *lower_random(sheaf_lowering *call) {
    bool is_normal = strstr(call->op_name, "Normal");
    int64_t number = sheaf_onnx_integer(call, "dtype", 0);
    sheaf_dtype dtype = dtype_of(call->in[0]);
    if (number)
        sheaf_builder_check(call->builder, sheaf_onnx_dtype(number, &dtype));
    double offset = sheaf_onnx_real(call, is_normal ? "mean" : "low", 0);
    double scale =
        is_normal ? sheaf_onnx_real(call, "scale", 1) : sheaf_onnx_real(call, "high", 1) - offset;
    sheaf_node *drawn = SHEAF_APPLY(call->builder, onnx_of(call)->op->formula,
                                    seed_of(call, sheaf_onnx_real(call, "seed", 0)),
                                    sheaf_build_cast(call->builder, call->in[0], dtype));
    return MATH(call, "x, scale, offset: x * scale + offset", drawn, scale, offset);
}

#define UNARY(name, text)                                                                          \
    { name, 1, 1, lower_map, .formula = (text) }
#define BINARY(name, text)                                                                         \
    { name, 2, 2, lower_map, .formula = (text) }
#define WITH_ALPHA(name, text)                                                                     \
    { name, 1, 1, lower_with_alpha, "alpha", .formula = (text) }
/* Through `where`, so that the gradient at 0 is right. */
#define SOFTPLUS "(where(greater(x, 0), x, 0) + log1p(exp(where(greater(x, 0), -x, x))))"

const onnx_op sheaf_onnx_elementwise_ops[] = {
    UNARY("Abs", "abs"),
    UNARY("Ceil", "ceil"),
    UNARY("Cos", "cos"),
    UNARY("Erf", "erf"),
    UNARY("Exp", "exp"),
    UNARY("Floor", "floor"),
    UNARY("HardSwish", "x: x * clip(x / 6 + 0.5, 0, 1)"),
    UNARY("IsNaN", "isnan"),
    UNARY("Log", "log"),
    UNARY("Mish", "x: x * tanh" SOFTPLUS),
    UNARY("Neg", "negative"),
    UNARY("Not", "logical_not"),
    UNARY("Reciprocal", "x: 1 / x"),
    UNARY("Relu", "relu"),
    UNARY("Round", "round"),
    UNARY("Sigmoid", "sigmoid"),
    UNARY("Sign", "sign"),
    UNARY("Sin", "sin"),
    UNARY("Softplus", "x: " SOFTPLUS),
    UNARY("Softsign", "x: x / (1 + abs(x))"),
    UNARY("Sqrt", "sqrt"),
    UNARY("Tan", "x: sin(x) / cos(x)"),
    UNARY("Tanh", "tanh"),
    BINARY("And", "logical_and"),
    BINARY("Greater", "greater"),
    BINARY("GreaterOrEqual", "greater_equal"),
    BINARY("Less", "less"),
    BINARY("LessOrEqual", "less_equal"),
    BINARY("Or", "logical_or"),
    BINARY("PRelu", "x, slope: where(greater(x, 0), x, slope * x)"),
    BINARY("Sub", "subtract"),
    BINARY("Xor", "not_equal"),
    WITH_ALPHA("Celu",
               "x, alpha: where(greater(x, 0), x, alpha * (exp(" BELOW_ZERO " / alpha) - 1))"),
    WITH_ALPHA("Elu", "x, alpha: where(greater(x, 0), x, alpha * (exp(" BELOW_ZERO ") - 1))"),
    WITH_ALPHA("Swish", "x, alpha: x * sigmoid(alpha * x)"),
    WITH_ALPHA("ThresholdedRelu", "x, alpha: where(greater(x, alpha), x, 0)"),
    {"Add", 2, 2, lower_on_sizes, .formula = "add"},
    {"Cast", 1, 1, lower_cast, .attributes = "to saturate round_mode"},
    {"CastLike", 2, 2, lower_cast, .attributes = "saturate round_mode"},
    {"Clip", 1, 3, lower_clip, .attributes = "min max"},
    {"Div", 2, 2, lower_divide, .formula = "divide"},
    {"Dropout", 1, 3, lower_dropout, .attributes = "ratio seed"},
    {"Equal", 2, 2, lower_on_sizes, .formula = "equal"},
    {"Gelu", 1, 1, lower_gelu, .attributes = "approximate"},
    {"HardSigmoid", 1, 1, lower_hard_sigmoid, .attributes = "alpha beta"},
    {"IsInf", 1, 1, lower_is_infinite, .attributes = "detect_negative detect_positive"},
    {"LeakyRelu", 1, 1, lower_leaky_relu, "alpha",
     .formula = "x, alpha: where(greater(x, 0), x, alpha * x)"},
    {"Max", 1, ONNX_VARIADIC, lower_variadic, .formula = "maximum"},
    {"Mean", 1, ONNX_VARIADIC, lower_mean, .formula = "add"},
    {"Min", 1, ONNX_VARIADIC, lower_variadic, .formula = "minimum"},
    {"Mod", 2, 2, lower_mod, .attributes = "fmod"},
    {"Mul", 2, 2, lower_on_sizes, .formula = "multiply"},
    {"Pow", 2, 2, .lower = lower_power},
    {"RandomNormalLike", 1, 1, lower_random, "dtype mean scale seed",
     .formula = "random_normal_like"},
    {"RandomUniformLike", 1, 1, lower_random, "dtype high low seed",
     .formula = "random_uniform_like"},
    {"Selu", 1, 1, lower_selu, .attributes = "alpha gamma"},
    {"Sum", 1, ONNX_VARIADIC, lower_variadic, .formula = "add"},
    {"Where", 3, 3, lower_on_sizes, .formula = "where"},
    {0},
};
