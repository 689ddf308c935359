/* Makes a `scan` of a loop with a known count of steps.
 *
 * Exporters write a scan as a loop that reads and sets rows by its counter. Setting a row would
 * copy the tensor at each step, and so would the gradient of reading one. So the step is traced
 * once, and then copied into a function that takes those rows and gives these. */
#include <stdlib.h>
#include <string.h>

#include "importers/common/fixed.h"

enum {
    MOST_VISITS = 64,       /* of nodes, to follow an index back to the step's number */
    MOST_FOLLOWED = 1 << 30 /* in magnitude, so that nothing wraps */
};

sheaf_node *sheaf_fixed_set_row(sheaf_lowering *call, sheaf_node *x, sheaf_node *index,
                                sheaf_node *row) {
    sheaf_node *rows = sheaf_fixed_iota(call, dtype_of(index), size_of(x, 0), 0, 1);
    sheaf_node *chosen = SHEAF_APPLY(call->builder, "equal", rows, index);
    return APPLY(call, "where", sheaf_fixed_place(call, chosen, DIMS(0), rank_of(x)), row, x);
}

typedef struct loop {
    sheaf_lowering *call;
    int64_t steps;
    size_t count, node_count;
    sheaf_node *number, **before, **after, **nodes; /* of the traced step */
    int *directions;     /* for each of the state: in which its rows are set, or 0 */
    bool *is_needed;     /* for each node */
    sheaf_node **copies; /* likewise */
} loop;

/* An integer that changes by the same amount at each step. */
typedef struct line {
    bool is_known;
    int64_t first, last;
} line;

static line follow(const loop *self, const sheaf_node *node, int *visits);

/* `low` if a <= b at every step, or a < b if `is_strict`; `high` if at none. */
static const sheaf_node *choose(const loop *self, const sheaf_node *comparison, bool is_strict,
                                const sheaf_node *low, const sheaf_node *high, int *visits) {
    line a = follow(self, comparison->operands[0], visits);
    line b = follow(self, comparison->operands[1], visits);
    if (!a.is_known || !b.is_known)
        return NULL;
    if (a.first + is_strict <= b.first && a.last + is_strict <= b.last)
        return low;
    return a.first >= b.first && a.last >= b.last ? high : NULL;
}

/* The operand that `node` equals at every step, or NULL. */
static const sheaf_node *equal_operand(const loop *self, const sheaf_node *node, int *visits) {
    sheaf_node *const *in = node->operands;
    if (is_op(node, "minimum"))
        return choose(self, node, false, in[0], in[1], visits);
    if (is_op(node, "maximum"))
        return choose(self, node, false, in[1], in[0], visits);
    if (is_op(node, "where") && is_op(in[0], "less"))
        return choose(self, in[0], true, in[1], in[2], visits);
    return is_op(node, "cast") ? in[0] : NULL;
}

static line follow(const loop *self, const sheaf_node *node, int *visits) {
    if (!node || ++*visits > MOST_VISITS || node->type->kind != SHEAF_TENSOR || rank_of(node) ||
        (dtype_of(node) != SHEAF_INT32 && dtype_of(node) != SHEAF_INT64))
        return (line){0};
    line found = {true, 0, self->steps - 1};
    if (is_literal(node)) {
        found.first = found.last =
            sheaf_integer_at(dtype_of(node), node->detail.value->tensor.elements, 0);
    } else if (is_op(node, "add") || is_op(node, "subtract")) {
        line a = follow(self, node->operands[0], visits),
             b = follow(self, node->operands[1], visits);
        int64_t sign = is_op(node, "add") ? 1 : -1;
        found = (line){a.is_known && b.is_known, a.first + sign * b.first, a.last + sign * b.last};
    } else if (node != self->number) {
        return follow(self, equal_operand(self, node, visits), visits);
    }
    bool is_small = found.first > -MOST_FOLLOWED && found.first < MOST_FOLLOWED &&
                    found.last > -MOST_FOLLOWED && found.last < MOST_FOLLOWED;
    return is_small ? found : (line){0};
}

/* 1 if `index` goes through all the rows of `tensor`, -1 if it does so backwards, and else 0. */
static int direction_of(const loop *self, const sheaf_node *tensor, const sheaf_node *index) {
    line path = follow(self, index, &(int){0});
    int64_t last = self->steps - 1;
    if (!path.is_known || size_of(tensor, 0) != self->steps)
        return 0;
    return path.first == 0 && path.last == last ? 1 : -(path.first == last && path.last == 0);
}

