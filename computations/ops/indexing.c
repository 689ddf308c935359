/* Ops that read or write at indexes which are known only while running. */
#include "computations/ops/ops.h"
#include "kernels/totals.h"

static sheaf_status check_index_dtype(const sheaf_operand *indices) {
    return sheaf_dtype_in(indices->dtype, SHEAF_INTEGERS)
               ? SHEAF_OK
               : sheaf_unexpected("integer indices", indices);
}

/* Kernels check all their indexes first, so a bad one fails even if nothing would be read at it. */
static sheaf_status check_range(const sheaf_op_call *call, const sheaf_operand *indices,
                                const char *noun, int64_t end) {
    SHEAF_EACH_PACED (i, element_count(indices), 1) {
        wide_integer index = integer_at(indices, i);
        if (index < 0 || index >= end)
            return sheaf_fail(SHEAF_FAILED, "%s: %s %s is outside [0, %" PRId64 ")", call->op->name,
                              noun, sheaf_integer_label(index).text, end);
    }
    return SHEAF_OK;
}

/* The shape of `x` with that of the indices in place of one axis. */
static sheaf_status infer_gathered(const sheaf_op_call *call, const sheaf_operand *axis,
                                   sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *indices = x + 1;
    SHEAF_TRY(sheaf_check_has_axis(x));
    SHEAF_TRY(check_index_dtype(indices));
    SHEAF_TRY(sheaf_check_axis(axis, x->rank));
    size_t replaced = sheaf_axis_at(axis, 0, x->rank);
    result->rank = replaced;
    for (size_t i = 0; i < indices->rank; i++)
        SHEAF_TRY(sheaf_append_size(result, indices->sizes[i]));
    for (size_t i = replaced + 1; i < x->rank; i++)
        SHEAF_TRY(sheaf_append_size(result, x->sizes[i]));
    return SHEAF_OK;
}

static sheaf_status infer_gather(const sheaf_op_call *call, sheaf_operand *result) {
    return infer_gathered(call, optional_operand(call, 2), result);
}

static sheaf_status run_gather(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands, *indices = x + 1;
    size_t axis = sheaf_axis_at(optional_operand(call, 2), 0, x->rank);
    SHEAF_TRY(check_range(call, indices, "index", x->sizes[axis]));
    axis_split split = split_at(x, axis);
    size_t width = split.inner * element_size(x), count = element_count(indices);
    const char *in = x->elements;
    char *out = call->result->elements;
    for (size_t outer = 0; outer < split.outer;
         sheaf_pace(outer++, count * split.inner), in += split.size * width)
        for (size_t i = 0; i < count; sheaf_pace(i++, split.inner), out += width)
            copy_bytes(out, in + (size_t)integer_at(indices, i) * width, width);
    return SHEAF_OK;
}

/* The axis that follows `required` other operands, or 0. */
static sheaf_node *axis_after(const sheaf_backward *step, size_t required) {
    return step->node->operand_count > required ? step->operands[required]
                                                : integer_constant(step, 0);
}

static sheaf_node *gather_gradient(sheaf_backward *step) {
    sheaf_node *zeros = APPLY(step, "zeros_like", step->operands[0]);
    return APPLY(step, "scatter_add", zeros, step->operands[1], step->gradient,
                 axis_after(step, 2));
}

static sheaf_status infer_scatter_add(const sheaf_op_call *call, sheaf_operand *result) {
    sheaf_operand gathered = *result;
    SHEAF_TRY(infer_gathered(call, optional_operand(call, 3), &gathered));
    SHEAF_TRY(sheaf_check_same_dtype(result, &call->operands[2]));
    return sheaf_annotate(sheaf_merge_shape(&gathered, &call->operands[2]), "the updates");
}

/* A row that gets more updates than this would drift, so it gets running totals. */
#define MOST_DIRECT 256

static axis_split scatter_split(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    return split_at(x, sheaf_axis_at(optional_operand(call, 3), 0, x->rank));
}

/* How many rows can have totals. */
static size_t most_totalled(const sheaf_op_call *call, axis_split split) {
    size_t most = element_count(&call->operands[1]) / (MOST_DIRECT + 1);
    if (!split.outer || !sheaf_dtype_in(call->operands->dtype, SHEAF_FLOATS))
        return 0;
    return most < split.size ? most : split.size;
}

/* The totals, the index of each row that has them, and a count for each row of the table. Only the
 * counts of the rows that are named are touched, so the table's size costs no time. */
static size_t scatter_scratch(const sheaf_op_call *call) {
    axis_split split = scatter_split(call);
    size_t most = most_totalled(call, split);
    return most * (split.inner * sizeof(sheaf_total) + sizeof(size_t)) +
           (most ? split.size * sizeof(uint32_t) : 0);
}

typedef struct totalled {
    size_t count;
    sheaf_total *totals;
    size_t *rows;
    uint32_t *updates; /* of each row; above MOST_DIRECT, the rest is its place in `rows` plus 1 */
} totalled;

