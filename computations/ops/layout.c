/* Ops that move every element to a place that the shapes alone decide. */
#include "computations/ops/ops.h"
#include "computations/ops/strided.h"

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
    sheaf_strided to = sheaf_strided_of(call->result), dense = sheaf_strided_of(x), from = dense;
    for (size_t axis = 0; axis < x->rank; axis++)
        from.strides[axis] = dense.strides[source_axis(order, axis, x->rank)];
    sheaf_strided_copy(call->result, &to, &from);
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
    sheaf_strided to = sheaf_strided_of(call->result), from = sheaf_strided_of(x);
    for (size_t axis = 0; axis < x->rank; axis++) {
        if (flipped >> axis & 1) {
            from.first += (x->sizes[axis] - 1) * from.strides[axis];
            from.strides[axis] = -from.strides[axis];
        }
    }
    sheaf_strided_copy(x, &to, &from);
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
        for (size_t row = 0; width && row < split.outer; row++)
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

const sheaf_op sheaf_layout_ops[] = {
    {"transpose", SHEAF_OP_TRANSPOSE, 1, 2, SHEAF_ANY_FAMILY, .infer = infer_transpose,
     .kernel = run_transpose, .gradient = transpose_gradient},
    {"flip", SHEAF_OP_PLAIN, 1, 2, SHEAF_ANY_FAMILY, .infer = infer_flip, .kernel = run_flip,
     .gradient = flip_gradient},
    {"concatenate", SHEAF_OP_PLAIN, 2, UINT_MAX, SHEAF_ANY_FAMILY, .infer = infer_concatenate,
     .kernel = run_join, .gradient = concatenate_gradient},
    {"stack", SHEAF_OP_PLAIN, 2, UINT_MAX, SHEAF_ANY_FAMILY, .infer = infer_stack,
     .kernel = run_join, .gradient = stack_gradient},
    {0},
};
