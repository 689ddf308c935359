#include "learning/aggregation/screening.h"

/* `start`, joined by `join` with the function `reduce` of each tensor. */
static sheaf_node *fold_tensors(sheaf_builder *builder, sheaf_node *tensors, const char *reduce,
                                const char *join, sheaf_node *start) {
    sheaf_node **leaves = sheaf_build_leaves(builder, tensors);
    for (size_t i = 0; leaves && i < tensors->type->leaf_count; i++)
        start = SHEAF_APPLY(builder, join, start, SHEAF_APPLY(builder, reduce, leaves[i]));
    return start;
}

sheaf_node *sheaf_build_all_finite(sheaf_builder *builder, sheaf_node *tensors, sheaf_node *start) {
    return fold_tensors(builder, SHEAF_APPLY(builder, "isfinite", tensors), "all", "logical_and",
                        start);
}

sheaf_node *sheaf_build_any_beyond(sheaf_builder *builder, sheaf_node *tensors, double bound) {
    sheaf_node *beyond = SHEAF_APPLY(builder, "greater", SHEAF_APPLY(builder, "abs", tensors),
                                     sheaf_build_real(builder, bound));
    return fold_tensors(builder, beyond, "any", "logical_or",
                        sheaf_build_scalar(builder, SHEAF_BOOL, false));
}
