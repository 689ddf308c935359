/* Constant folding of small tensors.
 *
 * An imported graph computes its shapes and axes, whereas Sheaf's ops take literals and `like`
 * operands. So an op on literals is run at once, and a size is traced back to the axis that it was
 * read from. */
#include "compiler/machine.h"
#include "importers/common/lowering.h"

enum {
    FOLDING_STEPS = 16, /* what running an op counts for, against the limit on nodes */
    MOST_FOLDED = 64,   /* elements, in a result and in each operand that is read */
    MOST_STEPS = 64     /* back from a size to its source */
};

int64_t sheaf_static_count(const sheaf_node *tensor) {
    if (!tensor)
        return 0;
    int64_t count = 1;
    for (size_t axis = 0; axis < tensor->type->tensor.rank; axis++) {
        int64_t size = tensor->type->tensor.sizes[axis];
        if (size == SHEAF_ANY_SIZE || __builtin_mul_overflow(count, size, &count))
            return SHEAF_ANY_SIZE;
    }
    return count;
}

static sheaf_static_integer literal_at(const sheaf_node *node, size_t index) {
    const sheaf_value *tensor = is_literal(node) ? node->detail.value : NULL;
    if (!tensor || !sheaf_dtype_in(tensor->tensor.dtype, SHEAF_INTEGERS) ||
        index >= tensor->tensor.count)
        return (sheaf_static_integer){0};
    return (sheaf_static_integer){
        true, .number = sheaf_integer_at(tensor->tensor.dtype, tensor->tensor.elements, index)};
}

static sheaf_static_integer size_at(sheaf_node *tensor, size_t axis) {
    if (axis >= tensor->type->tensor.rank)
        return (sheaf_static_integer){0};
    int64_t size = tensor->type->tensor.sizes[axis];
    if (size == SHEAF_ANY_SIZE)
        return (sheaf_static_integer){.tensor = sheaf_node_origin(tensor), .axis = axis};
    return (sheaf_static_integer){true, .number = size};
}

static bool holds_sizes(const sheaf_node *node) {
    return node->type->tensor.dtype == SHEAF_INT32 || node->type->tensor.dtype == SHEAF_INT64;
}

/* The part of a joined vector that has element `*index`. */
static sheaf_node *find_part(const sheaf_node *joined, size_t *index) {
    for (size_t i = 0; i + 1 < joined->operand_count; i++) {
        int64_t count = sheaf_static_count(joined->operands[i]);
        if (count == SHEAF_ANY_SIZE)
            return NULL;
        if (*index < (size_t)count)
            return joined->operands[i];
        *index -= (size_t)count;
    }
    return NULL;
}

/* The operand that element `*index` of `node` is a copy of, or NULL. */
static sheaf_node *step_back(const sheaf_node *node, size_t *index) {
    if (node->form != SHEAF_FORM_OP)
        return NULL;
    sheaf_node *source = node->operands[0];
    if (node->detail.op->kind == SHEAF_OP_VIEW ||
        (node->detail.op->kind == SHEAF_OP_CAST && holds_sizes(node) && holds_sizes(source)))
        return source;
    if (node->type->tensor.rank == 1 && (is_op(node, "stack") || is_op(node, "concatenate")))
        return find_part(node, index);
    bool gathers = is_op(node, "gather");
    bool is_dense_slice = is_op(node, "slice") && node->operand_count == 3;
    if (source->type->tensor.rank != 1 || !(gathers || is_dense_slice))
        return NULL;
    sheaf_static_integer place = literal_at(node->operands[1], gathers ? *index : 0);
    *index = (size_t)place.number + (gathers ? 0 : *index);
    return place.is_known && place.number >= 0 ? source : NULL;
}

sheaf_static_integer sheaf_static_integer_at(sheaf_node *integers, size_t index) {
    bool is_narrow = false;
    for (size_t step = 0; integers && step < MOST_STEPS; step++) {
        integers = sheaf_node_origin(integers);
        is_narrow |= integers->type->tensor.dtype == SHEAF_INT32;
        if (is_op(integers, "size") && integers->operands[0]->type->tensor.rank == 1 &&
            integers->operand_count == 1)
            return size_at(integers->operands[0], index);
        if (is_literal(integers) || is_op(integers, "shape")) {
            sheaf_static_integer found = is_literal(integers)
                                             ? literal_at(integers, index)
                                             : size_at(integers->operands[0], index);
            return is_narrow && found.number != (int32_t)found.number ? (sheaf_static_integer){0}
                                                                      : found;
        }
        integers = step_back(integers, &index);
    }
    return (sheaf_static_integer){0};
}

