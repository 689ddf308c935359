/* What the families of ops share. */
#ifndef SHEAF_COMPUTATIONS_OPS_OPS_H
#define SHEAF_COMPUTATIONS_OPS_OPS_H

#include <inttypes.h>
#include <string.h>

#include "computations/op.h"

/* Each family's rows end with one that has no name. */
extern const sheaf_op sheaf_elementwise_ops[], sheaf_shape_ops[], sheaf_reduction_ops[],
    sheaf_product_ops[], sheaf_softmax_ops[], sheaf_indexing_ops[], sheaf_layout_ops[],
    sheaf_sorting_ops[], sheaf_random_ops[], sheaf_require_ops[], sheaf_limb_ops[],
    sheaf_lookup_ops[], sheaf_convolution_ops[], sheaf_pooling_ops[], sheaf_philox_ops[],
    sheaf_secret_ops[], sheaf_weight_ops[], sheaf_attention_ops[], sheaf_normalization_ops[],
    sheaf_derived_shape_ops[], sheaf_string_ops[], sheaf_qr_ops[];

#define OPERAND(index) (1U << (index)) /* for `shape_only` and `transposes` */
#define ORDERED (SHEAF_NUMBERS | SHEAF_BOOLEANS)

/* Reading operands. */

/* NULL for an operand that was left out. */
static inline const sheaf_operand *optional_operand(const sheaf_op_call *call, size_t index) {
    return index < call->count ? &call->operands[index] : NULL;
}

static inline size_t element_size(const sheaf_operand *tensor) {
    return sheaf_dtypes[tensor->dtype].size;
}

/* The product of the sizes in [first, end), which must be known. */
static inline size_t size_product(const sheaf_operand *tensor, size_t first, size_t end) {
    size_t product = 1;
    for (size_t axis = first; axis < end; axis++)
        product *= (size_t)tensor->sizes[axis];
    return product;
}

static inline size_t element_count(const sheaf_operand *tensor) {
    return size_product(tensor, 0, tensor->rank);
}

/* A tensor as [outer, size, inner]. An empty one has no `outer`, so that loops over it are too. */
typedef struct axis_split {
    size_t outer, size, inner;
} axis_split;

static inline axis_split split_at(const sheaf_operand *tensor, size_t axis) {
    size_t size = (size_t)tensor->sizes[axis];
    size_t inner = size_product(tensor, axis + 1, tensor->rank);
    return (axis_split){size && inner ? size_product(tensor, 0, axis) : 0, size, inner};
}

/* Holds the integers of every dtype at once, so that they compare exactly. */
typedef __int128_t wide_integer;

/* Takes what sheaf_integer_at gives, where a large uint64 is negative. */
static inline wide_integer widened(sheaf_dtype dtype, int64_t integer) {
    return dtype == SHEAF_UINT64 ? (wide_integer)(uint64_t)integer : integer;
}

static inline wide_integer integer_at(const sheaf_operand *tensor, size_t index) {
    if (tensor->dtype == SHEAF_INT32)
        return ((const int32_t *)tensor->elements)[index];
    return widened(tensor->dtype, sheaf_integer_at(tensor->dtype, tensor->elements, index));
}

/* Keeps the low bits of `integer`. */
void sheaf_integer_put(sheaf_dtype dtype, void *elements, size_t index, uint64_t integer);

/* Fills a tensor with zeros, or with empty strings. */
void sheaf_operand_clear(const sheaf_operand *tensor);

/* A paced memcpy, without the call for a single number. */
static inline void copy_bytes(void *to, const void *from, size_t size) {
    if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size > SHEAF_PACE_WORK)
        sheaf_paced_copy(to, from, size);
    else if (size)
        memcpy(to, from, size);
}

/* These read axes that have been checked, and count negative ones from the end. NULL is axis 0 to
 * the first, and every axis to the second, which gives a bit for each. */
size_t sheaf_axis_at(const sheaf_operand *axes, size_t index, size_t rank);
unsigned sheaf_axis_bits(const sheaf_operand *axes, size_t rank);

/* Of a reduction or a `sum_like`: a bit for each axis of operand 0 that it reduces. */
unsigned sheaf_reduced_axes(const sheaf_op_call *call);

/* For messages. */
sheaf_type_label sheaf_operand_label(const sheaf_operand *tensor);
sheaf_type_label sheaf_integer_label(wide_integer integer);

