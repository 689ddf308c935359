/* Shapes that may be computed. Each function uses a literal or a `like` where it can, and only
 * otherwise `blank`, which ends a run of fused ops. */
#include "importers/tensorflow/ops/ops.h"

sheaf_node *sheaf_tf_sizes(tf_call *call, sheaf_node *tensor, size_t first, size_t end) {
    sheaf_node *all = cast(call, APPLY(call, "shape", tensor), SHEAF_INT64);
    return APPLY(call, "gather", all, sheaf_tf_axes(call, first, end, SIZE_MAX));
}

sheaf_node *sheaf_tf_size(tf_call *call, sheaf_node *tensor, size_t axis) {
    sheaf_node *size =
        APPLY(call, "gather", APPLY(call, "shape", tensor), number(call, (int64_t)axis));
    return cast(call, size, SHEAF_INT64);
}

sheaf_node *sheaf_tf_join(tf_call *call, size_t count, sheaf_node *const *parts) {
    sheaf_node **operands = sheaf_builder_allocate(call->builder, count + 1, sizeof *operands);
    if (!operands)
        return NULL;
    operands[count] = number(call, 0);
    for (size_t i = 0; i < count; i++)
        operands[i] = APPLY(call, "reshape", cast(call, parts[i], SHEAF_INT64), number(call, -1));
    return sheaf_tf_apply(call, "concatenate", count + 1, operands);
}

/* What is known of a shape. */
typedef struct outline {
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK]; /* SHEAF_ANY_SIZE where it is not known, or is given so */
    size_t unknown_count;          /* of sizes that are computed */
    size_t unexplained_count;      /* of those among them that are no tensor's */
    bool is_open;                  /* a size is given as -1 */
    sheaf_node *model;             /* a tensor that has this very shape, or NULL */
} outline;

static bool has_sizes(const sheaf_node *tensor, size_t rank, const tf_integer *sizes) {
    for (size_t axis = 0; axis < rank; axis++) {
        const tf_integer *size = &sizes[axis];
        if (size->is_known ? size->number < 0 || size->number != size_of(tensor, axis)
                           : size->tensor != tensor || size->axis != axis)
            return false;
    }
    return rank_of(tensor) == rank;
}

static outline outline_of(tf_call *call, sheaf_node *shape) {
    outline found = {.rank = sheaf_tf_length(call, shape)};
    tf_integer sizes[SHEAF_MAX_RANK];
    for (size_t axis = 0; axis < found.rank; axis++) {
        tf_integer size = sizes[axis] = sheaf_tf_integer_at(shape, axis);
        found.sizes[axis] = size.is_known ? size.number : SHEAF_ANY_SIZE;
        found.unknown_count += !size.is_known;
        found.unexplained_count += !size.is_known && !size.tensor;
        found.is_open |= size.is_known && size.number == -1;
        found.model = size.tensor ? size.tensor : found.model;
    }
    if (found.model && !has_sizes(found.model, found.rank, sizes))
        found.model = NULL;
    return found;
}

static sheaf_node *literal_sizes(tf_call *call, const outline *shape) {
    return sheaf_build_sizes(call->builder, shape->rank, shape->sizes);
}

static sheaf_node *blank(tf_call *call, sheaf_node *shape, const outline *known) {
    sheaf_node *made = APPLY(call, "blank", SHAPE(call, shape));
    if (known->unknown_count == known->rank)
        return made;
    return APPLY(call, "ensure_shape", made, literal_sizes(call, known));
}

sheaf_node *sheaf_tf_broadcast(tf_call *call, sheaf_node *tensor, sheaf_node *shape) {
    outline known = outline_of(call, shape);
    if (!known.unknown_count)
        return APPLY(call, "broadcast_to", tensor, literal_sizes(call, &known));
    return APPLY(call, "broadcast_like", tensor,
                 known.model ? known.model : blank(call, shape, &known));
}

sheaf_node *sheaf_tf_like(tf_call *call, sheaf_node *shape) {
    sheaf_node *filled =
        sheaf_tf_broadcast(call, sheaf_build_scalar(call->builder, SHEAF_BOOL, 0), shape);
    return is_op(filled, "broadcast_like") ? filled->operands[1] : filled;
}

static bool has_zero(const outline *shape) {
    for (size_t axis = 0; axis < shape->rank; axis++)
        if (!shape->sizes[axis])
            return true;
    return false;
}

