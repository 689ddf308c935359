/* Ops that work along axes: reductions, running sums and softmax. */
#include "importers/onnx/call.h"

/* `formula` takes a tensor and a list of axes. It is applied to what is stored. */
static sheaf_node *reduce(sheaf_lowering *call, sheaf_node *x, const char *formula, unsigned axes,
                          bool keeps) {
    onnx_layout layout = sheaf_onnx_layout_of(x), rest = {0};
    int64_t list[SHEAF_MAX_RANK];
    unsigned stored = 0;
    size_t count = 0;
    for (size_t axis = 0; axis < layout.rank; axis++)
        stored |= (axes >> axis & 1) << layout.order[axis];
    for (size_t axis = 0; axis < layout.rank; axis++) {
        int64_t place = layout.order[axis];
        if (stored >> axis & 1)
            list[count++] = (int64_t)axis;
        if (!(axes >> axis & 1))
            rest.order[rest.rank++] = place - __builtin_popcount(stored & ((1U << place) - 1));
    }
    sheaf_node *which = sheaf_build_sizes(call->builder, count, list);
    sheaf_node *y =
        sheaf_lower_fold(call, MATH(call, formula, sheaf_onnx_stored(call, x, &layout), which));
    return keeps ? sheaf_onnx_restored(call, APPLY(call, "expand_dims", y, which), &layout)
                 : sheaf_onnx_restored(call, y, &rest);
}

static sheaf_node *lower_reduce(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    const char *formula = onnx_of(call)->op->formula;
    onnx_list axes = sheaf_onnx_axes(call, 1, rank_of(x));
    unsigned bits = 0;
    for (size_t i = 0; axes.is_given && i < axes.count; i++)
        bits |= 1U << axes.items[i];
    if (!bits && !sheaf_onnx_integer(call, "noop_with_empty_axes", 0))
        bits = (1U << rank_of(x)) - 1;
    bool needs_floats =
        is_in(x, SHEAF_INTEGERS) &&
        (strstr(formula, "mean") || strstr(formula, "sqrt") || strstr(formula, "log"));
    sheaf_node *y = reduce(call, needs_floats ? cast(call, x, SHEAF_FLOAT64) : x, formula, bits,
                           sheaf_onnx_integer(call, "keepdims", 1));
    return needs_floats ? cast(call, y, dtype_of(x)) : y;
}

static sheaf_node *lower_global_pool(sheaf_lowering *call) {
    sheaf_lower_expect_rank(call, call->in[0], 2, SHEAF_MAX_RANK);
    return reduce(call, call->in[0], onnx_of(call)->op->formula, (1U << rank_of(call->in[0])) - 4,
                  true);
}

static sheaf_node *lower_position(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t axis = sheaf_onnx_axis(call, 0, rank_of(x));
    sheaf_node *which = number(call, (int64_t)axis);
    bool takes_last = sheaf_onnx_integer(call, "select_last_index", 0);
    sheaf_node *found = cast(call,
                             APPLY(call, onnx_of(call)->op->formula,
                                   takes_last ? APPLY(call, "flip", x, which) : x, which),
                             SHEAF_INT64);
    if (takes_last)
        found = MATH(call, "found, size: size - 1 - found", found, sheaf_lower_size(call, x, axis));
    return sheaf_onnx_integer(call, "keepdims", 1) ? APPLY(call, "expand_dims", found, which)
                                                   : found;
}

static sheaf_node *lower_top_k(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t axis = sheaf_onnx_axis(call, -1, rank_of(x));
    sheaf_node *k = int64(call, sheaf_lower_constant(call, call->in[1], "count"));
    sheaf_node *which = number(call, (int64_t)axis), *indices;
    if (sheaf_onnx_integer(call, "largest", 1)) {
        sheaf_node *both = SHEAF_APPLY(call->builder, "top_k", x, k, which);
        x = sheaf_build_item(call->builder, both, 0);
        indices = sheaf_build_item(call->builder, both, 1);
    } else {
        indices =
            sheaf_lower_slice_axis(call, APPLY(call, "argsort", x, which), axis, int64(call, 0), k);
        x = sheaf_lower_slice_axis(call, APPLY(call, "sort", x, which), axis, int64(call, 0), k);
    }
    onnx_of(call)->out[1] = cast(call, indices, SHEAF_INT64);
    return x;
}

