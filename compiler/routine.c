/* Compiles a computation into a routine: first decides when each instruction runs, and then assigns
 * registers. */
#include "compiler/routine.h"

#include <string.h>

#include "base/arena.h"
#include "compiler/prepare_scans.h"
#include "computations/rewrite.h"

/* The timeline: where each leaf comes from, and when each instruction runs. */

typedef struct leaf_info {
    struct timed_instruction *producer;
    sheaf_value *literal;
    size_t last_moment; /* at which it is used; 0 if it never is */
    size_t last_read;   /* likewise, for more than its shape */

    /* For assigning registers. */
    bool has_register;
    size_t register_index;
    const struct sheaf_segment *segment; /* the latest to have a node for it */
    size_t node;
} leaf_info;

typedef struct timed_instruction {
    const sheaf_instruction *instruction;
    leaf_info **leaves;             /* of its value */
    size_t moment;                  /* 0 if nothing needs it */
    struct timed_instruction *next; /* at the same moment */
} timed_instruction;

/* Steps keep their order, at odd moments. Ops and lambdas wait until a step or the result needs
 * them, which gathers the ops into as few runs as can be, at the even moments between. */
typedef struct timeline {
    timed_instruction *timed; /* for each instruction */
    size_t moment_count;
    timed_instruction **moments; /* the first that runs at each */
} timeline;

/* Whether the instruction's leaves are simply those of its operands. */
static bool only_renames(const sheaf_instruction *instruction) {
    if (instruction->form == SHEAF_FORM_STRUCT)
        return true;
    return (instruction->form == SHEAF_FORM_SELECTION ||
            instruction->form == SHEAF_FORM_WIDENING) &&
           instruction->type->kind != SHEAF_FEDERATED;
}

static bool is_given(const sheaf_instruction *instruction) {
    return instruction->form == SHEAF_FORM_PARAMETER || instruction->form == SHEAF_FORM_CAPTURE ||
           instruction->form == SHEAF_FORM_LITERAL;
}

static sheaf_status rename_leaves(const timed_instruction *all, timed_instruction *timed,
                                  sheaf_arena *arena) {
    const sheaf_instruction *instruction = timed->instruction;
    if (instruction->form != SHEAF_FORM_STRUCT) {
        const timed_instruction *source = &all[instruction->operands[0]];
        timed->leaves = source->leaves;
        if (instruction->form == SHEAF_FORM_SELECTION)
            timed->leaves +=
                source->instruction->type->fields.first_leaf[instruction->detail.index];
        return SHEAF_OK;
    }
    timed->leaves = sheaf_arena_allocate(arena, instruction->type->leaf_count, sizeof(leaf_info *));
    if (!timed->leaves)
        return sheaf_no_memory();
    for (size_t i = 0; i < instruction->operand_count; i++) {
        const timed_instruction *field = &all[instruction->operands[i]];
        memcpy(timed->leaves + instruction->type->fields.first_leaf[i], field->leaves,
               field->instruction->type->leaf_count * sizeof(leaf_info *));
    }
    return SHEAF_OK;
}

static sheaf_status make_leaves(timed_instruction *timed, sheaf_arena *arena) {
    size_t count = timed->instruction->type->leaf_count;
    leaf_info *leaves = sheaf_arena_allocate(arena, count, sizeof *leaves);
    sheaf_value **literals = sheaf_arena_allocate(arena, count, sizeof *literals);
    timed->leaves = sheaf_arena_allocate(arena, count, sizeof(leaf_info *));
    if (!leaves || !literals || !timed->leaves)
        return sheaf_no_memory();
    if (timed->instruction->form == SHEAF_FORM_LITERAL)
        sheaf_value_leaves(timed->instruction->detail.value, literals);
    for (size_t i = 0; i < count; i++) {
        leaves[i] = (leaf_info){.producer = timed, .literal = literals[i]};
        timed->leaves[i] = &leaves[i];
    }
    return SHEAF_OK;
}

