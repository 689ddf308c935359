/* The type rules of gradients, conditionals, loops and computed shapes. */
#include "computations/rules/rules.h"

sheaf_status sheaf_infer_grad(sheaf_node *const *operands, sheaf_type **out) {
    const sheaf_type *function = operands[0]->type, *parameter = sheaf_type_parameter(function);
    if (!parameter || !sheaf_is_scalar(function->function.result, SHEAF_FLOATS))
        return sheaf_operand_mismatch(operands, 0, "a function from a parameter to a float scalar");
    SHEAF_TRY(sheaf_annotate(sheaf_type_expect_plain(parameter, "its parameter"), "operand 1"));
    return sheaf_type_function(parameter, parameter, out);
}

sheaf_status sheaf_infer_cond(sheaf_node *const *operands, sheaf_type **out) {
    if (!sheaf_is_scalar(operands[0]->type, SHEAF_BOOLEANS))
        return sheaf_operand_mismatch(operands, 0, "bool");
    sheaf_type *if_true, *if_false;
    SHEAF_TRY(sheaf_expect_function(operands, 1, NULL, &if_true));
    SHEAF_TRY(sheaf_expect_function(operands, 2, NULL, &if_false));
    const sheaf_type *wider = sheaf_type_accepts(if_false, if_true) ? if_false : if_true;
    SHEAF_TRY(sheaf_expect_part(2, "its result must match the other branch's", wider, if_false));
    *out = sheaf_retain(wider);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_iterate(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *state;
    SHEAF_TRY(sheaf_expect_integer(operands, 0));
    SHEAF_TRY(sheaf_expect_step(operands, 2, operands[1]->type, operands[0]->type, &state));
    *out = sheaf_loop_type(operands[1]->type, state, operands[2]->type);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_while_loop(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *result;
    SHEAF_TRY(sheaf_expect_integer(operands, 0));
    SHEAF_TRY(sheaf_expect_function(operands, 3, operands[1]->type, &result));
    const sheaf_type *state = operands[3]->type->function.parameter;
    SHEAF_TRY(sheaf_expect_part(3, "its result must fit its state", state, result));
    SHEAF_TRY(sheaf_expect_predicate(operands, 2, state));
    *out = sheaf_loop_type(operands[1]->type, state, operands[3]->type);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_blank(sheaf_node *const *operands, sheaf_type **out) {
    const sheaf_type *list = operands[0]->type;
    bool is_vector = list->kind == SHEAF_TENSOR && list->tensor.rank == 1;
    int64_t rank = is_vector ? list->tensor.sizes[0] : SHEAF_ANY_SIZE, sizes[SHEAF_MAX_RANK];
    if (rank < 0 || rank > SHEAF_MAX_RANK || !sheaf_dtype_in(list->tensor.dtype, SHEAF_INTEGERS))
        return sheaf_operand_mismatch(operands, 0,
                                      "integers with a known length, one for each axis");
    for (int64_t axis = 0; axis < rank; axis++)
        sizes[axis] = SHEAF_ANY_SIZE;
    return sheaf_type_tensor(SHEAF_BOOL, (size_t)rank, sizes, out);
}
