/* Layers, with Keras's options and layouts. To add one, define its sheaf_layer_kind in a file of
 * this folder, with the helpers below, and add it to the list in layer.c. */
#ifndef SHEAF_LEARNING_LAYERS_LAYER_H
#define SHEAF_LEARNING_LAYERS_LAYER_H

#include "learning/building.h"
#include "learning/models/activation.h"
#include "learning/models/weights.h"

typedef struct sheaf_layer {
    const struct sheaf_layer_kind *kind;
    char *name;
    sheaf_shape input, output;
    const char *activation; /* what is applied last, or NULL */
    bool trainable;
    int64_t vocabulary; /* if its inputs are indexes, their exclusive bound; else 0 */
    void *options;      /* private to its kind */

    /* Its weights are a run of its model's, which an earlier layer may have declared. */
    size_t first_weight, weight_count;
    const struct sheaf_layer *shares;
} sheaf_layer;

/* Reads the layer at `index` of its model, and adds what it declares to `weights`. The caller
 * clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_layer_read(sheaf_json place, size_t index,
                                             const sheaf_shape *input, sheaf_weight_list *weights,
                                             sheaf_layer *out);
void sheaf_layer_clear(sheaf_layer *layer);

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
    const char *name;
    size_t options_size; /* of the layer's `options`, which start as zeros */

    /* Reads the options, declares the weights, and changes `output`, which starts as `input`. */
    sheaf_status (*read)(const sheaf_layer_reader *reader);

    /* The output for the batch `x`, before the activation. NULL leaves `x` as it is. */
    sheaf_node *(*build)(const sheaf_layer_call *call, sheaf_node *x);

    /* Only for a normalization. If it averages over a single number, and so always gives zero,
     * this returns how to fix that; and else NULL. A `batch_size` of 0 is unknown. */
    const char *(*check_normalization)(const sheaf_layer *layer, size_t batch_size);

    bool only_reshapes; /* so indexes pass through it */
    bool is_recurrent;  /* so a kernel of zeros before it is not known to stop learning */
} sheaf_layer_kind;

sheaf_node *sheaf_build_layer(const sheaf_layer_call *call, sheaf_node *x);

/* The rest is for the kinds. */

/* Adds the weight `LAYER/role`. The option `key` names its initializer, or else `fallback` does. */
SHEAF_MUST_USE sheaf_status sheaf_layer_declare(const sheaf_layer_reader *reader, const char *role,
                                                const char *key, const char *fallback,
                                                sheaf_shape shape);

/* The same for a weight that an option may turn off. Its `key` has the default either way. */
SHEAF_MUST_USE sheaf_status sheaf_layer_declare_if(bool is_used, const sheaf_layer_reader *reader,
                                                   const char *role, const char *key,
                                                   const char *fallback, sheaf_shape shape);

/* The weight that was declared last. */
static inline sheaf_weight *sheaf_layer_newest(const sheaf_layer_reader *reader) {
    return &reader->weights->items[reader->weights->count - 1];
}

/* Declares a kernel of this shape and, unless `use_bias` is false, a bias for its last axis. */
SHEAF_MUST_USE sheaf_status sheaf_layer_declare_kernel(const sheaf_layer_reader *reader,
                                                       sheaf_shape shape);

/* A required option that is a positive size. */
SHEAF_MUST_USE sheaf_status sheaf_layer_size(const sheaf_layer_reader *reader, const char *key,
                                             int64_t *out);

/* Fails unless an example of the input has `rank` axes, which `axes` names. */
SHEAF_MUST_USE sheaf_status sheaf_layer_expect_rank(const sheaf_layer_reader *reader, size_t rank,
                                                    const char *axes);

/* The slot of the tensor with this role, such as "kernel", or NULL if the layer has none. */
sheaf_node **sheaf_layer_tensor(const sheaf_layer_call *call, const char *role);

/* `x` plus the bias, if there is one. */
sheaf_node *sheaf_layer_biased(const sheaf_layer_call *call, sheaf_node *x);

/* x * kernel + bias along the last axis. The other axes are merged into the batch's, so that this
 * is one matrix product, and the result is a matrix. */
sheaf_node *sheaf_layer_projected(const sheaf_layer_call *call, sheaf_node *x);

/* `x`, reshaped to the layer's output. */
sheaf_node *sheaf_layer_reshape(const sheaf_layer_call *call, sheaf_node *x);

#endif