static totalled find_totalled(const sheaf_op_call *call, axis_split split) {
    const sheaf_operand *indices = &call->operands[1];
    size_t most = most_totalled(call, split), count = element_count(indices);
    totalled found = {.totals = call->scratch};
    if (!most)
        return found;
    found.rows = (size_t *)(found.totals + most * split.inner);
    found.updates = (uint32_t *)(found.rows + most);
    SHEAF_EACH_PACED (i, count, 1)
        found.updates[(size_t)integer_at(indices, i)] = 0;
    SHEAF_EACH_PACED (i, count, 1) {
        size_t row = (size_t)integer_at(indices, i);
        if (found.updates[row] < MOST_DIRECT) {
            found.updates[row]++;
        } else if (found.updates[row] == MOST_DIRECT) {
            found.rows[found.count++] = row;
            found.updates[row] += (uint32_t)found.count;
        }
    }
    return found;
}

static sheaf_status run_scatter_add(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands, *indices = x + 1;
    axis_split split = scatter_split(call);
    SHEAF_TRY(check_range(call, indices, "index", (int64_t)split.size));
    sheaf_elementwise_kernel add = sheaf_elementwise_find(call->kernels, SHEAF_ADD, x->dtype);
    size_t inner = split.inner, width = inner * element_size(x), count = element_count(indices);
    const char *update = call->operands[2].elements;
    char *out = call->result->elements;
    if (out != x->elements) /* the compiler can have it work in place */
        copy_bytes(out, x->elements, split.outer * split.size * width);
    totalled busy = find_totalled(call, split);
    for (size_t outer = 0; outer < split.outer;
         sheaf_pace(outer++, count * inner), out += split.size * width) {
        SHEAF_EACH_PACED (i, busy.count, inner)
            sheaf_totals_start(x->dtype, inner, busy.totals + i * inner,
                               out + busy.rows[i] * width);
        for (size_t i = 0; i < count; sheaf_pace(i++, inner), update += width) {
            size_t row = (size_t)integer_at(indices, i);
            if (busy.count && busy.updates[row] > MOST_DIRECT)
                sheaf_totals_add(x->dtype, inner,
                                 busy.totals + (busy.updates[row] - MOST_DIRECT - 1) * inner,
                                 update);
            else
                add(inner, out + row * width, (const void *[]){out + row * width, update}, 0);
        }
        SHEAF_EACH_PACED (i, busy.count, inner)
            sheaf_totals_read(x->dtype, inner, busy.totals + i * inner, out + busy.rows[i] * width);
    }
    return SHEAF_OK;
}

static sheaf_node *scatter_add_gradient(sheaf_backward *step) {
    if (step->index == 0)
        return step->gradient;
    return APPLY(step, "gather", step->gradient, step->operands[1], axis_after(step, 3));
}

/* Gives `picked` the shape of `rows` without its last axis, which the indices must have too. */
static sheaf_status infer_picked(const sheaf_operand *rows, const sheaf_operand *indices,
                                 sheaf_operand *picked) {
    SHEAF_TRY(sheaf_check_has_axis(rows));
    SHEAF_TRY(check_index_dtype(indices));
    take_shape(picked, rows);
    picked->rank--;
    return sheaf_annotate(sheaf_merge_shape(picked, indices), "each row needs one label");
}

static sheaf_status infer_pick(const sheaf_op_call *call, sheaf_operand *result) {
    return infer_picked(&call->operands[0], &call->operands[1], result);
}

static sheaf_status infer_unpick(const sheaf_op_call *call, sheaf_operand *result) {
    sheaf_operand picked = *result;
    SHEAF_TRY(infer_picked(&call->operands[2], &call->operands[1], &picked));
    take_shape(result, &call->operands[2]);
    return sheaf_merge_shape(&picked, call->operands);
}

enum direction {
    PICK,
    UNPICK
};

/* The usual case, with nothing but the copies in its loop. False if a label is out of range. */
static bool pick_floats(bool picking, size_t count, size_t columns, const int32_t *labels,
                        const float *in, float *out) {
    SHEAF_EACH_PACED (row, count, 1) {
        if (labels[row] < 0 || (size_t)labels[row] >= columns)
            return false;
        size_t cell = row * columns + (size_t)labels[row];
        out[picking ? row : cell] = in[picking ? cell : row];
    }
    return true;
}

