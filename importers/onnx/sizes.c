/* Follows the sizes that are open, such as a batch's, through the ops.
 *
 * A type says only `?`, whereas a graph computes its shapes from those sizes. Here each is a
 * product of symbols, so a reshape to [batch, 6, -1, 4] gets a literal shape, and two reshapes can
 * be seen to undo each other. A size that is no such product becomes a new symbol. */
#include "importers/onnx/call.h"

#define UNKNOWN fixed_size(SHEAF_ANY_SIZE)
#define MOST_OPERANDS 16

onnx_size sheaf_onnx_product(size_t count, const onnx_size *sizes) {
    onnx_size total = fixed_size(1);
    for (const onnx_size *size = sizes; size < sizes + count; size++) {
        if (size->factor < 0 || total.symbols & size->symbols ||
            __builtin_mul_overflow(total.factor, size->factor, &total.factor))
            return UNKNOWN;
        total.symbols |= size->symbols;
    }
    return total.factor ? total : fixed_size(0);
}

onnx_size sheaf_onnx_quotient(onnx_size whole, onnx_size part) {
    if (whole.factor < 0 || part.factor <= 0 || whole.factor % part.factor ||
        part.symbols & ~whole.symbols)
        return UNKNOWN;
    return (onnx_size){whole.factor / part.factor, whole.symbols & ~part.symbols};
}

bool sheaf_onnx_is_known(const onnx_shape *shape) {
    int symbols = 0;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        if (shape->sizes[axis].factor < 0)
            return false;
        symbols += __builtin_popcountll(shape->sizes[axis].symbols);
    }
    return symbols <= SHEAF_MAX_RANK;
}

static onnx_size symbol_for(onnx_graph *graph, sheaf_node *tensor, size_t axis, const char *name) {
    for (size_t i = 0; name && *name && i < graph->symbol_count; i++)
        if (graph->symbols[i].name && !strcmp(graph->symbols[i].name, name))
            return (onnx_size){1, 1ULL << i};
    if (graph->symbol_count == SHEAF_COUNT(graph->symbols))
        return UNKNOWN;
    graph->symbols[graph->symbol_count] = (onnx_symbol){tensor, axis, name};
    return (onnx_size){1, 1ULL << graph->symbol_count++};
}

