/* Orders the groups depth first from the results, starting with the result that needs least. So a
 * tensor is used while it is still in the cache, and few are alive at once. A group that feeds only
 * results, and could overwrite an input, also waits for that input's other readers. */
#include <stdlib.h>

#include "compiler/graph.h"

typedef struct sheaf_term_reader {
    sheaf_group *group;
    struct sheaf_term_reader *next;
} sheaf_term_reader;

typedef struct scheduler {
    sheaf_graph *graph;
    SHEAF_VECTOR(sheaf_group *) stack;
    sheaf_group **end; /* of the schedule */
} scheduler;

/* Lists a group under each input that it reads. */
static sheaf_status note_reads(sheaf_graph *graph, sheaf_group *group) {
    for (const sheaf_term *term = group->first; term; term = term->next)
        for (size_t i = 0; i < term->operand_count; i++) {
            sheaf_term *source = sheaf_term_source(term, i);
            if (!source || !sheaf_ends_here(graph, source))
                continue;
            sheaf_term_reader *reader = sheaf_arena_allocate(&graph->arena, 1, sizeof *reader);
            if (!reader)
                return sheaf_no_memory();
            *reader = (sheaf_term_reader){group, source->input.readers};
            source->input.readers = reader;
        }
    return SHEAF_OK;
}

/* Nothing waits on such a group for data, so making it wait for others cannot hold those up. */
static bool only_writes_whole_results(const sheaf_group *group) {
    for (const sheaf_term *term = group->first; term && !group->feeds_others; term = term->next)
        if (term->output && term->count == group->count)
            return true;
    return false;
}

static sheaf_status push(scheduler *s, sheaf_group *group) {
    return group && !group->opened ? SHEAF_PUSH(&s->stack, group) : SHEAF_OK;
}

static sheaf_status push_readers(scheduler *s, sheaf_term *input) {
    for (; input->input.readers; input->input.readers = input->input.readers->next)
        SHEAF_TRY(push(s, input->input.readers->group));
    return SHEAF_OK;
}

static sheaf_status open_group(scheduler *s, sheaf_group *group) {
    bool sinks = only_writes_whole_results(group);
    group->opened = true;
    for (const sheaf_term *term = group->first; term; term = term->next)
        for (size_t i = term->operand_count; i-- > 0;) {
            sheaf_term *source = sheaf_term_source(term, i);
            if (!source)
                continue;
            SHEAF_TRY(push(s, source->group));
            if (sinks && sheaf_ends_here(s->graph, source) && source->count == group->count &&
                sheaf_works_in_place(term, i))
                SHEAF_TRY(push_readers(s, source));
        }
    return SHEAF_OK;
}

static void close_group(scheduler *s, sheaf_group *group) {
    group->scheduled = true;
    *s->end = group;
    s->end = &group->next;
    for (const sheaf_term *term = group->first; term; term = term->next)
        for (size_t i = 0; i < term->operand_count; i++)
            if (sheaf_term_source(term, i))
                sheaf_term_source(term, i)->last_reader = term;
}

static int compare_heights(const void *left, const void *right) {
    const sheaf_term *a = (*(sheaf_group *const *)left)->last,
                     *b = (*(sheaf_group *const *)right)->last;
    return a->height != b->height ? (a->height < b->height) - (a->height > b->height)
                                  : (a < b) - (a > b);
}

static sheaf_status schedule(scheduler *s) {
    for (size_t i = 0; i < s->graph->output_count; i++)
        SHEAF_TRY(push(s, s->graph->outputs[i].term->storage->group));
    if (s->stack.count > 1)
        qsort(s->stack.items, s->stack.count, sizeof(sheaf_group *), compare_heights);
    while (s->stack.count) {
        sheaf_group *group = s->stack.items[s->stack.count - 1];
        if (!group->opened) {
            SHEAF_TRY(open_group(s, group));
            continue;
        }
        s->stack.count--;
        if (!group->scheduled)
            close_group(s, group);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_graph_schedule(sheaf_graph *graph) {
    for (size_t i = 0; i < graph->term_count; i++) {
        sheaf_group *group = graph->terms[i].group;
        if (group && group->last == &graph->terms[i])
            SHEAF_TRY(note_reads(graph, group));
    }
    scheduler s = {graph, .end = &graph->schedule};
    sheaf_status status = schedule(&s);
    sheaf_free(s.stack.items);
    return status;
}
