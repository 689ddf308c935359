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
    [SHEAF_REAL_LABELS] = {"mean_squared_error"},
};

sheaf_status sheaf_label_rule_read(sheaf_json place, const sheaf_label_rule **out) {
    size_t row = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, sheaf_label_rules, &row));
    *out = &sheaf_label_rules[row];
    return SHEAF_OK;
}
