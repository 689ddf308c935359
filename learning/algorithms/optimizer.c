#include "learning/algorithms/optimizer.h"

#include "learning/arithmetic.h"

/* One step while it is being built. Its nodes are whole structs, worked on leaf by leaf. */
typedef struct step {
    sheaf_builder *builder;
    const sheaf_optimizer *optimizer;
    sheaf_node *gradient;
    sheaf_node *state;
} step;

typedef struct sheaf_optimizer_kind {
    sheaf_entry entry;
    /* The state before any step, given zeros in the shape of the weights. */
    sheaf_node *(*start)(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                         sheaf_node *zeros);
    /* What the learning rate multiplies. Replaces the step's state. */
    sheaf_node *(*direction)(step *step);
    sheaf_optimizer defaults; /* without a learning rate, the job must give one */
    bool decouples_decay;     /* weight decay joins the direction, and not the gradient */
} sheaf_optimizer_kind;

static sheaf_node *carried(const step *step, const char *name) {
    return sheaf_build_field(step->builder, step->state, name);
}

static sheaf_node *squared_gradient(const step *step) {
    return SHEAF_APPLY(step->builder, "square", step->gradient);
}

/* x / (sqrt(squares) + epsilon) */
static sheaf_node *preconditioned(const step *step, sheaf_node *x, sheaf_node *squares) {
    sheaf_node *root = SHEAF_APPLY(step->builder, "sqrt", squares);
    return SHEAF_APPLY(step->builder, "divide_or_zero", x,
                       sheaf_build_plus(step->builder, step->optimizer->epsilon, root));
}

static sheaf_node *start_sgd(sheaf_builder *builder, const sheaf_optimizer *sgd,
                             sheaf_node *zeros) {
    if (sgd->momentum == 0)
        return sheaf_build_nothing(builder);
    return SHEAF_RECORD(builder, {"velocity", zeros});
}

static sheaf_node *with_momentum(const step *step, sheaf_node *velocity) {
    return SHEAF_APPLY(step->builder, "add",
                       sheaf_build_times(step->builder, step->optimizer->momentum, velocity),
                       step->gradient);
}

static sheaf_node *sgd(step *step) {
    if (step->optimizer->momentum == 0)
        return step->gradient;
    sheaf_node *velocity = with_momentum(step, carried(step, "velocity"));
    step->state = SHEAF_RECORD(step->builder, {"velocity", velocity});
    return step->optimizer->nesterov ? with_momentum(step, velocity) : velocity;
}

static sheaf_node *start_squares(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                 sheaf_node *zeros) {
    return SHEAF_RECORD(builder,
                        {"squares", sheaf_build_plus(builder, optimizer->first_squares, zeros)});
}

static sheaf_node *adagrad(step *step) {
    sheaf_builder *builder = step->builder;
    sheaf_node *squares =
        SHEAF_APPLY(builder, "add", carried(step, "squares"), squared_gradient(step));
    step->state = SHEAF_RECORD(builder, {"squares", squares});
    sheaf_node *root =
        SHEAF_APPLY(builder, "sqrt", sheaf_build_plus(builder, step->optimizer->epsilon, squares));
    return SHEAF_APPLY(builder, "divide_or_zero", step->gradient, root);
}

static sheaf_node *average_squares(const step *step) {
    return sheaf_build_moving_average(step->builder, step->optimizer->decay,
                                      carried(step, "squares"), squared_gradient(step));
}

static sheaf_node *rmsprop(step *step) {
    sheaf_node *squares = average_squares(step);
    step->state = SHEAF_RECORD(step->builder, {"squares", squares});
    return preconditioned(step, step->gradient, squares);
}

static sheaf_node *start_moments(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                 sheaf_node *zeros) {
    return SHEAF_RECORD(builder, {"steps", sheaf_build_scalar(builder, SHEAF_INT64, 0)},
                        {"mean", zeros},
                        {"squares", sheaf_build_plus(builder, optimizer->first_squares, zeros)});
}

/* 1 - decay^steps, in float64: float32 would lose most digits of it in the first steps. */
static sheaf_node *share_seen(sheaf_builder *builder, double decay, sheaf_node *steps) {
    sheaf_node *unseen = SHEAF_APPLY(builder, "power", sheaf_build_real(builder, decay),
                                     sheaf_build_cast(builder, steps, SHEAF_FLOAT64));
    return SHEAF_APPLY(builder, "subtract", sheaf_build_real(builder, 1), unseen);
}

