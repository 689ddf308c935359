/* The toolkit with which an importer lowers one op of a foreign graph to Sheaf's ops. It knows no
 * file format. An importer embeds a sheaf_lowering in its own record of the node, as tf_call does.
 *
 * Errors are held by the builder, so every function accepts NULL for a node. The unprefixed names
 * are shorthand for the files that define ops. */
#ifndef SHEAF_IMPORTERS_COMMON_LOWERING_H
#define SHEAF_IMPORTERS_COMMON_LOWERING_H

#include <inttypes.h>

#include "compiler/engine.h"
#include "computations/scope.h"
#include "computations/shorthand.h"
#include "serialization/unsupported.h"

/* One node of the foreign graph while it is lowered. */
typedef struct sheaf_lowering {
    sheaf_builder *builder;
    sheaf_engine **engine; /* for folding: created on first use, and released by the importer */
    const char *op_name, *node_name; /* for errors */
    size_t count;
    sheaf_node **in; /* the node's inputs */
} sheaf_lowering;

/* Fails the builder with "Sheaf does not support ...", and yields NULL. */
#define SHEAF_UNSUPPORTED(builder, ...) sheaf_builder_fail(builder, sheaf_unsupported(__VA_ARGS__))

/* Asking about nodes. */

static inline bool is_op(const sheaf_node *node, const char *name) {
    return node && node->form == SHEAF_FORM_OP && node->detail.op == sheaf_op_named(name);
}

static inline bool is_literal(const sheaf_node *node) {
    return node && node->form == SHEAF_FORM_LITERAL;
}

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

/* Constant folding: fold.c. */

/* The count of elements in a tensor, or SHEAF_ANY_SIZE. */
int64_t sheaf_static_count(const sheaf_node *tensor);

/* What is known of one element of an integer tensor before the program runs. */
typedef struct sheaf_static_integer {
    bool is_known;
    int64_t number;
    sheaf_node *tensor; /* if it is not known, but is the size of this tensor along `axis` */
    size_t axis;
} sheaf_static_integer;

sheaf_static_integer sheaf_static_integer_at(sheaf_node *integers, size_t index);

/* `node`, or a literal or an operand that is equal to it. */
sheaf_node *sheaf_lower_fold(sheaf_lowering *call, sheaf_node *node);

/* Checking inputs and building ops: lowering.c. */

/* Returns whether the builder is still free of errors. The next three return 0 if they fail it. */
bool sheaf_lower_expect_rank(sheaf_lowering *call, const sheaf_node *tensor, size_t least,
                             size_t most);

/* The one integer in a tensor, which must be a constant. `what` names it for an error. */
int64_t sheaf_lower_constant(sheaf_lowering *call, sheaf_node *tensor, const char *what);

/* An axis of a tensor of this rank, counted from the start. */
size_t sheaf_lower_axis(sheaf_lowering *call, int64_t axis, size_t rank);

/* The length of a shape or of a list of axes, which must be known. */
size_t sheaf_lower_length(sheaf_lowering *call, const sheaf_node *vector);

/* sheaf_build_apply, with the result folded. */
sheaf_node *sheaf_lower_apply(sheaf_lowering *call, const char *name, size_t count,
                              sheaf_node *const *operands);
#define APPLY(call, name, ...) sheaf_lower_apply(call, name, SHEAF_NODES(__VA_ARGS__))

/* "NAME, NAME: EXPRESSION", as for sheaf_build_formula. A bare number among the operands takes its
 * default dtype. */
sheaf_node *sheaf_lower_formula(sheaf_lowering *call, const char *text, size_t count,
                                sheaf_node *const *operands);
#define FORMULA(call, text, ...) sheaf_lower_formula(call, text, SHEAF_NODES(__VA_ARGS__))

/* A bare number; an int64; and a scalar in the dtype of `like`. */
static inline sheaf_node *number(sheaf_lowering *call, int64_t integer) {
    return sheaf_build_integer(call->builder, integer);
}

static inline sheaf_node *int64(sheaf_lowering *call, int64_t integer) {
    return sheaf_build_number_as(call->builder, sheaf_number_of_integer(integer), SHEAF_INT64);
}

static inline sheaf_node *scalar_like(sheaf_lowering *call, double real, const sheaf_node *like) {
    return sheaf_build_scalar(call->builder, dtype_of(like), real);
}

static inline sheaf_node *cast(sheaf_lowering *call, sheaf_node *tensor, sheaf_dtype dtype) {
    return sheaf_lower_fold(call, sheaf_build_cast(call->builder, tensor, dtype));
}

/* A literal list of the axes in [first, end), without `skipped`. */
sheaf_node *sheaf_lower_axes(sheaf_lowering *call, size_t first, size_t end, size_t skipped);

