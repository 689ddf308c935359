/* The gradients of conditionals and loops. */
#include "base/limits.h"
#include "computations/gradient/backward.h"
#include "computations/op.h"
#include "computations/shorthand.h"

/* A branch or a step gets a backward pass of its own. Which outer tensors it reads is known only
 * afterwards, so it first becomes a pullback: a function that gives a gradient for each of them. */

typedef struct pullback {
    sheaf_node *function;
    size_t count;
    struct source {
        sheaf_node *node; /* in the outer function; a struct until the pullback is closed */
        size_t leaf;
    } * sources;
} pullback;

static void seed(backward_pass *self, sheaf_node *result, sheaf_node *const *gradients) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, result);
    for (size_t i = 0; leaves && i < result->type->leaf_count; i++) {
        sheaf_node *gradient = gradients[i];
        if (!gradient)
            continue;
        /* An op, so that even a leaf which the function only passes on has a node in it. */
        sheaf_node *leaf = SHEAF_APPLY(self->builder, "same_shape", leaves[i], gradient);
        if (sheaf_backward_add_records(self))
            sheaf_backward_accumulate(self, leaf, gradient);
    }
}

static bool is_reached_capture(const record *candidate) {
    return candidate->reached && candidate->node->form == SHEAF_FORM_CAPTURE;
}

/* Lists the leaves of the captures that have gradients, and gives those as a struct. */
static sheaf_node *collect_captures(backward_pass *self, pullback *made) {
    size_t end = self->records.count, room = 0;
    for (const record *each = self->records.items; each < self->records.items + end; each++)
        room += is_reached_capture(each) ? each->node->type->leaf_count : 0;
    sheaf_node **gradients = sheaf_builder_allocate(self->builder, room, sizeof *gradients);
    made->sources = sheaf_builder_allocate(self->builder, room, sizeof *made->sources);
    for (size_t i = 0; i < end; i++) {
        if (!is_reached_capture(&self->records.items[i]))
            continue;
        sheaf_node *capture = self->records.items[i].node,
                   **leaves = sheaf_backward_leaves(self, capture);
        for (size_t leaf = 0; leaves && leaf < capture->type->leaf_count; leaf++) {
            gradients[made->count] = sheaf_record_of(self, leaves[leaf])->gradient;
            if (gradients[made->count])
                made->sources[made->count++] = (struct source){capture->outer, leaf};
        }
    }
    return sheaf_build_struct(self->builder, made->count, NULL, gradients);
}

static void find_sources(backward_pass *self, pullback *made) {
    sheaf_node *whole = NULL, **leaves = NULL;
    for (size_t i = 0; i < made->count; i++) {
        struct source *source = &made->sources[i];
        if (source->node != whole)
            leaves = sheaf_backward_leaves(self, whole = source->node);
        if (leaves)
            source->node = leaves[source->leaf];
    }
}

/* Runs the backward pass of the open function from `result`, given a gradient or NULL for each of
 * its leaves. Returns a struct with a gradient for each source. */
static sheaf_node *pullback_run(backward_pass *inner, sheaf_node *result,
                                sheaf_node *const *gradients, pullback *made) {
    seed(inner, result, gradients);
    sheaf_backward_run(inner);
    return collect_captures(inner, made);
}

/* Closes that function on `result`, and ends its backward pass. */
static void pullback_close(backward_pass *inner, sheaf_node *result, pullback *made) {
    made->function = sheaf_build_lambda(inner->builder, result);
    sheaf_free(inner->records.items);
    find_sources(inner->outer, made);
}

/* Adds its sources to the `count` targets so far, each once, and returns the new count. */
static size_t pullback_targets(backward_pass *self, const pullback *made, size_t count,
                               sheaf_node **targets) {
    for (size_t i = 0; i < made->count; i++) {
        record *source = sheaf_record_of(self, made->sources[i].node);
        if (!source->slot) {
            targets[count++] = source->node;
            source->slot = count;
        }
    }
    return count;
}

static bool is_op(const sheaf_node *node, const char *name) {
    return node->form == SHEAF_FORM_OP && node->detail.op == sheaf_op_named(name);
}

/* The gradient of a gather or a slice is cast before it is spread over zeros, so that the compiler
 * can still add it only where it is not zero. */
static sheaf_node *cast_contribution(sheaf_builder *builder, sheaf_node *contribution,
                                     sheaf_node *total) {
    sheaf_dtype dtype = total->type->tensor.dtype;
    if (!contribution || contribution->type->tensor.dtype == dtype)
        return contribution;
    sheaf_node *const *of = contribution->operands;
    if (is_op(contribution, "pad_like") && contribution->operand_count == 3)
        return SHEAF_APPLY(builder, "pad_like", sheaf_build_cast(builder, of[0], dtype), of[1],
                           of[2]);
    if (!is_op(contribution, "scatter_add") || !is_op(of[0], "broadcast_like"))
        return sheaf_build_cast(builder, contribution, dtype);
    sheaf_node *base =
        SHEAF_APPLY(builder, "broadcast_like", sheaf_build_cast(builder, of[0]->operands[0], dtype),
                    of[0]->operands[1]);
    return SHEAF_APPLY(builder, "scatter_add", base, of[1], sheaf_build_cast(builder, of[2], dtype),
                       contribution->operand_count > 3 ? of[3] : sheaf_build_integer(builder, 0));
}

