/* Builds a function again with a `?` for its batch.
 *
 * The type rules carry the `?` forward. An op treats the rows apart if its result has one `?` where
 * it had whole batches, and if it is not one that mixes elements along an axis which it keeps. */
#include <string.h>

#include "importers/common/forward_pass.h"

#define NO_AXIS SIZE_MAX
#define SEVERAL_AXES (SIZE_MAX - 1)

static size_t open_axis(sheaf_dims sizes) {
    size_t found = NO_AXIS;
    for (size_t axis = 0; axis < sizes.count; axis++)
        if (sizes.at[axis] == SHEAF_ANY_SIZE)
            found = found == NO_AXIS ? axis : SEVERAL_AXES;
    return found;
}

typedef struct rebuilding {
    sheaf_lowering *call;
    const sheaf_computation *function;
    int64_t batch;
    sheaf_node **nodes;
} rebuilding;

static sheaf_dims old_sizes(const rebuilding *self, size_t index) {
    return sheaf_dims_of_type(self->function->instructions[index].type);
}

/* The batch must be the slowest part of one axis, before the reshape and after it. */
static sheaf_node *reshape_rows(const rebuilding *self, const sheaf_instruction *reshape) {
    sheaf_node *x = self->nodes[reshape->operands[0]];
    sheaf_dims sizes = sheaf_dims_of_type(reshape->type),
               old = old_sizes(self, reshape->operands[0]);
    int64_t before = sheaf_dims_product(sheaf_dims_part(old, 0, open_axis(sizes_of(x))));
    for (size_t axis = 0; axis < sizes.count && sheaf_dims_product(sizes); axis++)
        if (sheaf_dims_product(sheaf_dims_part(sizes, 0, axis)) == before &&
            sizes.at[axis] % self->batch == 0) {
            sizes.at[axis] = -1;
            return SHEAF_APPLY(self->call->builder, "reshape", x, listed(self->call, sizes));
        }
    return NULL;
}

/* The other axes are broadcast, by a `like` that has 1 for the batch. */
static sheaf_node *broadcast_rows(const rebuilding *self, const sheaf_instruction *broadcast) {
    sheaf_builder *builder = self->call->builder;
    sheaf_node *x = self->nodes[broadcast->operands[0]];
    sheaf_dims sizes = sheaf_dims_of_type(broadcast->type);
    sizes.at[sizes.count - rank_of(x) + open_axis(sizes_of(x))] = 1;
    sheaf_node *others =
        sheaf_fixed_broadcast(self->call, sheaf_build_scalar(builder, SHEAF_BOOL, 0), sizes);
    return SHEAF_APPLY(builder, "broadcast_like", x, SHEAF_APPLY(builder, "where", others, x, x));
}

static bool is_among(const sheaf_op *op, const char *const *names) {
    while (*names && strcmp(*names, op->name) != 0)
        names++;
    return *names;
}

/* Whether the type rule shows it if the op mixes along this axis of its first operand. */
static bool is_plain(const sheaf_op *op, size_t axis) {
    static const char *const anywhere[] = {"gather",  "slice",       "concatenate", "stop_gradient",
                                           "bitcast", "expand_dims", NULL};
    static const char *const on_images[] = {"conv2d", "max_pool2d", "average_pool2d", "pad", NULL};
    return (op->kind != SHEAF_OP_PLAIN && op->kind != SHEAF_OP_VIEW &&
            op->kind != SHEAF_OP_BROADCAST) ||
           is_among(op, anywhere) || (axis == 0 && is_among(op, on_images));
}

/* Whether the op takes its operands with `?` for the batch, or else with a batch twice as large. A
 * `?` alone also fits another axis that happens to be as long as the batch. */
static bool fits(const rebuilding *self, const sheaf_instruction *old, sheaf_node **operands,
                 bool is_doubled) {
    sheaf_operand *described = sheaf_builder_allocate(self->call->builder, old->operand_count,
                                                      sizeof *described),
                  result;
    if (!described)
        return false;
    for (size_t i = 0; i < old->operand_count; i++) {
        size_t own = open_axis(sizes_of(operands[i]));
        described[i] = sheaf_operand_of_node(operands[i]);
        if (is_doubled && own != NO_AXIS)
            described[i].sizes[own] =
                sheaf_dims_product(DIMS(2, old_sizes(self, old->operands[i]).at[own]));
    }
    SHEAF_SCOPED sheaf_status misfit =
        sheaf_op_infer(old->detail.op, old->operand_count, described, &result);
    return !misfit;
}

static sheaf_node *rebuild_op(const rebuilding *self, const sheaf_instruction *old,
                              sheaf_node **operands) {
    if (!is_plain(old->detail.op, open_axis(sizes_of(operands[0]))) ||
        !fits(self, old, operands, false) || !fits(self, old, operands, true))
        return NULL;
    sheaf_node *node = sheaf_build_copy(self->call->builder, old, operands);
    size_t axis = open_axis(sizes_of(node));
    if (axis >= SEVERAL_AXES)
        return NULL;
    for (size_t i = 0; i < old->operand_count; i++) {
        size_t own = open_axis(sizes_of(operands[i]));
        if (own != NO_AXIS &&
            (old_sizes(self, old->operands[i]).at[own] != old->type->tensor.sizes[axis] ||
             (i == 0 && is_op(node, "gather") && open_axis(sizes_of(operands[1])) != NO_AXIS)))
            return NULL;
    }
    return node;
}

static sheaf_node *rebuild(const rebuilding *self, const sheaf_instruction *old) {
    sheaf_node **operands =
        sheaf_builder_allocate(self->call->builder, old->operand_count + 1, sizeof *operands);
    bool has_rows = false;
    for (size_t i = 0; operands && i < old->operand_count; i++) {
        operands[i] = self->nodes[old->operands[i]];
        has_rows |= open_axis(sizes_of(operands[i])) != NO_AXIS;
    }
    if (!has_rows)
        return operands ? sheaf_build_copy(self->call->builder, old, operands) : NULL;
    if (old->form != SHEAF_FORM_OP)
        return NULL;
    if (old->detail.op == sheaf_op_named("reshape"))
        return reshape_rows(self, old);
    if (old->detail.op == sheaf_op_named("broadcast_to") && self->batch > 1)
        return broadcast_rows(self, old);
    return rebuild_op(self, old, operands);
}

sheaf_node *sheaf_lower_for_any_batch(sheaf_lowering *call, const sheaf_computation *function,
                                      int64_t batch, sheaf_node *const *arguments) {
    sheaf_builder *builder = call->builder;
    rebuilding self = {call, function, batch,
                       sheaf_builder_allocate(builder, function->count, sizeof(sheaf_node *))};
    for (size_t i = 0; i < function->count; i++) {
        const sheaf_instruction *old = &function->instructions[i];
        if (builder->status)
            return NULL;
        if (old->form == SHEAF_FORM_PARAMETER)
            self.nodes[i] = sheaf_build_tuple(builder, old->type->fields.count, arguments);
        else if (!(self.nodes[i] = rebuild(&self, old)))
            return NULL;
    }
    sheaf_node *result = self.nodes[function->count - 1];
    return open_axis(sizes_of(result)) == 0 ? result : NULL;
}
