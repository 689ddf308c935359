/* Makes a term of each of a segment's nodes, now that their sizes are known, and folds small
 * constants. */
#include <string.h>

#include "compiler/graph.h"

enum {
    MOST_FOLDED = 256 /* elements, in a folded result and in each of its operands */
};

static void expand(const sheaf_term *term, size_t index, char *out) {
    const sheaf_operand *source = &term->operands[index]->tensor;
    sheaf_broadcaster broadcaster = sheaf_broadcaster_of(source, &term->tensor);
    sheaf_broadcaster_copy(&broadcaster, 0, term->count, out, source->elements);
}

static sheaf_status fold_map(sheaf_graph *graph, const sheaf_term *term) {
    const void *inputs[3] = {0};
    for (size_t i = 0; i < term->operand_count; i++) {
        char *expanded =
            sheaf_arena_allocate(&graph->arena, term->count, sheaf_element_size(term->operands[i]));
        if (!expanded)
            return sheaf_no_memory();
        expand(term, i, expanded);
        inputs[i] = expanded;
    }
    term->map(term->count, term->tensor.elements, inputs, 0);
    return SHEAF_OK;
}

static sheaf_status fold_kernel(const sheaf_graph *graph, const sheaf_term *term,
                                const sheaf_operand *operands) {
    SHEAF_SCOPED_MEMORY char *block =
        sheaf_reallocate(NULL, term->workspace + SHEAF_SCRATCH_ALIGNMENT, 1);
    if (!block)
        return sheaf_no_memory();
    char *scratch = block + (-(uintptr_t)block % SHEAF_SCRATCH_ALIGNMENT);
    sheaf_op_call call = {.op = term->op,
                          .kernels = graph->kernels,
                          .count = term->operand_count,
                          .operands = operands,
                          .result = &term->tensor,
                          .scratch = scratch};
    return term->op->kernel(&call);
}

static sheaf_status compute(sheaf_graph *graph, const sheaf_term *term,
                            const sheaf_operand *operands) {
    if (term->role == SHEAF_ROLE_KERNEL)
        return fold_kernel(graph, term, operands);
    if (!term->count)
        return SHEAF_OK;
    if (term->role == SHEAF_ROLE_MAP)
        return fold_map(graph, term);
    expand(term, 0, term->tensor.elements);
    return SHEAF_OK;
}

/* Makes a constant of a map, an expansion or a kernel, whose operands are `operands`. */
static sheaf_status fold_term(sheaf_graph *graph, sheaf_term *term, const sheaf_operand *operands) {
    sheaf_value *constant;
    SHEAF_TRY(
        sheaf_tensor_create(term->tensor.dtype, term->tensor.rank, term->tensor.sizes, &constant));
    SHEAF_TRY(sheaf_arena_hold(&graph->arena, constant));
    term->tensor.elements = constant->tensor.elements;
    SHEAF_TRY(compute(graph, term, operands));
    term->role = SHEAF_ROLE_CONSTANT;
    term->constant = constant;
    term->operand_count = 0;
    term->height = 0;
    return sheaf_tensor_own_strings(constant);
}

bool sheaf_same_shape(const sheaf_operand *a, const sheaf_operand *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes);
}

static void describe(sheaf_term *term, const sheaf_value *tensor) {
    term->tensor = (sheaf_operand){.dtype = tensor->tensor.dtype, .rank = tensor->tensor.rank};
    memcpy(term->tensor.sizes, tensor->tensor.sizes, tensor->tensor.rank * sizeof(int64_t));
    term->count = tensor->tensor.count;
}

static void become_view(sheaf_term *term) {
    term->role = SHEAF_ROLE_VIEW;
    term->storage = term->operands[0]->storage;
    term->tensor.elements = term->storage->tensor.elements;
    term->operand_count = 0;
}

/* Maps and expansions broadcast their operands anyway, so they read an expansion's source. */
static void bypass_expansions(sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count; i++) {
        const sheaf_term *source = sheaf_term_source(term, i);
        if (source->role == SHEAF_ROLE_EXPANSION &&
            (source == term->operands[i] || source->operands[0]->count == 1))
            term->operands[i] = source->operands[0];
    }
}

