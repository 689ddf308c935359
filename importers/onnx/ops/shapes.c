/* Constants, and ops that ask for a shape or change it. */
#include "importers/onnx/call.h"

static sheaf_node *tensor_of(sheaf_lowering *call, const Sheaf__OnnxAttribute *attribute) {
    SHEAF_SCOPED sheaf_value *value = NULL;
    sheaf_builder_check(call->builder, sheaf_onnx_tensor(attribute->t, &value));
    return value ? sheaf_build_literal(call->builder, value) : NULL;
}

static sheaf_node *lower_constant(sheaf_lowering *call) {
    const Sheaf__OnnxAttribute *one;
    if ((one = sheaf_onnx_attribute(call, "value", ONNX_TENSOR)))
        return tensor_of(call, one);
    if ((one = sheaf_onnx_attribute(call, "value_float", ONNX_REAL)))
        return sheaf_onnx_literal(call, SHEAF_FLOAT32, 0, NULL, &one->f);
    if ((one = sheaf_onnx_attribute(call, "value_int", ONNX_INTEGER)))
        return int64(call, one->i);
    if ((one = sheaf_onnx_attribute(call, "value_floats", ONNX_REALS)))
        return sheaf_onnx_literal(call, SHEAF_FLOAT32, 1, &(int64_t){(int64_t)one->n_floats},
                                  one->floats);
    if ((one = sheaf_onnx_attribute(call, "value_ints", ONNX_INTEGERS)))
        return sheaf_onnx_literal(call, SHEAF_INT64, 1, &(int64_t){(int64_t)one->n_ints},
                                  one->ints);
    return SHEAF_REFUSE(call->builder, "it has no value");
}

