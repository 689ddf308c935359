#include "compiler/timeline.h"

#include <string.h>

/* Whether the instruction's leaves are simply those of its operands. */
static bool only_renames(const sheaf_instruction *instruction) {
    if (instruction->form == SHEAF_FORM_STRUCT)
        return true;
    return (instruction->form == SHEAF_FORM_SELECTION ||
            instruction->form == SHEAF_FORM_WIDENING) &&
           instruction->type->kind != SHEAF_FEDERATED;
}

static bool is_given(const sheaf_instruction *instruction) {
    return instruction->form == SHEAF_FORM_PARAMETER || instruction->form == SHEAF_FORM_CAPTURE ||
           instruction->form == SHEAF_FORM_LITERAL;
}

static sheaf_status rename_leaves(const sheaf_traced *all, sheaf_traced *traced,
                                  sheaf_arena *arena) {
    const sheaf_instruction *instruction = traced->instruction;
    if (instruction->form != SHEAF_FORM_STRUCT) {
        const sheaf_traced *source = &all[instruction->operands[0]];
        traced->leaves = source->leaves;
        if (instruction->form == SHEAF_FORM_SELECTION)
            traced->leaves +=
                source->instruction->type->fields.first_leaf[instruction->detail.index];
        return SHEAF_OK;
    }
    traced->leaves =
        sheaf_arena_allocate(arena, instruction->type->leaf_count, sizeof(sheaf_leaf *));
    if (!traced->leaves)
        return sheaf_no_memory();
    for (size_t i = 0; i < instruction->operand_count; i++) {
        const sheaf_traced *field = &all[instruction->operands[i]];
        memcpy(traced->leaves + instruction->type->fields.first_leaf[i], field->leaves,
               field->instruction->type->leaf_count * sizeof(sheaf_leaf *));
    }
    return SHEAF_OK;
}

static sheaf_status make_leaves(sheaf_traced *traced, sheaf_arena *arena) {
    size_t count = traced->instruction->type->leaf_count;
    sheaf_leaf *leaves = sheaf_arena_allocate(arena, count, sizeof *leaves);
    sheaf_value **literals = sheaf_arena_allocate(arena, count, sizeof *literals);
    traced->leaves = sheaf_arena_allocate(arena, count, sizeof(sheaf_leaf *));
    if (!leaves || !literals || !traced->leaves)
        return sheaf_no_memory();
    if (traced->instruction->form == SHEAF_FORM_LITERAL)
        sheaf_value_leaves(traced->instruction->detail.value, literals);
    for (size_t i = 0; i < count; i++) {
        leaves[i] = (sheaf_leaf){.maker = traced, .literal = literals[i]};
        traced->leaves[i] = &leaves[i];
    }
    return SHEAF_OK;
}

static void read_at(const sheaf_traced *operand, size_t moment) {
    for (size_t i = 0; i < operand->instruction->type->leaf_count; i++) {
        sheaf_leaf *leaf = operand->leaves[i];
        if (leaf->last_moment < moment)
            leaf->last_moment = moment;
        if (!leaf->maker->moment || leaf->maker->moment > moment)
            leaf->maker->moment = moment;
    }
}

/* Its readers have been placed, so its moment is that of the first of them. */
static void place(sheaf_timeline *timeline, size_t index) {
    sheaf_traced *traced = &timeline->traced[index];
    const sheaf_instruction *instruction = traced->instruction;
    if (!traced->moment || is_given(instruction))
        return;
    if (instruction->form == SHEAF_FORM_OP)
        traced->moment -= traced->moment % 2;
    else if (instruction->form != SHEAF_FORM_LAMBDA)
        traced->moment = 2 * index + 3;
    traced->next = timeline->moments[traced->moment];
    timeline->moments[traced->moment] = traced;
    for (size_t i = 0; i < instruction->operand_count; i++)
        read_at(&timeline->traced[instruction->operands[i]], traced->moment);
}

sheaf_status sheaf_timeline_make(const sheaf_computation *computation, sheaf_arena *arena,
                                 sheaf_timeline *out) {
    sheaf_timeline timeline = {.moment_count = 2 * computation->count + 4};
    timeline.traced = sheaf_arena_allocate(arena, computation->count, sizeof(sheaf_traced));
    timeline.moments = sheaf_arena_allocate(arena, timeline.moment_count, sizeof(sheaf_traced *));
    if (!timeline.traced || !timeline.moments)
        return sheaf_no_memory();
    for (size_t i = 0; i < computation->count; i++) {
        sheaf_traced *traced = &timeline.traced[i];
        traced->instruction = &computation->instructions[i];
        SHEAF_TRY(only_renames(traced->instruction) ? rename_leaves(timeline.traced, traced, arena)
                                                    : make_leaves(traced, arena));
    }
    read_at(&timeline.traced[computation->count - 1], timeline.moment_count - 1);
    for (size_t i = computation->count; i-- > 0;)
        place(&timeline, i);
    *out = timeline;
    return SHEAF_OK;
}