static int read_direction(const loop *self, const sheaf_node *node) {
    bool reads_row = is_op(node, "gather") && node->operand_count == 2 && node->operands[0]->outer;
    return reads_row ? direction_of(self, node->operands[0], node->operands[1]) : 0;
}

/* Looks for what sheaf_fixed_set_row builds. */
static int write_direction(const loop *self, const sheaf_node *before, const sheaf_node *after) {
    if (!is_op(after, "where") || after->operands[2] != before || !rank_of(before))
        return 0;
    const sheaf_node *chosen = after->operands[0], *row = after->operands[1];
    if (rank_of(chosen) != rank_of(before) || size_of(chosen, 0) != self->steps ||
        rank_of(row) != rank_of(before) || size_of(row, 0) != 1 ||
        sheaf_static_count(row) != sheaf_static_count(before) / self->steps)
        return 0;
    chosen = is_op(chosen, "reshape") ? chosen->operands[0] : chosen;
    if (!is_op(chosen, "equal") || !is_op(chosen->operands[0], "arange"))
        return 0;
    return direction_of(self, chosen->operands[0], chosen->operands[1]) *
           (size_of(chosen, 0) == self->steps);
}

static sheaf_node *given_by_step(const loop *self, size_t i) {
    return self->directions[i] ? self->after[i]->operands[1] : self->after[i];
}

static void mark_needed(const loop *self) {
    for (size_t i = 0; i < self->count; i++)
        self->is_needed[given_by_step(self, i)->position] = true;
    for (size_t i = self->node_count; i-- > 0;) {
        const sheaf_node *node = self->nodes[i];
        bool reads_operands = self->is_needed[i] && !read_direction(self, node);
        for (size_t j = 0; reads_operands && j < node->operand_count; j++)
            self->is_needed[node->operands[j]->position] = true;
    }
}

static void *allocate(const loop *self, size_t count, size_t size) {
    return sheaf_builder_allocate(self->call->builder, count + 1, size);
}

static bool trace(loop *self, sheaf_node *const *state, sheaf_loop_step step,
                  const void *user_data) {
    sheaf_builder *builder = self->call->builder;
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder,
                               sheaf_node_type(sheaf_build_tuple(builder, self->count, state)),
                               sheaf_scalar_type(builder, SHEAF_INT32), pair);
    self->number = pair[1];
    self->before = allocate(self, self->count, sizeof *self->before);
    self->after = allocate(self, self->count, sizeof *self->after);
    if (builder->status)
        return false;
    for (size_t i = 0; i < self->count; i++)
        self->before[i] = self->after[i] = sheaf_build_item(builder, pair[0], i);
    step(self->call, user_data, self->number, self->after);
    for (size_t i = 0; i < self->count; i++)
        self->after[i] = sheaf_build_materialized(builder, self->after[i]);
    if (builder->status)
        return false;
    sheaf_node *const *nodes = sheaf_builder_nodes(builder, &self->node_count);
    self->nodes = allocate(self, self->node_count, sizeof *self->nodes);
    self->copies = allocate(self, self->node_count, sizeof *self->copies);
    self->is_needed = allocate(self, self->node_count, sizeof *self->is_needed);
    self->directions = allocate(self, self->count, sizeof *self->directions);
    if (!builder->status)
        memcpy(self->nodes, nodes, self->node_count * sizeof *nodes);
    return sheaf_build_lambda(builder, self->number);
}

/* A tensor that the step also reads stays in the state. */
static void find_outputs(const loop *self) {
    for (size_t i = 0; i < self->count; i++)
        self->directions[i] = write_direction(self, self->before[i], self->after[i]);
    mark_needed(self);
    for (size_t i = 0; i < self->count; i++)
        if (self->is_needed[self->before[i]->position])
            self->directions[i] = 0;
    mark_needed(self);
}

static sheaf_node *in_direction(const loop *self, sheaf_node *tensor, int direction) {
    return direction < 0 ? sheaf_fixed_flip(self->call, tensor, 1) : tensor;
}

