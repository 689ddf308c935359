#include "learning/arithmetic.h"

sheaf_node *sheaf_build_times(sheaf_builder *builder, double factor, sheaf_node *x) {
    return SHEAF_APPLY(builder, "multiply", sheaf_build_real(builder, factor), x);
}

sheaf_node *sheaf_build_plus(sheaf_builder *builder, double term, sheaf_node *x) {
    return SHEAF_APPLY(builder, "add", x, sheaf_build_real(builder, term));
}

sheaf_node *sheaf_build_moving_average(sheaf_builder *builder, double decay, sheaf_node *average,
                                       sheaf_node *x) {
    return SHEAF_APPLY(builder, "add", sheaf_build_times(builder, decay, average),
                       sheaf_build_times(builder, 1 - decay, x));
}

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
    return SHEAF_APPLY(
        builder, "sum",
        SHEAF_APPLY(builder, "square", sheaf_build_cast(builder, tensor, SHEAF_FLOAT64)));
}

sheaf_node *sheaf_build_norm(sheaf_builder *builder, sheaf_node *x) {
    sheaf_node **leaves = sheaf_build_leaves(builder, x);
    sheaf_node *total = sheaf_build_scalar(builder, SHEAF_FLOAT64, 0);
    for (size_t i = 0; leaves && i < x->type->leaf_count; i++)
        total = SHEAF_APPLY(builder, "add", total, sheaf_build_sum_of_squares(builder, leaves[i]));
    return sheaf_build_let(builder, "norm", SHEAF_APPLY(builder, "sqrt", total));
}

sheaf_node *sheaf_build_clipped(sheaf_builder *builder, sheaf_node *x, sheaf_node *bound) {
    sheaf_node *larger = SHEAF_APPLY(builder, "maximum", sheaf_build_norm(builder, x), bound);
    return sheaf_build_with_scalar(builder, "multiply", x,
                                   SHEAF_APPLY(builder, "divide", bound, larger));
}

sheaf_node *sheaf_build_columns(sheaf_builder *builder, sheaf_node *matrix, int64_t first,
                                int64_t count) {
    if (matrix && matrix->type->tensor.sizes[1] == count)
        return matrix;
    return SHEAF_APPLY(builder, "slice", matrix,
                       sheaf_build_sizes(builder, 2, (int64_t[]){0, first}),
                       sheaf_build_sizes(builder, 2, (int64_t[]){-1, count}));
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