static void become_map(sheaf_term *term, sheaf_elementwise_kernel map) {
    term->role = SHEAF_ROLE_MAP;
    term->map = map;
    bypass_expansions(term);
}

/* A `where` whose condition is one constant is the operand that it chooses, if that needs no
 * broadcast. The other is then not computed for it. */
static bool is_decided(sheaf_term *term) {
    if (term->op->kind != SHEAF_OP_ELEMENTWISE || term->op->operation != SHEAF_WHERE ||
        term->operands[0]->count != 1 || !term->operands[0]->tensor.elements)
        return false;
    sheaf_term *chosen = term->operands[sheaf_is_zero(term->operands[0]) ? 2 : 1];
    if (chosen->count != term->count)
        return false;
    term->operands[0] = chosen;
    return true;
}

static void choose_role(const sheaf_graph *graph, sheaf_term *term) {
    const sheaf_op *op = term->op;
    sheaf_dtype first = term->operand_count ? term->operands[0]->tensor.dtype : term->tensor.dtype;
    bool keeps_count = term->operand_count && term->operands[0]->count == term->count;
    if (op->kind == SHEAF_OP_VIEW || (op->kind == SHEAF_OP_CAST && first == term->tensor.dtype) ||
        ((op->kind == SHEAF_OP_SHRINK || op->kind == SHEAF_OP_BROADCAST) && keeps_count) ||
        is_decided(term)) {
        become_view(term);
    } else if (op->kind == SHEAF_OP_ELEMENTWISE) {
        sheaf_dtype last = term->operands[term->operand_count - 1]->tensor.dtype;
        become_map(term, sheaf_elementwise_find(graph->kernels, op->operation, last));
    } else if (op->kind == SHEAF_OP_CAST) {
        term->operand_count = 1;
        become_map(term, sheaf_cast_find(graph->kernels, first, term->tensor.dtype));
    } else if (op->kind == SHEAF_OP_BROADCAST) {
        term->role = SHEAF_ROLE_EXPANSION;
        term->operand_count = 1;
        bypass_expansions(term);
    } else {
        term->role = SHEAF_ROLE_KERNEL;
        term->accumulates = op->accumulates;
    }
}

/* An empty kernel is run like any other, since it may be there to check its operands. */
static bool is_foldable(const sheaf_term *term) {
    if (!term->count && term->role != SHEAF_ROLE_KERNEL)
        return true;
    for (size_t i = 0; i < term->operand_count; i++) {
        const sheaf_term *source = sheaf_term_source(term, i);
        if (source && (source->role != SHEAF_ROLE_CONSTANT || source->count > MOST_FOLDED))
            return false;
    }
    return term->count <= MOST_FOLDED;
}

/* The matrix, or the stack of them, that `matrices` is the transpose of; or NULL. */
static sheaf_term *transposed_from(const sheaf_term *matrices) {
    size_t rank = matrices->tensor.rank;
    if (matrices->role != SHEAF_ROLE_KERNEL || matrices->op->kind != SHEAF_OP_TRANSPOSE || rank < 2)
        return NULL;
    if (matrices->operand_count == 1)
        return rank == 2 ? matrices->operands[0] : NULL;
    const sheaf_operand *order = &matrices->operands[1]->tensor;
    for (size_t axis = 0; axis < rank; axis++)
        if ((size_t)(sheaf_integer_at(order->dtype, order->elements, axis) + (int64_t)rank) %
                rank !=
            (axis + 2 < rank ? axis : 2 * rank - 3 - axis))
            return NULL;
    return matrices->operands[0];
}

/* A product of stacks can read one of them transposed. */
static void absorb_transpose(sheaf_term *term, sheaf_operand *operands) {
    if (term->op->transposes || operands[0].rank < 3 || operands[1].rank < 3)
        return;
    size_t side = transposed_from(term->operands[1]) != NULL;
    sheaf_term *original = transposed_from(term->operands[side]);
    if (!original)
        return;
    term->op = sheaf_op_named(side ? "matmul_transpose_b" : "matmul_transpose_a");
    term->operands[side] = original;
    operands[side] = original->tensor;
}

