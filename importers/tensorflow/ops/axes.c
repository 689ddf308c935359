/* Axes that are known only while the program runs, though their count is known before. */
#include "importers/tensorflow/flow.h"
#include "importers/tensorflow/ops/ops.h"

sheaf_node *sheaf_tf_computed_axes(tf_call *call, sheaf_node *given, size_t rank) {
    sheaf_node *count = int64(call, (int64_t)rank), *all = SHAPE(call, given);
    sheaf_node *fits = FORMULA(
        call, "axes, rank: logical_and(less(axes, rank), less_equal(-rank, axes))", all, count);
    all = APPLY(call, "remainder", sheaf_tf_require(call, all, fits, "an axis is out of range"),
                count);
    if (sheaf_tf_count(all) == 1)
        return all;
    sheaf_node *are_distinct = FORMULA(
        call, "axes: equal(sum(cast(equal(expand_dims(axes, 1), axes), int32)), size(axes))", all);
    return sheaf_tf_require(call, all, are_distinct, "an axis is given twice");
}

sheaf_node *sheaf_tf_order_ending_in(tf_call *call, sheaf_node *axes, size_t rank) {
    return FORMULA(call,
                   "all, axes: cast(argsort(any(equal(expand_dims(all, 1), axes), 1)), int64)",
                   sheaf_tf_range(call, int64(call, (int64_t)rank)), axes);
}

/* Each element of the result is gathered from its place among the flat elements. */
sheaf_node *sheaf_tf_permute(tf_call *call, sheaf_node *tensor, sheaf_node *order) {
    size_t rank = rank_of(tensor);
    sheaf_node *sizes = sheaf_tf_sizes(call, tensor, 0, rank), *places = int64(call, 0);
    sheaf_node *all = sheaf_tf_range(call, int64(call, (int64_t)rank));
    for (size_t axis = 0; axis < rank; axis++) {
        sheaf_node *source = APPLY(call, "gather", order, number(call, (int64_t)axis));
        places = FORMULA(call,
                         "places, steps, sizes, all, source: expand_dims(places, -1) + "
                         "steps * prod(where(greater(all, source), sizes, 1))",
                         places, sheaf_tf_range(call, APPLY(call, "gather", sizes, source)), sizes,
                         all, source);
    }
    return APPLY(call, "gather", sheaf_tf_merge_axes(call, tensor, 0, rank), places);
}

/* The axes from `first` on, among which a computed one has yet to choose. */
typedef struct axes {
    tf_call *call;
    size_t input, first, rank;
    sheaf_node *chosen;
} axes;

static tf_values choose_axis(tf_importer *importer, axes left);

static tf_values take_axis(tf_importer *importer, const void *state, bool taken) {
    axes left = *(const axes *)state;
    if (!taken) {
        left.first++;
        return choose_axis(importer, left);
    }
    tf_call *call = left.call;
    call->in[left.input] = sheaf_build_settled(call->builder, int64(call, (int64_t)left.first));
    return sheaf_tf_fields(call->builder, SHEAF_TUPLE(call->builder, call->op->lower(call)));
}

static tf_values choose_axis(tf_importer *importer, axes left) {
    sheaf_node *is_first =
        APPLY(left.call, "equal", left.chosen, number(left.call, (int64_t)left.first));
    if (left.first + 1 == left.rank)
        return take_axis(importer, &left, true);
    return sheaf_tf_branch(importer, is_first, take_axis, &left);
}

bool sheaf_tf_try_each_axis(tf_call *call, size_t index, size_t rank) {
    sheaf_node *given = call->in[index];
    if (sheaf_tf_count(given) != 1 || sheaf_tf_integer_at(given, 0).is_known || !rank)
        return false;
    sheaf_node *axis =
        APPLY(call, "gather", sheaf_tf_computed_axes(call, given, rank), number(call, 0));
    sheaf_tf_return(call, choose_axis(call->importer, (axes){call, index, 0, rank, axis}));
    return true;
}
