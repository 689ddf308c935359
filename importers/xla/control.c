/* Tuples, calls, conditionals and loops. */
#include <string.h>

#include "importers/xla/module.h"

enum {
    MOST_UNROLLED = 8,     /* steps of a loop on integers, such as Threefry's five */
    MOST_SCANNED = 1 << 22 /* steps, since a scan stores their numbers */
};

static sheaf_node *lower_copy(sheaf_lowering *call) {
    return call->in[0];
}

static sheaf_node *lower_tuple(sheaf_lowering *call) {
    return sheaf_build_tuple(call->builder, call->count, call->in);
}

static sheaf_node *lower_tuple_element(sheaf_lowering *call) {
    return sheaf_build_item(call->builder, call->in[0], (size_t)message_of(call)->tuple_index);
}

static sheaf_node *lower_call(sheaf_lowering *call) {
    return sheaf_xla_lower(call, instruction_of(call)->callees[0], is_lifted(call), call->count,
                           call->in);
}

static sheaf_node *lower_map(sheaf_lowering *call) {
    xla_group inputs = sheaf_xla_inputs(call, 0, call->count);
    sheaf_node *result =
        sheaf_xla_lower(call, instruction_of(call)->callees[0], true, inputs.count, inputs.at);
    if (!sheaf_xla_expect(call, result && result->type->kind == SHEAF_TENSOR,
                          "a computation that gives a scalar"))
        return NULL;
    return sheaf_fixed_broadcast(call, result, sizes_of(call->in[0]));
}

/* The branch at `index`, which is in [first, end). */
static sheaf_node *choose_branch(sheaf_lowering *call, sheaf_node *index, size_t first,
                                 size_t end) {
    if (end == first + 1)
        return sheaf_xla_lower(call, instruction_of(call)->callees[first], false, 1,
                               &call->in[first + 1]);
    size_t middle = (first + end) / 2;
    sheaf_node *is_low = is_in(index, SHEAF_BOOLEANS)
                             ? index
                             : APPLY(call, "less", index, number(call, (int64_t)middle));
    sheaf_node *halves[2];
    for (size_t i = 0; i < 2; i++) {
        sheaf_build_parameter(call->builder, NULL);
        halves[i] = sheaf_build_lambda(
            call->builder, choose_branch(call, index, i ? middle : first, i ? end : middle));
    }
    return SHEAF_APPLY(call->builder, "cond", is_low, halves[0], halves[1]);
}

/* An index that is out of range chooses the last branch, and as a uint32 none is negative. */
static sheaf_node *lower_conditional(sheaf_lowering *call) {
    size_t count = message_of(call)->n_called_computation_ids;
    sheaf_node *index = call->in[0];
    bool is_scalar = index->type->kind == SHEAF_TENSOR && !rank_of(index);
    if (!sheaf_xla_expect(
            call,
            is_scalar && call->count == count + 1 &&
                (dtype_of(index) == SHEAF_INT32 || (dtype_of(index) == SHEAF_BOOL && count == 2)),
            "a predicate or an index, and an operand for each branch"))
        return NULL;
    return choose_branch(
        call, dtype_of(index) == SHEAF_BOOL ? index : cast(call, index, SHEAF_UINT32), 0, count);
}

/* Loops. Only the fields of the tuple that change are a loop's state. */

typedef struct loop {
    const xla_computation *body, *condition;
    bool is_tuple;
    xla_group fields; /* as they start */
    bool *changes;    /* for each field */
    size_t counter;   /* the field that counts the steps, or SIZE_MAX; it is not in the state */
    int64_t first, steps;
} loop;

/* Which field of its computation's parameter `it` is, or SIZE_MAX. */
static size_t field_of(const loop *self, const xla_instruction *it) {
    bool is_field = is_opcode(it, "get-tuple-element") && is_opcode(it->operands[0], "parameter") &&
                    (uint64_t)it->message->tuple_index < self->fields.count;
    return is_field ? (size_t)it->message->tuple_index : SIZE_MAX;
}

