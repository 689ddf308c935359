/* What the families of TensorFlow's ops share. All of it accepts NULL for a node. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_OPS_OPS_H
#define SHEAF_IMPORTERS_TENSORFLOW_OPS_OPS_H

#include <inttypes.h>

#include "computations/shorthand.h"
#include "importers/tensorflow/attributes.h"
#include "importers/tensorflow/fold.h"
#include "importers/tensorflow/words.h"

/* Each family's rows end with one that has no name. */
extern const tf_op sheaf_tf_source_ops[], sheaf_tf_math_ops[], sheaf_tf_reduction_ops[],
    sheaf_tf_shape_ops[], sheaf_tf_layout_ops[], sheaf_tf_slice_ops[], sheaf_tf_indexing_ops[],
    sheaf_tf_network_ops[], sheaf_tf_image_ops[], sheaf_tf_random_ops[], sheaf_tf_resource_ops[],
    sheaf_tf_control_ops[], sheaf_tf_dataset_ops[], sheaf_tf_iterator_ops[], sheaf_tf_list_ops[];

/* Asking about tensors. */

static inline size_t rank_of(const sheaf_node *tensor) {
    return tensor ? tensor->type->tensor.rank : 0;
}

static inline sheaf_dtype dtype_of(const sheaf_node *tensor) {
    return tensor ? tensor->type->tensor.dtype : SHEAF_FLOAT32;
}

static inline bool is_in(const sheaf_node *tensor, unsigned families) {
    return sheaf_dtype_in(dtype_of(tensor), families);
}

/* SHEAF_ANY_SIZE also for an axis that it does not have. */
static inline int64_t size_of(const sheaf_node *tensor, size_t axis) {
    return axis < rank_of(tensor) ? tensor->type->tensor.sizes[axis] : SHEAF_ANY_SIZE;
}

/* Says whether the builder is still free of errors. The next three give 0 if they fail it. */
bool sheaf_tf_expect_rank(tf_call *call, const sheaf_node *tensor, size_t least, size_t most);

/* The one integer in a tensor, which must be a constant. `what` names it for an error. */
int64_t sheaf_tf_constant(tf_call *call, sheaf_node *tensor, const char *what);

/* An axis of a tensor of this rank, counted from the start. */
size_t sheaf_tf_axis(tf_call *call, int64_t axis, size_t rank);

/* The length of a vector with an element for each of some axes, which must be known. */
size_t sheaf_tf_length(tf_call *call, const sheaf_node *vector);

/* Building. */

/* sheaf_build_apply, folded. */
sheaf_node *sheaf_tf_apply(tf_call *call, const char *name, size_t count,
                           sheaf_node *const *operands);
#define APPLY(call, name, ...) sheaf_tf_apply(call, name, SHEAF_NODES(__VA_ARGS__))

/* "NAME, NAME: EXPRESSION", which is in the notation, applied to `operands`. */
sheaf_node *sheaf_tf_formula(tf_call *call, const char *text, size_t count,
                             sheaf_node *const *operands);
#define FORMULA(call, text, ...) sheaf_tf_formula(call, text, SHEAF_NODES(__VA_ARGS__))

/* A bare number; an int64; and a scalar in the dtype of `like`. */
static inline sheaf_node *number(tf_call *call, int64_t integer) {
    return sheaf_build_integer(call->builder, integer);
}

static inline sheaf_node *int64(tf_call *call, int64_t integer) {
    return sheaf_build_number_as(call->builder, sheaf_number_of_integer(integer), SHEAF_INT64);
}

static inline sheaf_node *scalar_like(tf_call *call, double real, const sheaf_node *like) {
    return sheaf_build_scalar(call->builder, dtype_of(like), real);
}

static inline sheaf_node *cast(tf_call *call, sheaf_node *tensor, sheaf_dtype dtype) {
    return sheaf_tf_fold(call->importer, sheaf_build_cast(call->builder, tensor, dtype));
}

/* A literal list of axes, but for any that is `skipped`. */
sheaf_node *sheaf_tf_axes(tf_call *call, size_t first, size_t end, size_t skipped);

/* `tensor`, which fails unless all of `condition` holds. The node's name goes before `message`. */
sheaf_node *sheaf_tf_require(tf_call *call, sheaf_node *tensor, sheaf_node *condition,
                             const char *message);

/* These make the node's outputs, and yield NULL. */
sheaf_node *sheaf_tf_return(tf_call *call, tf_values outputs);
sheaf_node *sheaf_tf_return_one(tf_call *call, tf_value output);
sheaf_node *sheaf_tf_return_fields(tf_call *call, sheaf_node *tuple);
#define RETURN(call, ...) sheaf_tf_return_fields(call, SHEAF_TUPLE((call)->builder, __VA_ARGS__))

