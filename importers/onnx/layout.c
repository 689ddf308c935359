/* Keeps tensors in the layout that the kernels want.
 *
 * ONNX has channels first and Sheaf has them last. So a convolution gives a transpose of its
 * kernel's result. The next op works on what is beneath that transpose, and puts it back on top.
 * Two transposes become one or none, and one that nothing reads is dropped with the dead nodes. */
#include "importers/onnx/call.h"

static onnx_layout plain_layout(size_t rank) {
    onnx_layout layout = {.rank = rank};
    for (size_t axis = 0; axis < rank; axis++)
        layout.order[axis] = (int64_t)axis;
    return layout;
}

static bool is_transposed(const sheaf_node *tensor) {
    return is_op(tensor, "transpose") && tensor->operand_count == 2;
}

onnx_layout sheaf_onnx_layout_of(const sheaf_node *tensor) {
    onnx_layout layout = plain_layout(rank_of(tensor));
    for (size_t axis = 0; is_transposed(tensor) && axis < layout.rank; axis++)
        layout.order[axis] = sheaf_static_integer_at(tensor->operands[1], axis).number;
    return layout;
}

onnx_layout sheaf_onnx_channels_last(size_t rank) {
    onnx_layout layout = plain_layout(rank);
    for (size_t axis = 1; axis < rank; axis++)
        layout.order[axis] = (int64_t)(axis == 1 ? rank : axis) - 1;
    return layout;
}

static size_t count_long_axes(const sheaf_node *tensor) {
    size_t count = 0;
    for (size_t axis = 0; axis < rank_of(tensor); axis++)
        count += size_of(tensor, axis) != 1;
    return count;
}

/* That of the first tensor among those that are broadcast least. */
onnx_layout sheaf_onnx_common_layout(size_t count, sheaf_node *const *tensors) {
    const sheaf_node *best = NULL;
    size_t rank = 0;
    for (size_t i = 0; i < count; i++) {
        rank = rank_of(tensors[i]) > rank ? rank_of(tensors[i]) : rank;
        if (!best || count_long_axes(tensors[i]) > count_long_axes(best))
            best = tensors[i];
    }
    return rank_of(best) == rank ? sheaf_onnx_layout_of(best) : plain_layout(rank);
}

static bool is_plain(const onnx_layout *layout) {
    for (size_t axis = 0; axis < layout->rank; axis++)
        if (layout->order[axis] != (int64_t)axis)
            return false;
    return true;
}

void sheaf_onnx_order(const sheaf_node *tensor, int64_t *order) {
    onnx_layout layout = sheaf_onnx_layout_of(tensor);
    memcpy(order, layout.order, layout.rank * sizeof *order);
}

sheaf_node *sheaf_onnx_transpose(sheaf_builder *builder, sheaf_node *tensor, const int64_t *order) {
    onnx_layout before = sheaf_onnx_layout_of(tensor), both = {.rank = before.rank};
    for (size_t axis = 0; axis < both.rank; axis++)
        both.order[axis] = before.order[order[axis]];
    sheaf_node *source = is_transposed(tensor) ? tensor->operands[0] : tensor;
    return is_plain(&both) ? source
                           : SHEAF_APPLY(builder, "transpose", source,
                                         sheaf_build_sizes(builder, both.rank, both.order));
}

sheaf_node *sheaf_onnx_restored(sheaf_lowering *call, sheaf_node *stored,
                                const onnx_layout *layout) {
    if (!stored || !sheaf_lower_expect_rank(call, stored, layout->rank, layout->rank))
        return NULL;
    return sheaf_lower_fold(call, sheaf_onnx_transpose(call->builder, stored, layout->order));
}

