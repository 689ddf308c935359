/* Gathers elementwise terms into loops.
 *
 * Each term is put as late as it can be, at a level that rises wherever a reader needs the whole of
 * it at once. Neighbours at one level share a loop. A path that leaves a loop changes level, and so
 * can never come back: the loops have no cycles among them. */
#include "compiler/graph.h"
#include "computations/ops/ops.h"

enum {
    LEAST_REPEATED = 16 * SHEAF_CHUNK, /* elements; storing fewer is as quick */
    MOST_READERS_OF_REPEATED = 4,
    LONGEST_CYCLE = 8, /* chunks of a tile, which should stay in the first cache */
    LEAST_CYCLES = 4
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

/* The length of the rows that a kernel reduces to one element each, or else 0. */
static size_t reduced_row(const sheaf_term *term) {
    const sheaf_op *op = term->op;
    if (term->role != SHEAF_ROLE_KERNEL || !term->count || op->operation >= SHEAF_REDUCE_ARGMAX ||
        (op->kind != SHEAF_OP_REDUCTION && op->kind != SHEAF_OP_SHRINK))
        return 0;
    sheaf_operand operands[] = {term->operands[0]->tensor,
                                term->operands[term->operand_count - 1]->tensor};
    unsigned axes = sheaf_reduced_axes(&(sheaf_op_call){
        op, .count = term->operand_count, .operands = operands, .result = &term->tensor});
    size_t row = 1;
    for (size_t axis = operands->rank;
         axis-- > 0 && (axes >> axis & 1 || operands->sizes[axis] == 1);)
        row *= (size_t)operands->sizes[axis];
    return row * term->count == term->operands[0]->count ? row : 0;
}

/* Rows that do not straddle chunks are reduced as they are made. A result is left out, since it may
 * overwrite an input that later chunks still read. */
static void stream_rows(const sheaf_graph *graph, sheaf_term *term) {
    size_t row = is_live(term) && !term->output ? reduced_row(term) : 0;
    if (!row || SHEAF_CHUNK % row || sheaf_term_source(term, 0)->role != SHEAF_ROLE_MAP ||
        term->operands[0]->count < LEAST_REPEATED)
        return;
    term->role = SHEAF_ROLE_REDUCTION;
    term->operand_count = 1;
    term->workspace = 0;
    term->row = row;
    term->reduce = sheaf_reduction_find(graph->kernels, term->op->operation, term->tensor.dtype);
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

/* After how many chunks a row that is broadcast to `reader` starts over; or 0 if it is not worth a
 * tile. */
static size_t cycle_of(const sheaf_term *reader, const sheaf_term *operand) {
    if (reader->count < (size_t)LEAST_CYCLES * SHEAF_CHUNK)
        return 0;
    sheaf_broadcaster broadcaster = sheaf_broadcaster_of(&operand->tensor, &reader->tensor);
    for (size_t cycle = 1;
         broadcaster.rank == 2 && broadcaster.axes[0].stride && cycle <= LONGEST_CYCLE; cycle++)
        if (cycle * SHEAF_CHUNK % operand->count == 0)
            return LEAST_CYCLES * cycle * SHEAF_CHUNK <= reader->count ? cycle : 0;
    return 0;
}

/* Repeats a row once, in a task of its own, so that a loop need not do so for each chunk. */
static sheaf_term *make_tile(sheaf_graph *graph, const sheaf_term *operand, size_t cycle) {
    sheaf_group *group = sheaf_arena_allocate(&graph->arena, 1, sizeof *group);
    sheaf_term *row = sheaf_arena_allocate(&graph->arena, 1, sizeof *row);
    if (!group || !row)
        return NULL;
    int64_t length = (int64_t)operand->count, count = (int64_t)(cycle * SHEAF_CHUNK);
    *row = (sheaf_term){SHEAF_ROLE_VIEW, .count = operand->count, .storage = operand->storage,
                        .tensor = {.dtype = operand->tensor.dtype, .rank = 1, .sizes = {length}}};
    sheaf_term shape = {.tensor = {.rank = 2, .sizes = {count / length, length}},
                        .count = (size_t)count};
    group->count = shape.count;
    graph->group_count++;
    sheaf_term *tile = append_expansion(graph, group, &shape, row);
    if (tile)
        tile->cycle = cycle;
    return tile;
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
    if (reader->role != SHEAF_ROLE_MAP || source->count == 1 || source->count == reader->count)
        return operand;
    size_t cycle = cycle_of(reader, operand);
    return cycle ? make_tile(graph, operand, cycle)
                 : append_expansion(graph, group, reader, operand);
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
    for (size_t i = 0; i < graph->term_count; i++)
        stream_rows(graph, &graph->terms[i]);
    assign_levels(graph);
    for (size_t i = 0; i < graph->term_count; i++)
        if (is_live(&graph->terms[i]))
            join_sources(&graph->terms[i]);
    for (size_t i = 0; i < graph->term_count; i++)
        if (is_live(&graph->terms[i]))
            SHEAF_TRY(add_to_group(graph, &graph->terms[i]));
    return SHEAF_OK;
}