/* The literal for integers that are all known, though their operands are not. */
static sheaf_node *gather_known(sheaf_builder *builder, sheaf_node *node, size_t count) {
    int64_t wide[MOST_FOLDED];
    int32_t narrow[MOST_FOLDED];
    for (size_t i = 0; i < count; i++) {
        sheaf_static_integer element = sheaf_static_integer_at(node, i);
        if (!element.is_known)
            return node;
        wide[i] = element.number;
        narrow[i] = (int32_t)element.number;
    }
    sheaf_dtype dtype = node->type->tensor.dtype;
    SHEAF_SCOPED sheaf_value *tensor = NULL;
    if (!sheaf_builder_check(
            builder, sheaf_value_tensor(dtype, node->type->tensor.rank, node->type->tensor.sizes,
                                        dtype == SHEAF_INT32 ? (void *)narrow : wide, &tensor)))
        return NULL;
    return sheaf_build_literal(builder, tensor);
}

static bool has_known_operands(const sheaf_node *node) {
    for (size_t i = 0; i < node->operand_count; i++) {
        int64_t count = sheaf_static_count(node->operands[i]);
        if (count == SHEAF_ANY_SIZE || (sheaf_op_reads(node->detail.op, i) &&
                                        (!is_literal(node->operands[i]) || count > MOST_FOLDED)))
            return false;
    }
    return true;
}

/* A function that takes nothing and does what `node` does. */
static sheaf_status isolate(const sheaf_node *node, sheaf_value **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node **operands = sheaf_builder_allocate(builder, node->operand_count, sizeof *operands);
    sheaf_build_parameter(builder, NULL);
    for (size_t i = 0; operands && i < node->operand_count; i++)
        operands[i] = is_literal(node->operands[i])
                          ? sheaf_build_literal(builder, node->operands[i]->detail.value)
                          : sheaf_build_zeros(builder, node->operands[i]->type);
    sheaf_node *copy = sheaf_build_op(builder, node->detail.op, node->operand_count, operands);
    SHEAF_TRY(sheaf_builder_finish(builder, sheaf_build_lambda(builder, copy), &computation));
    return sheaf_value_function(computation, out);
}

/* Uses the portable kernels, so that a graph becomes the same program on every machine. */
static sheaf_status evaluate(sheaf_lowering *call, const sheaf_node *node, sheaf_value **out) {
    if (!*call->engine) {
        SHEAF_SCOPED sheaf_kernels *kernels = NULL;
        SHEAF_TRY(sheaf_kernels_create("portable", false, &kernels));
        SHEAF_TRY(sheaf_engine_create(kernels, call->engine));
    }
    sheaf_machine machine = {*call->engine, .fuel = INT64_MAX};
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_SCOPED sheaf_frame *frame = NULL;
    SHEAF_TRY(isolate(node, &function));
    SHEAF_TRY(sheaf_frame_create(&machine, function, &frame));
    return sheaf_frame_run(frame, &machine, out);
}

/* An op that fails is left to fail when it is run, if it ever is. */
static sheaf_node *run_now(sheaf_lowering *call, sheaf_node *node) {
    SHEAF_SCOPED sheaf_value *result = NULL;
    if (!sheaf_builder_spend(call->builder, FOLDING_STEPS))
        return NULL;
    sheaf_status status = evaluate(call, node, &result);
    if (status && status->code != SHEAF_FAILED && status->code != SHEAF_INVALID)
        return sheaf_builder_fail(call->builder, status);
    sheaf_release(status);
    return result ? sheaf_build_literal(call->builder, result) : node;
}

sheaf_node *sheaf_lower_fold(sheaf_lowering *call, sheaf_node *node) {
    if (!node || node->form != SHEAF_FORM_OP)
        return node;
    if (is_op(node, "where") && !node->type->tensor.rank && is_literal(node->operands[0]))
        return node
            ->operands[*(const bool *)node->operands[0]->detail.value->tensor.elements ? 1 : 2];
    int64_t count = sheaf_static_count(node);
    bool is_exact = sheaf_dtype_in(node->type->tensor.dtype, SHEAF_INTEGERS | SHEAF_BOOLEANS);
    if (count == SHEAF_ANY_SIZE || count > (is_exact ? MOST_FOLDED : 1))
        return node;
    if (holds_sizes(node))
        node = gather_known(call->builder, node, (size_t)count);
    return node && !is_literal(node) && has_known_operands(node) ? run_now(call, node) : node;
}
