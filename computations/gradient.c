/* Reverse-mode differentiation: one sweep backwards over the nodes of the open function. */
#include "computations/intrinsic.h"
#include "computations/ops/ops.h"

/* How a node depends on the parameter. Gradients flow only into those that are not INERT. */
typedef enum dependence {
    INERT,
    PART_OF_PARAMETER,
    DERIVED
} dependence;

typedef struct record {
    sheaf_node *node;
    dependence dependence;
    bool reached;         /* it has a gradient, or a tensor that is selected from it has */
    sheaf_node *gradient; /* of a tensor: the sum so far over its uses */
    size_t slot;          /* while a cond is differentiated, its place among the targets, from 1 */
} record;

typedef struct sweep {
    sheaf_builder *builder;
    const sheaf_node *parameter;
    const struct sweep *outer;    /* for a branch, the sweep that met its cond */
    SHEAF_VECTOR(record) records; /* by position */
} sweep;

static void sweep_back(sweep *self);

static bool is_float_tensor(const sheaf_type *type) {
    return type->kind == SHEAF_TENSOR &&
           sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS | SHEAF_HALVES);
}

static dependence dependence_of(const sweep *self, const sheaf_node *node) {
    for (; node->form == SHEAF_FORM_CAPTURE; node = node->outer, self = self->outer)
        if (!self->outer)
            return INERT;
    return self->records.items[node->position].dependence;
}

static bool flows_into(const sweep *self, const sheaf_node *node, size_t index) {
    if (node->form == SHEAF_FORM_OP &&
        !(node->detail.op->gradient && sheaf_op_reads(node->detail.op, index)))
        return false;
    return dependence_of(self, node->operands[index]) != INERT;
}

static dependence classify(const sweep *self, const sheaf_node *node) {
    if (node->form == SHEAF_FORM_CAPTURE)
        return dependence_of(self, node);
    if (node == self->parameter || (node->form == SHEAF_FORM_SELECTION &&
                                    dependence_of(self, node->operands[0]) == PART_OF_PARAMETER))
        return node->type->kind == SHEAF_STRUCT || is_float_tensor(node->type) ? PART_OF_PARAMETER
                                                                               : INERT;
    if (node->type->kind == SHEAF_TENSOR && !is_float_tensor(node->type))
        return INERT;
    for (size_t i = 0; i < node->operand_count; i++)
        if (flows_into(self, node, i))
            return DERIVED;
    return INERT;
}

/* Gives a record to each node that has been built since. False once the builder has failed. */
static bool catch_up(sweep *self) {
    if (sheaf_builder_status(self->builder))
        return false;
    size_t count;
    sheaf_node *const *nodes = sheaf_builder_nodes(self->builder, &count);
    if (!SHEAF_HAS_ROOM(&self->records, count - self->records.count))
        return sheaf_builder_fail(self->builder, sheaf_no_memory());
    for (size_t i = self->records.count; i < count; i++)
        self->records.items[self->records.count++] =
            (record){nodes[i], .dependence = classify(self, nodes[i])};
    return true;
}

static record *record_of(const sweep *self, const sheaf_node *node) {
    return &self->records.items[node->position];
}

/* The leaves of a node, each with a record; or NULL. */
static sheaf_node **leaves_of(sweep *self, sheaf_node *node) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, node);
    return catch_up(self) ? leaves : NULL;
}

/* `total` is NULL before the first term. The 16-bit floats have no arithmetic of their own. */
static sheaf_node *plus(sheaf_builder *builder, sheaf_node *total, sheaf_node *term) {
    if (!total || !term)
        return total ? total : term;
    sheaf_dtype dtype = total->type->tensor.dtype;
    if (!sheaf_dtype_in(dtype, SHEAF_HALVES))
        return SHEAF_APPLY(builder, "add", total, term);
    total = sheaf_build_cast(builder, total, SHEAF_FLOAT32);
    term = sheaf_build_cast(builder, term, SHEAF_FLOAT32);
    return sheaf_build_cast(builder, SHEAF_APPLY(builder, "add", total, term), dtype);
}

static void accumulate(sweep *self, const sheaf_node *tensor, sheaf_node *gradient) {
    record *target = record_of(self, tensor);
    if (!gradient || target->dependence == INERT)
        return;
    target->gradient = plus(self->builder, target->gradient, gradient);
    for (; !target->reached; target = record_of(self, target->node->operands[0])) {
        target->reached = true;
        if (target->node->form != SHEAF_FORM_SELECTION)
            break;
    }
}

