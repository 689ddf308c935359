/* Fuses convolutions with max pooling.
 *
 * A convolution and the max pooling after it become one term, if there is a kernel for that. It
 * keeps each cell's winner in its `extra_bytes`, and the convolution's gradients then read those
 * and the pooled gradient. So neither the convolution's output nor its gradient is ever stored. */
#include "compiler/graph.h"
#include "computations/op.h"
#include "computations/ops/image_windows.h"

#define INPUT SHEAF_CONVOLUTION_INPUT
#define KERNEL SHEAF_CONVOLUTION_KERNEL
#define OUTPUT SHEAF_CONVOLUTION_OUTPUT

enum {
    MAX_POOL = 0, /* in sheaf_pooling_ops */
    MAX_POOL_GRADIENT = 2
};

/* What is known of a convolution's output. The entry of its unpooling points here too. */
typedef struct chain {
    sheaf_term *convolution, *pooling, *unpooling;
    bool biased, relu;
    bool is_needed_whole; /* something else needs the output or its gradient whole */
    sheaf_windows shape;
} chain;

/* `options` are a convolution's strides, padding and maybe dilations. */
static sheaf_windows windows_of(const sheaf_term *input, const sheaf_term *kernel,
                                sheaf_term *const *options, size_t count) {
    const int64_t *sizes = kernel->tensor.sizes;
    sheaf_window_options geometry = {{sizes[0], sizes[1]},
                                     &options[0]->tensor,
                                     &options[1]->tensor,
                                     count > 2 ? &options[2]->tensor : NULL};
    sheaf_windows shape = sheaf_windows_of(&geometry, &input->tensor, sizes[3]);
    shape.groups = shape.channels / (size_t)sizes[2];
    return shape;
}

/* Gives `found` a convolution if `term` is one that could be pooled as it goes. */
static void start_chain(const sheaf_graph *graph, sheaf_term *term, chain *found) {
    const sheaf_op *plain = &sheaf_convolution_ops[OUTPUT], *biased = sheaf_op_with_bias(plain);
    bool has_bias = term->op == biased || term->op == sheaf_op_with_relu(biased);
    if (term->output || !(has_bias || term->op == plain || term->op == sheaf_op_with_relu(plain)))
        return;
    sheaf_term *const *operands = term->operands + has_bias;
    if (!operands[0]->count || !operands[1]->count)
        return;
    sheaf_windows shape =
        windows_of(operands[0], operands[1], operands + 2, term->operand_count - has_bias - 2);
    if (sheaf_pooled_convolution_choose(graph->kernels, &shape, OUTPUT).run)
        *found = (chain){term, .biased = has_bias, .relu = term->op != plain && term->op != biased,
                         .shape = shape};
}

/* Whether its window and its strides are two by two, without padding. */
static bool pools_cells(const sheaf_term *term) {
    sheaf_term *const *options = term->operands + term->operand_count - 3;
    for (size_t option = 0; option < 3; option++)
        for (size_t i = 0; i < options[option]->count; i++)
            if (integer_at(&options[option]->tensor, i) != (option < 2 ? 2 : 0))
                return false;
    return true;
}

static bool joins_output(chain *to, sheaf_term *reader, size_t index) {
    const sheaf_op *unpooling = &sheaf_pooling_ops[MAX_POOL_GRADIENT];
    if (reader->output)
        return false;
    if (reader->op == &sheaf_pooling_ops[MAX_POOL] && !to->pooling && pools_cells(reader))
        return (to->pooling = reader);
    if (reader->op == (to->relu ? sheaf_op_with_relu_gradient(unpooling) : unpooling) &&
        index == 1 && to->pooling && !to->unpooling && pools_cells(reader))
        return (to->unpooling = reader);
    return false;
}

static bool same_window_axis(const sheaf_window_axis *a, const sheaf_window_axis *b) {
    return a->size == b->size && a->taps == b->taps && a->stride == b->stride &&
           a->dilation == b->dilation && a->padding == b->padding;
}

static bool is_bias_gradient(const sheaf_term *term, const chain *of) {
    return term->op->kind == SHEAF_OP_SHRINK && term->count == of->shape.filters &&
           term->tensor.rank && term->tensor.sizes[term->tensor.rank - 1] == (int64_t)term->count;
}

static bool joins_gradient(const chain *to, const sheaf_term *reader, size_t index) {
    sheaf_term *const *operands = reader->operands;
    bool of_input = reader->op == &sheaf_convolution_ops[INPUT] && index == 0;
    if (!of_input && !(reader->op == &sheaf_convolution_ops[KERNEL] && index == 1))
        return index == 0 && is_bias_gradient(reader, to);
    if (!reader->count || !operands[0] || !operands[1] || !operands[0]->count ||
        !operands[1]->count)
        return false;
    sheaf_windows shape = windows_of(operands[of_input ? 2 : 0], operands[of_input ? 1 : 2],
                                     operands + 3, reader->operand_count - 3);
    return shape.channels == to->shape.channels && shape.groups == 1 &&
           same_window_axis(&shape.down, &to->shape.down) &&
           same_window_axis(&shape.across, &to->shape.across);
}

