/* Ops that only move elements: transposing, flipping, joining, slicing and padding. */
#include <stdlib.h>

#include "computations/op.h"
#include "computations/ops/ops.h"

/* All but joining are copies between strided layouts. */

typedef struct strided {
    char *first;
    ptrdiff_t strides[SHEAF_MAX_RANK]; /* in bytes */
} strided;

/* The row-major layout of a tensor that is not empty. */
static strided strided_of(const sheaf_operand *tensor) {
    strided layout = {.first = tensor->elements};
    ptrdiff_t stride = (ptrdiff_t)element_size(tensor);
    for (size_t axis = tensor->rank; axis-- > 0; stride *= tensor->sizes[axis])
        layout.strides[axis] = stride;
    return layout;
}

/* The axes from `rank` on are dense on both sides, and are copied as one run of bytes. */
typedef struct walk {
    size_t rank, run;
    const int64_t *sizes;
    const ptrdiff_t *to, *from;
} walk;

static void copy_axis(const walk *copy, size_t axis, char *to, const char *from) {
    ptrdiff_t size = copy->sizes[axis], to_stride = copy->to[axis], from_stride = copy->from[axis];
    if (axis + 1 < copy->rank)
        for (ptrdiff_t i = 0; i < size; i++) {
            copy_axis(copy, axis + 1, to + i * to_stride, from + i * from_stride);
            sheaf_pace((size_t)i, (size_t)labs(to_stride));
        }
    else if (copy->run == sizeof(float))
        SHEAF_EACH_RUN (first, length, (size_t)size)
            for (ptrdiff_t i = (ptrdiff_t)first; i < (ptrdiff_t)(first + length); i++)
                memcpy(to + i * to_stride, from + i * from_stride, sizeof(float));
    else
        for (ptrdiff_t i = 0; i < size; sheaf_pace((size_t)i++, copy->run))
            copy_bytes(to + i * to_stride, from + i * from_stride, copy->run);
}

static bool extends_run(const walk *copy, size_t axis) {
    ptrdiff_t run = (ptrdiff_t)copy->run;
    return copy->sizes[axis] == 1 || (copy->to[axis] == run && copy->from[axis] == run);
}

/* Copies an element for each index of `shape`, which gives the dtype too and is not empty. */
static void strided_copy(const sheaf_operand *shape, const strided *to, const strided *from) {
    walk copy = {shape->rank, element_size(shape), shape->sizes, to->strides, from->strides};
    while (copy.rank && extends_run(&copy, copy.rank - 1))
        copy.run *= (size_t)copy.sizes[--copy.rank];
    if (copy.rank)
        copy_axis(&copy, 0, to->first, from->first);
    else
        copy_bytes(to->first, from->first, copy.run);
}

/* The operand's axis that becomes `axis`. Without an order, they are reversed. */
static size_t source_axis(const sheaf_operand *order, size_t axis, size_t rank) {
    return order ? sheaf_axis_at(order, axis, rank) : rank - 1 - axis;
}

static sheaf_status infer_transpose(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *order = optional_operand(call, 1);
    SHEAF_TRY(sheaf_check_axes(order, x->rank));
    if (order && element_count(order) != x->rank)
        return sheaf_fail(SHEAF_INVALID, "expected an order of all %zu axes, found %zu", x->rank,
                          element_count(order));
    for (size_t axis = 0; axis < x->rank; axis++)
        result->sizes[axis] = x->sizes[source_axis(order, axis, x->rank)];
    return SHEAF_OK;
}

static sheaf_status run_transpose(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands, *order = optional_operand(call, 1);
    if (!element_count(x))
        return SHEAF_OK;
    if (x->rank == 2 && source_axis(order, 0, 2) == 1) {
        sheaf_matrix_kernel run = sheaf_matrix_find(call->kernels, SHEAF_TRANSPOSE, x->dtype);
        run((size_t)x->sizes[0], (size_t)x->sizes[1], call->result->elements, x->elements);
        return SHEAF_OK;
    }
    strided to = strided_of(call->result), dense = strided_of(x), from = dense;
    for (size_t axis = 0; axis < x->rank; axis++)
        from.strides[axis] = dense.strides[source_axis(order, axis, x->rank)];
    strided_copy(call->result, &to, &from);
    return SHEAF_OK;
}

