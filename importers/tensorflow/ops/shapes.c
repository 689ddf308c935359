/* Ops that ask about shapes, change them, or make tensors of a given one. */
#include "importers/tensorflow/ops/ops.h"

static sheaf_node *measure(sheaf_lowering *call, const char *builtin, sheaf_node *tensor) {
    return cast(call, APPLY(call, builtin, tensor), sheaf_tf_dtype(call, "out_type", SHEAF_INT32));
}

static sheaf_node *lower_shapes(sheaf_lowering *call) {
    tf_values outputs = sheaf_tf_values(call->builder, call->count);
    for (size_t i = 0; i < outputs.count; i++)
        outputs.items[i] =
            (tf_value){measure(call, "shape", call->in[i]),
                       .has_dynamic_rank = tf_call_of(call)->values[i].has_dynamic_rank};
    return sheaf_tf_return(call, outputs);
}

static sheaf_node *lower_size(sheaf_lowering *call) {
    return measure(call, "size", call->in[0]);
}

static sheaf_node *lower_rank(sheaf_lowering *call) {
    return number(call, (int64_t)rank_of(call->in[0]));
}

static sheaf_node *lower_reshape(sheaf_lowering *call) {
    if (!is_in(call->in[1], SHEAF_INTEGERS))
        return SHEAF_REFUSE(call->builder, "input 2: expected integers");
    return sheaf_tf_return_one(
        call, (tf_value){sheaf_lower_reshape(call, call->in[0], call->in[1]),
                         .has_dynamic_rank = tf_call_of(call)->values[1].has_dynamic_rank});
}

static sheaf_node *lower_expand(sheaf_lowering *call) {
    if (sheaf_tf_try_each_axis(call, 1, rank_of(call->in[0]) + 1))
        return NULL;
    return APPLY(call, "expand_dims", call->in[0],
                 number(call, sheaf_lower_constant(call, call->in[1], "axis")));
}

/* Without a list of axes, the rank would depend on each `?`, so none may turn out to be 1. It is a
 * graph-wide assertion, since a later op may use only the result's shape. */
static void assert_no_open_ones(sheaf_lowering *call, sheaf_node *x) {
    sheaf_node **checks = &tf_call_of(call)->importer->checks.value;
    for (size_t axis = 0; axis < rank_of(x); axis++)
        if (size_of(x, axis) == SHEAF_ANY_SIZE)
            *checks = sheaf_lower_require(
                call, *checks,
                APPLY(call, "not_equal", sheaf_lower_size(call, x, axis), number(call, 1)),
                "a `?` is 1, which would change the rank; give tf.squeeze its axes");
}

static sheaf_node *lower_squeeze(sheaf_lowering *call) {
    const Sheaf__AttrList *given = sheaf_tf_list(call, "squeeze_dims");
    sheaf_node *x = call->in[0];
    if (!given->n_i)
        assert_no_open_ones(call, x);
    unsigned listed = 0;
    for (size_t i = 0; i < given->n_i; i++)
        listed |= 1U << sheaf_lower_axis(call, given->i[i], rank_of(x));
    int64_t axes[SHEAF_MAX_RANK];
    size_t count = 0;
    for (size_t axis = 0; axis < rank_of(x); axis++)
        if (listed ? listed >> axis & 1 : size_of(x, axis) == 1)
            axes[count++] = (int64_t)axis;
    return APPLY(call, "squeeze", x, sheaf_build_sizes(call->builder, count, axes));
}

static sheaf_node *lower_fill(sheaf_lowering *call) {
    sheaf_lower_expect_rank(call, call->in[1], 0, 0);
    return sheaf_lower_broadcast(call, call->in[1], call->in[0]);
}

static sheaf_node *lower_broadcast(sheaf_lowering *call) {
    return sheaf_lower_broadcast(call, call->in[0], call->in[1]);
}

static sheaf_node *repeat_along(sheaf_lowering *call, sheaf_node *x, size_t axis,
                                sheaf_node *times) {
    sheaf_node *shape = SHAPE(call, sheaf_lower_sizes(call, x, 0, axis), times,
                              sheaf_lower_sizes(call, x, axis, rank_of(x)));
    sheaf_node *apart = APPLY(call, "expand_dims", x, number(call, (int64_t)axis));
    return sheaf_lower_merge_axes(call, sheaf_lower_broadcast(call, apart, shape), axis, axis + 2);
}

