/* Lays temporaries out in the scratch. Sizes are rounded to four classes for each power of two,
 * and a block that has ended goes to the next term of about its class, while it is still cached. */
#include "compiler/graph.h"

enum {
    CLASSES_PER_DOUBLING = 4,
    CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
    SLACK = 2 * CLASSES_PER_DOUBLING /* a block may be up to four times too large */
};

typedef struct sheaf_scratch_block {
    size_t offset, size_class;
    struct sheaf_scratch_block *next; /* that is free, or that is held until the group ends */
} sheaf_scratch_block;

typedef struct layout {
    sheaf_graph *graph;
    sheaf_scratch_block *free[CLASS_COUNT];
    sheaf_scratch_block *held;
} layout;

static size_t bytes_in(size_t size_class) {
    size_t steps = CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING;
    size_t lines = (steps << size_class / CLASSES_PER_DOUBLING) - CLASSES_PER_DOUBLING + 1;
    return lines * SHEAF_SCRATCH_ALIGNMENT;
}

static sheaf_status take_block(layout *l, size_t bytes, sheaf_scratch_block **out) {
    size_t size_class = 0;
    if (bytes > PTRDIFF_MAX / 2 || l->graph->scratch_size > PTRDIFF_MAX / 2)
        return sheaf_no_memory();
    while (bytes_in(size_class) < bytes)
        size_class++;
    for (sheaf_scratch_block **list = &l->free[size_class]; list <= &l->free[size_class + SLACK];
         list++)
        if (*list) {
            *out = *list;
            *list = (*list)->next;
            return SHEAF_OK;
        }
    sheaf_scratch_block *block = sheaf_arena_allocate(&l->graph->arena, 1, sizeof *block);
    if (!block)
        return sheaf_no_memory();
    *block = (sheaf_scratch_block){l->graph->scratch_size, size_class, NULL};
    l->graph->scratch_size += bytes_in(size_class);
    *out = block;
    return SHEAF_OK;
}

static void push(sheaf_scratch_block **list, sheaf_scratch_block *block) {
    block->next = *list;
    *list = block;
}

static sheaf_status place(layout *l, sheaf_term *term, size_t count) {
    if (!term->block)
        SHEAF_TRY(take_block(l, count * sheaf_element_size(term) + term->annex, &term->block));
    term->port.offset = term->block->offset;
    return SHEAF_OK;
}

/* The source of operand `index`, if `term` is the last to read its block. */
static sheaf_term *ending_source(const sheaf_term *term, size_t index) {
    sheaf_term *source = sheaf_term_source(term, index);
    return source && source->last_reader == term && source->block ? source : NULL;
}

/* A product or a kernel that adds to a temporary takes its place, if that ends there. */
static void inherit_block(sheaf_term *term) {
    for (size_t i = 0; !sheaf_is_looped(term) && i < term->operand_count; i++) {
        sheaf_term *source = ending_source(term, i);
        if (source && sheaf_can_overwrite(term, source)) {
            term->block = source->block;
            source->block = NULL;
        }
    }
}

/* A loop comes back to its first terms for each chunk, so what outlasts a chunk is placed before
 * anything in the loop ends. */
static sheaf_status place_lasting(layout *l, sheaf_term *term) {
    if (term->stored && !term->outcome) {
        inherit_block(term);
        SHEAF_TRY(place(l, term, term->count));
    }
    if (!term->workspace)
        return SHEAF_OK;
    sheaf_scratch_block *workspace;
    SHEAF_TRY(take_block(l, term->workspace, &workspace));
    term->workspace_offset = workspace->offset;
    push(&l->held, workspace);
    return SHEAF_OK;
}

/* A term that stays in its loop needs room for one chunk, which may be that of an operand. */
static sheaf_status place_local(layout *l, sheaf_term *term) {
    for (size_t i = 0; !term->block && i < term->operand_count; i++) {
        sheaf_term *source = ending_source(term, i);
        if (source && !source->stored && sheaf_element_size(source) == sheaf_element_size(term)) {
            term->block = source->block;
            source->block = NULL;
        }
    }
    return place(l, term, term->count < SHEAF_CHUNK ? term->count : SHEAF_CHUNK);
}

static void end_sources(layout *l, const sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count; i++) {
        sheaf_term *source = ending_source(term, i);
        if (!source)
            continue;
        push(source->stored ? &l->held : &l->free[source->block->size_class], source->block);
        source->block = NULL;
    }
}

static sheaf_status lay_out_group(layout *l, const sheaf_group *group) {
    for (sheaf_term *term = group->first; term; term = term->next)
        SHEAF_TRY(place_lasting(l, term));
    for (sheaf_term *term = group->first; term; term = term->next) {
        if (!term->stored && !term->outcome)
            SHEAF_TRY(place_local(l, term));
        end_sources(l, term);
    }
    while (l->held) {
        sheaf_scratch_block *block = l->held;
        l->held = block->next;
        push(&l->free[block->size_class], block);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_graph_lay_out(sheaf_graph *graph) {
    layout l = {.graph = graph};
    for (const sheaf_group *group = graph->schedule; group; group = group->next)
        SHEAF_TRY(lay_out_group(&l, group));
    return SHEAF_OK;
}
