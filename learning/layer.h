/* Layers, with Keras's options and layouts. A kind of layer is a row of the table in layer.c. */
#ifndef SHEAF_LEARNING_LAYER_H
#define SHEAF_LEARNING_LAYER_H

#include "learning/extent.h"
#include "sheaf/computation.h"

/* Fills a tensor of weights before training. */
typedef void (*sheaf_initializer)(uint64_t seed, const sheaf_extent *shape, float *elements);

typedef struct sheaf_weight {
    const char *name;
    sheaf_extent shape;
    sheaf_initializer initialize;
} sheaf_weight;

typedef struct sheaf_layer {
    const struct sheaf_layer_kind *kind;
    char *name;
    sheaf_extent input, output;
    const char *activation; /* the built-in that is applied last, or NULL */
    size_t weight_count;
    sheaf_weight weights[2];
} sheaf_layer;

/* Reads the layer at `index` of its model. The caller releases `name` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_layer_read(sheaf_json place, size_t index,
                                             const sheaf_extent *input, sheaf_layer *out);

/* The layer's output for the batch `x`. `weights` is a struct of its own, if it has any. */
sheaf_node *sheaf_build_layer(sheaf_builder *builder, const sheaf_layer *layer, sheaf_node *weights,
                              sheaf_node *x);

#endif
