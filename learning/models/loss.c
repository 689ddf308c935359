#include "learning/models/loss.h"

#include "learning/building.h"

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

/* A row for each of sheaf_label_rules, in the same order. */
static const sheaf_loss losses[] = {
    {&sheaf_label_rules[SHEAF_CLASS_LABELS], "softmax", categorical_crossentropy, largest_output},
    {&sheaf_label_rules[SHEAF_BINARY_LABELS], "sigmoid", binary_crossentropy, positive_outputs},
    {&sheaf_label_rules[SHEAF_REAL_LABELS], NULL, mean_squared_error, NULL},
};
_Static_assert(SHEAF_COUNT(losses) == SHEAF_LABEL_RULE_COUNT, "each rule needs its loss");

sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out) {
    const sheaf_label_rule *labels;
    SHEAF_TRY(sheaf_label_rule_read(place, &labels));
    *out = &losses[labels - sheaf_label_rules];
    return SHEAF_OK;
}

sheaf_node *sheaf_build_classes(sheaf_builder *builder, const sheaf_loss *loss, sheaf_node *y) {
    return loss->labels->sparse ? y : exceeds(builder, y, 0.5);
}
