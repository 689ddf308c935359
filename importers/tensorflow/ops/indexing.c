/* Ops that read or write at indices. */
#include "importers/tensorflow/ops/ops.h"

/* Indices that become part of a larger one must be checked before they do. */
static sheaf_node *within(tf_call *call, sheaf_node *indices, sheaf_node *sizes) {
    indices = cast(call, indices, SHEAF_INT64);
    sheaf_node *fits = APPLY(call, "logical_and", APPLY(call, "less", indices, sizes),
                             APPLY(call, "greater_equal", indices, number(call, 0)));
    return sheaf_tf_require(call, indices, fits, "an index is out of range");
}

/* The leading axes that both share are merged into the one that is indexed. */
sheaf_node *sheaf_tf_gather(tf_call *call, sheaf_node *tensor, sheaf_node *indices, int64_t axis,
                            int64_t batch_rank) {
    size_t along = sheaf_tf_axis(call, axis, rank_of(tensor));
    if (batch_rank < 0)
        batch_rank += (int64_t)rank_of(indices);
    size_t shared = (size_t)batch_rank;
    if (shared > along || shared > rank_of(indices))
        return SHEAF_REFUSE(call->builder, "batch_dims is out of range");
    if (!shared)
        return APPLY(call, "gather", tensor, indices, number(call, (int64_t)along));
    size_t own = rank_of(indices) - shared;
    sheaf_node *size = sheaf_tf_size(call, tensor, along);
    sheaf_node *batches =
        sheaf_tf_positions(call, sheaf_tf_like(call, sheaf_tf_sizes(call, tensor, 0, shared)));
    sheaf_node *starts = sheaf_tf_extend_rank(call, APPLY(call, "multiply", batches, size), own);
    sheaf_node *rows = sheaf_tf_merge_axes(call, sheaf_tf_move_axes(call, tensor, along, 1, shared),
                                           0, shared + 1);
    sheaf_node *gathered =
        APPLY(call, "gather", rows, APPLY(call, "add", starts, within(call, indices, size)));
    return sheaf_tf_move_axes(call, gathered, shared, own, along);
}

static sheaf_node *lower_gather(tf_call *call) {
    if (call->count > 2 && !sheaf_tf_integer(call, "batch_dims", 0) &&
        sheaf_tf_try_each_axis(call, 2, rank_of(call->in[0])))
        return NULL;
    int64_t axis = call->count > 2 ? sheaf_tf_constant(call, call->in[2], "axis") : 0;
    return sheaf_tf_gather(call, call->in[0], call->in[1], axis,
                           sheaf_tf_integer(call, "batch_dims", 0));
}

/* Turns `*tensor` into rows, and gives the row that each vector of `indices` stands for. */
static sheaf_node *flatten_indices(tf_call *call, sheaf_node **tensor, sheaf_node *indices) {
    sheaf_tf_expect_rank(call, indices, 1, SHEAF_MAX_RANK);
    int64_t depth = size_of(indices, rank_of(indices) - 1);
    if (depth == SHEAF_ANY_SIZE)
        return TF_UNSUPPORTED(call->builder, "a tensor whose rank is computed");
    if (!sheaf_tf_expect_rank(call, *tensor, (size_t)depth, SHEAF_MAX_RANK))
        return NULL;
    indices = within(call, indices, sheaf_tf_sizes(call, *tensor, 0, (size_t)depth));
    sheaf_node *last = number(call, -1);
    sheaf_node *rows = APPLY(call, "multiply", APPLY(call, "sum", indices, last), number(call, 0));
    for (int64_t axis = 0; axis < depth; axis++)
        rows = APPLY(call, "add",
                     APPLY(call, "multiply", rows, sheaf_tf_size(call, *tensor, (size_t)axis)),
                     APPLY(call, "gather", indices, number(call, axis), last));
    *tensor = sheaf_tf_merge_axes(call, *tensor, 0, (size_t)depth);
    return rows;
}

static sheaf_node *lower_gather_vectors(tf_call *call) {
    sheaf_node *rows = call->in[0], *indices = flatten_indices(call, &rows, call->in[1]);
    return APPLY(call, "gather", rows, indices);
}

/* For each of the `slots`, zeros that say how many there are, the last position of its number in
 * the vector `indices`; or else -1. */