static sheaf_node *lower_tile(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *multiples = call->in[1];
    size_t rank = rank_of(x);
    if (sheaf_lower_length(call, multiples) != rank || rank_of(multiples) != 1)
        return SHEAF_REFUSE(call->builder, "expected a multiple for each of %zu axes", rank);
    if (sheaf_static_count(x) == 1)
        return sheaf_lower_broadcast(call, x, multiples);
    for (size_t axis = 0; axis < rank; axis++)
        if (sheaf_static_integer_at(multiples, axis).number != 1)
            x = repeat_along(call, x, axis,
                             APPLY(call, "gather", multiples, number(call, (int64_t)axis)));
    return x;
}

static bool is_number(sheaf_node *scalar, int64_t number) {
    sheaf_static_integer found = sheaf_static_integer_at(scalar, 0);
    return found.is_known && found.number == number;
}

static sheaf_node *count_steps(sheaf_lowering *call, sheaf_node *start, sheaf_node *limit,
                               sheaf_node *delta) {
    sheaf_node *span = APPLY(call, "subtract", limit, start);
    sheaf_node *advance = APPLY(call, "multiply", span, APPLY(call, "sign", delta));
    sheaf_node *is_valid =
        APPLY(call, "logical_and", APPLY(call, "not_equal", delta, number(call, 0)),
              APPLY(call, "greater_equal", advance, number(call, 0)));
    span = sheaf_lower_require(call, span, is_valid,
                               "the steps do not lead from the start to the limit");
    if (is_in(span, SHEAF_FLOATS))
        return cast(call, APPLY(call, "ceil", APPLY(call, "divide", span, delta)), SHEAF_INT64);
    return APPLY(call, "negative",
                 APPLY(call, "floor_divide", APPLY(call, "negative", span), delta));
}

static sheaf_node *lower_range(sheaf_lowering *call) {
    sheaf_dtype dtype = dtype_of(call->in[0]);
    sheaf_dtype wide = sheaf_dtype_in(dtype, SHEAF_INTEGERS) ? SHEAF_INT64 : dtype;
    for (size_t i = 0; i < call->count; i++)
        sheaf_lower_expect_rank(call, call->in[i], 0, 0);
    sheaf_node *start = cast(call, call->in[0], wide), *limit = cast(call, call->in[1], wide);
    sheaf_node *delta = cast(call, call->in[2], wide);
    if (is_number(start, 0) && is_number(delta, 1))
        return cast(call, sheaf_lower_range(call, limit), dtype);
    sheaf_node *steps =
        cast(call, sheaf_lower_range(call, count_steps(call, start, limit, delta)), wide);
    return cast(call, APPLY(call, "add", start, APPLY(call, "multiply", steps, delta)), dtype);
}

static sheaf_node *lower_one_hot(sheaf_lowering *call) {
    size_t rank = rank_of(call->in[0]);
    size_t axis = sheaf_lower_axis(call, sheaf_tf_integer(call, "axis", -1), rank + 1);
    sheaf_lower_expect_rank(call, call->in[1], 0, 0);
    sheaf_node *indices = APPLY(call, "expand_dims", cast(call, call->in[0], SHEAF_INT64),
                                number(call, (int64_t)axis));
    sheaf_node *classes =
        sheaf_lower_extend_rank(call, sheaf_lower_range(call, call->in[1]), rank - axis);
    return APPLY(call, "where", APPLY(call, "equal", indices, classes), call->in[2], call->in[3]);
}

const tf_op sheaf_tf_shape_ops[] = {
    {"BroadcastTo", "ti", .lower = lower_broadcast},
    {"ExpandDims", "ti", .lower = lower_expand},
    {"Fill", "it", .lower = lower_fill},
    {"OneHot", "iitt", lower_one_hot, .attributes = "axis"},
    {"Range", "nnn", .lower = lower_range},
    {"Rank", "t", .lower = lower_rank},
    {"Reshape", "ll", .lower = lower_reshape},
    {"Shape", "l", .lower = lower_shapes},
    {"ShapeN", "l*", .lower = lower_shapes},
    {"Size", "l", .lower = lower_size},
    {"Squeeze", "t", lower_squeeze, .attributes = "squeeze_dims"},
    {"Tile", "ti", .lower = lower_tile},
    {0},
};
