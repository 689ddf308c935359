/* The formula of each optimizer, and the clipping and weight decay that all of them take. */
#include "learning/algorithms/optimizer.h"

#include "learning/arithmetic.h"

/* One step while it is being built. Its nodes are whole structs, on which formulas work leaf by
 * leaf. There `s` is the state and `g` the gradient. */
typedef struct step {
    sheaf_builder *builder;
    const sheaf_optimizer *optimizer;
    sheaf_node *gradient;
    sheaf_node *state;
} step;

typedef struct sheaf_optimizer_kind {
    const char *name;
    /* The state before any step, given zeros in the shape of the weights. */
    sheaf_node *(*start)(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                         sheaf_node *zeros);
    /* What the learning rate multiplies. Replaces the step's state. */
    sheaf_node *(*direction)(step *step);
    sheaf_optimizer defaults; /* without a learning rate, the job must give one */
    bool decouples_decay;     /* weight decay joins the direction, and not the gradient */
} sheaf_optimizer_kind;

static sheaf_node *start_sgd(sheaf_builder *builder, const sheaf_optimizer *sgd,
                             sheaf_node *zeros) {
    if (sgd->momentum == 0)
        return sheaf_build_nothing(builder);
    return SHEAF_RECORD(builder, {"velocity", zeros});
}

static sheaf_node *sgd(step *step) {
    double momentum = step->optimizer->momentum;
    if (momentum == 0)
        return step->gradient;
    step->state = SHEAF_FORMULA(step->builder, "s, g, m: <velocity=m * s.velocity + g>",
                                step->state, step->gradient, momentum);
    const char *direction =
        step->optimizer->nesterov ? "s, g, m: m * s.velocity + g" : "s, g, m: s.velocity";
    return SHEAF_FORMULA(step->builder, direction, step->state, step->gradient, momentum);
}

static sheaf_node *start_squares(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                 sheaf_node *zeros) {
    return SHEAF_FORMULA(builder, "zero, first: <squares=zero + first>", zeros,
                         optimizer->first_squares);
}

static sheaf_node *adagrad(step *step) {
    step->state = SHEAF_FORMULA(step->builder, "s, g: <squares=s.squares + square(g)>", step->state,
                                step->gradient);
    return SHEAF_FORMULA(step->builder,
                         "s, g, epsilon: divide_or_zero(g, sqrt(s.squares + epsilon))", step->state,
                         step->gradient, step->optimizer->epsilon);
}

static sheaf_node *average_squares(const step *step) {
    double decay = step->optimizer->decay;
    return SHEAF_FORMULA(step->builder, "s, g, decay, rest: decay * s.squares + rest * square(g)",
                         step->state, step->gradient, decay, 1 - decay);
}

static sheaf_node *preconditioned(const step *step, sheaf_node *x) {
    return SHEAF_FORMULA(step->builder,
                         "s, x, epsilon: divide_or_zero(x, sqrt(s.squares) + epsilon)", step->state,
                         x, step->optimizer->epsilon);
}

static sheaf_node *rmsprop(step *step) {
    step->state = SHEAF_RECORD(step->builder, {"squares", average_squares(step)});
    return preconditioned(step, step->gradient);
}

static sheaf_node *start_moments(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                 sheaf_node *zeros) {
    return SHEAF_FORMULA(builder,
                         "zero, first: <steps=zeros(int64), mean=zero, squares=zero + first>",
                         zeros, optimizer->first_squares);
}

/* Adam's direction, given the next squares. Epsilon is added before the bias is corrected. The
 * correction is in float64, since float32 would lose most of its digits in the first steps. */
static sheaf_node *corrected_mean(step *step, sheaf_node *squares) {
    sheaf_builder *builder = step->builder;
    double beta_1 = step->optimizer->momentum, beta_2 = step->optimizer->decay;
    step->state =
        SHEAF_FORMULA(builder,
                      "s, g, beta_1, rest, squares:"
                      "  <steps=s.steps + 1, mean=beta_1 * s.mean + rest * g, squares=squares>",
                      step->state, step->gradient, beta_1, 1 - beta_1, squares);
    sheaf_node *correction =
        SHEAF_FORMULA(builder,
                      "s, beta_1, beta_2: sqrt(1 - power(beta_2, cast(s.steps, float64)))"
                      "                   / (1 - power(beta_1, cast(s.steps, float64)))",
                      step->state, beta_1, beta_2);
    sheaf_node *mean = preconditioned(step, sheaf_build_field(builder, step->state, "mean"));
    return sheaf_build_with_scalar(builder, "multiply", mean,
                                   sheaf_build_let(builder, "correction", correction));
}

static sheaf_node *adam(step *step) {
    return corrected_mean(step, average_squares(step));
}

static sheaf_node *yogi(step *step) {
    sheaf_node *squares = SHEAF_FORMULA(
        step->builder, "s, g, rest: s.squares + rest * (sign(square(g) - s.squares) * square(g))",
        step->state, step->gradient, 1 - step->optimizer->decay);
    return corrected_mean(step, squares);
}

