/* The type rules of the intrinsics that aggregate many values into one. */
#include <string.h>

#include "computations/rules/rules.h"

sheaf_status sheaf_infer_aggregate(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *member, *state, *merged, *report;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &member));
    SHEAF_TRY(sheaf_expect_step(operands, 2, operands[1]->type, member, &state));
    SHEAF_TRY(sheaf_annotate(sheaf_type_expect_plain(state, "the state"), "operand 3"));
    SHEAF_TRY(sheaf_expect_pair_function(operands, 3, state, state, &merged));
    SHEAF_TRY(sheaf_expect_part(3, "its result must fit the state", state, merged));
    SHEAF_TRY(sheaf_expect_function(operands, 4, state, &report));
    return sheaf_annotate(sheaf_type_federated(report, SHEAF_AT_SERVER, out), "operand 5");
}

/* Operand 1's member, at the server. */
static sheaf_status infer_reduction(sheaf_node *const *operands, unsigned families,
                                    const char *expected, sheaf_type **out) {
    sheaf_type *member;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &member));
    if (!sheaf_is_tensors(member, families))
        return sheaf_operand_mismatch(operands, 0, expected);
    return sheaf_type_federated(member, SHEAF_AT_SERVER, out);
}

sheaf_status sheaf_infer_sum(sheaf_node *const *operands, sheaf_type **out) {
    return infer_reduction(operands, SHEAF_NUMBERS, "integers, float32 or float64 at the clients",
                           out);
}

sheaf_status sheaf_infer_mean(sheaf_node *const *operands, sheaf_type **out) {
    return infer_reduction(operands, SHEAF_FLOATS, "float32 or float64 at the clients", out);
}

sheaf_status sheaf_infer_weighted_mean(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *weight;
    SHEAF_TRY(sheaf_expect_member(operands, 1, SHEAF_AT_CLIENTS, &weight));
    if (!sheaf_is_scalar(weight, SHEAF_NUMBERS))
        return sheaf_operand_mismatch(operands, 1, "an integer or float scalar at the clients");
    return sheaf_infer_mean(operands, out);
}

/* A scalar bounds all that is in its place. */
static bool bounds_each_leaf(const sheaf_type *bound, const sheaf_type *member) {
    if (bound->kind != SHEAF_STRUCT || member->kind != SHEAF_STRUCT)
        return sheaf_is_scalar(bound, SHEAF_INTEGERS);
    size_t count = member->fields.count;
    if (bound->fields.count != count ||
        !sheaf_names_accept(member->fields.names, bound->fields.names, count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!bounds_each_leaf(bound->fields.types[i], member->fields.types[i]))
            return false;
    return true;
}

sheaf_status sheaf_infer_secure_sum(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *member, *bound = operands[1]->type;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &member));
    if (!bounds_each_leaf(bound, member))
        return sheaf_operand_mismatch(
            operands, 1, "an unplaced integer scalar, or one for each field of a member");
    return infer_reduction(operands, SHEAF_INTEGERS, "integers at the clients", out);
}

static sheaf_status forget_rows(void *unused, sheaf_type *leaf, sheaf_type **out) {
    (void)unused;
    int64_t sizes[SHEAF_MAX_RANK];
    memcpy(sizes, leaf->tensor.sizes, leaf->tensor.rank * sizeof *sizes);
    sizes[0] = SHEAF_ANY_SIZE;
    return sheaf_type_tensor(leaf->tensor.dtype, leaf->tensor.rank, sizes, out);
}

static bool are_keys(const sheaf_type *keys) {
    return keys->kind == SHEAF_TENSOR && keys->tensor.rank == 1 &&
           sheaf_dtype_in(keys->tensor.dtype, SHEAF_INTEGERS | SHEAF_STRINGS);
}

static bool has_row_for_each(sheaf_type *values, const sheaf_type *keys) {
    int64_t rows = keys->tensor.sizes[0];
    return sheaf_is_tensors(values, SHEAF_NUMBERS) && sheaf_has_rows(values, &rows);
}

static sheaf_status infer_groups(sheaf_node *const *operands, sheaf_type *keys, sheaf_type *values,
                                 sheaf_type **out) {
    if (!are_keys(keys))
        return sheaf_operand_mismatch(operands, 0, "a vector of integer or str keys");
    if (!has_row_for_each(values, keys))
        return sheaf_operand_mismatch(operands, 1, "tensors of numbers with a row for each key");
    SHEAF_SCOPED sheaf_type *groups = NULL;
    SHEAF_TRY(sheaf_type_struct(2, (const char *[]){"keys", "values"},
                                (sheaf_type *[]){keys, values}, &groups));
    return sheaf_type_map_leaves(groups, forget_rows, NULL, out);
}

