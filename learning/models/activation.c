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

#define HARD_SIGMOID "minimum(relu(x + 3), 6) / 6"

/* A row with no formula is the op of that name. */
static const struct {
    const char *name, *formula;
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
    {.name = "gelu"},
    {.name = "gelu_tanh"},
    {"silu", .formula = "x: x * sigmoid(x)"},
    {"swish", .formula = "x: x * sigmoid(x)"},
    {"hard_sigmoid", .formula = "x: " HARD_SIGMOID},
    {"hard_swish", .formula = "x: x * (" HARD_SIGMOID ")"},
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
    for (size_t i = 0; i < SHEAF_COUNT(activations); i++)
        if (activations[i].formula && !strcmp(activations[i].name, name))
            return SHEAF_FORMULA(builder, activations[i].formula, x);
    return SHEAF_APPLY(builder, name, x);
}
