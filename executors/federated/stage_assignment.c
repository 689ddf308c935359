/* Assigns each instruction of a lowered function to a stage.
 *
 * Client work that reads no other client work starts as late as it can, and all that builds on it
 * follows at once. So aggregations that share work fall into one pass unless one depends on
 * another, and little has to be kept between passes. */
#include "executors/federated/schedule.h"

typedef struct stage_assignment {
    const sheaf_instruction *instructions;
    size_t count; /* without the struct of results, which is no work */
    sheaf_stage_slot *slots;
} stage_assignment;

static sheaf_stage_role role_of(const stage_assignment *table,
                                const sheaf_instruction *instruction) {
    sheaf_form form = instruction->form;
    if (form == SHEAF_FORM_PARAMETER ||
        (form == SHEAF_FORM_LITERAL && sheaf_is_per_client(instruction->type)) ||
        (form == SHEAF_FORM_SELECTION &&
         table->instructions[instruction->operands[0]].form == SHEAF_FORM_PARAMETER))
        return SHEAF_ROLE_SOURCE;
    if (form == SHEAF_FORM_LITERAL || form == SHEAF_FORM_LAMBDA || form == SHEAF_FORM_STRUCT ||
        sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_ZIP_AT_CLIENTS))
        return SHEAF_ROLE_FLOATING;
    if (sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_SELECT))
        return SHEAF_ROLE_SELECT;
    return sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_FOLD) ? SHEAF_ROLE_FOLD
                                                                 : SHEAF_ROLE_WORK;
}

static bool is_at_clients(const stage_assignment *table, const sheaf_instruction *instruction) {
    for (size_t i = 0; instruction->form == SHEAF_FORM_STRUCT && i < instruction->operand_count;
         i++)
        if (table->slots[instruction->operands[i]].at_clients)
            return true;
    return sheaf_is_per_client(instruction->type);
}

/* 1 if a pass must end between the operand and its user. */
static size_t lag(const stage_assignment *table, size_t user, size_t operand) {
    return table->slots[operand].role == SHEAF_ROLE_FOLD ||
           sheaf_is_intrinsic(&table->instructions[user], SHEAF_FEDERATED_COLLECT) ||
           (table->slots[operand].at_clients &&
            sheaf_is_intrinsic(&table->instructions[user], SHEAF_FEDERATED_SELECT));
}

static size_t earliest(const stage_assignment *table, size_t index) {
    const sheaf_instruction *instruction = &table->instructions[index];
    size_t stage = 0;
    for (size_t i = 0; i < instruction->operand_count; i++) {
        size_t operand = instruction->operands[i];
        size_t ready = table->slots[operand].stage + lag(table, index, operand);
        stage = ready > stage ? ready : stage;
    }
    return stage;
}

static void postpone(const stage_assignment *table, size_t last) {
    for (size_t i = 0; i < table->count; i++) {
        sheaf_stage_slot *slot = &table->slots[i];
        bool fits_last_pass = sheaf_runs_in_pass(*slot) && slot->stage < last;
        slot->stage = fits_last_pass ? last - 1 : last;
    }
    for (size_t i = table->count; i--;) {
        const sheaf_instruction *instruction = &table->instructions[i];
        for (size_t j = 0; j < instruction->operand_count; j++) {
            sheaf_stage_slot *operand = &table->slots[instruction->operands[j]];
            size_t due = table->slots[i].stage - lag(table, i, instruction->operands[j]);
            operand->stage = due < operand->stage ? due : operand->stage;
        }
    }
}

/* Whether the instruction reads a result of client work. Floating ones are looked through, to the
 * depth of a type. */
static bool follows_client_work(const stage_assignment *table, size_t index) {
    const sheaf_instruction *instruction = &table->instructions[index];
    for (size_t i = 0; i < instruction->operand_count; i++) {
        sheaf_stage_slot operand = table->slots[instruction->operands[i]];
        if (operand.at_clients && (operand.role == SHEAF_ROLE_WORK ||
                                   (operand.role == SHEAF_ROLE_FLOATING &&
                                    follows_client_work(table, instruction->operands[i]))))
            return true;
    }
    return false;
}

size_t sheaf_assign_stages(const sheaf_computation *function, sheaf_stage_slot *slots) {
    const stage_assignment table = {function->instructions, function->count - 1, slots};
    for (size_t i = 0; i < table.count; i++)
        slots[i] =
            (sheaf_stage_slot){role_of(&table, &table.instructions[i]),
                               is_at_clients(&table, &table.instructions[i]), earliest(&table, i)};
    size_t last = earliest(&table, table.count);
    postpone(&table, last);
    for (size_t i = 0; i < table.count; i++) {
        bool starts_work = slots[i].at_clients && slots[i].role == SHEAF_ROLE_WORK &&
                           !follows_client_work(&table, i);
        if (!starts_work)
            slots[i].stage = earliest(&table, i);
    }
    return last + 1;
}
