/* Ops that read or write at indices. */
#include "importers/tensorflow/ops/ops.h"

static sheaf_node *lower_gather(sheaf_lowering *call) {
    if (call->count > 2 && !sheaf_tf_integer(call, "batch_dims", 0) &&
        sheaf_tf_try_each_axis(call, 2, rank_of(call->in[0])))
        return NULL;
    int64_t axis = call->count > 2 ? sheaf_lower_constant(call, call->in[2], "axis") : 0;
    return sheaf_lower_gather(call, call->in[0], call->in[1], axis,
                              sheaf_tf_integer(call, "batch_dims", 0));
}

static sheaf_node *lower_gather_vectors(sheaf_lowering *call) {
    sheaf_node *rows = call->in[0],
               *indices = sheaf_lower_flatten_indices(call, &rows, call->in[1]);
    return APPLY(call, "gather", rows, indices);
}

enum scatter {
    ADD,
    SUBTRACT,
    UPDATE
};

static sheaf_node *scatter_vectors(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *indices,
                                   sheaf_node *updates) {
    sheaf_node *rows = tensor;
    indices = sheaf_lower_flatten_indices(call, &rows, indices);
    if (variant_of(call) == SUBTRACT)
        updates = APPLY(call, "negative", updates);
    rows = variant_of(call) == UPDATE ? sheaf_lower_overwrite(call, rows, indices, updates)
                                      : APPLY(call, "scatter_add", rows, indices, updates);
    return APPLY(call, "reshape_like", rows, tensor);
}

static sheaf_node *lower_scatter(sheaf_lowering *call) {
    return scatter_vectors(call, call->in[0], call->in[1], call->in[2]);
}

static sheaf_node *lower_scatter_on_zeros(sheaf_lowering *call) {
    sheaf_node *zeros = sheaf_lower_broadcast(call, scalar_like(call, 0, call->in[1]), call->in[2]);
    return scatter_vectors(call, zeros, call->in[0], call->in[1]);
}

/* Rows with a negative id go to one more segment, which is then dropped. */
static sheaf_node *lower_segment_sum(sheaf_lowering *call) {
    sheaf_node *data = call->in[0], *ids = cast(call, call->in[1], SHEAF_INT64);
    sheaf_node *count = cast(call, call->in[2], SHEAF_INT64), *one = int64(call, 1);
    sheaf_node *shape = SHAPE(call, APPLY(call, "add", count, one),
                              sheaf_lower_sizes(call, data, rank_of(ids), rank_of(data)));
    sheaf_node *sums =
        FORMULA(call, "zeros, ids, x: scatter_add(zeros, maximum(ids + 1, 0), x)",
                sheaf_lower_broadcast(call, scalar_like(call, 0, data), shape), ids, data);
    return sheaf_lower_slice_axis(call, sums, 0, one, count);
}

/* One more than the largest index, if that is known: of a literal, or of a remainder by one. */
static int64_t bound_of(sheaf_node *indices, bool *is_reached) {
    indices = sheaf_node_origin(indices);
    *is_reached = is_literal(indices);
    if (is_op(indices, "remainder") && sheaf_static_count(indices->operands[1]) == 1) {
        int64_t divisor = sheaf_static_integer_at(indices->operands[1], 0).number;
        return divisor > 0 ? divisor : INT64_MAX;
    }
    int64_t largest = -1;
    for (size_t i = 0; *is_reached && i < (size_t)sheaf_static_count(indices); i++)
        if (largest < sheaf_static_integer_at(indices, i).number)
            largest = sheaf_static_integer_at(indices, i).number;
    return *is_reached && largest < INT64_MAX ? largest + 1 : INT64_MAX;
}

