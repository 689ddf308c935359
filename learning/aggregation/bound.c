#include "learning/aggregation/bound.h"

#include <float.h>

#include "learning/arithmetic.h"

sheaf_status sheaf_bound_read(sheaf_json place, const char *const *keys, sheaf_bound *out) {
    if (!json_is_object(place.value))
        return sheaf_json_bound(place, &out->initial);
    *out = (sheaf_bound){.initial = 0.1, .learning_rate = 0.2};
    SHEAF_TRY(sheaf_json_object(place, keys));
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

sheaf_node *sheaf_build_bound(const sheaf_stage_step *step, const sheaf_bound *bound) {
    if (sheaf_bound_adapts(bound))
        return sheaf_build_field(step->builder, step->state, "norm");
    return sheaf_build_scalar(step->builder, SHEAF_FLOAT64, bound->initial);
}

/* The estimate moves by a factor, and so could never return from zero or infinity. */
void sheaf_adapt_bound(sheaf_stage_step *step, const sheaf_bound *bound, sheaf_node *share) {
    sheaf_builder *builder = step->builder;
    sheaf_node *norm = sheaf_build_bound(step, bound);
    sheaf_node *excess = sheaf_build_plus(builder, -bound->quantile, share);
    sheaf_node *factor =
        SHEAF_APPLY(builder, "exp", sheaf_build_times(builder, -bound->learning_rate, excess));
    sheaf_node *next =
        SHEAF_APPLY(builder, "clip", SHEAF_APPLY(builder, "multiply", norm, factor),
                    sheaf_build_real(builder, FLT_MIN), sheaf_build_real(builder, FLT_MAX));
    step->state = SHEAF_RECORD(builder, {"norm", next});
    step->metrics = SHEAF_RECORD(builder, {"norm", norm}, {"unclipped", share});
}
