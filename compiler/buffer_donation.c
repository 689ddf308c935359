/* Buffer donation: lets a result overwrite an input that has been read for the last time. The pass
 * follows the schedule, with a stack of such inputs for each dtype and shape. A result is offered
 * its stack, whose top is the input most likely to be cached. */
#include "base/index.h"
#include "compiler/graph.h"

typedef struct input_stack {
    const sheaf_operand *tensor;
    sheaf_term *top;
} input_stack;

static uint64_t hash_of(const sheaf_operand *tensor) {
    return sheaf_hash_bytes(tensor->dtype, tensor->sizes, tensor->rank * sizeof *tensor->sizes);
}

static bool matches(const void *item, const void *key) {
    const sheaf_operand *a = ((const input_stack *)item)->tensor, *b = key;
    return a->dtype == b->dtype && sheaf_same_shape(a, b);
}

static sheaf_status offer(sheaf_graph *graph, sheaf_index *stacks, sheaf_term *input) {
    if (input->tensor.dtype == SHEAF_STR) /* results may point at its bytes */
        return SHEAF_OK;
    uint64_t hash = hash_of(&input->tensor);
    input_stack *found = sheaf_index_find(stacks, hash, matches, &input->tensor);
    if (!found) {
        found = sheaf_arena_allocate(&graph->arena, 1, sizeof *found);
        if (!found)
            return sheaf_no_memory();
        found->tensor = &input->tensor;
        SHEAF_TRY(sheaf_index_add(stacks, hash, found));
    }
    input->input.older = found->top;
    input->last_reader = NULL;
    found->top = input;
    return SHEAF_OK;
}

static sheaf_status offer_sources(sheaf_graph *graph, sheaf_index *stacks, const sheaf_term *term,
                                  bool written) {
    for (size_t i = term->operand_count; i-- > 0;) {
        sheaf_term *source = sheaf_term_source(term, i);
        if (source && source->last_reader == term && sheaf_ends_here(graph, source) &&
            (written || sheaf_can_overwrite(term, source)))
            SHEAF_TRY(offer(graph, stacks, source));
    }
    return SHEAF_OK;
}

static void donate_to(const sheaf_index *stacks, sheaf_graph_output *output) {
    const sheaf_operand *tensor = &output->term->tensor;
    input_stack *found = sheaf_index_find(stacks, hash_of(tensor), matches, tensor);
    if (!found || !found->top)
        return;
    output->donated = found->top;
    found->top = found->top->input.older;
}

/* A product that a result's kernel only adds to is made in the result's place, so that both can
 * work on a donated input without a copy. */
static void share_results(sheaf_graph *graph) {
    for (size_t i = 0; i < graph->output_count; i++) {
        const sheaf_term *term = graph->outputs[i].term->storage;
        sheaf_term *base = term->accumulates ? sheaf_term_source(term, 0) : NULL;
        if (base && base->role == SHEAF_ROLE_PRODUCT && base->readers == 1 &&
            base->count == term->count && base->tensor.dtype == term->tensor.dtype)
            base->output = term->output;
    }
}

static bool has_its_place(const sheaf_term *term) {
    return term->accumulates && sheaf_term_source(term, 0)->output == term->output;
}

sheaf_status sheaf_graph_donate_buffers(sheaf_graph *graph) {
    share_results(graph);
    SHEAF_SCOPED_WITH(sheaf_index_clear) sheaf_index stacks = {0};
    for (size_t i = 0; i < graph->term_count; i++)
        if (sheaf_ends_here(graph, &graph->terms[i]) && !graph->terms[i].last_reader)
            SHEAF_TRY(offer(graph, &stacks, &graph->terms[i]));
    for (const sheaf_group *group = graph->schedule; group; group = group->next)
        for (const sheaf_term *term = group->first; term; term = term->next) {
            SHEAF_TRY(offer_sources(graph, &stacks, term, false));
            if (term->output && !has_its_place(term))
                donate_to(&stacks, term->output);
            SHEAF_TRY(offer_sources(graph, &stacks, term, true));
        }
    return SHEAF_OK;
}
