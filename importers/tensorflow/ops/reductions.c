/* Reductions, running sums and orders. */
#include <math.h>

#include "importers/tensorflow/ops/ops.h"

enum reduction {
    PLAIN,
    MEAN,
    MAX,
    MIN
};

static sheaf_node *identity_of(sheaf_lowering *call, sheaf_dtype dtype) {
    bool lowest = variant_of(call) == MAX;
    if (!sheaf_dtype_in(dtype, SHEAF_INTEGERS))
        return sheaf_build_scalar(call->builder, dtype, lowest ? -INFINITY : INFINITY);
    bool is_signed = sheaf_dtype_in(dtype, SHEAF_SIGNED);
    uint64_t most = UINT64_MAX >> (64 - 8 * sheaf_dtypes[dtype].size + is_signed);
    return cast(call, int64(call, (int64_t)(lowest ? ~most : most)), dtype);
}

/* Sheaf refuses the maximum or minimum of no elements, so an axis that may be empty is padded with
 * the identity.
 */
static sheaf_node *never_empty(sheaf_lowering *call, sheaf_node *x, sheaf_node *axes) {
    int64_t widths[SHEAF_MAX_RANK][2] = {0}, rank = (int64_t)rank_of(x);
    bool pads = false;
    for (size_t i = 0; i < (size_t)sheaf_static_count(axes); i++) {
        size_t axis = sheaf_lower_axis(call, sheaf_static_integer_at(axes, i).number, rank_of(x));
        pads |= widths[axis][1] = size_of(x, axis) <= 0;
    }
    if (!pads)
        return x;
    sheaf_node *pairs = APPLY(call, "reshape", sheaf_build_sizes(call->builder, 2 * rank, *widths),
                              sheaf_build_sizes(call->builder, 2, (int64_t[]){rank, 2}));
    sheaf_node *inside =
        APPLY(call, "broadcast_like", sheaf_build_scalar(call->builder, SHEAF_BOOL, 1), x);
    return APPLY(call, "where", APPLY(call, "pad", inside, pairs), APPLY(call, "pad", x, pairs),
                 identity_of(call, dtype_of(x)));
}

static sheaf_node *reduce(sheaf_lowering *call, sheaf_node *x, sheaf_node *axes) {
    if (variant_of(call) == MAX || variant_of(call) == MIN)
        x = never_empty(call, x, axes);
    if (variant_of(call) != MEAN || !is_in(x, SHEAF_INTEGERS))
        return APPLY(call, tf_call_of(call)->op->text, x, axes);
    sheaf_node *total = APPLY(call, "sum", cast(call, x, SHEAF_INT64), axes);
    sheaf_node *count = cast(call, APPLY(call, "size", x, axes), SHEAF_INT64);
    return cast(call, FORMULA(call, "x, n: sign(x) * floor_divide(abs(x), n)", total, count),
                dtype_of(x));
}

/* The shape of `x` with 1 at each of the axes, which are computed. */
static sheaf_node *reduced_shape(sheaf_lowering *call, sheaf_node *x, sheaf_node *axes) {
    sheaf_node *sizes = sheaf_lower_sizes(call, x, 0, rank_of(x));
    return FORMULA(
        call,
        "sizes, axes: let places = where(less(axes, 0), axes + cast(size(sizes), int64), axes),"
        "hits = scatter_add(zeros_like(sizes), places, ones_like(places)) "
        "in where(greater(hits, 0), 1, sizes)",
        sizes, cast(call, axes, SHEAF_INT64));
}

/* Gradients sum over axes that are known only while running, and then reshape. */
static sheaf_node *sum_over_computed(sheaf_lowering *call, bool keeps_axes) {
    sheaf_node *x = call->in[0], *shape = tf_call_of(call)->values[1].shrinks_to;
    if (!shape || tf_call_of(call)->values[1].broadcast_rank != rank_of(x))
        shape = reduced_shape(call, x, call->in[1]);
    sheaf_node *total = APPLY(call, "sum_like", x, sheaf_lower_like(call, shape));
    if (rank_of(total) < rank_of(x))
        total = APPLY(call, "expand_dims", total,
                      sheaf_lower_axes(call, 0, rank_of(x) - rank_of(total), SIZE_MAX));
    return sheaf_tf_return_one(call, (tf_value){total, .has_dynamic_rank = !keeps_axes});
}

