#include "executors/functions.h"

bool sheaf_is_higher_order(const sheaf_type *type) {
    const sheaf_type *parameter = type->function.parameter;
    unsigned holds = type->function.result->holds | (parameter ? parameter->holds : 0);
    return holds & SHEAF_HOLDS(SHEAF_FUNCTION);
}

sheaf_status sheaf_finish_function(sheaf_builder *builder, sheaf_node *lambda, sheaf_value **out) {
    sheaf_computation *computation;
    SHEAF_TRY(sheaf_builder_finish(builder, lambda, &computation));
    sheaf_status status = sheaf_value_function(computation, out);
    sheaf_release(computation);
    return status;
}

sheaf_node *sheaf_build_tuple(sheaf_builder *builder, size_t count, sheaf_node *const *fields) {
    return sheaf_build_struct(builder, count, NULL, fields);
}

const sheaf_type *sheaf_builder_keep_type(sheaf_builder *builder, sheaf_status status,
                                          sheaf_type *type) {
    if (status) {
        sheaf_builder_fail(builder, status);
        return NULL;
    }
    bool held = sheaf_builder_hold(builder, type);
    sheaf_release(type);
    return held ? type : NULL;
}

const sheaf_type *sheaf_build_sequence_type(sheaf_builder *builder, const sheaf_type *element) {
    sheaf_type *type = NULL;
    sheaf_status status = sheaf_type_sequence(element, &type);
    return sheaf_builder_keep_type(builder, status, type);
}

const sheaf_type *sheaf_build_tuple_type(sheaf_builder *builder, size_t count,
                                         const sheaf_type *const *fields) {
    if (sheaf_builder_status(builder))
        return NULL;
    sheaf_type *type = NULL;
    sheaf_status status = sheaf_type_struct_with(count, NULL, (sheaf_type *const *)fields, &type);
    return sheaf_builder_keep_type(builder, status, type);
}

void sheaf_build_pair_parameter(sheaf_builder *builder, const sheaf_type *first,
                                const sheaf_type *second, sheaf_node **pair) {
    const sheaf_type *fields[] = {first, second};
    sheaf_node *both = sheaf_build_parameter(builder, sheaf_build_tuple_type(builder, 2, fields));
    pair[0] = sheaf_build_item(builder, both, 0);
    pair[1] = sheaf_build_item(builder, both, 1);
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
