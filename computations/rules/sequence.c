/* The type rules of the intrinsics on sequences. */
#include <string.h>

#include "computations/rules/rules.h"

static sheaf_status add_rows(void *unused, sheaf_type *leaf, sheaf_type **out) {
    (void)unused;
    int64_t sizes[SHEAF_MAX_RANK + 1] = {SHEAF_ANY_SIZE};
    memcpy(sizes + 1, leaf->tensor.sizes, leaf->tensor.rank * sizeof *sizes);
    return sheaf_type_tensor(leaf->tensor.dtype, leaf->tensor.rank + 1, sizes, out);
}

sheaf_status sheaf_infer_sequence_batch(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element;
    SHEAF_SCOPED sheaf_type *batch = NULL;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    if (!sheaf_is_tensors(element, SHEAF_ANY_FAMILY))
        return sheaf_operand_mismatch(operands, 0, "a sequence of tensors");
    SHEAF_TRY(sheaf_expect_integer(operands, 1));
    SHEAF_TRY(sheaf_type_map_leaves(element, add_rows, NULL, &batch));
    return sheaf_type_sequence(batch, out);
}

sheaf_status sheaf_infer_sequence_filter(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element;
    SHEAF_TRY(sheaf_expect_element(operands, 1, &element));
    SHEAF_TRY(sheaf_expect_predicate(operands, 0, element));
    *out = sheaf_retain(operands[1]->type);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_sequence_flatten(sheaf_node *const *operands, sheaf_type **out) {
    const sheaf_type *part = sheaf_type_element(operands[0]->type);
    if (!part || part->kind != SHEAF_SEQUENCE)
        return sheaf_operand_mismatch(operands, 0, "a sequence of sequences");
    *out = sheaf_retain(part);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_sequence_map(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element, *result;
    SHEAF_TRY(sheaf_expect_element(operands, 1, &element));
    SHEAF_TRY(sheaf_expect_function(operands, 0, element, &result));
    return sheaf_annotate(sheaf_type_sequence(result, out), "operand 1");
}

sheaf_status sheaf_infer_sequence_next(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element;
    SHEAF_SCOPED sheaf_type *found = NULL;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    SHEAF_TRY(sheaf_type_tensor(SHEAF_BOOL, 0, NULL, &found));
    return sheaf_type_struct(3, (const char *[]){"found", "element", "rest"},
                             (sheaf_type *[]){found, element, operands[0]->type}, out);
}

sheaf_status sheaf_infer_sequence_range(sheaf_node *const *operands, sheaf_type **out) {
    SHEAF_TRY(sheaf_expect_integer(operands, 0));
    return sheaf_type_sequence(operands[0]->type, out);
}

sheaf_status sheaf_infer_sequence_reduce(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element, *state;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    SHEAF_TRY(sheaf_expect_step(operands, 2, operands[1]->type, element, &state));
    *out = sheaf_loop_type(operands[1]->type, state, operands[2]->type);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_sequence_reverse(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    *out = sheaf_retain(operands[0]->type);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_sequence_scan(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element, *result;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    SHEAF_TRY(sheaf_expect_pair_function(operands, 2, operands[1]->type, element, &result));
    if (!sheaf_is_pair(result))
        return sheaf_operand_mismatch(operands, 2, "a function that gives <state, element>");
    const sheaf_type *state = operands[2]->type->function.parameter->fields.types[0];
    SHEAF_TRY(sheaf_expect_part(2, "the state that it gives", state, result->fields.types[0]));
    return sheaf_annotate(sheaf_type_sequence(result->fields.types[1], out), "operand 3");
}

static sheaf_status drop_rows(void *unused, sheaf_type *leaf, sheaf_type **out) {
    (void)unused;
    return sheaf_type_tensor(leaf->tensor.dtype, leaf->tensor.rank - 1, leaf->tensor.sizes + 1,
                             out);
}

sheaf_status sheaf_infer_sequence_rows(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *columns = operands[0]->type;
    SHEAF_SCOPED sheaf_type *row = NULL;
    if (!columns->leaf_count || !sheaf_has_rows(columns, &(int64_t){SHEAF_ANY_SIZE}))
        return sheaf_operand_mismatch(operands, 0, "tensors with one leading size");
    SHEAF_TRY(sheaf_type_map_leaves(columns, drop_rows, NULL, &row));
    return sheaf_type_sequence(row, out);
}

sheaf_status sheaf_infer_sequence_sum(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    if (!sheaf_is_tensors(element, SHEAF_NUMBERS))
        return sheaf_operand_mismatch(operands, 0, "a sequence of integers, float32 or float64");
    *out = sheaf_retain(element);
    return SHEAF_OK;
}

sheaf_status sheaf_infer_sequence_zip(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *sequences = operands[0]->type;
    SHEAF_SCOPED sheaf_type *element = NULL;
    if (sequences->kind != SHEAF_STRUCT || !sequences->fields.count)
        return sheaf_operand_mismatch(operands, 0, "a struct of sequences");
    SHEAF_TRY(sheaf_annotate(sheaf_map_fields(sequences, sheaf_field_element, NULL, &element),
                             "operand 1"));
    return sheaf_type_sequence(element, out);
}

sheaf_status sheaf_infer_sequence_with_number(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element;
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    SHEAF_TRY(sheaf_expect_integer(operands, 1));
    *out = sheaf_retain(operands[0]->type);
    return SHEAF_OK;
}
