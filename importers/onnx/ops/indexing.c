/* Ops that take parts of tensors, join them or pad them. */
#include "importers/onnx/call.h"

static sheaf_node *lower_concat(sheaf_lowering *call) {
    onnx_layout layout = sheaf_onnx_common_layout(call->count, call->in);
    size_t axis = sheaf_onnx_axis(call, INT64_MAX, layout.rank);
    sheaf_node **operands =
        sheaf_builder_allocate(call->builder, call->count + 1, sizeof *operands);
    for (size_t i = 0; operands && i < call->count; i++)
        if (sheaf_lower_expect_rank(call, call->in[i], layout.rank, layout.rank))
            operands[i] = sheaf_onnx_stored(call, call->in[i], &layout);
    if (!operands || has_failed(call))
        return NULL;
    operands[call->count] = number(call, layout.order[axis]);
    return sheaf_onnx_restored(
        call, sheaf_lower_apply(call, "concatenate", call->count + 1, operands), &layout);
}

static int64_t clamp_index(int64_t index, int64_t size, int64_t low, int64_t high) {
    index += index < 0 ? size : 0;
    return index < low ? low : index < high ? index : high;
}

static sheaf_node *slice_axis(sheaf_lowering *call, sheaf_node *x, size_t axis,
                              sheaf_slice_range range) {
    sheaf_static_integer begin = sheaf_static_integer_at(range.begin, 0);
    sheaf_static_integer end = sheaf_static_integer_at(range.end, 0);
    int64_t step = sheaf_static_integer_at(range.stride, 0).number, size = size_of(x, axis);
    if (step == 1 && begin.is_known && !begin.number &&
        (end.number == INT64_MAX || is_same_size(sheaf_onnx_size_at(call, range.end, 0),
                                                 sheaf_onnx_shape_of(call, x).sizes[axis])))
        return x;
    if (!step || size < 0 || !begin.is_known || !end.is_known)
        return sheaf_lower_strided_slice(call, x, axis, range);
    int64_t last = size - (step < 0), first = clamp_index(begin.number, size, 0, last);
    int64_t span = clamp_index(end.number, size, -(step < 0), last) - first;
    int64_t count =
        size && span && (span < 0) == (step < 0) ? (span + (step < 0 ? 1 : -1)) / step + 1 : 0;
    return sheaf_onnx_window(call, x, axis, count ? first : 0, count, count > 1 ? step : 1);
}

/* Item `i` of a list that is an input, or before opset 10 an attribute. */
static sheaf_node *bound_at(sheaf_lowering *call, const char *name, size_t index, size_t i,
                            size_t count) {
    onnx_list old = sheaf_onnx_list(call, name, ONNX_NO_INPUT);
    if ((old.is_given ? old.count : sheaf_lower_length(call, call->in[index])) != count)
        return SHEAF_REFUSE(call->builder, "expected %zu %s", count, name);
    return old.is_given
               ? int64(call, old.items[i])
               : APPLY(call, "gather", SHAPE(call, call->in[index]), number(call, (int64_t)i));
}

static sheaf_node *lower_slice(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    onnx_list axes = sheaf_onnx_axes(call, 3, rank_of(x));
    size_t count = call->in[1] ? sheaf_lower_length(call, call->in[1])
                               : sheaf_onnx_list(call, "starts", ONNX_NO_INPUT).count;
    if (axes.is_given ? count != axes.count : count > axes.count)
        return SHEAF_REFUSE(call->builder, "it has %zu starts for %zu axes", count, axes.count);
    for (size_t i = 0; i < count; i++) {
        sheaf_slice_range range = {
            bound_at(call, "starts", 1, i, count), bound_at(call, "ends", 2, i, count),
            call->in[4] ? bound_at(call, "steps", 4, i, count) : int64(call, 1)};
        x = has_failed(call) ? NULL : slice_axis(call, x, (size_t)axes.items[i], range);
    }
    return x;
}

