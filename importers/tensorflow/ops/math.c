/* Elementwise arithmetic, comparisons and products. */
#include <math.h>

#include "importers/tensorflow/ops/ops.h"

static sheaf_node *lower_sum(sheaf_lowering *call) {
    sheaf_node *total = call->in[0];
    for (size_t i = 1; i < call->count; i++)
        total = call->in[0]->type->kind == SHEAF_STRUCT
                    ? sheaf_tf_add_lists(call, total, call->in[i])
                    : APPLY(call, "add", total, call->in[i]);
    return total;
}

/* A list keeps its length, and an optional whether it has a value. */
static sheaf_node *lower_zeros(sheaf_lowering *call) {
    if (call->in[0]->type->kind == SHEAF_STRUCT)
        return FORMULA(call, "x: <x[0], zeros_like(x[1])>", call->in[0]);
    return APPLY(call, "zeros_like", call->in[0]);
}

/* Veltkamp's split rounds to the bits that `unit` leaves. Where that rounds away from zero, the
 * next number towards zero is taken. Whatever is too large to split overflows anyway. */
static sheaf_node *truncated(sheaf_lowering *call, sheaf_node *x, int bits) {
    sheaf_node *unit = sheaf_build_scalar(call->builder, SHEAF_FLOAT64, ldexp(1, -bits));
    return FORMULA(call,
                   "x, unit: let factor = unit * 9007199254740992.0 + 1, a = x * factor, "
                   "near = a - (a - x), less_one = near * (1 - unit), b = less_one * factor, "
                   "cut = where(greater(abs(near), abs(x)), b - (b - less_one), near) "
                   "in where(isfinite(cut), cut, x)",
                   cast(call, x, SHEAF_FLOAT64), unit);
}

/* `Truncate` matters only from one float to a narrower one. */
static sheaf_node *lower_cast(sheaf_lowering *call) {
    static const int bits[SHEAF_DTYPE_COUNT] = {
        [SHEAF_BFLOAT16] = 8, [SHEAF_FLOAT16] = 11, [SHEAF_FLOAT32] = 24, [SHEAF_FLOAT64] = 53};
    sheaf_node *x = call->in[0];
    sheaf_dtype dtype = sheaf_tf_dtype(call, "DstT", dtype_of(x));
    if (!sheaf_tf_flag(call, "Truncate", false))
        return cast(call, x, dtype);
    if (is_in(x, SHEAF_COMPLEXES) || sheaf_dtype_in(dtype, SHEAF_COMPLEXES))
        return SHEAF_UNSUPPORTED(call->builder, "Cast of complex numbers with Truncate");
    bool narrows = bits[dtype] && is_in(x, SHEAF_FLOATS) && bits[dtype] < bits[dtype_of(x)];
    return cast(call, narrows ? truncated(call, x, bits[dtype]) : x, dtype);
}

/* Dividing an integer by zero is an error in TensorFlow, but not in Sheaf. */
static sheaf_node *divisor(sheaf_lowering *call) {
    sheaf_node *y = call->in[1];
    if (!is_in(y, SHEAF_INTEGERS))
        return y;
    return sheaf_lower_require(call, y, APPLY(call, "not_equal", y, number(call, 0)),
                               "an integer is divided by zero");
}

/* Floats round their quotient first, so 1 // 0.1 is 10, where NumPy has 9. */
static sheaf_node *lower_floored_quotient(sheaf_lowering *call) {
    if (is_in(call->in[0], SHEAF_FLOATS))
        return APPLY(call, "floor", APPLY(call, "divide", call->in[0], call->in[1]));
    return APPLY(call, "floor_divide", call->in[0], divisor(call));
}

static sheaf_node *lower_floored_remainder(sheaf_lowering *call) {
    return APPLY(call, "remainder", call->in[0], divisor(call));
}

/* The floored remainder of floats with different signs is rounded, and that of their magnitudes is
 * exact. The magnitude of an integer may overflow. */
static sheaf_node *lower_truncated_remainder(sheaf_lowering *call) {
    if (is_in(call->in[0], SHEAF_FLOATS))
        return FORMULA(call,
                       "x, y: let r = remainder(abs(x), abs(y)) in "
                       "where(less(x, 0), -r, where(equal(x, 0), x * r, r))",
                       call->in[0], call->in[1]);
    return FORMULA(
        call,
        "x, y: let r = remainder(x, y) in "
        "where(logical_and(not_equal(r, 0), not_equal(less(x, 0), less(y, 0))), r - y, r)",
        call->in[0], divisor(call));
}

