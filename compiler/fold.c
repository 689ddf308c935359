/* Computes a small term while the plan is made. */
#include "compiler/graph.h"

static void expand(const sheaf_term *term, size_t index, char *out) {
    const sheaf_operand *source = &term->operands[index]->tensor;
    sheaf_walk walk = sheaf_walk_of(source, &term->tensor);
    sheaf_walk_copy(&walk, 0, term->count, out, source->elements);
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
    char *block = sheaf_reallocate(NULL, term->workspace + SHEAF_SCRATCH_ALIGNMENT, 1);
    if (!block)
        return sheaf_no_memory();
    char *scratch = block + (-(uintptr_t)block % SHEAF_SCRATCH_ALIGNMENT);
    sheaf_op_call call = {
        term->op, graph->kernels, term->operand_count, operands, &term->tensor, scratch, NULL};
    sheaf_status status = term->op->kernel(&call);
    sheaf_free(block);
    return status;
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

sheaf_status sheaf_graph_fold(sheaf_graph *graph, sheaf_term *term, const sheaf_operand *operands) {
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
