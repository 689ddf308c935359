/* The gradients of conditionals, and of loops over sequences. */
#include "computations/gradient/pipeline.h"
#include "computations/gradient/pullback.h"
#include "computations/patterns/pattern.h"
#include "computations/scan.h"
#include "computations/shorthand.h"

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

/* The gradient of a gather or a slice is cast before it is spread over zeros, so that the compiler
 * can still add it only where it is not zero. */
static sheaf_node *cast_contribution(sheaf_builder *builder, sheaf_node *contribution,
                                     sheaf_node *total) {
    sheaf_dtype dtype = total->type->tensor.dtype;
    if (!contribution || contribution->type->tensor.dtype == dtype)
        return contribution;
    sheaf_node *const *of = contribution->operands;
    if (sheaf_node_is_op(contribution, "pad_like") && contribution->operand_count == 3)
        return SHEAF_APPLY(builder, "pad_like", sheaf_build_cast(builder, of[0], dtype), of[1],
                           of[2]);
    if (!sheaf_node_is_op(contribution, "scatter_add") ||
        !sheaf_node_is_op(of[0], "broadcast_like"))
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
    sheaf_pullback_close(&inner, sheaf_pullback_run(&inner, result, gradients, &made), &made);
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
 * steps read. The state is <the loop's own, that of its pipeline>. A sum has none of its own, so it
 * may need no tape. */

#define MOST_IN_FLOAT64 4096 /* elements */
#define UNKNOWN_SIZE 256     /* what a `?` counts as, so that a matrix of any size is large */

typedef struct loop {
    backward_pass *pass;
    sheaf_builder *builder;
    sheaf_node *node;
    sheaf_node *step; /* NULL for a sum */
    sheaf_pipeline elements;
    sheaf_node *initial;
    const sheaf_type *state; /* what a step gives, where a sum's has the term */
} loop;

static bool has_tape(const loop *self) {
    return self->step || self->elements.initial->type->leaf_count;
}

/* <the next state or for a sum the term, the pipeline's next state>, from an entry of the tape. */
static sheaf_node *forward(const loop *self, sheaf_node *entry) {
    sheaf_builder *builder = self->builder;
    sheaf_node *state = has_tape(self) ? sheaf_build_item(builder, entry, 0) : self->initial;
    sheaf_node *carried = sheaf_build_item(builder, state, 1);
    sheaf_node *own = sheaf_pipeline_step(
        &self->elements, has_tape(self) ? sheaf_build_item(builder, entry, 1) : entry, &carried);
    if (self->step)
        own = sheaf_build_inlined(builder, self->step,
                                  SHEAF_TUPLE(builder, sheaf_build_item(builder, state, 0), own));
    return SHEAF_TUPLE(builder, own, carried);
}

static sheaf_node *build_tape(const loop *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *source = self->elements.source;
    if (!has_tape(self))
        return source;
    sheaf_node *entry = sheaf_open_pair(builder, self->initial->type, source->type->element);
    sheaf_node *next = forward(self, entry);
    if (!self->step)
        next = SHEAF_TUPLE(builder, sheaf_build_tuple(builder, 0, NULL),
                           sheaf_build_item(builder, next, 1));
    sheaf_node *record_step = sheaf_build_lambda(builder, SHEAF_TUPLE(builder, next, entry));
    return SHEAF_APPLY(builder, "sequence_reverse",
                       SHEAF_APPLY(builder, "sequence_scan", source, self->initial, record_step));
}

/* The gradient that `owner` has found for `node`, with zeros where it has none, as part `index` of
 * a state. */
static sheaf_node *state_gradient(const loop *self, backward_pass *owner, sheaf_node *node,
                                  size_t index) {
    const sheaf_type *type = self->state->fields.types[index];
    sheaf_node **leaves = sheaf_backward_leaves(owner, node);
    for (size_t i = 0; leaves && i < type->leaf_count; i++)
        leaves[i] = sheaf_gradient_conformed(
            self->builder, sheaf_record_of(owner, leaves[i])->gradient, leaves[i]);
    return sheaf_build_widened(self->builder, sheaf_build_packed(self->builder, type, leaves),
                               type);
}

/* Nothing reads a pipeline's last state, whose shape is not known either. So its gradient is zeros
 * with a size of 1 for each `?`, and each step broadcasts the one that it is given. */
static sheaf_node *unread_gradient(const loop *self) {
    sheaf_builder *builder = self->builder;
    const sheaf_type *type = self->state->fields.types[1];
    sheaf_node **leaves = sheaf_build_leaves(builder, self->elements.initial);
    for (size_t i = 0; leaves && i < type->leaf_count; i++) {
        const sheaf_type *leaf = leaves[i]->type;
        int64_t sizes[SHEAF_MAX_RANK];
        for (size_t axis = 0; axis < leaf->tensor.rank; axis++)
            sizes[axis] = leaf->tensor.sizes[axis] == SHEAF_ANY_SIZE ? 1 : leaf->tensor.sizes[axis];
        leaves[i] =
            SHEAF_APPLY(builder, "broadcast_to", sheaf_build_scalar(builder, leaf->tensor.dtype, 0),
                        sheaf_build_sizes(builder, leaf->tensor.rank, sizes));
    }
    return sheaf_build_widened(builder, sheaf_build_packed(builder, type, leaves), type);
}

/* The leaves of `gradient`, with the pipeline's broadcast to those of `state`. */
static sheaf_node **spread_over(const loop *self, sheaf_node *gradient, sheaf_node *state) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, gradient);
    sheaf_node **likes =
        sheaf_build_leaves(self->builder, sheaf_build_item(self->builder, state, 1));
    size_t first = self->state->fields.first_leaf[1];
    for (size_t i = first; likes && i < self->state->leaf_count; i++)
        leaves[i] = SHEAF_APPLY(self->builder, "broadcast_like", leaves[i], likes[i - first]);
    return leaves;
}

