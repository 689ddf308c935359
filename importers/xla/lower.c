/* Lowers a computation's instructions in order, and holds each result against its declared shape.
 * It also has what the ops share. */
#include <stdio.h>
#include <string.h>

#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

bool sheaf_xla_expect(sheaf_lowering *call, bool holds, const char *what) {
    if (!holds)
        SHEAF_REFUSE(call->builder, "expected %s", what);
    return !call->builder->status;
}

sheaf_dims sheaf_xla_axes(sheaf_lowering *call, size_t count, const int64_t *axes, size_t rank) {
    sheaf_dims list = {0};
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)axes[i] >= rank || axes[i] >= SHEAF_MAX_RANK ||
            sheaf_dims_bits(list) >> axes[i] & 1) {
            SHEAF_REFUSE(call->builder,
                         "dimension %" PRId64 " is repeated, or out of range for rank %zu", axes[i],
                         rank);
            return (sheaf_dims){0};
        }
        sheaf_dims_add(call, &list, axes[i]);
    }
    return list;
}

size_t sheaf_xla_only_axis(sheaf_lowering *call, size_t rank) {
    sheaf_dims axes = AXES(call, message_of(call), dimensions, rank);
    sheaf_xla_expect(call, axes.count == 1, "one dimension");
    return (size_t)axes.at[0];
}

bool sheaf_xla_window(sheaf_lowering *call, size_t count, sheaf_sliding *out) {
    const Sheaf__HloWindow *window = message_of(call)->window;
    if (!sheaf_xla_expect(call, (window ? window->n_dimensions : 0) == count,
                          "a window with one size for each dimension"))
        return false;
    for (size_t i = 0; window && i < count; i++) {
        const Sheaf__HloWindowAxis *axis = window->dimensions[i];
        sheaf_dims all = DIMS(axis->padding_low, axis->padding_high, axis->base_dilation,
                              axis->size, axis->stride, axis->window_dilation);
        for (size_t j = 0; j < all.count; j++)
            sheaf_xla_expect(
                call, all.at[j] > (j < 2 ? INT32_MIN : 0) && all.at[j] <= INT32_MAX,
                "a window whose numbers fit 32 bits, and are positive but for its padding");
        out[i] = (sheaf_sliding){all.at[0], all.at[1], all.at[2], all.at[3], all.at[4], all.at[5]};
    }
    return !call->builder->status;
}

static xla_group make_group(sheaf_lowering *call, size_t count) {
    sheaf_node **at = sheaf_builder_allocate(call->builder, count + 1, sizeof *at);
    return (xla_group){at && sheaf_builder_spend(call->builder, count) ? count : 0, at};
}

xla_group sheaf_xla_copy(sheaf_lowering *call, xla_group group) {
    xla_group copy = make_group(call, group.count);
    for (size_t i = 0; i < copy.count; i++)
        copy.at[i] = group.at[i];
    return copy;
}

xla_group sheaf_xla_inputs(sheaf_lowering *call, size_t first, size_t count) {
    for (size_t i = 1; i < count; i++)
        sheaf_xla_expect(call,
                         sheaf_dims_equal(sizes_of(call->in[first]), sizes_of(call->in[first + i])),
                         "operands of one shape");
    return sheaf_xla_copy(call, (xla_group){count, call->in + first});
}

sheaf_node *sheaf_xla_result(sheaf_lowering *call, xla_group group) {
    if (group.count == 1 && instruction_of(call)->held->kind == SHEAF_TENSOR)
        return group.at[0];
    return sheaf_build_tuple(call->builder, group.count, group.at);
}

static const xla_computation *combiner_of(const sheaf_lowering *call) {
    return instruction_of(call)->callees[message_of(call)->n_called_computation_ids - 1];
}

