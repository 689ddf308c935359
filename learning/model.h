/* A job's model: layers in order, and a loss. */
#ifndef SHEAF_LEARNING_MODEL_H
#define SHEAF_LEARNING_MODEL_H

#include "learning/layer.h"
#include "learning/loss.h"

typedef struct sheaf_model {
    sheaf_json place;
    sheaf_extent input, output;
    size_t layer_count;
    sheaf_layer *layers; /* the last lacks the activation that the loss folds in */
    const sheaf_loss *loss;
    char *weights_path; /* NULL to start from the initializers */
} sheaf_model;

/* The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_model_read(sheaf_json place, sheaf_model *out);
void sheaf_model_clear(sheaf_model *model);

/* The output for the float32 batch `x`: logits, if the loss folds an activation in. */
sheaf_node *sheaf_build_forward(sheaf_builder *builder, const sheaf_model *model,
                                sheaf_node *weights, sheaf_node *x);

#endif
