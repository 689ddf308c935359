/* The type rules of the intrinsics on sequences, and of `scan`. */
#include <string.h>

#include "computations/rules/rules.h"

static sheaf_status add_rows(void *count, sheaf_type *leaf, sheaf_type **out) {
    int64_t sizes[SHEAF_MAX_RANK + 1] = {*(const int64_t *)count};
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
    SHEAF_TRY(sheaf_type_map_leaves(element, add_rows, &(int64_t){SHEAF_ANY_SIZE}, &batch));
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

/* Operands 2 and 3 are a first state and a function (<S, element> -> <S, U>). Gives <S, U>. */
static sheaf_status expect_scan_step(sheaf_node *const *operands, const sheaf_type *element,
                                     sheaf_type *out[2]) {
    sheaf_type *result;
    SHEAF_TRY(sheaf_expect_pair_function(operands, 2, operands[1]->type, element, &result));
    if (!sheaf_is_pair(result))
        return sheaf_operand_mismatch(operands, 2, "a function that gives <state, element>");
    out[0] = operands[2]->type->function.parameter->fields.types[0];
    out[1] = result->fields.types[1];
    return sheaf_expect_part(2, "the state that it gives", out[0], result->fields.types[0]);
}

sheaf_status sheaf_infer_sequence_scan(sheaf_node *const *operands, sheaf_type **out) {
    sheaf_type *element, *given[2] = {0};
    SHEAF_TRY(sheaf_expect_element(operands, 0, &element));
    SHEAF_TRY(expect_scan_step(operands, element, given));
    return sheaf_annotate(sheaf_type_sequence(given[1], out), "operand 3");
}

static sheaf_status drop_rows(void *unused, sheaf_type *leaf, sheaf_type **out) {
    (void)unused;
    return sheaf_type_tensor(leaf->tensor.dtype, leaf->tensor.rank - 1, leaf->tensor.sizes + 1,
                             out);
}

sheaf_status sheaf_type_of_row(const sheaf_type *columns, sheaf_type **out) {
    return sheaf_type_map_leaves(columns, drop_rows, NULL, out);
}

/* Of operand 1. `count` starts as SHEAF_ANY_SIZE. */
static sheaf_status expect_rows(sheaf_node *const *operands, int64_t *count, sheaf_type **out) {
    if (!operands[0]->type->leaf_count || !sheaf_has_rows(operands[0]->type, count))
        return sheaf_operand_mismatch(operands, 0, "tensors with one leading size");
    return sheaf_type_of_row(operands[0]->type, out);
}

sheaf_status sheaf_infer_sequence_rows(sheaf_node *const *operands, sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *row = NULL;
    SHEAF_TRY(expect_rows(operands, &(int64_t){SHEAF_ANY_SIZE}, &row));
    return sheaf_type_sequence(row, out);
}

sheaf_status sheaf_infer_scan(sheaf_node *const *operands, sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *row = NULL;
    SHEAF_SCOPED sheaf_type *stacks = NULL;
    sheaf_type *given[2] = {0};
    int64_t count = SHEAF_ANY_SIZE;
    SHEAF_TRY(expect_rows(operands, &count, &row));
    SHEAF_TRY(expect_scan_step(operands, row, given));
    if (!sheaf_is_tensors(operands[2]->type->function.result, SHEAF_ANY_FAMILY & ~SHEAF_STRINGS))
        return sheaf_operand_mismatch(operands, 2, "a function that gives tensors, none of str");
    if (!sheaf_is_scalar(operands[3]->type, SHEAF_BOOLEANS))
        return sheaf_operand_mismatch(operands, 3, "bool");
    SHEAF_TRY(
        sheaf_annotate(sheaf_type_map_leaves(given[1], add_rows, &count, &stacks), "operand 3"));
    return sheaf_type_struct(2, (const char *[]){"state", "outputs"},
                             (sheaf_type *[]){given[0], stacks}, out);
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

sheaf_status sheaf_infer_sequence_shuffle_buffer(sheaf_node *const *operands, sheaf_type **out) {
    if (!sheaf_type_accepts_tensor(operands[2]->type, SHEAF_UINT64, 1, &(int64_t){2}) ||
        operands[2]->type->tensor.sizes[0] != 2)
        return sheaf_fail(SHEAF_INVALID, "expected a uint64[2] as the seeds, found %s",
                          sheaf_label(operands[2]->type).text);
    return sheaf_infer_sequence_with_number(operands, out);
}
