/* Gathers elementwise terms into loops.
 *
 * Each term is put as late as it can be, at a level that rises wherever a reader needs the whole of
 * it at once. Neighbours at one level share a loop. A path that leaves a loop changes level, and so
 * can never come back: the loops have no cycles among them. */
#include "compiler/graph.h"

enum {
    LEAST_REPEATED = 16 * SHEAF_CHUNK, /* elements; storing fewer is as quick */
    MOST_READERS_OF_REPEATED = 4
};

static bool is_live(const sheaf_term *term) {
    return term->readers && sheaf_is_computed(term);
}

/* Whether `reader` can take each chunk of `source` as it is made. */
static bool can_stream(const sheaf_term *source, const sheaf_term *reader) {
    if (source->role != SHEAF_ROLE_MAP && source->role != SHEAF_ROLE_EXPANSION)
        return false;
    return reader->role == SHEAF_ROLE_REDUCTION ||
           (reader->role == SHEAF_ROLE_MAP && reader->count == source->count);
}

static bool is_cheap(const sheaf_term *map) {
    return map->fused || map->op->kind == SHEAF_OP_CAST || sheaf_is_map_of(map, SHEAF_ADD) ||
           sheaf_is_map_of(map, SHEAF_SUBTRACT) || sheaf_is_map_of(map, SHEAF_MULTIPLY) ||
           sheaf_is_map_of(map, SHEAF_NEGATIVE);
}

/* Whether computing a term twice, from what is in memory anyway, beats storing it. */
static bool is_worth_repeating(const sheaf_term *term) {
    if (term->role != SHEAF_ROLE_MAP || term->output || term->count < LEAST_REPEATED ||
        term->readers > MOST_READERS_OF_REPEATED || !is_cheap(term))
        return false;
    for (size_t i = 0; i < term->operand_count; i++) {
        const sheaf_term *source = sheaf_term_source(term, i);
        if (source->count != 1 && (source->count != term->count || sheaf_is_computed(source)))
            return false;
    }
    return true;
}

static void assign_levels(sheaf_graph *graph) {
    for (size_t i = 0; i < graph->term_count; i++)
        graph->terms[i].repeatable = is_worth_repeating(&graph->terms[i]);
    for (size_t i = graph->term_count; i-- > 0;) {
        const sheaf_term *term = &graph->terms[i];
        for (size_t j = 0; is_live(term) && j < term->operand_count; j++) {
            sheaf_term *source = sheaf_term_source(term, j);
            if (!source)
                continue;
            bool streams = can_stream(source, term);
            source->repeatable &= streams;
            if (source->level < term->level + !streams)
                source->level = term->level + !streams;
        }
    }
}

static sheaf_term *leader_of(sheaf_term *term) {
    while (term->leader) {
        if (term->leader->leader)
            term->leader = term->leader->leader;
        term = term->leader;
    }
    return term;
}

static void join_sources(sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count; i++) {
        sheaf_term *source = sheaf_term_source(term, i);
        if (!source || !can_stream(source, term) || source->level != term->level)
            continue;
        sheaf_term *mine = leader_of(term), *theirs = leader_of(source);
        if (mine != theirs)
            mine->leader = theirs;
    }
}

/* Puts `term` last in `group`, and has whatever it reads from other groups stored. */
static void append(sheaf_group *group, sheaf_term *term) {
    term->group = group;
    term->next = NULL;
    *(group->last ? &group->last->next : &group->first) = term;
    group->last = term;
    for (size_t i = 0; i < term->operand_count; i++) {
        sheaf_term *source = sheaf_term_source(term, i);
        if (source && source->group && source->group != group)
            source->stored = source->group->feeds_others = true;
    }
}

/* Appends a term like `model`, which exists for that loop alone. */
static sheaf_term *append_local(sheaf_graph *graph, sheaf_group *group, const sheaf_term *model) {
    sheaf_term *term = sheaf_arena_allocate(&graph->arena, 1, sizeof *term);
    if (!term)
        return NULL;
    *term = *model;
    term->storage = term;
    append(group, term);
    return term;
}

static sheaf_term *append_expansion(sheaf_graph *graph, sheaf_group *group,
                                    const sheaf_term *reader, sheaf_term *operand) {
    sheaf_term model = {SHEAF_ROLE_EXPANSION, .operand_count = 1, .tensor = reader->tensor,
                        .count = reader->count};
    model.tensor.dtype = operand->tensor.dtype;
    model.operands = sheaf_arena_allocate(&graph->arena, 1, sizeof(sheaf_term *));
    if (!model.operands)
        return NULL;
    model.operands[0] = operand;
    return append_local(graph, group, &model);
}

/* What `reader` should read in place of `operand`, or NULL if there is no memory. */
static sheaf_term *bring_into_loop(sheaf_graph *graph, sheaf_group *group, const sheaf_term *reader,
                                   sheaf_term *operand) {
    sheaf_term *source = operand->storage;
    if (source->repeatable && source->group != group) {
        if (!source->latest_copy || source->latest_copy->group != group)
            source->latest_copy = append_local(graph, group, source);
        return source->latest_copy;
    }
    if (reader->role == SHEAF_ROLE_MAP && source->count != 1 && source->count != reader->count)
        return append_expansion(graph, group, reader, operand);
    return operand;
}

static sheaf_status add_to_group(sheaf_graph *graph, sheaf_term *term) {
    sheaf_term *leader = leader_of(term);
    if (!leader->group) {
        leader->group = sheaf_arena_allocate(&graph->arena, 1, sizeof *leader->group);
        if (!leader->group)
            return sheaf_no_memory();
        leader->group->count =
            term->role == SHEAF_ROLE_REDUCTION ? term->operands[0]->count : term->count;
        graph->group_count++;
    }
    for (size_t i = 0; sheaf_is_looped(term) && i < term->operand_count; i++) {
        term->operands[i] = bring_into_loop(graph, leader->group, term, term->operands[i]);
        if (!term->operands[i])
            return sheaf_no_memory();
    }
    append(leader->group, term);
    return SHEAF_OK;
}

sheaf_status sheaf_graph_fuse_loops(sheaf_graph *graph) {
    assign_levels(graph);
    for (size_t i = 0; i < graph->term_count; i++)
        if (is_live(&graph->terms[i]))
            join_sources(&graph->terms[i]);
    for (size_t i = 0; i < graph->term_count; i++)
        if (is_live(&graph->terms[i]))
            SHEAF_TRY(add_to_group(graph, &graph->terms[i]));
    return SHEAF_OK;
}
