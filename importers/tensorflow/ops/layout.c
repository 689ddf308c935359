/* Joining, splitting, padding and reordering. */
#include "importers/tensorflow/ops/ops.h"

static sheaf_node *join(sheaf_lowering *call, const char *builtin, size_t count,
                        sheaf_node *const *parts, int64_t axis) {
    sheaf_node **operands = sheaf_builder_allocate(call->builder, count + 1, sizeof *operands);
    if (!operands)
        return NULL;
    memcpy(operands, parts, count * sizeof *operands);
    operands[count] = number(call, axis);
    return sheaf_lower_apply(call, builtin, count + 1, operands);
}

/* A computed axis is moved to the end, and back again. */
static sheaf_node *lower_concatenate(sheaf_lowering *call) {
    size_t count = call->count - 1, rank = rank_of(call->in[0]);
    sheaf_node *axis = call->in[count];
    if (is_literal(axis) || sheaf_static_count(axis) != 1 || !is_in(axis, SHEAF_INTEGERS))
        return join(call, "concatenate", count, call->in, sheaf_lower_constant(call, axis, "axis"));
    sheaf_node *order =
        sheaf_lower_order_ending_in(call, sheaf_lower_computed_axes(call, axis, rank), rank);
    for (size_t i = 0; i < count && sheaf_lower_expect_rank(call, call->in[i], rank, rank); i++)
        call->in[i] = sheaf_lower_permute(call, call->in[i], order);
    return sheaf_lower_permute(call, join(call, "concatenate", count, call->in, -1),
                               cast(call, APPLY(call, "argsort", order), SHEAF_INT64));
}

static sheaf_node *lower_pack(sheaf_lowering *call) {
    return join(call, "stack", call->count, call->in, sheaf_tf_integer(call, "axis", 0));
}

static sheaf_node *lower_offsets(sheaf_lowering *call) {
    size_t rank = sheaf_lower_length(call, call->in[1]);
    int64_t unit[SHEAF_MAX_RANK] = {0};
    unit[sheaf_lower_axis(call, sheaf_lower_constant(call, call->in[0], "axis"), rank)] = 1;
    sheaf_node *along =
        cast(call, sheaf_build_sizes(call->builder, rank, unit), dtype_of(call->in[1]));
    sheaf_node *offset = APPLY(call, "multiply", along, number(call, 0));
    tf_values outputs = sheaf_tf_values(call->builder, call->count - 1);
    for (size_t i = 0; i < outputs.count; i++) {
        outputs.items[i].node = offset;
        offset = APPLY(call, "add", offset, APPLY(call, "multiply", along, call->in[i + 1]));
    }
    return sheaf_tf_return(call, outputs);
}

/* As many values as an attribute asks for. */
static tf_values make_outputs(sheaf_lowering *call, const char *attribute) {
    int64_t count = sheaf_tf_integer(call, attribute, -1);
    if (count < 0 || count > SHEAF_TF_MAX_RESULTS)
        SHEAF_REFUSE(call->builder, "%s must be from 0 to the limit of %d", attribute,
                     SHEAF_TF_MAX_RESULTS);
    return sheaf_tf_values(call->builder, (size_t)count);
}

/* `x`, if it has `size` elements along `axis`. */
static sheaf_node *with_size(sheaf_lowering *call, sheaf_node *x, size_t axis, sheaf_node *size) {
    return sheaf_lower_require(call, x, APPLY(call, "equal", sheaf_lower_size(call, x, axis), size),
                               "the parts do not add up to the size of the axis");
}

static sheaf_node *lower_unpack(sheaf_lowering *call) {
    tf_values outputs = make_outputs(call, "num");
    size_t axis = sheaf_lower_axis(call, sheaf_tf_integer(call, "axis", 0), rank_of(call->in[0]));
    sheaf_node *x = with_size(call, call->in[0], axis, int64(call, (int64_t)outputs.count));
    for (size_t i = 0; i < outputs.count; i++)
        outputs.items[i].node =
            APPLY(call, "gather", x, number(call, (int64_t)i), number(call, (int64_t)axis));
    return sheaf_tf_return(call, outputs);
}