/* The parts of type rules. */

/* "expected WANTED, found TYPE", and "TYPE and TYPE PROBLEM". */
SHEAF_MUST_USE sheaf_status sheaf_unexpected(const char *wanted, const sheaf_operand *found);
SHEAF_MUST_USE sheaf_status sheaf_mismatched(const sheaf_operand *a, const sheaf_operand *b,
                                             const char *problem);

SHEAF_MUST_USE sheaf_status sheaf_check_family(const sheaf_operand *tensor, unsigned families);
SHEAF_MUST_USE sheaf_status sheaf_check_same_dtype(const sheaf_operand *a, const sheaf_operand *b);
SHEAF_MUST_USE sheaf_status sheaf_check_has_axis(const sheaf_operand *tensor);

/* A literal integer, or a literal list with at most one for each axis that a tensor can have. */
SHEAF_MUST_USE sheaf_status sheaf_check_list(const sheaf_operand *list, const char *wanted);

/* Distinct axes of a tensor of this rank, and one such axis. Both accept NULL. */
SHEAF_MUST_USE sheaf_status sheaf_check_axes(const sheaf_operand *axes, size_t rank);
SHEAF_MUST_USE sheaf_status sheaf_check_axis(const sheaf_operand *axis, size_t rank);

/* Each of these adds to the end of `result`'s shape: one size; a literal count; a literal list of
 * sizes, none below `least`. */
SHEAF_MUST_USE sheaf_status sheaf_append_size(sheaf_operand *result, wide_integer size);
SHEAF_MUST_USE sheaf_status sheaf_append_count(sheaf_operand *result, const sheaf_operand *count);
SHEAF_MUST_USE sheaf_status sheaf_append_list(sheaf_operand *result, const sheaf_operand *list,
                                              int64_t least);

/* Whether two sizes may be equal. If so, `size` becomes the better known of them. */
static inline bool merge_size(int64_t *size, int64_t other) {
    if (*size == SHEAF_ANY_SIZE)
        *size = other;
    return other == SHEAF_ANY_SIZE || other == *size;
}

/* The same for shapes; it fails if they differ. */
SHEAF_MUST_USE sheaf_status sheaf_merge_shape(sheaf_operand *result, const sheaf_operand *other);

/* Whether two shapes may broadcast together. If so, `result` takes the outcome. */
bool sheaf_broadcast_shape(sheaf_operand *result, const sheaf_operand *other);

/* Fails unless `from` may be broadcast to the shape of `to`. */
SHEAF_MUST_USE sheaf_status sheaf_check_broadcasts_to(const sheaf_operand *from,
                                                      const sheaf_operand *to);

static inline void take_shape(sheaf_operand *result, const sheaf_operand *like) {
    result->rank = like->rank;
    memcpy(result->sizes, like->sizes, like->rank * sizeof *like->sizes);
}

/* A size from those of a tensor: the product along `axes`, a bit for each, times `factor`, divided
 * by `divisor` and rounded down. */
typedef struct sheaf_size_rule {
    int64_t axes, factor, divisor;
} sheaf_size_rule;

/* `false` in a shape that has a size for each rule, to serve as a `like`. */
sheaf_node *sheaf_build_derived_shape(sheaf_builder *builder, sheaf_node *like, size_t count,
                                      const sheaf_size_rule *rules);

/* The parts of gradient rules. */

#define APPLY(step, ...) SHEAF_APPLY((step)->builder, __VA_ARGS__)

static inline size_t rank_of(const sheaf_node *tensor) {
    return tensor->type->tensor.rank;
}

/* A scalar in the dtype of the gradient, and an int32. */
static inline sheaf_node *constant(const sheaf_backward *step, double number) {
    return sheaf_build_scalar(step->builder, step->gradient->type->tensor.dtype, number);
}

static inline sheaf_node *integer_constant(const sheaf_backward *step, int64_t integer) {
    return sheaf_build_scalar(step->builder, SHEAF_INT32, (double)integer);
}

/* The sums along the last axis, which stays, with size 1. */
sheaf_node *sheaf_row_sums(const sheaf_backward *step, sheaf_node *x);

/* The rules of an op whose result is operand 0, broadcast or as it is. */
sheaf_node *sheaf_broadcast_gradient(sheaf_backward *step);
sheaf_node *sheaf_identity_gradient(sheaf_backward *step);

#endif