static sheaf_node *last_positions(tf_call *call, sheaf_node *indices, sheaf_node *slots) {
    sheaf_node *ones = APPLY(call, "broadcast_like", int64(call, 1), indices);
    sheaf_node *counts = APPLY(call, "scatter_add", slots, indices, ones);
    sheaf_node *order = SHAPE(call, int64(call, -1), APPLY(call, "argsort", indices));
    sheaf_node *ends =
        APPLY(call, "multiply", APPLY(call, "cumsum", counts), APPLY(call, "sign", counts));
    return APPLY(call, "gather", order, ends);
}

sheaf_node *sheaf_tf_overwrite(tf_call *call, sheaf_node *tensor, sheaf_node *indices,
                               sheaf_node *updates) {
    sheaf_node *count = sheaf_tf_size(call, tensor, 0), *own = sheaf_tf_range(call, count);
    updates = APPLY(call, "broadcast_like", updates, APPLY(call, "gather", tensor, indices));
    updates = sheaf_tf_merge_axes(call, updates, 0, rank_of(indices));
    sheaf_node *last = last_positions(call, SHAPE(call, indices), APPLY(call, "zeros_like", own));
    return FORMULA(call,
                   "x, updates, last, own, count: "
                   "gather(concatenate(x, updates, 0), where(less(last, 0), own, count + last))",
                   tensor, updates, last, own, count);
}

enum scatter {
    ADD,
    SUBTRACT,
    UPDATE
};

static sheaf_node *scatter_vectors(tf_call *call, sheaf_node *tensor, sheaf_node *indices,
                                   sheaf_node *updates) {
    sheaf_node *rows = tensor;
    indices = flatten_indices(call, &rows, indices);
    if (call->op->variant == SUBTRACT)
        updates = APPLY(call, "negative", updates);
    rows = call->op->variant == UPDATE ? sheaf_tf_overwrite(call, rows, indices, updates)
                                       : APPLY(call, "scatter_add", rows, indices, updates);
    return APPLY(call, "reshape_like", rows, tensor);
}

static sheaf_node *lower_scatter(tf_call *call) {
    return scatter_vectors(call, call->in[0], call->in[1], call->in[2]);
}

static sheaf_node *lower_scatter_on_zeros(tf_call *call) {
    sheaf_node *zeros = sheaf_tf_broadcast(call, scalar_like(call, 0, call->in[1]), call->in[2]);
    return scatter_vectors(call, zeros, call->in[0], call->in[1]);
}

/* Rows with a negative id go to one more segment, which is then dropped. */
static sheaf_node *lower_segment_sum(tf_call *call) {
    sheaf_node *data = call->in[0], *ids = cast(call, call->in[1], SHEAF_INT64);
    sheaf_node *count = cast(call, call->in[2], SHEAF_INT64), *one = int64(call, 1);
    sheaf_node *shape = SHAPE(call, APPLY(call, "add", count, one),
                              sheaf_tf_sizes(call, data, rank_of(ids), rank_of(data)));
    sheaf_node *sums =
        FORMULA(call, "zeros, ids, x: scatter_add(zeros, maximum(ids + 1, 0), x)",
                sheaf_tf_broadcast(call, scalar_like(call, 0, data), shape), ids, data);
    return sheaf_tf_window(call, sums, 0, one, count);
}

/* One more than the largest index, if that is known: of a literal, or of a remainder by one. */
static int64_t bound_of(sheaf_node *indices, bool *is_reached) {
    indices = sheaf_node_origin(indices);
    *is_reached = is_literal(indices);
    if (is_op(indices, "remainder") && sheaf_tf_count(indices->operands[1]) == 1) {
        int64_t divisor = sheaf_tf_integer_at(indices->operands[1], 0).number;
        return divisor > 0 ? divisor : INT64_MAX;
    }
    int64_t largest = -1;
    for (size_t i = 0; *is_reached && i < (size_t)sheaf_tf_count(indices); i++)
        if (largest < sheaf_tf_integer_at(indices, i).number)
            largest = sheaf_tf_integer_at(indices, i).number;
    return *is_reached && largest < INT64_MAX ? largest + 1 : INT64_MAX;
}

/* Gradients stitch computed axes, modulo the rank, into a shape, whose length must stay known. */
static sheaf_node *count_stitched(tf_call *call, size_t parts, sheaf_node *indices) {
    int64_t least = 0, most = 0;
    for (size_t i = 0; i < parts; i++) {
        bool is_reached;
        int64_t bound = bound_of(call->in[i], &is_reached);
        least = is_reached && bound > least ? bound : least;
        most = bound > most ? bound : most;
    }
    if (least == most)
        return int64(call, most);
    return FORMULA(call, "indices: max(pad(indices + 1, 1))", indices);
}

