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
    middle = SHEAF_APPLY(builder, "reshape", middle,
                         sheaf_build_sizes(builder, rows->type->tensor.rank, column));
    sheaf_node *zero = sheaf_build_integer(builder, 0);
    sheaf_node *terms =
        sheaf_build_with_scalar(builder, "divide", SHEAF_APPLY(builder, "sort", rows, zero), count);
    return SHEAF_APPLY(builder, "sum", SHEAF_APPLY(builder, "where", middle, terms, zero), zero);
}

/* Without the `dropped` least and the `dropped` greatest. */
static sheaf_node *trim(const sheaf_stage_step *step, sheaf_node *clients, sheaf_node *dropped) {
    sheaf_builder *builder = step->builder;
    sheaf_node *all = sheaf_build_stacked(builder, clients);
    sheaf_node *ranks =
        SHEAF_APPLY(builder, "cumsum",
                    SHEAF_APPLY(builder, "ones_like", sheaf_build_field(builder, all, "id")));
    sheaf_node *highest = SHEAF_APPLY(builder, "subtract", step->count, dropped);
    sheaf_node *middle =
        SHEAF_APPLY(builder, "logical_and", SHEAF_APPLY(builder, "greater", ranks, dropped),
                    SHEAF_APPLY(builder, "less_equal", ranks, highest));
    sheaf_node *count = SHEAF_APPLY(builder, "subtract", highest, dropped);
    sheaf_node **leaves = sheaf_build_leaves(builder, sheaf_build_field(builder, all, "update"));
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < step->update_type->leaf_count; i++)
        leaves[i] = mean_of_middle(builder, leaves[i], middle, count);
    return sheaf_build_packed(builder, step->update_type, leaves);
}

static sheaf_node *median(sheaf_stage_step *step, sheaf_node *clients) {
    sheaf_builder *builder = step->builder;
    sheaf_node *others =
        SHEAF_APPLY(builder, "subtract", step->count, sheaf_build_integer(builder, 1));
    return trim(step, clients,
                SHEAF_APPLY(builder, "floor_divide", others, sheaf_build_integer(builder, 2)));
}

sheaf_status sheaf_read_median_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.combine = median};
    stage->kind = &kind;
    return SHEAF_OK;
}

static sheaf_node *trimmed_mean(sheaf_stage_step *step, sheaf_node *clients) {
    sheaf_builder *builder = step->builder;
    const double *fraction = step->stage->settings;
    sheaf_node *share = sheaf_build_times(builder, *fraction,
                                          sheaf_build_cast(builder, step->count, SHEAF_FLOAT64));
    return trim(step, clients, sheaf_build_cast(builder, share, SHEAF_INT64));
}

sheaf_status sheaf_read_trimmed_mean_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.combine = trimmed_mean};
    double *fraction = sheaf_stage_settle(stage, &kind, sizeof *fraction);
    if (!fraction)
        return sheaf_no_memory();
    return sheaf_json_real(sheaf_json_required(stage->place, "fraction"),
                           (sheaf_interval){0, 0.5, false, true}, fraction);
}
