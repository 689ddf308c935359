/* A shape whose sizes follow from those of another tensor. Unlike `blank`, it is known when a plan
 * is made, so it does not end a run of fused ops. */
#include "computations/ops/ops.h"

#define RULE_LENGTH (sizeof(sheaf_size_rule) / sizeof(int64_t))

static sheaf_status append_derived(sheaf_operand *result, const sheaf_operand *like,
                                   const sheaf_size_rule *rule) {
    if (rule->axes < 0 || rule->axes >> like->rank || rule->factor < 0 || rule->divisor < 1)
        return sheaf_fail(SHEAF_INVALID, "rule %zu does not give a size from %s", result->rank + 1,
                          sheaf_operand_label(like).text);
    wide_integer size = rule->factor;
    for (size_t axis = 0; axis < like->rank && size <= INT64_MAX; axis++) {
        if (rule->axes >> axis & 1 && like->sizes[axis] == SHEAF_ANY_SIZE)
            return sheaf_append_size(result, SHEAF_ANY_SIZE);
        size *= rule->axes >> axis & 1 ? like->sizes[axis] : 1;
    }
    return sheaf_append_size(result, size <= INT64_MAX ? size / rule->divisor : size);
}

static sheaf_status infer_broadcast_from(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *list = &call->operands[2];
    if (list->dtype != SHEAF_INT64 || list->rank != 1 || !list->elements ||
        element_count(list) % RULE_LENGTH)
        return sheaf_unexpected("a literal int64 vector with three numbers for each axis", list);
    result->rank = 0;
    const int64_t *numbers = list->elements;
    for (size_t i = 0; i < element_count(list); i += RULE_LENGTH)
        SHEAF_TRY(append_derived(result, &call->operands[1],
                                 &(sheaf_size_rule){numbers[i], numbers[i + 1], numbers[i + 2]}));
    return sheaf_check_broadcasts_to(call->operands, result);
}

const sheaf_op sheaf_derived_shape_ops[] = {
    {"broadcast_from", SHEAF_OP_BROADCAST, 3, 3, SHEAF_ANY_FAMILY, .shape_only = OPERAND(1),
     .infer = infer_broadcast_from, .gradient = sheaf_broadcast_gradient},
    {0},
};

sheaf_node *sheaf_build_derived_shape(sheaf_builder *builder, sheaf_node *like, size_t count,
                                      const sheaf_size_rule *rules) {
    SHEAF_SCOPED sheaf_value *list = NULL;
    int64_t length = (int64_t)(count * RULE_LENGTH);
    sheaf_status status = sheaf_value_tensor(SHEAF_INT64, 1, &length, rules, &list);
    if (status)
        return sheaf_builder_fail(builder, status);
    return SHEAF_APPLY(builder, "broadcast_from", sheaf_build_scalar(builder, SHEAF_BOOL, 0), like,
                       sheaf_build_literal(builder, list));
}
