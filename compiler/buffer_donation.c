/* Follows the schedule with a stack, for each dtype and shape, of the inputs that have been read
 * for the last time. A result is offered its stack, whose top is the input most likely to be
 * cached. */
#include "base/index.h"
#include "compiler/graph.h"

typedef struct pool {
    const sheaf_operand *tensor;
    sheaf_term *top;
} pool;

static uint64_t hash_of(const sheaf_operand *tensor) {
    return sheaf_hash_bytes(tensor->dtype, tensor->sizes, tensor->rank * sizeof *tensor->sizes);
}

static bool matches(const void *item, const void *key) {
    const sheaf_operand *a = ((const pool *)item)->tensor, *b = key;
    return a->dtype == b->dtype && sheaf_same_shape(a, b);
}

static sheaf_status offer(sheaf_graph *graph, sheaf_index *pools, sheaf_term *input) {
    if (input->tensor.dtype == SHEAF_STR) /* results may point at its bytes */
        return SHEAF_OK;
    uint64_t hash = hash_of(&input->tensor);
    pool *found = sheaf_index_find(pools, hash, matches, &input->tensor);
    if (!found) {
        found = sheaf_arena_allocate(&graph->arena, 1, sizeof *found);
        if (!found)
            return sheaf_no_memory();
        found->tensor = &input->tensor;
        SHEAF_TRY(sheaf_index_add(pools, hash, found));
    }
    input->input.older = found->top;
    input->last_reader = NULL;
    found->top = input;
    return SHEAF_OK;
}

static sheaf_status offer_sources(sheaf_graph *graph, sheaf_index *pools, const sheaf_term *term,
                                  bool written) {
    for (size_t i = term->operand_count; i-- > 0;) {
        sheaf_term *source = sheaf_term_source(term, i);
        if (source && source->last_reader == term && sheaf_ends_here(graph, source) &&
            (written || sheaf_can_overwrite(term, source)))
            SHEAF_TRY(offer(graph, pools, source));
    }
    return SHEAF_OK;
}

static void accept(const sheaf_index *pools, sheaf_outcome *outcome) {
    const sheaf_operand *tensor = &outcome->term->tensor;
    pool *found = sheaf_index_find(pools, hash_of(tensor), matches, tensor);
    if (!found || !found->top)
        return;
    outcome->donor = found->top;
    found->top = found->top->input.older;
}

static sheaf_status find_donors(sheaf_graph *graph, sheaf_index *pools) {
    for (size_t i = 0; i < graph->term_count; i++)
        if (sheaf_ends_here(graph, &graph->terms[i]) && !graph->terms[i].last_reader)
            SHEAF_TRY(offer(graph, pools, &graph->terms[i]));
    for (const sheaf_group *group = graph->schedule; group; group = group->next)
        for (const sheaf_term *term = group->first; term; term = term->next) {
            SHEAF_TRY(offer_sources(graph, pools, term, false));
            if (term->outcome)
                accept(pools, term->outcome);
            SHEAF_TRY(offer_sources(graph, pools, term, true));
        }
    return SHEAF_OK;
}

sheaf_status sheaf_graph_find_donors(sheaf_graph *graph) {
    sheaf_index pools = {0};
    sheaf_status status = find_donors(graph, &pools);
    sheaf_index_clear(&pools);
    return status;
}
