/* Assigns each temporary a block of the scratch. Sizes are rounded to four classes for each power
 * of two, and a block that is no longer read goes to the next term of about its class, while it is
 * still cached. */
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

typedef struct allocator {
    sheaf_graph *graph;
    sheaf_scratch_block *free[CLASS_COUNT];
    sheaf_scratch_block *held;
} allocator;

static size_t bytes_in(size_t size_class) {
    size_t steps = CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING;
    size_t lines = (steps << size_class / CLASSES_PER_DOUBLING) - CLASSES_PER_DOUBLING + 1;
    return lines * SHEAF_SCRATCH_ALIGNMENT;
}

static sheaf_status take_block(allocator *self, size_t bytes, sheaf_scratch_block **out) {
    size_t size_class = 0;
    if (bytes > PTRDIFF_MAX / 2 || self->graph->scratch_size > PTRDIFF_MAX / 2)
        return sheaf_no_memory();
    while (bytes_in(size_class) < bytes)
        size_class++;
    for (sheaf_scratch_block **list = &self->free[size_class];
         list <= &self->free[size_class + SLACK]; list++)
        if (*list) {
            *out = *list;
            *list = (*list)->next;
            return SHEAF_OK;
        }
    sheaf_scratch_block *block = sheaf_arena_allocate(&self->graph->arena, 1, sizeof *block);
    if (!block)
        return sheaf_no_memory();
    *block = (sheaf_scratch_block){self->graph->scratch_size, size_class, NULL};
    self->graph->scratch_size += bytes_in(size_class);
    *out = block;
    return SHEAF_OK;
}

static void push(sheaf_scratch_block **list, sheaf_scratch_block *block) {
    block->next = *list;
    *list = block;
}

static sheaf_status place(allocator *self, sheaf_term *term, size_t count) {
    if (!term->block)
        SHEAF_TRY(
            take_block(self, count * sheaf_element_size(term) + term->extra_bytes, &term->block));
    term->port.offset = term->block->offset;
    return SHEAF_OK;
}

/* The source of operand `index`, if `term` is the last to read its block. */
static sheaf_term *ending_source(const sheaf_term *term, size_t index) {
    sheaf_term *source = sheaf_term_source(term, index);
    return source && source->last_reader == term && source->block ? source : NULL;
}

/* A term that can be written over a temporary takes its place, if that ends there. It is then in
 * the cache already. In a loop, each chunk must lie where its operand's did. */
static void inherit_block(sheaf_term *term) {
    for (size_t i = 0; !term->block && i < term->operand_count; i++) {
        sheaf_term *source = ending_source(term, i);
        if (source && sheaf_can_overwrite(term, source) &&
            (!sheaf_is_looped(term) ||
             (source->group != term->group && source->count == term->count &&
              sheaf_element_size(source) == sheaf_element_size(term))) &&
            bytes_in(source->block->size_class) >=
                term->count * sheaf_element_size(term) + term->extra_bytes) {
            term->block = source->block;
            source->block = NULL;
        }
    }
}

/* A loop comes back to its first terms for each chunk, so what outlasts a chunk is placed before
 * anything in the loop ends. */
static sheaf_status place_stored(allocator *self, sheaf_term *term) {
    if (term->stored && !term->output) {
        inherit_block(term);
        SHEAF_TRY(place(self, term, term->count));
    }
    if (!term->workspace)
        return SHEAF_OK;
    sheaf_scratch_block *workspace;
    SHEAF_TRY(take_block(self, term->workspace, &workspace));
    term->workspace_offset = workspace->offset;
    push(&self->held, workspace);
    return SHEAF_OK;
}

/* A term that stays in its loop needs room for one chunk, which may be that of an operand. */
static sheaf_status place_local(allocator *self, sheaf_term *term) {
    for (size_t i = 0; !term->block && i < term->operand_count; i++) {
        sheaf_term *source = ending_source(term, i);
        if (source && !source->stored && sheaf_element_size(source) == sheaf_element_size(term)) {
            term->block = source->block;
            source->block = NULL;
        }
    }
    return place(self, term, term->count < SHEAF_CHUNK ? term->count : SHEAF_CHUNK);
}

static void end_sources(allocator *self, const sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count; i++) {
        sheaf_term *source = ending_source(term, i);
        if (!source)
            continue;
        push(source->stored ? &self->held : &self->free[source->block->size_class], source->block);
        source->block = NULL;
    }
}

static sheaf_status assign_group(allocator *self, const sheaf_group *group) {
    for (sheaf_term *term = group->first; term; term = term->next)
        SHEAF_TRY(place_stored(self, term));
    for (sheaf_term *term = group->first; term; term = term->next) {
        if (!term->stored && !term->output)
            SHEAF_TRY(place_local(self, term));
        end_sources(self, term);
    }
    while (self->held) {
        sheaf_scratch_block *block = self->held;
        self->held = block->next;
        push(&self->free[block->size_class], block);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_graph_assign_buffers(sheaf_graph *graph) {
    allocator self = {.graph = graph};
    for (const sheaf_group *group = graph->schedule; group; group = group->next)
        SHEAF_TRY(assign_group(&self, group));
    return SHEAF_OK;
}