/* Without `sizes`, each part but the last has `each` elements. */
static void split(sheaf_lowering *call, size_t axis, const int64_t *sizes, int64_t each,
                  size_t count, sheaf_node **parts) {
    int64_t size = sheaf_onnx_static_size(call, call->in[0], axis), start = 0;
    for (size_t i = 0; i < count && !has_failed(call); i++) {
        int64_t rest = size - start, own = sizes ? sizes[i] : each < rest ? each : rest;
        if (own < 0 || own > rest || (i + 1 == count && own != rest))
            SHEAF_REFUSE(call->builder, "the parts do not add up to %" PRId64, size);
        else
            parts[i] = sheaf_onnx_window(call, call->in[0], axis, start, own, 1);
        start += has_failed(call) ? 0 : own;
    }
}

static sheaf_node *lower_split(sheaf_lowering *call) {
    size_t axis = sheaf_onnx_axis(call, 0, rank_of(call->in[0]));
    int64_t count = (int64_t)onnx_of(call)->node->n_output;
    onnx_list sizes = sheaf_onnx_list(call, "split", 1);
    if (sheaf_onnx_integer(call, "num_outputs", count) != count ||
        (sizes.is_given && sizes.count != (size_t)count))
        return SHEAF_REFUSE(call->builder, "it needs one output for each part");
    int64_t each = (sheaf_onnx_static_size(call, call->in[0], axis) + count - 1) / count;
    split(call, axis, sizes.items, each, (size_t)count, onnx_of(call)->out);
    return onnx_of(call)->out[0];
}

/* A sequence is a tuple, so its length is known. */
static sheaf_node *lower_split_to_sequence(sheaf_lowering *call) {
    size_t axis = sheaf_onnx_axis(call, 0, rank_of(call->in[0]));
    onnx_list sizes = sheaf_onnx_list(call, "split", 1);
    bool is_listed = rank_of(call->in[1]);
    int64_t each = sizes.count && !is_listed ? sizes.items[0] : 1;
    int64_t size = sheaf_onnx_static_size(call, call->in[0], axis);
    if (each < 1)
        return SHEAF_REFUSE(call->builder, "split must be positive");
    size_t count = is_listed ? sizes.count : (size_t)(size / each + (size % each != 0));
    if (!sheaf_builder_spend(call->builder, count))
        return NULL;
    sheaf_node **parts = sheaf_builder_allocate(call->builder, count, sizeof *parts);
    if (!parts)
        return NULL;
    split(call, axis, is_listed ? sizes.items : NULL, each, count, parts);
    for (size_t i = 0; !sizes.is_given && !sheaf_onnx_integer(call, "keepdims", 1) && i < count;
         i++)
        parts[i] = APPLY(call, "squeeze", parts[i], number(call, (int64_t)axis));
    return sheaf_build_tuple(call->builder, count, parts);
}

static sheaf_node *lower_sequence_at(sheaf_lowering *call) {
    int64_t count = (int64_t)call->in[0]->type->fields.count;
    int64_t index = sheaf_lower_constant(call, call->in[1], "position");
    if (index < -count || index >= count)
        return SHEAF_REFUSE(call->builder, "position %" PRId64 " is outside a sequence of %" PRId64,
                            index, count);
    return sheaf_build_item(call->builder, call->in[0],
                            (size_t)(index < 0 ? index + count : index));
}

/* Indices as int64, counted from the start. */
static sheaf_node *wrapped(sheaf_lowering *call, sheaf_node *indices, sheaf_node *sizes) {
    if (!is_in(indices, SHEAF_INTEGERS))
        return SHEAF_REFUSE(call->builder, "indices must be integers");
    return sheaf_lower_wrap_index(call, cast(call, indices, SHEAF_INT64), sizes);
}

