/* Builds chosen instructions of a function again, and finds what each is computed from. */
#include "computations/rewrite.h"

#include "computations/op.h"

bool sheaf_rewrite_begin(sheaf_builder *builder, const sheaf_computation *body,
                         sheaf_node *const *captures, sheaf_node *argument, sheaf_rewrite *out) {
    *out = (sheaf_rewrite){builder,
                           body,
                           captures,
                           argument,
                           sheaf_builder_allocate(builder, body->count, sizeof *out->nodes),
                           sheaf_builder_allocate(builder, body->count, sizeof *out->wanted)};
    return out->nodes && out->wanted;
}

sheaf_node **sheaf_rewrite_operands(const sheaf_rewrite *self, size_t index) {
    const sheaf_instruction *instruction = &self->body->instructions[index];
    sheaf_node **operands =
        sheaf_builder_allocate(self->builder, instruction->operand_count, sizeof *operands);
    for (size_t i = 0; operands && i < instruction->operand_count; i++)
        operands[i] = self->nodes[instruction->operands[i]];
    return operands;
}

static sheaf_node *built(const sheaf_rewrite *self, size_t index) {
    const sheaf_instruction *instruction = &self->body->instructions[index];
    if (instruction->form == SHEAF_FORM_PARAMETER)
        return self->argument;
    if (instruction->form == SHEAF_FORM_CAPTURE)
        return self->captures[instruction->detail.index];
    if (instruction->form == SHEAF_FORM_WIDENING && instruction->type->kind == SHEAF_TENSOR)
        return self->nodes[instruction->operands[0]];
    sheaf_node **operands = sheaf_rewrite_operands(self, index);
    return operands ? sheaf_build_copy(self->builder, instruction, operands) : NULL;
}

void sheaf_rewrite_one(sheaf_rewrite *self, size_t index) {
    sheaf_node *node = self->nodes[index] = built(self, index);
    if (node && !node->name)
        node->name = self->body->instructions[index].name;
}

void sheaf_rewrite_mark(sheaf_rewrite *self) {
    for (size_t i = self->body->count; i-- > 0;) {
        const sheaf_instruction *instruction = &self->body->instructions[i];
        for (size_t j = 0; self->wanted[i] && !self->nodes[i] && j < instruction->operand_count;
             j++)
            self->wanted[instruction->operands[j]] = true;
    }
}

void sheaf_rewrite_wanted(sheaf_rewrite *self) {
    sheaf_rewrite_mark(self);
    for (size_t i = 0; i < self->body->count; i++)
        if (self->wanted[i] && !self->nodes[i])
            sheaf_rewrite_one(self, i);
}

sheaf_node *sheaf_rewrite_result(sheaf_rewrite *self) {
    self->wanted[self->body->count - 1] = true;
    sheaf_rewrite_wanted(self);
    return self->nodes[self->body->count - 1];
}

sheaf_part *sheaf_find_parts(sheaf_builder *builder, const sheaf_computation *body) {
    sheaf_part *parts = sheaf_builder_allocate(builder, body->count, sizeof *parts);
    for (size_t i = 0; parts && i < body->count; i++) {
        const sheaf_instruction *instruction = &body->instructions[i];
        parts[i].whole = i;
        if (instruction->form != SHEAF_FORM_SELECTION)
            continue;
        const sheaf_type *source = body->instructions[instruction->operands[0]].type;
        if (source->kind == SHEAF_STRUCT) {
            parts[i] = parts[instruction->operands[0]];
            parts[i].first_leaf += source->fields.first_leaf[instruction->detail.index];
        }
    }
    return parts;
}

uint8_t *sheaf_find_sources(sheaf_builder *builder, const sheaf_computation *body,
                            const sheaf_part *parts) {
    size_t second = body->type->function.parameter->fields.types[0]->leaf_count;
    uint8_t *sources = sheaf_builder_allocate(builder, body->count, sizeof *sources);
    for (size_t i = 0; sources && i < body->count; i++) {
        const sheaf_instruction *instruction = &body->instructions[i];
        sheaf_form form = instruction->form;
        if (sheaf_is_of_parameter(body, parts[i])) {
            size_t first = parts[i].first_leaf, end = first + instruction->type->leaf_count;
            sources[i] =
                (first < second ? SHEAF_FROM_FIRST : 0) | (end > second ? SHEAF_FROM_SECOND : 0);
            continue;
        }
        if (form == SHEAF_FORM_CALL || form == SHEAF_FORM_INTRINSIC || form == SHEAF_FORM_DATA)
            sources[i] = SHEAF_FROM_STEP;
        for (size_t j = 0; j < instruction->operand_count; j++)
            sources[i] |= sources[instruction->operands[j]];
    }
    return sources;
}

bool sheaf_instruction_reads(const sheaf_instruction *instruction, size_t index) {
    return instruction->form != SHEAF_FORM_OP || sheaf_op_reads(instruction->detail.op, index);
}
