/* The stage `dp`: the sum of the clipped updates, with noise, over a fixed denominator. */
#include "learning/aggregation/clipping.h"
#include "learning/arithmetic.h"
#include "learning/privacy/gaussian.h"

/* Two releases whose noise multipliers are z / sqrt(share) and z / sqrt(1 - share) are together one
 * Gaussian mechanism with the multiplier z. So following a quantile changes no epsilon. */
typedef struct dp_options {
    sheaf_gaussian gaussian;
    sheaf_bound clip;
    double share; /* of the privacy cost, that goes to the count of unclipped updates */
} dp_options;

enum stream {
    UPDATE_STREAM,
    COUNT_STREAM
};

static sheaf_node *start(sheaf_stage_call *call) {
    const dp_options *self = call->stage->options;
    return sheaf_build_bound_state(call->builder, &self->clip);
}

/* A client votes 1 if it was within the bound and else -1, so that an absent one votes 0. */
static sheaf_node *clip(sheaf_stage_call *call, sheaf_node *update) {
    sheaf_builder *builder = call->builder;
    const dp_options *self = call->stage->options;
    sheaf_node *norm = sheaf_build_norm(builder, update);
    sheaf_node *bound = sheaf_build_bound(call, &self->clip);
    call->kept =
        SHEAF_FORMULA(builder, "kept, norm: logical_and(kept, isfinite(norm))", call->kept, norm);
    if (sheaf_bound_adapts(&self->clip))
        call->measures = SHEAF_FORMULA(
            builder, "norm, bound: where(less_equal(norm, bound), const(float64, 1), -1)", norm,
            bound);
    return sheaf_build_with_scalar(builder, "multiply", update,
                                   sheaf_build_private_factor(builder, norm, bound));
}

static void follow_quantile(sheaf_stage_call *call, sheaf_node *key, sheaf_node *cohort) {
    sheaf_builder *builder = call->builder;
    const dp_options *self = call->stage->options;
    double deviation = self->gaussian.noise_multiplier / sqrt(self->share);
    sheaf_node *vote =
        sheaf_build_noisy_mean(builder, call->measures, key,
                               sheaf_build_scalar(builder, SHEAF_FLOAT64, deviation), cohort);
    sheaf_adapt_bound(call, &self->clip, SHEAF_FORMULA(builder, "vote: 0.5 * (vote + 1)", vote));
}

static sheaf_node *release(sheaf_stage_call *call, sheaf_node *sum) {
    sheaf_builder *builder = call->builder;
    const dp_options *self = call->stage->options;
    sheaf_node *key = sheaf_build_key(builder, &self->gaussian, call->seed);
    sheaf_node *cohort = SHEAF_FORMULA(builder, "r: cast(r.cohort, float64)", call->round);
    sheaf_node *deviation = SHEAF_FORMULA(builder, "z, bound: z * bound",
                                          self->gaussian.noise_multiplier / sqrt(1 - self->share),
                                          sheaf_build_bound(call, &self->clip));
    if (sheaf_bound_adapts(&self->clip))
        follow_quantile(call, sheaf_build_subkey(builder, key, COUNT_STREAM), cohort);
    return sheaf_build_noisy_mean(builder, sum, sheaf_build_subkey(builder, key, UPDATE_STREAM),
                                  deviation, cohort);
}

sheaf_status sheaf_read_dp_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {
        .start = start, .transform = clip, .release = release, .takes_norm = true};
    dp_options *self = sheaf_stage_init(stage, &kind, sizeof *self);
    if (!self)
        return sheaf_no_memory();
    sheaf_json clip = sheaf_json_required(stage->place, "clip");
    SHEAF_TRY(sheaf_bound_read(clip, "dp.clip", &self->clip));
    if (sheaf_bound_adapts(&self->clip)) {
        self->share = 0.05;
        SHEAF_TRY(sheaf_json_real(sheaf_json_optional(clip, "privacy_share"),
                                  (sheaf_interval){0, 1, true, true}, &self->share));
    }
    return sheaf_gaussian_read(stage->place, &self->gaussian);
}

sheaf_gaussian *sheaf_aggregator_mechanism(const sheaf_aggregator *aggregator) {
    if (!sheaf_aggregator_is_private(aggregator))
        return NULL;
    dp_options *self = sheaf_last_stage(aggregator)->options;
    return &self->gaussian;
}
