/* The second half of compiling a routine: the timeline becomes actions on registers. */
#include "compiler/routine.h"

#include "compiler/timeline.h"

typedef struct compilation {
    sheaf_routine *routine;
    sheaf_timeline timeline;
    sheaf_arena arena; /* for what the routine does not keep */
} compilation;

sheaf_status sheaf_lane_proxy(const sheaf_value *shared, sheaf_value **out) {
    if (shared->kind == SHEAF_TENSOR)
        return sheaf_tensor_view(shared->tensor.dtype, shared->tensor.rank, shared->tensor.sizes,
                                 shared->tensor.elements, shared, out);
    *out = sheaf_retain(shared);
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

static const sheaf_traced *operand_of(const compilation *c, const sheaf_traced *traced, size_t i) {
    return &c->timeline.traced[traced->instruction->operands[i]];
}

static sheaf_status give_register(compilation *c, sheaf_leaf *leaf) {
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
static sheaf_status receive(compilation *c, const sheaf_traced *traced) {
    size_t count = traced->instruction->type->leaf_count;
    sheaf_action drop = {SHEAF_ACTION_DROP,
                         .wiring.inputs = keep(c, count, sizeof(sheaf_register_use))};
    if (!drop.wiring.inputs)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        sheaf_leaf *leaf = traced->leaves[i];
        SHEAF_TRY(give_register(c, leaf));
        if (!leaf->last_moment && traced->instruction->form != SHEAF_FORM_CAPTURE)
            drop.wiring.inputs[drop.wiring.input_count++].index = leaf->register_index;
    }
    return drop.wiring.input_count ? SHEAF_PUSH(&c->routine->actions, drop) : SHEAF_OK;
}

static sheaf_status receive_captures(compilation *c) {
    const sheaf_computation *computation = c->routine->computation;
    for (size_t i = 0; i < computation->count; i++)
        if (computation->instructions[i].form == SHEAF_FORM_CAPTURE)
            SHEAF_TRY(receive(c, &c->timeline.traced[i]));
    c->routine->captured_count = c->routine->literals.count;
    return SHEAF_OK;
}

static sheaf_status receive_argument(compilation *c) {
    const sheaf_computation *computation = c->routine->computation;
    for (size_t i = 0; i < computation->count; i++)
        if (computation->instructions[i].form == SHEAF_FORM_PARAMETER)
            return receive(c, &c->timeline.traced[i]);
    if (!computation->type->function.parameter)
        return SHEAF_OK;
    sheaf_instruction unused = {SHEAF_FORM_PARAMETER,
                                .type = computation->type->function.parameter};
    sheaf_leaf leaf = {0};
    sheaf_traced traced = {.instruction = &unused};
    traced.leaves = sheaf_arena_allocate(&c->arena, unused.type->leaf_count, sizeof(sheaf_leaf *));
    if (!traced.leaves)
        return sheaf_no_memory();
    for (size_t i = 0; i < unused.type->leaf_count; i++)
        traced.leaves[i] = &leaf;
    return receive(c, &traced);
}

/* Appends the leaves of `operand` to the inputs, which have room. */
static sheaf_status wire(compilation *c, const sheaf_traced *operand, sheaf_wiring *wiring) {
    for (size_t i = 0; i < operand->instruction->type->leaf_count; i++) {
        sheaf_leaf *leaf = operand->leaves[i];
        if (!leaf->has_register)
            SHEAF_TRY(give_register(c, leaf));
        wiring->inputs[wiring->input_count++].index = leaf->register_index;
    }
    if (c->routine->widest < wiring->input_count)
        c->routine->widest = wiring->input_count;
    return SHEAF_OK;
}

static sheaf_status add_step(compilation *c, const sheaf_traced *traced) {
    const sheaf_instruction *instruction = traced->instruction;
    size_t count = instruction->operand_count;
    sheaf_action action = {.kind = instruction->form == SHEAF_FORM_LAMBDA ? SHEAF_ACTION_CLOSURE
                                                                          : SHEAF_ACTION_STEP,
                           .instruction = instruction,
                           .starts = keep(c, count + 1, sizeof(size_t)),
                           .types = keep(c, count, sizeof(sheaf_type *))};
    if (!action.starts || !action.types)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        action.types[i] = operand_of(c, traced, i)->instruction->type;
        action.starts[i + 1] = action.starts[i] + action.types[i]->leaf_count;
    }
    action.wiring.inputs = keep(c, action.starts[count], sizeof(sheaf_register_use));
    if (!action.wiring.inputs)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(wire(c, operand_of(c, traced, i), &action.wiring));
    action.wiring.first_output = c->routine->literals.count;
    action.wiring.output_count = instruction->type->leaf_count;
    SHEAF_TRY(make_element_proxy(c->routine, &action));
    SHEAF_TRY(SHEAF_PUSH(&c->routine->actions, action));
    return receive(c, traced);
}

static bool has_unknown_size(const sheaf_type *type) {
    for (size_t i = 0; i < type->tensor.rank; i++)
        if (type->tensor.sizes[i] == SHEAF_ANY_SIZE)
            return true;
    return false;
}

