/* Builds a computation's instructions again, in the open function. */
#include "computations/intrinsic.h"
#include "computations/scope.h"

sheaf_node *sheaf_build_copy(sheaf_builder *builder, const sheaf_instruction *instruction,
                             sheaf_node *const *operands) {
    size_t count = instruction->operand_count;
    sheaf_detail detail = instruction->detail;
    if (!sheaf_builder_validate(builder, count, operands))
        return NULL;
    switch (instruction->form) {
    case SHEAF_FORM_LITERAL:
    case SHEAF_FORM_DATA:
        return sheaf_builder_add(builder, (sheaf_node){.form = instruction->form,
                                                       .type = instruction->type,
                                                       .detail = detail,
                                                       .digest = instruction->digest});
    case SHEAF_FORM_LAMBDA:
        return sheaf_build_closure(builder, detail.body, count, operands);
    case SHEAF_FORM_CALL:
        return sheaf_build_call(builder, operands[0], count > 1 ? operands[1] : NULL);
    case SHEAF_FORM_STRUCT:
        return sheaf_build_struct_with(builder, count, instruction->type->fields.names, operands);
    case SHEAF_FORM_SELECTION:
        return sheaf_build_item(builder, operands[0], detail.index);
    case SHEAF_FORM_WIDENING:
        return sheaf_build_widened(builder, operands[0], instruction->type);
    case SHEAF_FORM_INTRINSIC:
        return sheaf_build_intrinsic(builder, detail.intrinsic->id, count, operands);
    case SHEAF_FORM_OP:
        return sheaf_build_op(builder, detail.op, count, operands);
    default:
        return SHEAF_REFUSE(builder, "a parameter or a capture cannot be copied");
    }
}

typedef struct replay {
    sheaf_builder *builder;
    sheaf_node *argument, *const *captures;
    sheaf_rebuild rebuild;
    sheaf_node **nodes;    /* one for each instruction so far */
    sheaf_node **operands; /* room for those of any one instruction */
} replay;

static sheaf_node *replay_instruction(replay *state, const sheaf_instruction *instruction) {
    sheaf_builder *builder = state->builder;
    if (instruction->form == SHEAF_FORM_PARAMETER)
        return state->argument;
    if (instruction->form == SHEAF_FORM_CAPTURE)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): NULL only if there are none. */
        return state->captures[instruction->detail.index];
    for (size_t i = 0; i < instruction->operand_count; i++)
        state->operands[i] = state->nodes[instruction->operands[i]];
    sheaf_node *node = state->rebuild(builder, instruction, state->operands);
    if (!node || sheaf_builder_fit(builder, instruction->type, node->type) == SHEAF_SAME_TYPE)
        return node;
    return sheaf_build_widened(builder, node, instruction->type);
}

static size_t most_operands(const sheaf_computation *body) {
    size_t most = 0;
    for (size_t i = 0; i < body->count; i++)
        if (most < body->instructions[i].operand_count)
            most = body->instructions[i].operand_count;
    return most;
}

sheaf_node *sheaf_replay(sheaf_builder *builder, const sheaf_computation *body,
                         sheaf_node *argument, sheaf_node *const *captures, sheaf_rebuild rebuild) {
    if (!sheaf_builder_spend(builder, body->count))
        return NULL;
    replay state = {.builder = builder,
                    .argument = argument,
                    .captures = captures,
                    .rebuild = rebuild,
                    .nodes =
                        sheaf_allocate(body->count + most_operands(body), sizeof *state.nodes)};
    if (!state.nodes)
        return sheaf_builder_fail(builder, sheaf_no_memory());
    state.operands = state.nodes + body->count;
    for (size_t i = 0; !builder->status && i < body->count; i++) {
        state.nodes[i] = replay_instruction(&state, &body->instructions[i]);
        if (state.nodes[i] && !state.nodes[i]->name)
            state.nodes[i]->name = body->instructions[i].name;
    }
    sheaf_node *result = sheaf_build_materialized(builder, state.nodes[body->count - 1]);
    sheaf_free(state.nodes);
    return result;
}

sheaf_node *sheaf_replay_expression(sheaf_builder *builder, const sheaf_computation *expression,
                                    sheaf_rebuild rebuild) {
    if (!sheaf_builder_hold(builder, expression))
        return NULL;
    return sheaf_replay(builder, expression, NULL, NULL, rebuild);
}

static sheaf_node *copy(sheaf_builder *builder, const sheaf_instruction *instruction,
                        sheaf_node **operands) {
    return sheaf_build_copy(builder, instruction, operands);
}

sheaf_node *sheaf_build_computation(sheaf_builder *builder, const sheaf_computation *computation) {
    if (!computation)
        return SHEAF_REFUSE(builder, "a computation is missing: NULL was given in its place");
    if (computation->is_expression)
        return sheaf_replay_expression(builder, computation, copy);
    return sheaf_build_closure(builder, computation, 0, NULL);
}