/* The steps' numbers, and then each tensor whose rows are read. `types` gets those of the rows. */
static sheaf_node *gather_inputs(const loop *self, const sheaf_type **types) {
    sheaf_node **inputs = allocate(self, self->node_count, sizeof *inputs);
    if (!inputs || !types)
        return NULL;
    size_t count = 1;
    inputs[0] = sheaf_fixed_iota(self->call, SHEAF_INT32, self->steps, 0, 1);
    types[0] = self->number->type;
    for (size_t i = 0; i < self->node_count; i++) {
        const sheaf_node *node = self->nodes[i];
        int direction = self->is_needed[i] ? read_direction(self, node) : 0;
        if (direction) {
            types[count] = node->type;
            inputs[count++] = in_direction(self, node->operands[0]->outer, direction);
        }
    }
    return sheaf_build_tuple(self->call->builder, count, inputs);
}

static sheaf_node *copy_node(const loop *self, const sheaf_node *node) {
    sheaf_node **operands = allocate(self, node->operand_count, sizeof *operands);
    if (node->outer || !operands)
        return node->outer;
    for (size_t i = 0; i < node->operand_count; i++)
        operands[i] = self->copies[node->operands[i]->position];
    sheaf_instruction instruction = {node->form, node->type, node->detail, node->operand_count,
                                     .digest = node->digest};
    return sheaf_build_copy(self->call->builder, &instruction, operands);
}

/* The items of `all` that are outputs, or those that are not. */
static sheaf_node *part_of(const loop *self, sheaf_node *const *all, bool outputs) {
    sheaf_node **items = allocate(self, self->count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; items && i < self->count; i++)
        if ((self->directions[i] != 0) == outputs)
            items[count++] = all[i];
    return sheaf_build_tuple(self->call->builder, count, items);
}

static sheaf_node *copy_step(const loop *self, const sheaf_type *state, const sheaf_type *rows) {
    sheaf_builder *builder = self->call->builder;
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, state, rows, pair);
    self->copies[self->number->position] = sheaf_build_item(builder, pair[1], 0);
    for (size_t i = 0, kept = 0; i < self->count; i++)
        if (!self->directions[i])
            self->copies[self->before[i]->position] = sheaf_build_item(builder, pair[0], kept++);
    for (size_t i = 0, read = 0; i < self->node_count; i++) {
        const sheaf_node *node = self->nodes[i];
        bool is_parameter =
            node->form == SHEAF_FORM_PARAMETER ||
            (node->form == SHEAF_FORM_SELECTION && node->operands[0]->form == SHEAF_FORM_PARAMETER);
        if (self->is_needed[i] && !self->copies[i] && !is_parameter)
            self->copies[i] = read_direction(self, node)
                                  ? sheaf_build_item(builder, pair[1], ++read)
                                  : copy_node(self, node);
    }
    for (size_t i = 0; i < self->count; i++) {
        sheaf_node *given = self->copies[given_by_step(self, i)->position];
        if (self->directions[i])
            given = sheaf_fixed_reshape(self->call, given,
                                        sheaf_dims_part(sizes_of(given), 1, SIZE_MAX));
        self->after[i] = given;
    }
    return sheaf_build_lambda(builder, SHEAF_TUPLE(builder, part_of(self, self->after, false),
                                                   part_of(self, self->after, true)));
}

void sheaf_fixed_loop(sheaf_lowering *call, int32_t steps, size_t count, sheaf_node **state,
                      sheaf_loop_step step, const void *user_data) {
    sheaf_builder *builder = call->builder;
    loop self = {.call = call, .steps = steps, .count = count};
    if (!trace(&self, state, step, user_data))
        return;
    find_outputs(&self);
    const sheaf_type **types = allocate(&self, self.node_count, sizeof *types);
    sheaf_node *inputs = gather_inputs(&self, types), *first = part_of(&self, state, false);
    if (builder->status)
        return;
    sheaf_node *function =
        copy_step(&self, first->type, sheaf_tuple_type(builder, inputs->type->fields.count, types));
    sheaf_node *result = SHEAF_APPLY(builder, "scan", inputs, first, function);
    for (size_t i = 0, taken[2] = {0}; i < count; i++) {
        size_t part = self.directions[i] != 0;
        state[i] =
            sheaf_build_item(builder, sheaf_build_item(builder, result, part), taken[part]++);
        state[i] = in_direction(&self, state[i], self.directions[i]);
    }
}