/* A row that no index names is left open by TensorFlow, and here is the first of the data. */
static sheaf_node *lower_stitch(tf_call *call) {
    size_t parts = call->count / 2;
    for (size_t i = 0; i < parts; i++)
        if (!is_in(call->in[i], SHEAF_INTEGERS) || call->count % 2)
            return SHEAF_REFUSE(call->builder, "expected indices, and then data for each of them");
    sheaf_node **rows = sheaf_builder_allocate(call->builder, parts + 1, sizeof *rows);
    if (!rows)
        return NULL;
    for (size_t i = 0; i < parts; i++) {
        sheaf_tf_expect_rank(call, call->in[parts + i], rank_of(call->in[i]), SHEAF_MAX_RANK);
        rows[i] = sheaf_tf_merge_axes(call, call->in[parts + i], 0, rank_of(call->in[i]));
    }
    rows[parts] = number(call, 0);
    sheaf_node *indices = sheaf_tf_join(call, parts, call->in);
    sheaf_node *slots =
        sheaf_tf_broadcast(call, int64(call, 0), count_stitched(call, parts, indices));
    return APPLY(call, "gather", sheaf_tf_apply(call, "concatenate", parts + 1, rows),
                 APPLY(call, "maximum", last_positions(call, indices, slots), number(call, 0)));
}

static sheaf_node *lower_where(tf_call *call) {
    sheaf_node *x = call->in[0], *columns[SHEAF_MAX_RANK + 1];
    size_t rank = rank_of(x);
    sheaf_tf_expect_rank(call, x, 1, SHEAF_MAX_RANK);
    sheaf_node *mask = APPLY(call, "not_equal", x, scalar_like(call, 0, x));
    sheaf_node *places = sheaf_tf_compact(call, sheaf_tf_merge_axes(call, mask, 0, rank));
    for (size_t axis = rank; axis-- > 0;) {
        sheaf_node *size = sheaf_tf_size(call, x, axis);
        columns[axis] = APPLY(call, "remainder", places, size);
        places = APPLY(call, "floor_divide", places, size);
    }
    columns[rank] = number(call, 1);
    return sheaf_tf_apply(call, "stack", rank + 1, columns);
}

/* Equal elements form groups once they are sorted, and a group is numbered by its first position.
 */
static sheaf_node *lower_unique(tf_call *call) {
    sheaf_node *x = call->in[0];
    sheaf_tf_expect_rank(call, x, 1, 1);
    sheaf_node *starts = FORMULA(call,
                                 "x, places: let sorted = sort(x) in logical_or(equal(places, 0), "
                                 "not_equal(sorted, slice_like(pad(sorted, [1, 0]), [0], x)))",
                                 x, sheaf_tf_positions(call, x));
    sheaf_node *both =
        FORMULA(call,
                "x, starts, places: let order = argsort(x), firsts = gather(order, places), "
                "numbers = gather(argsort(argsort(firsts)), cumsum(cast(starts, int32)) - 1) "
                "in <gather(x, sort(firsts)), sort_by(numbers, order)>",
                x, starts, sheaf_tf_compact(call, starts));
    return RETURN(call, sheaf_build_item(call->builder, both, 0),
                  cast(call, sheaf_build_item(call->builder, both, 1),
                       sheaf_tf_dtype(call, "out_idx", SHEAF_INT32)));
}

const tf_op sheaf_tf_indexing_ops[] = {
    {"DynamicStitch", "ttt*", .lower = lower_stitch},
    {"Gather", "ti", .lower = lower_gather},
    {"GatherNd", "ti", .lower = lower_gather_vectors},
    {"GatherV2", "tii", lower_gather, .attributes = "batch_dims"},
    {"ScatterNd", "ini", lower_scatter_on_zeros, .variant = ADD},
    {"TensorScatterAdd", "nin", lower_scatter, .variant = ADD},
    {"TensorScatterSub", "nin", lower_scatter, .variant = SUBTRACT},
    {"TensorScatterUpdate", "tit", lower_scatter, .variant = UPDATE},
    {"Unique", "t", lower_unique, .outputs = "y idx"},
    {"UnsortedSegmentSum", "nii", .lower = lower_segment_sum},
    {"Where", "t", .lower = lower_where},
    {0},
};