/* Gradients stitch computed axes, modulo the rank, into a shape, whose length must stay known. */
static sheaf_node *count_stitched(sheaf_lowering *call, size_t parts, sheaf_node *indices) {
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
static sheaf_node *lower_stitch(sheaf_lowering *call) {
    size_t parts = call->count / 2;
    for (size_t i = 0; i < parts; i++)
        if (!is_in(call->in[i], SHEAF_INTEGERS) || call->count % 2)
            return SHEAF_REFUSE(call->builder, "expected indices, and then data for each of them");
    sheaf_node **rows = sheaf_builder_allocate(call->builder, parts + 1, sizeof *rows);
    if (!rows)
        return NULL;
    for (size_t i = 0; i < parts; i++) {
        sheaf_lower_expect_rank(call, call->in[parts + i], rank_of(call->in[i]), SHEAF_MAX_RANK);
        rows[i] = sheaf_lower_merge_axes(call, call->in[parts + i], 0, rank_of(call->in[i]));
    }
    rows[parts] = number(call, 0);
    sheaf_node *indices = sheaf_lower_shape(call, parts, call->in);
    sheaf_node *slots =
        sheaf_lower_broadcast(call, int64(call, 0), count_stitched(call, parts, indices));
    return APPLY(
        call, "gather", sheaf_lower_apply(call, "concatenate", parts + 1, rows),
        APPLY(call, "maximum", sheaf_lower_last_positions(call, indices, slots), number(call, 0)));
}

static sheaf_node *lower_where(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *columns[SHEAF_MAX_RANK + 1];
    size_t rank = rank_of(x);
    sheaf_lower_expect_rank(call, x, 1, SHEAF_MAX_RANK);
    sheaf_node *mask = APPLY(call, "not_equal", x, scalar_like(call, 0, x));
    sheaf_node *places = sheaf_lower_nonzero(call, sheaf_lower_merge_axes(call, mask, 0, rank));
    for (size_t axis = rank; axis-- > 0;) {
        sheaf_node *size = sheaf_lower_size(call, x, axis);
        columns[axis] = APPLY(call, "remainder", places, size);
        places = APPLY(call, "floor_divide", places, size);
    }
    columns[rank] = number(call, 1);
    return sheaf_lower_apply(call, "stack", rank + 1, columns);
}

/* Equal elements form groups once they are sorted, and a group is numbered by its first position.
 */
static sheaf_node *lower_unique(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    sheaf_lower_expect_rank(call, x, 1, 1);
    sheaf_node *starts = FORMULA(call,
                                 "x, places: let sorted = sort(x) in logical_or(equal(places, 0), "
                                 "not_equal(sorted, slice_like(pad(sorted, [1, 0]), [0], x)))",
                                 x, sheaf_lower_iota(call, x));
    sheaf_node *both =
        FORMULA(call,
                "x, starts, places: let order = argsort(x), firsts = gather(order, places), "
                "numbers = gather(argsort(argsort(firsts)), cumsum(cast(starts, int32)) - 1) "
                "in <gather(x, sort(firsts)), sort_by(numbers, order)>",
                x, starts, sheaf_lower_nonzero(call, starts));
    return RETURN(call, sheaf_build_item(call->builder, both, 0),
                  cast(call, sheaf_build_item(call->builder, both, 1),
                       sheaf_tf_dtype(call, "out_idx", SHEAF_INT32)));
}

/* Counts each row of a matrix apart if the variant says so. Values from `size` on are dropped, and
 * without weights each counts as 1. */
static sheaf_node *lower_bincount(sheaf_lowering *call) {
    sheaf_node *x = cast(call, call->in[0], SHEAF_INT64), *weights = call->in[2];
    sheaf_lower_expect_rank(call, x, 0, variant_of(call) ? 2 : SHEAF_MAX_RANK);
    sheaf_lower_expect_rank(call, call->in[1], 0, 0);
    bool has_rows = variant_of(call) && rank_of(x) == 2;
    sheaf_node *size = cast(call, call->in[1], SHEAF_INT64), *one = int64(call, 1);
    sheaf_node *rows = has_rows ? sheaf_lower_size(call, x, 0) : one;
    sheaf_node *width = APPLY(call, "add", size, one), *slots = APPLY(call, "minimum", x, size);
    slots = sheaf_lower_require(call, slots, APPLY(call, "greater_equal", slots, number(call, 0)),
                                "a value or the size is negative");
    if (has_rows)
        slots = FORMULA(call, "slots, rows, width: slots + expand_dims(rows * width, 1)", slots,
                        sheaf_lower_range(call, rows), width);
    bool is_binary = sheaf_tf_flag(call, "binary_output", false);
    sheaf_node *unit = scalar_like(call, 1, weights);
    sheaf_node *terms = APPLY(call, "broadcast_like", unit, slots);
    if (!is_binary && sheaf_static_count(weights))
        terms = FORMULA(call,
                        "ones, w: cond(equal(size(w), 0), ( -> ones), ( -> reshape_like(w, ones)))",
                        terms, weights);
    sheaf_node *zeros = sheaf_lower_broadcast(call, scalar_like(call, 0, weights),
                                              APPLY(call, "multiply", rows, width));
    sheaf_node *sums = APPLY(call, "scatter_add", zeros, slots, terms);
    if (is_binary)
        sums = APPLY(call, "minimum", sums, unit);
    if (has_rows)
        sums = sheaf_lower_reshape(call, sums, SHAPE(call, rows, width));
    return sheaf_lower_slice_axis(call, sums, has_rows, int64(call, 0), size);
}

static sheaf_node *lower_sparse_to_dense(sheaf_lowering *call) {
    sheaf_node *indices = call->in[0];
    if (!sheaf_lower_expect_rank(call, indices, 0, 2))
        return NULL;
    indices = sheaf_lower_extend_rank(call, indices, 2 - rank_of(indices));
    sheaf_node *all = sheaf_lower_broadcast(call, call->in[3], call->in[1]);
    return scatter_vectors(
        call, all, indices,
        sheaf_lower_broadcast(call, call->in[2], sheaf_lower_sizes(call, indices, 0, 1)));
}

static bool is_partition(const Sheaf__AttrList *kinds, size_t index, const char *name) {
    return sheaf_string_is((sheaf_string){(const char *)kinds->s[index].data, kinds->s[index].len},
                           name);
}

/* Where each row of a ragged tensor starts, and then where the last one ends. */
static sheaf_node *row_splits(sheaf_lowering *call) {
    const Sheaf__AttrList *kinds = sheaf_tf_list(call, "row_partition_types");
    bool is_flat = rank_of(call->in[1]) == 1 && kinds->n_s == call->count - 3;
    sheaf_node *last = cast(call, call->in[call->count - 1], SHEAF_INT64);
    sheaf_lower_expect_rank(call, last, 1, 1);
    if (is_flat && kinds->n_s == 1 && is_partition(kinds, 0, "ROW_SPLITS"))
        return last;
    if (!is_flat || kinds->n_s != 2 || !is_partition(kinds, 0, "FIRST_DIM_SIZE") ||
        !is_partition(kinds, 1, "VALUE_ROWIDS"))
        return SHEAF_UNSUPPORTED(call->builder, "%s of more than two axes", call->op_name);
    return FORMULA(call,
                   "zeros, rows: pad(cumsum(scatter_add(zeros, rows, ones_like(rows))), [1, 0])",
                   sheaf_lower_broadcast(call, int64(call, 0), SHAPE(call, call->in[3])), last);
}

/* The default stands after the values, and is gathered for all that a row lacks. */
static sheaf_node *lower_ragged_to_dense(sheaf_lowering *call) {
    sheaf_node *splits = row_splits(call), *given = cast(call, call->in[0], SHEAF_INT64);
    sheaf_node *own = FORMULA(call,
                              "s: stack(cast(size(s), int64) - 1, "
                              "max(slice_like(pad(s, [0, 1]), [1], s) - s), 0)",
                              splits);
    sheaf_node *shape = APPLY(call, "where", APPLY(call, "less", given, number(call, 0)),
                              APPLY(call, "maximum", own, number(call, 0)), given);
    sheaf_node *places[2];
    for (int64_t axis = 0; axis < 2; axis++)
        places[axis] = sheaf_lower_range(call, APPLY(call, "gather", shape, number(call, axis)));
    return FORMULA(call,
                   "x, other, s, rows, columns: let last = cast(size(s), int64) - 1, "
                   "i = expand_dims(rows, 1), at = gather(s, minimum(i, last)) + columns "
                   "in gather(concatenate(x, reshape(other, 1), 0), "
                   "where(less(at, gather(s, minimum(i + 1, last))), at, cast(size(x), int64)))",
                   call->in[1], call->in[2], splits, places[0], places[1]);
}

/* On a CPU, the default is an error too. */
#define BAD_INDICES .attributes = "bad_indices_policy=|DEFAULT|ERROR"

const tf_op sheaf_tf_indexing_ops[] = {
    {"Bincount", "iin", lower_bincount, .variant = false},
    {"DenseBincount", "iin", lower_bincount, .attributes = "binary_output", .variant = true},
    {"DynamicStitch", "ttt*", .lower = lower_stitch},
    {"Gather", "ti", .lower = lower_gather},
    {"GatherNd", "ti", lower_gather_vectors, BAD_INDICES},
    {"GatherV2", "tii", lower_gather, .attributes = "batch_dims"},
    {"RaggedTensorToTensor", "ittii*", lower_ragged_to_dense,
     .attributes = "num_row_partition_tensors row_partition_types"},
    {"ScatterNd", "ini", lower_scatter_on_zeros, BAD_INDICES, .variant = ADD},
    {"SparseToDense", "iitt", lower_sparse_to_dense, .variant = UPDATE},
    {"TensorScatterAdd", "nin", lower_scatter, BAD_INDICES, .variant = ADD},
    {"TensorScatterSub", "nin", lower_scatter, BAD_INDICES, .variant = SUBTRACT},
    {"TensorScatterUpdate", "tit", lower_scatter, BAD_INDICES, .variant = UPDATE},
    {"Unique", "t", lower_unique, .outputs = "y idx"},
    {"UnsortedSegmentSum", "nii", .lower = lower_segment_sum},
    {"Where", "t", .lower = lower_where},
    {0},
};