static sheaf_node *transpose_gradient(sheaf_backward *step) {
    if (step->node->operand_count == 1)
        return APPLY(step, "transpose", step->gradient);
    sheaf_operand order = sheaf_operand_of_node(step->operands[1]);
    size_t rank = rank_of(step->node);
    int64_t inverse[SHEAF_MAX_RANK] = {0};
    for (size_t axis = 0; axis < rank; axis++)
        inverse[source_axis(&order, axis, rank)] = (int64_t)axis;
    return APPLY(step, "transpose", step->gradient,
                 sheaf_build_sizes(step->builder, rank, inverse));
}

static sheaf_status infer_flip(const sheaf_op_call *call, sheaf_operand *result) {
    return sheaf_check_axes(optional_operand(call, 1), result->rank);
}

static sheaf_status run_flip(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    if (!element_count(x))
        return SHEAF_OK;
    unsigned flipped = sheaf_axis_bits(optional_operand(call, 1), x->rank);
    strided to = strided_of(call->result), from = strided_of(x);
    for (size_t axis = 0; axis < x->rank; axis++) {
        if (flipped >> axis & 1) {
            from.first += (x->sizes[axis] - 1) * from.strides[axis];
            from.strides[axis] = -from.strides[axis];
        }
    }
    strided_copy(x, &to, &from);
    return SHEAF_OK;
}

static sheaf_node *flip_gradient(sheaf_backward *step) {
    size_t count = step->node->operand_count;
    sheaf_node *operands[] = {step->gradient, step->operands[count - 1]};
    return sheaf_build_apply(step->builder, "flip", count, operands);
}

/* Joining: the operands are the parts, and then the axis. */

static sheaf_status infer_concatenate(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *last = &call->operands[call->count - 1];
    SHEAF_TRY(sheaf_check_axis(last, result->rank));
    size_t joined = sheaf_axis_at(last, 0, result->rank);
    for (const sheaf_operand *part = call->operands + 1; part < last; part++) {
        SHEAF_TRY(sheaf_check_same_dtype(call->operands, part));
        bool fits = part->rank == result->rank;
        for (size_t axis = 0; fits && axis < part->rank; axis++)
            fits = axis == joined || merge_size(&result->sizes[axis], part->sizes[axis]);
        if (!fits)
            return sheaf_mismatched(result, part, "differ in more than the joined axis");
        int64_t *total = &result->sizes[joined];
        if (*total == SHEAF_ANY_SIZE || part->sizes[joined] == SHEAF_ANY_SIZE)
            *total = SHEAF_ANY_SIZE;
        else if (__builtin_add_overflow(*total, part->sizes[joined], total))
            return sheaf_fail(SHEAF_INVALID, "the result would be too large");
    }
    return SHEAF_OK;
}

static sheaf_status infer_stack(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *last = &call->operands[call->count - 1];
    SHEAF_TRY(sheaf_check_axis(last, result->rank + 1));
    for (const sheaf_operand *part = call->operands + 1; part < last; part++) {
        SHEAF_TRY(sheaf_check_same_dtype(result, part));
        SHEAF_TRY(sheaf_merge_shape(result, part));
    }
    SHEAF_TRY(sheaf_append_size(result, 1));
    size_t added = sheaf_axis_at(last, 0, result->rank);
    for (size_t axis = result->rank - 1; axis > added; axis--)
        result->sizes[axis] = result->sizes[axis - 1];
    result->sizes[added] = (int64_t)call->count - 1;
    return SHEAF_OK;
}

static sheaf_status run_join(const sheaf_op_call *call) {
    const sheaf_operand *result = call->result, *last = &call->operands[call->count - 1];
    size_t axis = sheaf_axis_at(last, 0, result->rank), size = element_size(result);
    axis_split split = split_at(result, axis);
    size_t row_width = split.size * split.inner * size, offset = 0;
    for (const sheaf_operand *part = call->operands; part < last; part++) {
        size_t width = size_product(part, axis, part->rank) * size;
        SHEAF_EACH_PACED (row, width ? split.outer : 0, width)
            copy_bytes((char *)result->elements + row * row_width + offset,
                       (const char *)part->elements + row * width, width);
        offset += width;
    }
    return SHEAF_OK;
}

