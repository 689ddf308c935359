/* A job's `model.loss`: a row of the table in loss.c with its options, or a program. */
#ifndef SHEAF_LEARNING_MODELS_LOSS_H
#define SHEAF_LEARNING_MODELS_LOSS_H

#include "datasets/input_spec.h"
#include "learning/models/labelled_batch.h"

typedef struct sheaf_loss_options {
    sheaf_ignored_label ignored;
    double smoothing;
    sheaf_value *class_weights; /* float32[classes], or NULL */

    sheaf_program *program; /* or NULL; it takes the place of the row's formula */
    sheaf_shape labels;     /* of one example, if the program's are not shaped like the output */

    /* Each batch is one row, as under DP-SGD. Dividing by its class weights would cancel them. */
    bool by_row;
} sheaf_loss_options;

typedef struct sheaf_loss {
    const sheaf_label_rule *labels; /* which has the loss's name too */
    const char *folds;              /* the final activation that it applies itself, or NULL */

    /* The loss of each label. */
    sheaf_node *(*each)(const sheaf_labelled_batch *batch, const sheaf_loss_options *options);

    /* The class that is predicted for each label, as int32. NULL if the loss has no classes. */
    sheaf_node *(*decide)(sheaf_builder *builder, sheaf_node *output);
} sheaf_loss;

/* The layers need the row, and the options need the layers' `output`, so each is read apart. The
 * caller clears the options even if that fails. */
SHEAF_MUST_USE sheaf_status sheaf_loss_read(sheaf_json place, const sheaf_loss **out);
SHEAF_MUST_USE sheaf_status sheaf_loss_options_read(sheaf_json place, const sheaf_loss *loss,
                                                    const sheaf_shape *output,
                                                    sheaf_loss_options *out);
void sheaf_loss_options_clear(sheaf_loss_options *options);

/* Whether it is a program whose examples need no labels. */
bool sheaf_loss_is_unlabelled(sheaf_json place);

/* Gives the batch's pass its loss. False if that is known to have no gradient. */
bool sheaf_build_loss(const sheaf_labelled_batch *batch, const sheaf_loss *loss,
                      const sheaf_loss_options *options);

/* The classes that labels stand for, as int32. */
sheaf_node *sheaf_build_classes(sheaf_builder *builder, const sheaf_loss *loss, sheaf_node *y);

#endif
