/* Elementwise ops. The compiler runs them, so they have type rules and gradients only. */
#include <math.h>

#include "computations/ops/ops.h"

static sheaf_status broadcast_with(sheaf_operand *result, const sheaf_operand *other) {
    return sheaf_broadcast_shape(result, other)
               ? SHEAF_OK
               : sheaf_mismatched(result, other, "have shapes that do not broadcast");
}

static sheaf_status infer_arithmetic(const sheaf_op_call *call, sheaf_operand *result) {
    if (call->count == 1)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_check_same_dtype(result, &call->operands[1]));
    return broadcast_with(result, &call->operands[1]);
}

static sheaf_status infer_predicate(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(infer_arithmetic(call, result));
    result->dtype = SHEAF_BOOL;
    return SHEAF_OK;
}

static sheaf_status infer_where(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *condition = call->operands, *a = condition + 1, *b = condition + 2;
    if (condition->dtype != SHEAF_BOOL)
        return sheaf_unexpected("a bool condition", condition);
    SHEAF_TRY(sheaf_check_same_dtype(a, b));
    result->dtype = a->dtype;
    take_shape(result, a);
    SHEAF_TRY(broadcast_with(result, b));
    return broadcast_with(result, condition);
}

/* Gradients use the op's own result where they can: it is there already, and it frees the operand
 * to be fused away. */

static sheaf_node *times(const sheaf_backward *step, sheaf_node *slope) {
    return APPLY(step, "multiply", step->gradient, slope);
}

static sheaf_node *negative_gradient(sheaf_backward *step) {
    return APPLY(step, "negative", step->gradient);
}

static sheaf_node *subtract_gradient(sheaf_backward *step) {
    return step->index == 0 ? step->gradient : negative_gradient(step);
}

static sheaf_node *multiply_gradient(sheaf_backward *step) {
    return times(step, step->operands[1 - step->index]);
}

static sheaf_node *divide_gradient(sheaf_backward *step) {
    sheaf_node *share = APPLY(step, step->node->detail.op->name, step->gradient, step->operands[1]);
    if (step->index == 0)
        return share;
    return APPLY(step, "negative", APPLY(step, "multiply", share, step->node));
}

static sheaf_node *remainder_gradient(sheaf_backward *step) {
    if (step->index == 0)
        return step->gradient;
    sheaf_node *quotient = APPLY(step, "floor_divide", step->operands[0], step->operands[1]);
    return APPLY(step, "negative", times(step, quotient));
}

/* A base of zero becomes one wherever the formula would multiply zero by an infinity. */
static sheaf_node *power_gradient(sheaf_backward *step) {
    sheaf_node *base = step->operands[0], *exponent = step->operands[1];
    sheaf_node *zero = constant(step, 0), *one = constant(step, 1);
    sheaf_node *singular = APPLY(step, "equal", base, zero);
    if (step->index == 1) {
        sheaf_node *logarithm = APPLY(step, "log", APPLY(step, "where", singular, one, base));
        return times(step, APPLY(step, "multiply", step->node, logarithm));
    }
    singular = APPLY(step, "logical_and", singular, APPLY(step, "equal", exponent, zero));
    base = APPLY(step, "where", singular, one, base);
    sheaf_node *lowered = APPLY(step, "power", base, APPLY(step, "subtract", exponent, one));
    return times(step, APPLY(step, "multiply", exponent, lowered));
}

static sheaf_node *extremum_gradient(sheaf_backward *step) {
    sheaf_node *own = step->operands[step->index], *other = step->operands[1 - step->index];
    sheaf_node *tied = APPLY(step, "equal", own, other);
    sheaf_node *share =
        APPLY(step, "where", tied, times(step, constant(step, 0.5)), step->gradient);
    return APPLY(step, "where", APPLY(step, "equal", own, step->node), share, constant(step, 0));
}

static sheaf_node *relu_gradient(sheaf_backward *step) {
    return APPLY(step, "relu_gradient", step->gradient, step->node);
}

static sheaf_node *relu_second_gradient(sheaf_backward *step) {
    return step->index ? NULL : APPLY(step, "relu_gradient", step->gradient, step->operands[1]);
}

