/* The `model` of a job: layers, a program or an ONNX file, and a loss. */
#ifndef SHEAF_LEARNING_MODELS_NETWORK_H
#define SHEAF_LEARNING_MODELS_NETWORK_H

#include "base/text.h"
#include "datasets/input_spec.h"
#include "learning/layers/layer.h"
#include "learning/models/metrics.h"
#include "serialization/file.h"
#include "sheaf/model.h"

/* How much of the encoding in its weights file a model starts with. */
typedef enum sheaf_saved_encoding {
    SHEAF_SAVED_ALL,
    SHEAF_SAVED_FEATURES,
    SHEAF_SAVED_NONE
} sheaf_saved_encoding;

typedef struct sheaf_onnx_network sheaf_onnx_network;

typedef struct sheaf_network {
    sheaf_json place;
    double scale; /* of x */
    sheaf_shape input, output;
    int64_t vocabulary;         /* if x holds indexes, their exclusive bound; else 0 */
    sheaf_input_dtypes *dtypes; /* of x; NULL unless a program takes others than float32 */
    sheaf_weight_list weights;
    char *weights_path; /* NULL to start from the initializers */
    sheaf_saved_encoding saved_encoding;
    const sheaf_loss *loss;
    sheaf_loss_options loss_options;
    sheaf_metrics metrics;
    bool labels_optional; /* its examples need none */

    size_t layer_count;
    sheaf_layer *layers;        /* the last lacks the activation that the loss folds in */
    sheaf_computation *program; /* NULL for layers */
    sheaf_onnx_network *onnx;   /* or NULL, as is its path */
    char *onnx_path;

    /* Only for a GAN: its two networks, and the network that predicts in its place. */
    struct sheaf_gan_networks *gan;
    const struct sheaf_network *predictor;

    /* The output for the batch `x`, which may have any dtype, and is scaled unless there are
     * `dtypes`. `tensors` has a node for each of `weights`, and those of statistics
     * are replaced. */
    sheaf_node *(*build)(const struct sheaf_network *network, const sheaf_pass *pass,
                         sheaf_node **tensors, sheaf_node *x);
} sheaf_network;

/* The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_network_read(sheaf_json place, double scale, sheaf_network *out);
void sheaf_network_clear(sheaf_network *network);

/* Each reads the rest of a network whose input and loss have been read. */
SHEAF_MUST_USE sheaf_status sheaf_network_read_layers(sheaf_network *network);
SHEAF_MUST_USE sheaf_status sheaf_network_read_program(sheaf_network *network);
SHEAF_MUST_USE sheaf_status sheaf_network_read_onnx(sheaf_network *network);

/* For a network that is a function. The first two check and note the types of its inputs and of its
 * output. The third splits each example's numbers among the leaves of `type`, in order. */
SHEAF_MUST_USE sheaf_status sheaf_network_take_inputs(sheaf_network *network, const sheaf_type *x);
SHEAF_MUST_USE sheaf_status sheaf_network_take_output(sheaf_network *network,
                                                      const sheaf_type *output, const char *wanted);
sheaf_node *sheaf_network_build_inputs(sheaf_builder *builder, const sheaf_network *network,
                                       const sheaf_type *type, sheaf_node *x);

/* For an ONNX file: a line that names its float tensors that are not weights, if there are any; and
 * the file again, with these WEIGHTS. */
void sheaf_network_list_constants(const sheaf_network *network, sheaf_text *text);
SHEAF_MUST_USE sheaf_status sheaf_network_write_onnx(const sheaf_network *network,
                                                     const sheaf_value *weights,
                                                     sheaf_destination file);

/* The other file that an ONNX file's initializer names, or NULL, and what was read from there. It
 * is false past the last initializer. */
bool sheaf_network_external_data(const sheaf_network *network, size_t index, const char **location,
                                 sheaf_string *data);

/* What `build` gives for a network of layers, and with it the output's padding. */
sheaf_layer_output sheaf_build_layers(const sheaf_network *network, const sheaf_pass *pass,
                                      sheaf_node **tensors, sheaf_node *x);

/* The program for a forward pass that JAX exported. */
SHEAF_MUST_USE sheaf_status sheaf_network_load_module(const char *path, sheaf_computation **out);

/* Applies the `freeze` of `model` to weights that have been read, whose names there have `prefix`.
 */
SHEAF_MUST_USE sheaf_status sheaf_network_freeze(sheaf_network *network, sheaf_json model,
                                                 const char *prefix);

/* Comes last. Reads `weights`, and checks the patterns of `freeze`. */
SHEAF_MUST_USE sheaf_status sheaf_network_read_start(sheaf_network *network);

/* Where the job names its weights file, and whether it skips the tensor of this name. */
sheaf_json sheaf_network_weights_place(const sheaf_network *network);
bool sheaf_network_skips(const sheaf_network *network, const char *name);

/* Its initial weights: from its file if it names one, and the rest from its initializers. */
SHEAF_MUST_USE sheaf_status sheaf_network_start(const sheaf_network *network, uint64_t seed,
                                                sheaf_value **out);

/* The network as a model of batches <x, y>, in the dtypes that they are stored in. Its predictions
 * are logits, if the loss folds an activation in. */
SHEAF_MUST_USE sheaf_status sheaf_network_model(const sheaf_network *network,
                                                const sheaf_value *weights, const sheaf_type *batch,
                                                sheaf_model **out);

/* Refuses a model that cannot learn from any data, and says how to fix it. This is separate from
 * reading, since such a model can still be loaded and run. `batch_size` is that of the clients'
 * steps, or 0 if the job's own programs train the model, which need not follow its gradient.
 * `has_noise` says whether training adds noise, which moves weights off zero. */
SHEAF_MUST_USE sheaf_status sheaf_network_expect_learnable(const sheaf_network *network,
                                                           size_t batch_size, bool has_noise);

#endif
