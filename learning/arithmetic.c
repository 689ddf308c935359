/* Arithmetic over all the tensors of a struct. */
#include "learning/arithmetic.h"

sheaf_node *sheaf_build_with_scalar(sheaf_builder *builder, const char *name, sheaf_node *x,
                                    sheaf_node *scalar) {
    sheaf_node **leaves = sheaf_build_leaves(builder, x);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < x->type->leaf_count; i++)
        leaves[i] = SHEAF_APPLY(builder, name, leaves[i],
                                sheaf_build_cast(builder, scalar, leaves[i]->type->tensor.dtype));
    return sheaf_build_packed(builder, x->type, leaves);
}

sheaf_node *sheaf_build_sum_of_squares(sheaf_builder *builder, sheaf_node *tensor) {
    return SHEAF_FORMULA(builder, "x: sum(square(cast(x, float64)))", tensor);
}

sheaf_node *sheaf_build_norm(sheaf_builder *builder, sheaf_node *x) {
    sheaf_node **leaves = sheaf_build_leaves(builder, x);
    sheaf_node *total = sheaf_build_scalar(builder, SHEAF_FLOAT64, 0);
    for (size_t i = 0; leaves && i < x->type->leaf_count; i++)
        total = SHEAF_APPLY(builder, "add", total, sheaf_build_sum_of_squares(builder, leaves[i]));
    return sheaf_build_let(builder, "norm", SHEAF_APPLY(builder, "sqrt", total));
}

sheaf_node *sheaf_build_clipped(sheaf_builder *builder, sheaf_node *x, sheaf_node *bound) {
    sheaf_node *factor = SHEAF_FORMULA(builder, "norm, bound: bound / maximum(norm, bound)",
                                       sheaf_build_norm(builder, x), bound);
    return sheaf_build_with_scalar(builder, "multiply", x, factor);
}

static bool is_float(const sheaf_node *tensor) {
    return sheaf_dtype_in(tensor->type->tensor.dtype, SHEAF_FLOATS);
}

sheaf_node *sheaf_build_as_floats(sheaf_builder *builder, sheaf_node *x) {
    sheaf_node **leaves = sheaf_build_leaves(builder, x);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < x->type->leaf_count; i++)
        if (!is_float(leaves[i]))
            leaves[i] = sheaf_build_cast(builder, leaves[i], SHEAF_FLOAT64);
    return sheaf_build_packed(builder, x->type, leaves);
}

sheaf_node *sheaf_build_rounded_like(sheaf_builder *builder, sheaf_node *x, sheaf_node *like) {
    sheaf_node **leaves = sheaf_build_leaves(builder, x),
               **models = sheaf_build_leaves(builder, like);
    if (!leaves || !models)
        return NULL;
    for (size_t i = 0; i < like->type->leaf_count; i++)
        if (!is_float(models[i]))
            leaves[i] = sheaf_build_cast(builder, SHEAF_APPLY(builder, "round", leaves[i]),
                                         models[i]->type->tensor.dtype);
    return sheaf_build_packed(builder, like->type, leaves);
}

sheaf_node *sheaf_build_all_finite(sheaf_builder *builder, sheaf_node *x, sheaf_node *start) {
    sheaf_node **leaves = sheaf_build_leaves(builder, x);
    for (size_t i = 0; leaves && i < x->type->leaf_count; i++)
        if (is_float(leaves[i]))
            start = SHEAF_FORMULA(builder, "ok, x: logical_and(ok, all(isfinite(x)))", start,
                                  leaves[i]);
    return start;
}