static sheaf_node *abs_gradient(sheaf_backward *step) {
    return times(step, APPLY(step, "sign", step->operands[0]));
}

static sheaf_node *square_gradient(sheaf_backward *step) {
    return times(step, APPLY(step, "add", step->operands[0], step->operands[0]));
}

static sheaf_node *sqrt_gradient(sheaf_backward *step) {
    return APPLY(step, "divide", step->gradient, APPLY(step, "add", step->node, step->node));
}

static sheaf_node *exp_gradient(sheaf_backward *step) {
    return times(step, step->node);
}

static sheaf_node *expm1_gradient(sheaf_backward *step) {
    return times(step, APPLY(step, "exp", step->operands[0]));
}

static sheaf_node *atan2_gradient(sheaf_backward *step) {
    sheaf_node *y = step->operands[0], *x = step->operands[1];
    sheaf_node *squares = APPLY(step, "add", APPLY(step, "square", x), APPLY(step, "square", y));
    return times(step,
                 APPLY(step, "divide", step->index ? APPLY(step, "negative", y) : x, squares));
}

static sheaf_node *log_gradient(sheaf_backward *step) {
    return APPLY(step, "divide", step->gradient, step->operands[0]);
}

static sheaf_node *log1p_gradient(sheaf_backward *step) {
    sheaf_node *shifted = APPLY(step, "add", step->operands[0], constant(step, 1));
    return APPLY(step, "divide", step->gradient, shifted);
}

static sheaf_node *tanh_gradient(sheaf_backward *step) {
    return times(step,
                 APPLY(step, "subtract", constant(step, 1), APPLY(step, "square", step->node)));
}

static sheaf_node *sigmoid_gradient(sheaf_backward *step) {
    sheaf_node *rest = APPLY(step, "subtract", constant(step, 1), step->node);
    return times(step, APPLY(step, "multiply", step->node, rest));
}

static sheaf_node *scaled(const sheaf_backward *step, double factor, sheaf_node *x) {
    return APPLY(step, "multiply", constant(step, factor), x);
}

/* a + b * x^2 */
static sheaf_node *parabola(const sheaf_backward *step, double a, double b, sheaf_node *x) {
    return APPLY(step, "add", constant(step, a), scaled(step, b, APPLY(step, "square", x)));
}

static sheaf_node *erf_gradient(sheaf_backward *step) {
    sheaf_node *exponent = APPLY(step, "negative", APPLY(step, "square", step->operands[0]));
    return times(step, scaled(step, M_2_SQRTPI, APPLY(step, "exp", exponent)));
}

static sheaf_node *gelu_gradient(sheaf_backward *step) {
    bool is_exact = step->node->detail.op->operation == SHEAF_GELU;
    return APPLY(step, is_exact ? "gelu_gradient" : "gelu_tanh_gradient", step->gradient,
                 step->operands[0]);
}

static sheaf_node *gelu_curvature(const sheaf_backward *step, sheaf_node *x) {
    sheaf_node *bell = APPLY(step, "exp", scaled(step, -0.5, APPLY(step, "square", x)));
    return APPLY(step, "multiply", bell,
                 parabola(step, 2 * SHEAF_NORMAL_PEAK, -SHEAF_NORMAL_PEAK, x));
}

/* With s = sigmoid(u), it is s (1 - s) (2 u' + x u'' + x u'^2 (1 - 2 s)). */
static sheaf_node *gelu_tanh_curvature(const sheaf_backward *step, sheaf_node *x) {
    const double linear = SHEAF_GELU_LINEAR, cubic = SHEAF_GELU_CUBIC;
    sheaf_node *u = APPLY(step, "multiply", x, parabola(step, linear, cubic, x));
    sheaf_node *s = APPLY(step, "sigmoid", u);
    sheaf_node *rest = APPLY(step, "sigmoid", APPLY(step, "negative", u));
    sheaf_node *steepness = APPLY(step, "square", parabola(step, linear, 3 * cubic, x));
    sheaf_node *bend = APPLY(step, "multiply", APPLY(step, "multiply", x, steepness),
                             APPLY(step, "subtract", rest, s));
    return APPLY(step, "multiply", APPLY(step, "multiply", s, rest),
                 APPLY(step, "add", parabola(step, 2 * linear, 12 * cubic, x), bend));
}