static sheaf_node *lower_divide(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (!is_in(x, SHEAF_INTEGERS))
        return APPLY(call, "divide", x, call->in[1]);
    return APPLY(call, "floor_divide", APPLY(call, "subtract", x, lower_truncated_remainder(call)),
                 call->in[1]);
}

static sheaf_node *lower_power(sheaf_lowering *call) {
    sheaf_node *y = call->in[1];
    if (is_in(y, SHEAF_SIGNED))
        y = sheaf_lower_require(call, y, APPLY(call, "greater_equal", y, number(call, 0)),
                                "an integer is raised to a negative power");
    return APPLY(call, "power", call->in[0], y);
}

static bool may_broadcast(const sheaf_node *a, const sheaf_node *b) {
    for (size_t back = 1; back <= rank_of(a) && back <= rank_of(b); back++) {
        int64_t x = size_of(a, rank_of(a) - back), y = size_of(b, rank_of(b) - back);
        if (x != y && x != 1 && y != 1 && x != SHEAF_ANY_SIZE && y != SHEAF_ANY_SIZE)
            return false;
    }
    return true;
}

static sheaf_node *shapes_broadcast(sheaf_lowering *call, sheaf_node *a, sheaf_node *b) {
    size_t count = rank_of(a) < rank_of(b) ? rank_of(a) : rank_of(b);
    return FORMULA(call, "a, b: all(logical_or(equal(a, b), logical_or(equal(a, 1), equal(b, 1))))",
                   sheaf_lower_sizes(call, a, rank_of(a) - count, rank_of(a)),
                   sheaf_lower_sizes(call, b, rank_of(b) - count, rank_of(b)));
}

/* The variant is the answer for shapes that differ. If only the run can tell, then so can it the
 * rank, which is taken to be that of the operands unless the graph declares a scalar. */
static sheaf_node *lower_equality(sheaf_lowering *call) {
    sheaf_node *a = call->in[0], *b = call->in[1];
    if (sheaf_tf_flag(call, "incompatible_shape_error", true) || !rank_of(a) || !rank_of(b))
        return sheaf_tf_lower_builtin(call);
    sheaf_node *answer = sheaf_build_scalar(call->builder, SHEAF_BOOL, variant_of(call));
    if (!may_broadcast(a, b))
        return answer;
    answer =
        sheaf_lower_require(call, answer, APPLY(call, "logical_not", shapes_broadcast(call, a, b)),
                            "the shapes broadcast, so the result is no scalar");
    return sheaf_tf_return_one(call, (tf_value){sheaf_tf_lower_builtin(call), .as_scalar = answer});
}

/* A vector of conditions chooses whole rows. */
static sheaf_node *lower_select(sheaf_lowering *call) {
    sheaf_node *condition = call->in[0];
    if (rank_of(condition) == 1 && rank_of(call->in[1]) > 1)
        condition = sheaf_lower_extend_rank(call, condition, rank_of(call->in[1]) - 1);
    return APPLY(call, "where", condition, call->in[1], call->in[2]);
}

static sheaf_node *multiply_matrices(sheaf_lowering *call, bool transpose_a, bool transpose_b,
                                     size_t most_axes) {
    sheaf_node *a = call->in[0], *b = call->in[1];
    if (!sheaf_lower_expect_rank(call, a, 2, most_axes) ||
        !sheaf_lower_expect_rank(call, b, 2, most_axes))
        return NULL;
    if (!transpose_a)
        return APPLY(call, transpose_b ? "matmul_transpose_b" : "matmul", a, b);
    if (transpose_b)
        b = sheaf_lower_move_axes(call, b, rank_of(b) - 1, 1, rank_of(b) - 2);
    return APPLY(call, "matmul_transpose_a", a, b);
}

static sheaf_node *lower_product(sheaf_lowering *call) {
    return multiply_matrices(call, sheaf_tf_flag(call, "transpose_a", false),
                             sheaf_tf_flag(call, "transpose_b", false), 2);
}

static sheaf_node *lower_products(sheaf_lowering *call) {
    return multiply_matrices(call, sheaf_tf_flag(call, "adj_x", false),
                             sheaf_tf_flag(call, "adj_y", false), SHEAF_MAX_RANK);
}