/* For a tensor with one long axis at most, such as a bias, which needs no more than a reshape. */
static sheaf_node *stored_vector(sheaf_lowering *call, sheaf_node *tensor,
                                 const onnx_layout *layout) {
    onnx_shape shape = {0};
    for (size_t axis = 0; axis < rank_of(tensor); axis++) {
        if (size_of(tensor, axis) == 1)
            continue;
        shape.rank = layout->rank - (size_t)layout->order[layout->rank - rank_of(tensor) + axis];
        for (size_t i = 0; i < shape.rank; i++)
            shape.sizes[i] = fixed_size(i ? 1 : size_of(tensor, axis));
    }
    return sheaf_onnx_reshape(call, tensor, &shape);
}

sheaf_node *sheaf_onnx_stored(sheaf_lowering *call, sheaf_node *tensor, const onnx_layout *layout) {
    if (!tensor || !sheaf_lower_expect_rank(call, tensor, 0, layout->rank))
        return NULL;
    size_t missing = layout->rank - rank_of(tensor);
    if (is_plain(layout))
        return tensor;
    if (missing && count_long_axes(tensor) < 2 && sheaf_static_count(tensor) != SHEAF_ANY_SIZE)
        return stored_vector(call, tensor, layout);
    if (missing)
        tensor = APPLY(call, "expand_dims", tensor, sheaf_lower_axes(call, 0, missing, SIZE_MAX));
    onnx_layout inverse = {.rank = layout->rank};
    for (size_t axis = 0; axis < layout->rank; axis++)
        inverse.order[layout->order[axis]] = (int64_t)axis;
    return sheaf_onnx_restored(call, tensor, &inverse);
}

static bool are_same_sizes(size_t count, const onnx_size *a, const onnx_size *b) {
    for (size_t i = 0; i < count; i++)
        if (!is_same_size(a[i], b[i]))
            return false;
    return true;
}

static bool is_reshaped(const sheaf_node *tensor) {
    return is_op(tensor, "reshape") || is_op(tensor, "reshape_like") ||
           is_op(tensor, "expand_dims");
}

static bool has_count(sheaf_lowering *call, sheaf_node *tensor, onnx_size count) {
    onnx_shape own = sheaf_onnx_shape_of(call, tensor);
    return is_same_size(sheaf_onnx_product(own.rank, own.sizes), count);
}

/* A reshape of reshapes is one, or none if it comes back to an earlier shape. */
static sheaf_node *reshape_in_place(sheaf_lowering *call, sheaf_node *tensor,
                                    const onnx_shape *shape) {
    onnx_size count = sheaf_onnx_product(shape->rank, shape->sizes);
    for (size_t depth = 0; tensor; tensor = tensor->operands[0], depth++) {
        onnx_shape own = sheaf_onnx_shape_of(call, tensor);
        if (own.rank == shape->rank && are_same_sizes(own.rank, own.sizes, shape->sizes))
            return tensor;
        if (depth == SHEAF_MAX_RANK || !is_reshaped(tensor) ||
            !has_count(call, tensor->operands[0], count))
            break;
    }
    int64_t sizes[SHEAF_MAX_RANK];
    size_t open = 0, empty = 0;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        sizes[axis] = shape->sizes[axis].symbols ? -1 : shape->sizes[axis].factor;
        open += sizes[axis] < 0;
        empty += !sizes[axis];
    }
    if (open > 1 || (open && (empty || !has_count(call, tensor, count))))
        return APPLY(call, "reshape_like", tensor, sheaf_onnx_like(call, shape));
    return APPLY(call, "reshape", tensor, sheaf_build_sizes(call->builder, shape->rank, sizes));
}

/* PyTorch transposes a stack of keys as a reshape, a transpose and the reshape's inverse. So a
 * reshape that only splits the first axis, which has stayed in place, goes beneath the transpose.
 */
