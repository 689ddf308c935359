/* The gradient of a `scan` is another scan, in the other direction.
 *
 * The step and its backward pass are first built as one function, the joint. What its backward part
 * reads of its forward part is then either saved, as further outputs of the forward scan, or cheap
 * enough to compute again. The compiler merges that scan with the program's own. A matrix's
 * gradient is left out of the loop, and becomes one product over all the steps. */
#include "computations/scan.h"
#include "computations/gradient/pullback.h"
#include "computations/rewrite.h"
#include "computations/shorthand.h"

/* The fields of the joint's result, each a tuple. It takes <<state, row>, <the next state's
 * gradients, the outputs' gradients>>. */
enum {
    OF_STATE,
    OF_ROWS,
    OF_CAPTURES
};

typedef struct node_list {
    size_t count;
    sheaf_node **items;
} node_list;

/* What becomes of an instruction of the joint. */
typedef struct fate {
    bool is_needed, is_read; /* by the backward step: its shape at least; its elements */
    bool is_deferred;        /* it is a product that is taken after the loop */
    bool is_given;           /* the backward step has it as a row */
    sheaf_node *stack;       /* its values at all steps, once there are such */
} fate;

typedef struct scan_gradient {
    backward_pass *pass;
    sheaf_builder *builder;
    sheaf_node *scan;
    const sheaf_type *state;
    sheaf_node **rows, **results; /* the leaves of the scan's rows, and of its result */
    node_list last, outputs;      /* the gradients of the last state, and those that outputs have */
    pullback joint;
    const sheaf_computation *body; /* of the joint */
    const sheaf_part *parts;
    const uint8_t *sources;
    fate *fates;
} scan_gradient;

static node_list list_with_room(sheaf_builder *builder, size_t room) {
    return (node_list){.items = sheaf_builder_allocate(builder, room, sizeof(sheaf_node *))};
}

static void append(node_list *list, sheaf_node *node) {
    if (list->items)
        list->items[list->count++] = node;
}

static sheaf_node *tuple_of(sheaf_builder *builder, node_list list) {
    return sheaf_build_tuple(builder, list.count, list.items);
}

static size_t row_count(const scan_gradient *self) {
    return self->scan->operands[SHEAF_SCAN_ROWS]->type->leaf_count;
}

static sheaf_node *gradient_of_result(const scan_gradient *self, size_t leaf) {
    return sheaf_record_of(self->pass, self->results[leaf])->gradient;
}

static bool is_carried(const scan_gradient *self, size_t leaf) {
    return sheaf_is_float_tensor(self->results[leaf]->type);
}

static bool row_varies(const scan_gradient *self, size_t leaf) {
    return sheaf_dependence_of(self->pass, self->rows[leaf]) != INDEPENDENT;
}

static sheaf_node *conformed_gradient(const backward_pass *owner, sheaf_node *leaf) {
    return sheaf_gradient_conformed(owner->builder, sheaf_record_of(owner, leaf)->gradient, leaf);
}

static void find_given_gradients(scan_gradient *self) {
    size_t count = self->scan->type->leaf_count;
    self->last = list_with_room(self->builder, count);
    self->outputs = list_with_room(self->builder, count);
    for (size_t i = 0; i < count; i++) {
        if (i < self->state->leaf_count ? is_carried(self, i) : !!gradient_of_result(self, i))
            append(i < self->state->leaf_count ? &self->last : &self->outputs,
                   conformed_gradient(self->pass, self->results[i]));
    }
}

/* The joint's parameter. */
static sheaf_node *open_joint(const scan_gradient *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *last = tuple_of(builder, self->last), *outputs = tuple_of(builder, self->outputs);
    const sheaf_type *types[] = {sheaf_node_type(last), sheaf_row_type(builder, outputs)};
    return sheaf_open_pair(builder, self->scan->operands[SHEAF_SCAN_STEP]->type->function.parameter,
                           sheaf_tuple_type(builder, 2, types));
}

