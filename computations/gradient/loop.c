/* A loop's gradient is a reduce over its tape, the states and the elements that it saw, from last
 * to first. That reduce carries the state's gradient, and a total for each outer tensor that the
 * steps read. A sum has no state, so it needs no tape. */
#include "base/limits.h"
#include "computations/gradient/pullback.h"
#include "computations/shorthand.h"

#define MOST_IN_FLOAT64 4096 /* elements */
#define UNKNOWN_SIZE 256     /* what a `?` counts as, so that a matrix of any size is large */

typedef struct loop {
    sweep *sweep;
    sheaf_builder *builder;
    sheaf_node *node;
    sheaf_node *elements, *source; /* the first is the second, through any number of maps */
    sheaf_node *initial, *step;    /* NULL for a sum */
    const sheaf_type *state;
} loop;

static bool is_map(const sheaf_node *node) {
    return node->form == SHEAF_FORM_INTRINSIC && node->detail.intrinsic->id == SHEAF_SEQUENCE_MAP;
}

/* A gradient cannot flow into a sequence, so the maps that depend on the parameter become part of
 * the step. Finds what they read, which must not depend on it. */
static bool find_source(loop *self) {
    const sweep *owner = self->sweep;
    sheaf_node *node = self->elements;
    for (size_t maps = 0; sheaf_dependence_of(owner, node) != INERT; node = node->operands[1]) {
        for (; node->outer; node = node->outer)
            owner = owner->outer;
        if (!is_map(node) || ++maps > SHEAF_MAX_DEPTH) {
            sheaf_sweep_refuse(self->sweep, node->form == SHEAF_FORM_INTRINSIC
                                                ? node->detail.intrinsic->name
                                                : "a sequence that depends on the parameter");
            return false;
        }
    }
    self->source = node;
    return true;
}

static sheaf_node *mapped(const loop *self, sheaf_node *sequence, sheaf_node *element) {
    if (sequence == self->source)
        return element;
    sheaf_node *map = sheaf_node_origin(sequence);
    return sheaf_build_inlined(self->builder, map->operands[0],
                               mapped(self, map->operands[1], element));
}

/* The next state, or for a sum the term, from an entry of the tape. */
static sheaf_node *forward(const loop *self, sheaf_node *entry) {
    sheaf_builder *builder = self->builder;
    if (!self->step)
        return mapped(self, self->elements, entry);
    sheaf_node *element = mapped(self, self->elements, sheaf_build_item(builder, entry, 1));
    return sheaf_build_inlined(builder, self->step,
                               SHEAF_TUPLE(builder, sheaf_build_item(builder, entry, 0), element));
}

static sheaf_node *build_tape(const loop *self) {
    sheaf_builder *builder = self->builder;
    if (!self->step)
        return self->source;
    sheaf_node *entry = sheaf_open_pair(builder, self->state, self->source->type->element);
    sheaf_node *note =
        sheaf_build_lambda(builder, SHEAF_TUPLE(builder, forward(self, entry), entry));
    return SHEAF_APPLY(builder, "sequence_reverse",
                       SHEAF_APPLY(builder, "sequence_scan", self->source, self->initial, note));
}

/* The gradient that `owner` has found for `node`, with zeros where it has none, as a state. */
static sheaf_node *state_gradient(const loop *self, sweep *owner, sheaf_node *node) {
    sheaf_node **leaves = sheaf_sweep_leaves(owner, node);
    for (size_t i = 0; leaves && i < self->state->leaf_count; i++)
        leaves[i] = sheaf_gradient_conformed(
            self->builder, sheaf_record_of(owner, leaves[i])->gradient, leaves[i]);
    return sheaf_build_widened(self->builder,
                               sheaf_build_packed(self->builder, self->state, leaves), self->state);
}

/* Its function takes <the next state's gradient, an entry>, and gives <this state's, shares>. */
static pullback pull_back(const loop *self, const sheaf_type *entry_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given = sheaf_open_pair(builder, self->state, entry_type);
    sheaf_node *later = sheaf_build_item(builder, given, 0);
    sheaf_node *entry = sheaf_build_item(builder, given, 1);
    sheaf_node *state = self->step ? sheaf_build_item(builder, entry, 0) : NULL;
    sweep inner = {builder, state, .outer = self->sweep};
    pullback made = {0};
    sheaf_node **gradients = sheaf_build_leaves(builder, later);
    sheaf_node *shares = sheaf_pullback_sweep(&inner, forward(self, entry), gradients, &made);
    sheaf_node *earlier = state ? state_gradient(self, &inner, state) : later;
    sheaf_pullback_close(&inner, SHEAF_TUPLE(builder, earlier, shares), &made);
    return made;
}

/* sequence_sum adds up in float64, and so does its gradient. That of a large tensor does not: it
 * would lose the products that add in place. */
static bool adds_in_float64(const loop *self, const sheaf_type *target) {
    double count = 1;
    for (size_t i = 0; i < target->tensor.rank; i++)
        count *= target->tensor.sizes[i] == SHEAF_ANY_SIZE ? UNKNOWN_SIZE
                                                           : (double)target->tensor.sizes[i];
    return !self->step && count <= MOST_IN_FLOAT64;
}

