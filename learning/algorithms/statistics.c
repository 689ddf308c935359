#include "learning/algorithms/statistics.h"

#include "learning/arithmetic.h"

static sheaf_node **non_trainable_leaves(sheaf_builder *builder, sheaf_node *holder) {
    return sheaf_build_leaves(builder, sheaf_build_field(builder, holder, "non_trainable"));
}

static const sheaf_type *non_trainable_type(const sheaf_task *task) {
    return task->model->weights_type->fields.types[1];
}

/* Whether each non-trainable leaf is a statistic, as a function that nothing calls shows. */
static bool *find_statistics(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    size_t count = non_trainable_type(task)->leaf_count;
    bool *moves = sheaf_builder_allocate(builder, count, sizeof *moves);
    if (!moves || !count)
        return moves;
    sheaf_node *given = sheaf_build_parameter(
        builder, sheaf_type_parameter(sheaf_computation_type(task->model->training)));
    sheaf_node **before =
        non_trainable_leaves(builder, sheaf_build_field(builder, given, "weights"));
    sheaf_node **after =
        non_trainable_leaves(builder, sheaf_build_inlined(builder, task->nodes.training, given));
    for (size_t i = 0; before && after && i < count; i++)
        moves[i] = before[i] != after[i] &&
                   sheaf_subset_has_leaf(sheaf_shared_tensors(task->config),
                                         non_trainable_type(task), i) &&
                   sheaf_dtype_in(before[i]->type->tensor.dtype, SHEAF_NUMBERS);
    return sheaf_build_lambda(builder, given) ? moves : NULL;
}

sheaf_node *sheaf_build_statistics(const sheaf_task *task, sheaf_node *weights) {
    sheaf_builder *builder = task->builder;
    const bool *moves = find_statistics(task);
    sheaf_node **leaves = non_trainable_leaves(builder, weights);
    if (!moves || !leaves)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < non_trainable_type(task)->leaf_count; i++)
        if (moves[i])
            leaves[count++] = sheaf_build_as_floats(builder, leaves[i]);
    return sheaf_build_tuple(builder, count, leaves);
}

sheaf_node *sheaf_build_with_statistics(const sheaf_task *task, sheaf_node *weights,
                                        sheaf_node *statistics) {
    sheaf_builder *builder = task->builder;
    const bool *moves = find_statistics(task);
    sheaf_node **leaves = non_trainable_leaves(builder, weights);
    if (!moves || !leaves)
        return NULL;
    for (size_t i = 0, used = 0; i < non_trainable_type(task)->leaf_count; i++)
        if (moves[i])
            leaves[i] = sheaf_build_rounded_like(
                builder, sheaf_build_item(builder, statistics, used++), leaves[i]);
    return sheaf_build_packed(builder, non_trainable_type(task), leaves);
}
