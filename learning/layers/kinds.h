/* The functions of each kind of layer, and what they share. */
#ifndef SHEAF_LEARNING_LAYERS_KINDS_H
#define SHEAF_LEARNING_LAYERS_KINDS_H

#include "learning/arithmetic.h"
#include "learning/layers/layer.h"
#include "learning/models/activation.h"

typedef sheaf_status sheaf_layer_reading(const sheaf_layer_reader *reader);
typedef sheaf_node *sheaf_layer_building(const sheaf_layer_call *call, sheaf_node *x);

/* basic.c */
sheaf_layer_reading sheaf_read_dense, sheaf_read_flatten, sheaf_read_reshape,
    sheaf_read_activation_layer, sheaf_read_softmax, sheaf_read_dropout, sheaf_read_embedding;
sheaf_layer_building sheaf_layer_dense, sheaf_layer_reshape, sheaf_layer_dropout,
    sheaf_layer_embedding;

/* spatial.c */
sheaf_layer_reading sheaf_read_conv2d, sheaf_read_pooling, sheaf_read_global_pooling1d,
    sheaf_read_global_pooling2d;
sheaf_layer_building sheaf_layer_conv2d, sheaf_layer_max_pooling, sheaf_layer_average_pooling,
    sheaf_layer_global_average;

/* normalization.c */
sheaf_layer_reading sheaf_read_batch_norm, sheaf_read_group_norm, sheaf_read_layer_norm;
sheaf_layer_building sheaf_layer_batch_norm, sheaf_layer_group_norm, sheaf_layer_layer_norm;

/* lstm.c */
sheaf_layer_reading sheaf_read_lstm;
sheaf_layer_building sheaf_layer_lstm;

/* Adds the weight `LAYER/role`. The option `key` names its initializer, or else `usual` does. */
SHEAF_MUST_USE sheaf_status sheaf_layer_declare(const sheaf_layer_reader *reader, const char *role,
                                                const char *key, const char *usual,
                                                sheaf_shape shape);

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

/* Where the tensor of this role is, or NULL if the layer has none. */
sheaf_node **sheaf_layer_tensor(const sheaf_layer_call *call, const char *role);

/* `x` plus the bias, if there is one. */
sheaf_node *sheaf_layer_biased(const sheaf_layer_call *call, sheaf_node *x);

/* The last axis of `x` through the kernel and the bias. The other axes join the batch's, which
 * leaves one product of two matrices. */
sheaf_node *sheaf_layer_projected(const sheaf_layer_call *call, sheaf_node *x);

#endif