static sheaf_static_integer integer_of(sheaf_node *node) {
    bool is_scalar =
        node && node->type->kind == SHEAF_TENSOR && !rank_of(node) && is_in(node, SHEAF_INTEGERS);
    sheaf_static_integer found = sheaf_static_integer_at(is_scalar ? node : NULL, 0);
    found.is_known &=
        found.number == (int32_t)found.number && (found.number >= 0 || is_in(node, SHEAF_SIGNED));
    return found;
}

/* The value of a constant, or of a field that starts as one and never changes. */
static sheaf_static_integer constant_of(const loop *self, const xla_instruction *it) {
    const Sheaf__HloLiteral *literal = is_opcode(it, "constant") ? it->message->literal : NULL;
    size_t field = field_of(self, it);
    if (field != SIZE_MAX && !self->changes[field])
        return integer_of(self->fields.at[field]);
    if (literal && literal->n_s32s + literal->n_s64s == 1) {
        int64_t number = literal->n_s32s ? literal->s32s[0] : literal->s64s[0];
        return (sheaf_static_integer){number == (int32_t)number, .number = number};
    }
    return (sheaf_static_integer){0};
}

/* Looks for `for (i = first; i < limit; i++)`. */
static void find_counter(loop *self) {
    const xla_instruction *test = self->condition->root;
    if (!is_opcode(test, "compare") || strcmp(test->message->comparison_direction, "LT") != 0)
        return;
    size_t field = field_of(self, test->operands[0]);
    const xla_instruction *next = field == SIZE_MAX ? NULL : self->body->root->operands[field];
    if (!next || !is_opcode(next, "add") || field_of(self, next->operands[0]) != field)
        return;
    sheaf_static_integer first = integer_of(self->fields.at[field]);
    sheaf_static_integer step = constant_of(self, next->operands[1]);
    sheaf_static_integer limit = constant_of(self, test->operands[1]);
    if (!first.is_known || !step.is_known || step.number != 1 || !limit.is_known ||
        limit.number - first.number > MOST_SCANNED)
        return;
    self->counter = field;
    self->changes[field] = false;
    self->first = first.number;
    self->steps = limit.number > first.number ? limit.number - first.number : 0;
}

static loop read_loop(sheaf_lowering *call) {
    const xla_instruction *it = instruction_of(call), *root = it->callees[0]->root;
    loop self = {it->callees[0], it->callees[1], .counter = SIZE_MAX};
    size_t count = sheaf_type_count(call->in[0]->type);
    self.is_tuple = count && is_opcode(root, "tuple") && root->message->n_operand_ids == count;
    count = self.is_tuple ? count : 1;
    self.fields =
        (xla_group){count, sheaf_builder_allocate(call->builder, count, sizeof(sheaf_node *))};
    self.changes = sheaf_builder_allocate(call->builder, count, sizeof *self.changes);
    for (size_t i = 0; i < count && !call->builder->status; i++) {
        self.fields.at[i] =
            self.is_tuple ? sheaf_build_item(call->builder, call->in[0], i) : call->in[0];
        self.changes[i] = !self.is_tuple || field_of(&self, root->operands[i]) != i;
    }
    if (sheaf_xla_expect(call, sheaf_type_equal(root->held, call->in[0]->type),
                         "a body that keeps the shape") &&
        self.is_tuple)
        find_counter(&self);
    return self;
}

/* The whole operand after `number` steps. */
static sheaf_node *join_state(sheaf_lowering *call, const loop *self, sheaf_node *number,
                              sheaf_node *const *state) {
    xla_group all = sheaf_xla_copy(call, self->fields);
    for (size_t i = 0; i < all.count; i++)
        if (self->changes[i])
            all.at[i] = *state++;
    if (self->counter < all.count) {
        sheaf_node *first = all.at[self->counter];
        number = cast(call, number, dtype_of(first));
        all.at[self->counter] = self->first ? APPLY(call, "add", number, first) : number;
    }
    return self->is_tuple || !all.count ? sheaf_build_tuple(call->builder, all.count, all.at)
                                        : all.at[0];
}