/* A gradient, or zeros if it is NULL, with exactly the type of its leaf. */
static sheaf_node *conformed(sheaf_builder *builder, sheaf_node *gradient, sheaf_node *leaf) {
    if (leaf->type->kind != SHEAF_TENSOR)
        return sheaf_build_zeros(builder, leaf->type);
    if (!gradient)
        return SHEAF_APPLY(builder, "zeros_like", leaf);
    if (!sheaf_type_accepts(leaf->type, gradient->type))
        gradient = SHEAF_APPLY(builder, "same_shape", gradient, leaf);
    return sheaf_build_widened(builder, gradient, leaf->type);
}

/* Whether the types leave it possible that `own` is repeated to meet `other`. */
static bool may_be_broadcast(const sheaf_node *own, const sheaf_node *other) {
    if (rank_of(own) < rank_of(other))
        return true;
    const int64_t *sizes = own->type->tensor.sizes;
    size_t leading = rank_of(own) - rank_of(other);
    for (size_t axis = 0; own != other && axis < rank_of(other); axis++) {
        int64_t size = sizes[leading + axis];
        if ((size == 1 || size == SHEAF_ANY_SIZE) && other->type->tensor.sizes[axis] != 1)
            return true;
    }
    return false;
}

static sheaf_node *unbroadcast(const sheaf_backward *step, sheaf_node *gradient) {
    sheaf_node *own = step->operands[step->index];
    for (size_t i = 0; i < step->node->operand_count; i++)
        if (may_be_broadcast(own, step->operands[i]))
            return APPLY(step, "sum_like", gradient, own);
    return gradient;
}

static void through_op(sweep *self, sheaf_node *node, sheaf_node *gradient) {
    sheaf_backward step = {self->builder, node, node->operands, .gradient = gradient};
    for (; step.index < node->operand_count; step.index++) {
        if (!flows_into(self, node, step.index))
            continue;
        sheaf_node *share = node->detail.op->gradient(&step);
        if (share && node->detail.op->kind == SHEAF_OP_ELEMENTWISE)
            share = unbroadcast(&step, share);
        accumulate(self, node->operands[step.index], share);
    }
}

/* A cond's gradient is another cond. What a branch reads is known only once it has been swept, so
 * each is first made into a pullback, and then into a function with a result for every tensor that
 * either reads. */

typedef struct pullback {
    sheaf_node *function; /* takes nothing, and gives a struct with a gradient for each source */
    size_t count;
    struct source {
        sheaf_node *node; /* in the cond's function; a struct until `find_sources` */
        size_t leaf;
    } * sources;
} pullback;

/* Starts a branch's sweep with the gradients of its cond's leaves. */
static void seed_branch(sweep *self, sheaf_node *result, sheaf_node *const *cond_leaves) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, result);
    for (size_t i = 0; leaves && i < result->type->leaf_count; i++) {
        sheaf_node *gradient = record_of(self->outer, cond_leaves[i])->gradient;
        if (!gradient)
            continue;
        /* An op, so that even a leaf which the branch only passes on has a node in it. */
        sheaf_node *leaf = SHEAF_APPLY(self->builder, "same_shape", leaves[i], gradient);
        if (catch_up(self))
            accumulate(self, leaf, gradient);
    }
}

static bool is_reached_capture(const record *candidate) {
    return candidate->reached && candidate->node->form == SHEAF_FORM_CAPTURE;
}

/* Lists the leaves of a branch's captures that have gradients, and gives those as a struct. */
static sheaf_node *collect_captures(sweep *self, pullback *made) {
    size_t end = self->records.count, room = 0;
    for (const record *each = self->records.items; each < self->records.items + end; each++)
        room += is_reached_capture(each) ? each->node->type->leaf_count : 0;
    sheaf_node **gradients = sheaf_builder_allocate(self->builder, room, sizeof *gradients);
    made->sources = sheaf_builder_allocate(self->builder, room, sizeof *made->sources);
    for (size_t i = 0; i < end; i++) {
        if (!is_reached_capture(&self->records.items[i]))
            continue;
        sheaf_node *capture = self->records.items[i].node, **leaves = leaves_of(self, capture);
        for (size_t leaf = 0; leaves && leaf < capture->type->leaf_count; leaf++) {
            gradients[made->count] = record_of(self, leaves[leaf])->gradient;
            if (gradients[made->count])
                made->sources[made->count++] = (struct source){capture->outer, leaf};
        }
    }
    return sheaf_build_struct(self->builder, made->count, NULL, gradients);
}

static void find_sources(sweep *self, pullback *made) {
    sheaf_node *whole = NULL, **leaves = NULL;
    for (size_t i = 0; i < made->count; i++) {
        struct source *source = &made->sources[i];
        if (source->node != whole)
            leaves = leaves_of(self, whole = source->node);
        if (leaves)
            source->node = leaves[source->leaf];
    }
}

