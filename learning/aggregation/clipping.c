/* Fixed and adaptive bounds, and the stages `clip` and `zero`, which limit what one client can do
 * to the mean. */
#include "learning/aggregation/clipping.h"

#include <float.h>

#include "learning/arithmetic.h"

sheaf_status sheaf_bound_read(sheaf_json place, const char *object, sheaf_bound *out) {
    if (!json_is_object(place.value))
        return sheaf_json_bound(place, &out->initial);
    *out = (sheaf_bound){.initial = 0.1, .learning_rate = 0.2};
    SHEAF_TRY(sheaf_json_job_object(place, object));
    SHEAF_TRY(sheaf_json_real(sheaf_json_required(place, "quantile"),
                              (sheaf_interval){0, 1, true, true}, &out->quantile));
    SHEAF_TRY(sheaf_json_bound(sheaf_json_optional(place, "initial"), &out->initial));
    return sheaf_json_bound(sheaf_json_optional(place, "learning_rate"), &out->learning_rate);
}

sheaf_node *sheaf_build_bound_state(sheaf_builder *builder, const sheaf_bound *bound) {
    if (!sheaf_bound_adapts(bound))
        return sheaf_build_nothing(builder);
    return SHEAF_RECORD(builder,
                        {"norm", sheaf_build_scalar(builder, SHEAF_FLOAT64, bound->initial)});
}

sheaf_node *sheaf_build_bound(const sheaf_stage_call *call, const sheaf_bound *bound) {
    if (sheaf_bound_adapts(bound))
        return sheaf_build_field(call->builder, call->state, "norm");
    return sheaf_build_scalar(call->builder, SHEAF_FLOAT64, bound->initial);
}

/* The estimate is kept positive and finite, since no factor could bring it back from zero or
 * infinity. */
void sheaf_adapt_bound(sheaf_stage_call *call, const sheaf_bound *bound, sheaf_node *share) {
    sheaf_builder *builder = call->builder;
    sheaf_node *norm = sheaf_build_bound(call, bound);
    call->state =
        SHEAF_FORMULA(builder,
                      "norm, share, quantile, rate, least, most:"
                      "  <norm=clip(norm * exp(-rate * (share + -quantile)), least, most)>",
                      norm, share, bound->quantile, bound->learning_rate, FLT_MIN, FLT_MAX);
    call->metrics = SHEAF_RECORD(builder, {"norm", norm}, {"unclipped", share});
}

static sheaf_node *start_clip(sheaf_stage_call *call) {
    return sheaf_build_bound_state(call->builder, call->stage->options);
}

static sheaf_node *clip(sheaf_stage_call *call, sheaf_node *update) {
    sheaf_builder *builder = call->builder;
    sheaf_node *norm = sheaf_build_norm(builder, update);
    sheaf_node *bound = sheaf_build_bound(call, call->stage->options);
    if (sheaf_bound_adapts(call->stage->options))
        call->measures = SHEAF_FORMULA(
            builder, "norm, bound: cast(less_equal(norm, bound), float64)", norm, bound);
    /* In this form the compiler scales the difference of two models without storing it. */
    return SHEAF_FORMULA(builder, "norm, x: where(isfinite(norm), x, 0)", norm,
                         sheaf_build_clipped(builder, update, bound));
}

static void conclude_clip(sheaf_stage_call *call) {
    if (!sheaf_bound_adapts(call->stage->options))
        return;
    sheaf_node *share =
        SHEAF_FORMULA(call->builder, "unclipped, n: divide_or_zero(unclipped, cast(n, float64))",
                      call->measures, call->count);
    sheaf_adapt_bound(call, call->stage->options, share);
}

sheaf_status sheaf_read_clip_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {
        .start = start_clip, .transform = clip, .conclude = conclude_clip, .takes_norm = true};
    sheaf_bound *bound = sheaf_stage_init(stage, &kind, sizeof *bound);
    if (!bound)
        return sheaf_no_memory();
    return sheaf_bound_read(sheaf_json_required(stage->place, "norm"), "clip.norm", bound);
}

static sheaf_node *zero(sheaf_stage_call *call, sheaf_node *update) {
    sheaf_builder *builder = call->builder;
    const double *bound = call->stage->options;
    sheaf_node *beyond = SHEAF_FORMULA(builder, "x, bound: greater(abs(x), bound)", update, *bound);
    sheaf_node **leaves = sheaf_build_leaves(builder, beyond);
    sheaf_node *found = sheaf_build_scalar(builder, SHEAF_BOOL, false);
    for (size_t i = 0; leaves && i < beyond->type->leaf_count; i++)
        found = SHEAF_FORMULA(builder, "found, x: logical_or(found, any(x))", found, leaves[i]);
    return SHEAF_FORMULA(builder, "found, update: where(found, 0, update)", found, update);
}

sheaf_status sheaf_read_zero_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.transform = zero};
    double *bound = sheaf_stage_init(stage, &kind, sizeof *bound);
    if (!bound)
        return sheaf_no_memory();
    return sheaf_json_bound(sheaf_json_required(stage->place, "norm"), bound);
}
