/* Functions that are written in terms of ops. */
#include "computations/ops/image_windows.h"
#include "computations/ops/normalization.h"

/* By the rule of `sum` under another name, so that an error names what the user wrote. */
static sheaf_status check_mean(size_t count, sheaf_node *const *operands) {
    sheaf_op rule = *sheaf_op_named("sum");
    rule.name = "mean";
    rule.families = SHEAF_FLOATS;
    sheaf_operand tensors[2], result;
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_describe_operand(&rule, i, operands[i], &tensors[i]));
    return sheaf_op_infer(&rule, count, tensors, &result);
}

static sheaf_node *expand_mean(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    sheaf_status status = check_mean(count, operands);
    if (status)
        return sheaf_builder_fail(builder, status);
    sheaf_node *total = sheaf_build_apply(builder, "sum", count, operands);
    sheaf_node *size = sheaf_build_apply(builder, "size", count, operands);
    return SHEAF_APPLY(builder, "divide", total,
                       sheaf_build_cast(builder, size, operands[0]->type->tensor.dtype));
}

static sheaf_node *expand_clip(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    sheaf_node *raised = SHEAF_APPLY(builder, "maximum", operands[0], operands[1]);
    return SHEAF_APPLY(builder, "minimum", raised, operands[count - 1]);
}

/* Each tensor of `model`, filled with `number`. */
static sheaf_node *filled_like(sheaf_builder *builder, const char *name, sheaf_node *model,
                               double number) {
    sheaf_node **leaves = sheaf_build_leaves(builder, model);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < model->type->leaf_count; i++) {
        if (leaves[i]->type->kind != SHEAF_TENSOR)
            return sheaf_builder_fail(builder,
                                      sheaf_fail(SHEAF_INVALID, "%s: expected tensors, found %s",
                                                 name, sheaf_label(model->type).text));
        sheaf_node *filler = sheaf_build_scalar(builder, leaves[i]->type->tensor.dtype, number);
        leaves[i] =
            rank_of(leaves[i]) ? SHEAF_APPLY(builder, "broadcast_like", filler, leaves[i]) : filler;
    }
    return sheaf_build_packed(builder, model->type, leaves);
}

static sheaf_node *expand_zeros_like(sheaf_builder *builder, size_t count,
                                     sheaf_node *const *operands) {
    (void)count;
    return filled_like(builder, "zeros_like", operands[0], 0);
}

static sheaf_node *expand_ones_like(sheaf_builder *builder, size_t count,
                                    sheaf_node *const *operands) {
    (void)count;
    return filled_like(builder, "ones_like", operands[0], 1);
}

static const sheaf_composite composites[] = {
    {"mean", 1, 2, expand_mean},
    {"clip", 3, 3, expand_clip},
    {"conv1d", 4, 5, sheaf_expand_conv1d},
    {"zeros_like", 1, 1, expand_zeros_like},
    {"ones_like", 1, 1, expand_ones_like},
    {"layer_norm", 3, 5, sheaf_expand_layer_norm},
    {"rms_norm", 2, 4, sheaf_expand_rms_norm},
    {"group_norm", 4, 5, sheaf_expand_group_norm},
};

const sheaf_composite *sheaf_composite_at(size_t index) {
    return index < SHEAF_COUNT(composites) ? &composites[index] : NULL;
}

const sheaf_composite *sheaf_composite_named(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(composites); i++)
        if (strcmp(composites[i].name, name) == 0)
            return &composites[i];
    return NULL;
}
