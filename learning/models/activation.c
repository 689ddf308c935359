/* The formula of each activation. */
#include "learning/models/activation.h"

#include <string.h>

#include "learning/building.h"

/* The pieces of a formula all switch on one comparison. Their kinks then cancel in the gradient
 * even at x = 0, which those of `abs` and `relu` would not. */
#define BY_SIGN(above, below) "where(greater(x, 0), " above ", " below ")"
#define MINUS_ABS BY_SIGN("-x", "x")

/* exp(x) - 1 for x <= 0. It stays finite for x > 0 too, where it is not taken: otherwise its
 * gradient of zero would turn into NaN. */
#define ELU_TAIL "(exp(" MINUS_ABS ") + -1)"

/* x times the normal distribution function, whose tail is formula 26.2.17 of Abramowitz and Stegun.
 * That is within 7.5e-8, which is as close as float32 gets. */
static sheaf_node *gelu(sheaf_builder *builder, sheaf_node *x) {
    sheaf_node *t = SHEAF_FORMULA(builder, "x: 1 / (-0.2316419 * " MINUS_ABS " + 1)", x);
    sheaf_node *series =
        SHEAF_FORMULA(builder,
                      "t: ((((1.330274429 * t + -1.821255978) * t + 1.781477937) * t"
                      "    + -0.356563782) * t + 0.319381530) * t",
                      t);
    sheaf_node *tail = SHEAF_FORMULA(builder, "x, series, c: c * (exp(-0.5 * square(x)) * series)",
                                     x, series, 1 / sqrt(2 * M_PI));
    return SHEAF_FORMULA(builder, "x, tail: x * " BY_SIGN("1 - tail", "tail"), x, tail);
}

/* A row with neither a formula nor a function is the op of that name. */
static const struct {
    const char *name, *formula;
    sheaf_node *(*build)(sheaf_builder *builder, sheaf_node *x);
} activations[] = {
    {"linear", .formula = "x: x"},
    {.name = "relu"},
    {.name = "sigmoid"},
    {.name = "tanh"},
    {.name = "softmax"},
    {.name = "log_softmax"},
    {"relu6", .formula = "x: minimum(relu(x), 6)"},
    {"leaky_relu", .formula = "x: " BY_SIGN("x", "0.2 * x")},
    {"elu", .formula = "x: " BY_SIGN("x", ELU_TAIL)},
    {"selu", .formula = "x: 1.0507009873554805 * " BY_SIGN("x", "1.6732632423543772 * " ELU_TAIL)},
    {"gelu", .build = gelu},
    {"silu", .formula = "x: x * sigmoid(x)"},
    {"swish", .formula = "x: x * sigmoid(x)"},
    /* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow */
    {"softplus", .formula = "x: " BY_SIGN("x", "0") " + log1p(exp(" MINUS_ABS "))"},
    {"softsign", .formula = "x: x / (abs(x) + 1)"},
    {"exponential", .formula = "x: exp(x)"},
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
    for (size_t i = 0; i < SHEAF_COUNT(activations); i++) {
        if (strcmp(activations[i].name, name) != 0)
            continue;
        if (activations[i].formula)
            return SHEAF_FORMULA(builder, activations[i].formula, x);
        if (activations[i].build)
            return activations[i].build(builder, x);
    }
    return SHEAF_APPLY(builder, name, x);
}
