/* Reverse-mode differentiation: one backward pass over the nodes of the open function. */
#include "computations/gradient/backward.h"

#include "base/assert.h"
#include "computations/ops/ops.h"
#include "computations/shorthand.h"

dependence sheaf_dependence_of(const backward_pass *self, const sheaf_node *node) {
    for (; node->form == SHEAF_FORM_CAPTURE; node = node->outer, self = self->outer)
        if (!self->outer)
            return INDEPENDENT;
    SHEAF_ASSERT(node->position < self->records.count);
    return self->records.items[node->position].dependence;
}

static bool flows_into(const backward_pass *self, const sheaf_node *node, size_t index) {
    if (node->form == SHEAF_FORM_OP &&
        !(node->detail.op->gradient && sheaf_op_reads(node->detail.op, index)))
        return false;
    return sheaf_dependence_of(self, node->operands[index]) != INDEPENDENT;
}

static dependence classify(const backward_pass *self, const sheaf_node *node) {
    if (node->form == SHEAF_FORM_CAPTURE)
        return sheaf_dependence_of(self, node);
    if (node == self->parameter ||
        (node->form == SHEAF_FORM_SELECTION &&
         sheaf_dependence_of(self, node->operands[0]) == PART_OF_PARAMETER))
        return node->type->kind == SHEAF_STRUCT || sheaf_is_float_tensor(node->type)
                   ? PART_OF_PARAMETER
                   : INDEPENDENT;
    if (node->type->kind == SHEAF_TENSOR && !sheaf_is_float_tensor(node->type))
        return INDEPENDENT;
    for (size_t i = 0; i < node->operand_count; i++)
        if (flows_into(self, node, i))
            return DERIVED;
    return INDEPENDENT;
}

