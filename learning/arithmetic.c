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
                                sheaf_build_as(builder, scalar, leaves[i]->type->tensor.dtype));
    return sheaf_build_packed(builder, x->type, leaves);
}

sheaf_node *sheaf_build_columns(sheaf_builder *builder, sheaf_node *matrix, int64_t first,
                                int64_t count) {
    if (matrix && matrix->type->tensor.sizes[1] == count)
        return matrix;
    return SHEAF_APPLY(builder, "slice", matrix,
                       sheaf_build_sizes(builder, 2, (int64_t[]){0, first}),
                       sheaf_build_sizes(builder, 2, (int64_t[]){-1, count}));
}
