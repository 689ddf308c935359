#include "learning/models/activation.h"

#include <string.h>

#include "learning/arithmetic.h"

/* `above` where x > 0, and else `below`. Kinks that one comparison decides cancel in a gradient
 * even where x is exactly 0, which those of `abs` and `relu` would not. */
static sheaf_node *by_sign(sheaf_builder *builder, sheaf_node *x, sheaf_node *above,
                           sheaf_node *below) {
    sheaf_node *positive = SHEAF_APPLY(builder, "greater", x, sheaf_build_real(builder, 0));
    return SHEAF_APPLY(builder, "where", positive, above, below);
}

static sheaf_node *minus_magnitude(sheaf_builder *builder, sheaf_node *x) {
    return by_sign(builder, x, SHEAF_APPLY(builder, "negative", x), x);
}

static sheaf_node *linear(sheaf_builder *builder, sheaf_node *x) {
    (void)builder;
    return x;
}

static sheaf_node *exponential(sheaf_builder *builder, sheaf_node *x) {
    return SHEAF_APPLY(builder, "exp", x);
}

static sheaf_node *leaky_relu(sheaf_builder *builder, sheaf_node *x) {
    return by_sign(builder, x, x, sheaf_build_times(builder, 0.2, x));
}

static sheaf_node *relu6(sheaf_builder *builder, sheaf_node *x) {
    return SHEAF_APPLY(builder, "minimum", SHEAF_APPLY(builder, "relu", x),
                       sheaf_build_real(builder, 6));
}

/* The branch that is not taken must stay finite, or its gradient of zero would turn into NaN. */
static sheaf_node *decay_to_minus_one(sheaf_builder *builder, sheaf_node *x) {
    return sheaf_build_plus(builder, -1, exponential(builder, minus_magnitude(builder, x)));
}

static sheaf_node *elu(sheaf_builder *builder, sheaf_node *x) {
    return by_sign(builder, x, x, decay_to_minus_one(builder, x));
}

static sheaf_node *selu(sheaf_builder *builder, sheaf_node *x) {
    const double alpha = 1.6732632423543772, scale = 1.0507009873554805;
    sheaf_node *below = sheaf_build_times(builder, alpha, decay_to_minus_one(builder, x));
    return sheaf_build_times(builder, scale, by_sign(builder, x, x, below));
}

/* x times the normal distribution function, whose tail is formula 26.2.17 of Abramowitz and Stegun.
 * That is within 7.5e-8, which is as close as float32 gets. */
static sheaf_node *gelu(sheaf_builder *builder, sheaf_node *x) {
    static const double terms[] = {-1.821255978, 1.781477937, -0.356563782, 0.319381530};
    sheaf_node *distance = sheaf_build_times(builder, -0.2316419, minus_magnitude(builder, x));
    sheaf_node *t = SHEAF_APPLY(builder, "divide", sheaf_build_real(builder, 1),
                                sheaf_build_plus(builder, 1, distance));
    sheaf_node *series = sheaf_build_times(builder, 1.330274429, t);
    for (size_t i = 0; i < SHEAF_COUNT(terms); i++)
        series = SHEAF_APPLY(builder, "multiply", sheaf_build_plus(builder, terms[i], series), t);
    sheaf_node *bell =
        exponential(builder, sheaf_build_times(builder, -0.5, SHEAF_APPLY(builder, "square", x)));
    sheaf_node *tail = sheaf_build_times(builder, 1 / sqrt(2 * M_PI),
                                         SHEAF_APPLY(builder, "multiply", bell, series));
    sheaf_node *rest = SHEAF_APPLY(builder, "subtract", sheaf_build_real(builder, 1), tail);
    return SHEAF_APPLY(builder, "multiply", x, by_sign(builder, x, rest, tail));
}

static sheaf_node *silu(sheaf_builder *builder, sheaf_node *x) {
    return SHEAF_APPLY(builder, "multiply", x, SHEAF_APPLY(builder, "sigmoid", x));
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static sheaf_node *softplus(sheaf_builder *builder, sheaf_node *x) {
    sheaf_node *tail =
        SHEAF_APPLY(builder, "log1p", exponential(builder, minus_magnitude(builder, x)));
    return SHEAF_APPLY(builder, "add", by_sign(builder, x, x, sheaf_build_real(builder, 0)), tail);
}

static sheaf_node *softsign(sheaf_builder *builder, sheaf_node *x) {
    return SHEAF_APPLY(builder, "divide", x,
                       sheaf_build_plus(builder, 1, SHEAF_APPLY(builder, "abs", x)));
}

static const struct {
    const char *name;
    sheaf_node *(*build)(sheaf_builder *builder, sheaf_node *x); /* NULL for a built-in */
} activations[] = {
    {"linear", linear},     {"relu", NULL},
    {"sigmoid", NULL},      {"tanh", NULL},
    {"softmax", NULL},      {"log_softmax", NULL},
    {"relu6", relu6},       {"leaky_relu", leaky_relu},
    {"elu", elu},           {"selu", selu},
    {"gelu", gelu},         {"silu", silu},
    {"swish", silu},        {"softplus", softplus},
    {"softsign", softsign}, {"exponential", exponential},
};

sheaf_status sheaf_activation_read(sheaf_json place, const char **out) {
    size_t row = 0;
    if (!json_is_null(place.value))
        SHEAF_TRY(SHEAF_JSON_CHOICE(place, activations, &row));
    if (place.value)
        *out = activations[row].name;
    sheaf_json_note_default(place, "s", *out ? *out : activations[0].name);
    return SHEAF_OK;
}

sheaf_node *sheaf_build_activation(sheaf_builder *builder, const char *name, sheaf_node *x) {
    if (!name)
        return x;
    for (size_t i = 0; i < SHEAF_COUNT(activations); i++)
        if (activations[i].build && !strcmp(activations[i].name, name))
            return activations[i].build(builder, x);
    return SHEAF_APPLY(builder, name, x);
}