sheaf_node *sheaf_onnx_reshape(sheaf_lowering *call, sheaf_node *tensor, const onnx_shape *shape) {
    onnx_layout layout = sheaf_onnx_layout_of(tensor);
    onnx_shape own = sheaf_onnx_shape_of(call, tensor), beneath = *shape;
    if (!is_transposed(tensor) || !own.rank || layout.order[0] || shape->rank <= own.rank)
        return reshape_in_place(call, tensor, shape);
    size_t added = shape->rank - own.rank;
    if (!are_same_sizes(own.rank - 1, own.sizes + 1, shape->sizes + added + 1))
        return reshape_in_place(call, tensor, shape);
    onnx_layout wider = plain_layout(shape->rank);
    for (size_t axis = 1; axis < own.rank; axis++) {
        wider.order[added + axis] = (int64_t)added + layout.order[axis];
        beneath.sizes[wider.order[added + axis]] = own.sizes[axis];
    }
    return sheaf_onnx_restored(call, reshape_in_place(call, tensor->operands[0], &beneath), &wider);
}

sheaf_node *sheaf_onnx_merge_axes(sheaf_lowering *call, sheaf_node *tensor, size_t first,
                                  size_t end) {
    onnx_shape own = sheaf_onnx_shape_of(call, tensor), merged = {0};
    if (!tensor || !sheaf_lower_expect_rank(call, tensor, end, SHEAF_MAX_RANK - (first == end)))
        return NULL;
    for (size_t axis = 0; axis <= own.rank; axis++) {
        if (axis == first)
            merged.sizes[merged.rank++] = sheaf_onnx_product(end - first, own.sizes + first);
        if (axis < first || (axis >= end && axis < own.rank))
            merged.sizes[merged.rank++] = own.sizes[axis];
    }
    return sheaf_onnx_is_known(&merged) ? sheaf_onnx_reshape(call, tensor, &merged)
                                        : sheaf_lower_merge_axes(call, tensor, first, end);
}

sheaf_node *sheaf_onnx_window(sheaf_lowering *call, sheaf_node *tensor, size_t axis, int64_t start,
                              int64_t count, int64_t stride) {
    onnx_layout layout = sheaf_onnx_layout_of(tensor);
    int64_t starts[SHEAF_MAX_RANK], sizes[SHEAF_MAX_RANK], strides[SHEAF_MAX_RANK];
    if (!start && stride == 1 && count == size_of(tensor, axis))
        return tensor;
    for (size_t i = 0; i < layout.rank; i++) {
        starts[layout.order[i]] = i == axis ? start : 0;
        sizes[layout.order[i]] = i == axis ? count : -1;
        strides[layout.order[i]] = i == axis ? stride : 1;
    }
    sheaf_node *operands[] = {sheaf_onnx_stored(call, tensor, &layout),
                              sheaf_build_sizes(call->builder, layout.rank, starts),
                              sheaf_build_sizes(call->builder, layout.rank, sizes),
                              sheaf_build_sizes(call->builder, layout.rank, strides)};
    return sheaf_onnx_restored(
        call, sheaf_lower_apply(call, "slice", stride == 1 ? 3 : 4, operands), &layout);
}

sheaf_node *sheaf_onnx_pad(sheaf_lowering *call, sheaf_node *tensor, size_t axis, int64_t before,
                           int64_t after, sheaf_node *fill) {
    onnx_layout layout = sheaf_onnx_layout_of(tensor);
    int64_t widths[SHEAF_MAX_RANK][2] = {0};
    if (axis >= layout.rank || (!before && !after))
        return tensor;
    widths[layout.order[axis]][0] = before;
    widths[layout.order[axis]][1] = after;
    sheaf_node *list =
        sheaf_onnx_literal(call, SHEAF_INT64, 2, (int64_t[]){(int64_t)layout.rank, 2}, widths);
    sheaf_node *stored = sheaf_onnx_stored(call, tensor, &layout);
    sheaf_node *padded = APPLY(call, "pad", stored, list);
    if (fill)
        padded = MATH(call,
                      "x, widths, padded, fill: "
                      "where(pad(broadcast_like(true, x), widths), padded, fill)",
                      stored, list, padded, fill);
    return sheaf_onnx_restored(call, padded, &layout);
}
