/* Slices, gathers and scatters whose bounds and indices may be computed. */
#include "importers/common/lowering.h"

/* `count` elements of one axis, `stride` apart from `start` on. */
static sheaf_node *take_evenly(sheaf_lowering *call, sheaf_node *tensor, size_t axis,
                               sheaf_node *start, sheaf_node *count, sheaf_node *stride) {
    sheaf_static_integer first = sheaf_static_integer_at(start, 0),
                         size = sheaf_static_integer_at(count, 0),
                         step = sheaf_static_integer_at(stride, 0);
    if (!first.is_known || !size.is_known || !step.is_known || size.number < 0) {
        sheaf_node *steps = APPLY(call, "multiply", sheaf_lower_range(call, count), stride);
        return APPLY(call, "gather", tensor,
                     APPLY(call, "add", steps, cast(call, start, SHEAF_INT64)),
                     number(call, (int64_t)axis));
    }
    int64_t starts[SHEAF_MAX_RANK], sizes[SHEAF_MAX_RANK], strides[SHEAF_MAX_RANK];
    size_t rank = rank_of(tensor);
    for (size_t i = 0; i < rank; i++) {
        starts[i] = i == axis ? first.number : 0;
        sizes[i] = i == axis ? size.number : -1;
        strides[i] = i == axis ? step.number : 1;
    }
    sheaf_node *operands[] = {tensor, sheaf_build_sizes(call->builder, rank, starts),
                              sheaf_build_sizes(call->builder, rank, sizes),
                              sheaf_build_sizes(call->builder, rank, strides)};
    return sheaf_lower_apply(call, "slice", step.number == 1 ? 3 : 4, operands);
}

sheaf_node *sheaf_lower_slice_axis(sheaf_lowering *call, sheaf_node *tensor, size_t axis,
                                   sheaf_node *start, sheaf_node *count) {
    return take_evenly(call, tensor, axis, start, count, int64(call, 1));
}

sheaf_node *sheaf_lower_nonzero(sheaf_lowering *call, sheaf_node *mask) {
    sheaf_node *order = APPLY(call, "argsort", APPLY(call, "logical_not", mask));
    sheaf_node *count = APPLY(call, "sum", cast(call, mask, SHEAF_INT64));
    return cast(call, sheaf_lower_slice_axis(call, order, 0, int64(call, 0), count), SHEAF_INT64);
}

static bool may_be_open(sheaf_lowering *call, sheaf_node *sizes) {
    for (size_t i = 0, count = sheaf_lower_length(call, sizes); i < count; i++) {
        sheaf_static_integer size = sheaf_static_integer_at(sizes, i);
        if (size.is_known ? size.number < 0 : !size.tensor)
            return true;
    }
    return false;
}

sheaf_node *sheaf_lower_slice(sheaf_lowering *call, sheaf_node *x, sheaf_node *starts,
                              sheaf_node *sizes) {
    if (is_literal(starts) && is_literal(sizes))
        return APPLY(call, "slice", x, starts, sizes);
    if (may_be_open(call, sizes)) {
        sheaf_node *rest = APPLY(call, "subtract", sheaf_lower_sizes(call, x, 0, rank_of(x)),
                                 cast(call, starts, SHEAF_INT64));
        sizes = APPLY(call, "where", APPLY(call, "equal", sizes, number(call, -1)), rest,
                      cast(call, sizes, SHEAF_INT64));
    }
    return APPLY(call, "slice_like", x, starts, sheaf_lower_like(call, sizes));
}

sheaf_node *sheaf_lower_wrap_index(sheaf_lowering *call, sheaf_node *index, sheaf_node *size) {
    return APPLY(call, "where", APPLY(call, "less", index, number(call, 0)),
                 APPLY(call, "add", index, size), index);
}

static sheaf_node *clamp(sheaf_lowering *call, sheaf_node *index, sheaf_node *low,
                         sheaf_node *high) {
    return APPLY(call, "minimum", APPLY(call, "maximum", index, low), high);
}

sheaf_node *sheaf_lower_strided_slice(sheaf_lowering *call, sheaf_node *x, size_t axis,
                                      sheaf_slice_range wanted) {
    bool is_dense = sheaf_static_integer_at(wanted.stride, 0).number == 1;
    if (is_dense && !wanted.begin && !wanted.end)
        return x;
    sheaf_node *zero = int64(call, 0), *size = sheaf_lower_size(call, x, axis);
    sheaf_node *stride = sheaf_lower_require(
        call, wanted.stride, APPLY(call, "not_equal", wanted.stride, zero), "a stride is zero");
    sheaf_node *ascends = APPLY(call, "greater", stride, zero);
    sheaf_node *low = APPLY(call, "where", ascends, zero, int64(call, -1));
    sheaf_node *high = APPLY(call, "add", size, low);
    sheaf_node *begin =
        wanted.begin ? clamp(call, sheaf_lower_wrap_index(call, wanted.begin, size), low, high)
                     : APPLY(call, "where", ascends, low, high);
    sheaf_node *end = wanted.end
                          ? clamp(call, sheaf_lower_wrap_index(call, wanted.end, size), low, high)
                          : APPLY(call, "where", ascends, high, low);
    sheaf_node *backwards =
        APPLY(call, "floor_divide", APPLY(call, "subtract", begin, end), stride);
    sheaf_node *count = APPLY(call, "maximum", APPLY(call, "negative", backwards), zero);
    return take_evenly(call, x, axis, begin, count, stride);
}

