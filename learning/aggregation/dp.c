/* The stage `dp`: the sum of the clipped updates, with noise, over a fixed denominator. */
#include "learning/aggregation/bound.h"
#include "learning/aggregation/parts.h"
#include "learning/arithmetic.h"
#include "learning/privacy/gaussian.h"

/* Two releases whose noise multipliers are z / sqrt(share) and z / sqrt(1 - share) are together one
 * Gaussian mechanism with the multiplier z. So following a quantile changes no epsilon. */
typedef struct settings {
    sheaf_gaussian gaussian;
    sheaf_bound clip;
    double share; /* that the count of unclipped updates takes */
} settings;

enum stream {
    OF_UPDATE,
    OF_COUNT
};

static sheaf_node *start(sheaf_stage_step *step) {
    const settings *self = step->stage->settings;
    return sheaf_build_bound_state(step->builder, &self->clip);
}

/* A client votes 1 if it was within the bound and else -1, so that an absent one votes 0. */
static sheaf_node *clip(sheaf_stage_step *step, sheaf_node *update) {
    sheaf_builder *builder = step->builder;
    const settings *self = step->stage->settings;
    sheaf_node *norm = sheaf_build_norm(builder, update);
    sheaf_node *bound = sheaf_build_bound(step, &self->clip);
    step->kept =
        SHEAF_APPLY(builder, "logical_and", step->kept, SHEAF_APPLY(builder, "isfinite", norm));
    if (sheaf_bound_adapts(&self->clip))
        step->measures =
            SHEAF_APPLY(builder, "where", SHEAF_APPLY(builder, "less_equal", norm, bound),
                        sheaf_build_scalar(builder, SHEAF_FLOAT64, 1),
                        sheaf_build_scalar(builder, SHEAF_FLOAT64, -1));
    return sheaf_build_with_scalar(builder, "multiply", update,
                                   sheaf_build_private_factor(builder, norm, bound));
}

static void follow_quantile(sheaf_stage_step *step, sheaf_node *key, sheaf_node *cohort) {
    sheaf_builder *builder = step->builder;
    const settings *self = step->stage->settings;
    double deviation = self->gaussian.noise_multiplier / sqrt(self->share);
    sheaf_node *vote =
        sheaf_build_noisy_mean(builder, step->measures, key,
                               sheaf_build_scalar(builder, SHEAF_FLOAT64, deviation), cohort);
    sheaf_adapt_bound(step, &self->clip,
                      sheaf_build_times(builder, 0.5, sheaf_build_plus(builder, 1, vote)));
}

static sheaf_node *release(sheaf_stage_step *step, sheaf_node *sum) {
    sheaf_builder *builder = step->builder;
    const settings *self = step->stage->settings;
    sheaf_node *key = sheaf_build_key(builder, &self->gaussian, step->seed);
    sheaf_node *cohort =
        sheaf_build_cast(builder, sheaf_build_field(builder, step->round, "cohort"), SHEAF_FLOAT64);
    sheaf_node *deviation =
        sheaf_build_times(builder, self->gaussian.noise_multiplier / sqrt(1 - self->share),
                          sheaf_build_bound(step, &self->clip));
    if (sheaf_bound_adapts(&self->clip))
        follow_quantile(step, sheaf_build_subkey(builder, key, OF_COUNT), cohort);
    return sheaf_build_noisy_mean(builder, sum, sheaf_build_subkey(builder, key, OF_UPDATE),
                                  deviation, cohort);
}

sheaf_status sheaf_read_dp_stage(sheaf_aggregator_stage *stage) {
    static const sheaf_stage_kind kind = {.start = start, .transform = clip, .release = release};
    settings *self = sheaf_stage_settle(stage, &kind, sizeof *self);
    if (!self)
        return sheaf_no_memory();
    sheaf_json clip = sheaf_json_required(stage->place, "clip");
    SHEAF_TRY(sheaf_bound_read(clip, SHEAF_WORDS(SHEAF_BOUND_KEYS, "privacy_share"), &self->clip));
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
    settings *self = sheaf_last_stage(aggregator)->settings;
    return &self->gaussian;
}