static void build_joint(scan_gradient *self) {
    sheaf_builder *builder = self->builder;
    size_t carried = self->state->leaf_count, results = self->scan->type->leaf_count;
    sheaf_node *given = open_joint(self), *forward = sheaf_build_item(builder, given, 0);
    sheaf_node **later = sheaf_build_leaves(builder, sheaf_build_item(builder, given, 1));
    sheaf_node **seeds = sheaf_builder_allocate(builder, results, sizeof *seeds);
    backward_pass inner = {builder, forward, .outer = self->pass};
    sheaf_node **leaves = sheaf_backward_leaves(&inner, forward);
    for (size_t i = 0; leaves && i < results; i++)
        if (i < carried ? is_carried(self, i) : !!gradient_of_result(self, i))
            seeds[i] = *later++;
    for (size_t i = 0; leaves && i < row_count(self); i++)
        if (!row_varies(self, i))
            sheaf_record_of(&inner, leaves[carried + i])->dependence = INDEPENDENT;
    sheaf_node *result =
        sheaf_build_inlined(builder, self->scan->operands[SHEAF_SCAN_STEP],
                            sheaf_build_packed(builder, sheaf_node_type(forward), leaves));
    sheaf_node *of_captures = sheaf_pullback_run(&inner, result, seeds, &self->joint);
    node_list of_state = list_with_room(builder, carried);
    node_list of_rows = list_with_room(builder, row_count(self));
    for (size_t i = 0; leaves && i < carried; i++)
        if (is_carried(self, i))
            append(&of_state, conformed_gradient(&inner, leaves[i]));
    for (size_t i = 0; leaves && i < row_count(self); i++) {
        if (sheaf_record_of(&inner, leaves[carried + i])->gradient)
            append(&of_rows, conformed_gradient(&inner, leaves[carried + i]));
        else
            append(&of_rows, sheaf_build_tuple(builder, 0, NULL));
    }
    sheaf_pullback_close(
        &inner,
        SHEAF_TUPLE(builder, tuple_of(builder, of_state), tuple_of(builder, of_rows), of_captures),
        &self->joint);
}

static const sheaf_instruction *instruction_at(const scan_gradient *self, size_t index) {
    return &self->body->instructions[index];
}

static const sheaf_instruction *result_field(const scan_gradient *self, size_t field) {
    return instruction_at(self, instruction_at(self, self->body->count - 1)->operands[field]);
}

static bool is_op(const scan_gradient *self, size_t index, const char *name) {
    const sheaf_instruction *instruction = instruction_at(self, index);
    return instruction->form == SHEAF_FORM_OP && instruction->detail.op == sheaf_op_named(name);
}

/* A capture's gradient at one step is ((a + b) + c) + ... This takes the last term off `*sum`,
 * which is SIZE_MAX after the first. */
static size_t take_term(const scan_gradient *self, size_t *sum) {
    size_t term = *sum;
    bool has_more = is_op(self, term, "add");
    *sum = has_more ? instruction_at(self, term)->operands[0] : SIZE_MAX;
    return has_more ? instruction_at(self, term)->operands[1] : term;
}

/* Whether its values at all steps are sure to have one shape, and are worth stacking. */
static bool can_stack(const scan_gradient *self, size_t index) {
    const sheaf_type *type = instruction_at(self, index)->type;
    return self->sources[index] && !(self->sources[index] & SHEAF_FROM_STEP) &&
           type->kind == SHEAF_TENSOR && type->tensor.rank < SHEAF_MAX_RANK;
}

/* The sum of aᵀ·b over the steps is the product of all the `a` and all the `b`. */
static bool can_defer(const scan_gradient *self, size_t term, const sheaf_type *matrix) {
    const sheaf_instruction *product = instruction_at(self, term);
    return is_op(self, term, "matmul_transpose_a") && matrix->tensor.rank == 2 &&
           matrix->tensor.sizes[0] > 0 && matrix->tensor.sizes[1] > 0 &&
           sheaf_type_equal(product->type, matrix) && can_stack(self, product->operands[0]) &&
           can_stack(self, product->operands[1]);
}

/* Gives false if all the terms of capture `index` are deferred. */
static bool has_total(const scan_gradient *self, size_t index) {
    for (size_t sum = result_field(self, OF_CAPTURES)->operands[index]; sum != SIZE_MAX;)
        if (!self->fates[take_term(self, &sum)].is_deferred)
            return true;
    return false;
}

static void defer_products(const scan_gradient *self) {
    for (size_t i = 0; i < self->joint.count; i++) {
        for (size_t sum = result_field(self, OF_CAPTURES)->operands[i]; sum != SIZE_MAX;) {
            size_t term = take_term(self, &sum);
            self->fates[term].is_deferred |=
                can_defer(self, term, self->joint.sources[i].node->type);
        }
    }
}