xla_group sheaf_xla_combine(sheaf_lowering *call, xla_group left, xla_group right) {
    xla_group both = make_group(call, 2 * left.count), results = make_group(call, left.count);
    if (call->builder->status || !both.at || !results.at)
        return (xla_group){0};
    for (size_t i = 0; i < left.count; i++) {
        both.at[i] = left.at[i];
        both.at[left.count + i] = right.at[i];
    }
    sheaf_node *result = sheaf_xla_lower(call, combiner_of(call), true, both.count, both.at);
    bool is_tuple = result && result->type->kind == SHEAF_STRUCT;
    sheaf_xla_expect(call, (is_tuple ? result->type->fields.count : 1) == left.count,
                     "a computation with one result for each operand");
    for (size_t i = 0; i < left.count && !call->builder->status; i++) {
        sheaf_node *item = is_tuple ? sheaf_build_item(call->builder, result, i) : result;
        if (sheaf_xla_expect(call,
                             item && item->type->kind == SHEAF_TENSOR &&
                                 dtype_of(item) == dtype_of(left.at[i]),
                             "a computation that keeps the element types"))
            results.at[i] = sheaf_fixed_broadcast(call, item, sizes_of(right.at[i]));
    }
    return call->builder->status ? (xla_group){0} : results;
}

bool sheaf_xla_combines_by(const sheaf_lowering *call, const char *opcode) {
    const char *formula = combiner_of(call)->formula;
    size_t length = strlen(opcode);
    return !strncmp(formula, opcode, length) &&
           (!strcmp(formula + length, "(0,1)") || !strcmp(formula + length, "(1,0)"));
}

/* Gives each tensor of `node`, with its dtype in `type`, to `map`. */
static sheaf_node *map_tensors(sheaf_lowering *call, sheaf_node *node, const sheaf_type *type,
                               sheaf_node *(*map)(sheaf_lowering *, sheaf_node *, sheaf_dtype)) {
    if (!node || type->kind == SHEAF_TENSOR)
        return node ? map(call, node, type->tensor.dtype) : NULL;
    xla_group fields = make_group(call, type->fields.count);
    for (size_t i = 0; i < fields.count; i++)
        fields.at[i] =
            map_tensors(call, sheaf_build_item(call->builder, node, i), type->fields.types[i], map);
    return sheaf_build_tuple(call->builder, fields.count, fields.at);
}

sheaf_node *sheaf_xla_cast(sheaf_lowering *call, sheaf_node *node, const sheaf_type *type) {
    return map_tensors(call, node, type, cast);
}

/* The difference of a number and its rounding is exact. */
sheaf_node *sheaf_xla_rounded(sheaf_lowering *call, sheaf_node *x, sheaf_node *rounded) {
    if (is_literal(x))
        return rounded;
    return SHEAF_FORMULA(call->builder, "x, r: where(isfinite(r), x - stop_gradient(x - r), r)", x,
                         rounded);
}

static sheaf_node *round_half(sheaf_lowering *call, sheaf_node *x, sheaf_dtype dtype) {
    if (!sheaf_dtype_in(dtype, SHEAF_HALVES) || dtype_of(x) != SHEAF_FLOAT32)
        return x;
    return sheaf_xla_rounded(call, x, cast(call, cast(call, x, dtype), SHEAF_FLOAT32));
}

/* If it is lifted, only the dtypes count. */
static bool fits(const sheaf_type *found, const sheaf_type *wanted, bool is_lifted) {
    if (!is_lifted || found->kind != wanted->kind)
        return sheaf_type_equal(found, wanted);
    if (found->kind == SHEAF_TENSOR)
        return found->tensor.dtype == wanted->tensor.dtype;
    bool all = found->fields.count == wanted->fields.count;
    for (size_t i = 0; all && i < found->fields.count; i++)
        all = fits(found->fields.types[i], wanted->fields.types[i], true);
    return all;
}

static sheaf_node *by_formula(sheaf_lowering *call) {
    const xla_op *op = instruction_of(call)->op;
    sheaf_node *x = call->in[0];
    const char *text = is_in(x, SHEAF_FLOATS)     ? op->floats
                       : is_in(x, SHEAF_INTEGERS) ? op->integers
                                                  : op->booleans;
    if (!text)
        return SHEAF_REFUSE(call->builder, "it does not take %s", sheaf_dtypes[dtype_of(x)].name);
    if (!strchr(text, ':'))
        return sheaf_lower_apply(call, text, call->count, call->in);
    if (!(op->flags & XLA_IN_FLOAT64))
        return sheaf_build_formula(call->builder, text, call->count, call->in);
    return cast(call, SHEAF_FORMULA(call->builder, text, cast(call, x, SHEAF_FLOAT64)),
                dtype_of(x));
}

