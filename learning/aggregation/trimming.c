/* The stages `median` and `trimmed_mean`: each element is the mean of the middle of its values. */
#include "learning/aggregation/stage.h"
#include "learning/arithmetic.h"

/* `middle` says which of the sorted rows count. Each is divided before the sum, which could
 * otherwise overflow. */
static sheaf_node *mean_of_middle(sheaf_builder *builder, sheaf_node *rows, sheaf_node *middle,
                                  sheaf_node *count) {
    int64_t column[SHEAF_MAX_RANK] = {-1};
    for (size_t axis = 1; axis < rows->type->tensor.rank; axis++)
        column[axis] = 1;
    sheaf_node *sorted = SHEAF_FORMULA(builder, "rows: sort(rows, 0)", rows);
    return SHEAF_FORMULA(builder,
                         "middle, column, terms: sum(where(reshape(middle, column), terms, 0), 0)",
                         middle, sheaf_build_sizes(builder, rows->type->tensor.rank, column),
                         sheaf_build_with_scalar(builder, "divide", sorted, count));
}

/* Each element's mean without its `dropped` least and `dropped` greatest values. */
static sheaf_node *trim(const sheaf_stage_call *call, sheaf_node *clients, sheaf_node *dropped) {
    sheaf_builder *builder = call->builder;
    sheaf_node *all = sheaf_build_stacked(builder, clients);
    sheaf_node *ranks = SHEAF_FORMULA(builder, "clients: cumsum(ones_like(clients.id))", all);
    sheaf_node *middle = SHEAF_FORMULA(
        builder, "ranks, n, k: logical_and(greater(ranks, k), less_equal(ranks, n - k))", ranks,
        call->count, dropped);
    sheaf_node *count = SHEAF_FORMULA(builder, "n, k: n - k - k", call->count, dropped);
    sheaf_node **leaves = sheaf_build_leaves(builder, sheaf_build_field(builder, all, "update"));
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < call->update_type->leaf_count; i++)
        leaves[i] = mean_of_middle(builder, leaves[i], middle, count);
    return sheaf_build_packed(builder, call->update_type, leaves);
}

static sheaf_node *median(sheaf_stage_call *call, sheaf_node *clients) {
    return trim(call, clients,
                SHEAF_FORMULA(call->builder, "n: floor_divide(n - 1, 2)", call->count));
}

sheaf_status sheaf_read_median_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.combine = median};
    stage->kind = &kind;
    return SHEAF_OK;
}

static sheaf_node *trimmed_mean(sheaf_stage_call *call, sheaf_node *clients) {
    const double *fraction = call->stage->options;
    return trim(call, clients,
                SHEAF_FORMULA(call->builder,
                              "fraction, n: cast(fraction * cast(n, float64), int64)", *fraction,
                              call->count));
}

sheaf_status sheaf_read_trimmed_mean_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.combine = trimmed_mean};
    double *fraction = sheaf_stage_init(stage, &kind, sizeof *fraction);
    if (!fraction)
        return sheaf_no_memory();
    return sheaf_json_real(sheaf_json_required(stage->place, "fraction"),
                           (sheaf_interval){0, 0.5, false, true}, fraction);
}