/* Widens each of `totals`, or zeros in its place, to its target's type. */
static sheaf_node *pack_totals(sheaf_builder *builder, size_t count, sheaf_node *const *targets,
                               sheaf_node **totals) {
    for (size_t i = 0; i < count; i++)
        totals[i] = sheaf_gradient_conformed(builder, totals[i], targets[i]);
    return sheaf_build_struct(builder, count, NULL, totals);
}

/* Each field of `totals` in the dtype of its target. */
static sheaf_node *narrowed(sheaf_builder *builder, size_t count, sheaf_node *const *targets,
                            sheaf_node *totals) {
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] = sheaf_build_cast(builder, sheaf_build_item(builder, totals, i),
                                     targets[i]->type->tensor.dtype);
    return sheaf_build_struct(builder, count, NULL, fields);
}

/* The last carry: <the initial state's gradient, a total for each target>. */
static sheaf_node *run_back(const loop *self, sheaf_node *tape, const pullback *made, size_t count,
                            sheaf_node *const *targets) {
    sheaf_builder *builder = self->builder;
    sheaf_node **totals = sheaf_builder_allocate(builder, count, sizeof *totals);
    sheaf_node **likes = sheaf_builder_allocate(builder, count, sizeof *likes);
    for (size_t i = 0; likes && i < count; i++)
        likes[i] = adds_in_float64(self, targets[i]->type)
                       ? sheaf_build_cast(builder, targets[i], SHEAF_FLOAT64)
                       : targets[i];
    if (!totals || !likes || sheaf_builder_status(builder))
        return NULL;
    sheaf_node *last = state_gradient(self, self->sweep, self->node);
    sheaf_node *first = SHEAF_TUPLE(builder, last, pack_totals(builder, count, likes, totals));
    sheaf_node *given = sheaf_open_pair(builder, sheaf_node_type(first), tape->type->element);
    sheaf_node *carry = sheaf_build_item(builder, given, 0);
    sheaf_node *pulled =
        sheaf_build_inlined(builder, made->function,
                            SHEAF_TUPLE(builder, sheaf_build_item(builder, carry, 0),
                                        sheaf_build_item(builder, given, 1)));
    for (size_t i = 0; i < count; i++)
        totals[i] = sheaf_build_item(builder, sheaf_build_item(builder, carry, 1), i);
    sheaf_pullback_add(self->sweep, made, sheaf_build_item(builder, pulled, 1), totals);
    sheaf_node *next = SHEAF_TUPLE(builder, sheaf_build_item(builder, pulled, 0),
                                   pack_totals(builder, count, likes, totals));
    return SHEAF_APPLY(builder, "sequence_reduce", tape, first, sheaf_build_lambda(builder, next));
}

static void sweep_loop(sweep *outer, sheaf_node *node, sheaf_node *elements, sheaf_node *initial,
                       sheaf_node *step) {
    const sheaf_type *state = step ? step->type->function.parameter->fields.types[0] : node->type;
    loop self = {outer, outer->builder, node, elements, NULL, initial, step, state};
    sheaf_node *tape = sheaf_sweep_catch_up(outer) && find_source(&self) ? build_tape(&self) : NULL;
    if (!tape)
        return;
    pullback made = pull_back(&self, tape->type->element);
    sheaf_node **targets = sheaf_builder_allocate(self.builder, made.count, sizeof *targets);
    if (!sheaf_sweep_catch_up(outer))
        return;
    size_t count = sheaf_pullback_targets(outer, &made, 0, targets);
    sheaf_node *carry = run_back(&self, tape, &made, count, targets);
    sheaf_pullback_deliver(
        outer, count, targets,
        narrowed(self.builder, count, targets, sheaf_build_item(self.builder, carry, 1)));
    sheaf_node **gradients =
        sheaf_build_leaves(self.builder, sheaf_build_item(self.builder, carry, 0));
    sheaf_node **leaves = initial ? sheaf_sweep_leaves(outer, initial) : NULL;
    for (size_t i = 0; leaves && i < state->leaf_count; i++)
        sheaf_sweep_accumulate(outer, leaves[i], gradients[i]);
}

/* A sequence that is carried from step to step would take its gradient along unseen. */
static bool carries_tensors(const sweep *self, const sheaf_node *node) {
    if (node->type->holds & (SHEAF_HOLDS(SHEAF_SEQUENCE) | SHEAF_HOLDS(SHEAF_FUNCTION)))
        sheaf_sweep_refuse(self, "a loop whose state holds sequences or functions");
    return !sheaf_builder_status(self->builder);
}

void sheaf_sweep_reduce(sweep *self, sheaf_node *reduce) {
    if (carries_tensors(self, reduce))
        sweep_loop(self, reduce, reduce->operands[0], reduce->operands[1], reduce->operands[2]);
}

void sheaf_sweep_iterate(sweep *self, sheaf_node *iterate) {
    if (carries_tensors(self, iterate))
        sweep_loop(self, iterate,
                   SHEAF_APPLY(self->builder, "sequence_range", iterate->operands[0]),
                   iterate->operands[1], iterate->operands[2]);
}

void sheaf_sweep_sum(sweep *self, sheaf_node *sum) {
    sweep_loop(self, sum, sum->operands[0], NULL, NULL);
}