static sheaf_node *split(sheaf_lowering *call, sheaf_node *x, size_t axis, sheaf_node *sizes,
                         tf_values outputs) {
    sheaf_node *start = int64(call, 0);
    x = with_size(call, x, axis, APPLY(call, "sum", sizes));
    for (size_t i = 0; i < outputs.count; i++) {
        sheaf_node *size = APPLY(call, "gather", sizes, number(call, (int64_t)i));
        outputs.items[i].node = sheaf_lower_slice_axis(call, x, axis, start, size);
        start = APPLY(call, "add", start, size);
    }
    return sheaf_tf_return(call, outputs);
}

static sheaf_node *lower_split_evenly(sheaf_lowering *call) {
    sheaf_node *x = call->in[1];
    size_t axis =
        sheaf_lower_axis(call, sheaf_lower_constant(call, call->in[0], "axis"), rank_of(x));
    tf_values outputs = make_outputs(call, "num_split");
    sheaf_node *count = int64(call, (int64_t)outputs.count);
    sheaf_node *size = APPLY(call, "floor_divide", sheaf_lower_size(call, x, axis), count);
    return split(call, x, axis, APPLY(call, "broadcast_to", size, count), outputs);
}

/* A size of -1 takes what the others leave. */
static sheaf_node *lower_split(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *sizes = cast(call, call->in[1], SHEAF_INT64);
    size_t axis =
        sheaf_lower_axis(call, sheaf_lower_constant(call, call->in[2], "axis"), rank_of(x));
    sheaf_node *taken = APPLY(call, "sum", APPLY(call, "maximum", sizes, number(call, 0)));
    sheaf_node *left = APPLY(call, "subtract", sheaf_lower_size(call, x, axis), taken);
    sizes = APPLY(call, "where", APPLY(call, "equal", sizes, number(call, -1)), left, sizes);
    return split(call, x, axis, sizes, make_outputs(call, "num_split"));
}

static sheaf_node *pad_with_zeros(sheaf_lowering *call, sheaf_node *x, sheaf_node *widths) {
    if (is_literal(widths))
        return APPLY(call, "pad", x, widths);
    widths = cast(call, widths, SHEAF_INT64);
    sheaf_node *shape = APPLY(call, "add", sheaf_lower_sizes(call, x, 0, rank_of(x)),
                              APPLY(call, "sum", widths, number(call, 1)));
    return APPLY(call, "pad_like", x,
                 APPLY(call, "gather", widths, number(call, 0), number(call, 1)),
                 sheaf_lower_like(call, shape));
}

static sheaf_node *lower_pad(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *widths = call->in[1];
    sheaf_lower_expect_rank(call, widths, 2, 2);
    sheaf_node *padded = pad_with_zeros(call, x, widths);
    if (call->count == 2)
        return padded;
    sheaf_node *inside = FORMULA(call, "x: broadcast_like(true, x)", x);
    return APPLY(call, "where", pad_with_zeros(call, inside, widths), padded, call->in[2]);
}

static sheaf_node *lower_reverse(sheaf_lowering *call) {
    if (!is_literal(call->in[1]))
        return SHEAF_UNSUPPORTED(call->builder, "%s with computed axes", call->op_name);
    return APPLY(call, "flip", call->in[0], call->in[1]);
}

static sheaf_node *lower_transpose(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *order = call->in[1];
    if (is_literal(order))
        return APPLY(call, "transpose", x, order);
    int64_t rank = (int64_t)rank_of(x);
    order = APPLY(call, "ensure_shape", order, sheaf_build_sizes(call->builder, 1, &rank));
    return sheaf_lower_permute(call, x, sheaf_lower_computed_axes(call, order, rank_of(x)));
}

static sheaf_node *lower_inverse(sheaf_lowering *call) {
    return cast(call, APPLY(call, "argsort", call->in[0]), dtype_of(call->in[0]));
}

const tf_op sheaf_tf_layout_ops[] = {
    {"ConcatOffset", "iii*", .lower = lower_offsets},
    {"ConcatV2", "ttt*", .lower = lower_concatenate},
    {"InvertPermutation", "i", .lower = lower_inverse},
    {"Pack", "tt*", lower_pack, .attributes = "axis"},
    {"Pad", "ti", .lower = lower_pad},
    {"PadV2", "tit", .lower = lower_pad},
    {"ReverseV2", "ti", .lower = lower_reverse},
    {"Split", "it", lower_split_evenly, .attributes = "num_split"},
    {"SplitV", "tii", lower_split, .attributes = "num_split"},
    {"Transpose", "ti", .lower = lower_transpose},
    {"Unpack", "t", lower_unpack, .attributes = "axis num"},
    {0},
};
