/* A product with a kernel, with a bias and LoRA: a dense layer, or a part of a larger layer. */
#ifndef SHEAF_LEARNING_LAYERS_DENSE_H
#define SHEAF_LEARNING_LAYERS_DENSE_H

#include "learning/layers/layer.h"

/* The options that all the products of a layer have. */
typedef struct sheaf_dense_options {
    bool use_bias;
    int64_t lora_rank; /* or 0 */
    double lora_scale;
} sheaf_dense_options;

SHEAF_MUST_USE sheaf_status sheaf_dense_read(const sheaf_layer_reader *reader,
                                             sheaf_dense_options *out);

/* The role `PART/role`, or `role` if `part` is NULL. */
typedef struct sheaf_role {
    char text[48];
} sheaf_role;
sheaf_role sheaf_role_in(const char *part, const char *role);

/* The layer's tensor of that role, or NULL. */
sheaf_node *sheaf_part_tensor(const sheaf_layer_call *call, const char *part, const char *role);

/* Declares the tensors of a product from `inputs` to `units` features, with an adapter if
 * `is_adapted` and the options have a rank. */
SHEAF_MUST_USE sheaf_status sheaf_dense_declare(const sheaf_layer_reader *reader,
                                                const sheaf_dense_options *options,
                                                const char *part, int64_t inputs, int64_t units,
                                                bool is_adapted);

/* Under LoRA, freezes all that the layer has declared but its adapters. */
void sheaf_dense_freeze_base(const sheaf_layer_reader *reader, const sheaf_dense_options *options);

/* The product along the last axis of `x`. */
sheaf_node *sheaf_build_dense(const sheaf_layer_call *call, const sheaf_dense_options *options,
                              const char *part, sheaf_node *x);

#endif
