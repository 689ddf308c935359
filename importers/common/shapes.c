/* Shapes and axes that may be computed. Each function uses a literal or a `like` operand where it
 * can, and only otherwise `blank`, which ends a run of fused ops. */
#include "importers/common/lowering.h"

sheaf_node *sheaf_lower_sizes(sheaf_lowering *call, sheaf_node *tensor, size_t first, size_t end) {
    sheaf_node *all = cast(call, APPLY(call, "shape", tensor), SHEAF_INT64);
    return APPLY(call, "gather", all, sheaf_lower_axes(call, first, end, SIZE_MAX));
}

sheaf_node *sheaf_lower_size(sheaf_lowering *call, sheaf_node *tensor, size_t axis) {
    sheaf_node *size =
        APPLY(call, "gather", APPLY(call, "shape", tensor), number(call, (int64_t)axis));
    return cast(call, size, SHEAF_INT64);
}

sheaf_node *sheaf_lower_shape(sheaf_lowering *call, size_t count, sheaf_node *const *parts) {
    sheaf_node **operands = sheaf_builder_allocate(call->builder, count + 1, sizeof *operands);
    if (!operands)
        return NULL;
    operands[count] = number(call, 0);
    for (size_t i = 0; i < count; i++)
        operands[i] = APPLY(call, "reshape", cast(call, parts[i], SHEAF_INT64), number(call, -1));
    return sheaf_lower_apply(call, "concatenate", count + 1, operands);
}

/* What is known of a shape before the program runs. */
typedef struct static_shape {
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK]; /* SHEAF_ANY_SIZE where it is not known, or is given so */
    size_t unknown_count;          /* of sizes that are computed */
    size_t untraced_count;         /* of those that are not some tensor's size */
    bool is_open;                  /* a size is given as -1 */
    sheaf_node *source;            /* a tensor that has exactly this shape, or NULL */
} static_shape;

static bool has_sizes(const sheaf_node *tensor, size_t rank, const sheaf_static_integer *sizes) {
    for (size_t axis = 0; axis < rank; axis++) {
        const sheaf_static_integer *size = &sizes[axis];
        if (size->is_known ? size->number < 0 || size->number != size_of(tensor, axis)
                           : size->tensor != tensor || size->axis != axis)
            return false;
    }
    return rank_of(tensor) == rank;
}

static static_shape static_shape_of(sheaf_lowering *call, sheaf_node *shape) {
    static_shape found = {.rank = sheaf_lower_length(call, shape)};
    sheaf_static_integer sizes[SHEAF_MAX_RANK];
    for (size_t axis = 0; axis < found.rank; axis++) {
        sheaf_static_integer size = sizes[axis] = sheaf_static_integer_at(shape, axis);
        found.sizes[axis] = size.is_known ? size.number : SHEAF_ANY_SIZE;
        found.unknown_count += !size.is_known;
        found.untraced_count += !size.is_known && !size.tensor;
        found.is_open |= size.is_known && size.number == -1;
        found.source = size.tensor ? size.tensor : found.source;
    }
    if (found.source && !has_sizes(found.source, found.rank, sizes))
        found.source = NULL;
    return found;
}

static sheaf_node *literal_sizes(sheaf_lowering *call, const static_shape *shape) {
    return sheaf_build_sizes(call->builder, shape->rank, shape->sizes);
}

static sheaf_node *blank(sheaf_lowering *call, sheaf_node *shape, const static_shape *known) {
    sheaf_node *made = APPLY(call, "blank", SHAPE(call, shape));
    if (known->unknown_count == known->rank)
        return made;
    return APPLY(call, "ensure_shape", made, literal_sizes(call, known));
}

sheaf_node *sheaf_lower_broadcast(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *shape) {
    static_shape known = static_shape_of(call, shape);
    if (!known.unknown_count)
        return APPLY(call, "broadcast_to", tensor, literal_sizes(call, &known));
    return APPLY(call, "broadcast_like", tensor,
                 known.source ? known.source : blank(call, shape, &known));
}

sheaf_node *sheaf_lower_like(sheaf_lowering *call, sheaf_node *shape) {
    sheaf_node *filled =
        sheaf_lower_broadcast(call, sheaf_build_scalar(call->builder, SHEAF_BOOL, 0), shape);
    return is_op(filled, "broadcast_like") ? filled->operands[1] : filled;
}

static bool has_zero(const static_shape *shape) {
    for (size_t axis = 0; axis < shape->rank; axis++)
        if (!shape->sizes[axis])
            return true;
    return false;
}

