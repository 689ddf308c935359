/* A `blank` whose sizes are products and quotients of one tensor's sizes. */
#include "computations/intrinsic.h"
#include "computations/ops/ops.h"
#include "computations/patterns/formula.h"

enum {
    DEEPEST = 6
};

static bool read_size(sheaf_node *node, size_t depth, sheaf_node **like, sheaf_size_rule *out);

static bool read_axes(sheaf_node *tensor, const sheaf_node *list, sheaf_node **like,
                      sheaf_size_rule *out) {
    tensor = sheaf_node_unwidened(tensor);
    sheaf_operand axes = list ? sheaf_operand_of_node(list) : (sheaf_operand){0};
    *out = (sheaf_size_rule){sheaf_axis_bits(list ? &axes : NULL, rank_of(tensor)), 1, 1};
    *like = *like ? *like : tensor;
    return *like == tensor;
}

static bool read_count(sheaf_node *node, double below, int64_t *out) {
    double number;
    if (!sheaf_constant_of(node, &number) || !(number >= 0 && number < below))
        return false;
    *out = (int64_t)number;
    return true;
}

/* A quotient is rounded down, so nothing may multiply it. */
static bool read_arithmetic(const sheaf_node *node, size_t depth, sheaf_node **like,
                            sheaf_size_rule *out) {
    bool divides = sheaf_node_is_op(node, "floor_divide");
    sheaf_size_rule other;
    if ((!divides && !sheaf_node_is_op(node, "multiply")) ||
        !read_size(node->operands[0], depth + 1, like, out) ||
        !read_size(node->operands[1], depth + 1, like, &other) || other.divisor != 1)
        return false;
    if (divides ? other.axes || !other.factor : out->divisor != 1 || out->axes & other.axes)
        return false;
    out->axes |= other.axes;
    *(divides ? &out->divisor : &out->factor) *= other.factor;
    return out->divisor <= INT32_MAX && out->factor <= INT32_MAX;
}

static bool read_size(sheaf_node *node, size_t depth, sheaf_node **like, sheaf_size_rule *out) {
    sheaf_dtype dtype = node->type->tensor.dtype;
    *out = (sheaf_size_rule){0, 1, 1};
    if (depth > DEEPEST || rank_of(node) || (dtype != SHEAF_INT32 && dtype != SHEAF_INT64))
        return false;
    if (sheaf_node_is_op(node, "size"))
        return read_axes(node->operands[0], node->operand_count > 1 ? node->operands[1] : NULL,
                         like, out);
    if (sheaf_node_is_op(node, "cast") && dtype == SHEAF_INT64)
        return read_size(node->operands[0], depth + 1, like, out);
    int64_t axis;
    if (sheaf_node_is_op(node, "gather") && sheaf_node_is_op(node->operands[0], "shape") &&
        node->operands[1]->form == SHEAF_FORM_LITERAL) {
        sheaf_node *tensor = node->operands[0]->operands[0];
        return read_count(node->operands[1], (double)rank_of(tensor), &axis) &&
               read_axes(tensor, node->operands[1], like, out);
    }
    return read_count(node, INT32_MAX, &out->factor) || read_arithmetic(node, depth, like, out);
}

sheaf_node *sheaf_fit_blank(sheaf_builder *builder, sheaf_node *node, bool builds) {
    if (node->detail.intrinsic->id != SHEAF_BLANK || !sheaf_node_is_op(node->operands[0], "stack"))
        return NULL;
    sheaf_size_rule rules[SHEAF_MAX_RANK];
    sheaf_node *like = NULL;
    for (size_t i = 0; i < rank_of(node); i++)
        if (!read_size(node->operands[0]->operands[i], 0, &like, &rules[i]))
            return NULL;
    if (!like)
        return NULL;
    return builds ? sheaf_build_derived_shape(builder, like, rank_of(node), rules) : node;
}