/* `chains` has an entry for each term. */
static void follow_operands(const sheaf_graph *graph, chain **chains, sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count; i++) {
        const sheaf_term *operand = term->operands[i];
        chain *at = operand ? chains[operand->storage - graph->terms] : NULL;
        if (!at || (operand->storage == at->convolution && !sheaf_term_source(term, i)))
            continue;
        bool joins =
            term->role == SHEAF_ROLE_KERNEL && operand == operand->storage &&
            (operand == at->convolution ? joins_output(at, term, i) : joins_gradient(at, term, i));
        at->is_needed_whole |= !joins;
        if (term == at->unpooling)
            chains[term - graph->terms] = at;
    }
}

/* The operands have room for those of the new role. */
static void become_pooled(const sheaf_graph *graph, sheaf_term *term, const chain *of,
                          sheaf_convolution_tensor result,
                          sheaf_term *const operands[SHEAF_POOLED_OPERANDS]) {
    for (size_t i = 0; i < term->operand_count; i++)
        if (sheaf_term_source(term, i))
            sheaf_term_source(term, i)->readers--;
    term->role = SHEAF_ROLE_POOLED;
    term->operand_count = SHEAF_POOLED_OPERANDS;
    for (size_t i = 0; i < term->operand_count; i++)
        if ((term->operands[i] = operands[i]))
            sheaf_term_source(term, i)->readers++;
    term->pooled.kernel = sheaf_pooled_convolution_choose(graph->kernels, &of->shape, result);
    term->pooled.relu = of->relu;
    term->workspace = term->pooled.kernel.scratch_size;
}

static void fuse_pooling(const sheaf_graph *graph, const chain *of) {
    sheaf_term *const *given = of->convolution->operands + of->biased;
    become_pooled(graph, of->pooling, of, OUTPUT,
                  (sheaf_term *[SHEAF_POOLED_OPERANDS]){
                      given[0], given[1], [SHEAF_POOLED_BIAS] = of->biased ? given[-1] : NULL});
    of->pooling->extra_bytes = of->pooling->count * SHEAF_WINNER_SIZE;
    for (size_t i = 0; i < of->convolution->operand_count; i++)
        sheaf_term_source(of->convolution, i)->readers--;
    of->convolution->readers = 0;
}

/* It becomes the gradient of the pooled output, before the relu. */
static void shrink_unpooling(const sheaf_graph *graph, const chain *of) {
    sheaf_term *term = of->unpooling;
    term->role = of->relu ? SHEAF_ROLE_MAP : SHEAF_ROLE_EXPANSION;
    term->op = sheaf_op_named("relu_gradient");
    term->map = sheaf_elementwise_find(graph->kernels, SHEAF_RELU_GRADIENT, term->tensor.dtype);
    term->tensor = of->pooling->tensor;
    term->count = of->pooling->count;
    term->operand_count = 1 + of->relu;
    term->operands[1] = of->pooling;
    of->pooling->readers += of->relu;
}

static void redirect_gradient(const sheaf_graph *graph, const chain *of, sheaf_term *term) {
    if (is_bias_gradient(term, of)) {
        sheaf_operand operands[] = {term->operands[0]->tensor, term->operands[1]->tensor};
        term->workspace = term->op->scratch(
            &(sheaf_op_call){term->op, graph->kernels, 2, operands, .result = &term->tensor});
        return;
    }
    bool of_input = term->op->operation == INPUT;
    become_pooled(graph, term, of, of_input ? INPUT : KERNEL,
                  (sheaf_term *[SHEAF_POOLED_OPERANDS]){
                      of_input ? NULL : term->operands[0], of_input ? term->operands[1] : NULL,
                      of->unpooling, [SHEAF_POOLED_WINNERS] = of->pooling});
}

static void rewrite(const sheaf_graph *graph, chain *const *chains, sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count; i++) {
        const sheaf_term *source = sheaf_term_source(term, i);
        const chain *of = source ? chains[source - graph->terms] : NULL;
        if (!of || of->is_needed_whole)
            continue;
        if (term == of->pooling)
            fuse_pooling(graph, of);
        else if (term == of->unpooling)
            shrink_unpooling(graph, of);
        else
            redirect_gradient(graph, of, term);
        return;
    }
}

sheaf_status sheaf_graph_fuse_poolings(sheaf_graph *graph) {
    chain **chains = sheaf_arena_allocate(&graph->arena, graph->term_count, sizeof *chains);
    if (!chains)
        return sheaf_no_memory();
    for (size_t i = 0; i < graph->term_count; i++) {
        sheaf_term *term = &graph->terms[i];
        chain found = {0};
        if (term->readers)
            follow_operands(graph, chains, term);
        if (term->readers && term->role == SHEAF_ROLE_KERNEL)
            start_chain(graph, term, &found);
        if (!found.convolution)
            continue;
        if (!(chains[i] = sheaf_arena_allocate(&graph->arena, 1, sizeof found)))
            return sheaf_no_memory();
        *chains[i] = found;
    }
    for (size_t i = 0; i < graph->term_count; i++)
        if (graph->terms[i].readers)
            rewrite(graph, chains, &graph->terms[i]);
    return SHEAF_OK;
}