static size_t split_state(sheaf_lowering *call, const loop *self, sheaf_node *whole,
                          sheaf_node **state) {
    size_t count = 0;
    for (size_t i = 0; i < self->fields.count; i++)
        if (self->changes[i])
            state[count++] = self->is_tuple ? sheaf_build_item(call->builder, whole, i) : whole;
    return count;
}

static void take_step(sheaf_lowering *call, const void *user_data, sheaf_node *number,
                      sheaf_node **state) {
    const loop *self = user_data;
    sheaf_node *whole = join_state(call, self, number, state);
    split_state(call, self, sheaf_xla_lower(call, self->body, false, 1, &whole), state);
}

static void unpack(sheaf_lowering *call, sheaf_node *tuple, xla_group state) {
    for (size_t i = 0; i < state.count; i++)
        state.at[i] = sheaf_build_item(call->builder, tuple, i);
}

static void loop_while(sheaf_lowering *call, const loop *self, xla_group state) {
    sheaf_builder *builder = call->builder;
    sheaf_node *first = sheaf_build_tuple(builder, state.count, state.at);
    unpack(call, sheaf_build_parameter(builder, sheaf_node_type(first)), state);
    sheaf_node *whole = join_state(call, self, NULL, state.at);
    sheaf_node *test =
        sheaf_build_lambda(builder, sheaf_xla_lower(call, self->condition, false, 1, &whole));
    unpack(call, sheaf_build_parameter(builder, sheaf_node_type(first)), state);
    take_step(call, self, NULL, state.at);
    sheaf_node *step =
        sheaf_build_lambda(builder, sheaf_build_tuple(builder, state.count, state.at));
    unpack(call, SHEAF_APPLY(builder, "while_loop", int64(call, INT64_MAX), first, test, step),
           state);
}

/* Such steps then fuse into one pass over their tensors. */
static bool is_better_unrolled(const loop *self, xla_group state) {
    bool is_short = self->steps <= MOST_UNROLLED && !self->body->loops;
    for (size_t i = 0; is_short && i < state.count; i++)
        is_short = state.at[i] && state.at[i]->type->kind == SHEAF_TENSOR &&
                   is_in(state.at[i], SHEAF_INTEGERS);
    return is_short || self->steps <= 1;
}

static sheaf_node *lower_while(sheaf_lowering *call) {
    loop self = read_loop(call);
    xla_group state = sheaf_xla_copy(call, self.fields);
    if (call->builder->status)
        return NULL;
    state.count = split_state(call, &self, call->in[0], state.at);
    if (self.counter == SIZE_MAX)
        loop_while(call, &self, state);
    else if (!is_better_unrolled(&self, state))
        sheaf_fixed_loop(call, (int32_t)self.steps, state.count, state.at, take_step, &self);
    else
        for (int64_t i = 0; i < self.steps; i++)
            take_step(call, &self, int64(call, i), state.at);
    return join_state(call, &self, int64(call, self.steps), state.at);
}

#define PASSES_ON (XLA_ON_SCALARS | XLA_TUPLES)

const xla_op sheaf_xla_control_ops[] = {
    {"parameter", 0, 0, .flags = PASSES_ON},
    {"tuple", 0, XLA_ANY, PASSES_ON, .lower = lower_tuple},
    {"get-tuple-element", 1, 1, PASSES_ON, .lower = lower_tuple_element},
    {"copy", 1, 1, PASSES_ON, .lower = lower_copy},
    {"opt-barrier", 1, 1, PASSES_ON, .lower = lower_copy},
    {"domain", 1, 1, PASSES_ON, .lower = lower_copy},
    {"custom-call Sharding", 1, 1, PASSES_ON, .lower = lower_copy},
    {"call", 0, XLA_ANY, PASSES_ON, .lower = lower_call, .callees = 1},
    {"map", 1, XLA_ANY, XLA_COMBINES, .lower = lower_map, .callees = 1},
    {"conditional", 2, XLA_ANY, XLA_TUPLES, .lower = lower_conditional, .callees = XLA_ANY},
    {"while", 1, 1, XLA_TUPLES | XLA_LOOPS, .lower = lower_while, .callees = 2},
    {0},
};