static sheaf_node *apply_row(sheaf_lowering *call) {
    const xla_instruction *it = instruction_of(call);
    sheaf_node *result = (it->op->lower ? it->op->lower : by_formula)(call);
    if (result && it->op->flags & XLA_ROUNDS && fits(result->type, it->held, true))
        return map_tensors(call, result, it->declared, round_half);
    return result;
}

static sheaf_node *lower_elementwise(sheaf_lowering *call) {
    sheaf_dims sizes = result_sizes(call);
    for (size_t i = 0; i < call->count; i++)
        sheaf_xla_expect(call,
                         !rank_of(call->in[i]) || sheaf_dims_equal(sizes_of(call->in[i]), sizes),
                         "operands in the shape of the result");
    sheaf_dims order = call->builder->status ? (sheaf_dims){0} : sheaf_fixed_peel(call, sizes);
    sheaf_node *result = call->builder->status ? NULL : apply_row(call);
    if (order.count) {
        result =
            sheaf_fixed_broadcast(call, result, sheaf_dims_pick(sizes, sheaf_dims_inverse(order)));
        return sheaf_fixed_transpose(call, result, order);
    }
    return sheaf_fixed_broadcast(call, result, sizes);
}

static sheaf_node *lower_instruction(sheaf_lowering *call) {
    const xla_instruction *it = instruction_of(call);
    unsigned flags = it->op->flags;
    if (flags & XLA_TUPLES)
        return apply_row(call);
    for (size_t i = 0; i < call->count; i++)
        sheaf_xla_expect(call, call->in[i]->type->kind == SHEAF_TENSOR, "arrays as operands");
    bool may_give_tuple = it->op->callees || flags & XLA_GIVES_TUPLE;
    if (!sheaf_xla_expect(call, may_give_tuple || it->held->kind == SHEAF_TENSOR,
                          "an array as the result"))
        return NULL;
    if (it->held->kind == SHEAF_TENSOR && !sheaf_dims_product(result_sizes(call)))
        return sheaf_build_zeros(call->builder, it->held);
    return flags & XLA_ELEMENTWISE && !is_lifted(call) ? lower_elementwise(call) : apply_row(call);
}

static void lower_next(xla_call *self, sheaf_node **values, sheaf_node *const *arguments) {
    sheaf_lowering *call = &self->lowering;
    const xla_computation *computation = self->computation;
    const xla_instruction *it = self->instruction;
    xla_group inputs = make_group(call, it->message->n_operand_ids);
    call->op_name = it->op->opcode;
    call->node_name = it->message->name;
    call->count = inputs.count;
    call->in = inputs.at;
    for (size_t i = 0; i < inputs.count; i++)
        inputs.at[i] = values[it->operands[i] - computation->instructions];
    if (!sheaf_builder_spend(call->builder, 1))
        return;
    sheaf_node *result = is_opcode(it, "parameter") ? arguments[it->message->parameter_number]
                                                    : lower_instruction(call);
    result = values[it - computation->instructions] =
        sheaf_build_materialized(call->builder, sheaf_xla_recognized(self, values, result));
    if (result && !fits(result->type, it->held, self->is_lifted))
        SHEAF_REFUSE(call->builder, "its shape is %s, but its operands give %s",
                     sheaf_label(it->declared).text, sheaf_label(result->type).text);
    sheaf_builder *builder = call->builder;
    if (builder->status &&
        strncmp(builder->status->message, "instruction ", strlen("instruction ")) != 0)
        builder->status = sheaf_annotate(builder->status, "instruction %.200s (%s)",
                                         call->node_name, call->op_name);
}

sheaf_node *sheaf_xla_lower(const sheaf_lowering *caller, const xla_computation *computation,
                            bool is_lifted, size_t count, sheaf_node *const *arguments) {
    sheaf_builder *builder = caller->builder;
    xla_call self = {
        {.builder = builder, .engine = caller->engine}, computation, .is_lifted = is_lifted};
    if (count != computation->parameter_count)
        return SHEAF_REFUSE(builder, "%.200s takes %zu arguments, and is given %zu",
                            computation->message->name, computation->parameter_count, count);
    size_t length = computation->message->n_instructions;
    sheaf_node **values = sheaf_builder_allocate(builder, length, sizeof *values);
    for (size_t i = 0; i < length && !builder->status; i++) {
        self.instruction = &computation->instructions[i];
        lower_next(&self, values, arguments);
    }
    return builder->status ? NULL : values[computation->root - computation->instructions];
}