static void use_at(const timed_instruction *operand, size_t moment, bool reads) {
    for (size_t i = 0; i < operand->instruction->type->leaf_count; i++) {
        leaf_info *leaf = operand->leaves[i];
        if (leaf->last_moment < moment)
            leaf->last_moment = moment;
        if (reads && leaf->last_read < moment)
            leaf->last_read = moment;
        if (!leaf->producer->moment || leaf->producer->moment > moment)
            leaf->producer->moment = moment;
    }
}

/* Its readers have been placed, so its moment is that of the first of them. */
static void place(timeline *self, size_t index) {
    timed_instruction *timed = &self->timed[index];
    const sheaf_instruction *instruction = timed->instruction;
    if (!timed->moment || is_given(instruction))
        return;
    if (instruction->form == SHEAF_FORM_OP)
        timed->moment -= timed->moment % 2;
    else if (instruction->form != SHEAF_FORM_LAMBDA)
        timed->moment = 2 * index + 3;
    timed->next = self->moments[timed->moment];
    self->moments[timed->moment] = timed;
    bool is_computed = instruction->form != SHEAF_FORM_OP || timed->leaves[0]->last_read;
    for (size_t i = 0; i < instruction->operand_count; i++)
        use_at(&self->timed[instruction->operands[i]], timed->moment,
               is_computed && sheaf_instruction_reads(instruction, i));
}

/* All of the timeline's memory is the arena's. */
static sheaf_status make_timeline(const sheaf_computation *computation, sheaf_arena *arena,
                                  timeline *out) {
    timeline made = {.moment_count = 2 * computation->count + 4};
    made.timed = sheaf_arena_allocate(arena, computation->count, sizeof(timed_instruction));
    made.moments = sheaf_arena_allocate(arena, made.moment_count, sizeof(timed_instruction *));
    if (!made.timed || !made.moments)
        return sheaf_no_memory();
    for (size_t i = 0; i < computation->count; i++) {
        timed_instruction *timed = &made.timed[i];
        timed->instruction = &computation->instructions[i];
        SHEAF_TRY(only_renames(timed->instruction) ? rename_leaves(made.timed, timed, arena)
                                                   : make_leaves(timed, arena));
    }
    use_at(&made.timed[computation->count - 1], made.moment_count - 1, true);
    for (size_t i = computation->count; i-- > 0;)
        place(&made, i);
    *out = made;
    return SHEAF_OK;
}

/* The timeline becomes actions on registers. */

typedef struct compilation {
    sheaf_routine *routine;
    const sheaf_computation *body; /* the routine's computation, with its scans prepared */
    timeline timeline;
    sheaf_arena *arena; /* for what the routine does not keep */
} compilation;

sheaf_status sheaf_lane_proxy(const sheaf_value *shared, sheaf_value **out) {
    sheaf_value *proxy =
        shared->kind == SHEAF_TENSOR ? sheaf_constant_zero(shared) : sheaf_retain(shared);
    if (!proxy)
        return sheaf_tensor_view(shared->tensor.dtype, shared->tensor.rank, shared->tensor.sizes,
                                 shared->tensor.elements, shared, out);
    *out = proxy;
    return SHEAF_OK;
}

typedef struct type_proxy {
    sheaf_type copy;
    sheaf_type *shared;
} type_proxy;

static void destroy_type_proxy(void *object) {
    sheaf_release(((type_proxy *)object)->shared);
}

/* Every sequence retains the type of its elements, so that needs a proxy too. */
static sheaf_status make_element_proxy(sheaf_routine *routine, sheaf_action *action) {
    const sheaf_type *type = action->instruction->type;
    if (type->kind != SHEAF_SEQUENCE)
        return SHEAF_OK;
    type_proxy *proxy = sheaf_object_create_raw(sizeof *proxy, destroy_type_proxy);
    if (!proxy)
        return sheaf_no_memory();
    *proxy = (type_proxy){*type->element, sheaf_retain(type->element)};
    action->element = &proxy->copy;
    return sheaf_arena_hold(&routine->arena, proxy);
}

static void *keep(compilation *c, size_t count, size_t size) {
    return sheaf_arena_allocate(&c->routine->arena, count, size);
}

static const timed_instruction *operand_of(const compilation *c, const timed_instruction *timed,
                                           size_t i) {
    return &c->timeline.timed[timed->instruction->operands[i]];
}

