/* The formula of each loss. */
#include "learning/models/loss.h"

#include "learning/building.h"

static sheaf_node *categorical_crossentropy(sheaf_builder *builder, sheaf_node *logits,
                                            sheaf_node *y) {
    return SHEAF_FORMULA(builder, "logits, y: -mean(pick(log_softmax(logits), y))", logits, y);
}

static sheaf_node *largest_output(sheaf_builder *builder, sheaf_node *logits) {
    return SHEAF_FORMULA(builder, "logits: cast(argmax(logits, -1), int32)", logits);
}

/* softplus(z) - z y, with the large terms cancelled before the small one is added. */
static sheaf_node *binary_crossentropy(sheaf_builder *builder, sheaf_node *z, sheaf_node *y) {
    return SHEAF_FORMULA(builder,
                         "z, y: mean(z * (cast(greater(z, 0), float32) - y)"
                         "           + log1p(exp(where(greater(z, 0), -z, z))))",
                         z, y);
}

static sheaf_node *positive_outputs(sheaf_builder *builder, sheaf_node *logits) {
    return SHEAF_FORMULA(builder, "logits: cast(greater(logits, 0), int32)", logits);
}

static sheaf_node *mean_squared_error(sheaf_builder *builder, sheaf_node *output, sheaf_node *y) {
    return SHEAF_FORMULA(builder, "output, y: mean(square(output - y))", output, y);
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
    return loss->labels->sparse ? y : SHEAF_FORMULA(builder, "y: cast(greater(y, 0.5), int32)", y);
}
