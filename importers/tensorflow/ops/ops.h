/* What the files that define TensorFlow's ops share, beyond importers/common/lowering.h.
 *
 * To add an op, add a row (see table.h) to the table at the end of the file that suits it. Many
 * need only BUILTIN_OP or FORMULA_OP; the others name a function that builds the result. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_OPS_OPS_H
#define SHEAF_IMPORTERS_TENSORFLOW_OPS_OPS_H

#include "importers/tensorflow/attributes.h"
#include "importers/tensorflow/words.h"

/* Each file's table ends with a row that has no name. */
extern const tf_op sheaf_tf_source_ops[], sheaf_tf_math_ops[], sheaf_tf_reduction_ops[],
    sheaf_tf_shape_ops[], sheaf_tf_layout_ops[], sheaf_tf_slice_ops[], sheaf_tf_indexing_ops[],
    sheaf_tf_network_ops[], sheaf_tf_image_ops[], sheaf_tf_random_ops[], sheaf_tf_resource_ops[],
    sheaf_tf_control_ops[], sheaf_tf_dataset_ops[], sheaf_tf_iterator_ops[], sheaf_tf_list_ops[],
    sheaf_tf_string_ops[], sheaf_tf_matrix_ops[];

/* Rows for an op that is one of Sheaf's built-ins, or a formula of its inputs. A row that names its
 * `outputs` has a formula that gives a tuple. */
#define BUILTIN_OP(name, inputs, builtin)                                                          \
    { name, inputs, sheaf_tf_lower_builtin, .text = (builtin) }
#define FORMULA_OP(name, inputs, formula)                                                          \
    { name, inputs, sheaf_tf_lower_formula, .text = (formula) }

sheaf_node *sheaf_tf_lower_builtin(sheaf_lowering *call);
sheaf_node *sheaf_tf_lower_formula(sheaf_lowering *call);
sheaf_node *sheaf_tf_lower_identity(sheaf_lowering *call); /* gives the first input as it is */

/* These set the node's outputs, and return NULL. */
sheaf_node *sheaf_tf_return(sheaf_lowering *call, tf_values outputs);
sheaf_node *sheaf_tf_return_one(sheaf_lowering *call, tf_value output);
sheaf_node *sheaf_tf_return_fields(sheaf_lowering *call, sheaf_node *tuple);
#define RETURN(call, ...) sheaf_tf_return_fields(call, SHEAF_TUPLE((call)->builder, __VA_ARGS__))

static inline int variant_of(sheaf_lowering *call) {
    return tf_call_of(call)->op->variant;
}

static inline tf_values inputs_from(sheaf_lowering *call, size_t first) {
    return some_of((tf_values){call->count, tf_call_of(call)->values}, first, SIZE_MAX);
}

/* A new resource, or the one that has the node's shared name. */
tf_resource *sheaf_tf_resource(sheaf_lowering *call, tf_resource_kind kind, bool shares_node_name);

/* For an op whose input `index` is one axis of a tensor of this rank. If that axis is computed,
 * lowers the node once for each possible axis, under conditionals, and returns true. */
bool sheaf_tf_try_each_axis(sheaf_lowering *call, size_t index, size_t rank);

/* A uint64[2] from the secret generator. */
sheaf_node *sheaf_tf_secret_seeds(sheaf_lowering *call);

/* The sum of two tensor lists, element by element. */
sheaf_node *sheaf_tf_add_lists(sheaf_lowering *call, sheaf_node *first, sheaf_node *second);

#endif