/* The count of axes is known, but not which they are, so they are moved to the end first. */
static sheaf_node *reduce_computed(sheaf_lowering *call, bool keeps_axes) {
    sheaf_node *x = call->in[0];
    size_t rank = rank_of(x), count = sheaf_lower_length(call, call->in[1]);
    if (!sheaf_lower_expect_rank(call, x, count, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *axes = sheaf_lower_computed_axes(call, call->in[1], rank);
    sheaf_node *moved = sheaf_lower_permute(call, x, sheaf_lower_order_ending_in(call, axes, rank));
    sheaf_node *reduced = reduce(call, moved, sheaf_lower_axes(call, rank - count, rank, SIZE_MAX));
    return keeps_axes ? sheaf_lower_reshape(call, reduced, reduced_shape(call, x, axes)) : reduced;
}

static sheaf_node *lower_reduction(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *axes = call->in[1];
    bool keeps_axes = sheaf_tf_flag(call, "keep_dims", false);
    if (!sheaf_static_count(axes))
        return x;
    if (sheaf_tf_try_each_axis(call, 1, rank_of(x)))
        return NULL;
    if (sheaf_static_count(axes) == SHEAF_ANY_SIZE && !strcmp(tf_call_of(call)->op->text, "sum"))
        return sum_over_computed(call, keeps_axes);
    if (!is_literal(axes))
        return reduce_computed(call, keeps_axes);
    sheaf_node *reduced = reduce(call, x, axes);
    return keeps_axes ? APPLY(call, "expand_dims", reduced, axes) : reduced;
}

/* `shape`, with ones in front to give it this rank. */
static sheaf_node *aligned(sheaf_lowering *call, sheaf_node *shape, size_t rank) {
    sheaf_node *missing = number(call, (int64_t)(rank - sheaf_lower_length(call, shape)));
    return SHAPE(call, APPLY(call, "broadcast_to", int64(call, 1), missing), shape);
}

static size_t broadcast_rank(sheaf_lowering *call) {
    size_t a = sheaf_lower_length(call, call->in[0]), b = sheaf_lower_length(call, call->in[1]);
    return a > b ? a : b;
}

static sheaf_node *lower_broadcast_shape(sheaf_lowering *call) {
    size_t rank = broadcast_rank(call);
    sheaf_node *a = aligned(call, call->in[0], rank), *b = aligned(call, call->in[1], rank);
    sheaf_node *a_gives = APPLY(call, "equal", a, number(call, 1));
    sheaf_node *both = APPLY(call, "where", a_gives, b, a);
    sheaf_node *b_fits = APPLY(call, "logical_or", APPLY(call, "equal", b, number(call, 1)),
                               APPLY(call, "equal", b, both));
    return cast(call, sheaf_lower_require(call, both, b_fits, "the shapes do not broadcast"),
                dtype_of(call->in[0]));
}

/* For each shape, the axes where it has size 1; or none at all, if the two are the same. */
static sheaf_node *lower_broadcast_axes(sheaf_lowering *call) {
    size_t rank = broadcast_rank(call);
    sheaf_node *shapes[] = {aligned(call, call->in[0], rank), aligned(call, call->in[1], rank)};
    sheaf_node *differ = APPLY(call, "any", APPLY(call, "not_equal", shapes[0], shapes[1]));
    if (sheaf_static_count(call->in[0]) != sheaf_static_count(call->in[1]))
        differ = sheaf_build_scalar(call->builder, SHEAF_BOOL, 1);
    tf_values outputs = sheaf_tf_values(call->builder, 2);
    for (size_t i = 0; i < outputs.count; i++) {
        sheaf_node *is_one = APPLY(call, "equal", shapes[i], number(call, 1));
        sheaf_node *axes = sheaf_lower_nonzero(call, APPLY(call, "logical_and", is_one, differ));
        outputs.items[i] = (tf_value){cast(call, axes, dtype_of(call->in[i])),
                                      .shrinks_to = call->in[i], .broadcast_rank = rank};
    }
    return sheaf_tf_return(call, outputs);
}

/* NaN never wins, which is the reverse of Sheaf's rule. */
static sheaf_node *lower_position(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (sheaf_tf_try_each_axis(call, 1, rank_of(x)))
        return NULL;
    if (is_in(x, SHEAF_FLOATS))
        x = APPLY(call, "where", APPLY(call, "isnan", x), identity_of(call, dtype_of(x)), x);
    sheaf_node *axis = number(call, sheaf_lower_constant(call, call->in[1], "axis"));
    return cast(call, APPLY(call, tf_call_of(call)->op->text, x, axis),
                sheaf_tf_dtype(call, "output_type", SHEAF_INT64));
}

static sheaf_node *lower_running_sum(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t rank = rank_of(x);
    size_t index = sheaf_lower_axis(call, sheaf_lower_constant(call, call->in[1], "axis"), rank);
    sheaf_node *axis = number(call, (int64_t)index);
    bool reverses = sheaf_tf_flag(call, "reverse", false);
    sheaf_node *sums = APPLY(call, "cumsum", reverses ? APPLY(call, "flip", x, axis) : x, axis);
    if (sheaf_tf_flag(call, "exclusive", false)) {
        int64_t starts[SHEAF_MAX_RANK];
        for (size_t i = 0; i < rank; i++)
            starts[i] = i != index;
        sheaf_node *before = sheaf_build_sizes(call->builder, 2, (int64_t[]){1, 0});
        sums = APPLY(call, "slice_like", APPLY(call, "pad", sums, before),
                     sheaf_build_sizes(call->builder, rank, starts), x);
    }
    return reverses ? APPLY(call, "flip", sums, axis) : sums;
}

static sheaf_node *lower_top(sheaf_lowering *call) {
    sheaf_node *largest = APPLY(call, "top_k", call->in[0], call->in[1]);
    sheaf_node *indices = sheaf_build_item(call->builder, largest, 1);
    return RETURN(call, sheaf_build_item(call->builder, largest, 0),
                  cast(call, indices, sheaf_tf_dtype(call, "index_type", SHEAF_INT32)));
}

#define REDUCTION(name, builtin, which)                                                            \
    { name, "ni", lower_reduction, builtin, "keep_dims", .variant = (which) }

const tf_op sheaf_tf_reduction_ops[] = {
    REDUCTION("All", "all", PLAIN),
    REDUCTION("Any", "any", PLAIN),
    {"ArgMax", "ni", lower_position, "argmax", .variant = MAX},
    {"ArgMin", "ni", lower_position, "argmin", .variant = MIN},
    {"BroadcastArgs", "ii", .lower = lower_broadcast_shape},
    {"BroadcastGradientArgs", "ii", lower_broadcast_axes, .outputs = "r0 r1"},
    {"Cumsum", "ni", lower_running_sum, .attributes = "exclusive reverse"},
    FORMULA_OP("InTopKV2", "nii",
               "scores, labels, k: let fits = logical_and(greater_equal(labels, 0), "
               "less(cast(labels, int64), cast(size(scores, 1), int64))), "
               "own = expand_dims(pick(scores, where(fits, labels, 0)), 1), "
               "better = sum(cast(greater(scores, own), int64), 1) in logical_and(fits, "
               "logical_and(all(isfinite(scores), 1), less(better, cast(k, int64))))"),
    REDUCTION("Max", "max", MAX),
    REDUCTION("Mean", "mean", MEAN),
    REDUCTION("Min", "min", MIN),
    REDUCTION("Prod", "prod", PLAIN),
    REDUCTION("Sum", "sum", PLAIN),
    {"TopKV2", "ni", lower_top, .attributes = "sorted", .outputs = "values indices"},
    {0},
};