static pullback pull_back(sweep *self, sheaf_node *branch, sheaf_node *const *cond_leaves) {
    pullback made = {0};
    sweep inner = {self->builder, .outer = self};
    sheaf_build_parameter(self->builder, NULL);
    seed_branch(&inner, sheaf_build_inlined(self->builder, branch, NULL), cond_leaves);
    sweep_back(&inner);
    made.function = sheaf_build_lambda(self->builder, collect_captures(&inner, &made));
    sheaf_free(inner.records.items);
    find_sources(self, &made);
    return made;
}

static sheaf_node *gradient_branch(const sweep *self, const pullback *branch, size_t count,
                                   sheaf_node *const *targets) {
    sheaf_builder *builder = self->builder;
    sheaf_node **gradients = sheaf_builder_allocate(builder, count, sizeof *gradients);
    if (!gradients)
        return NULL;
    sheaf_build_parameter(builder, NULL);
    sheaf_node *shares = sheaf_build_inlined(builder, branch->function, NULL);
    for (size_t i = 0; i < branch->count; i++) {
        sheaf_node **total = &gradients[record_of(self, branch->sources[i].node)->slot - 1];
        *total = plus(builder, *total, sheaf_build_item(builder, shares, i));
    }
    for (size_t i = 0; i < count; i++)
        gradients[i] = conformed(builder, gradients[i], targets[i]);
    return sheaf_build_lambda(builder, sheaf_build_struct(builder, count, NULL, gradients));
}

/* Adds a branch's sources to the `count` targets so far, each once, and returns the new count. */
static size_t add_targets(sweep *self, const pullback *branch, size_t count, sheaf_node **targets) {
    for (size_t i = 0; i < branch->count; i++) {
        record *source = record_of(self, branch->sources[i].node);
        if (!source->slot) {
            targets[count++] = source->node;
            source->slot = count;
        }
    }
    return count;
}

static void through_cond(sweep *self, sheaf_node *cond) {
    sheaf_node **leaves = leaves_of(self, cond);
    if (!leaves)
        return;
    pullback yes = pull_back(self, cond->operands[1], leaves);
    pullback no = pull_back(self, cond->operands[2], leaves);
    sheaf_node **targets =
        sheaf_builder_allocate(self->builder, yes.count + no.count, sizeof *targets);
    if (!catch_up(self))
        return;
    size_t count = add_targets(self, &no, add_targets(self, &yes, 0, targets), targets);
    sheaf_node *if_yes = gradient_branch(self, &yes, count, targets);
    sheaf_node *if_no = gradient_branch(self, &no, count, targets);
    sheaf_node *shares = SHEAF_APPLY(self->builder, "cond", cond->operands[0], if_yes, if_no);
    for (size_t i = 0; i < count; i++) {
        record_of(self, targets[i])->slot = 0;
        accumulate(self, targets[i], sheaf_build_item(self->builder, shares, i));
    }
}

static void refuse(const sweep *self, const char *obstacle) {
    sheaf_builder_fail(
        self->builder,
        sheaf_fail(SHEAF_INVALID, "grad: cannot differentiate through %s", obstacle));
}

/* Whatever a selection is taken from reads its gradient there, so selections pass nothing on. */
static void sweep_back(sweep *self) {
    for (size_t i = self->records.count; i-- > 0 && !sheaf_builder_status(self->builder);) {
        record current = self->records.items[i];
        sheaf_node *node = current.node;
        if (!current.reached)
            continue;
        if (node->form == SHEAF_FORM_OP)
            through_op(self, node, current.gradient);
        else if (node->form == SHEAF_FORM_WIDENING)
            accumulate(self, node->operands[0], current.gradient);
        else if (node->form == SHEAF_FORM_CALL)
            refuse(self, "the call of a function that is unknown until the program runs");
        else if (node->form == SHEAF_FORM_INTRINSIC && node->detail.intrinsic->id == SHEAF_COND)
            through_cond(self, node);
        else if (node->form == SHEAF_FORM_INTRINSIC)
            refuse(self, node->detail.intrinsic->name);
    }
}

sheaf_node *sheaf_build_gradient(sheaf_builder *builder, sheaf_node *result,
                                 sheaf_node *parameter) {
    sweep self = {builder, .parameter = parameter};
    sheaf_node **leaves = leaves_of(&self, parameter);
    if (leaves) {
        accumulate(&self, result, sheaf_build_scalar(builder, result->type->tensor.dtype, 1));
        sweep_back(&self);
        for (size_t i = 0; i < parameter->type->leaf_count; i++)
            leaves[i] = conformed(builder, record_of(&self, leaves[i])->gradient, leaves[i]);
    }
    sheaf_free(self.records.items);
    return leaves ? sheaf_build_packed(builder, parameter->type, leaves) : NULL;
}
