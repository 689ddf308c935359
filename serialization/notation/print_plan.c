/* Deciding what gets a `let`. */
#include "serialization/notation/printer.h"

enum {
    LONGEST_INLINE_BODY = 12 /* instructions */
};

bool sheaf_body_is_long(const sheaf_computation *body) {
    return body->count > LONGEST_INLINE_BODY;
}

bool sheaf_body_spreads_parameter(const sheaf_computation *body) {
    const sheaf_type *type = body->type->function.parameter;
    if (!type || type->kind != SHEAF_STRUCT || type->fields.count < 2 ||
        !sheaf_names_complete(type->fields.names) || sheaf_parameter_name(body))
        return false;
    for (size_t i = 0; i < body->count; i++) {
        const sheaf_instruction *user = &body->instructions[i];
        for (size_t j = 0; j < user->operand_count && user->form != SHEAF_FORM_SELECTION; j++)
            if (body->instructions[user->operands[j]].form == SHEAF_FORM_PARAMETER)
                return false;
    }
    return body->instructions[body->count - 1].form != SHEAF_FORM_PARAMETER;
}

/* Whether writing it again reads better than naming it. */
static bool is_repeatable(const sheaf_instruction *instruction) {
    const sheaf_type *type = instruction->type;
    if (instruction->form == SHEAF_FORM_LITERAL)
        return type->kind == SHEAF_TENSOR && type->tensor.dtype != SHEAF_STR &&
               instruction->detail.value->tensor.count <= 2;
    return instruction->form == SHEAF_FORM_SELECTION;
}

static void count_uses(sheaf_block block) {
    for (size_t i = block.body->count; i-- > 0;) {
        const sheaf_instruction *user = &block.body->instructions[i];
        const sheaf_printed *own = &block.slots[i];
        bool repeated = own->uses > 1 && is_repeatable(user) && !user->name && !own->captured;
        for (size_t j = 0; j < user->operand_count; j++) {
            sheaf_printed *operand = &block.slots[user->operands[j]];
            operand->uses += repeated ? 2 : 1;
            operand->captured |= user->form == SHEAF_FORM_LAMBDA;
            if (!operand->hint && user->form == SHEAF_FORM_STRUCT)
                operand->hint = sheaf_names_at(user->type->fields.names, j);
        }
    }
}

static const char *choose_hint(sheaf_block block, size_t index) {
    const sheaf_instruction *instruction = &block.body->instructions[index];
    const char *hint = instruction->name ? instruction->name : block.slots[index].hint;
    if (!hint && instruction->form == SHEAF_FORM_SELECTION)
        hint = sheaf_selected_name(block, instruction);
    if (hint)
        return hint;
    return instruction->type->kind == SHEAF_FUNCTION ? "f" : "t";
}

const char *sheaf_selected_name(sheaf_block block, const sheaf_instruction *selection) {
    const sheaf_type *source = block.body->instructions[selection->operands[0]].type;
    if (source->kind == SHEAF_FEDERATED)
        source = source->federated.member;
    return sheaf_names_at(source->fields.names, selection->detail.index);
}

static bool needs_binding(const sheaf_instruction *instruction, const sheaf_printed *slot) {
    return slot->captured || instruction->name || (slot->uses > 1 && !is_repeatable(instruction)) ||
           (instruction->form == SHEAF_FORM_LAMBDA && sheaf_body_is_long(instruction->detail.body));
}

void sheaf_plan_block(const sheaf_printer *printer, sheaf_block block) {
    count_uses(block);
    for (size_t i = 0; i + 1 < block.body->count; i++) {
        const sheaf_instruction *instruction = &block.body->instructions[i];
        sheaf_printed *slot = &block.slots[i];
        if (slot->name)
            continue;
        size_t below = 0;
        for (size_t j = 0; j < instruction->operand_count; j++) {
            size_t height = block.slots[instruction->operands[j]].height;
            below = height > below ? height : below;
        }
        slot->bound = needs_binding(instruction, slot) || below + 1 >= printer->tallest;
        slot->height = slot->bound ? 0 : below + 1;
        slot->hint = choose_hint(block, i);
    }
}

const char *sheaf_parameter_name(const sheaf_computation *body) {
    for (size_t i = 0; i < body->count; i++)
        if (body->instructions[i].form == SHEAF_FORM_PARAMETER)
            return body->instructions[i].name;
    return NULL;
}
