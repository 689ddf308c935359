#include "datasets/input_spec.h"

#include <inttypes.h>

static sheaf_status check_class(double label, int64_t classes) {
    if (label != floor(label))
        return sheaf_fail(SHEAF_INVALID, "not a whole number");
    if (classes == 1 && label != 0)
        return sheaf_fail(SHEAF_INVALID,
                          "out of range: a model with one output needs binary_crossentropy");
    if (label < 0 || label >= (double)classes)
        return sheaf_fail(SHEAF_INVALID,
                          "out of range: the model's %" PRId64 " outputs take 0 to %" PRId64,
                          classes, classes - 1);
    return SHEAF_OK;
}

static sheaf_status check_probability(double label, int64_t outputs) {
    (void)outputs;
    if (label >= 0 && label <= 1)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "out of range: binary_crossentropy takes 0 to 1");
}

const sheaf_label_rule sheaf_label_rules[] = {
    [SHEAF_CLASS_LABELS] = {"sparse_categorical_crossentropy", .sparse = true, .has_classes = true,
                            .check = check_class},
    [SHEAF_BINARY_LABELS] = {"binary_crossentropy", .has_classes = true,
                             .check = check_probability},
    [SHEAF_REAL_LABELS] = {.loss = "mean_squared_error"},
};

sheaf_status sheaf_label_rule_read(sheaf_json place, const sheaf_label_rule **out) {
    size_t row = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, sheaf_label_rules, &row));
    *out = &sheaf_label_rules[row];
    return SHEAF_OK;
}

/* Labels may be stored as float32, in which no other may round to this one. */
sheaf_status sheaf_ignored_label_read(sheaf_json object, sheaf_ignored_label *out) {
    sheaf_json place = sheaf_json_nullable(object, "ignore_label");
    out->exists = place.value;
    return place.value ? sheaf_json_integer(place, 1 - SHEAF_EXACT_IN_FLOAT32,
                                            SHEAF_EXACT_IN_FLOAT32 - 1, &out->label)
                       : SHEAF_OK;
}

sheaf_status sheaf_input_spec_check_label(const sheaf_input_spec *input_spec, double label) {
    if (!input_spec->labels || !input_spec->labels->check ||
        sheaf_is_ignored(input_spec->ignored, label))
        return SHEAF_OK;
    return input_spec->labels->check(label, sheaf_shape_last(&input_spec->output));
}

sheaf_input_dtypes *sheaf_input_dtypes_create(size_t count) {
    sheaf_input_dtypes *dtypes =
        sheaf_object_create(sizeof *dtypes + count * sizeof *dtypes->runs, NULL);
    if (dtypes)
        dtypes->count = count;
    return dtypes;
}

bool sheaf_input_dtypes_have(const sheaf_input_dtypes *dtypes, unsigned families) {
    for (size_t i = 0; dtypes && i < dtypes->count; i++)
        if (sheaf_dtype_in(dtypes->runs[i].dtype, families))
            return true;
    return !dtypes && sheaf_dtype_in(SHEAF_FLOAT32, families);
}

sheaf_dtype sheaf_stored_dtype(const sheaf_input_dtypes *dtypes) {
    bool fits_float32 = true, is_mixed = false;
    for (size_t i = 0; dtypes && i < dtypes->count; i++) {
        sheaf_dtype dtype = dtypes->runs[i].dtype;
        fits_float32 &= dtype == SHEAF_FLOAT32 || sheaf_dtypes[dtype].size < sizeof(float);
        is_mixed |= dtype != dtypes->runs[0].dtype;
    }
    return fits_float32 ? SHEAF_FLOAT32 : is_mixed ? SHEAF_FLOAT64 : dtypes->runs[0].dtype;
}

size_t sheaf_low_columns(const sheaf_input_dtypes *dtypes) {
    size_t count = 0;
    if (sheaf_stored_dtype(dtypes) != SHEAF_FLOAT64)
        return 0;
    for (size_t i = 0; i < dtypes->count; i++)
        count += sheaf_is_long_integer(dtypes->runs[i].dtype) ? dtypes->runs[i].length : 0;
    return count;
}