static sheaf_status run_pick(const sheaf_op_call *call) {
    bool picking = call->op->operation == PICK;
    const sheaf_operand *rows = picking ? call->operands : call->result,
                        *labels = &call->operands[1];
    int64_t columns = rows->sizes[rows->rank - 1];
    if (!picking)
        sheaf_operand_clear(rows);
    if (labels->dtype == SHEAF_INT32 && rows->dtype == SHEAF_FLOAT32 &&
        pick_floats(picking, element_count(labels), (size_t)columns, labels->elements,
                    call->operands->elements, call->result->elements))
        return SHEAF_OK;
    SHEAF_TRY(check_range(call, labels, "label", columns));
    const char *in = call->operands->elements;
    char *out = call->result->elements;
    size_t size = element_size(rows);
    SHEAF_EACH_PACED (row, element_count(labels), 1) {
        size_t cell = row * (size_t)columns + (size_t)integer_at(labels, row);
        copy_bytes(out + (picking ? row : cell) * size, in + (picking ? cell : row) * size, size);
    }
    return SHEAF_OK;
}

static sheaf_node *pick_gradient(sheaf_backward *step) {
    return APPLY(step, "unpick", step->gradient, step->operands[1], step->operands[0]);
}

static sheaf_node *unpick_gradient(sheaf_backward *step) {
    return APPLY(step, "pick", step->gradient, step->operands[1]);
}

static sheaf_status infer_one_hot(const sheaf_op_call *call, sheaf_operand *result) {
    result->dtype = SHEAF_FLOAT32;
    return sheaf_append_count(result, &call->operands[1]);
}

static sheaf_status run_one_hot(const sheaf_op_call *call) {
    const sheaf_operand *indices = call->operands;
    axis_split rows = split_at(call->result, indices->rank);
    sheaf_operand_clear(call->result);
    SHEAF_EACH_PACED (row, rows.outer, 1) {
        wide_integer index = integer_at(indices, row);
        if (index >= 0 && index < (wide_integer)rows.size)
            ((float *)call->result->elements)[row * rows.size + (size_t)index] = 1;
    }
    return SHEAF_OK;
}

static sheaf_status infer_bincount(const sheaf_op_call *call, sheaf_operand *result) {
    *result = (sheaf_operand){.dtype = SHEAF_INT32};
    return sheaf_append_count(result, &call->operands[1]);
}

static sheaf_status run_bincount(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    SHEAF_TRY(check_range(call, x, "value", call->result->sizes[0]));
    sheaf_operand_clear(call->result);
    uint32_t *counts = call->result->elements; /* unsigned, to wrap like any other sum */
    SHEAF_EACH_PACED (i, element_count(x), 1)
        counts[(size_t)integer_at(x, i)]++;
    return SHEAF_OK;
}

static sheaf_status infer_arange(const sheaf_op_call *call, sheaf_operand *result) {
    return sheaf_append_count(result, call->operands);
}

static sheaf_status infer_arange_like(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *like = call->operands, *axes = optional_operand(call, 1);
    SHEAF_TRY(sheaf_check_axes(axes, like->rank));
    *result = (sheaf_operand){.dtype = SHEAF_INT64};
    unsigned counted = sheaf_axis_bits(axes, like->rank);
    wide_integer count = 1;
    for (size_t axis = 0; axis < like->rank && count <= INT64_MAX; axis++) {
        if (!(counted >> axis & 1))
            continue;
        if (like->sizes[axis] == SHEAF_ANY_SIZE)
            return sheaf_append_size(result, SHEAF_ANY_SIZE);
        count *= like->sizes[axis];
    }
    return sheaf_append_size(result, count);
}

static sheaf_status run_arange(const sheaf_op_call *call) {
    SHEAF_EACH_PACED (i, element_count(call->result), 1)
        sheaf_integer_put(call->result->dtype, call->result->elements, i, i);
    return SHEAF_OK;
}

const sheaf_op sheaf_indexing_ops[] = {
    {"gather", SHEAF_OP_PLAIN, 2, 3, SHEAF_ANY_FAMILY, .infer = infer_gather, .kernel = run_gather,
     .gradient = gather_gradient},
    {"scatter_add", SHEAF_OP_PLAIN, 3, 4, SHEAF_NUMBERS, .infer = infer_scatter_add,
     .scratch = scatter_scratch, .kernel = run_scatter_add, .gradient = scatter_add_gradient},
    {"pick", SHEAF_OP_PLAIN, 2, 2, SHEAF_ANY_FAMILY, .operation = PICK, .infer = infer_pick,
     .kernel = run_pick, .gradient = pick_gradient},
    {"unpick", SHEAF_OP_PLAIN, 3, 3, SHEAF_ANY_FAMILY, .shape_only = OPERAND(2),
     .operation = UNPICK, .infer = infer_unpick, .kernel = run_pick, .gradient = unpick_gradient},
    {"one_hot", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .infer = infer_one_hot,
     .kernel = run_one_hot},
    {"bincount", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .infer = infer_bincount,
     .kernel = run_bincount},
    {"arange", SHEAF_OP_PLAIN, 1, 1, SHEAF_INTEGERS, .infer = infer_arange, .kernel = run_arange},
    {"arange_like", SHEAF_OP_PLAIN, 1, 2, SHEAF_ANY_FAMILY, .shape_only = OPERAND(0),
     .infer = infer_arange_like, .kernel = run_arange},
    {0},
};
