/* Moves work out of the step of a `scan`. */
#include "computations/scan.h"

#include "computations/rewrite.h"
#include "computations/rules/rules.h"
#include "computations/scope.h"
#include "computations/shorthand.h"

sheaf_type *sheaf_row_type(sheaf_builder *builder, const sheaf_node *rows) {
    sheaf_type *row = NULL;
    return rows ? sheaf_keep_type(builder, sheaf_type_of_row(rows->type, &row), &row) : NULL;
}

static sheaf_node *row_numbers(sheaf_builder *builder, sheaf_node *rows) {
    sheaf_node **columns = sheaf_build_leaves(builder, rows);
    return columns
               ? SHEAF_APPLY(builder, "arange_like", columns[0], sheaf_build_integer(builder, 0))
               : NULL;
}

sheaf_node *sheaf_build_numbered_rows(sheaf_builder *builder, sheaf_node *rows) {
    return SHEAF_TUPLE(builder, rows, row_numbers(builder, rows));
}

sheaf_node *sheaf_build_scan_result(sheaf_builder *builder, sheaf_node *state,
                                    sheaf_node *outputs) {
    return sheaf_build_struct(builder, 2, (const char *[]){"state", "outputs"},
                              (sheaf_node *[]){state, outputs});
}

/* What is known of each instruction of a step. */
typedef struct finding {
    bool is_stackable; /* the same op on all the rows at once gives it for all steps */
    bool is_costly;    /* it is stackable, and takes a product */
    bool is_read;      /* more than its shape is needed */
    bool is_stacked;   /* it becomes a row */
    bool is_moved;     /* it is fixed, and becomes a capture */
    bool is_packed;    /* it is a product, whose matrix is packed */
} finding;

typedef struct hoisting {
    const sheaf_computation *body;
    const sheaf_packing *packing;
    const sheaf_part *parts;
    const uint8_t *sources;
    finding *found;
} hoisting;

static size_t rank_at(const hoisting *self, size_t index) {
    return self->body->instructions[index].type->tensor.rank;
}

static bool is_transposed(const sheaf_instruction *product) {
    return product->detail.op->transposes;
}

/* Whether it multiplies the last axis of its first operand by a fixed matrix. */
static bool has_fixed_matrix(const hoisting *self, const sheaf_instruction *instruction) {
    return instruction->form == SHEAF_FORM_OP && instruction->detail.op->kind == SHEAF_OP_PRODUCT &&
           !(instruction->detail.op->transposes & 1) && !self->sources[instruction->operands[1]] &&
           rank_at(self, instruction->operands[1]) == 2;
}

/* A row of a lower rank would broadcast along the wrong axes once it is stacked. */
static bool maps_rows(const hoisting *self, const sheaf_instruction *instruction) {
    sheaf_op_kind kind = instruction->detail.op->kind;
    for (size_t i = 0; i < instruction->operand_count; i++) {
        size_t operand = instruction->operands[i];
        if (self->sources[operand] &&
            (!self->found[operand].is_stackable || !sheaf_instruction_reads(instruction, i) ||
             rank_at(self, operand) != instruction->type->tensor.rank))
            return false;
    }
    return kind == SHEAF_OP_ELEMENTWISE || kind == SHEAF_OP_CAST;
}

static bool is_stackable(const hoisting *self, size_t index) {
    const sheaf_instruction *instruction = &self->body->instructions[index];
    if (self->sources[index] != SHEAF_FROM_SECOND || instruction->type->kind != SHEAF_TENSOR ||
        rank_at(self, index) == SHEAF_MAX_RANK)
        return false;
    if (sheaf_is_of_parameter(self->body, self->parts[index]))
        return true;
    const size_t *operands = instruction->operands;
    if (instruction->form == SHEAF_FORM_WIDENING || has_fixed_matrix(self, instruction))
        return self->found[operands[0]].is_stackable;
    if (instruction->form != SHEAF_FORM_OP)
        return false;
    if (instruction->detail.op == sheaf_op_named("gather"))
        return instruction->operand_count == 2 && !self->sources[operands[0]] &&
               self->found[operands[1]].is_stackable;
    return maps_rows(self, instruction);
}

static void find_stackable(const hoisting *self) {
    for (size_t i = 0; i < self->body->count; i++) {
        const sheaf_instruction *instruction = &self->body->instructions[i];
        finding *own = &self->found[i];
        own->is_stackable = is_stackable(self, i);
        own->is_costly = own->is_stackable && has_fixed_matrix(self, instruction);
        for (size_t j = 0; own->is_stackable && j < instruction->operand_count; j++)
            own->is_costly |= self->found[instruction->operands[j]].is_costly;
    }
}

static bool is_computed(const hoisting *self, size_t index) {
    const sheaf_instruction *instruction = &self->body->instructions[index];
    if (instruction->form == SHEAF_FORM_WIDENING)
        instruction = &self->body->instructions[instruction->operands[0]];
    return instruction->form == SHEAF_FORM_OP;
}