/* Marks each instruction that the backward step must give. */
static void find_roots(const scan_gradient *self, bool *roots) {
    for (size_t field = OF_STATE; field <= OF_ROWS; field++)
        for (size_t i = 0; i < result_field(self, field)->operand_count; i++)
            roots[result_field(self, field)->operands[i]] = true;
    for (size_t i = 0; i < self->joint.count; i++) {
        for (size_t sum = result_field(self, OF_CAPTURES)->operands[i]; sum != SIZE_MAX;) {
            size_t term = take_term(self, &sum);
            const size_t *factors = instruction_at(self, term)->operands;
            if (self->fates[term].is_deferred)
                roots[factors[0]] = roots[factors[1]] = true;
            else
                roots[term] = true;
        }
    }
}

/* Storing and loading such a result takes longer than computing it. Integers are never saved, since
 * a plan must see those that follow from shapes. */
static bool is_cheap(const sheaf_instruction *instruction) {
    if (instruction->form != SHEAF_FORM_OP || !sheaf_is_float_tensor(instruction->type))
        return true;
    const sheaf_op *op = instruction->detail.op;
    if (op->kind == SHEAF_OP_ELEMENTWISE)
        return op->operation < SHEAF_SQRT || op->operation == SHEAF_WHERE;
    return op->kind == SHEAF_OP_CAST || op->kind == SHEAF_OP_BROADCAST || op->kind == SHEAF_OP_VIEW;
}

static bool is_forward_leaf(const scan_gradient *self, size_t index) {
    return self->sources[index] == SHEAF_FROM_FIRST &&
           sheaf_is_of_parameter(self->body, self->parts[index]) &&
           instruction_at(self, index)->type->kind == SHEAF_TENSOR;
}

static void choose_given(const scan_gradient *self, const bool *roots) {
    for (size_t i = self->body->count; i-- > 0;) {
        const sheaf_instruction *instruction = instruction_at(self, i);
        fate *own = &self->fates[i];
        own->is_needed |= roots[i];
        own->is_read |= roots[i] || instruction->form == SHEAF_FORM_INTRINSIC;
        bool is_worth_saving = own->is_read && self->sources[i] == SHEAF_FROM_FIRST &&
                               can_stack(self, i) && !is_cheap(instruction);
        own->is_given = own->is_needed && (is_worth_saving || is_forward_leaf(self, i));
        for (size_t j = 0; own->is_needed && !own->is_given && j < instruction->operand_count;
             j++) {
            fate *operand = &self->fates[instruction->operands[j]];
            operand->is_needed = true;
            operand->is_read |= own->is_read && sheaf_instruction_reads(instruction, j);
        }
    }
}

/* Runs the forward scan with the saved values as further outputs. */
static void stack_given(const scan_gradient *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *const *operands = self->scan->operands, *step = operands[SHEAF_SCAN_STEP];
    sheaf_node *given = sheaf_build_parameter(builder, step->type->function.parameter);
    sheaf_rewrite own, joint;
    if (!sheaf_rewrite_begin(builder, self->body, self->joint.function->operands,
                             SHEAF_TUPLE(builder, given), &joint) ||
        !sheaf_rewrite_begin(builder, step->detail.body, step->operands, given, &own))
        return;
    for (size_t i = 0; i < self->body->count; i++) {
        size_t leaf = self->parts[i].first_leaf, carried = self->state->leaf_count;
        if (is_forward_leaf(self, i) && leaf >= carried)
            self->fates[i].stack = self->rows[leaf - carried];
        else
            joint.wanted[i] = self->fates[i].is_given;
    }
    sheaf_node *result = sheaf_rewrite_result(&own);
    sheaf_rewrite_wanted(&joint);
    node_list saved = list_with_room(builder, self->body->count + 1);
    /* With the step's own outputs, it captures what the step does, and so can be merged with it. */
    append(&saved, sheaf_build_item(builder, result, 1));
    for (size_t i = 0; i < self->body->count; i++)
        if (self->fates[i].is_given && !self->fates[i].stack)
            append(&saved, joint.nodes[i]);
    step = sheaf_build_lambda(builder, SHEAF_TUPLE(builder, sheaf_build_item(builder, result, 0),
                                                   tuple_of(builder, saved)));
    sheaf_node *scan =
        SHEAF_APPLY(builder, "scan", operands[SHEAF_SCAN_ROWS], operands[SHEAF_SCAN_INITIAL], step,
                    operands[SHEAF_SCAN_BACKWARDS]);
    for (size_t i = 0, next = 1; i < self->body->count; i++)
        if (self->fates[i].is_given && !self->fates[i].stack)
            self->fates[i].stack =
                sheaf_build_item(builder, sheaf_build_item(builder, scan, 1), next++);
}