/* Adds each of `contributions`, from a call of the pullback, to its target's place in `totals`. */
static void pullback_add(const backward_pass *self, const pullback *made, sheaf_node *contributions,
                         sheaf_node **totals) {
    for (size_t i = 0; i < made->count; i++) {
        sheaf_node **total = &totals[sheaf_record_of(self, made->sources[i].node)->slot - 1];
        sheaf_node *contribution = sheaf_build_item(self->builder, contributions, i);
        if (*total)
            contribution = cast_contribution(self->builder, contribution, *total);
        *total = sheaf_gradient_plus(self->builder, *total, contribution);
    }
}

/* Gives each target its field of `totals`, and frees their slots. */
static void pullback_accumulate(backward_pass *self, size_t count, sheaf_node *const *targets,
                                sheaf_node *totals) {
    for (size_t i = 0; i < count; i++) {
        sheaf_record_of(self, targets[i])->slot = 0;
        sheaf_backward_accumulate(self, targets[i], sheaf_build_item(self->builder, totals, i));
    }
}

/* A cond's gradient is another cond, whose branches give a gradient for every tensor that either of
 * the first one's reads. */

static pullback pull_back_branch(backward_pass *self, sheaf_node *branch,
                                 sheaf_node *const *gradients) {
    pullback made = {0};
    backward_pass inner = {self->builder, .outer = self};
    sheaf_build_parameter(self->builder, NULL);
    sheaf_node *result = sheaf_build_inlined(self->builder, branch, NULL);
    pullback_close(&inner, pullback_run(&inner, result, gradients, &made), &made);
    return made;
}

static sheaf_node *gradient_branch(const backward_pass *self, const pullback *branch, size_t count,
                                   sheaf_node *const *targets) {
    sheaf_builder *builder = self->builder;
    sheaf_node **gradients = sheaf_builder_allocate(builder, count, sizeof *gradients);
    if (!gradients)
        return NULL;
    sheaf_build_parameter(builder, NULL);
    pullback_add(self, branch, sheaf_build_inlined(builder, branch->function, NULL), gradients);
    for (size_t i = 0; i < count; i++)
        gradients[i] = sheaf_gradient_conformed(builder, gradients[i], targets[i]);
    return sheaf_build_lambda(builder, sheaf_build_struct(builder, count, NULL, gradients));
}

void sheaf_backward_cond(backward_pass *self, sheaf_node *cond) {
    sheaf_node **gradients = sheaf_backward_leaves(self, cond);
    if (!gradients)
        return;
    for (size_t i = 0; i < cond->type->leaf_count; i++)
        gradients[i] = sheaf_record_of(self, gradients[i])->gradient;
    pullback yes = pull_back_branch(self, cond->operands[1], gradients);
    pullback no = pull_back_branch(self, cond->operands[2], gradients);
    sheaf_node **targets =
        sheaf_builder_allocate(self->builder, yes.count + no.count, sizeof *targets);
    if (!sheaf_backward_add_records(self))
        return;
    size_t count = pullback_targets(self, &no, pullback_targets(self, &yes, 0, targets), targets);
    sheaf_node *if_yes = gradient_branch(self, &yes, count, targets);
    sheaf_node *if_no = gradient_branch(self, &no, count, targets);
    sheaf_node *contributions =
        SHEAF_APPLY(self->builder, "cond", cond->operands[0], if_yes, if_no);
    pullback_accumulate(self, count, targets, contributions);
}

/* A loop's gradient is a reduce over its tape, the states and the elements that it saw, from last
 * to first. That reduce carries the state's gradient, and a total for each outer tensor that the
 * steps read. A sum has no state, so it needs no tape. */

#define MOST_IN_FLOAT64 4096 /* elements */
#define UNKNOWN_SIZE 256     /* what a `?` counts as, so that a matrix of any size is large */