/* False if nothing is to be moved. */
static bool choose(const hoisting *self) {
    bool any = false;
    self->found[self->body->count - 1].is_read = true;
    for (size_t i = self->body->count; i-- > 0;) {
        const sheaf_instruction *instruction = &self->body->instructions[i];
        finding *own = &self->found[i];
        own->is_read |= instruction->form == SHEAF_FORM_INTRINSIC; /* it runs even for its shape */
        own->is_stacked = own->is_read && own->is_costly;
        any |= own->is_stacked;
        if (!own->is_read || own->is_stacked || !self->sources[i])
            continue;
        for (size_t j = 0; j < instruction->operand_count; j++)
            self->found[instruction->operands[j]].is_read |=
                sheaf_instruction_reads(instruction, j);
        if (!has_fixed_matrix(self, instruction))
            continue;
        size_t matrix = instruction->operands[1];
        own->is_packed =
            self->packing &&
            self->packing->suits(self->body->instructions[matrix].type, is_transposed(instruction));
        self->found[matrix].is_moved |= own->is_packed || is_computed(self, matrix);
        any |= self->found[matrix].is_moved;
    }
    return any;
}

/* Builds what is moved, on all the rows. Gives a tuple of what is stacked. A packed product gets
 * its packed matrix for a node. */
static sheaf_node *build_outside(const hoisting *self, sheaf_rewrite *outside) {
    size_t count = 0;
    for (size_t i = 0; i < self->body->count; i++)
        outside->wanted[i] = self->found[i].is_stacked || self->found[i].is_moved;
    sheaf_rewrite_wanted(outside);
    sheaf_node **stacks =
        sheaf_builder_allocate(outside->builder, self->body->count, sizeof *stacks);
    for (size_t i = 0; stacks && i < self->body->count; i++) {
        const sheaf_instruction *instruction = &self->body->instructions[i];
        if (self->found[i].is_stacked)
            stacks[count++] = outside->nodes[i];
        if (self->found[i].is_packed)
            outside->nodes[i] = sheaf_build_op(
                outside->builder,
                is_transposed(instruction) ? self->packing->pack_transposed : self->packing->pack,
                1, &outside->nodes[instruction->operands[1]]);
    }
    return sheaf_build_tuple(outside->builder, count, stacks);
}

static sheaf_node *build_inside(const hoisting *self, sheaf_rewrite *inside,
                                sheaf_node *const *outside, sheaf_node *row) {
    sheaf_builder *builder = inside->builder;
    sheaf_node *stacked = sheaf_build_item(builder, row, 1);
    size_t count = self->body->count;
    for (size_t i = 0, next = 0; i < count; i++) {
        if (self->found[i].is_stacked)
            inside->nodes[i] = sheaf_build_item(builder, stacked, next++);
        else if (self->found[i].is_moved)
            inside->nodes[i] = outside[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (self->packing && self->found[i].is_packed) {
            sheaf_node *operands[] = {inside->nodes[self->body->instructions[i].operands[0]],
                                      outside[i], sheaf_build_item(builder, row, 2)};
            inside->nodes[i] = sheaf_build_op(builder, self->packing->multiply, 3, operands);
        } else if (!inside->nodes[i]) {
            sheaf_rewrite_one(inside, i);
        }
    }
    return inside->nodes[count - 1];
}

static sheaf_node *rebuild(sheaf_builder *builder, const hoisting *self,
                           sheaf_node *const *operands) {
    sheaf_node *step = operands[SHEAF_SCAN_STEP], *pair[2];
    sheaf_node *whole =
        SHEAF_TUPLE(builder, operands[SHEAF_SCAN_INITIAL], operands[SHEAF_SCAN_ROWS]);
    sheaf_rewrite outside, inside;
    if (!sheaf_rewrite_begin(builder, self->body, step->operands, whole, &outside))
        return NULL;
    sheaf_node *columns[] = {operands[SHEAF_SCAN_ROWS], build_outside(self, &outside),
                             self->packing ? row_numbers(builder, operands[SHEAF_SCAN_ROWS])
                                           : NULL};
    sheaf_node *rows = sheaf_build_tuple(builder, self->packing ? 3 : 2, columns);
    sheaf_build_pair_parameter(builder, sheaf_state_of_step(step->type),
                               sheaf_row_type(builder, rows), pair);
    sheaf_node *given = SHEAF_TUPLE(builder, pair[0], sheaf_build_item(builder, pair[1], 0));
    if (!sheaf_rewrite_begin(builder, self->body, step->operands, given, &inside))
        return NULL;
    sheaf_node *result = build_inside(self, &inside, outside.nodes, pair[1]);
    return SHEAF_APPLY(builder, "scan", rows, operands[SHEAF_SCAN_INITIAL],
                       sheaf_build_lambda(builder, result), operands[SHEAF_SCAN_BACKWARDS]);
}

sheaf_node *sheaf_build_hoisted_scan(sheaf_builder *builder, sheaf_node *const *operands,
                                     const sheaf_packing *packing) {
    const sheaf_node *step = operands[SHEAF_SCAN_STEP];
    if (step && step->form == SHEAF_FORM_LAMBDA) {
        hoisting self = {
            step->detail.body, packing, sheaf_find_parts(builder, step->detail.body),
            .found = sheaf_builder_allocate(builder, step->detail.body->count, sizeof *self.found)};
        self.sources = sheaf_find_sources(builder, self.body, self.parts);
        if (!self.sources)
            return NULL;
        find_stackable(&self);
        if (choose(&self))
            return rebuild(builder, &self, operands);
    }
    return sheaf_build_intrinsic(builder, SHEAF_SCAN, SHEAF_SCAN_OPERANDS, operands);
}
