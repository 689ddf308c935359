#include "learning/rounds/task.h"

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
        status = sheaf_type_struct(2, SHEAF_WORDS("id", "examples"), (sheaf_type *[]){id, examples},
                                   out);
    sheaf_release(row);
    sheaf_release(id);
    sheaf_release(examples);
    return status;
}

sheaf_status sheaf_task_compose(const sheaf_model *model, const sheaf_recipe *recipe,
                                sheaf_task_program program, sheaf_computation **out) {
    sheaf_type *client_type = NULL;
    SHEAF_TRY(sheaf_client_type(model->batch_type, &client_type));
    sheaf_task task = {.recipe = recipe, .model = model, .client_type = client_type};
    sheaf_status status = sheaf_builder_create(&task.builder);
    if (!status) {
        task.nodes = sheaf_define_model(task.builder, model);
        status = sheaf_builder_finish(task.builder, program(&task), out);
    }
    sheaf_release(task.builder);
    sheaf_release(client_type);
    return status;
}