typedef struct loop {
    backward_pass *pass;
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
    const backward_pass *owner = self->pass;
    sheaf_node *node = self->elements;
    for (size_t maps = 0; sheaf_dependence_of(owner, node) != INDEPENDENT;
         node = node->operands[1]) {
        for (; node->outer; node = node->outer)
            owner = owner->outer;
        if (!is_map(node) || ++maps > SHEAF_MAX_DEPTH) {
            sheaf_backward_refuse(self->pass, node->form == SHEAF_FORM_INTRINSIC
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
    sheaf_node *record_step =
        sheaf_build_lambda(builder, SHEAF_TUPLE(builder, forward(self, entry), entry));
    return SHEAF_APPLY(
        builder, "sequence_reverse",
        SHEAF_APPLY(builder, "sequence_scan", self->source, self->initial, record_step));
}

/* The gradient that `owner` has found for `node`, with zeros where it has none, as a state. */
static sheaf_node *state_gradient(const loop *self, backward_pass *owner, sheaf_node *node) {
    sheaf_node **leaves = sheaf_backward_leaves(owner, node);
    for (size_t i = 0; leaves && i < self->state->leaf_count; i++)
        leaves[i] = sheaf_gradient_conformed(
            self->builder, sheaf_record_of(owner, leaves[i])->gradient, leaves[i]);
    return sheaf_build_widened(self->builder,
                               sheaf_build_packed(self->builder, self->state, leaves), self->state);
}

/* Its function takes <the next state's gradient, an entry>, and gives <this state's,
 * contributions>. */
static pullback pull_back_step(const loop *self, const sheaf_type *entry_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given = sheaf_open_pair(builder, self->state, entry_type);
    sheaf_node *later = sheaf_build_item(builder, given, 0);
    sheaf_node *entry = sheaf_build_item(builder, given, 1);
    sheaf_node *state = self->step ? sheaf_build_item(builder, entry, 0) : NULL;
    backward_pass inner = {builder, state, .outer = self->pass};
    pullback made = {0};
    sheaf_node **gradients = sheaf_build_leaves(builder, later);
    sheaf_node *contributions = pullback_run(&inner, forward(self, entry), gradients, &made);
    sheaf_node *earlier = state ? state_gradient(self, &inner, state) : later;
    pullback_close(&inner, SHEAF_TUPLE(builder, earlier, contributions), &made);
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
    sheaf_node *last = state_gradient(self, self->pass, self->node);
    sheaf_node *first = SHEAF_TUPLE(builder, last, pack_totals(builder, count, likes, totals));
    sheaf_node *given = sheaf_open_pair(builder, sheaf_node_type(first), tape->type->element);
    sheaf_node *carry = sheaf_build_item(builder, given, 0);
    sheaf_node *pulled =
        sheaf_build_inlined(builder, made->function,
                            SHEAF_TUPLE(builder, sheaf_build_item(builder, carry, 0),
                                        sheaf_build_item(builder, given, 1)));
    for (size_t i = 0; i < count; i++)
        totals[i] = sheaf_build_item(builder, sheaf_build_item(builder, carry, 1), i);
    pullback_add(self->pass, made, sheaf_build_item(builder, pulled, 1), totals);
    sheaf_node *next = SHEAF_TUPLE(builder, sheaf_build_item(builder, pulled, 0),
                                   pack_totals(builder, count, likes, totals));
    return SHEAF_APPLY(builder, "sequence_reduce", tape, first, sheaf_build_lambda(builder, next));
}

static void backward_loop(backward_pass *outer, sheaf_node *node, sheaf_node *elements,
                          sheaf_node *initial, sheaf_node *step) {
    const sheaf_type *state = step ? step->type->function.parameter->fields.types[0] : node->type;
    loop self = {outer, outer->builder, node, elements, NULL, initial, step, state};
    sheaf_node *tape =
        sheaf_backward_add_records(outer) && find_source(&self) ? build_tape(&self) : NULL;
    if (!tape)
        return;
    pullback made = pull_back_step(&self, tape->type->element);
    sheaf_node **targets = sheaf_builder_allocate(self.builder, made.count, sizeof *targets);
    if (!sheaf_backward_add_records(outer))
        return;
    size_t count = pullback_targets(outer, &made, 0, targets);
    sheaf_node *carry = run_back(&self, tape, &made, count, targets);
    pullback_accumulate(
        outer, count, targets,
        narrowed(self.builder, count, targets, sheaf_build_item(self.builder, carry, 1)));
    sheaf_node **gradients =
        sheaf_build_leaves(self.builder, sheaf_build_item(self.builder, carry, 0));
    sheaf_node **leaves = initial ? sheaf_backward_leaves(outer, initial) : NULL;
    for (size_t i = 0; leaves && i < state->leaf_count; i++)
        sheaf_backward_accumulate(outer, leaves[i], gradients[i]);
}

/* The gradient through a sequence in the state would be lost silently. */
static bool carries_tensors(const backward_pass *self, const sheaf_node *node) {
    if (node->type->holds & (SHEAF_HOLDS(SHEAF_SEQUENCE) | SHEAF_HOLDS(SHEAF_FUNCTION)))
        sheaf_backward_refuse(self, "a loop whose state holds sequences or functions");
    return !sheaf_builder_status(self->builder);
}

void sheaf_backward_reduce(backward_pass *self, sheaf_node *reduce) {
    if (carries_tensors(self, reduce))
        backward_loop(self, reduce, reduce->operands[0], reduce->operands[1], reduce->operands[2]);
}

void sheaf_backward_iterate(backward_pass *self, sheaf_node *iterate) {
    if (carries_tensors(self, iterate))
        backward_loop(self, iterate,
                      SHEAF_APPLY(self->builder, "sequence_range", iterate->operands[0]),
                      iterate->operands[1], iterate->operands[2]);
}

void sheaf_backward_sum(backward_pass *self, sheaf_node *sum) {
    backward_loop(self, sum, sum->operands[0], NULL, NULL);
}
