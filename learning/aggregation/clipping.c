/* The stages `clip` and `zero`, which limit what one client can do to the mean. */
#include "learning/aggregation/bound.h"
#include "learning/aggregation/screening.h"
#include "learning/arithmetic.h"

static sheaf_node *start_clip(sheaf_stage_step *step) {
    return sheaf_build_bound_state(step->builder, step->stage->settings);
}

static sheaf_node *clip(sheaf_stage_step *step, sheaf_node *update) {
    sheaf_builder *builder = step->builder;
    sheaf_node *norm = sheaf_build_norm(builder, update);
    sheaf_node *bound = sheaf_build_bound(step, step->stage->settings);
    if (sheaf_bound_adapts(step->stage->settings))
        step->measures = sheaf_build_cast(builder, SHEAF_APPLY(builder, "less_equal", norm, bound),
                                          SHEAF_FLOAT64);
    return sheaf_build_clipped(builder, update, bound);
}

static void conclude_clip(sheaf_stage_step *step) {
    if (!sheaf_bound_adapts(step->stage->settings))
        return;
    sheaf_node *count = sheaf_build_cast(step->builder, step->count, SHEAF_FLOAT64);
    sheaf_adapt_bound(step, step->stage->settings,
                      SHEAF_APPLY(step->builder, "divide_or_zero", step->measures, count));
}

sheaf_status sheaf_read_clip_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {
        .start = start_clip, .transform = clip, .conclude = conclude_clip};
    sheaf_bound *bound = sheaf_stage_settle(stage, &kind, sizeof *bound);
    if (!bound)
        return sheaf_no_memory();
    return sheaf_bound_read(sheaf_json_required(stage->place, "norm"),
                            SHEAF_WORDS(SHEAF_BOUND_KEYS), bound);
}

static sheaf_node *zero(sheaf_stage_step *step, sheaf_node *update) {
    sheaf_builder *builder = step->builder;
    const double *bound = step->stage->settings;
    return SHEAF_APPLY(builder, "where", sheaf_build_any_beyond(builder, update, *bound),
                       sheaf_build_integer(builder, 0), update);
}

sheaf_status sheaf_read_zero_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.transform = zero};
    double *bound = sheaf_stage_settle(stage, &kind, sizeof *bound);
    if (!bound)
        return sheaf_no_memory();
    return sheaf_json_bound(sheaf_json_required(stage->place, "norm"), bound);
}