bool sheaf_backward_add_records(backward_pass *self) {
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

record *sheaf_record_of(const backward_pass *self, const sheaf_node *node) {
    return &self->records.items[node->position];
}

sheaf_node **sheaf_backward_leaves(backward_pass *self, sheaf_node *node) {
    sheaf_node **leaves = sheaf_build_leaves(self->builder, node);
    return sheaf_backward_add_records(self) ? leaves : NULL;
}

/* The 16-bit floats have no arithmetic of their own. */
sheaf_node *sheaf_gradient_plus(sheaf_builder *builder, sheaf_node *total, sheaf_node *term) {
    if (!total || !term)
        return total ? total : term;
    sheaf_dtype dtype = total->type->tensor.dtype;
    if (!sheaf_dtype_in(dtype, SHEAF_HALVES))
        return SHEAF_APPLY(builder, "add", total, term);
    total = sheaf_build_cast(builder, total, SHEAF_FLOAT32);
    term = sheaf_build_cast(builder, term, SHEAF_FLOAT32);
    return sheaf_build_cast(builder, SHEAF_APPLY(builder, "add", total, term), dtype);
}

void sheaf_backward_accumulate(backward_pass *self, const sheaf_node *tensor,
                               sheaf_node *gradient) {
    record *target = sheaf_record_of(self, tensor);
    if (!gradient || target->dependence == INDEPENDENT)
        return;
    target->gradient = sheaf_gradient_plus(self->builder, target->gradient, gradient);
    for (; !target->reached; target = sheaf_record_of(self, target->node->operands[0])) {
        target->reached = true;
        if (target->node->form != SHEAF_FORM_SELECTION)
            break;
    }
}

sheaf_node *sheaf_gradient_conformed(sheaf_builder *builder, sheaf_node *gradient,
                                     sheaf_node *leaf) {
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

static void through_op(backward_pass *self, sheaf_node *node, sheaf_node *gradient) {
    sheaf_backward step = {self->builder, node, node->operands, .gradient = gradient};
    for (; step.index < node->operand_count; step.index++) {
        if (!flows_into(self, node, step.index))
            continue;
        sheaf_node *contribution = node->detail.op->gradient(&step);
        if (contribution && node->detail.op->kind == SHEAF_OP_ELEMENTWISE)
            contribution = unbroadcast(&step, contribution);
        sheaf_backward_accumulate(self, node->operands[step.index], contribution);
    }
}

void sheaf_backward_refuse(const backward_pass *self, const char *obstacle) {
    sheaf_builder_fail(
        self->builder,
        sheaf_fail(SHEAF_INVALID, "grad: cannot differentiate through %s", obstacle));
}

bool sheaf_backward_can_carry(const backward_pass *self, const sheaf_type *state) {
    if (state->holds & (SHEAF_HOLDS(SHEAF_SEQUENCE) | SHEAF_HOLDS(SHEAF_FUNCTION)))
        sheaf_backward_refuse(self, "a loop whose state holds sequences or functions");
    return !sheaf_builder_status(self->builder);
}

static void through_intrinsic(backward_pass *self, sheaf_node *node) {
    static void (*const rules[SHEAF_INTRINSIC_COUNT])(backward_pass *, sheaf_node *) = {
        [SHEAF_COND] = sheaf_backward_cond,        [SHEAF_ITERATE] = sheaf_backward_iterate,
        [SHEAF_SCAN] = sheaf_backward_scan,        [SHEAF_SEQUENCE_REDUCE] = sheaf_backward_reduce,
        [SHEAF_SEQUENCE_SUM] = sheaf_backward_sum,
    };
    const sheaf_intrinsic *intrinsic = node->detail.intrinsic;
    if (rules[intrinsic->id])
        rules[intrinsic->id](self, node);
    else
        sheaf_backward_refuse(self, intrinsic->name);
}

/* Selections pass nothing on: the struct that one is taken from reads the gradients of its leaves.
 */
void sheaf_backward_run(backward_pass *self) {
    for (size_t i = self->records.count; i-- > 0 && !sheaf_builder_status(self->builder);) {
        record current = self->records.items[i];
        sheaf_node *node = current.node;
        if (!current.reached)
            continue;
        if (node->form == SHEAF_FORM_OP)
            through_op(self, node, current.gradient);
        else if (node->form == SHEAF_FORM_WIDENING)
            sheaf_backward_accumulate(self, node->operands[0], current.gradient);
        else if (node->form == SHEAF_FORM_CALL)
            sheaf_backward_refuse(self,
                                  "the call of a function that is unknown until the program runs");
        else if (node->form == SHEAF_FORM_INTRINSIC)
            through_intrinsic(self, node);
    }
}

static bool holds_floats(const sheaf_type *type) {
    if (type->kind == SHEAF_SEQUENCE)
        return holds_floats(type->element);
    for (size_t i = 0; i < sheaf_type_count(type); i++)
        if (holds_floats(type->fields.types[i]))
            return true;
    return sheaf_is_float_tensor(type);
}

/* No gradient flows into a sequence, and zeros would be wrong. This one fails as it is read, so a
 * caller who wants only the other parts of the gradient has them. */
static sheaf_node *unreadable(sheaf_builder *builder, sheaf_node *sequence) {
    sheaf_build_parameter(builder, sequence->type->element);
    sheaf_node *never = sheaf_build_scalar(builder, SHEAF_BOOL, 0);
    sheaf_node *message = sheaf_build_string(
        builder, "grad: a sequence of floats has no gradient; select the parts that you need, as "
                 "in grad(f)(w, s).w, or pass a tensor and read it with gather");
    sheaf_node *test =
        sheaf_build_lambda(builder, SHEAF_APPLY(builder, "require", never, never, message));
    return SHEAF_APPLY(builder, "sequence_filter", test, sequence);
}

static sheaf_node *gradient_of_leaf(const backward_pass *self, sheaf_node *leaf) {
    if (leaf->type->kind == SHEAF_SEQUENCE && holds_floats(leaf->type))
        return unreadable(self->builder, leaf);
    return sheaf_gradient_conformed(self->builder, sheaf_record_of(self, leaf)->gradient, leaf);
}

sheaf_node *sheaf_build_gradient(sheaf_builder *builder, sheaf_node *result,
                                 sheaf_node *parameter) {
    backward_pass self = {builder, .parameter = parameter};
    sheaf_node **leaves = sheaf_backward_leaves(&self, parameter);
    if (leaves) {
        sheaf_backward_accumulate(&self, result,
                                  sheaf_build_scalar(builder, result->type->tensor.dtype, 1));
        sheaf_backward_run(&self);
        for (size_t i = 0; i < parameter->type->leaf_count; i++)
            leaves[i] = gradient_of_leaf(&self, leaves[i]);
    }
    sheaf_free(self.records.items);
    return leaves ? sheaf_build_packed(builder, parameter->type, leaves) : NULL;
}