/* <the outputs' gradients, what is given>. A scan needs a row for its length, if for nothing else.
 */
static sheaf_node *backward_rows(const scan_gradient *self) {
    node_list given = list_with_room(self->builder, self->body->count + 1);
    for (size_t i = 0; i < self->body->count; i++)
        if (self->fates[i].is_given)
            append(&given, self->fates[i].stack);
    if (!given.count)
        append(&given, self->rows[0]);
    return SHEAF_TUPLE(self->builder, tuple_of(self->builder, self->outputs),
                       tuple_of(self->builder, given));
}

/* The totals of the captures' gradients: zeros if `step` is NULL, and else `before` with that
 * step's terms. */
static sheaf_node *totals_after(const scan_gradient *self, const sheaf_rewrite *step,
                                sheaf_node *before) {
    sheaf_builder *builder = self->builder;
    node_list totals = list_with_room(builder, self->joint.count);
    for (size_t i = 0; i < self->joint.count; i++) {
        if (!has_total(self, i))
            continue;
        sheaf_node *total = step ? sheaf_build_item(builder, before, totals.count) : NULL;
        size_t sum = step ? result_field(self, OF_CAPTURES)->operands[i] : SIZE_MAX;
        while (sum != SIZE_MAX) {
            size_t term = take_term(self, &sum);
            if (!self->fates[term].is_deferred)
                total = sheaf_gradient_plus(builder, total, step->nodes[term]);
        }
        append(&totals, sheaf_gradient_conformed(builder, total, self->joint.sources[i].node));
    }
    return tuple_of(builder, totals);
}

/* Marks what the backward scan stacks: the rows' gradients, and the factors that are not given. */
static bool *find_outputs(const scan_gradient *self) {
    bool *outputs = sheaf_builder_allocate(self->builder, self->body->count, sizeof *outputs);
    for (size_t i = 0; outputs && i < row_count(self); i++) {
        size_t gradient = result_field(self, OF_ROWS)->operands[i];
        outputs[gradient] = instruction_at(self, gradient)->type->kind == SHEAF_TENSOR;
    }
    for (size_t i = 0; outputs && i < self->body->count; i++) {
        for (size_t j = 0; self->fates[i].is_deferred && j < 2; j++) {
            size_t factor = instruction_at(self, i)->operands[j];
            outputs[factor] |= !self->fates[factor].is_given;
        }
    }
    return outputs;
}

/* (<<the state's gradients, totals>, a row of `rows`> -> <the same, outputs>) */
static sheaf_node *backward_step(const scan_gradient *self, const sheaf_node *first,
                                 sheaf_node *rows, bool *roots, const bool *is_output) {
    sheaf_builder *builder = self->builder;
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, sheaf_node_type(first), sheaf_row_type(builder, rows),
                               pair);
    sheaf_node *later = SHEAF_TUPLE(builder, sheaf_build_item(builder, pair[0], 0),
                                    sheaf_build_item(builder, pair[1], 0));
    sheaf_rewrite step;
    if (!sheaf_rewrite_begin(builder, self->body, self->joint.function->operands,
                             SHEAF_TUPLE(builder, sheaf_build_tuple(builder, 0, NULL), later),
                             &step))
        return NULL;
    step.wanted = roots;
    for (size_t i = 0, next = 0; i < self->body->count; i++)
        if (self->fates[i].is_given)
            step.nodes[i] =
                sheaf_build_item(builder, sheaf_build_item(builder, pair[1], 1), next++);
    sheaf_rewrite_wanted(&step);
    node_list earlier = list_with_room(builder, self->last.count);
    node_list outputs = list_with_room(builder, self->body->count);
    for (size_t i = 0; i < self->last.count; i++)
        append(&earlier, step.nodes[result_field(self, OF_STATE)->operands[i]]);
    for (size_t i = 0; i < self->body->count; i++)
        if (is_output[i])
            append(&outputs, step.nodes[i]);
    sheaf_node *totals = totals_after(self, &step, sheaf_build_item(builder, pair[0], 1));
    return sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, SHEAF_TUPLE(builder, tuple_of(builder, earlier), totals),
                             tuple_of(builder, outputs)));
}

