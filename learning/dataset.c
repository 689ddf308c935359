#include "learning/dataset.h"

#include <string.h>

#include "values/value.h"

static void destroy_dataset(void *object) {
    sheaf_dataset *dataset = object;
    sheaf_release(dataset->columns);
    sheaf_release(dataset->row_type);
    sheaf_release(dataset->batch_type);
    sheaf_release(dataset->client_type);
}

static sheaf_type_label label_of(const sheaf_value *tensor) {
    return sheaf_tensor_label(tensor->tensor.dtype, tensor->tensor.rank, tensor->tensor.sizes);
}

/* A view of `stored` with each row in the shape that `wanted_by` asks for. */
static sheaf_status shape_rows(const sheaf_value *stored, const sheaf_extent *row,
                               const char *wanted_by, sheaf_value **out) {
    if (!stored->tensor.rank || !stored->tensor.sizes[0])
        return sheaf_fail(SHEAF_INVALID, "there are no examples in %s", label_of(stored).text);
    size_t found = stored->tensor.count / (size_t)stored->tensor.sizes[0];
    if (found != sheaf_extent_count(row))
        return sheaf_fail(SHEAF_INVALID,
                          "the shape does not fit: %s has %zu numbers an example, but %s has %zu",
                          label_of(stored).text, found, wanted_by, sheaf_extent_count(row));
    int64_t sizes[SHEAF_MAX_RANK] = {stored->tensor.sizes[0]};
    memcpy(sizes + 1, row->sizes, row->rank * sizeof *sizes);
    return sheaf_tensor_view(stored->tensor.dtype, row->rank + 1, sizes, stored->tensor.elements,
                             stored, out);
}

static sheaf_status shape_columns(const sheaf_source *source, const sheaf_examples *examples,
                                  const sheaf_model *model, sheaf_value *columns[2]) {
    sheaf_extent target = sheaf_loss_target(model->loss, &model->output);
    SHEAF_TRY(sheaf_annotate(shape_rows(examples->x, &model->input, "model.input", &columns[0]),
                             "%s", source->x_path));
    SHEAF_TRY(sheaf_annotate(
        shape_rows(examples->y, &target, "the target of this model's loss", &columns[1]), "%s",
        source->y_path));
    size_t x_rows = (size_t)examples->x->tensor.sizes[0];
    size_t y_rows = (size_t)examples->y->tensor.sizes[0];
    if (x_rows != y_rows)
        return sheaf_fail(SHEAF_INVALID, "x (%s) has %zu examples, but y (%s) has %zu",
                          source->x_path, x_rows, source->y_path, y_rows);
    return sheaf_annotate(sheaf_loss_check_labels(model->loss, &model->output, columns[1]), "%s",
                          source->y_path);
}

static sheaf_status without_rows(void *unused, sheaf_type *column, sheaf_type **out) {
    (void)unused;
    return sheaf_type_tensor(column->tensor.dtype, column->tensor.rank - 1,
                             column->tensor.sizes + 1, out);
}

static sheaf_status with_any_rows(void *unused, sheaf_type *column, sheaf_type **out) {
    (void)unused;
    int64_t sizes[SHEAF_MAX_RANK];
    memcpy(sizes, column->tensor.sizes, column->tensor.rank * sizeof *sizes);
    sizes[0] = SHEAF_ANY_SIZE;
    return sheaf_type_tensor(column->tensor.dtype, column->tensor.rank, sizes, out);
}

static sheaf_status derive_types(sheaf_dataset *dataset) {
    sheaf_type *whole = NULL, *id = NULL, *examples = NULL;
    sheaf_status status = sheaf_value_type(dataset->columns, &whole);
    if (!status)
        status = sheaf_type_map_leaves(whole, without_rows, NULL, &dataset->row_type);
    if (!status)
        status = sheaf_type_map_leaves(whole, with_any_rows, NULL, &dataset->batch_type);
    if (!status)
        status = sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id);
    if (!status)
        status = sheaf_type_sequence(dataset->row_type, &examples);
    if (!status)
        status = sheaf_type_struct(2, SHEAF_WORDS("id", "examples"), (sheaf_type *[]){id, examples},
                                   &dataset->client_type);
    sheaf_release(whole);
    sheaf_release(id);
    sheaf_release(examples);
    return status;
}

static sheaf_status load_columns(const sheaf_source *source, const sheaf_model *model,
                                 sheaf_dataset *dataset) {
    sheaf_examples examples = {0};
    sheaf_value *columns[2] = {0};
    sheaf_status status = sheaf_source_load(source, &examples);
    if (!status)
        status =
            sheaf_json_annotate(source->place, shape_columns(source, &examples, model, columns));
    if (!status) {
        dataset->count = (size_t)examples.x->tensor.sizes[0];
        status = sheaf_value_struct(2, SHEAF_WORDS("x", "y"), columns, &dataset->columns);
    }
    sheaf_values_clear(columns, 2);
    sheaf_examples_clear(&examples);
    return status;
}

sheaf_status sheaf_dataset_load(const sheaf_source *source, const sheaf_model *model,
                                sheaf_dataset **out) {
    sheaf_dataset *dataset = sheaf_object_create(sizeof *dataset, destroy_dataset);
    if (!dataset)
        return sheaf_no_memory();
    sheaf_status status = load_columns(source, model, dataset);
    if (!status)
        status = derive_types(dataset);
    if (status)
        sheaf_release(dataset);
    else
        *out = dataset;
    return status;
}
