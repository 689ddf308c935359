#include "learning/models/loss.h"

#include <inttypes.h>

#include "learning/building.h"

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

static sheaf_node *categorical_crossentropy(sheaf_builder *builder, sheaf_node *logits,
                                            sheaf_node *y) {
    sheaf_node *picked =
        SHEAF_APPLY(builder, "pick", SHEAF_APPLY(builder, "log_softmax", logits), y);
    return SHEAF_APPLY(builder, "negative", SHEAF_APPLY(builder, "mean", picked));
}

static sheaf_node *largest_output(sheaf_builder *builder, sheaf_node *logits) {
    sheaf_node *best = SHEAF_APPLY(builder, "argmax", logits, sheaf_build_integer(builder, -1));
    return sheaf_build_cast(builder, best, SHEAF_INT32);
}

static sheaf_status check_probability(double label, int64_t outputs) {
    (void)outputs;
    if (label >= 0 && label <= 1)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "out of range: binary_crossentropy takes 0 to 1");
}

/* softplus(z) - z y, with the large terms cancelled before the small one is added. */
static sheaf_node *binary_crossentropy(sheaf_builder *builder, sheaf_node *z, sheaf_node *y) {
    sheaf_node *positive = SHEAF_APPLY(builder, "greater", z, sheaf_build_real(builder, 0));
    sheaf_node *below =
        SHEAF_APPLY(builder, "where", positive, SHEAF_APPLY(builder, "negative", z), z);
    sheaf_node *tail = SHEAF_APPLY(builder, "log1p", SHEAF_APPLY(builder, "exp", below));
    sheaf_node *miss =
        SHEAF_APPLY(builder, "subtract", sheaf_build_cast(builder, positive, SHEAF_FLOAT32), y);
    return SHEAF_APPLY(
        builder, "mean",
        SHEAF_APPLY(builder, "add", SHEAF_APPLY(builder, "multiply", z, miss), tail));
}

static sheaf_node *exceeds(sheaf_builder *builder, sheaf_node *x, double threshold) {
    sheaf_node *above = SHEAF_APPLY(builder, "greater", x, sheaf_build_real(builder, threshold));
    return sheaf_build_cast(builder, above, SHEAF_INT32);
}

static sheaf_node *positive_outputs(sheaf_builder *builder, sheaf_node *logits) {
    return exceeds(builder, logits, 0);
}

static sheaf_node *mean_squared_error(sheaf_builder *builder, sheaf_node *output, sheaf_node *y) {
    sheaf_node *error = SHEAF_APPLY(builder, "subtract", output, y);
    return SHEAF_APPLY(builder, "mean", SHEAF_APPLY(builder, "square", error));
}

static const sheaf_loss losses[] = {
    {"sparse_categorical_crossentropy", "softmax", true, check_class, categorical_crossentropy,
     largest_output},
    {"binary_crossentropy", "sigmoid", false, check_probability, binary_crossentropy,
     positive_outputs},
    {"mean_squared_error", NULL, false, NULL, mean_squared_error, NULL},
};

sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out) {
    size_t row = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, losses, &row));
    *out = &losses[row];
    return SHEAF_OK;
}

sheaf_shape sheaf_loss_target(const sheaf_loss *loss, const sheaf_shape *output) {
    sheaf_shape target = *output;
    target.rank -= loss->sparse;
    return target;
}

sheaf_node *sheaf_build_classes(sheaf_builder *builder, const sheaf_loss *loss, sheaf_node *y) {
    return loss->sparse ? y : exceeds(builder, y, 0.5);
}