/* Adam's direction, given the next squares. Epsilon is added before the bias is corrected. */
static sheaf_node *corrected_mean(step *step, sheaf_node *squares) {
    sheaf_builder *builder = step->builder;
    const sheaf_optimizer *adam = step->optimizer;
    sheaf_node *steps =
        SHEAF_APPLY(builder, "add", carried(step, "steps"), sheaf_build_integer(builder, 1));
    sheaf_node *mean =
        sheaf_build_moving_average(builder, adam->momentum, carried(step, "mean"), step->gradient);
    step->state = SHEAF_RECORD(builder, {"steps", steps}, {"mean", mean}, {"squares", squares});
    sheaf_node *correction = SHEAF_APPLY(
        builder, "divide", SHEAF_APPLY(builder, "sqrt", share_seen(builder, adam->decay, steps)),
        share_seen(builder, adam->momentum, steps));
    return sheaf_build_with_scalar(builder, "multiply", preconditioned(step, mean, squares),
                                   sheaf_build_let(builder, "correction", correction));
}

static sheaf_node *adam(step *step) {
    return corrected_mean(step, average_squares(step));
}

static sheaf_node *yogi(step *step) {
    sheaf_builder *builder = step->builder;
    sheaf_node *squares = carried(step, "squares"), *square = squared_gradient(step);
    sheaf_node *sign =
        SHEAF_APPLY(builder, "sign", SHEAF_APPLY(builder, "subtract", square, squares));
    sheaf_node *change = sheaf_build_times(builder, 1 - step->optimizer->decay,
                                           SHEAF_APPLY(builder, "multiply", sign, square));
    return corrected_mean(step, SHEAF_APPLY(builder, "add", squares, change));
}

#define KEYS(...)                                                                                  \
    SHEAF_WORDS("name", "learning_rate", __VA_ARGS__, "weight_decay", "clipvalue", "clipnorm",     \
                "global_clipnorm")
#define ADAM_KEYS "beta_1", "beta_2", "epsilon"

static const sheaf_optimizer_kind kinds[] = {
    {{"sgd", KEYS("momentum", "nesterov")}, start_sgd, sgd, .defaults = {.rate.initial = 0.01}},
    {{"adagrad", KEYS("initial_preconditioner_value", "epsilon")},
     start_squares,
     adagrad,
     .defaults = {.first_squares = 0.1, .epsilon = 1e-7}},
    {{"rmsprop", KEYS("decay", "epsilon")},
     start_squares,
     rmsprop,
     .defaults = {.decay = 0.9, .epsilon = 1e-7}},
    {{"adam", KEYS(ADAM_KEYS)},
     start_moments,
     adam,
     .defaults = {.momentum = 0.9, .decay = 0.999, .epsilon = 1e-7}},
    {{"adamw", KEYS(ADAM_KEYS)},
     start_moments,
     adam,
     .defaults = {.momentum = 0.9, .decay = 0.999, .epsilon = 1e-7, .weight_decay = 0.004},
     .decouples_decay = true},
    {{"yogi", KEYS(ADAM_KEYS, "initial_preconditioner_value")},
     start_moments,
     yogi,
     .defaults = {.momentum = 0.9, .decay = 0.999, .epsilon = 1e-3, .first_squares = 1e-6}},
};

/* The catalog has refused those that are another kind's. */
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
    SHEAF_TRY(sheaf_catalog_find(SHEAF_CATALOG("name", kinds), place, &row));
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
        gradient = SHEAF_APPLY(builder, "clip", gradient,
                               sheaf_build_real(builder, -optimizer->clip_value),
                               sheaf_build_real(builder, optimizer->clip_value));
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
    return SHEAF_APPLY(step->builder, "add", x, sheaf_build_times(step->builder, decay, weights));
}

sheaf_node *sheaf_build_times_rate(sheaf_builder *builder, const sheaf_optimizer *optimizer,
                                   sheaf_node *number, sheaf_node *x) {
    if (!optimizer->rate.kind)
        return sheaf_build_times(builder, optimizer->rate.initial, x);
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