static sheaf_status give_register(compilation *c, leaf_info *leaf) {
    sheaf_value *literal = NULL;
    if (leaf->literal) {
        SHEAF_TRY(sheaf_lane_proxy(leaf->literal, &literal));
        SHEAF_TRY(sheaf_arena_hold(&c->routine->arena, literal));
    }
    leaf->has_register = true;
    leaf->register_index = c->routine->literals.count;
    return SHEAF_PUSH(&c->routine->literals, literal);
}

/* Gives each leaf of a value a register, and drops those that nothing reads. */
static sheaf_status receive(compilation *c, const timed_instruction *timed) {
    size_t count = timed->instruction->type->leaf_count;
    sheaf_action drop = {SHEAF_ACTION_DROP,
                         .wiring.inputs = keep(c, count, sizeof(sheaf_register_use))};
    if (!drop.wiring.inputs)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        leaf_info *leaf = timed->leaves[i];
        SHEAF_TRY(give_register(c, leaf));
        if (!leaf->last_moment && timed->instruction->form != SHEAF_FORM_CAPTURE)
            drop.wiring.inputs[drop.wiring.input_count++].index = leaf->register_index;
    }
    return drop.wiring.input_count ? SHEAF_PUSH(&c->routine->actions, drop) : SHEAF_OK;
}

static sheaf_status receive_captures(compilation *c) {
    const sheaf_computation *computation = c->body;
    for (size_t i = 0; i < computation->count; i++)
        if (computation->instructions[i].form == SHEAF_FORM_CAPTURE)
            SHEAF_TRY(receive(c, &c->timeline.timed[i]));
    return SHEAF_OK;
}

static sheaf_status receive_argument(compilation *c) {
    const sheaf_computation *computation = c->body;
    for (size_t i = 0; i < computation->count; i++)
        if (computation->instructions[i].form == SHEAF_FORM_PARAMETER)
            return receive(c, &c->timeline.timed[i]);
    if (!computation->type->function.parameter)
        return SHEAF_OK;
    sheaf_instruction unused = {SHEAF_FORM_PARAMETER,
                                .type = computation->type->function.parameter};
    leaf_info leaf = {0};
    timed_instruction timed = {.instruction = &unused};
    timed.leaves = sheaf_arena_allocate(c->arena, unused.type->leaf_count, sizeof(leaf_info *));
    if (!timed.leaves)
        return sheaf_no_memory();
    for (size_t i = 0; i < unused.type->leaf_count; i++)
        timed.leaves[i] = &leaf;
    return receive(c, &timed);
}

/* Appends the leaves of `operand` to the inputs, which have room. */
static sheaf_status wire(compilation *c, const timed_instruction *operand, sheaf_wiring *wiring) {
    for (size_t i = 0; i < operand->instruction->type->leaf_count; i++) {
        leaf_info *leaf = operand->leaves[i];
        if (!leaf->has_register)
            SHEAF_TRY(give_register(c, leaf));
        wiring->inputs[wiring->input_count++].index = leaf->register_index;
    }
    if (c->routine->widest < wiring->input_count)
        c->routine->widest = wiring->input_count;
    return SHEAF_OK;
}

static sheaf_status add_step(compilation *c, const timed_instruction *timed) {
    const sheaf_instruction *instruction = timed->instruction;
    size_t count = instruction->operand_count;
    sheaf_action action = {.kind = instruction->form == SHEAF_FORM_LAMBDA ? SHEAF_ACTION_CLOSURE
                                                                          : SHEAF_ACTION_STEP,
                           .instruction = instruction,
                           .starts = keep(c, count + 1, sizeof(size_t)),
                           .types = keep(c, count, sizeof(sheaf_type *))};
    if (!action.starts || !action.types)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        action.types[i] = operand_of(c, timed, i)->instruction->type;
        action.starts[i + 1] = action.starts[i] + action.types[i]->leaf_count;
    }
    action.wiring.inputs = keep(c, action.starts[count], sizeof(sheaf_register_use));
    if (!action.wiring.inputs)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(wire(c, operand_of(c, timed, i), &action.wiring));
    action.wiring.first_output = c->routine->literals.count;
    action.wiring.output_count = instruction->type->leaf_count;
    SHEAF_TRY(make_element_proxy(c->routine, &action));
    SHEAF_TRY(SHEAF_PUSH(&c->routine->actions, action));
    return receive(c, timed);
}

