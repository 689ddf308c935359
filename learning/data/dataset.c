#include "learning/data/dataset.h"

#include <inttypes.h>
#include <string.h>

#include "learning/rounds/task.h"
#include "values/decimal.h"
#include "values/value.h"

static void destroy_dataset(void *object) {
    sheaf_dataset *dataset = object;
    sheaf_release(dataset->columns);
    sheaf_release(dataset->owners);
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
    if (sheaf_dtype_in(stored->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES))
        return sheaf_fail(SHEAF_INVALID, "expected real numbers, found %s", label_of(stored).text);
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

static sheaf_decimal spell(sheaf_dtype dtype, double number) {
    if (sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return sheaf_decimal_of_real(dtype, number);
    return sheaf_decimal_of_whole(number < 0,
                                  fabs(number) < 0x1p64 ? (uint64_t)fabs(number) : UINT64_MAX);
}

/* Gives each element and `bound` to `check`. An error calls the first bad one `what`. */
static sheaf_status check_each(const sheaf_value *column, const char *what,
                               sheaf_status (*check)(double element, int64_t bound),
                               int64_t bound) {
    sheaf_dtype dtype = column->tensor.dtype;
    size_t each = column->tensor.count / (size_t)column->tensor.sizes[0];
    for (size_t i = 0; check && i < column->tensor.count; i++) {
        double element = sheaf_real_at(dtype, column->tensor.elements, i);
        sheaf_status status = check(element, bound);
        if (status)
            return sheaf_annotate(status, "row %zu: %s %s", i / each, what,
                                  spell(dtype, element).text);
    }
    return SHEAF_OK;
}

static sheaf_status check_index(double index, int64_t vocabulary) {
    if (index >= 0 && index < (double)vocabulary && index == floor(index))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "out of range: the embedding takes whole numbers from 0 to %" PRId64,
                      vocabulary - 1);
}

sheaf_status sheaf_dataset_shape_x(const sheaf_value *stored, const sheaf_network *model,
                                   sheaf_value **out) {
    sheaf_value *x = NULL;
    SHEAF_TRY(shape_rows(stored, &model->input, "model.input", &x));
    return sheaf_value_finish(
        x, check_each(stored, "index", model->vocabulary ? check_index : NULL, model->vocabulary),
        out);
}

static sheaf_status check_named(double client, int64_t unused) {
    (void)unused;
    return isnan(client) ? sheaf_fail(SHEAF_INVALID, "not a number") : SHEAF_OK;
}

static sheaf_status check_owners(const sheaf_value *owners, size_t rows) {
    if (!owners)
        return SHEAF_OK;
    sheaf_dtype dtype = owners->tensor.dtype;
    if (owners->tensor.rank && (size_t)owners->tensor.sizes[0] == rows &&
        owners->tensor.count == rows && !sheaf_dtype_in(dtype, SHEAF_COMPLEXES))
        return check_each(owners, "client",
                          sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES) ? check_named : NULL,
                          0);
    return sheaf_fail(SHEAF_INVALID,
                      "client: expected a number or a text for each of the %zu examples, found %s",
                      rows, label_of(owners).text);
}

static sheaf_status shape_columns(const sheaf_source *source, const sheaf_examples *examples,
                                  const sheaf_network *model, sheaf_value *columns[2]) {
    sheaf_extent target = sheaf_loss_target(model->loss, &model->output);
    SHEAF_TRY(sheaf_annotate(sheaf_dataset_shape_x(examples->x, model, &columns[0]), "x (%s)",
                             source->x_path));
    SHEAF_TRY(sheaf_annotate(
        shape_rows(examples->y, &target, "the target of this model's loss", &columns[1]), "y (%s)",
        source->y_path));
    size_t x_rows = (size_t)examples->x->tensor.sizes[0];
    size_t y_rows = (size_t)examples->y->tensor.sizes[0];
    if (x_rows != y_rows)
        return sheaf_fail(SHEAF_INVALID, "x (%s) has %zu examples, but y (%s) has %zu",
                          source->x_path, x_rows, source->y_path, y_rows);
    SHEAF_TRY(sheaf_annotate(check_owners(examples->client, x_rows), "%s", source->x_path));
    return sheaf_annotate(
        check_each(examples->y, "label", model->loss->check, sheaf_extent_last(&model->output)),
        "y (%s)", source->y_path);
}

static sheaf_status with_any_rows(sheaf_dtype dtype, const sheaf_extent *row, sheaf_type **out) {
    int64_t sizes[SHEAF_MAX_RANK] = {SHEAF_ANY_SIZE};
    memcpy(sizes + 1, row->sizes, row->rank * sizeof *sizes);
    return sheaf_type_tensor(dtype, row->rank + 1, sizes, out);
}

sheaf_status sheaf_batch_type(const sheaf_network *model, sheaf_dtype x, sheaf_dtype y,
                              sheaf_type **out) {
    sheaf_extent target = sheaf_loss_target(model->loss, &model->output);
    sheaf_type *columns[2] = {0};
    sheaf_status status = with_any_rows(x, &model->input, &columns[0]);
    if (!status)
        status = with_any_rows(y, &target, &columns[1]);
    if (!status)
        status = sheaf_type_struct(2, SHEAF_WORDS("x", "y"), columns, out);
    sheaf_release(columns[0]);
    sheaf_release(columns[1]);
    return status;
}

static sheaf_status derive_types(const sheaf_network *model, sheaf_dataset *dataset) {
    sheaf_value *const *columns = dataset->columns->fields.values;
    SHEAF_TRY(sheaf_batch_type(model, columns[0]->tensor.dtype, columns[1]->tensor.dtype,
                               &dataset->batch_type));
    SHEAF_TRY(sheaf_client_type(dataset->batch_type, &dataset->client_type));
    dataset->row_type = sheaf_retain(dataset->client_type->fields.types[1]->element);
    return SHEAF_OK;
}

static sheaf_status load_columns(const sheaf_source *source, const sheaf_network *model,
                                 sheaf_dataset *dataset) {
    sheaf_examples examples = {0};
    sheaf_value *columns[2] = {0};
    sheaf_status status = sheaf_source_load(source, &examples);
    if (!status)
        status =
            sheaf_json_annotate(source->place, shape_columns(source, &examples, model, columns));
    if (!status) {
        dataset->owners = sheaf_retain(examples.client);
        dataset->count = (size_t)examples.x->tensor.sizes[0];
        status = sheaf_value_struct(2, SHEAF_WORDS("x", "y"), columns, &dataset->columns);
    }
    sheaf_values_clear(columns, 2);
    sheaf_examples_clear(&examples);
    return status;
}

sheaf_status sheaf_dataset_load(const sheaf_source *source, const sheaf_network *model,
                                sheaf_dataset **out) {
    sheaf_dataset *dataset = sheaf_object_create(sizeof *dataset, destroy_dataset);
    if (!dataset)
        return sheaf_no_memory();
    sheaf_status status = load_columns(source, model, dataset);
    if (!status)
        status = derive_types(model, dataset);
    if (status)
        sheaf_release(dataset);
    else
        *out = dataset;
    return status;
}