/* Indices that are combined into a flat index must be range-checked first. */
static sheaf_node *check_indices(sheaf_lowering *call, sheaf_node *indices, sheaf_node *sizes) {
    indices = cast(call, indices, SHEAF_INT64);
    sheaf_node *fits = APPLY(call, "logical_and", APPLY(call, "less", indices, sizes),
                             APPLY(call, "greater_equal", indices, number(call, 0)));
    return sheaf_lower_require(call, indices, fits, "an index is out of range");
}

/* The leading axes that both share are merged into the one that is indexed. */
sheaf_node *sheaf_lower_gather(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *indices,
                               int64_t axis, int64_t batch_rank) {
    size_t along = sheaf_lower_axis(call, axis, rank_of(tensor));
    if (batch_rank < 0)
        batch_rank += (int64_t)rank_of(indices);
    size_t shared = (size_t)batch_rank;
    if (shared > along || shared > rank_of(indices))
        return SHEAF_REFUSE(call->builder, "batch_dims is out of range");
    if (!shared)
        return APPLY(call, "gather", tensor, indices, number(call, (int64_t)along));
    size_t own = rank_of(indices) - shared;
    sheaf_node *size = sheaf_lower_size(call, tensor, along);
    sheaf_node *batches =
        sheaf_lower_iota(call, sheaf_lower_like(call, sheaf_lower_sizes(call, tensor, 0, shared)));
    sheaf_node *starts = sheaf_lower_extend_rank(call, APPLY(call, "multiply", batches, size), own);
    sheaf_node *rows = sheaf_lower_merge_axes(
        call, sheaf_lower_move_axes(call, tensor, along, 1, shared), 0, shared + 1);
    sheaf_node *gathered =
        APPLY(call, "gather", rows, APPLY(call, "add", starts, check_indices(call, indices, size)));
    return sheaf_lower_move_axes(call, gathered, shared, own, along);
}

sheaf_node *sheaf_lower_flatten_indices(sheaf_lowering *call, sheaf_node **tensor,
                                        sheaf_node *indices) {
    sheaf_lower_expect_rank(call, indices, 1, SHEAF_MAX_RANK);
    int64_t depth = size_of(indices, rank_of(indices) - 1);
    if (depth == SHEAF_ANY_SIZE)
        return SHEAF_UNSUPPORTED(call->builder, "a tensor whose rank is computed");
    if (!sheaf_lower_expect_rank(call, *tensor, (size_t)depth, SHEAF_MAX_RANK))
        return NULL;
    indices = check_indices(call, indices, sheaf_lower_sizes(call, *tensor, 0, (size_t)depth));
    sheaf_node *last = number(call, -1);
    sheaf_node *rows = APPLY(call, "multiply", APPLY(call, "sum", indices, last), number(call, 0));
    for (int64_t axis = 0; axis < depth; axis++)
        rows = APPLY(call, "add",
                     APPLY(call, "multiply", rows, sheaf_lower_size(call, *tensor, (size_t)axis)),
                     APPLY(call, "gather", indices, number(call, axis), last));
    *tensor = sheaf_lower_merge_axes(call, *tensor, 0, (size_t)depth);
    return rows;
}

sheaf_node *sheaf_lower_last_positions(sheaf_lowering *call, sheaf_node *indices,
                                       sheaf_node *slots) {
    sheaf_node *ones = APPLY(call, "broadcast_like", int64(call, 1), indices);
    sheaf_node *counts = APPLY(call, "scatter_add", slots, indices, ones);
    sheaf_node *order = SHAPE(call, int64(call, -1), APPLY(call, "argsort", indices));
    sheaf_node *ends =
        APPLY(call, "multiply", APPLY(call, "cumsum", counts), APPLY(call, "sign", counts));
    return APPLY(call, "gather", order, ends);
}

sheaf_node *sheaf_lower_overwrite(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *indices,
                                  sheaf_node *updates) {
    sheaf_node *count = sheaf_lower_size(call, tensor, 0), *own = sheaf_lower_range(call, count);
    updates = APPLY(call, "broadcast_like", updates, APPLY(call, "gather", tensor, indices));
    updates = sheaf_lower_merge_axes(call, updates, 0, rank_of(indices));
    sheaf_node *last =
        sheaf_lower_last_positions(call, SHAPE(call, indices), APPLY(call, "zeros_like", own));
    return FORMULA(call,
                   "x, updates, last, own, count: "
                   "gather(concatenate(x, updates, 0), where(less(last, 0), own, count + last))",
                   tensor, updates, last, own, count);
}