/* Where each part starts along the axis. The compiler folds this once it knows the sizes. */
static sheaf_node *part_offsets(const sheaf_backward *step) {
    size_t parts = step->node->operand_count - 1;
    sheaf_node **sizes = sheaf_builder_allocate(step->builder, parts + 1, sizeof *sizes);
    if (!sizes)
        return NULL;
    sizes[0] = sizes[parts] = integer_constant(step, 0); /* the first offset, and the axis */
    for (size_t i = 1; i < parts; i++)
        sizes[i] = APPLY(step, "size", step->operands[i - 1], step->operands[parts]);
    return APPLY(step, "cumsum", sheaf_build_apply(step->builder, "stack", parts + 1, sizes));
}

static sheaf_node *concatenate_gradient(sheaf_backward *step) {
    if (!step->shared)
        step->shared = part_offsets(step);
    sheaf_operand axis = sheaf_operand_of_node(step->operands[step->node->operand_count - 1]);
    size_t rank = rank_of(step->node);
    int64_t unit[SHEAF_MAX_RANK] = {0};
    unit[sheaf_axis_at(&axis, 0, rank)] = 1;
    sheaf_node *offset =
        APPLY(step, "gather", step->shared, integer_constant(step, (int64_t)step->index));
    sheaf_node *starts =
        APPLY(step, "multiply", offset, sheaf_build_sizes(step->builder, rank, unit));
    return APPLY(step, "slice_like", step->gradient, starts, step->operands[step->index]);
}

static sheaf_node *stack_gradient(sheaf_backward *step) {
    sheaf_node *axis = step->operands[step->node->operand_count - 1];
    return APPLY(step, "gather", step->gradient, integer_constant(step, (int64_t)step->index),
                 axis);
}

/* Slicing takes a window out of a whole tensor, and padding puts one into a whole of zeros. */

static sheaf_status check_per_axis(const sheaf_operand *list, size_t rank, const char *what) {
    int64_t count = list->rank ? list->sizes[0] : 1;
    if (list->rank <= 1 && merge_size(&count, (int64_t)rank) &&
        (rank == 0 || sheaf_dtype_in(list->dtype, SHEAF_INTEGERS)))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "expected an integer %s for each of %zu axes, found %s", what,
                      rank, sheaf_operand_label(list).text);
}

/* 1 if there are no strides, and 0 if they are not known yet. */
static wide_integer stride_at(const sheaf_operand *strides, size_t axis) {
    return !strides ? 1 : strides->elements ? integer_at(strides, axis) : 0;
}

static sheaf_status check_strides(const sheaf_operand *strides, size_t rank) {
    if (!strides)
        return SHEAF_OK;
    SHEAF_TRY(check_per_axis(strides, rank, "stride"));
    for (size_t axis = 0; strides->elements && axis < rank; axis++)
        if (!integer_at(strides, axis))
            return sheaf_fail(SHEAF_INVALID, "the stride of axis %zu is 0", axis);
    return SHEAF_OK;
}

/* How many elements lie `stride` apart from `start` on, in an axis of `size`. It is negative if
 * they start outside it, other than just beyond the end that they go towards. */
static wide_integer room_from(wide_integer start, wide_integer stride, wide_integer size) {
    wide_integer left = stride > 0 ? size - start : start + 1, step = stride > 0 ? stride : -stride;
    return left < 0 || left > size ? -1 : (left + step - 1) / step;
}

/* Checks as much as is known. */
static sheaf_status check_window(const sheaf_operand *whole, const sheaf_operand *starts,
                                 const sheaf_operand *strides, const sheaf_operand *window) {
    if (whole->rank != window->rank)
        return sheaf_mismatched(whole, window, "differ in rank");
    SHEAF_TRY(check_per_axis(starts, whole->rank, "start"));
    SHEAF_TRY(check_strides(strides, whole->rank));
    for (size_t axis = 0; axis < whole->rank; axis++) {
        wide_integer stride = stride_at(strides, axis);
        int64_t end = whole->sizes[axis] == SHEAF_ANY_SIZE ? INT64_MAX : whole->sizes[axis];
        int64_t size = window->sizes[axis] == SHEAF_ANY_SIZE ? 0 : window->sizes[axis];
        wide_integer start = starts->elements ? integer_at(starts, axis) : stride < 0 ? end - 1 : 0;
        if (stride && room_from(start, stride, end) < size)
            return sheaf_fail(SHEAF_INVALID,
                              "%" PRId64 " elements from %s%s%s do not fit in axis %zu of %s", size,
                              sheaf_integer_label(start).text, strides ? " in strides of " : "",
                              strides ? sheaf_integer_label(stride).text : "", axis,
                              sheaf_operand_label(whole).text);
    }
    return SHEAF_OK;
}