/* Gives the backward scan's last state, and a stack to each of its outputs. */
static sheaf_node *run_backward(const scan_gradient *self, bool *roots) {
    sheaf_builder *builder = self->builder;
    const bool *is_output = find_outputs(self);
    sheaf_node *rows = backward_rows(self);
    sheaf_node *first =
        SHEAF_TUPLE(builder, tuple_of(builder, self->last), totals_after(self, NULL, NULL));
    if (!is_output)
        return NULL;
    sheaf_node *step = backward_step(self, first, rows, roots, is_output);
    sheaf_node *turned =
        SHEAF_APPLY(builder, "logical_not", self->scan->operands[SHEAF_SCAN_BACKWARDS]);
    sheaf_node *scan = SHEAF_APPLY(builder, "scan", rows, first, step, turned);
    for (size_t i = 0, next = 0; i < self->body->count; i++)
        if (is_output[i])
            self->fates[i].stack =
                sheaf_build_item(builder, sheaf_build_item(builder, scan, 1), next++);
    return sheaf_build_item(builder, scan, 0);
}

static sheaf_node *product_over_steps(const scan_gradient *self, size_t term) {
    const sheaf_instruction *product = instruction_at(self, term);
    sheaf_node *factors[2];
    for (size_t i = 0; i < 2; i++)
        factors[i] = SHEAF_APPLY(
            self->builder, "reshape", self->fates[product->operands[i]].stack,
            sheaf_build_sizes(self->builder, 2, (int64_t[]){-1, product->type->tensor.sizes[i]}));
    return sheaf_build_apply(self->builder, "matmul_transpose_a", 2, factors);
}

static void pass_to_captures(const scan_gradient *self, sheaf_node *totals) {
    for (size_t i = 0, next = 0; i < self->joint.count; i++) {
        const sheaf_node *capture = self->joint.sources[i].node;
        if (has_total(self, i))
            sheaf_backward_accumulate(self->pass, capture,
                                      sheaf_build_item(self->builder, totals, next++));
        for (size_t sum = result_field(self, OF_CAPTURES)->operands[i]; sum != SIZE_MAX;) {
            size_t term = take_term(self, &sum);
            if (self->fates[term].is_deferred)
                sheaf_backward_accumulate(self->pass, capture, product_over_steps(self, term));
        }
    }
}

static void pass_on(const scan_gradient *self, sheaf_node *last) {
    sheaf_builder *builder = self->builder;
    sheaf_node **initial =
        sheaf_backward_leaves(self->pass, self->scan->operands[SHEAF_SCAN_INITIAL]);
    if (!initial)
        return;
    sheaf_node *of_state = sheaf_build_item(builder, last, 0);
    for (size_t i = 0, next = 0; i < self->state->leaf_count; i++)
        if (is_carried(self, i))
            sheaf_backward_accumulate(self->pass, initial[i],
                                      sheaf_build_item(builder, of_state, next++));
    for (size_t i = 0; i < row_count(self); i++) {
        /* Without steps, the stack has lost the sizes that its type leaves open. */
        sheaf_node *stack = self->fates[result_field(self, OF_ROWS)->operands[i]].stack;
        if (stack)
            sheaf_backward_accumulate(self->pass, self->rows[i],
                                      SHEAF_APPLY(builder, "reshape_like", stack, self->rows[i]));
    }
    pass_to_captures(self, sheaf_build_item(builder, last, 1));
}

void sheaf_backward_scan(backward_pass *pass, sheaf_node *scan) {
    sheaf_builder *builder = pass->builder;
    const sheaf_node *step = scan->operands[SHEAF_SCAN_STEP];
    if (step->form != SHEAF_FORM_LAMBDA) {
        sheaf_backward_refuse(pass, "a scan whose step is unknown until the program runs");
        return;
    }
    scan_gradient self = {pass,
                          builder,
                          scan,
                          sheaf_state_of_step(step->type),
                          sheaf_backward_leaves(pass, scan->operands[SHEAF_SCAN_ROWS]),
                          .results = sheaf_backward_leaves(pass, scan)};
    if (!self.results)
        return;
    find_given_gradients(&self);
    build_joint(&self);
    if (!sheaf_backward_add_records(pass))
        return;
    self.body = self.joint.function->detail.body;
    self.parts = sheaf_find_parts(builder, self.body);
    self.sources = sheaf_find_sources(builder, self.body, self.parts);
    self.fates = sheaf_builder_allocate(builder, self.body->count, sizeof *self.fates);
    bool *roots = sheaf_builder_allocate(builder, self.body->count, sizeof *roots);
    if (!roots)
        return;
    defer_products(&self);
    find_roots(&self, roots);
    choose_given(&self, roots);
    stack_given(&self);
    pass_on(&self, run_backward(&self, roots));
}
