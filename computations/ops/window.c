/* Slicing takes a window out of a whole tensor, and padding puts one into a whole of zeros. */
#include "computations/ops/ops.h"
#include "computations/ops/strided.h"

static sheaf_status check_per_axis(const sheaf_operand *list, size_t rank, const char *what) {
    int64_t count = list->rank ? list->sizes[0] : 1;
    if (list->rank <= 1 && merge_size(&count, (int64_t)rank) &&
        (rank == 0 || sheaf_dtype_in(list->dtype, SHEAF_INTEGERS)))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "expected an integer %s for each of %zu axes, found %s", what,
                      rank, sheaf_operand_label(list).text);
}

/* Checks as much as is known. */
static sheaf_status check_window(const sheaf_operand *whole, const sheaf_operand *starts,
                                 const sheaf_operand *window) {
    if (whole->rank != window->rank)
        return sheaf_mismatched(whole, window, "differ in rank");
    SHEAF_TRY(check_per_axis(starts, whole->rank, "start"));
    for (size_t axis = 0; axis < whole->rank; axis++) {
        wide_integer start = starts->elements ? integer_at(starts, axis) : 0;
        int64_t size = window->sizes[axis] == SHEAF_ANY_SIZE ? 0 : window->sizes[axis];
        if (start < 0 ||
            (whole->sizes[axis] != SHEAF_ANY_SIZE && start + size > whole->sizes[axis]))
            return sheaf_fail(
                SHEAF_INVALID, "%" PRId64 " elements from %s do not fit in axis %zu of %s", size,
                sheaf_integer_label(start).text, axis, sheaf_operand_label(whole).text);
    }
    return SHEAF_OK;
}

static sheaf_status infer_slice(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *starts = x + 1, *sizes = x + 2;
    SHEAF_TRY(check_per_axis(sizes, x->rank, "size"));
    result->rank = 0;
    SHEAF_TRY(sheaf_append_list(result, sizes, SHEAF_ANY_SIZE));
    SHEAF_TRY(check_window(x, starts, result));
    for (size_t axis = 0; axis < x->rank; axis++) {
        if (result->sizes[axis] != SHEAF_ANY_SIZE)
            continue;
        if (!starts->elements)
            return sheaf_fail(SHEAF_INVALID, "a size of -1 needs literal starts");
        if (x->sizes[axis] != SHEAF_ANY_SIZE)
            result->sizes[axis] = x->sizes[axis] - (int64_t)integer_at(starts, axis);
    }
    return SHEAF_OK;
}

static sheaf_status infer_slice_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[2]);
    return check_window(call->operands, &call->operands[1], result);
}

static sheaf_status infer_pad_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[2]);
    return check_window(result, &call->operands[1], call->operands);
}

enum direction {
    SLICE,
    PAD
};

static sheaf_status move_window(const sheaf_op_call *call, const sheaf_operand *starts) {
    bool padding = call->op->operation == PAD;
    const sheaf_operand *whole = padding ? call->result : call->operands;
    const sheaf_operand *window = padding ? call->operands : call->result;
    sheaf_status status = check_window(whole, starts, window);
    if (status)
        return sheaf_annotate(sheaf_recode(status, SHEAF_FAILED), "%s", call->op->name);
    if (padding)
        sheaf_operand_clear(whole);
    if (!element_count(window))
        return SHEAF_OK;
    sheaf_strided dense = sheaf_strided_of(window), within = sheaf_strided_of(whole);
    for (size_t axis = 0; axis < whole->rank; axis++)
        within.first += (ptrdiff_t)integer_at(starts, axis) * within.strides[axis];
    sheaf_strided_copy(window, padding ? &within : &dense, padding ? &dense : &within);
    return SHEAF_OK;
}

static sheaf_status run_window(const sheaf_op_call *call) {
    return move_window(call, &call->operands[1]);
}

static sheaf_node *window_gradient(sheaf_backward *step) {
    const char *opposite = step->node->detail.op->operation == PAD ? "slice_like" : "pad_like";
    return APPLY(step, opposite, step->gradient, step->operands[1], step->operands[0]);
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

const sheaf_op sheaf_window_ops[] = {
    {"slice", SHEAF_OP_PLAIN, 3, 3, SHEAF_ANY_FAMILY, .operation = SLICE, .infer = infer_slice,
     .kernel = run_window, .gradient = window_gradient},
    {"slice_like", SHEAF_OP_PLAIN, 3, 3, SHEAF_ANY_FAMILY, .shape_only = OPERAND(2),
     .operation = SLICE, .infer = infer_slice_like, .kernel = run_window,
     .gradient = window_gradient},
    {"pad", SHEAF_OP_PLAIN, 2, 2, SHEAF_ANY_FAMILY, .operation = PAD, .infer = infer_pad,
     .kernel = run_pad, .gradient = pad_gradient},
    {"pad_like", SHEAF_OP_PLAIN, 3, 3, SHEAF_ANY_FAMILY, .shape_only = OPERAND(2), .operation = PAD,
     .infer = infer_pad_like, .kernel = run_window, .gradient = window_gradient},
    {0},
};
