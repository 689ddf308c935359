/* Slices, and the masks of strided slices. */
#include "importers/tensorflow/ops/ops.h"

static sheaf_node *lower_slice(sheaf_lowering *call) {
    return sheaf_lower_slice(call, call->in[0], call->in[1], call->in[2]);
}

static bool is_masked(sheaf_lowering *call, const char *mask, size_t entry) {
    return (uint64_t)sheaf_tf_integer(call, mask, 0) >> entry & 1;
}

static sheaf_node *entry_of(sheaf_lowering *call, size_t input, size_t entry) {
    return cast(call, APPLY(call, "gather", call->in[input], number(call, (int64_t)entry)),
                SHEAF_INT64);
}

/* The count of axes that the entries from `first` on stand for. */
static size_t count_axes(sheaf_lowering *call, size_t first, size_t count) {
    size_t axes = 0;
    for (size_t entry = first; entry < count; entry++)
        axes += !is_masked(call, "new_axis_mask", entry);
    return axes;
}

/* Inputs 1 to 3 are the begins, the ends and the strides. */
static sheaf_node *take_strided(sheaf_lowering *call, sheaf_node *x) {
    size_t source = 1; /* the three are equally long, but perhaps only one's type says how long */
    while (source < 3 && sheaf_static_count(call->in[source]) == SHEAF_ANY_SIZE)
        source++;
    size_t count = sheaf_lower_length(call, call->in[source]), axis = 0;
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
            sheaf_node *size = sheaf_lower_size(call, x, axis);
            x = APPLY(call, "gather", x,
                      sheaf_lower_wrap_index(call, entry_of(call, 1, entry), size), place);
        } else {
            sheaf_slice_range wanted = {
                is_masked(call, "begin_mask", entry) ? NULL : entry_of(call, 1, entry),
                is_masked(call, "end_mask", entry) ? NULL : entry_of(call, 2, entry),
                entry_of(call, 3, entry)};
            x = sheaf_lower_strided_slice(call, x, axis++, wanted);
        }
    }
    return x;
}

static sheaf_node *lower_strided(sheaf_lowering *call) {
    return take_strided(call, call->in[0]);
}

/* Slicing the positions of the whole says where each element of the gradient belongs. */
static sheaf_node *lower_strided_gradient(sheaf_lowering *call) {
    sheaf_node *zeros = sheaf_lower_broadcast(call, scalar_like(call, 0, call->in[4]), call->in[0]);
    sheaf_node *places = take_strided(call, sheaf_lower_iota(call, zeros));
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