sheaf_node *sheaf_lower_reshape(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *shape) {
    static_shape known = static_shape_of(call, shape);
    if (known.source)
        return APPLY(call, "reshape_like", tensor, known.source);
    size_t open_count = known.unknown_count + known.is_open;
    if (!open_count || (open_count == 1 && !known.untraced_count && !has_zero(&known)))
        return APPLY(call, "reshape", tensor, literal_sizes(call, &known));
    /* Beside a size of 0, a -1 stands for what the other sizes leave of those that are not 0. */
    shape =
        FORMULA(call,
                "old, new: let kept = where(any(equal(new, 0)), maximum(old, 1), old) "
                "in where(equal(new, -1), floor_divide(prod(kept), prod(maximum(new, 1))), new)",
                sheaf_lower_sizes(call, tensor, 0, rank_of(tensor)), SHAPE(call, shape));
    return APPLY(call, "reshape_like", tensor, blank(call, shape, &known));
}

sheaf_node *sheaf_lower_merge_axes(sheaf_lowering *call, sheaf_node *tensor, size_t first,
                                   size_t end) {
    if (end == first + 1)
        return tensor;
    if (first == 0 && end == rank_of(tensor))
        return APPLY(call, "reshape", tensor, number(call, -1));
    sheaf_node *merged = APPLY(call, "prod", sheaf_lower_sizes(call, tensor, first, end));
    return sheaf_lower_reshape(call, tensor,
                               SHAPE(call, sheaf_lower_sizes(call, tensor, 0, first), merged,
                                     sheaf_lower_sizes(call, tensor, end, rank_of(tensor))));
}

sheaf_node *sheaf_lower_move_axes(sheaf_lowering *call, sheaf_node *tensor, size_t first,
                                  size_t count, size_t to) {
    int64_t order[SHEAF_MAX_RANK];
    if (first == to || !count)
        return tensor;
    for (size_t axis = 0, other = 0; axis < rank_of(tensor); axis++) {
        other += other == first ? count : 0;
        order[axis] = (int64_t)(axis >= to && axis < to + count ? first + axis - to : other++);
    }
    return APPLY(call, "transpose", tensor,
                 sheaf_build_sizes(call->builder, rank_of(tensor), order));
}

sheaf_node *sheaf_lower_extend_rank(sheaf_lowering *call, sheaf_node *tensor, size_t count) {
    size_t rank = rank_of(tensor);
    if (!count)
        return tensor;
    return APPLY(call, "expand_dims", tensor, sheaf_lower_axes(call, rank, rank + count, SIZE_MAX));
}

sheaf_node *sheaf_lower_iota(sheaf_lowering *call, sheaf_node *like) {
    sheaf_node *flat = APPLY(call, "arange_like", like);
    return rank_of(like) == 1 ? flat : APPLY(call, "reshape_like", flat, like);
}

sheaf_node *sheaf_lower_range(sheaf_lowering *call, sheaf_node *count) {
    return sheaf_lower_iota(call, sheaf_lower_like(call, SHAPE(call, count)));
}

sheaf_node *sheaf_lower_computed_axes(sheaf_lowering *call, sheaf_node *given, size_t rank) {
    sheaf_node *count = int64(call, (int64_t)rank), *all = SHAPE(call, given);
    sheaf_node *fits = FORMULA(
        call, "axes, rank: logical_and(less(axes, rank), less_equal(-rank, axes))", all, count);
    all = APPLY(call, "remainder", sheaf_lower_require(call, all, fits, "an axis is out of range"),
                count);
    if (sheaf_static_count(all) == 1)
        return all;
    sheaf_node *are_distinct = FORMULA(
        call, "axes: equal(sum(cast(equal(expand_dims(axes, 1), axes), int32)), size(axes))", all);
    return sheaf_lower_require(call, all, are_distinct, "an axis is given twice");
}

sheaf_node *sheaf_lower_order_ending_in(sheaf_lowering *call, sheaf_node *axes, size_t rank) {
    return FORMULA(call,
                   "all, axes: cast(argsort(any(equal(expand_dims(all, 1), axes), 1)), int64)",
                   sheaf_lower_range(call, int64(call, (int64_t)rank)), axes);
}

/* Each element of the result is gathered from its place among the flat elements. */
sheaf_node *sheaf_lower_permute(sheaf_lowering *call, sheaf_node *tensor, sheaf_node *order) {
    size_t rank = rank_of(tensor);
    sheaf_node *sizes = sheaf_lower_sizes(call, tensor, 0, rank), *places = int64(call, 0);
    sheaf_node *all = sheaf_lower_range(call, int64(call, (int64_t)rank));
    for (size_t axis = 0; axis < rank; axis++) {
        sheaf_node *source = APPLY(call, "gather", order, number(call, (int64_t)axis));
        places = FORMULA(call,
                         "places, steps, sizes, all, source: expand_dims(places, -1) + "
                         "steps * prod(where(greater(all, source), sizes, 1))",
                         places, sheaf_lower_range(call, APPLY(call, "gather", sizes, source)),
                         sizes, all, source);
    }
    return APPLY(call, "gather", sheaf_lower_merge_axes(call, tensor, 0, rank), places);
}
