/* Layers, with Keras's options and layouts. A kind of layer is a row of the table in layer.c, and
 * its functions are in kinds.h. */
#ifndef SHEAF_LEARNING_LAYERS_LAYER_H
#define SHEAF_LEARNING_LAYERS_LAYER_H

#include "learning/models/weights.h"
#include "sheaf/computation.h"

/* A window that slides over height and width. */
typedef struct sheaf_layer_window {
    int64_t sizes[2], strides[2], dilations[2];
    int64_t padding[4]; /* top, bottom, left, right */
} sheaf_layer_window;

typedef struct sheaf_layer {
    const struct sheaf_layer_kind *kind;
    char *name;
    sheaf_shape input, output;
    const char *activation; /* what is applied last, or NULL */
    bool trainable;

    /* Its weights are a run of its model's, which an earlier layer may have declared. */
    size_t first_weight, weight_count;
    const struct sheaf_layer *shares;

    union {
        sheaf_layer_window window;
        double dropout_rate;
        int64_t vocabulary;
        struct {
            unsigned axes; /* a bit for each axis of an example that the weights have */
            int64_t groups;
            double momentum, epsilon;
        } normalization;
        struct {
            const char *activation, *recurrent_activation;
            bool return_sequences, go_backwards;
        } lstm;
    };
} sheaf_layer;

/* Reads the layer at `index` of its model, and adds what it declares to `weights`. The caller
 * releases `name` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_layer_read(sheaf_json place, size_t index,
                                             const sheaf_shape *input, sheaf_weight_list *weights,
                                             sheaf_layer *out);

/* What a kind of layer does with an index, for a model whose examples are indexes. */
typedef enum sheaf_index_use {
    SHEAF_COMPUTES_WITH_INDEXES,
    SHEAF_PASSES_INDEXES_ON,
    SHEAF_LOOKS_INDEXES_UP, /* among `vocabulary` rows */
} sheaf_index_use;

typedef struct sheaf_layer_reader {
    sheaf_json place;
    sheaf_layer *layer;
    sheaf_weight_list *weights;
} sheaf_layer_reader;

/* One use of a layer in a forward pass. */
typedef struct sheaf_layer_call {
    sheaf_builder *builder;
    const sheaf_layer *layer;
    bool training;
    sheaf_node *seed; /* of this use alone */
    const sheaf_weight *weights;
    sheaf_node **tensors; /* one for each of the layer's weights; it may replace its statistics */
} sheaf_layer_call;

typedef struct sheaf_layer_kind {
    sheaf_entry entry;
    /* Reads the options, declares the weights, and changes `output`, which starts as `input`. */
    sheaf_status (*read)(const sheaf_layer_reader *reader);
    /* What comes before the activation, for the batch `x`; or NULL. */
    sheaf_node *(*build)(const sheaf_layer_call *call, sheaf_node *x);
    sheaf_index_use index_use;
} sheaf_layer_kind;

sheaf_node *sheaf_build_layer(const sheaf_layer_call *call, sheaf_node *x);

#endif