static onnx_shape shape_in(sheaf_lowering *call, sheaf_node *sizes) {
    onnx_shape shape = {.rank = sheaf_lower_length(call, sizes)};
    if (!is_in(sizes, SHEAF_INTEGERS))
        SHEAF_REFUSE(call->builder, "a shape must be integers");
    for (size_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = sheaf_onnx_size_at(call, sizes, axis);
    return shape;
}

static sheaf_node *like_sizes(sheaf_lowering *call, sheaf_node *sizes) {
    onnx_shape shape = shape_in(call, sizes);
    bool is_open = false;
    for (size_t axis = 0; axis < shape.rank; axis++)
        is_open |= shape.sizes[axis].symbols != 0;
    return is_open && sheaf_onnx_is_known(&shape) ? sheaf_onnx_like(call, &shape)
                                                  : sheaf_lower_like(call, sizes);
}

static sheaf_node *lower_constant_of_shape(sheaf_lowering *call) {
    const Sheaf__OnnxAttribute *given = sheaf_onnx_attribute(call, "value", ONNX_TENSOR);
    sheaf_node *value =
        given ? tensor_of(call, given) : sheaf_build_scalar(call->builder, SHEAF_FLOAT32, 0);
    return APPLY(call, "broadcast_like", sheaf_onnx_reshape(call, value, &(onnx_shape){0}),
                 like_sizes(call, call->in[0]));
}

/* The input and the shape broadcast against each other. */
static sheaf_node *lower_expand(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    sheaf_node *both = MATH(call, "x, like: logical_or(broadcast_like(false, x), like)", x,
                            cast(call, like_sizes(call, call->in[1]), SHEAF_BOOL));
    onnx_shape own = sheaf_onnx_shape_of(call, x), wanted = sheaf_onnx_shape_of(call, both);
    bool is_same = own.rank == wanted.rank;
    for (size_t axis = 0; is_same && axis < own.rank; axis++)
        is_same = is_same_size(own.sizes[axis], wanted.sizes[axis]);
    return is_same ? x : APPLY(call, "broadcast_like", x, both);
}

static size_t clamped_axis(int64_t axis, size_t rank) {
    axis += axis < 0 ? (int64_t)rank : 0;
    return axis < 0 ? 0 : (size_t)axis < rank ? (size_t)axis : rank;
}

static sheaf_node *lower_shape(sheaf_lowering *call) {
    size_t rank = rank_of(call->in[0]);
    return sheaf_lower_sizes(call, call->in[0],
                             clamped_axis(sheaf_onnx_integer(call, "start", 0), rank),
                             clamped_axis(sheaf_onnx_integer(call, "end", INT64_MAX), rank));
}

static sheaf_node *lower_size(sheaf_lowering *call) {
    return sheaf_lower_size(call, sheaf_onnx_merge_axes(call, call->in[0], 0, rank_of(call->in[0])),
                            0);
}

/* A model that was exported for one size of batch has that size in its shapes. A reshape that keeps
 * it first works on each row alone, and so is right for any batch. */
static void free_batch(sheaf_lowering *call, const onnx_shape *own, onnx_shape *wanted) {
    int64_t batch = onnx_of(call)->graph->fixed_batch;
    if (!batch || !sheaf_onnx_product(own->rank, own->sizes).symbols)
        return;
    if (wanted->rank && is_same_size(own->sizes[0], onnx_of(call)->graph->batch) &&
        is_same_size(wanted->sizes[0], fixed_size(batch)))
        wanted->sizes[0] = own->sizes[0];
    else if (sheaf_onnx_is_known(wanted) &&
             !sheaf_onnx_product(wanted->rank, wanted->sizes).symbols)
        SHEAF_REFUSE(call->builder,
                     "it is only for a batch of %" PRId64 "; export the model with a dynamic batch",
                     batch);
}

static sheaf_node *lower_reshape(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *sizes = call->in[1];
    onnx_shape own = sheaf_onnx_shape_of(call, x), wanted = shape_in(call, sizes);
    bool copies = !sheaf_onnx_integer(call, "allowzero", 0);
    size_t open = SIZE_MAX;
    for (size_t axis = 0; axis < wanted.rank; axis++) {
        sheaf_static_integer size = sheaf_static_integer_at(sizes, axis);
        if (size.is_known && (size.number < -1 || (size.number == -1 && open != SIZE_MAX)))
            return SHEAF_REFUSE(call->builder, "only one size may be negative, and must be -1");
        open = size.is_known && size.number == -1 ? axis : open;
        if (size.is_known && !size.number && copies && axis >= own.rank)
            return SHEAF_REFUSE(call->builder, "size %zu is 0, but the input lacks that axis",
                                axis);
        if (size.is_known && !size.number && copies)
            wanted.sizes[axis] = own.sizes[axis];
    }
    free_batch(call, &own, &wanted);
    if (open != SIZE_MAX) {
        wanted.sizes[open] = fixed_size(1);
        wanted.sizes[open] = sheaf_onnx_quotient(sheaf_onnx_product(own.rank, own.sizes),
                                                 sheaf_onnx_product(wanted.rank, wanted.sizes));
    }
    if (has_failed(call) || sheaf_onnx_is_known(&wanted))
        return sheaf_onnx_reshape(call, x, &wanted);
    sheaf_node *parts[SHEAF_MAX_RANK];
    for (size_t axis = 0; axis < wanted.rank; axis++) {
        parts[axis] = APPLY(call, "gather", SHAPE(call, sizes), number(call, (int64_t)axis));
        if (copies && axis < own.rank)
            parts[axis] = APPLY(call, "where", APPLY(call, "equal", parts[axis], int64(call, 0)),
                                sheaf_lower_size(call, x, axis), parts[axis]);
    }
    return sheaf_lower_reshape(call, x, sheaf_lower_shape(call, wanted.rank, parts));
}

static sheaf_node *lower_flatten(sheaf_lowering *call) {
    size_t rank = rank_of(call->in[0]);
    size_t axis = sheaf_onnx_integer(call, "axis", 1) == (int64_t)rank
                      ? rank
                      : sheaf_onnx_axis(call, 1, rank);
    return sheaf_onnx_merge_axes(call, sheaf_onnx_merge_axes(call, call->in[0], axis, rank), 0,
                                 axis);
}

static sheaf_node *lower_squeeze(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    onnx_list axes = sheaf_onnx_axes(call, 1, rank_of(x));
    int64_t removed[SHEAF_MAX_RANK];
    size_t count = 0;
    for (size_t i = 0; i < axes.count; i++)
        if (axes.is_given || size_of(x, i) == 1)
            removed[count++] = axes.items[i];
    /* Without axes, the rank must not depend on the input. So an open size is taken not to be 1. */
    for (size_t axis = 0; !axes.is_given && axis < rank_of(x); axis++)
        if (size_of(x, axis) < 0 && onnx_of(call)->graph->pass->mode == SHEAF_ONNX_AS_WRITTEN)
            x = sheaf_lower_require(
                call, x, APPLY(call, "not_equal", sheaf_lower_size(call, x, axis), int64(call, 1)),
                "an open size is 1, so the rank would change; name the axes");
    return count ? APPLY(call, "squeeze", x, sheaf_build_sizes(call->builder, count, removed)) : x;
}

static sheaf_node *lower_unsqueeze(sheaf_lowering *call) {
    onnx_list axes = sheaf_onnx_list(call, "axes", 1);
    if (!axes.is_given)
        return SHEAF_REFUSE(call->builder, "it has no axes");
    return APPLY(call, "expand_dims", call->in[0],
                 sheaf_build_sizes(call->builder, axes.count, axes.items));
}

static sheaf_node *lower_transpose(sheaf_lowering *call) {
    onnx_layout order = {.rank = rank_of(call->in[0])};
    onnx_list given = sheaf_onnx_list(call, "perm", ONNX_NO_INPUT);
    unsigned seen = 0;
    for (size_t axis = 0; axis < order.rank; axis++) {
        order.order[axis] =
            (int64_t)(axis < given.count ? sheaf_lower_axis(call, given.items[axis], order.rank)
                                         : order.rank - 1 - axis);
        seen |= 1U << order.order[axis];
    }
    if ((given.is_given && given.count != order.rank) || seen + 1 != 1U << order.rank)
        return SHEAF_REFUSE(call->builder, "perm must name each of %zu axes once", order.rank);
    return sheaf_onnx_restored(call, call->in[0], &order);
}

static sheaf_node *lower_identity(sheaf_lowering *call) {
    return call->in[0];
}

static sheaf_node *lower_range(sheaf_lowering *call) {
    sheaf_node *ends[3];
    for (size_t i = 0; i < 3; i++)
        ends[i] = sheaf_onnx_reshape(call, call->in[i], &(onnx_shape){0});
    sheaf_static_integer start = sheaf_static_integer_at(ends[0], 0);
    if (start.is_known && !start.number && sheaf_static_integer_at(ends[2], 0).number == 1 &&
        sheaf_onnx_size_at(call, ends[1], 0).factor >= 0)
        return cast(call, sheaf_lower_iota(call, like_sizes(call, SHAPE(call, ends[1]))),
                    dtype_of(ends[0]));
    sheaf_node *back = APPLY(call, "subtract", ends[0], ends[1]),
               *zero = scalar_like(call, 0, ends[0]);
    sheaf_node *step = sheaf_lower_require(call, ends[2], APPLY(call, "not_equal", ends[2], zero),
                                           "the step is zero");
    back = is_in(back, SHEAF_FLOATS) ? APPLY(call, "floor", APPLY(call, "divide", back, step))
                                     : APPLY(call, "floor_divide", back, step);
    sheaf_node *count = APPLY(call, "maximum", APPLY(call, "negative", back), zero);
    sheaf_node *steps = cast(call, sheaf_lower_range(call, count), dtype_of(step));
    return APPLY(call, "add", APPLY(call, "multiply", steps, step), ends[0]);
}

static sheaf_node *lower_tile(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    if (sheaf_lower_length(call, call->in[1]) != rank_of(x))
        return SHEAF_REFUSE(call->builder, "it needs a count for each axis");
    for (size_t axis = 0, rank = rank_of(x); axis < rank; axis++) {
        sheaf_node *count = APPLY(call, "gather", call->in[1], number(call, (int64_t)axis));
        if (sheaf_static_integer_at(count, 0).number == 1)
            continue;
        sheaf_node *sizes = SHAPE(call, sheaf_lower_sizes(call, x, 0, axis), count,
                                  sheaf_lower_sizes(call, x, axis, rank));
        x = APPLY(call, "broadcast_like",
                  APPLY(call, "expand_dims", x, number(call, (int64_t)axis)),
                  like_sizes(call, sizes));
        x = sheaf_onnx_merge_axes(call, x, axis, axis + 2);
    }
    return x;
}

static sheaf_node *lower_depth_to_space(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    int64_t block = sheaf_onnx_integer(call, "blocksize", 0);
    bool channels_first = CHOICE(call, "mode", "DCR", "CRD");
    sheaf_lower_expect_rank(call, x, 4, 4);
    int64_t depth = sheaf_onnx_static_size(call, x, 1);
    if (block < 1 || block > depth || depth % (block * block))
        return SHEAF_REFUSE(call->builder, "the square of blocksize must divide the channels");
    int64_t parts[] = {depth / block / block, block, block, depth / block / block};
    x = sheaf_lower_reshape(call, x,
                            SHAPE(call, sheaf_lower_size(call, x, 0),
                                  sheaf_build_sizes(call->builder, 3, parts + !channels_first),
                                  sheaf_lower_sizes(call, x, 2, 4)));
    x = channels_first ? TRANSPOSED(call, x, 0, 1, 4, 2, 5, 3)
                       : TRANSPOSED(call, x, 0, 3, 4, 1, 5, 2);
    return sheaf_onnx_merge_axes(call, sheaf_onnx_merge_axes(call, x, 4, 6), 2, 4);
}

const onnx_op sheaf_onnx_shape_ops[] = {
    {"Constant", 0, 0, lower_constant,
     .attributes = "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", 1, 1, lower_constant_of_shape, .attributes = "value"},
    {"DepthToSpace", 1, 1, lower_depth_to_space, .attributes = "blocksize mode"},
    {"Expand", 2, 2, .lower = lower_expand},
    {"Flatten", 1, 1, lower_flatten, .attributes = "axis"},
    {"Identity", 1, 1, .lower = lower_identity},
    {"Range", 3, 3, .lower = lower_range},
    {"Reshape", 2, 2, lower_reshape, .attributes = "allowzero"},
    {"Shape", 1, 1, lower_shape, .attributes = "start end"},
    {"Size", 1, 1, .lower = lower_size},
    {"Squeeze", 1, 2, lower_squeeze, .attributes = "axes"},
    {"Tile", 2, 2, .lower = lower_tile},
    {"Transpose", 1, 1, lower_transpose, .attributes = "perm"},
    {"Unsqueeze", 1, 2, lower_unsqueeze, .attributes = "axes"},
    {0},
};