static void become_product(const sheaf_graph *graph, sheaf_term *term) {
    bool transposed[2];
    for (size_t i = 0; i < 2; i++) {
        sheaf_term *original =
            term->operands[i]->tensor.rank == 2 ? transposed_from(term->operands[i]) : NULL;
        transposed[i] = (term->op->transposes >> i & 1) != (original != NULL);
        if (original)
            term->operands[i] = original;
    }
    const int64_t *b = term->operands[1]->tensor.sizes;
    sheaf_product_shape shape = {.dtype = term->tensor.dtype,
                                 .rows = term->count / (size_t)b[!transposed[1]],
                                 .columns = (size_t)b[!transposed[1]],
                                 .depth = (size_t)b[transposed[1]],
                                 .transpose_a = transposed[0],
                                 .transpose_b = transposed[1]};
    term->role = SHEAF_ROLE_PRODUCT;
    term->operand_count = SHEAF_PRODUCT_OPERANDS;
    term->product.kernel = sheaf_product_choose(graph->kernels, shape);
    term->workspace = term->product.kernel.scratch_size;
}

static void become_reduction(const sheaf_graph *graph, sheaf_term *term) {
    size_t chunks = (term->operands[0]->count + SHEAF_CHUNK - 1) / SHEAF_CHUNK;
    term->role = SHEAF_ROLE_REDUCTION;
    term->operand_count = 1;
    term->reduce = sheaf_reduction_find(graph->kernels, term->op->operation, term->tensor.dtype);
    term->workspace = chunks > 1 ? chunks * sheaf_element_size(term) : 0;
}

/* A stack times one matrix is a single, taller product. */
static bool is_one_product(const sheaf_term *term) {
    size_t rank = term->operands[0]->tensor.rank;
    return term->operands[1]->tensor.rank == 2 &&
           (rank == 2 || (rank > 2 && !(term->op->transposes & 1)));
}

/* At these sizes, a kernel may be a plain matrix product or a whole-tensor reduction. */
static void refine_kernel(const sheaf_graph *graph, sheaf_term *term) {
    const sheaf_op *op = term->op;
    if (op->kind == SHEAF_OP_PRODUCT && term->count && is_one_product(term))
        become_product(graph, term);
    else if (op->kind == SHEAF_OP_REDUCTION && op->operation < SHEAF_REDUCE_ARGMAX &&
             term->count == 1 && term->operands[0]->count > 1)
        become_reduction(graph, term);
}

static sheaf_status infer(sheaf_term *term, const sheaf_operand *operands) {
    sheaf_operand *result = &term->tensor;
    SHEAF_TRY(sheaf_op_infer(term->op, term->operand_count, operands, result));
    result->elements = NULL;

    return sheaf_annotate(
        sheaf_shape_count(result->dtype, result->rank, result->sizes, &term->count), "%s",
        term->op->name);
}

/* `operands` has room for the node's. */
static sheaf_status specialize_op(sheaf_graph *graph, const sheaf_segment_node *node,
                                  sheaf_term *term, sheaf_operand *operands) {
    term->op = node->op;
    term->operand_count = node->operand_count;
    term->operands = sheaf_arena_allocate(
        &graph->arena, node->operand_count + SHEAF_PRODUCT_OPERANDS, sizeof(sheaf_term *));
    if (!term->operands)
        return sheaf_no_memory();
    for (size_t i = 0; i < node->operand_count; i++) {
        term->operands[i] = &graph->terms[node->operands[i]];
        operands[i] = term->operands[i]->tensor;
        if (term->height <= term->operands[i]->height)
            term->height = term->operands[i]->height + 1;
    }
    SHEAF_TRY(infer(term, operands));

    if (term->op->kind == SHEAF_OP_PRODUCT)
        absorb_transpose(term, operands);
    choose_role(graph, term);
    if (term->role == SHEAF_ROLE_VIEW)
        return SHEAF_OK;
    if (term->role == SHEAF_ROLE_KERNEL && term->op->scratch)
        term->workspace = term->op->scratch(&(sheaf_op_call){
            term->op, graph->kernels, term->operand_count, operands, &term->tensor, NULL, NULL});
    if (is_foldable(term))
        return fold_term(graph, term, operands);
    if (term->role == SHEAF_ROLE_KERNEL)
        refine_kernel(graph, term);
    return SHEAF_OK;
}