static sheaf_node *gelu_second_gradient(sheaf_backward *step) {
    const sheaf_op *op = step->node->detail.op;
    sheaf_node *x = step->operands[1];
    if (step->index == 0)
        return APPLY(step, op->name, step->gradient, x);
    sheaf_node *curvature =
        (op->operation == SHEAF_GELU_GRADIENT ? gelu_curvature : gelu_tanh_curvature)(step, x);
    return times(step, APPLY(step, "multiply", step->operands[0], curvature));
}

static sheaf_node *sin_gradient(sheaf_backward *step) {
    return times(step, APPLY(step, "cos", step->operands[0]));
}

static sheaf_node *cos_gradient(sheaf_backward *step) {
    return APPLY(step, "negative", times(step, APPLY(step, "sin", step->operands[0])));
}

static sheaf_node *where_gradient(sheaf_backward *step) {
    sheaf_node *condition = step->operands[0], *zero = constant(step, 0);
    return step->index == 1 ? APPLY(step, "where", condition, step->gradient, zero)
                            : APPLY(step, "where", condition, zero, step->gradient);
}

#define ROW(name, which, count, families, type_rule, gradient_rule)                                \
    {                                                                                              \
        name, SHEAF_OP_ELEMENTWISE, count, count, families,                                        \
            .operation = (which), .infer = (type_rule), .gradient = (gradient_rule)                \
    }
#define ARITHMETIC(name, which, count, families, gradient_rule)                                    \
    ROW(name, which, count, families, infer_arithmetic, gradient_rule)
#define PREDICATE(name, which, count, families)                                                    \
    ROW(name, which, count, families, infer_predicate, NULL)