sheaf_status sheaf_infer_sum_by_key(sheaf_node *const *operands, sheaf_type **out) {
    return infer_groups(operands, operands[0]->type, operands[1]->type, out);
}

sheaf_status sheaf_infer_sequence_sum_by_key(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *batch;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &batch));
    sheaf_type *const *pair = sheaf_is_pair(batch) ? batch->fields.types : NULL;
    if (!pair || !are_keys(pair[0]) || !has_row_for_each(pair[1], pair[0]))
        return sheaf_operand_mismatch(operands, 0,
                                      "a sequence of pairs: a vector of integer or str keys, and "
                                      "numbers with a row for each");
    return infer_groups(operands, pair[0], pair[1], out);
}

sheaf_status sheaf_infer_federated_sum_by_key(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *keys, *values;
    SHEAF_SCOPED sheaf_type *groups = NULL;
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &keys));
    SHEAF_TRY(sheaf_expect_member(operands, 1, SHEAF_AT_CLIENTS, &values));
    SHEAF_TRY(infer_groups(operands, keys, values, &groups));
    return sheaf_type_federated(groups, SHEAF_AT_SERVER, out);
}

/* The S and K of a fold, borrowed. */
typedef struct fold_types {
    sheaf_type *state, *kept;
} fold_types;

static sheaf_status expect_fold_result(sheaf_node *const *operands, size_t index) {
    const sheaf_type *result = operands[index]->type->function.result;
    if (!sheaf_is_pair(result) || result->fields.types[1]->kind != SHEAF_STRUCT)
        return sheaf_operand_mismatch(operands, index,
                                      "a function that gives a state and a struct to keep");
    return SHEAF_OK;
}

/* Checks the function for the first client, at `index`, and the one after it for the others. */
static sheaf_status expect_fold_steps(sheaf_node *const *operands, size_t index,
                                      const sheaf_type *members, fold_types *out) {
    sheaf_type *first, *next;
    SHEAF_TRY(sheaf_expect_function(operands, index, members, &first));
    SHEAF_TRY(expect_fold_result(operands, index));
    SHEAF_TRY(
        sheaf_expect_pair_function(operands, index + 1, first->fields.types[0], members, &next));
    SHEAF_TRY(expect_fold_result(operands, index + 1));
    out->state = operands[index + 1]->type->function.parameter->fields.types[0];
    out->kept = first->fields.types[1];
    SHEAF_TRY(sheaf_expect_part(index + 1, "its state", out->state, next->fields.types[0]));
    return sheaf_expect_part(index + 1, "what it keeps", out->kept, next->fields.types[1]);
}

static sheaf_status as_sequence(void *unused, sheaf_type *field, sheaf_type **out) {
    (void)unused;
    return sheaf_type_sequence(field, out);
}

sheaf_status sheaf_infer_fold_clients(sheaf_node *const *operands, sheaf_type **out) {
    for (size_t i = 0; i < 2; i++)
        if (!sheaf_type_accepts_tensor(operands[i]->type, SHEAF_INT64, 0, NULL))
            return sheaf_operand_mismatch(operands, i, "int64");
    SHEAF_SCOPED sheaf_type *members = NULL, *kept = NULL;
    SHEAF_TRY(sheaf_annotate(
        sheaf_map_fields(operands[2]->type, sheaf_field_element, NULL, &members), "operand 3"));
    fold_types fold = {0};
    SHEAF_TRY(expect_fold_steps(operands, 3, members, &fold));
    SHEAF_TRY(sheaf_map_fields(fold.kept, as_sequence, NULL, &kept));
    return sheaf_type_struct(2, NULL, (sheaf_type *[]){fold.state, kept}, out);
}

sheaf_status sheaf_infer_federated_fold(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *member, *state, *results[3];
    SHEAF_TRY(sheaf_expect_member(operands, 0, SHEAF_AT_CLIENTS, &member));
    SHEAF_TRY(sheaf_expect_function(operands, 1, NULL, &state));
    SHEAF_TRY(sheaf_expect_function(operands, 2, member, &results[0]));
    SHEAF_TRY(sheaf_expect_pair_function(operands, 3, state, member, &results[1]));
    SHEAF_TRY(sheaf_expect_pair_function(operands, 4, state, state, &results[2]));
    for (size_t i = 0; i < SHEAF_COUNT(results); i++)
        SHEAF_TRY(sheaf_expect_part(i + 2, "its result must fit the state", state, results[i]));
    return sheaf_annotate(sheaf_type_federated(state, SHEAF_AT_SERVER, out), "operand 2");
}