/* `tensor`, which fails at run time unless all of `condition` holds. The error names the node. */
sheaf_node *sheaf_lower_require(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *condition,
                                const char *message);

/* Shapes and axes, as int64 vectors that may be computed: shapes.c. */

sheaf_node *sheaf_lower_sizes(sheaf_lowering *call, sheaf_node *tensor, size_t first, size_t end);
sheaf_node *sheaf_lower_size(sheaf_lowering *call, sheaf_node *tensor, size_t axis); /* a scalar */

/* Concatenates integer scalars and vectors. */
sheaf_node *sheaf_lower_shape(sheaf_lowering *call, size_t count, sheaf_node *const *parts);
#define SHAPE(call, ...) sheaf_lower_shape(call, SHEAF_NODES(__VA_ARGS__))

/* Some tensor that has this shape: if possible, the one that the shape was read from. */
sheaf_node *sheaf_lower_like(sheaf_lowering *call, sheaf_node *shape);

sheaf_node *sheaf_lower_broadcast(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *shape);
sheaf_node *sheaf_lower_reshape(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *shape);

/* `tensor` with the axes in [first, end) as one. */
sheaf_node *sheaf_lower_merge_axes(sheaf_lowering *call, sheaf_node *tensor, size_t first,
                                   size_t end);

/* `tensor` with `count` axes from `first` moved to start at `to`. */
sheaf_node *sheaf_lower_move_axes(sheaf_lowering *call, sheaf_node *tensor, size_t first,
                                  size_t count, size_t to);

/* `tensor` with `count` more axes of size 1 at its end, to broadcast along. */
sheaf_node *sheaf_lower_extend_rank(sheaf_lowering *call, sheaf_node *tensor, size_t count);

/* 0, 1, 2, ... as int64: in the shape of `like`, and up to the scalar `count`. */
sheaf_node *sheaf_lower_iota(sheaf_lowering *call, sheaf_node *like);
sheaf_node *sheaf_lower_range(sheaf_lowering *call, sheaf_node *count);

/* Computed axes as int64, counted from the start. The run fails unless they are distinct. */
sheaf_node *sheaf_lower_computed_axes(sheaf_lowering *call, sheaf_node *given, size_t rank);

/* The permutation that moves such axes to the end, and a transpose by a computed permutation. */
sheaf_node *sheaf_lower_order_ending_in(sheaf_lowering *call, sheaf_node *axes, size_t rank);
sheaf_node *sheaf_lower_permute(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *order);

/* Slices, gathers and scatters: indexing.c. */

/* `count` elements from `start` along one axis. Both are scalars. */
sheaf_node *sheaf_lower_slice_axis(sheaf_lowering *call, sheaf_node *tensor, size_t axis,
                                   sheaf_node *start, sheaf_node *count);

/* The same along every axis. A size of -1 reaches the end. */
sheaf_node *sheaf_lower_slice(sheaf_lowering *call, sheaf_node *x, sheaf_node *starts,
                              sheaf_node *sizes);

/* Python's `begin:end:stride`, in int64 scalars. A bound that is left out is NULL. */
typedef struct sheaf_slice_range {
    sheaf_node *begin, *end, *stride;
} sheaf_slice_range;

sheaf_node *sheaf_lower_strided_slice(sheaf_lowering *call, sheaf_node *x, size_t axis,
                                      sheaf_slice_range wanted);

/* `index`, or `index + size` if it is negative. */
sheaf_node *sheaf_lower_wrap_index(sheaf_lowering *call, sheaf_node *index, sheaf_node *size);

/* The positions at which a vector of bools is true. */
sheaf_node *sheaf_lower_nonzero(sheaf_lowering *call, sheaf_node *mask);

/* Gathers along `axis`. The first `batch_rank` axes of the tensor and the indices correspond. */
sheaf_node *sheaf_lower_gather(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *indices,
                               int64_t axis, int64_t batch_rank);

/* For index vectors along the last axis of `indices`: merges the axes of `*tensor` that they index,
 * and returns the row that each vector stands for. */
sheaf_node *sheaf_lower_flatten_indices(sheaf_lowering *call, sheaf_node **tensor,
                                        sheaf_node *indices);

/* For each number below the length of `slots`, a vector of zeros: its last position in the vector
 * `indices`, or -1. */
sheaf_node *sheaf_lower_last_positions(sheaf_lowering *call, sheaf_node *indices,
                                       sheaf_node *slots);

/* `tensor` with its rows at `indices` replaced by `updates`. For a repeated index the last wins. */
sheaf_node *sheaf_lower_overwrite(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *indices,
                                  sheaf_node *updates);

#endif
