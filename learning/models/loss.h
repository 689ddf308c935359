/* Losses, each with the labels that it takes. A loss is a row of the table in loss.c. */
#ifndef SHEAF_LEARNING_MODELS_LOSS_H
#define SHEAF_LEARNING_MODELS_LOSS_H

#include "datasets/input_spec.h"
#include "sheaf/computation.h"

typedef struct sheaf_loss {
    const sheaf_label_rule *labels; /* which has the loss's name too */
    const char *folds;              /* the final activation that it applies itself, or NULL */

    /* The mean over a batch. `y` is int32 if the loss is sparse, and else float32. */
    sheaf_node *(*mean)(sheaf_builder *builder, sheaf_node *output, sheaf_node *y);

    /* The class that is predicted for each label, as int32. NULL if the loss has no classes. */
    sheaf_node *(*decide)(sheaf_builder *builder, sheaf_node *output);
} sheaf_loss;

SHEAF_MUST_USE sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out);

/* The classes that labels stand for, as int32. */
sheaf_node *sheaf_build_classes(sheaf_builder *builder, const sheaf_loss *loss, sheaf_node *y);

#endif
