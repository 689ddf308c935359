/* Ops that change a tensor's dtype or shape but not its order, and those that ask about them. */
#include "computations/ops/ops.h"

static sheaf_status infer_cast(const sheaf_op_call *call, sheaf_operand *result) {
    sheaf_dtype dtype = call->operands[1].dtype;
    if (result->dtype == SHEAF_STR || dtype == SHEAF_STR)
        return sheaf_fail(SHEAF_INVALID, "cannot convert %s to %s",
                          sheaf_dtypes[result->dtype].name, sheaf_dtypes[dtype].name);
    result->dtype = dtype;
    return SHEAF_OK;
}

static sheaf_node *cast_gradient(sheaf_backward *step) {
    return sheaf_build_cast(step->builder, step->gradient, step->operands[0]->type->tensor.dtype);
}

#define HAS_PLAIN_BITS (SHEAF_NUMBERS | SHEAF_HALVES)

static sheaf_status infer_bitcast(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *like = &call->operands[1];
    SHEAF_TRY(sheaf_check_family(like, HAS_PLAIN_BITS));
    size_t from = element_size(result), to = element_size(like);
    result->dtype = like->dtype;
    if (from >= to)
        return from == to ? SHEAF_OK : sheaf_append_size(result, from / to);
    if (!result->rank || !merge_size(&result->sizes[--result->rank], (int64_t)(to / from)))
        return sheaf_fail(SHEAF_INVALID, "expected a last axis of %zu for each %s, found %s",
                          to / from, sheaf_dtypes[like->dtype].name,
                          sheaf_operand_label(call->operands).text);
    return SHEAF_OK;
}

static sheaf_status run_bitcast(const sheaf_op_call *call) {
    copy_bytes(call->result->elements, call->operands->elements,
               element_count(call->result) * element_size(call->result));
    return SHEAF_OK;
}

static sheaf_status infer_broadcast_to(const sheaf_op_call *call, sheaf_operand *result) {
    result->rank = 0;
    SHEAF_TRY(sheaf_append_list(result, &call->operands[1], 0));
    return sheaf_check_broadcasts_to(call->operands, result);
}

static sheaf_status infer_broadcast_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[1]);
    return sheaf_check_broadcasts_to(call->operands, result);
}

sheaf_node *sheaf_broadcast_gradient(sheaf_backward *step) {
    return APPLY(step, "sum_like", step->gradient, step->operands[0]);
}

/* The product of the known sizes, which stops growing beyond INT64_MAX, and how many are not. */
typedef struct element_total {
    wide_integer known;
    size_t unknown_axes;
} element_total;

static element_total element_total_of(const sheaf_operand *tensor) {
    element_total found = {1, 0};
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->sizes[axis] == SHEAF_ANY_SIZE)
            found.unknown_axes++;
        else if (found.known <= INT64_MAX || tensor->sizes[axis] == 0)
            found.known *= tensor->sizes[axis];
    }
    return found;
}

/* Whether some choice of the unknown sizes gives both the same count of elements. */
static bool may_match(element_total a, element_total b) {
    bool a_varies = a.unknown_axes && a.known, b_varies = b.unknown_axes && b.known;
    if (a_varies)
        return b_varies || b.known % a.known == 0;
    return b_varies ? a.known % b.known == 0 : a.known == b.known;
}

static sheaf_status check_reshapes_to(const sheaf_operand *from, const sheaf_operand *to) {
    if (may_match(element_total_of(from), element_total_of(to)))
        return SHEAF_OK;
    return sheaf_mismatched(from, to, "differ in their count of elements");
}

static sheaf_status infer_reshape(const sheaf_op_call *call, sheaf_operand *result) {
    result->rank = 0;
    SHEAF_TRY(sheaf_append_list(result, &call->operands[1], SHEAF_ANY_SIZE));
    element_total from = element_total_of(call->operands), to = element_total_of(result);
    if (to.unknown_axes > 1)
        return sheaf_fail(SHEAF_INVALID, "only one size may be -1");
    if (to.unknown_axes && !to.known)
        return sheaf_fail(SHEAF_INVALID, "a size of -1 is ambiguous beside a size of 0");
    if (from.known > INT64_MAX || to.known > INT64_MAX)
        return sheaf_fail(SHEAF_INVALID, "the result would be too large");
    SHEAF_TRY(check_reshapes_to(call->operands, result));
    for (size_t axis = 0; !from.unknown_axes && to.known && axis < result->rank; axis++)
        if (result->sizes[axis] == SHEAF_ANY_SIZE)
            result->sizes[axis] = (int64_t)(from.known / to.known);
    return SHEAF_OK;
}

static sheaf_status infer_reshape_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[1]);
    return check_reshapes_to(call->operands, result);
}

static sheaf_node *reshape_gradient(sheaf_backward *step) {
    return APPLY(step, "reshape_like", step->gradient, step->operands[0]);
}

static sheaf_status infer_expand_dims(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *axes = x + 1;
    SHEAF_TRY(sheaf_check_list(axes, "a literal axis"));
    for (size_t i = 0; i < element_count(axes); i++)
        SHEAF_TRY(sheaf_append_size(result, 1));
    SHEAF_TRY(sheaf_check_axes(axes, result->rank));
    unsigned added = sheaf_axis_bits(axes, result->rank);
    for (size_t axis = 0, next = 0; axis < result->rank; axis++)
        result->sizes[axis] = added >> axis & 1 ? 1 : x->sizes[next++];
    return SHEAF_OK;
}