static sheaf_status infer_slice(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *starts = x + 1, *sizes = x + 2;
    const sheaf_operand *strides = optional_operand(call, 3);
    SHEAF_TRY(check_per_axis(sizes, x->rank, "size"));
    result->rank = 0;
    SHEAF_TRY(sheaf_append_list(result, sizes, SHEAF_ANY_SIZE));
    SHEAF_TRY(check_window(x, starts, strides, result));
    for (size_t axis = 0; axis < x->rank; axis++) {
        wide_integer stride = stride_at(strides, axis);
        if (result->sizes[axis] != SHEAF_ANY_SIZE)
            continue;
        if (!starts->elements || !stride)
            return sheaf_fail(SHEAF_INVALID, "a size of -1 needs literal %s",
                              stride ? "starts" : "strides");
        if (x->sizes[axis] != SHEAF_ANY_SIZE)
            result->sizes[axis] =
                (int64_t)room_from(integer_at(starts, axis), stride, x->sizes[axis]);
    }
    return SHEAF_OK;
}

static sheaf_status infer_slice_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[2]);
    return check_window(call->operands, &call->operands[1], optional_operand(call, 3), result);
}

static sheaf_status infer_pad_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[2]);
    return check_window(result, &call->operands[1], optional_operand(call, 3), call->operands);
}

enum direction {
    SLICE,
    PAD
};

static sheaf_status move_window(const sheaf_op_call *call, const sheaf_operand *starts) {
    bool padding = call->op->operation == PAD;
    const sheaf_operand *whole = padding ? call->result : call->operands;
    const sheaf_operand *window = padding ? call->operands : call->result;
    const sheaf_operand *strides = optional_operand(call, 3);
    sheaf_status status = check_window(whole, starts, strides, window);
    if (status)
        return sheaf_annotate(sheaf_recode(status, SHEAF_FAILED), "%s", call->op->name);
    if (padding)
        sheaf_operand_clear(whole);
    if (!element_count(window))
        return SHEAF_OK;
    strided dense = strided_of(window), within = strided_of(whole);
    for (size_t axis = 0; axis < whole->rank; axis++) {
        within.first += (ptrdiff_t)integer_at(starts, axis) * within.strides[axis];
        if (window->sizes[axis] > 1) /* or else the stride may be too large to multiply */
            within.strides[axis] *= (ptrdiff_t)stride_at(strides, axis);
    }
    strided_copy(window, padding ? &within : &dense, padding ? &dense : &within);
    return SHEAF_OK;
}

/* Most slices narrow one axis. They can be so small that checking them in general would take longer
 * than copying them. False if this is not one, or does not fit. */
static bool take_columns(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands, *starts = x + 1, *window = call->result;
    size_t rows = 1, width = element_size(x), stride = width, offset = 0, axis = x->rank;
    if (call->op->operation == PAD || call->count > 3 || starts->dtype != SHEAF_INT32)
        return false;
    while (axis--) {
        int64_t start = ((const int32_t *)starts->elements)[axis], size = window->sizes[axis];
        bool is_outer = width < stride;
        if (start < 0 || !size || size > x->sizes[axis] - start ||
            (is_outer && size < x->sizes[axis]))
            return false;
        offset += (size_t)start * stride;
        rows *= is_outer ? (size_t)size : 1;
        width *= is_outer ? 1 : (size_t)size;
        stride *= is_outer ? 1 : (size_t)x->sizes[axis];
    }
    SHEAF_EACH_PACED (row, rows, width)
        copy_bytes((char *)window->elements + row * width,
                   (const char *)x->elements + offset + row * stride, width);
    return true;
}

static sheaf_status run_window(const sheaf_op_call *call) {
    if (take_columns(call))
        return SHEAF_OK;
    return move_window(call, &call->operands[1]);
}

static sheaf_node *window_gradient(sheaf_backward *step) {
    const char *opposite = step->node->detail.op->operation == PAD ? "slice_like" : "pad_like";
    size_t count = step->node->operand_count;
    sheaf_node *operands[] = {step->gradient, step->operands[1], step->operands[0],
                              step->operands[count - 1]};
    return sheaf_build_apply(step->builder, opposite, count, operands);
}