/* For a node that has been visited. */
static onnx_shape recorded(const onnx_graph *graph, const sheaf_node *tensor) {
    onnx_shape shape = {.rank = tensor->type->kind == SHEAF_TENSOR ? rank_of(tensor) : 0};
    const onnx_size *open = tensor->scope && tensor->position < graph->shapes.count
                                ? graph->shapes.items[tensor->position]
                                : NULL;
    for (size_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = open ? open[axis] : fixed_size(size_of(tensor, axis));
    return shape;
}

/* Runs the op's type rule with a number in place of each distinct open size. An axis that comes out
 * as one of those numbers has that size, if it does so for two sets of numbers. */
static onnx_shape by_type_rule(const onnx_graph *graph, const sheaf_node *node, int64_t step) {
    sheaf_operand operands[MOST_OPERANDS], result;
    onnx_size distinct[MOST_OPERANDS * SHEAF_MAX_RANK];
    size_t count = 0;
    for (size_t i = 0; i < node->operand_count; i++) {
        onnx_shape shape = recorded(graph, node->operands[i]);
        operands[i] = sheaf_operand_of_node(node->operands[i]);
        for (size_t axis = 0, j; axis < shape.rank; axis++) {
            if (!shape.sizes[axis].symbols)
                continue;
            for (j = 0; j < count && !is_same_size(distinct[j], shape.sizes[axis]); j++)
                continue;
            distinct[j] = shape.sizes[axis];
            count += j == count;
            operands[i].sizes[axis] = step * (int64_t)(2 * j + 1) + (int64_t)(j * j);
        }
    }
    SHEAF_SCOPED sheaf_status status =
        sheaf_op_infer(node->detail.op, node->operand_count, operands, &result);
    onnx_shape found = {.rank = rank_of(node)};
    for (size_t axis = 0; axis < found.rank; axis++) {
        found.sizes[axis] = UNKNOWN;
        for (size_t j = 0; !status && j < count; j++)
            if (result.sizes[axis] == step * (int64_t)(2 * j + 1) + (int64_t)(j * j))
                found.sizes[axis] = distinct[j];
    }
    return found;
}

/* The open size of a `reshape`, or one of a `broadcast_from`. */
static onnx_size derived_size(const onnx_graph *graph, const sheaf_node *node, size_t axis) {
    bool reshapes = is_op(node, "reshape");
    onnx_shape from = recorded(graph, node->operands[!reshapes]), own = recorded(graph, node);
    if (reshapes) {
        own.sizes[axis] = fixed_size(1);
        return sheaf_onnx_quotient(sheaf_onnx_product(from.rank, from.sizes),
                                   sheaf_onnx_product(own.rank, own.sizes));
    }
    const int64_t *rule = (int64_t *)node->operands[2]->detail.value->tensor.elements + 3 * axis;
    onnx_size size = fixed_size(rule[1]);
    for (size_t i = 0; i < from.rank; i++)
        if (rule[0] >> i & 1)
            size = sheaf_onnx_product(2, (onnx_size[]){size, from.sizes[i]});
    return size;
}

static onnx_size deduce(const onnx_graph *graph, const sheaf_node *node, size_t axis) {
    if (node->form != SHEAF_FORM_OP || node->operand_count > MOST_OPERANDS)
        return UNKNOWN;
    if (is_op(node, "reshape") || is_op(node, "broadcast_from"))
        return derived_size(graph, node, axis);
    if (is_op(node, "reshape_like") || is_op(node, "broadcast_like"))
        return recorded(graph, node->operands[1]).sizes[axis];
    onnx_size size = by_type_rule(graph, node, 1009).sizes[axis];
    return is_same_size(size, by_type_rule(graph, node, 4001).sizes[axis]) ? size : UNKNOWN;
}

/* Visits the nodes up to `last`, oldest first, so that an op's operands have been visited. */
static void visit_nodes(sheaf_lowering *call, const sheaf_node *last) {
    onnx_graph *graph = onnx_of(call)->graph;
    size_t count;
    sheaf_node *const *nodes = sheaf_builder_nodes(call->builder, &count);
    while (last->scope && !has_failed(call) && graph->shapes.count <= last->position) {
        sheaf_node *node = nodes[graph->shapes.count];
        onnx_size *sizes = NULL;
        if (node->type->kind == SHEAF_TENSOR && sheaf_static_count(node) == SHEAF_ANY_SIZE)
            sizes = sheaf_builder_allocate(call->builder, rank_of(node), sizeof *sizes);
        for (size_t axis = 0; sizes && axis < rank_of(node); axis++) {
            sizes[axis] = size_of(node, axis) < 0 ? deduce(graph, node, axis)
                                                  : fixed_size(size_of(node, axis));
            if (sizes[axis].factor < 0 && node->form == SHEAF_FORM_OP)
                sizes[axis] = symbol_for(graph, node, axis, NULL);
        }
        sheaf_builder_check(call->builder, SHEAF_PUSH(&graph->shapes, sizes));
    }
}

void sheaf_onnx_name_sizes(sheaf_lowering *call, sheaf_node *input, const char *const *names) {
    onnx_graph *graph = onnx_of(call)->graph;
    if (input)
        visit_nodes(call, input);
    for (size_t axis = 0; !has_failed(call) && axis < rank_of(input); axis++)
        if (size_of(input, axis) == SHEAF_ANY_SIZE)
            graph->shapes.items[input->position][axis] =
                symbol_for(graph, input, axis, names[axis]);
}

onnx_shape sheaf_onnx_shape_of(sheaf_lowering *call, sheaf_node *tensor) {
    if (!tensor)
        return (onnx_shape){0};
    visit_nodes(call, tensor);
    return recorded(onnx_of(call)->graph, tensor);
}

onnx_size sheaf_onnx_size_at(sheaf_lowering *call, sheaf_node *integers, size_t index) {
    sheaf_static_integer found = sheaf_static_integer_at(integers, index);
    if (found.tensor)
        return sheaf_onnx_shape_of(call, found.tensor).sizes[found.axis];
    return found.is_known && found.number >= 0 ? fixed_size(found.number) : UNKNOWN;
}

/* `false`, in a shape that has three numbers for each axis: see broadcast_from. */
static sheaf_node *derived_from(sheaf_lowering *call, sheaf_node *like, size_t rank,
                                const int64_t *rules) {
    return SHEAF_APPLY(
        call->builder, "broadcast_from", sheaf_build_scalar(call->builder, SHEAF_BOOL, 0), like,
        sheaf_onnx_literal(call, SHEAF_INT64, 1, &(int64_t){3 * (int64_t)rank}, rules));
}

/* The symbols may come from several tensors, so one with an axis for each is made first. */
sheaf_node *sheaf_onnx_like(sheaf_lowering *call, const onnx_shape *shape) {
    const onnx_symbol *symbols = onnx_of(call)->graph->symbols;
    int64_t rules[SHEAF_MAX_RANK][3], own[SHEAF_MAX_RANK][3];
    uint64_t used = 0;
    sheaf_node *all = sheaf_build_scalar(call->builder, SHEAF_BOOL, 0);
    for (size_t axis = 0; axis < shape->rank; axis++) {
        used |= shape->sizes[axis].symbols;
        memcpy(rules[axis], (int64_t[]){0, shape->sizes[axis].factor, 1}, sizeof *rules);
    }
    size_t count = (size_t)__builtin_popcountll(used);
    for (size_t i = 0; i < count; i++, used &= used - 1) {
        int bit = __builtin_ctzll(used);
        for (size_t j = 0; j < count; j++)
            memcpy(own[j], (int64_t[]){j == i ? 1 << symbols[bit].axis : 0, 1, 1}, sizeof *own);
        sheaf_node *one = derived_from(call, symbols[bit].tensor, count, own[0]);
        all = i ? SHEAF_APPLY(call->builder, "logical_or", all, one) : one;
        for (size_t axis = 0; axis < shape->rank; axis++)
            rules[axis][0] |= (int64_t)(shape->sizes[axis].symbols >> bit & 1) << i;
    }
    return derived_from(call, all, shape->rank, rules[0]);
}

int64_t sheaf_onnx_static_size(sheaf_lowering *call, const sheaf_node *tensor, size_t axis) {
    int64_t size = size_of(tensor, axis);
    if (size == SHEAF_ANY_SIZE)
        SHEAF_UNSUPPORTED(call->builder, "this %s along an axis whose size is not fixed",
                          call->op_name);
    else if (size > INT32_MAX)
        SHEAF_REFUSE(call->builder, "an axis of %" PRId64 " elements is too long", size);
    return has_failed(call) ? 1 : size;
}