const tf_op sheaf_tf_math_ops[] = {
    BUILTIN_OP("Abs", "n", "abs"),
    BUILTIN_OP("Add", "nn", "add"),
    {"AddN", "mm*", .lower = lower_sum},
    BUILTIN_OP("AddV2", "nn", "add"),
    {"BatchMatMul", "nn", lower_products, .attributes = "adj_x adj_y"},
    {"BatchMatMulV2", "nn", lower_products, .attributes = "adj_x adj_y"},
    {"Cast", "t", lower_cast, .attributes = "Truncate"},
    BUILTIN_OP("Ceil", "n", "ceil"),
    FORMULA_OP("ClipByValue", "nnn", "x, low, high: maximum(minimum(x, high), low)"),
    BUILTIN_OP("Cos", "n", "cos"),
    {"Div", "nn", .lower = lower_divide},
    BUILTIN_OP("DivNoNan", "nn", "divide_or_zero"),
    {"Equal", "tt", lower_equality, "equal", "incompatible_shape_error", .variant = false},
    BUILTIN_OP("Exp", "n", "exp"),
    FORMULA_OP("Expm1", "n", "x: tanh(x / 2) * (exp(x) + 1)"),
    BUILTIN_OP("Floor", "n", "floor"),
    {"FloorDiv", "nn", .lower = lower_floored_quotient},
    {"FloorMod", "nn", .lower = lower_floored_remainder},
    BUILTIN_OP("Greater", "nn", "greater"),
    BUILTIN_OP("GreaterEqual", "nn", "greater_equal"),
    BUILTIN_OP("IsFinite", "n", "isfinite"),
    FORMULA_OP("IsInf", "n", "x: logical_not(logical_or(isfinite(x), isnan(x)))"),
    BUILTIN_OP("IsNan", "n", "isnan"),
    FORMULA_OP("L2Loss", "n", "x: sum(square(x)) / 2"),
    BUILTIN_OP("Less", "nn", "less"),
    BUILTIN_OP("LessEqual", "nn", "less_equal"),
    BUILTIN_OP("Log", "n", "log"),
    BUILTIN_OP("Log1p", "n", "log1p"),
    BUILTIN_OP("LogicalAnd", "tt", "logical_and"),
    BUILTIN_OP("LogicalNot", "t", "logical_not"),
    BUILTIN_OP("LogicalOr", "tt", "logical_or"),
    {"MatMul", "nn", lower_product, .attributes = "transpose_a transpose_b"},
    BUILTIN_OP("Maximum", "nn", "maximum"),
    BUILTIN_OP("Minimum", "nn", "minimum"),
    {"Mod", "nn", .lower = lower_truncated_remainder},
    BUILTIN_OP("Mul", "nn", "multiply"),
    FORMULA_OP("MulNoNan", "nn", "x, y: where(equal(y, 0), 0, x * y)"),
    BUILTIN_OP("Neg", "n", "negative"),
    {"NotEqual", "tt", lower_equality, "not_equal", "incompatible_shape_error", .variant = true},
    BUILTIN_OP("OnesLike", "t", "ones_like"),
    {"Pow", "nn", .lower = lower_power},
    {"RealDiv", "nn", .lower = lower_divide},
    FORMULA_OP("Reciprocal", "n", "x: 1 / x"),
    FORMULA_OP("ReciprocalGrad", "nn", "y, dy: where(equal(dy, 0), 0, -dy * square(y))"),
    BUILTIN_OP("Rint", "n", "round"),
    BUILTIN_OP("Round", "n", "round"),
    FORMULA_OP("Rsqrt", "n", "x: 1 / sqrt(x)"),
    FORMULA_OP("RsqrtGrad", "nn", "y, dy: where(equal(dy, 0), 0, -0.5 * dy * y * square(y))"),
    {"Select", "ttt", .lower = lower_select},
    BUILTIN_OP("SelectV2", "ttt", "where"),
    BUILTIN_OP("Sigmoid", "n", "sigmoid"),
    FORMULA_OP("SigmoidGrad", "nn", "y, dy: dy * y * (1 - y)"),
    BUILTIN_OP("Sign", "n", "sign"),
    BUILTIN_OP("Sin", "n", "sin"),
    BUILTIN_OP("Sqrt", "n", "sqrt"),
    FORMULA_OP("SqrtGrad", "nn", "y, dy: where(equal(dy, 0), 0, 0.5 * dy / y)"),
    BUILTIN_OP("Square", "n", "square"),
    FORMULA_OP("SquaredDifference", "nn", "x, y: square(x - y)"),
    BUILTIN_OP("Sub", "nn", "subtract"),
    FORMULA_OP("Tan", "n", "x: sin(x) / cos(x)"),
    BUILTIN_OP("Tanh", "n", "tanh"),
    FORMULA_OP("TanhGrad", "nn", "y, dy: dy * (1 - square(y))"),
    {"TruncateMod", "nn", .lower = lower_truncated_remainder},
    FORMULA_OP("Xdivy", "nn", "x, y: where(equal(x, 0), 0, x / y)"),
    FORMULA_OP("Xlogy", "nn", "x, y: where(equal(x, 0), 0, x * log(y))"),
    {"ZerosLike", "m", .lower = lower_zeros},
    {0},
};