static bool has_unknown_size(const sheaf_type *type) {
    for (size_t i = 0; i < type->tensor.rank; i++)
        if (type->tensor.sizes[i] == SHEAF_ANY_SIZE)
            return true;
    return false;
}

static void add_node(sheaf_segment *segment, leaf_info *leaf, sheaf_segment_node node) {
    leaf->segment = segment;
    leaf->node = segment->node_count++;
    segment->nodes[leaf->node] = node;
}

/* The segment's node for a tensor, which becomes an input if it is not there yet. */
static size_t node_for(sheaf_segment *segment, const timed_instruction *operand) {
    leaf_info *leaf = operand->leaves[0];
    sheaf_wiring *wiring = &segment->wiring;
    if (leaf->segment == segment)
        return leaf->node;
    add_node(segment, leaf,
             (sheaf_segment_node){.literal = leaf->literal, .input = wiring->input_count});
    if (leaf->literal)
        return leaf->node;
    wiring->inputs[wiring->input_count++].index = leaf->register_index;
    if (has_unknown_size(operand->instruction->type))
        segment->varying[segment->varying_count++] = leaf->register_index;
    return leaf->node;
}

static sheaf_status add_op(compilation *c, sheaf_segment *segment, const timed_instruction *timed) {
    sheaf_segment_node node = {.op = timed->instruction->detail.op,
                               .operand_count = timed->instruction->operand_count};
    node.operands = keep(c, node.operand_count, sizeof(size_t));
    if (!node.operands)
        return sheaf_no_memory();
    for (size_t i = 0; i < node.operand_count; i++)
        node.operands[i] = node_for(segment, operand_of(c, timed, i));
    leaf_info *leaf = timed->leaves[0];
    add_node(segment, leaf, node);
    if (leaf->last_moment == timed->moment)
        return SHEAF_OK;
    segment->results[segment->wiring.output_count++] =
        (sheaf_segment_result){leaf->node, .is_shape = leaf->last_read <= timed->moment};
    return give_register(c, leaf);
}

/* An empty segment with room for the ops from `first` on. */
static sheaf_segment *allocate_segment(compilation *c, const timed_instruction *first) {
    size_t ops = 0, outside = 0;
    for (const timed_instruction *timed = first; timed; timed = timed->next, ops++)
        for (size_t i = 0; i < timed->instruction->operand_count; i++) {
            const timed_instruction *producer = operand_of(c, timed, i)->leaves[0]->producer;
            outside +=
                producer->instruction->form != SHEAF_FORM_OP || producer->moment != first->moment;
        }
    sheaf_segment *segment = keep(c, 1, sizeof *segment);
    if (!segment)
        return NULL;
    segment->nodes = keep(c, ops + outside, sizeof *segment->nodes);
    segment->results = keep(c, ops, sizeof *segment->results);
    segment->varying = keep(c, outside, sizeof *segment->varying);
    segment->wiring.inputs = keep(c, outside, sizeof(sheaf_register_use));
    segment->wiring.first_output = c->routine->literals.count;
    bool complete =
        segment->nodes && segment->results && segment->varying && segment->wiring.inputs;
    return complete ? segment : NULL;
}

static sheaf_status add_segment(compilation *c, const timed_instruction *first) {
    sheaf_segment *segment = allocate_segment(c, first);
    if (!segment)
        return sheaf_no_memory();
    for (const timed_instruction *timed = first; timed; timed = timed->next)
        SHEAF_TRY(add_op(c, segment, timed));
    sheaf_action action = {SHEAF_ACTION_SEGMENT, segment->wiring, .segment = segment};
    return SHEAF_PUSH(&c->routine->actions, action);
}

