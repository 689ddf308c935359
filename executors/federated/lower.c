/* Lowers a federated function: aggregations become folds, and most selects become broadcasts. */
#include "executors/federated/lower.h"

#include "compiler/machine.h"

/* Bytes. A smaller table is cheaper to send than the keys are to wait for. */
#define LARGE_TABLE 65536.0

sheaf_node *sheaf_build_entries(sheaf_builder *builder, sheaf_node *own, sheaf_node *select) {
    sheaf_node *checked =
        SHEAF_APPLY(builder, "require_between", sheaf_build_item(builder, own, 0),
                    sheaf_build_integer(builder, 0), sheaf_build_item(builder, own, 1),
                    sheaf_build_string(builder, "a select key"));
    sheaf_node *keys = SHEAF_APPLY(builder, "sequence_rows", checked);
    sheaf_node *table = sheaf_build_item(builder, own, 2);
    sheaf_node *key = sheaf_build_parameter(builder, keys ? keys->type->element : NULL);
    sheaf_node *pick = sheaf_build_lambda(
        builder, sheaf_build_inlined(builder, select, SHEAF_TUPLE(builder, table, key)));
    return SHEAF_APPLY(builder, "sequence_map", pick, keys);
}

/* Each client gets the table, and picks its own entries. */
static sheaf_node *lower_select(sheaf_builder *builder, sheaf_node *const *operands) {
    sheaf_node *all = SHEAF_APPLY(
        builder, "federated_zip_at_clients",
        SHEAF_TUPLE(builder, operands[0], SHEAF_APPLY(builder, "federated_broadcast", operands[1]),
                    SHEAF_APPLY(builder, "federated_broadcast", operands[2])));
    sheaf_node *own = sheaf_build_parameter(builder, sheaf_unplaced(sheaf_node_type(all)));
    sheaf_node *entries = sheaf_build_entries(builder, own, operands[3]);
    return SHEAF_APPLY(builder, "federated_map", sheaf_build_lambda(builder, entries), all);
}

/* Roughly. A size that the type leaves open counts as a large one. */
static double bytes_of(const sheaf_type *type) {
    double bytes = 0;
    for (size_t i = 0; type->kind == SHEAF_STRUCT && i < type->fields.count; i++)
        bytes += bytes_of(type->fields.types[i]);
    if (type->kind != SHEAF_TENSOR)
        return type->kind == SHEAF_STRUCT ? bytes : LARGE_TABLE;
    bytes = (double)sheaf_dtypes[type->tensor.dtype].size;
    for (size_t i = 0; i < type->tensor.rank; i++)
        bytes *=
            type->tensor.sizes[i] == SHEAF_ANY_SIZE ? LARGE_TABLE : (double)type->tensor.sizes[i];
    return bytes;
}

/* The keys of a secure select stay with their clients, whatever that costs. */
static bool sends_table(const sheaf_instruction *instruction, sheaf_node *const *operands,
                        bool distant) {
    if (!sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_SELECT))
        return sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_SECURE_SELECT);
    return !distant || !operands[0] || !operands[2] || !sheaf_is_per_client(operands[0]->type) ||
           bytes_of(sheaf_unplaced(operands[2]->type)) < LARGE_TABLE;
}

/* A value that all clients share is held once, which leaves nothing to collect. */
static sheaf_node *one_for_each(sheaf_builder *builder, sheaf_node *value) {
    if (!value)
        return NULL;
    const sheaf_type *member = sheaf_unplaced(value->type);
    return sheaf_build_widened(builder, value,
                               sheaf_placed_type(builder, member, SHEAF_AT_CLIENTS));
}

/* Whether a federated value is still made inside another function. */
static bool is_unresolved(const sheaf_instruction *instruction) {
    if (instruction->form == SHEAF_FORM_LAMBDA)
        return instruction->detail.body->needs & SHEAF_NEEDS_FEDERATING;
    return instruction->form == SHEAF_FORM_CALL && sheaf_has_placement(instruction->type);
}

static sheaf_node *lower(void *distant, sheaf_builder *builder,
                         const sheaf_instruction *instruction, sheaf_node *const *operands) {
    if (is_unresolved(instruction))
        return sheaf_builder_fail(builder, sheaf_missing_executors(SHEAF_NEEDS_RESOLVING));
    sheaf_node *lowered;
    if (sends_table(instruction, operands, *(const bool *)distant))
        lowered = lower_select(builder, operands);
    else if (instruction->form == SHEAF_FORM_INTRINSIC &&
             sheaf_is_aggregation(instruction->detail.intrinsic->id))
        lowered = sheaf_build_aggregation(builder, instruction, operands);
    else if (sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_COLLECT))
        lowered = SHEAF_APPLY(builder, "federated_collect", one_for_each(builder, operands[0]));
    else
        return sheaf_build_copy(builder, instruction, operands);
    return sheaf_build_widened(builder, lowered, instruction->type);
}

/* Opens a function of the leaves of `type`, and gives them packed into it. */
static sheaf_node *open_flat(sheaf_builder *builder, const sheaf_type *type) {
    size_t count = type ? type->leaf_count : 0;
    sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types);
    if (type && types)
        sheaf_type_leaves(type, types);
    sheaf_node *flat = sheaf_build_parameter(
        builder, sheaf_tuple_type(builder, count, (const sheaf_type *const *)types));
    return type ? sheaf_build_packed(builder, type, sheaf_build_leaves(builder, flat)) : NULL;
}

sheaf_status sheaf_lower(const sheaf_computation *function, bool distant, sheaf_computation **out) {
    if (function->capture_count || sheaf_is_higher_order(function->type))
        return sheaf_missing_executors(SHEAF_NEEDS_RESOLVING);
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *argument = open_flat(builder, function->type->function.parameter);
    sheaf_node *result = sheaf_build_rewritten(builder, function, argument, lower, &distant);
    sheaf_node *flat = sheaf_build_tuple(builder, function->type->function.result->leaf_count,
                                         sheaf_build_leaves(builder, result));
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, flat), out);
}
