/* Rebuilds a function instruction by instruction, through a rule. */
#include "executors/rewrite_function.h"

bool sheaf_is_higher_order(const sheaf_type *type) {
    const sheaf_type *parameter = type->function.parameter;
    unsigned holds = type->function.result->holds | (parameter ? parameter->holds : 0);
    return holds & SHEAF_HOLDS(SHEAF_FUNCTION);
}

sheaf_status sheaf_finish_function(sheaf_builder *builder, sheaf_node *lambda, sheaf_value **out) {
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    SHEAF_TRY(sheaf_builder_finish(builder, lambda, &computation));
    return sheaf_value_function(computation, out);
}

sheaf_node *sheaf_apply_rule(sheaf_builder *builder, const sheaf_instruction *instruction,
                             sheaf_node *const *nodes, sheaf_rewrite_rule rule, void *state) {
    sheaf_node **operands =
        sheaf_builder_allocate(builder, instruction->operand_count, sizeof *operands);
    if (sheaf_builder_status(builder))
        return NULL;
    for (size_t i = 0; i < instruction->operand_count; i++)
        operands[i] = nodes[instruction->operands[i]];
    return rule(state, builder, instruction, operands);
}

sheaf_node *sheaf_build_rewritten(sheaf_builder *builder, const sheaf_computation *function,
                                  sheaf_node *argument, sheaf_rewrite_rule rule, void *state) {
    sheaf_node **nodes = sheaf_builder_allocate(builder, function->count, sizeof *nodes);
    if (!nodes)
        return NULL;
    for (size_t i = 0; i < function->count; i++) {
        const sheaf_instruction *instruction = &function->instructions[i];
        nodes[i] = instruction->form == SHEAF_FORM_PARAMETER
                       ? argument
                       : sheaf_apply_rule(builder, instruction, nodes, rule, state);
    }
    return nodes[function->count - 1];
}