static void add_node(sheaf_segment *segment, sheaf_leaf *leaf, sheaf_segment_node node) {
    leaf->segment = segment;
    leaf->node = segment->node_count++;
    segment->nodes[leaf->node] = node;
}

/* The segment's node for a tensor, which becomes an input if it is not there yet. */
static size_t node_for(sheaf_segment *segment, const sheaf_traced *operand) {
    sheaf_leaf *leaf = operand->leaves[0];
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

static sheaf_status add_op(compilation *c, sheaf_segment *segment, const sheaf_traced *traced) {
    sheaf_segment_node node = {.op = traced->instruction->detail.op,
                               .operand_count = traced->instruction->operand_count};
    node.operands = keep(c, node.operand_count, sizeof(size_t));
    if (!node.operands)
        return sheaf_no_memory();
    for (size_t i = 0; i < node.operand_count; i++)
        node.operands[i] = node_for(segment, operand_of(c, traced, i));
    sheaf_leaf *leaf = traced->leaves[0];
    add_node(segment, leaf, node);
    if (leaf->last_moment == traced->moment)
        return SHEAF_OK;
    segment->results[segment->wiring.output_count++] = leaf->node;
    return give_register(c, leaf);
}

/* An empty segment with room for the ops from `first` on. */
static sheaf_segment *allocate_segment(compilation *c, const sheaf_traced *first) {
    size_t ops = 0, outside = 0;
    for (const sheaf_traced *traced = first; traced; traced = traced->next, ops++)
        for (size_t i = 0; i < traced->instruction->operand_count; i++) {
            const sheaf_traced *maker = operand_of(c, traced, i)->leaves[0]->maker;
            outside += maker->instruction->form != SHEAF_FORM_OP || maker->moment != first->moment;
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

static sheaf_status add_segment(compilation *c, const sheaf_traced *first) {
    sheaf_segment *segment = allocate_segment(c, first);
    if (!segment)
        return sheaf_no_memory();
    for (const sheaf_traced *traced = first; traced; traced = traced->next)
        SHEAF_TRY(add_op(c, segment, traced));
    sheaf_action action = {SHEAF_ACTION_SEGMENT, segment->wiring, .segment = segment};
    return SHEAF_PUSH(&c->routine->actions, action);
}

static sheaf_status add_moment(compilation *c, const sheaf_traced *first) {
    if (first && first->instruction->form == SHEAF_FORM_OP)
        return add_segment(c, first);
    for (const sheaf_traced *traced = first; traced; traced = traced->next)
        SHEAF_TRY(add_step(c, traced));
    return SHEAF_OK;
}

static sheaf_status add_result(compilation *c) {
    const sheaf_traced *result = &c->timeline.traced[c->routine->computation->count - 1];
    sheaf_wiring *wiring = &c->routine->result;
    wiring->inputs = keep(c, result->instruction->type->leaf_count, sizeof(sheaf_register_use));
    return wiring->inputs ? wire(c, result, wiring) : sheaf_no_memory();
}

/* Captures and literals stay in their registers from run to run, and so does a closure that
 * captures nothing else: it is made once for a frame. */
static void find_lasting(const sheaf_routine *routine, bool *lasting) {
    for (size_t i = 0; i < routine->literals.count; i++)
        lasting[i] = i < routine->captured_count || routine->literals.items[i];
    for (size_t i = 0; i < routine->actions.count; i++) {
        const sheaf_action *action = &routine->actions.items[i];
        if (action->kind != SHEAF_ACTION_CLOSURE)
            continue;
        bool *constant = &lasting[action->wiring.first_output];
        *constant = true;
        for (size_t j = 0; j < action->wiring.input_count; j++)
            *constant &= lasting[action->wiring.inputs[j].index];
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
    bool *needed_later = sheaf_arena_allocate(&c->arena, routine->literals.count, sizeof(bool));
    if (!needed_later)
        return sheaf_no_memory();
    find_lasting(routine, needed_later);
    mark_last_uses(&routine->result, needed_later);
    for (size_t i = routine->actions.count; i-- > 0;)
        mark_last_uses(&routine->actions.items[i].wiring, needed_later);
    return SHEAF_OK;
}

static sheaf_status compile(compilation *c) {
    SHEAF_TRY(sheaf_timeline_make(c->routine->computation, &c->arena, &c->timeline));
    SHEAF_TRY(receive_captures(c));
    SHEAF_TRY(receive_argument(c));
    for (size_t moment = 0; moment < c->timeline.moment_count; moment++)
        SHEAF_TRY(add_moment(c, c->timeline.moments[moment]));
    SHEAF_TRY(add_result(c));
    return find_last_uses(c);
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
    compilation c = {.routine = sheaf_object_create(sizeof *c.routine, destroy_routine)};
    if (!c.routine)
        return sheaf_no_memory();
    c.routine->computation = sheaf_retain(computation);
    atomic_fetch_add(&c.routine->computation->routines, 1);
    sheaf_status status = compile(&c);
    sheaf_arena_clear(&c.arena);
    if (status)
        sheaf_release(c.routine);
    else
        *out = c.routine;
    return status;
}
