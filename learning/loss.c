#include "learning/loss.h"

#include <inttypes.h>

#include "learning/building.h"
#include "values/decimal.h"

static sheaf_status check_class(double label, int64_t classes) {
    if (label != floor(label))
        return sheaf_fail(SHEAF_INVALID, "not a whole number");
    if (label < 0 || label >= (double)classes)
        return sheaf_fail(SHEAF_INVALID,
                          "out of range: the model's %" PRId64 " outputs take 0 to %" PRId64,
                          classes, classes - 1);
    return SHEAF_OK;
}

static sheaf_node *categorical_crossentropy(sheaf_builder *builder, sheaf_node *logits,
                                            sheaf_node *y) {
    sheaf_node *picked =
        SHEAF_APPLY(builder, "pick", SHEAF_APPLY(builder, "log_softmax", logits), y);
    return SHEAF_APPLY(builder, "negative", SHEAF_APPLY(builder, "mean", picked));
}

static sheaf_node *categorical_hits(sheaf_builder *builder, sheaf_node *logits, sheaf_node *y) {
    sheaf_node *best = SHEAF_APPLY(builder, "argmax", logits, sheaf_build_integer(builder, -1));
    return SHEAF_APPLY(builder, "equal", sheaf_build_as(builder, best, SHEAF_INT32), y);
}

static sheaf_status check_probability(double label, int64_t outputs) {
    (void)outputs;
    if (label >= 0 && label <= 1)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "out of range: binary_crossentropy takes 0 to 1");
}

/* max(z, 0) - z y + log(1 + exp(-|z|)), which cannot overflow. One comparison decides both kinks,
 * so that they cancel in the gradient even where z is exactly 0. */
static sheaf_node *binary_crossentropy(sheaf_builder *builder, sheaf_node *z, sheaf_node *y) {
    sheaf_node *zero = sheaf_build_real(builder, 0);
    sheaf_node *positive = SHEAF_APPLY(builder, "greater", z, zero);
    sheaf_node *below =
        SHEAF_APPLY(builder, "where", positive, SHEAF_APPLY(builder, "negative", z), z);
    sheaf_node *tail = SHEAF_APPLY(builder, "log1p", SHEAF_APPLY(builder, "exp", below));
    sheaf_node *hinge =
        SHEAF_APPLY(builder, "subtract", SHEAF_APPLY(builder, "where", positive, z, zero),
                    SHEAF_APPLY(builder, "multiply", z, y));
    return SHEAF_APPLY(builder, "mean", SHEAF_APPLY(builder, "add", hinge, tail));
}

static sheaf_node *binary_hits(sheaf_builder *builder, sheaf_node *logits, sheaf_node *y) {
    return SHEAF_APPLY(builder, "equal",
                       SHEAF_APPLY(builder, "greater", logits, sheaf_build_real(builder, 0)),
                       SHEAF_APPLY(builder, "greater", y, sheaf_build_real(builder, 0.5)));
}

static sheaf_node *mean_squared_error(sheaf_builder *builder, sheaf_node *output, sheaf_node *y) {
    sheaf_node *error = SHEAF_APPLY(builder, "subtract", output, y);
    return SHEAF_APPLY(builder, "mean", SHEAF_APPLY(builder, "square", error));
}

static const sheaf_loss losses[] = {
    {"sparse_categorical_crossentropy", "softmax", true, check_class, categorical_crossentropy,
     categorical_hits},
    {"binary_crossentropy", "sigmoid", false, check_probability, binary_crossentropy, binary_hits},
    {"mean_squared_error", NULL, false, NULL, mean_squared_error, NULL},
};

sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out) {
    size_t row = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, losses, &row));
    *out = &losses[row];
    return SHEAF_OK;
}

sheaf_extent sheaf_loss_target(const sheaf_loss *loss, const sheaf_extent *output) {
    sheaf_extent target = *output;
    target.rank -= loss->sparse;
    return target;
}

static sheaf_decimal spell(sheaf_dtype dtype, double label) {
    if (sheaf_dtype_in(dtype, SHEAF_FLOATS))
        return sheaf_decimal_of_real(dtype, label);
    return sheaf_decimal_of_whole(label < 0, (uint64_t)fabs(label));
}

sheaf_status sheaf_loss_check_labels(const sheaf_loss *loss, const sheaf_extent *output,
                                     const sheaf_value *labels) {
    sheaf_dtype dtype = labels->tensor.dtype;
    size_t each = labels->tensor.count / (size_t)labels->tensor.sizes[0];
    for (size_t i = 0; loss->check && i < labels->tensor.count; i++) {
        double label = sheaf_real_at(dtype, labels->tensor.elements, i);
        sheaf_status status = loss->check(label, sheaf_extent_last(output));
        if (status)
            return sheaf_annotate(status, "row %zu: label %s", i / each, spell(dtype, label).text);
    }
    return SHEAF_OK;
}