static void specialize_leaf(const sheaf_graph *graph, const sheaf_segment_node *node,
                            sheaf_term *term, sheaf_value *const *registers) {
    if (node->literal) {
        describe(term, node->literal);
        term->role = SHEAF_ROLE_CONSTANT;
        term->constant = node->literal;
        term->tensor.elements = node->literal->tensor.elements;
    } else {
        describe(term, registers[graph->segment->wiring.inputs[node->input].index]);
        term->role = SHEAF_ROLE_INPUT;
        term->input.index = node->input;
    }
}

/* A tensor has one shape, so a result is a copy if its elements are already in a tensor of
 * another. Results with the same elements and shape share a tensor. */
static void add_output(sheaf_graph *graph, sheaf_graph_output *output, sheaf_term **term) {
    sheaf_term *storage = (*term)->storage;
    const sheaf_term *holder = !sheaf_is_computed(storage) ? storage
                               : storage->output           ? storage->output->term
                                                           : *term;
    if (!sheaf_same_shape(&holder->tensor, &(*term)->tensor)) {
        storage = &graph->terms[graph->term_count++];
        *storage =
            (sheaf_term){SHEAF_ROLE_EXPANSION,         .operand_count = 1,      .operands = term,
                         .tensor = (*term)->tensor,    .count = (*term)->count, .storage = storage,
                         .height = (*term)->height + 1};
        output->term = storage;
    } else {
        output->term = *term;
    }
    if (!storage->output)
        storage->output = output;
}

/* Puts a constant with the shape of `*term`, and no elements to read, in its place. */
static sheaf_status keep_shape(sheaf_graph *graph, sheaf_term **term) {
    const sheaf_operand *tensor = &(*term)->tensor;
    sheaf_value *shape;
    SHEAF_TRY(sheaf_tensor_view(tensor->dtype, tensor->rank, tensor->sizes, "", NULL, &shape));
    SHEAF_TRY(sheaf_arena_hold(&graph->arena, shape));
    *term = &graph->terms[graph->term_count++];
    **term = (sheaf_term){SHEAF_ROLE_CONSTANT, .storage = *term, .constant = shape};
    describe(*term, shape);
    return SHEAF_OK;
}

static sheaf_status add_outputs(sheaf_graph *graph) {
    size_t count = graph->output_count = graph->segment->wiring.output_count;
    sheaf_term **terms = sheaf_arena_allocate(&graph->arena, count, sizeof *terms);
    graph->outputs = sheaf_arena_allocate(&graph->arena, count, sizeof *graph->outputs);
    if (!terms || !graph->outputs)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        terms[i] = &graph->terms[graph->segment->results[i].node];
        if (graph->segment->results[i].is_shape)
            SHEAF_TRY(keep_shape(graph, &terms[i]));
        add_output(graph, &graph->outputs[i], &terms[i]);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_graph_specialize(sheaf_graph *graph, sheaf_value *const *registers) {
    const sheaf_segment *segment = graph->segment;
    size_t widest = 0;
    for (size_t i = 0; i < segment->node_count; i++)
        if (widest < segment->nodes[i].operand_count)
            widest = segment->nodes[i].operand_count;
    sheaf_operand *operands = sheaf_arena_allocate(&graph->arena, widest, sizeof *operands);
    graph->terms = sheaf_arena_allocate(
        &graph->arena, segment->node_count + segment->wiring.output_count, sizeof *graph->terms);
    if (!operands || !graph->terms)
        return sheaf_no_memory();
    for (size_t i = 0; i < segment->node_count; i++) {
        sheaf_term *term = &graph->terms[graph->term_count++];
        term->storage = term;
        if (segment->nodes[i].op)
            SHEAF_TRY(specialize_op(graph, &segment->nodes[i], term, operands));
        else
            specialize_leaf(graph, &segment->nodes[i], term, registers);
    }
    return add_outputs(graph);
}
