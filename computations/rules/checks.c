/* The checks that the type rules share. */
#include "computations/rules/rules.h"

static const char *const placed_values[] = {
    [SHEAF_AT_SERVER] = "a value at the server",
    [SHEAF_AT_CLIENTS] = "a value at the clients",
    [SHEAF_AT_ALL_CLIENTS] = "a value that is equal at all clients",
};

static sheaf_status mismatch(const char *expected, const sheaf_type *found) {
    return sheaf_fail(SHEAF_INVALID, "expected %s, found %s", expected, sheaf_label(found).text);
}

sheaf_status sheaf_operand_mismatch(sheaf_node *const *operands, size_t index,
                                    const char *expected) {
    return sheaf_fail(SHEAF_INVALID, "operand %zu: expected %s, found %s", index + 1, expected,
                      sheaf_label(operands[index]->type).text);
}

sheaf_status sheaf_expect_part(size_t index, const char *part, const sheaf_type *target,
                               const sheaf_type *source) {
    return sheaf_annotate(sheaf_type_expect(target, source), "operand %zu: %s", index + 1, part);
}

bool sheaf_is_scalar(const sheaf_type *type, unsigned families) {
    return type->kind == SHEAF_TENSOR && !type->tensor.rank &&
           sheaf_dtype_in(type->tensor.dtype, families);
}

bool sheaf_is_pair(const sheaf_type *type) {
    return type->kind == SHEAF_STRUCT && type->fields.count == 2;
}

bool sheaf_is_tensors(const sheaf_type *type, unsigned families) {
    if (type->kind != SHEAF_STRUCT)
        return type->kind == SHEAF_TENSOR && sheaf_dtype_in(type->tensor.dtype, families);
    for (size_t i = 0; i < type->fields.count; i++)
        if (!sheaf_is_tensors(type->fields.types[i], families))
            return false;
    return true;
}

bool sheaf_has_rows(const sheaf_type *type, int64_t *rows) {
    if (type->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < type->fields.count; i++)
            if (!sheaf_has_rows(type->fields.types[i], rows))
                return false;
        return true;
    }
    if (type->kind != SHEAF_TENSOR || !type->tensor.rank)
        return false;
    int64_t own = type->tensor.sizes[0];
    if (*rows == SHEAF_ANY_SIZE)
        *rows = own;
    return own == SHEAF_ANY_SIZE || own == *rows;
}

sheaf_status sheaf_expect_integer(sheaf_node *const *operands, size_t index) {
    if (!sheaf_is_scalar(operands[index]->type, SHEAF_INTEGERS))
        return sheaf_operand_mismatch(operands, index, "an integer scalar");
    return SHEAF_OK;
}

static bool is_at(const sheaf_type *type, sheaf_placement placement) {
    return type->kind == SHEAF_FEDERATED &&
           sheaf_placement_accepts(placement, type->federated.placement);
}

static const char *how_to_move(const sheaf_type *type, sheaf_placement goal) {
    bool to_server = goal == SHEAF_AT_SERVER;
    if (sheaf_type_is_plain(type))
        return to_server ? "place it with federated_value_at_server"
                         : "place it with federated_value_at_clients";
    if (type->kind != SHEAF_FEDERATED)
        return type->kind == SHEAF_STRUCT ? "join a struct of placed values with federated_zip"
                                          : NULL;
    if (type->federated.placement == SHEAF_AT_SERVER)
        return "send it with federated_broadcast";
    return to_server ? "aggregate it first, as federated_sum does" : NULL;
}

sheaf_status sheaf_expect_member(sheaf_node *const *operands, size_t index,
                                 sheaf_placement placement, sheaf_type **out) {
    if (!is_at(operands[index]->type, placement))
        return sheaf_advise(sheaf_operand_mismatch(operands, index, placed_values[placement]),
                            how_to_move(operands[index]->type, placement));
    *out = operands[index]->type->federated.member;
    return SHEAF_OK;
}

