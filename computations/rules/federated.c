/* The type rules of the intrinsics that place, move and map values. */
#include "computations/rules/rules.h"

static sheaf_status infer_map_at(sheaf_node *const *operands, sheaf_placement placement,
                                 sheaf_type **out) {
    sheaf_type *member, *result;
    if (operands[0]->type->kind != SHEAF_FUNCTION)
        return sheaf_operand_mismatch(operands, 0, "a function");
    SHEAF_TRY(sheaf_expect_member(operands, 1, placement, &member));
    SHEAF_TRY(sheaf_expect_function(operands, 0, member, &result));
    return sheaf_annotate(sheaf_type_federated(result, placement, out), "operand 1");
}

sheaf_status sheaf_infer_apply(sheaf_node *const *operands, sheaf_type **out) {
    return infer_map_at(operands, SHEAF_AT_SERVER, out);
}

sheaf_status sheaf_infer_map(sheaf_node *const *operands, sheaf_type **out) {
    return infer_map_at(operands, SHEAF_AT_CLIENTS, out);
}

sheaf_status sheaf_infer_map_all_equal(sheaf_node *const *operands, sheaf_type **out) {
    return infer_map_at(operands, SHEAF_AT_ALL_CLIENTS, out);
}

sheaf_status sheaf_infer_broadcast(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *member;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_SERVER, &member));
    return sheaf_type_federated(member, SHEAF_AT_ALL_CLIENTS, out);
}

static sheaf_status place_sequence(const sheaf_type *element, sheaf_placement placement,
                                   sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *sequence = NULL;
    SHEAF_TRY(sheaf_type_sequence(element, &sequence));
    return sheaf_type_federated(sequence, placement, out);
}

sheaf_status sheaf_infer_collect(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *member;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &member));
    return place_sequence(member, SHEAF_AT_SERVER, out);
}

static bool is_int32(const sheaf_type *type, size_t rank) {
    return type->kind == SHEAF_TENSOR && type->tensor.dtype == SHEAF_INT32 &&
           type->tensor.rank == rank;
}

sheaf_status sheaf_infer_select(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *keys, *max_key, *table, *slice;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &keys));
    if (!is_int32(keys, 1))
        return sheaf_operand_mismatch(operands, 0, "a vector of int32 keys at the clients");
    SHEAF_TRY(sheaf_expect_member(operands, 1, SHEAF_AT_SERVER, &max_key));
    if (!is_int32(max_key, 0))
        return sheaf_operand_mismatch(operands, 1, "int32@SERVER");
    SHEAF_TRY(sheaf_expect_member(operands, 2, SHEAF_AT_SERVER, &table));
    SHEAF_TRY(sheaf_expect_pair_function(operands, 3, table, max_key, &slice));
    return sheaf_annotate(place_sequence(slice, SHEAF_AT_CLIENTS, out), "operand 4");
}

static sheaf_status infer_eval_at(sheaf_node *const *operands, sheaf_placement placement,
                                  sheaf_type **out) {
    sheaf_type *result;
    SHEAF_TRY(sheaf_expect_function(operands, 0, NULL, &result));
    return sheaf_annotate(sheaf_type_federated(result, placement, out), "operand 1");
}

sheaf_status sheaf_infer_eval_at_clients(sheaf_node *const *operands, sheaf_type **out) {
    return infer_eval_at(operands, SHEAF_AT_CLIENTS, out);
}

sheaf_status sheaf_infer_eval_at_server(sheaf_node *const *operands, sheaf_type **out) {
    return infer_eval_at(operands, SHEAF_AT_SERVER, out);
}

sheaf_status sheaf_infer_value_at_clients(sheaf_node *const *operands, sheaf_type **out) {
    return sheaf_annotate(sheaf_type_federated(operands[0]->type, SHEAF_AT_ALL_CLIENTS, out),
                          "operand 1");
}

sheaf_status sheaf_infer_value_at_server(sheaf_node *const *operands, sheaf_type **out) {
    return sheaf_annotate(sheaf_type_federated(operands[0]->type, SHEAF_AT_SERVER, out),
                          "operand 1");
}

static sheaf_status infer_zip_at(sheaf_node *const *operands, sheaf_placement placement,
                                 sheaf_type **out) {
    const sheaf_type *values = operands[0]->type;
    if (values->kind != SHEAF_STRUCT || !values->fields.count)
        return sheaf_operand_mismatch(operands, 0, "a struct of federated values");
    SHEAF_SCOPED sheaf_type *member = NULL;
    SHEAF_TRY(sheaf_annotate(sheaf_map_fields(values, sheaf_field_member, &placement, &member),
                             "operand 1"));
    return sheaf_type_federated(member, placement, out);
}

sheaf_status sheaf_infer_zip_at_clients(sheaf_node *const *operands, sheaf_type **out) {
    return infer_zip_at(operands, SHEAF_AT_CLIENTS, out);
}

sheaf_status sheaf_infer_zip_at_server(sheaf_node *const *operands, sheaf_type **out) {
    return infer_zip_at(operands, SHEAF_AT_SERVER, out);
}
