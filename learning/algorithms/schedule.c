#include "learning/algorithms/schedule.h"

#include "learning/arithmetic.h"

typedef struct sheaf_rate_kind {
    sheaf_entry entry;
    sheaf_status (*read)(sheaf_json place, sheaf_rate *rate);
    /* The rate once `elapsed` rounds have followed the warm-up. Both are float64. */
    sheaf_node *(*build)(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed);
} sheaf_rate_kind;

static sheaf_status read_decay(sheaf_json place, sheaf_rate *rate) {
    SHEAF_TRY(sheaf_json_factor(sheaf_json_required(place, "initial"), &rate->initial));
    SHEAF_TRY(sheaf_json_factor(sheaf_json_optional(place, "final"), &rate->final));
    return sheaf_json_count(sheaf_json_required(place, "decay_rounds"), 1, &rate->decay_rounds);
}

static sheaf_status read_exponential(sheaf_json place, sheaf_rate *rate) {
    SHEAF_TRY(read_decay(place, rate));
    SHEAF_TRY(sheaf_json_real(sheaf_json_required(place, "decay_rate"),
                              (sheaf_interval){.least = 0, .most = 1, .without_least = true},
                              &rate->decay_rate));
    return sheaf_json_boolean(sheaf_json_optional(place, "staircase"), &rate->staircase);
}

static sheaf_status read_piecewise(sheaf_json place, sheaf_rate *rate) {
    sheaf_json boundaries = sheaf_json_required(place, "boundaries");
    sheaf_json values = sheaf_json_required(place, "values");
    size_t count, last = 0;
    double value;
    SHEAF_TRY(sheaf_json_array(boundaries, 1, SIZE_MAX - 1, &count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_json_count(sheaf_json_item(boundaries, i), last + 1, &last));
    SHEAF_TRY(sheaf_json_array(values, count + 1, count + 1, &count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_json_factor(sheaf_json_item(values, i), &value));
    rate->boundaries = boundaries.value;
    rate->values = values.value;
    return SHEAF_OK;
}

static sheaf_node *periods(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    return SHEAF_APPLY(builder, "divide", elapsed,
                       sheaf_build_real(builder, (double)rate->decay_rounds));
}

/* From 0 to 1, where it stays. */
static sheaf_node *progress(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    return SHEAF_APPLY(builder, "minimum", periods(builder, rate, elapsed),
                       sheaf_build_real(builder, 1));
}

static sheaf_node *linear(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    return sheaf_build_plus(
        builder, rate->initial,
        sheaf_build_times(builder, rate->final - rate->initial, progress(builder, rate, elapsed)));
}

static sheaf_node *cosine(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    sheaf_node *wave = SHEAF_APPLY(
        builder, "cos", sheaf_build_times(builder, M_PI, progress(builder, rate, elapsed)));
    return sheaf_build_plus(builder, (rate->initial + rate->final) / 2,
                            sheaf_build_times(builder, (rate->initial - rate->final) / 2, wave));
}

static sheaf_node *exponential(sheaf_builder *builder, const sheaf_rate *rate,
                               sheaf_node *elapsed) {
    sheaf_node *exponent = periods(builder, rate, elapsed);
    if (rate->staircase)
        exponent = SHEAF_APPLY(builder, "floor", exponent);
    return sheaf_build_times(
        builder, rate->initial,
        SHEAF_APPLY(builder, "power", sheaf_build_real(builder, rate->decay_rate), exponent));
}

static sheaf_node *inverse_sqrt(sheaf_builder *builder, const sheaf_rate *rate,
                                sheaf_node *elapsed) {
    sheaf_node *root =
        SHEAF_APPLY(builder, "sqrt", sheaf_build_plus(builder, 1, periods(builder, rate, elapsed)));
    return SHEAF_APPLY(builder, "divide", sheaf_build_real(builder, rate->initial), root);
}

static sheaf_node *number_at(sheaf_builder *builder, const json_t *array, size_t index) {
    return sheaf_build_scalar(builder, SHEAF_FLOAT64,
                              json_number_value(json_array_get(array, index)));
}

static sheaf_node *piecewise(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    sheaf_node *value = number_at(builder, rate->values, 0);
    for (size_t i = 0; i < json_array_size(rate->boundaries); i++)
        value = SHEAF_APPLY(
            builder, "where",
            SHEAF_APPLY(builder, "less", elapsed, number_at(builder, rate->boundaries, i)), value,
            number_at(builder, rate->values, i + 1));
    return value;
}

#define KEYS(...) SHEAF_WORDS("schedule", "warmup_rounds", __VA_ARGS__)

static const sheaf_rate_kind kinds[] = {
    {{"linear", KEYS("initial", "decay_rounds", "final")}, read_decay, linear},
    {{"cosine", KEYS("initial", "decay_rounds", "final")}, read_decay, cosine},
    {{"exponential", KEYS("initial", "decay_rounds", "decay_rate", "staircase")},
     read_exponential,
     exponential},
    {{"inverse_sqrt", KEYS("initial", "decay_rounds")}, read_decay, inverse_sqrt},
    {{"piecewise", KEYS("boundaries", "values")}, read_piecewise, piecewise},
};

sheaf_status sheaf_rate_read(sheaf_json place, sheaf_rate *out) {
    if (!json_is_object(place.value))
        return sheaf_json_factor(place, &out->initial);
    size_t row;
    SHEAF_TRY(sheaf_catalog_find(SHEAF_CATALOG("schedule", kinds), place, &row));
    *out = (sheaf_rate){.kind = &kinds[row]};
    SHEAF_TRY(
        sheaf_json_count(sheaf_json_optional(place, "warmup_rounds"), 0, &out->warmup_rounds));
    return out->kind->read(place, out);
}

sheaf_node *sheaf_build_rate(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *number) {
    if (!rate->kind)
        return sheaf_build_scalar(builder, SHEAF_FLOAT64, rate->initial);
    double first_full = (double)rate->warmup_rounds + 1;
    number = sheaf_build_cast(builder, number, SHEAF_FLOAT64);
    sheaf_node *elapsed =
        SHEAF_APPLY(builder, "maximum", sheaf_build_plus(builder, -first_full, number),
                    sheaf_build_real(builder, 0));
    sheaf_node *warmth =
        SHEAF_APPLY(builder, "minimum",
                    SHEAF_APPLY(builder, "divide", number, sheaf_build_real(builder, first_full)),
                    sheaf_build_real(builder, 1));
    return sheaf_build_let(
        builder, "learning_rate",
        SHEAF_APPLY(builder, "multiply", warmth, rate->kind->build(builder, rate, elapsed)));
}