sheaf_node *sheaf_tf_reshape(tf_call *call, sheaf_node *tensor, sheaf_node *shape) {
    outline known = outline_of(call, shape);
    if (known.model)
        return APPLY(call, "reshape_like", tensor, known.model);
    size_t open_count = known.unknown_count + known.is_open;
    if (!open_count || (open_count == 1 && !known.unexplained_count && !has_zero(&known)))
        return APPLY(call, "reshape", tensor, literal_sizes(call, &known));
    /* Beside a size of 0, a -1 stands for what the other sizes leave of those that are not 0. */
    shape =
        FORMULA(call,
                "old, new: let kept = where(any(equal(new, 0)), maximum(old, 1), old) "
                "in where(equal(new, -1), floor_divide(prod(kept), prod(maximum(new, 1))), new)",
                sheaf_tf_sizes(call, tensor, 0, rank_of(tensor)), SHAPE(call, shape));
    return APPLY(call, "reshape_like", tensor, blank(call, shape, &known));
}

sheaf_node *sheaf_tf_merge_axes(tf_call *call, sheaf_node *tensor, size_t first, size_t end) {
    if (end == first + 1)
        return tensor;
    if (first == 0 && end == rank_of(tensor))
        return APPLY(call, "reshape", tensor, number(call, -1));
    sheaf_node *merged = APPLY(call, "prod", sheaf_tf_sizes(call, tensor, first, end));
    return sheaf_tf_reshape(call, tensor,
                            SHAPE(call, sheaf_tf_sizes(call, tensor, 0, first), merged,
                                  sheaf_tf_sizes(call, tensor, end, rank_of(tensor))));
}

sheaf_node *sheaf_tf_move_axes(tf_call *call, sheaf_node *tensor, size_t first, size_t count,
                               size_t to) {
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

sheaf_node *sheaf_tf_extend_rank(tf_call *call, sheaf_node *tensor, size_t count) {
    size_t rank = rank_of(tensor);
    if (!count)
        return tensor;
    return APPLY(call, "expand_dims", tensor, sheaf_tf_axes(call, rank, rank + count, SIZE_MAX));
}

sheaf_node *sheaf_tf_positions(tf_call *call, sheaf_node *like) {
    int64_t count = sheaf_tf_count(like);
    sheaf_node *flat =
        count == SHEAF_ANY_SIZE
            ? FORMULA(call, "x: cumsum(broadcast_like(const(int64, 1), x)) - 1", like)
            : APPLY(call, "arange", int64(call, count));
    return rank_of(like) == 1 ? flat : APPLY(call, "reshape_like", flat, like);
}

sheaf_node *sheaf_tf_range(tf_call *call, sheaf_node *count) {
    return sheaf_tf_positions(call, sheaf_tf_like(call, SHAPE(call, count)));
}

sheaf_node *sheaf_tf_compact(tf_call *call, sheaf_node *mask) {
    sheaf_node *order = APPLY(call, "argsort", APPLY(call, "logical_not", mask));
    sheaf_node *count = APPLY(call, "sum", cast(call, mask, SHEAF_INT64));
    return cast(call, sheaf_tf_window(call, order, 0, int64(call, 0), count), SHEAF_INT64);
}

sheaf_node *sheaf_tf_window(tf_call *call, sheaf_node *tensor, size_t axis, sheaf_node *start,
                            sheaf_node *count) {
    tf_integer first = sheaf_tf_integer_at(start, 0), size = sheaf_tf_integer_at(count, 0);
    if (!first.is_known || !size.is_known || size.number < 0) {
        sheaf_node *indices =
            APPLY(call, "add", sheaf_tf_range(call, count), cast(call, start, SHEAF_INT64));
        return APPLY(call, "gather", tensor, indices, number(call, (int64_t)axis));
    }
    int64_t starts[SHEAF_MAX_RANK], sizes[SHEAF_MAX_RANK];
    size_t rank = rank_of(tensor);
    for (size_t i = 0; i < rank; i++) {
        starts[i] = i == axis ? first.number : 0;
        sizes[i] = i == axis ? size.number : -1;
    }
    return APPLY(call, "slice", tensor, sheaf_build_sizes(call->builder, rank, starts),
                 sheaf_build_sizes(call->builder, rank, sizes));
}