const sheaf_op sheaf_elementwise_ops[] = {
    ARITHMETIC("add", SHEAF_ADD, 2, SHEAF_NUMBERS, sheaf_identity_gradient),
    ARITHMETIC("subtract", SHEAF_SUBTRACT, 2, SHEAF_NUMBERS, subtract_gradient),
    ARITHMETIC("multiply", SHEAF_MULTIPLY, 2, SHEAF_NUMBERS, multiply_gradient),
    ARITHMETIC("divide", SHEAF_DIVIDE, 2, SHEAF_FLOATS, divide_gradient),
    ARITHMETIC("divide_or_zero", SHEAF_DIVIDE_OR_ZERO, 2, SHEAF_FLOATS, divide_gradient),
    ARITHMETIC("floor_divide", SHEAF_FLOOR_DIVIDE, 2, SHEAF_NUMBERS, NULL),
    ARITHMETIC("remainder", SHEAF_REMAINDER, 2, SHEAF_NUMBERS, remainder_gradient),
    ARITHMETIC("power", SHEAF_POWER, 2, SHEAF_NUMBERS, power_gradient),
    ARITHMETIC("maximum", SHEAF_MAXIMUM, 2, ORDERED, extremum_gradient),
    ARITHMETIC("minimum", SHEAF_MINIMUM, 2, ORDERED, extremum_gradient),
    ARITHMETIC("atan2", SHEAF_ATAN2, 2, SHEAF_FLOATS, atan2_gradient),
    ARITHMETIC("bitwise_and", SHEAF_BITWISE_AND, 2, SHEAF_INTEGERS, NULL),
    ARITHMETIC("bitwise_or", SHEAF_BITWISE_OR, 2, SHEAF_INTEGERS, NULL),
    ARITHMETIC("bitwise_xor", SHEAF_BITWISE_XOR, 2, SHEAF_INTEGERS, NULL),
    ARITHMETIC("left_shift", SHEAF_LEFT_SHIFT, 2, SHEAF_INTEGERS, NULL),
    ARITHMETIC("right_shift", SHEAF_RIGHT_SHIFT, 2, SHEAF_INTEGERS, NULL),
    ARITHMETIC("relu_gradient", SHEAF_RELU_GRADIENT, 2, SHEAF_NUMBERS, relu_second_gradient),
    ARITHMETIC("gelu_gradient", SHEAF_GELU_GRADIENT, 2, SHEAF_FLOATS, gelu_second_gradient),
    ARITHMETIC("gelu_tanh_gradient", SHEAF_GELU_TANH_GRADIENT, 2, SHEAF_FLOATS,
               gelu_second_gradient),
    ARITHMETIC("negative", SHEAF_NEGATIVE, 1, SHEAF_NUMBERS, negative_gradient),
    ARITHMETIC("abs", SHEAF_ABS, 1, SHEAF_NUMBERS, abs_gradient),
    ARITHMETIC("sign", SHEAF_SIGN, 1, SHEAF_NUMBERS, NULL),
    ARITHMETIC("square", SHEAF_SQUARE, 1, SHEAF_NUMBERS, square_gradient),
    ARITHMETIC("relu", SHEAF_RELU, 1, SHEAF_NUMBERS, relu_gradient),
    ARITHMETIC("floor", SHEAF_FLOOR, 1, SHEAF_NUMBERS, NULL),
    ARITHMETIC("ceil", SHEAF_CEIL, 1, SHEAF_NUMBERS, NULL),
    ARITHMETIC("round", SHEAF_ROUND, 1, SHEAF_NUMBERS, NULL),
    ARITHMETIC("sqrt", SHEAF_SQRT, 1, SHEAF_FLOATS, sqrt_gradient),
    ARITHMETIC("exp", SHEAF_EXP, 1, SHEAF_FLOATS, exp_gradient),
    ARITHMETIC("expm1", SHEAF_EXPM1, 1, SHEAF_FLOATS, expm1_gradient),
    ARITHMETIC("log", SHEAF_LOG, 1, SHEAF_FLOATS, log_gradient),
    ARITHMETIC("log1p", SHEAF_LOG1P, 1, SHEAF_FLOATS, log1p_gradient),
    ARITHMETIC("tanh", SHEAF_TANH, 1, SHEAF_FLOATS, tanh_gradient),
    ARITHMETIC("sigmoid", SHEAF_SIGMOID, 1, SHEAF_FLOATS, sigmoid_gradient),
    ARITHMETIC("erf", SHEAF_ERF, 1, SHEAF_FLOATS, erf_gradient),
    ARITHMETIC("gelu", SHEAF_GELU, 1, SHEAF_FLOATS, gelu_gradient),
    ARITHMETIC("gelu_tanh", SHEAF_GELU_TANH, 1, SHEAF_FLOATS, gelu_gradient),
    ARITHMETIC("sin", SHEAF_SIN, 1, SHEAF_FLOATS, sin_gradient),
    ARITHMETIC("cos", SHEAF_COS, 1, SHEAF_FLOATS, cos_gradient),
    PREDICATE("less", SHEAF_LESS, 2, ORDERED),
    PREDICATE("less_equal", SHEAF_LESS_EQUAL, 2, ORDERED),
    PREDICATE("greater", SHEAF_GREATER, 2, ORDERED),
    PREDICATE("greater_equal", SHEAF_GREATER_EQUAL, 2, ORDERED),
    PREDICATE("equal", SHEAF_EQUAL, 2, SHEAF_ANY_FAMILY),
    PREDICATE("not_equal", SHEAF_NOT_EQUAL, 2, SHEAF_ANY_FAMILY),
    PREDICATE("isfinite", SHEAF_IS_FINITE, 1, SHEAF_NUMBERS),
    PREDICATE("isnan", SHEAF_IS_NAN, 1, SHEAF_NUMBERS),
    PREDICATE("logical_and", SHEAF_LOGICAL_AND, 2, SHEAF_BOOLEANS),
    PREDICATE("logical_or", SHEAF_LOGICAL_OR, 2, SHEAF_BOOLEANS),
    PREDICATE("logical_not", SHEAF_LOGICAL_NOT, 1, SHEAF_BOOLEANS),
    ROW("where", SHEAF_WHERE, 3, SHEAF_ANY_FAMILY, infer_where, where_gradient),
    {0},
};
