/* Slices, whose bounds may be computed. */
#include "importers/tensorflow/ops/ops.h"

static bool may_be_open(tf_call *call, sheaf_node *sizes) {
    for (size_t i = 0, count = sheaf_tf_length(call, sizes); i < count; i++) {
        tf_integer size = sheaf_tf_integer_at(sizes, i);
        if (size.is_known ? size.number < 0 : !size.tensor)
            return true;
    }
    return false;
}

/* A size of -1 reaches the end. */
static sheaf_node *lower_slice(tf_call *call) {
    sheaf_node *x = call->in[0], *starts = call->in[1], *sizes = call->in[2];
    if (is_literal(starts) && is_literal(sizes))
        return APPLY(call, "slice", x, starts, sizes);
    if (may_be_open(call, sizes)) {
        sheaf_node *rest = APPLY(call, "subtract", sheaf_tf_sizes(call, x, 0, rank_of(x)),
                                 cast(call, starts, SHEAF_INT64));
        sizes = APPLY(call, "where", APPLY(call, "equal", sizes, number(call, -1)), rest,
                      cast(call, sizes, SHEAF_INT64));
    }
    return APPLY(call, "slice_like", x, starts, sheaf_tf_like(call, sizes));
}

/* One `begin:end:stride` of a strided slice, in int64 scalars. A bound that is left out is NULL. */
typedef struct range {
    sheaf_node *begin, *end, *stride;
} range;

static sheaf_node *from_start(tf_call *call, sheaf_node *index, sheaf_node *size) {
    return APPLY(call, "where", APPLY(call, "less", index, number(call, 0)),
                 APPLY(call, "add", index, size), index);
}

static sheaf_node *clamp(tf_call *call, sheaf_node *index, sheaf_node *low, sheaf_node *high) {
    return APPLY(call, "minimum", APPLY(call, "maximum", index, low), high);
}

static sheaf_node *take_range(tf_call *call, sheaf_node *x, size_t axis, range wanted) {
    bool is_dense = sheaf_tf_integer_at(wanted.stride, 0).number == 1;
    if (is_dense && !wanted.begin && !wanted.end)
        return x;
    sheaf_node *zero = int64(call, 0), *size = sheaf_tf_size(call, x, axis);
    sheaf_node *stride = sheaf_tf_require(
        call, wanted.stride, APPLY(call, "not_equal", wanted.stride, zero), "a stride is zero");
    sheaf_node *ascends = APPLY(call, "greater", stride, zero);
    sheaf_node *low = APPLY(call, "where", ascends, zero, int64(call, -1));
    sheaf_node *high = APPLY(call, "add", size, low);
    sheaf_node *begin = wanted.begin ? clamp(call, from_start(call, wanted.begin, size), low, high)
                                     : APPLY(call, "where", ascends, low, high);
    sheaf_node *end = wanted.end ? clamp(call, from_start(call, wanted.end, size), low, high)
                                 : APPLY(call, "where", ascends, high, low);
    sheaf_node *backwards =
        APPLY(call, "floor_divide", APPLY(call, "subtract", begin, end), stride);
    sheaf_node *count = APPLY(call, "maximum", APPLY(call, "negative", backwards), zero);
    if (is_dense)
        return sheaf_tf_window(call, x, axis, begin, count);
    sheaf_node *steps = APPLY(call, "multiply", sheaf_tf_range(call, count), stride);
    return APPLY(call, "gather", x, APPLY(call, "add", begin, steps), number(call, (int64_t)axis));
}

static bool is_masked(tf_call *call, const char *mask, size_t entry) {
    return (uint64_t)sheaf_tf_integer(call, mask, 0) >> entry & 1;
}

static sheaf_node *entry_of(tf_call *call, size_t input, size_t entry) {
    return cast(call, APPLY(call, "gather", call->in[input], number(call, (int64_t)entry)),
                SHEAF_INT64);
}

/* The count of axes that the entries from `first` on stand for. */
static size_t count_axes(tf_call *call, size_t first, size_t count) {
    size_t axes = 0;
    for (size_t entry = first; entry < count; entry++)
        axes += !is_masked(call, "new_axis_mask", entry);
    return axes;
}

/* Inputs 1 to 3 are the begins, the ends and the strides. */
static sheaf_node *take_strided(tf_call *call, sheaf_node *x) {
    size_t told = 1; /* the three are equally long, but perhaps only one's type says how long */
    while (told < 3 && sheaf_tf_count(call->in[told]) == SHEAF_ANY_SIZE)
        told++;
    size_t count = sheaf_tf_length(call, call->in[told]), axis = 0;
    for (size_t entry = 0; x && entry < count; entry++) {
        sheaf_node *place = number(call, (int64_t)axis);
        if (is_masked(call, "ellipsis_mask", entry)) {
            size_t later = count_axes(call, entry + 1, count);
            axis = axis + later < rank_of(x) ? rank_of(x) - later : axis;
        } else if (is_masked(call, "new_axis_mask", entry)) {
            x = APPLY(call, "expand_dims", x, place);
            axis++;
        } else if (axis >= rank_of(x)) {
            return SHEAF_REFUSE(call->builder, "there are more indices than axes");
        } else if (is_masked(call, "shrink_axis_mask", entry)) {
            sheaf_node *size = sheaf_tf_size(call, x, axis);
            x = APPLY(call, "gather", x, from_start(call, entry_of(call, 1, entry), size), place);
        } else {
            range wanted = {is_masked(call, "begin_mask", entry) ? NULL : entry_of(call, 1, entry),
                            is_masked(call, "end_mask", entry) ? NULL : entry_of(call, 2, entry),
                            entry_of(call, 3, entry)};
            x = take_range(call, x, axis++, wanted);
        }
    }
    return x;
}

static sheaf_node *lower_strided(tf_call *call) {
    return take_strided(call, call->in[0]);
}

/* Slicing the positions of the whole says where each element of the gradient belongs. */
static sheaf_node *lower_strided_gradient(tf_call *call) {
    sheaf_node *zeros = sheaf_tf_broadcast(call, scalar_like(call, 0, call->in[4]), call->in[0]);
    sheaf_node *places = take_strided(call, sheaf_tf_positions(call, zeros));
    return FORMULA(
        call, "zeros, places, dy: reshape_like(scatter_add(reshape(zeros, -1), places, dy), zeros)",
        zeros, places, call->in[4]);
}

#define MASKS "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"

const tf_op sheaf_tf_slice_ops[] = {
    {"Slice", "tii", .lower = lower_slice},
    {"StridedSlice", "tiii", lower_strided, .attributes = MASKS},
    {"StridedSliceGrad", "iiiin", lower_strided_gradient, .attributes = MASKS},
    {0},
};