sheaf_status sheaf_expect_element(sheaf_node *const *operands, size_t index, sheaf_type **out) {
    if (operands[index]->type->kind != SHEAF_SEQUENCE)
        return sheaf_operand_mismatch(operands, index, "a sequence");
    *out = operands[index]->type->element;
    return SHEAF_OK;
}

sheaf_status sheaf_expect_function(sheaf_node *const *operands, size_t index,
                                   const sheaf_type *argument, sheaf_type **out) {
    const sheaf_type *type = operands[index]->type;
    if (type->kind == SHEAF_FUNCTION && sheaf_type_accepts(type->function.parameter, argument)) {
        *out = type->function.result;
        return SHEAF_OK;
    }
    return sheaf_fail(SHEAF_INVALID, "operand %zu: expected a function that takes %s, found %s",
                      index + 1, argument ? sheaf_label(argument).text : "nothing",
                      sheaf_label(type).text);
}

sheaf_status sheaf_expect_pair_function(sheaf_node *const *operands, size_t index,
                                        const sheaf_type *first, const sheaf_type *second,
                                        sheaf_type **out) {
    sheaf_type *fields[] = {(sheaf_type *)first, (sheaf_type *)second};
    SHEAF_SCOPED sheaf_type *pair = NULL;
    SHEAF_TRY(sheaf_type_struct(2, NULL, fields, &pair));
    return sheaf_expect_function(operands, index, pair, out);
}

sheaf_status sheaf_expect_predicate(sheaf_node *const *operands, size_t index,
                                    const sheaf_type *argument) {
    sheaf_type *result;
    SHEAF_TRY(sheaf_expect_function(operands, index, argument, &result));
    if (!sheaf_is_scalar(sheaf_type_result(operands[index]->type), SHEAF_BOOLEANS))
        return sheaf_operand_mismatch(operands, index, "a function that gives bool");
    return SHEAF_OK;
}

sheaf_status sheaf_expect_step(sheaf_node *const *operands, size_t index, const sheaf_type *initial,
                               const sheaf_type *item, sheaf_type **out) {
    sheaf_type *result = NULL;
    SHEAF_TRY(sheaf_expect_pair_function(operands, index, initial, item, &result));
    *out = operands[index]->type->function.parameter->fields.types[0];
    return sheaf_expect_part(index, "its result must fit its state", *out, result);
}

sheaf_type *sheaf_loop_type(const sheaf_type *initial, const sheaf_type *state,
                            const sheaf_type *step) {
    const sheaf_type *result = step->function.result;
    return sheaf_retain(sheaf_type_accepts(result, initial) ? result : state);
}

sheaf_status sheaf_map_fields(const sheaf_type *type, sheaf_type_map map, void *state,
                              sheaf_type **out) {
    if (type->kind != SHEAF_STRUCT)
        return mismatch("a struct", type);
    SHEAF_SCOPED sheaf_list *mapped = sheaf_list_create(type->fields.count);
    if (!mapped)
        return sheaf_no_memory();
    sheaf_type **fields = (sheaf_type **)mapped->items;
    for (size_t i = 0; i < mapped->count; i++)
        SHEAF_TRY(sheaf_annotate(map(state, type->fields.types[i], &fields[i]), "field %zu", i));
    return sheaf_type_struct_with(mapped->count, type->fields.names, fields, out);
}

sheaf_status sheaf_field_element(void *unused, sheaf_type *field, sheaf_type **out) {
    (void)unused;
    if (field->kind != SHEAF_SEQUENCE)
        return mismatch("a sequence", field);
    *out = sheaf_retain(field->element);
    return SHEAF_OK;
}

sheaf_status sheaf_field_member(void *placement, sheaf_type *field, sheaf_type **out) {
    sheaf_placement wanted = *(const sheaf_placement *)placement;
    if (!is_at(field, wanted))
        return sheaf_advise(mismatch(placed_values[wanted], field),
                            is_at(field, SHEAF_AT_CLIENTS) && wanted == SHEAF_AT_SERVER
                                ? "to zip at the clients, federated_broadcast the server's values"
                                : how_to_move(field, wanted));
    *out = sheaf_retain(field->federated.member);
    return SHEAF_OK;
}