/* As in NumPy, widths are one number, one [before, after] pair, or a pair for each axis. */
enum side {
    BEFORE,
    AFTER
};

static wide_integer width_at(const sheaf_operand *widths, size_t axis, enum side side) {
    return integer_at(widths, widths->rank == 2 ? axis * 2 + side : widths->rank * side);
}

static sheaf_status infer_pad(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *widths = x + 1;
    if (!widths->elements || !sheaf_dtype_in(widths->dtype, SHEAF_INTEGERS) || widths->rank > 2 ||
        (widths->rank > 0 && widths->sizes[widths->rank - 1] != 2) ||
        (widths->rank == 2 && widths->sizes[0] != (int64_t)x->rank))
        return sheaf_unexpected("a literal [before, after] for each axis", widths);
    result->rank = 0;
    for (size_t axis = 0; axis < x->rank; axis++) {
        wide_integer before = width_at(widths, axis, BEFORE), after = width_at(widths, axis, AFTER);
        if (before < 0 || after < 0)
            return sheaf_fail(SHEAF_INVALID, "a width for axis %zu is negative", axis);
        int64_t size = x->sizes[axis];
        SHEAF_TRY(sheaf_append_size(result, size == SHEAF_ANY_SIZE ? size : before + size + after));
    }
    return SHEAF_OK;
}

static void read_starts(const sheaf_operand *widths, size_t rank, int64_t *starts) {
    for (size_t axis = 0; axis < rank; axis++)
        starts[axis] = (int64_t)width_at(widths, axis, BEFORE);
}

static sheaf_status run_pad(const sheaf_op_call *call) {
    size_t rank = call->result->rank;
    int64_t starts[SHEAF_MAX_RANK];
    read_starts(&call->operands[1], rank, starts);
    return move_window(call, &(sheaf_operand){SHEAF_INT64, 1, {(int64_t)rank}, starts});
}

static sheaf_node *pad_gradient(sheaf_backward *step) {
    sheaf_operand widths = sheaf_operand_of_node(step->operands[1]);
    int64_t starts[SHEAF_MAX_RANK] = {0};
    read_starts(&widths, rank_of(step->node), starts);
    sheaf_node *list = sheaf_build_sizes(step->builder, rank_of(step->node), starts);
    return APPLY(step, "slice_like", step->gradient, list, step->operands[0]);
}

const sheaf_op sheaf_layout_ops[] = {
    {"transpose", SHEAF_OP_TRANSPOSE, 1, 2, SHEAF_ANY_FAMILY, .infer = infer_transpose,
     .kernel = run_transpose, .gradient = transpose_gradient},
    {"flip", SHEAF_OP_PLAIN, 1, 2, SHEAF_ANY_FAMILY, .infer = infer_flip, .kernel = run_flip,
     .gradient = flip_gradient},
    {"concatenate", SHEAF_OP_PLAIN, 2, UINT_MAX, SHEAF_ANY_FAMILY, .infer = infer_concatenate,
     .kernel = run_join, .gradient = concatenate_gradient},
    {"stack", SHEAF_OP_PLAIN, 2, UINT_MAX, SHEAF_ANY_FAMILY, .infer = infer_stack,
     .kernel = run_join, .gradient = stack_gradient},
    {"slice", SHEAF_OP_PLAIN, 3, 4, SHEAF_ANY_FAMILY, .operation = SLICE, .infer = infer_slice,
     .kernel = run_window, .gradient = window_gradient},
    {"slice_like", SHEAF_OP_PLAIN, 3, 4, SHEAF_ANY_FAMILY, .shape_only = OPERAND(2),
     .operation = SLICE, .infer = infer_slice_like, .kernel = run_window,
     .gradient = window_gradient},
    {"pad", SHEAF_OP_PLAIN, 2, 2, SHEAF_ANY_FAMILY, .operation = PAD, .infer = infer_pad,
     .kernel = run_pad, .gradient = pad_gradient},
    {"pad_like", SHEAF_OP_PLAIN, 3, 4, SHEAF_ANY_FAMILY, .shape_only = OPERAND(2), .operation = PAD,
     .infer = infer_pad_like, .kernel = run_window, .gradient = window_gradient},
    {0},
};