static sheaf_status add_moment(compilation *c, const timed_instruction *first) {
    if (first && first->instruction->form == SHEAF_FORM_OP)
        return add_segment(c, first);
    for (const timed_instruction *timed = first; timed; timed = timed->next)
        SHEAF_TRY(add_step(c, timed));
    return SHEAF_OK;
}

static sheaf_status add_result(compilation *c) {
    const timed_instruction *result = &c->timeline.timed[c->body->count - 1];
    sheaf_wiring *wiring = &c->routine->result;
    wiring->inputs = keep(c, result->instruction->type->leaf_count, sizeof(sheaf_register_use));
    return wiring->inputs ? wire(c, result, wiring) : sheaf_no_memory();
}

/* Captures and literals stay in their registers from run to run, and so does a closure that
 * captures nothing else: it is made once for a frame. */
static void find_persistent(const sheaf_routine *routine, bool *persistent) {
    for (size_t i = 0; i < routine->literals.count; i++)
        persistent[i] = i < routine->captured_count || routine->literals.items[i];
    for (size_t i = 0; i < routine->actions.count; i++) {
        const sheaf_action *action = &routine->actions.items[i];
        if (action->kind != SHEAF_ACTION_CLOSURE)
            continue;
        bool *constant = &persistent[action->wiring.first_output];
        *constant = true;
        for (size_t j = 0; j < action->wiring.input_count; j++)
            *constant &= persistent[action->wiring.inputs[j].index];
    }
}

static void mark_last_uses(const sheaf_wiring *wiring, bool *needed_later) {
    for (size_t i = wiring->input_count; i-- > 0;) {
        sheaf_register_use *use = &wiring->inputs[i];
        use->last = !needed_later[use->index];
        needed_later[use->index] = true;
    }
}

static sheaf_status find_last_uses(compilation *c) {
    const sheaf_routine *routine = c->routine;
    bool *needed_later = sheaf_arena_allocate(c->arena, routine->literals.count, sizeof(bool));
    if (!needed_later)
        return sheaf_no_memory();
    find_persistent(routine, needed_later);
    mark_last_uses(&routine->result, needed_later);
    for (size_t i = routine->actions.count; i-- > 0;)
        mark_last_uses(&routine->actions.items[i].wiring, needed_later);
    return SHEAF_OK;
}

static void destroy_routine(void *object) {
    sheaf_routine *routine = object;
    for (size_t i = 0; i < routine->actions.count; i++)
        if (routine->actions.items[i].segment)
            sheaf_segment_forget_plans(routine->actions.items[i].segment);
    sheaf_free(routine->actions.items);
    sheaf_free(routine->literals.items);
    sheaf_arena_clear(&routine->arena);
    atomic_fetch_sub(&routine->computation->routines, 1);
    sheaf_release(routine->computation);
}

sheaf_status sheaf_routine_compile(const sheaf_computation *computation, sheaf_routine **out) {
    SHEAF_SCOPED sheaf_routine *routine = sheaf_object_create(sizeof *routine, destroy_routine);
    if (!routine)
        return sheaf_no_memory();
    routine->computation = sheaf_retain(computation);
    atomic_fetch_add(&routine->computation->routines, 1);
    for (size_t i = 0; i < computation->capture_count; i++)
        routine->captured_count += computation->capture_types[i]->leaf_count;
    sheaf_computation *body;
    SHEAF_TRY(sheaf_prepare_scans(computation, &body));
    if (body == computation) /* a second reference would keep the routine from being evicted */
        sheaf_release(body);
    else
        SHEAF_TRY(sheaf_arena_hold(&routine->arena, body));
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    compilation c = {routine, body, .arena = &arena};
    SHEAF_TRY(make_timeline(body, &arena, &c.timeline));
    SHEAF_TRY(receive_captures(&c));
    SHEAF_TRY(receive_argument(&c));
    for (size_t moment = 0; moment < c.timeline.moment_count; moment++)
        SHEAF_TRY(add_moment(&c, c.timeline.moments[moment]));
    SHEAF_TRY(add_result(&c));
    SHEAF_TRY(find_last_uses(&c));
    *out = SHEAF_TAKE(routine);
    return SHEAF_OK;
}
