/* Layer, RMS and group normalization, which are `normalize` with a scale and an offset. */
#include "computations/ops/normalization.h"
#include "computations/ops/ops.h"
#include "computations/scope.h"

#define DEFAULT_EPSILON 1e-5

typedef struct named_norm {
    const char *name;
    sheaf_node *x, *gamma, *beta, *epsilon, *axes; /* the last three may be NULL */
} named_norm;

/* By the rule of `normalize` under another name, so that an error names what the user wrote. */
static sheaf_status check_norm(const named_norm *norm, sheaf_node *const *operands) {
    sheaf_op rule = sheaf_normalization_ops[0];
    rule.name = norm->name;
    sheaf_operand tensors[SHEAF_NORM_GAMMA], result;
    for (size_t i = 0; i < SHEAF_NORM_GAMMA; i++)
        tensors[i] = sheaf_operand_of_node(operands[i]);
    return sheaf_op_infer(&rule, SHEAF_NORM_GAMMA, tensors, &result);
}

static sheaf_status check_tensors(const char *name, size_t count, sheaf_node *const *operands) {
    sheaf_operand tensor;
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_describe_operand(&(sheaf_op){.name = name}, i, operands[i], &tensor));
    tensor = sheaf_operand_of_node(operands[0]);
    SHEAF_TRY(sheaf_annotate(sheaf_check_family(&tensor, SHEAF_FLOATS), "%s", name));
    return sheaf_annotate(sheaf_check_has_axis(&tensor), "%s", name);
}

static sheaf_node *in_dtype_of(sheaf_builder *builder, sheaf_node *node, const sheaf_node *x) {
    return node->bare ? sheaf_build_number_as(builder, *node->bare, x->type->tensor.dtype) : node;
}

static sheaf_node *with_weight(sheaf_builder *builder, const named_norm *norm, const char *op,
                               sheaf_node *y, sheaf_node *weight) {
    if (!y || !weight || !(weight = in_dtype_of(builder, weight, y)))
        return weight ? NULL : y;
    sheaf_operand x = sheaf_operand_of_node(y), row = sheaf_operand_of_node(weight);
    sheaf_status status = sheaf_check_same_dtype(&x, &row);
    status = status ? status : sheaf_check_broadcasts_to(&row, &x);
    if (status)
        return sheaf_builder_fail(builder, sheaf_annotate(status, "%s", norm->name));
    return SHEAF_APPLY(builder, op, y, weight);
}

/* `grouped` is `x`, perhaps in another shape. */
static sheaf_node *build_norm(sheaf_builder *builder, const named_norm *norm, sheaf_node *grouped) {
    sheaf_dtype dtype = norm->x->type->tensor.dtype;
    sheaf_node *operands[] = {grouped, norm->axes ? norm->axes : sheaf_build_integer(builder, -1),
                              norm->epsilon ? in_dtype_of(builder, norm->epsilon, norm->x)
                                            : sheaf_build_scalar(builder, dtype, DEFAULT_EPSILON),
                              sheaf_build_scalar(builder, SHEAF_BOOL, norm->beta != NULL)};
    sheaf_node **gathered = sheaf_builder_gather(builder, SHEAF_COUNT(operands), operands);
    if (!gathered || !sheaf_builder_check(builder, check_norm(norm, gathered)))
        return NULL;
    sheaf_node *y = sheaf_build_apply(builder, "normalize", SHEAF_COUNT(operands), gathered);
    y = grouped == norm->x ? y : SHEAF_APPLY(builder, "reshape_like", y, norm->x);
    y = with_weight(builder, norm, "multiply", y, norm->gamma);
    return with_weight(builder, norm, "add", y, norm->beta);
}

static sheaf_node *given(size_t count, sheaf_node *const *operands, size_t index) {
    return index < count ? operands[index] : NULL;
}

sheaf_node *sheaf_expand_layer_norm(sheaf_builder *builder, size_t count,
                                    sheaf_node *const *operands) {
    named_norm norm = {"layer_norm",
                       operands[0],
                       operands[1],
                       operands[2],
                       given(count, operands, 3),
                       given(count, operands, 4)};
    return sheaf_builder_check(builder, check_tensors(norm.name, count, operands))
               ? build_norm(builder, &norm, norm.x)
               : NULL;
}

sheaf_node *sheaf_expand_rms_norm(sheaf_builder *builder, size_t count,
                                  sheaf_node *const *operands) {
    named_norm norm = {"rms_norm",
                       operands[0],
                       operands[1],
                       NULL,
                       given(count, operands, 2),
                       given(count, operands, 3)};
    return sheaf_builder_check(builder, check_tensors(norm.name, count, operands))
               ? build_norm(builder, &norm, norm.x)
               : NULL;
}

static sheaf_status read_groups(const sheaf_node *images, const sheaf_node *count, int64_t *out) {
    sheaf_operand x = sheaf_operand_of_node(images), groups = sheaf_operand_of_node(count);
    sheaf_operand shape = {0};
    if (x.rank < 2)
        return sheaf_unexpected("a batch with channels along its last axis", &x);
    SHEAF_TRY(sheaf_append_count(&shape, &groups));
    *out = shape.sizes[0];
    if (*out && (x.sizes[x.rank - 1] == SHEAF_ANY_SIZE || x.sizes[x.rank - 1] % *out == 0))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%" PRId64 " groups do not divide the channels of %s", *out,
                      sheaf_operand_label(&x).text);
}

sheaf_node *sheaf_expand_group_norm(sheaf_builder *builder, size_t count,
                                    sheaf_node *const *operands) {
    named_norm norm = {"group_norm",
                       operands[0],
                       operands[2],
                       operands[3],
                       given(count, operands, 4),
                       sheaf_build_sizes(builder, 2, (int64_t[]){1, 3})};
    sheaf_node *literal = sheaf_build_materialized(builder, operands[1]);
    int64_t groups = 0;
    if (!sheaf_builder_check(builder, check_tensors(norm.name, count, operands)) ||
        !sheaf_builder_check(builder,
                             sheaf_annotate(read_groups(norm.x, literal, &groups), "group_norm")))
        return NULL;
    int64_t last = INT64_C(1) << (rank_of(norm.x) - 1);
    sheaf_size_rule rules[] = {{1, 1, 1}, {last - 2, 1, 1}, {0, groups, 1}, {last, 1, groups}};
    sheaf_node *like = sheaf_build_derived_shape(builder, norm.x, SHEAF_COUNT(rules), rules);
    return build_norm(builder, &norm, SHEAF_APPLY(builder, "reshape_like", norm.x, like));
}
