#include "learning/aggregation/screening.h"

sheaf_node *sheaf_build_any_beyond(sheaf_builder *builder, sheaf_node *tensors, double bound) {
    sheaf_node *beyond = SHEAF_APPLY(builder, "greater", SHEAF_APPLY(builder, "abs", tensors),
                                     sheaf_build_real(builder, bound));
    sheaf_node **leaves = sheaf_build_leaves(builder, beyond);
    sheaf_node *any = sheaf_build_scalar(builder, SHEAF_BOOL, false);
    for (size_t i = 0; leaves && i < beyond->type->leaf_count; i++)
        any = SHEAF_APPLY(builder, "logical_or", any, SHEAF_APPLY(builder, "any", leaves[i]));
    return any;
}