static sheaf_node *lower_gather(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t axis = sheaf_onnx_axis(call, 0, rank_of(x));
    sheaf_node *indices = wrapped(call, call->in[1], sheaf_lower_size(call, x, axis));
    onnx_layout layout = sheaf_onnx_layout_of(x), rest = {0};
    if (has_failed(call) || rank_of(indices))
        return APPLY(call, "gather", x, indices, number(call, (int64_t)axis));
    /* One index takes a part where it lies, such as the last step of a transposed sequence. */
    for (size_t i = 0; i < layout.rank; i++)
        if (i != axis)
            rest.order[rest.rank++] = layout.order[i] - (layout.order[i] > layout.order[axis]);
    return sheaf_onnx_restored(call,
                               APPLY(call, "gather", sheaf_onnx_stored(call, x, &layout), indices,
                                     number(call, layout.order[axis])),
                               &rest);
}

static sheaf_node *lower_gather_nd(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *indices = call->in[1];
    int64_t shared = sheaf_onnx_integer(call, "batch_dims", 0);
    size_t rank = rank_of(indices);
    if (shared < 0 || shared >= (int64_t)rank)
        return SHEAF_REFUSE(call->builder, "batch_dims is out of range");
    size_t first = (size_t)shared,
           end = first + (size_t)sheaf_onnx_static_size(call, indices, rank - 1);
    if (!sheaf_lower_expect_rank(call, x, end, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *sizes = sheaf_lower_sizes(call, x, first, end),
               *like = sheaf_lower_like(call, sizes);
    sheaf_node *rows = sheaf_lower_flatten_indices(call, &like, wrapped(call, indices, sizes));
    return sheaf_lower_gather(call, sheaf_onnx_merge_axes(call, x, first, end), rows, shared,
                              shared);
}

static sheaf_node *lower_gather_elements(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *indices = call->in[1];
    size_t rank = rank_of(x), axis = sheaf_onnx_axis(call, 0, rank);
    if (!sheaf_lower_expect_rank(call, indices, rank, rank))
        return NULL;
    for (size_t i = 0; i < rank; i++)
        if (i != axis)
            x = slice_axis(call, x, i,
                           (sheaf_slice_range){int64(call, 0), sheaf_lower_size(call, indices, i),
                                               int64(call, 1)});
    indices = wrapped(call, indices, sheaf_lower_size(call, x, axis));
    size_t last = rank - 1;
    sheaf_node *taken = sheaf_lower_gather(call, sheaf_lower_move_axes(call, x, axis, 1, last),
                                           sheaf_lower_move_axes(call, indices, axis, 1, last),
                                           (int64_t)last, (int64_t)last);
    return sheaf_lower_move_axes(call, taken, last, 1, axis);
}

static sheaf_node *lower_scatter_nd(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *indices = call->in[1], *flat = x;
    bool adds = CHOICE(call, "reduction", "none", "add");
    size_t depth = (size_t)sheaf_onnx_static_size(call, indices, rank_of(indices) - 1);
    if (!sheaf_lower_expect_rank(call, x, depth, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *rows = sheaf_lower_flatten_indices(
        call, &flat, wrapped(call, indices, sheaf_lower_sizes(call, x, 0, depth)));
    return APPLY(call, "reshape_like",
                 adds ? APPLY(call, "scatter_add", flat, rows, call->in[2])
                      : sheaf_lower_overwrite(call, flat, rows, call->in[2]),
                 x);
}

static sheaf_node *positions_along(sheaf_lowering *call, sheaf_node *x, size_t axis) {
    return SHEAF_APPLY(call->builder, "arange_like", x, number(call, (int64_t)axis));
}

static sheaf_node *lower_trilu(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (!sheaf_lower_expect_rank(call, x, 2, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *diagonals =
        MATH(call, "rows, columns: columns - expand_dims(rows, 1)",
             positions_along(call, x, rank_of(x) - 2), positions_along(call, x, rank_of(x) - 1));
    sheaf_node *kept =
        APPLY(call, sheaf_onnx_integer(call, "upper", 1) ? "greater_equal" : "less_equal",
              diagonals, call->in[1] ? call->in[1] : int64(call, 0));
    return MATH(call, "kept, x: where(kept, x, zeros_like(x))", kept, x);
}

/* For each mode of Pad but the first, the element that a position outside [0, n) takes. */
static const char *const mirrors[] = {
    NULL,
    "i, n: n - 1 - abs(remainder(i, 2 * n - 2) - (n - 1))",
    "i, n: clip(i, 0, n - 1)",
    "i, n: remainder(i, n)",
};

static sheaf_node *pad_axis(sheaf_lowering *call, sheaf_node *x, size_t axis, int64_t before,
                            int64_t after, sheaf_node *fill) {
    const char *mirror = mirrors[CHOICE(call, "mode", "constant", "reflect", "edge", "wrap")];
    if (before != (int32_t)before || after != (int32_t)after)
        return SHEAF_REFUSE(call->builder, "a pad is too large");
    if (before < 0 || after < 0)
        x = slice_axis(call, x, axis,
                       (sheaf_slice_range){int64(call, before < 0 ? -before : 0),
                                           int64(call, after < 0 ? after : INT64_MAX),
                                           int64(call, 1)});
    before = before < 0 ? 0 : before;
    sheaf_node *padded =
        sheaf_onnx_pad(call, x, axis, before, after < 0 ? 0 : after, mirror ? NULL : fill);
    if (!mirror || padded == x || has_failed(call))
        return padded;
    onnx_layout layout = sheaf_onnx_layout_of(x);
    sheaf_node *places =
        MATH(call, mirror,
             MATH(call, "i, before: i - before", positions_along(call, padded, axis), before),
             sheaf_lower_size(call, x, axis));
    return sheaf_onnx_restored(call,
                               APPLY(call, "gather", sheaf_onnx_stored(call, x, &layout), places,
                                     number(call, layout.order[axis])),
                               &layout);
}

static sheaf_node *lower_pad(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *fill = call->in[2];
    onnx_list pads = sheaf_onnx_list(call, "pads", 1), axes = sheaf_onnx_axes(call, 3, rank_of(x));
    if (pads.count != 2 * axes.count)
        return SHEAF_REFUSE(call->builder, "expected %zu pads, found %zu", 2 * axes.count,
                            pads.count);
    if (sheaf_onnx_attribute(call, "value", ONNX_REAL))
        fill = cast(
            call,
            sheaf_build_scalar(call->builder, SHEAF_FLOAT32, sheaf_onnx_real(call, "value", 0)),
            dtype_of(x));
    if (is_literal(fill) &&
        (!sheaf_static_count(fill) || !sheaf_onnx_constant(call, fill, 0, "value")))
        fill = NULL;
    for (size_t i = 0; i < axes.count && !has_failed(call); i++)
        x = pad_axis(call, x, (size_t)axes.items[i], pads.items[i], pads.items[axes.count + i],
                     fill);
    return x;
}

const onnx_op sheaf_onnx_indexing_ops[] = {
    {"Concat", 1, ONNX_VARIADIC, lower_concat, .attributes = "axis"},
    {"Gather", 2, 2, lower_gather, .attributes = "axis"},
    {"GatherElements", 2, 2, lower_gather_elements, .attributes = "axis"},
    {"GatherND", 2, 2, lower_gather_nd, .attributes = "batch_dims"},
    {"Pad", 1, 4, lower_pad, .attributes = "mode pads value"},
    {"ScatterND", 3, 3, lower_scatter_nd, .attributes = "reduction"},
    {"SequenceAt", 2, 2, lower_sequence_at, .takes_sequence = true},
    {"Slice", 1, 5, lower_slice, .attributes = "axes ends starts"},
    {"Split", 1, 2, lower_split, .attributes = "axis num_outputs split"},
    {"SplitToSequence", 1, 2, lower_split_to_sequence, .attributes = "axis keepdims"},
    {"Trilu", 1, 2, lower_trilu, .attributes = "upper"},
    {0},
};
