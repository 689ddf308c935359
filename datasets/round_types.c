#include "datasets/round_types.h"

static sheaf_status without_rows(void *unused, sheaf_type *column, sheaf_type **out) {
    (void)unused;
    if (column->kind != SHEAF_TENSOR || !column->tensor.rank ||
        column->tensor.sizes[0] != SHEAF_ANY_SIZE)
        return sheaf_fail(SHEAF_INVALID, "a batch must hold tensors whose first size is ?, not %s",
                          sheaf_label(column).text);
    return sheaf_type_tensor(column->tensor.dtype, column->tensor.rank - 1,
                             column->tensor.sizes + 1, out);
}

sheaf_status sheaf_client_type(const sheaf_type *batch, sheaf_type **out) {
    sheaf_type *row, *id = NULL, *examples = NULL;
    SHEAF_TRY(sheaf_type_map_leaves(batch, without_rows, NULL, &row));
    sheaf_status status = sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id);
    if (!status)
        status = sheaf_type_sequence(row, &examples);
    if (!status)
        status = sheaf_type_struct(2, (const char *[]){"id", "examples"},
                                   (sheaf_type *[]){id, examples}, out);
    sheaf_release(row);
    sheaf_release(id);
    sheaf_release(examples);
    return status;
}

const sheaf_type *sheaf_build_client_type(sheaf_builder *builder, const sheaf_type *batch) {
    sheaf_type *client = NULL;
    return sheaf_keep_type(builder, sheaf_client_type(batch, &client), &client);
}

const sheaf_type *sheaf_build_round_type(sheaf_builder *builder) {
    const sheaf_type *count = sheaf_scalar_type(builder, SHEAF_INT64);
    return sheaf_record_type(
        builder,
        (sheaf_named_type[]){
            {"number", count}, {"seed", count}, {"population", count}, {"cohort", count}, {0}});
}
