#include "learning/rounds/task.h"

#include "learning/gan/round.h"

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

sheaf_task sheaf_task_open(sheaf_builder *builder, const sheaf_model *model,
                           const sheaf_recipe *recipe) {
    sheaf_task task = {.builder = builder, .recipe = recipe, .model = model};
    sheaf_type *client = NULL;
    task.client_type =
        sheaf_keep_type(builder, sheaf_client_type(model->batch_type, &client), &client);
    const sheaf_type *count = sheaf_scalar_type(builder, SHEAF_INT64);
    task.round_type = sheaf_record_type(
        builder,
        (sheaf_named_type[]){
            {"number", count}, {"seed", count}, {"population", count}, {"cohort", count}, {0}});
    task.nodes = sheaf_define_model(builder, model);
    return task;
}

sheaf_status sheaf_task_compose(const sheaf_model *model, const sheaf_recipe *recipe,
                                sheaf_task_program program, sheaf_computation **out) {
    sheaf_builder *builder;
    SHEAF_TRY(sheaf_recipe_check(recipe, model->weights_type));
    SHEAF_TRY(sheaf_gan_check(recipe, model));
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_task task = sheaf_task_open(builder, model, recipe);
    sheaf_status status =
        sheaf_builder_finish(builder, sheaf_builder_status(builder) ? NULL : program(&task), out);
    sheaf_release(builder);
    return status;
}
