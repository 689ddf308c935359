/* Fuses elementwise ops into convolutions, poolings and weighted sums.
 *
 * An elementwise op that is a kernel's only reader becomes that kernel, if the kernel's op has a
 * form that does the work of both. So does a difference that only a weighted sum reads. */
#include <string.h>

#include "compiler/graph.h"
#include "computations/ops/image_windows.h"

static int64_t last_size(const sheaf_term *term) {
    return term->tensor.rank ? term->tensor.sizes[term->tensor.rank - 1] : 1;
}

/* A term's operands have room for one more. */
static const sheaf_op *absorb_add(const sheaf_term *reader, size_t index) {
    sheaf_term *kernel = reader->operands[index], *bias = reader->operands[1 - index];
    const sheaf_op *fused = sheaf_op_with_bias(kernel->op);
    if (!fused || last_size(bias) != last_size(kernel) || (int64_t)bias->count != last_size(bias) ||
        !kernel->operands[0]->count)
        return NULL;
    memmove(kernel->operands + 1, kernel->operands, kernel->operand_count++ * sizeof(sheaf_term *));
    kernel->operands[0] = bias;
    return fused;
}

static const sheaf_op *absorb_relu(const sheaf_term *reader, size_t index) {
    return sheaf_op_with_relu(reader->operands[index]->op);
}

static const sheaf_op *absorb_relu_gradient(const sheaf_term *reader, size_t index) {
    const sheaf_term *kernel = reader->operands[index];
    const sheaf_op *fused = sheaf_op_with_relu_gradient(kernel->op);
    if (!fused || index != 0 || kernel->operands[1] != reader->operands[1])
        return NULL;
    sheaf_term_source(reader, 1)->readers--;
    return fused;
}

/* Each gives the op that replaces both, or else NULL and changes nothing. */
static const sheaf_op *(*const absorbers[SHEAF_ELEMENTWISE_COUNT])(const sheaf_term *reader,
                                                                   size_t index) = {
    [SHEAF_ADD] = absorb_add,
    [SHEAF_RELU] = absorb_relu,
    [SHEAF_RELU_GRADIENT] = absorb_relu_gradient,
};

static void try_to_absorb(sheaf_term *term) {
    for (size_t i = 0; absorbers[term->op->operation] && i < term->operand_count; i++) {
        sheaf_term *kernel = term->operands[i];
        if (kernel->role != SHEAF_ROLE_KERNEL || kernel->readers != 1 ||
            !sheaf_same_shape(&kernel->tensor, &term->tensor))
            continue;
        const sheaf_op *fused = absorbers[term->op->operation](term, i);
        if (!fused)
            continue;
        term->role = SHEAF_ROLE_KERNEL;
        term->op = fused;
        term->operand_count = kernel->operand_count;
        term->operands = kernel->operands;
        term->workspace = kernel->workspace;
        kernel->readers = 0;
        return;
    }
}

/* So a client's update is added to a mean without being stored. */
static void absorb_difference(sheaf_term *sum) {
    const sheaf_op *fused = sheaf_op_with_difference(sum->op);
    if (!fused || sum->operand_count != 4 || sum->tensor.dtype != SHEAF_FLOAT32)
        return;
    sheaf_term *difference = sheaf_term_source(sum, 2);
    if (!sheaf_is_map_of(difference, SHEAF_SUBTRACT) || difference->readers != 1 ||
        difference->operands[0]->count != sum->count ||
        difference->operands[1]->count != sum->count)
        return;
    sum->op = fused;
    sum->operands[2] = difference->operands[0];
    sum->operands[sum->operand_count++] = difference->operands[1];
    difference->readers = 0;
}

void sheaf_graph_fuse_kernels(sheaf_graph *graph) {
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++)
        if (term->readers && term->role == SHEAF_ROLE_KERNEL)
            absorb_difference(term);
        else if (term->readers && term->role == SHEAF_ROLE_MAP &&
                 term->op->kind == SHEAF_OP_ELEMENTWISE)
            try_to_absorb(term);
}

/* The gradient of a kernel that only `scaled` reads, and that by one number. */
static sheaf_term *scaled_gradient(const sheaf_term *scaled, sheaf_term **factor) {
    if (!sheaf_is_map_of(scaled, SHEAF_MULTIPLY) || scaled->readers != 1)
        return NULL;
    bool factor_first = scaled->operands[0]->count == 1;
    sheaf_term *gradient = sheaf_term_source(scaled, factor_first);
    *factor = scaled->operands[!factor_first];
    bool fits = (*factor)->count == 1 && gradient->role == SHEAF_ROLE_KERNEL &&
                gradient->readers == 1 &&
                gradient->op == &sheaf_convolution_ops[SHEAF_CONVOLUTION_KERNEL];
    return fits ? gradient : NULL;
}

static bool absorb_update(const sheaf_graph *graph, sheaf_term *sum, size_t index) {
    sheaf_term *scaled = sheaf_term_source(sum, index), *kernel = sum->operands[1 - index], *factor;
    sheaf_term *gradient = scaled_gradient(scaled, &factor);
    if (!gradient || !sheaf_same_shape(&gradient->tensor, &sum->tensor) ||
        !sheaf_same_shape(&kernel->tensor, &sum->tensor))
        return false;
    sheaf_term **operands = gradient->operands;
    sheaf_operand tensors[6];
    for (size_t i = 0; i < gradient->operand_count; i++)
        tensors[i] = operands[i]->tensor;
    sheaf_op_call call = {gradient->op, graph->kernels, gradient->operand_count, tensors,
                          .result = &gradient->tensor};
    const sheaf_op *fused = sheaf_op_with_update(&call, sheaf_is_map_of(sum, SHEAF_SUBTRACT));
    if (!fused)
        return false;
    memmove(operands + 1, operands, gradient->operand_count * sizeof *operands);
    operands[0] = kernel;
    operands[3] = factor;
    sum->role = SHEAF_ROLE_KERNEL;
    sum->op = fused;
    sum->accumulates = true;
    sum->operands = operands;
    sum->operand_count = gradient->operand_count + 1;
    sum->workspace = gradient->workspace;
    scaled->readers = gradient->readers = 0;
    return true;
}

void sheaf_graph_fuse_updates(sheaf_graph *graph) {
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++) {
        bool adds = sheaf_is_map_of(term, SHEAF_ADD);
        if (term->readers && (adds || sheaf_is_map_of(term, SHEAF_SUBTRACT)) &&
            !absorb_update(graph, term, 1) && adds)
            absorb_update(graph, term, 0);
    }
}
