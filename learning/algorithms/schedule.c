/* The formula of each learning rate schedule. */
#include "learning/algorithms/optimizer.h"

typedef struct sheaf_rate_kind {
    const char *name;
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

static sheaf_node *linear(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    return SHEAF_FORMULA(builder,
                         "t, period, change, first: change * minimum(t / period, 1) + first",
                         elapsed, rate->decay_rounds, rate->final - rate->initial, rate->initial);
}

static sheaf_node *cosine(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    double amplitude = (rate->initial - rate->final) / 2,
           middle = (rate->initial + rate->final) / 2;
    return SHEAF_FORMULA(builder,
                         "t, period, pi, a, middle: a * cos(pi * minimum(t / period, 1)) + middle",
                         elapsed, rate->decay_rounds, M_PI, amplitude, middle);
}

static sheaf_node *exponential(sheaf_builder *builder, const sheaf_rate *rate,
                               sheaf_node *elapsed) {
    const char *formula = rate->staircase
                              ? "t, period, first, decay: first * power(decay, floor(t / period))"
                              : "t, period, first, decay: first * power(decay, t / period)";
    return SHEAF_FORMULA(builder, formula, elapsed, rate->decay_rounds, rate->initial,
                         rate->decay_rate);
}

static sheaf_node *inverse_sqrt(sheaf_builder *builder, const sheaf_rate *rate,
                                sheaf_node *elapsed) {
    return SHEAF_FORMULA(builder, "t, period, first: first / sqrt(t / period + 1)", elapsed,
                         rate->decay_rounds, rate->initial);
}

static sheaf_node *number_at(sheaf_builder *builder, const json_t *array, size_t index) {
    return sheaf_build_scalar(builder, SHEAF_FLOAT64,
                              json_number_value(json_array_get(array, index)));
}

static sheaf_node *piecewise(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *elapsed) {
    sheaf_node *value = number_at(builder, rate->values, 0);
    for (size_t i = 0; i < json_array_size(rate->boundaries); i++)
        value = SHEAF_FORMULA(builder, "t, end, before, after: where(less(t, end), before, after)",
                              elapsed, number_at(builder, rate->boundaries, i), value,
                              number_at(builder, rate->values, i + 1));
    return value;
}

static const sheaf_rate_kind kinds[] = {
    {"linear", read_decay, linear},
    {"cosine", read_decay, cosine},
    {"exponential", read_exponential, exponential},
    {"inverse_sqrt", read_decay, inverse_sqrt},
    {"piecewise", read_piecewise, piecewise},
};

sheaf_status sheaf_rate_read(sheaf_json place, sheaf_rate *out) {
    if (!json_is_object(place.value))
        return sheaf_json_factor(place, &out->initial);
    size_t row;
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "schedule", kinds, &row));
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
        SHEAF_FORMULA(builder, "n, first: maximum(n + -first, 0)", number, first_full);
    sheaf_node *warmed =
        SHEAF_FORMULA(builder, "n, first, rate: minimum(n / first, 1) * rate", number, first_full,
                      rate->kind->build(builder, rate, elapsed));
    return sheaf_build_let(builder, "learning_rate", warmed);
}