static sheaf_node *lower_cumsum(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t axis =
        sheaf_lower_axis(call, sheaf_lower_constant(call, call->in[1], "axis"), rank_of(x));
    sheaf_node *which = number(call, (int64_t)axis);
    bool reverses = sheaf_onnx_integer(call, "reverse", 0);
    x = reverses ? APPLY(call, "flip", x, which) : x;
    if (sheaf_onnx_integer(call, "exclusive", 0))
        x = APPLY(call, "slice_like", sheaf_onnx_pad(call, x, axis, 1, 0, NULL),
                  sheaf_build_sizes(call->builder, rank_of(x), (int64_t[SHEAF_MAX_RANK]){0}), x);
    x = APPLY(call, "cumsum", x, which);
    return reverses ? APPLY(call, "flip", x, which) : x;
}

/* Before opset 13, it is over all the axes from `axis` on. */
static sheaf_node *lower_softmax(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    const char *function = onnx_of(call)->op->formula;
    bool is_old = opset_of(call) < 13;
    onnx_layout layout = {.rank = rank_of(x)};
    size_t axis = sheaf_onnx_axis(call, is_old ? 1 : -1, layout.rank);
    if (is_old && axis + 1 < layout.rank)
        return APPLY(call, "reshape_like",
                     APPLY(call, function, sheaf_onnx_merge_axes(call, x, axis, layout.rank)), x);
    for (size_t i = 0; i < layout.rank; i++)
        layout.order[i] = (int64_t)(i == axis ? layout.rank - 1 : i - (i > axis));
    return sheaf_onnx_restored(call, APPLY(call, function, sheaf_onnx_stored(call, x, &layout)),
                               &layout);
}

#define REDUCE(name, text)                                                                         \
    { name, 1, 2, lower_reduce, "axes keepdims noop_with_empty_axes", .formula = "x, axes: " text }

const onnx_op sheaf_onnx_reduction_ops[] = {
    REDUCE("ReduceL1", "sum(abs(x), axes)"),
    REDUCE("ReduceL2", "let total = sum(square(x), axes) in let empty = equal(total, 0) in "
                       "where(empty, 0, sqrt(where(empty, 1, total)))"),
    REDUCE("ReduceLogSum", "log(sum(x, axes))"),
    REDUCE("ReduceLogSumExp", "let most = stop_gradient(max(x, axes)) in "
                              "let top = where(isfinite(most), most, 0) in "
                              "top + log(sum(exp(x - expand_dims(top, axes)), axes))"),
    REDUCE("ReduceMax", "max(x, axes)"),
    REDUCE("ReduceMean", "mean(x, axes)"),
    REDUCE("ReduceMin", "min(x, axes)"),
    REDUCE("ReduceProd", "prod(x, axes)"),
    REDUCE("ReduceSum", "sum(x, axes)"),
    REDUCE("ReduceSumSquare", "sum(square(x), axes)"),
    {"ArgMax", 1, 1, lower_position, "axis keepdims select_last_index", .formula = "argmax"},
    {"ArgMin", 1, 1, lower_position, "axis keepdims select_last_index", .formula = "argmin"},
    {"CumSum", 2, 2, lower_cumsum, .attributes = "exclusive reverse"},
    {"GlobalAveragePool", 1, 1, lower_global_pool, .formula = "x, axes: mean(x, axes)"},
    {"GlobalMaxPool", 1, 1, lower_global_pool, .formula = "x, axes: max(x, axes)"},
    {"LogSoftmax", 1, 1, lower_softmax, "axis", .formula = "log_softmax"},
    {"Softmax", 1, 1, lower_softmax, "axis", .formula = "softmax"},
    {"TopK", 2, 2, lower_top_k, .attributes = "axis largest sorted"},
    {0},
};