/* The axes are never left out, as they may be in NumPy: the rank would depend on each `?`. */
static sheaf_status infer_squeeze(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *axes = x + 1;
    SHEAF_TRY(sheaf_check_axes(axes, x->rank));
    unsigned removed = sheaf_axis_bits(axes, x->rank);
    result->rank = 0;
    for (size_t axis = 0; axis < x->rank; axis++) {
        int64_t size = x->sizes[axis];
        if (!(removed >> axis & 1))
            result->sizes[result->rank++] = size;
        else if (!merge_size(&size, 1))
            return sheaf_fail(SHEAF_INVALID, "axis %zu of %s does not have size 1", axis,
                              sheaf_operand_label(x).text);
    }
    return SHEAF_OK;
}

static sheaf_status infer_same_shape(const sheaf_op_call *call, sheaf_operand *result) {
    return sheaf_merge_shape(result, &call->operands[1]);
}

static sheaf_status infer_ensure_shape(const sheaf_op_call *call, sheaf_operand *result) {
    sheaf_operand wanted = {.dtype = result->dtype};
    SHEAF_TRY(sheaf_append_list(&wanted, &call->operands[1], SHEAF_ANY_SIZE));
    return sheaf_merge_shape(result, &wanted);
}

static sheaf_status infer_size(const sheaf_op_call *call, sheaf_operand *result) {
    *result = (sheaf_operand){.dtype = SHEAF_INT32};
    return sheaf_check_axes(optional_operand(call, 1), call->operands->rank);
}

static sheaf_status put_size(const sheaf_op_call *call, size_t index, size_t size) {
    if (size > INT32_MAX)
        return sheaf_fail(SHEAF_FAILED, "%s: %zu does not fit in int32", call->op->name, size);
    ((int32_t *)call->result->elements)[index] = (int32_t)size;
    return SHEAF_OK;
}

static sheaf_status run_size(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    unsigned counted = sheaf_axis_bits(optional_operand(call, 1), x->rank);
    size_t size = 1;
    for (size_t axis = 0; axis < x->rank; axis++)
        size *= counted >> axis & 1 ? (size_t)x->sizes[axis] : 1;
    return put_size(call, 0, size);
}

static sheaf_status infer_nbytes(const sheaf_op_call *call, sheaf_operand *result) {
    (void)call;
    *result = (sheaf_operand){.dtype = SHEAF_INT64};
    return SHEAF_OK;
}

/* Strings count for their lengths. */
static sheaf_status run_nbytes(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    size_t count = element_count(x), bytes = 0;
    for (size_t i = 0; x->dtype == SHEAF_STR && i < count; i++)
        bytes += ((const sheaf_string *)x->elements)[i].size;
    *(int64_t *)call->result->elements =
        (int64_t)(x->dtype == SHEAF_STR ? bytes : count * sheaf_dtypes[x->dtype].size);
    return SHEAF_OK;
}

static sheaf_status infer_shape(const sheaf_op_call *call, sheaf_operand *result) {
    *result = (sheaf_operand){.dtype = SHEAF_INT32};
    return sheaf_append_size(result, call->operands->rank);
}

static sheaf_status run_shape(const sheaf_op_call *call) {
    for (size_t axis = 0; axis < call->operands->rank; axis++)
        SHEAF_TRY(put_size(call, axis, (size_t)call->operands->sizes[axis]));
    return SHEAF_OK;
}

const sheaf_op sheaf_shape_ops[] = {
    {"cast", SHEAF_OP_CAST, 2, 2, SHEAF_ANY_FAMILY, .shape_only = OPERAND(1), .infer = infer_cast,
     .gradient = cast_gradient},
    {"bitcast", SHEAF_OP_PLAIN, 2, 2, HAS_PLAIN_BITS, .shape_only = OPERAND(1),
     .infer = infer_bitcast, .kernel = run_bitcast},
    {"broadcast_to", SHEAF_OP_BROADCAST, 2, 2, SHEAF_ANY_FAMILY, .infer = infer_broadcast_to,
     .gradient = sheaf_broadcast_gradient},
    {"broadcast_like", SHEAF_OP_BROADCAST, 2, 2, SHEAF_ANY_FAMILY, .shape_only = OPERAND(1),
     .infer = infer_broadcast_like, .gradient = sheaf_broadcast_gradient},
    {"reshape", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .infer = infer_reshape,
     .gradient = reshape_gradient},
    {"reshape_like", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .shape_only = OPERAND(1),
     .infer = infer_reshape_like, .gradient = reshape_gradient},
    {"expand_dims", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .infer = infer_expand_dims,
     .gradient = reshape_gradient},
    {"squeeze", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .infer = infer_squeeze,
     .gradient = reshape_gradient},
    {"same_shape", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .shape_only = OPERAND(1),
     .infer = infer_same_shape, .gradient = sheaf_identity_gradient},
    {"ensure_shape", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .infer = infer_ensure_shape,
     .gradient = reshape_gradient},
    {"stop_gradient", SHEAF_OP_VIEW, 1, 1, SHEAF_ANY_FAMILY, .gradient = NULL},
    {"size", SHEAF_OP_PLAIN, 1, 2, SHEAF_ANY_FAMILY, .shape_only = OPERAND(0), .infer = infer_size,
     .kernel = run_size},
    {"nbytes", SHEAF_OP_PLAIN, 1, 1, SHEAF_ANY_FAMILY, .infer = infer_nbytes, .kernel = run_nbytes},
    {"shape", SHEAF_OP_PLAIN, 1, 1, SHEAF_ANY_FAMILY, .shape_only = OPERAND(0),
     .infer = infer_shape, .kernel = run_shape},
    {0},
};