static inline tf_values inputs_from(const tf_call *call, size_t first) {
    return some_of((tf_values){call->count, call->values}, first, SIZE_MAX);
}

/* The rows whose text is a built-in, and a formula, of the inputs. A tuple is several outputs. */
sheaf_node *sheaf_tf_lower_builtin(tf_call *call);
sheaf_node *sheaf_tf_lower_formula(tf_call *call);

#define BUILTIN(name, inputs, builtin)                                                             \
    { name, inputs, sheaf_tf_lower_builtin, .text = (builtin) }
#define WRITTEN(name, inputs, formula)                                                             \
    { name, inputs, sheaf_tf_lower_formula, .text = (formula) }

/* The row that gives its first input as it is. */
sheaf_node *sheaf_tf_lower_identity(tf_call *call);

/* A new resource, or the one that has the node's shared name. */
tf_resource *sheaf_tf_resource(tf_call *call, tf_resource_kind kind, bool shares_node_name);

/* Shapes, as int64 vectors that may be computed. */

sheaf_node *sheaf_tf_sizes(tf_call *call, sheaf_node *tensor, size_t first, size_t end);
sheaf_node *sheaf_tf_size(tf_call *call, sheaf_node *tensor, size_t axis); /* a scalar */

/* Integer scalars and vectors, end to end. */
sheaf_node *sheaf_tf_join(tf_call *call, size_t count, sheaf_node *const *parts);
#define SHAPE(call, ...) sheaf_tf_join(call, SHEAF_NODES(__VA_ARGS__))

/* Some tensor that has this shape: if at all possible, the one that the shape was read from. */
sheaf_node *sheaf_tf_like(tf_call *call, sheaf_node *shape);

sheaf_node *sheaf_tf_broadcast(tf_call *call, sheaf_node *tensor, sheaf_node *shape);
sheaf_node *sheaf_tf_reshape(tf_call *call, sheaf_node *tensor, sheaf_node *shape);

/* `tensor` with the axes in [first, end) as one. */
sheaf_node *sheaf_tf_merge_axes(tf_call *call, sheaf_node *tensor, size_t first, size_t end);

/* `tensor` with `count` axes from `first` moved to start at `to`. */
sheaf_node *sheaf_tf_move_axes(tf_call *call, sheaf_node *tensor, size_t first, size_t count,
                               size_t to);

/* `tensor` with `count` more axes of size 1 at its end, to broadcast along. */
sheaf_node *sheaf_tf_extend_rank(tf_call *call, sheaf_node *tensor, size_t count);

/* 0, 1, 2, ... as int64: in the shape of `like`, and up to the scalar `count`. */
sheaf_node *sheaf_tf_positions(tf_call *call, sheaf_node *like);
sheaf_node *sheaf_tf_range(tf_call *call, sheaf_node *count);

/* The positions at which a vector of bools is true. */
sheaf_node *sheaf_tf_compact(tf_call *call, sheaf_node *mask);

/* `count` elements from `start` along one axis. Both are scalars. */
sheaf_node *sheaf_tf_window(tf_call *call, sheaf_node *tensor, size_t axis, sheaf_node *start,
                            sheaf_node *count);

/* Computed axes. */

/* A vector of them as int64, counted from the start, which fails unless they are distinct. */
sheaf_node *sheaf_tf_computed_axes(tf_call *call, sheaf_node *given, size_t rank);

/* The permutation that moves such axes to the end, and a transpose by any permutation. */
sheaf_node *sheaf_tf_order_ending_in(tf_call *call, sheaf_node *axes, size_t rank);
sheaf_node *sheaf_tf_permute(tf_call *call, sheaf_node *tensor, sheaf_node *order);

/* For a row whose input `index` is one axis of a tensor of this rank. If that is computed, lowers
 * the node once for each axis that it could be, under conditionals, and returns true. */
bool sheaf_tf_try_each_axis(tf_call *call, size_t index, size_t rank);

/* Gathering and scattering, which variables do too. */

sheaf_node *sheaf_tf_gather(tf_call *call, sheaf_node *tensor, sheaf_node *indices, int64_t axis,
                            int64_t batch_rank);

/* `tensor` with `updates` for its rows at `indices`, of which the last wins. */
sheaf_node *sheaf_tf_overwrite(tf_call *call, sheaf_node *tensor, sheaf_node *indices,
                               sheaf_node *updates);

/* The sum of two lists, element by element. */
sheaf_node *sheaf_tf_add_lists(tf_call *call, sheaf_node *first, sheaf_node *second);

#endif
