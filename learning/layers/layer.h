/* Layers, with Keras's options and layouts. To add one, define its sheaf_layer_kind in a file of
 * this folder, with the helpers below, and add it to the list in layer.c. */
#ifndef SHEAF_LEARNING_LAYERS_LAYER_H
#define SHEAF_LEARNING_LAYERS_LAYER_H

#include "base/index.h"
#include "learning/building.h"
#include "learning/models/activation.h"
#include "learning/models/weights.h"

typedef struct sheaf_layer {
    const struct sheaf_layer_kind *kind;
    char *name;
    sheaf_shape input, output; /* `input` is the output of the first of `inputs` */
    const char *activation;    /* what is applied last, or NULL */
    bool trainable;     /* if not, its statistics stay; each tensor has a flag of its own too */
    int64_t vocabulary; /* if its inputs are indexes, their exclusive bound; else 0 */
    void *options;      /* private to its kind */
    bool has_branches;  /* it is more than a product with its own kernel, and a bias */
    bool is_reversed;   /* its output is a sequence whose last step comes first */

    /* The earlier layers that it reads. NULL is the model's input. */
    size_t input_count;
    const struct sheaf_layer **inputs;
    bool is_read; /* by a later layer */

    /* Its weights are a run of its model's, which an earlier layer may have declared. */
    size_t first_weight, weight_count;
    const struct sheaf_layer *shares;
    const struct sheaf_layer *tied_to; /* an embedding, whose table is its kernel */
} sheaf_layer;

/* The layers of a model that have been read so far. */
typedef struct sheaf_layer_graph {
    sheaf_json place; /* of the whole list */
    const sheaf_shape *input;
    sheaf_weight_list *weights;
    sheaf_layer *layers; /* with room for the whole list */
    sheaf_index named;
} sheaf_layer_graph;

/* Reads the layer at `index`, and adds it and its weights to the graph. The caller clears the layer
 * even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_layer_read(sheaf_layer_graph *graph, size_t index);
void sheaf_layer_clear(sheaf_layer *layer);

typedef struct sheaf_layer_reader {
    sheaf_json place;
    sheaf_layer *layer;
    sheaf_weight_list *weights;
    const sheaf_layer_graph *graph;
} sheaf_layer_reader;

/* What a layer gives for a batch. */
typedef struct sheaf_layer_output {
    sheaf_node *value;
    sheaf_node *mask; /* NULL, or bool[?, steps], which is false at a sequence's padding */
} sheaf_layer_output;

/* One use of a layer in a forward pass. */
typedef struct sheaf_layer_call {
    sheaf_builder *builder;
    const sheaf_layer *layer;
    bool training;
    sheaf_node *seed; /* of this use alone */
    const sheaf_weight *weights;
    sheaf_node **tensors; /* one for each of the layer's weights; it may replace its statistics */
    sheaf_node *table;    /* of the embedding that the layer is tied to */
    const sheaf_layer_output *inputs;
    sheaf_node **mask; /* the first of the inputs' masks, or NULL; the layer may replace it */
} sheaf_layer_call;

typedef struct sheaf_layer_kind {
    const char *name;
    size_t options_size; /* of the layer's `options`, which start as zeros */

    /* Reads the options, declares the weights, and changes `output`, which starts as `input`. */
    sheaf_status (*read)(const sheaf_layer_reader *reader);

    /* The output before the activation. `x` is the first input, which NULL leaves as it is. */
    sheaf_node *(*build)(const sheaf_layer_call *call, sheaf_node *x);

    /* Only for a normalization. If it averages over a single number, and so always gives zero,
     * this returns how to fix that; and else NULL. A `batch_size` of 0 is unknown. */
    const char *(*check_normalization)(const sheaf_layer *layer, size_t batch_size);

    size_t most_inputs; /* 0 means one */
    bool only_reshapes; /* so indexes pass through it */
    bool is_recurrent;  /* so a kernel of zeros before it is not known to stop learning */
} sheaf_layer_kind;

/* Sets the call's `mask` itself. A mask lasts until a layer makes one vector of a sequence. A layer
 * that changes the steps in another way must replace it, or is refused. */
sheaf_layer_output sheaf_build_layer(sheaf_layer_call call);

/* For an error about the shape that `layer` gives, which may be NULL: how to change the recurrent
 * layer that chose its axes, or NULL if none did. */
const char *sheaf_layer_recurrent_advice(const sheaf_layer *layer);

/* The rest is for the kinds. */

/* The shape of the layer's input at `index`. */
const sheaf_shape *sheaf_layer_input(const sheaf_layer_reader *reader, size_t index);

/* The earlier layer that `place` names. Leaves `out` alone if it is optional and absent. */
SHEAF_MUST_USE sheaf_status sheaf_layer_find(const sheaf_layer_reader *reader, sheaf_json place,
                                             const sheaf_layer **out);

/* Adds the weight `LAYER/role`. The option `key`, which may be NULL, names its initializer, or else
 * `fallback` does. */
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

/* A required option that is a positive size. */
SHEAF_MUST_USE sheaf_status sheaf_layer_size(const sheaf_layer_reader *reader, const char *key,
                                             int64_t *out);

/* An optional axis of the input, the last by default. As in Keras the batch's is 0 in `place`, but
 * `out` counts those of an example. */
SHEAF_MUST_USE sheaf_status sheaf_layer_axis(sheaf_json place, const sheaf_layer *layer,
                                             size_t *out);

#define SHEAF_SEQUENCE_AXES "steps, features"
#define SHEAF_IMAGE_AXES "height, width, channels"

/* Fails unless an example of the input has `rank` axes, which `axes` names. */
SHEAF_MUST_USE sheaf_status sheaf_layer_expect_rank(const sheaf_layer_reader *reader, size_t rank,
                                                    const char *axes);

/* The slot of the tensor with this role, such as "kernel" or "query/kernel", or NULL. */
sheaf_node **sheaf_layer_tensor(const sheaf_layer_call *call, const char *role);

/* `x` plus the bias, if there is one. */
sheaf_node *sheaf_layer_biased(const sheaf_layer_call *call, sheaf_node *x);

/* `x` after dropout, if this is training. */
sheaf_node *sheaf_layer_dropped(const sheaf_layer_call *call, sheaf_node *seed, double rate,
                                sheaf_node *x);

/* `x`, reshaped to the layer's output. */
sheaf_node *sheaf_layer_reshape(const sheaf_layer_call *call, sheaf_node *x);

#endif