/* Its function takes <the next state's gradient, an entry>, and gives <this state's,
 * contributions>. */
static pullback pull_back_step(const loop *self, const sheaf_type *entry_type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *given = sheaf_open_pair(builder, self->state, entry_type);
    sheaf_node *later = sheaf_build_item(builder, given, 0);
    sheaf_node *entry = sheaf_build_item(builder, given, 1);
    sheaf_node *state = has_tape(self) ? sheaf_build_item(builder, entry, 0) : NULL;
    backward_pass inner = {builder, state, .outer = self->pass};
    pullback made = {0};
    sheaf_node *next = forward(self, entry);
    sheaf_node *contributions =
        sheaf_pullback_run(&inner, next, spread_over(self, later, next), &made);
    sheaf_node *earlier[2];
    for (size_t i = 0; i < SHEAF_COUNT(earlier); i++)
        earlier[i] = (i ? state : self->step)
                         ? state_gradient(self, &inner, sheaf_build_item(builder, state, i), i)
                         : sheaf_build_item(builder, later, i);
    sheaf_pullback_close(
        &inner, SHEAF_TUPLE(builder, sheaf_build_tuple(builder, 2, earlier), contributions), &made);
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
    sheaf_node *last = SHEAF_TUPLE(builder, state_gradient(self, self->pass, self->node, 0),
                                   unread_gradient(self));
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

static bool begin_loop(loop *self, sheaf_node *elements, sheaf_node *initial) {
    sheaf_builder *builder = self->builder;
    if (!sheaf_backward_add_records(self->pass) ||
        !sheaf_pipeline_find(self->pass, elements, &self->elements))
        return false;
    const sheaf_type *types[] = {self->step ? sheaf_state_of_step(self->step->type)
                                            : self->node->type,
                                 self->elements.initial->type};
    self->state = sheaf_tuple_type(builder, 2, types);
    initial = initial ? sheaf_build_widened(builder, initial, types[0])
                      : sheaf_build_tuple(builder, 0, NULL);
    self->initial = SHEAF_TUPLE(builder, initial, self->elements.initial);
    return self->initial;
}

/* Gives the first state its gradient. A widening that was made for the loop comes after it, and
 * would not be visited. */
static void pass_to_initial(const loop *self, sheaf_node *gradient) {
    sheaf_node **gradients = spread_over(self, gradient, self->initial);
    sheaf_node **leaves = sheaf_backward_leaves(self->pass, self->initial);
    size_t count = self->initial->type->leaf_count, skipped = self->state->leaf_count - count;
    for (size_t i = 0; leaves && i < count; i++) {
        bool is_widened = leaves[i]->form == SHEAF_FORM_WIDENING;
        sheaf_backward_accumulate(self->pass, is_widened ? leaves[i]->operands[0] : leaves[i],
                                  gradients[skipped + i]);
    }
}

static void backward_loop(backward_pass *outer, sheaf_node *node, sheaf_node *elements,
                          sheaf_node *initial, sheaf_node *step) {
    loop self = {outer, outer->builder, node, .step = step};
    sheaf_node *tape = begin_loop(&self, elements, initial) ? build_tape(&self) : NULL;
    if (!tape || !sheaf_backward_add_records(outer)) /* the step may capture what was just built */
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
    pass_to_initial(&self, sheaf_build_item(self.builder, carry, 0));
}

void sheaf_backward_reduce(backward_pass *self, sheaf_node *reduce) {
    if (sheaf_backward_can_carry(self, reduce->type))
        backward_loop(self, reduce, reduce->operands[0], reduce->operands[1], reduce->operands[2]);
}

void sheaf_backward_iterate(backward_pass *self, sheaf_node *iterate) {
    if (sheaf_backward_can_carry(self, iterate->type))
        backward_loop(self, iterate,
                      SHEAF_APPLY(self->builder, "sequence_range", iterate->operands[0]),
                      iterate->operands[1], iterate->operands[2]);
}

void sheaf_backward_sum(backward_pass *self, sheaf_node *sum) {
    backward_loop(self, sum, sum->operands[0], NULL, NULL);
}
