/* Losses, each with the labels that it takes. A loss is a row of the table in loss.c. */
#ifndef SHEAF_LEARNING_LOSS_H
#define SHEAF_LEARNING_LOSS_H

#include "learning/extent.h"
#include "sheaf/computation.h"

typedef struct sheaf_loss {
    const char *name;
    const char *folds; /* the final activation that it stands in for, or NULL */
    bool sparse;       /* a label is an index along the output's last axis */

    /* Checks one label, given the size of that axis. NULL if any will do. */
    sheaf_status (*check)(double label, int64_t outputs);

    /* The mean over a batch. `y` is int32 if the loss is sparse, and else float32. */
    sheaf_node *(*mean)(sheaf_builder *builder, sheaf_node *output, sheaf_node *y);

    /* Whether each label was predicted. NULL if the loss has no accuracy. */
    sheaf_node *(*hits)(sheaf_builder *builder, sheaf_node *output, sheaf_node *y);
} sheaf_loss;

SHEAF_MUST_USE sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out);

/* The shape of one example's labels. */
sheaf_extent sheaf_loss_target(const sheaf_loss *loss, const sheaf_extent *output);

/* `labels` has a row of that shape for each example. An error names the first bad one. */
SHEAF_MUST_USE sheaf_status sheaf_loss_check_labels(const sheaf_loss *loss,
                                                    const sheaf_extent *output,
                                                    const sheaf_value *labels);

#endif