static const sheaf_optimizer_kind kinds[] = {
    {"sgd", start_sgd, sgd, .defaults = {.rate.initial = 0.01}},
    {"adagrad", start_squares, adagrad, .defaults = {.first_squares = 0.1, .epsilon = 1e-7}},
    {"rmsprop", start_squares, rmsprop, .defaults = {.decay = 0.9, .epsilon = 1e-7}},
    {"adam", start_moments, adam, .defaults = {.momentum = 0.9, .decay = 0.999, .epsilon = 1e-7}},
    {"adamw", start_moments, adam,
     .defaults = {.momentum = 0.9, .decay = 0.999, .epsilon = 1e-7, .weight_decay = 0.004},
     .decouples_decay = true},
    {"yogi", start_moments, yogi,
     .defaults = {.momentum = 0.9, .decay = 0.999, .epsilon = 1e-3, .first_squares = 1e-6}},
};

/* Options that this kind lacks have been refused already, so all can be tried. */
static sheaf_status read_options(sheaf_json place, sheaf_optimizer *out) {
    const sheaf_interval fraction = {.least = 0, .most = 1};
    SHEAF_TRY(sheaf_json_real(sheaf_json_nullable(place, "momentum"), fraction, &out->momentum));
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(place, "decay"), fraction, &out->decay));
    SHEAF_TRY(
        sheaf_json_real(sheaf_json_optional(place, "beta_1"), SHEAF_BELOW_ONE, &out->momentum));
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(place, "beta_2"), SHEAF_BELOW_ONE, &out->decay));
    SHEAF_TRY(sheaf_json_factor(sheaf_json_optional(place, "epsilon"), &out->epsilon));
    SHEAF_TRY(sheaf_json_factor(sheaf_json_optional(place, "weight_decay"), &out->weight_decay));
    SHEAF_TRY(sheaf_json_factor(sheaf_json_optional(place, "initial_preconditioner_value"),
                                &out->first_squares));
    return sheaf_json_boolean(sheaf_json_optional(place, "nesterov"), &out->nesterov);
}

sheaf_status sheaf_optimizer_read(sheaf_json place, sheaf_optimizer *out) {
    size_t row;
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "optimizer", kinds, &row));
    *out = place.value ? kinds[row].defaults : (sheaf_optimizer){.rate.initial = 1};
    out->kind = &kinds[row];
    sheaf_json rate = out->rate.initial > 0 ? sheaf_json_optional(place, "learning_rate")
                                            : sheaf_json_required(place, "learning_rate");
    SHEAF_TRY(sheaf_rate_read(rate, &out->rate));
    SHEAF_TRY(sheaf_json_bound(sheaf_json_nullable(place, "clipvalue"), &out->clip_value));
    SHEAF_TRY(sheaf_json_bound(sheaf_json_nullable(place, "clipnorm"), &out->clip_norm));
    SHEAF_TRY(
        sheaf_json_bound(sheaf_json_nullable(place, "global_clipnorm"), &out->clip_global_norm));
    return read_options(place, out);
}

sheaf_node *sheaf_build_optimizer_state(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                        sheaf_node *weights) {
    return optimizer->kind->start(builder, optimizer, SHEAF_APPLY(builder, "zeros_like", weights));
}

static sheaf_node *clip_each(sheaf_builder *builder, sheaf_node *gradient, double bound) {
    sheaf_node **leaves = sheaf_build_leaves(builder, gradient);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < gradient->type->leaf_count; i++)
        leaves[i] = sheaf_build_clipped(builder, leaves[i], sheaf_build_real(builder, bound));
    return sheaf_build_packed(builder, gradient->type, leaves);
}

static sheaf_node *clip(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                        sheaf_node *gradient) {
    if (optimizer->clip_value > 0)
        gradient = SHEAF_FORMULA(builder, "g, bound: clip(g, -bound, bound)", gradient,
                                 optimizer->clip_value);
    if (optimizer->clip_norm > 0)
        gradient = clip_each(builder, gradient, optimizer->clip_norm);
    if (optimizer->clip_global_norm > 0)
        gradient = sheaf_build_clipped(builder, gradient,
                                       sheaf_build_real(builder, optimizer->clip_global_norm));
    return gradient;
}

static sheaf_node *with_decay(const step *step, sheaf_node *x, sheaf_node *weights) {
    double decay = step->optimizer->weight_decay;
    if (decay == 0)
        return x;
    return SHEAF_FORMULA(step->builder, "x, decay, w: x + decay * w", x, decay, weights);
}

sheaf_node *sheaf_build_times_rate(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                   sheaf_node *number, sheaf_node *x) {
    if (!optimizer->rate.kind)
        return SHEAF_FORMULA(builder, "rate, x: rate * x", optimizer->rate.initial, x);
    return sheaf_build_with_scalar(builder, "multiply", x,
                                   sheaf_build_rate(builder, &optimizer->rate, number));
}

sheaf_node *sheaf_build_step(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                             sheaf_node *number, sheaf_node *weights, sheaf_node *gradient,
                             sheaf_node **state) {
    step step = {builder, optimizer, clip(builder, optimizer, gradient), *state};
    if (!optimizer->kind->decouples_decay)
        step.gradient = with_decay(&step, step.gradient, weights);
    sheaf_node *direction = optimizer->kind->direction(&step);
    *state = step.state;
    if (optimizer->kind->decouples_decay)
        direction = with_decay(&step, direction, weights);
    return SHEAF_APPLY(builder, "subtract", weights,
                       sheaf_build_times_rate(builder, optimizer, number, direction));
}
