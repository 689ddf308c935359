#include "learning/data/dataset.h"

#include <inttypes.h>
#include <string.h>

#include "learning/data/encode.h"
#include "learning/formats/array.h"
#include "serialization/utf8.h"

static void destroy_dataset(void *object) {
    sheaf_dataset *dataset = object;
    sheaf_release(dataset->columns);
    sheaf_release(dataset->owners);
    sheaf_release(dataset->batch_type);
}

/* `wanted_by` is what asks for rows of that shape. */
static sheaf_status check_rows(const sheaf_value *stored, size_t wanted, const char *wanted_by) {
    sheaf_type_label label = sheaf_label_of_tensor(stored);
    if (sheaf_dtype_in(stored->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES))
        return sheaf_fail(SHEAF_INVALID, "expected real numbers, found %s", label.text);
    if (!stored->tensor.rank)
        return sheaf_fail(SHEAF_INVALID, "there are no examples in %s", label.text);
    if (!sheaf_tensor_rows(stored) || sheaf_tensor_row_size(stored) == wanted)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "the shape does not fit: %s has %zu numbers an example, but %s has %zu",
                      label.text, sheaf_tensor_row_size(stored), wanted_by, wanted);
}

static sheaf_status shape_rows(const sheaf_value *stored, const sheaf_extent *row,
                               sheaf_value **out) {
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
    for (size_t i = 0; check && i < column->tensor.count; i++) {
        double element = sheaf_real_at(dtype, column->tensor.elements, i);
        sheaf_status status = check(element, bound);
        if (status)
            return sheaf_annotate(status, "row %zu: %s %s", sheaf_tensor_row_of(column, i), what,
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

/* A column that was taken for categories by mistake shows here, before it costs memory. */
static sheaf_status check_width(const sheaf_encoding *encoding, size_t wanted) {
    const sheaf_feature *widest = NULL;
    size_t width = sheaf_encoding_width(encoding);
    for (size_t i = 0; i < encoding->features.count; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        if (feature->categories.known &&
            (!widest || sheaf_feature_width(feature) > sheaf_feature_width(widest)))
            widest = feature;
    }
    if (!width || width == wanted)
        return SHEAF_OK;
    if (!widest)
        return sheaf_fail(SHEAF_INVALID, "there are %zu features, but model.input has %zu", width,
                          wanted);
    return sheaf_fail(SHEAF_INVALID,
                      "the %zu features give %zu numbers, but model.input has %zu. Each category "
                      "gives one, and column \"%s\" has %zu: %s",
                      encoding->features.count, width, wanted,
                      sheaf_excerpt_of(widest->name, strlen(widest->name)).text,
                      sheaf_feature_width(widest),
                      sheaf_lexicon_list(widest->categories.known).text);
}

sheaf_status sheaf_sheet_inputs(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                const sheaf_needs *needs, sheaf_value **out) {
    size_t wanted = sheaf_extent_count(&needs->input), features = encoding->features.count;
    sheaf_value *x;
    SHEAF_TRY(check_width(encoding, wanted));
    SHEAF_TRY(check_rows(sheet->x, features ? features : wanted, "model.input"));
    SHEAF_TRY(sheaf_encode_features(sheet, encoding, &x));
    sheaf_status status =
        check_each(x, "index", needs->vocabulary ? check_index : NULL, needs->vocabulary);
    if (!status)
        status = shape_rows(x, &needs->input, out);
    sheaf_release(x);
    return status;
}

static sheaf_status check_classes(const sheaf_encoding *encoding, const sheaf_needs *needs) {
    size_t count = sheaf_lexicon_count(encoding->classes.known), most = sheaf_needs_classes(needs);
    if (!encoding->classes.known || !needs->loss || (count <= most && count > 1))
        return SHEAF_OK;
    if (!most)
        return sheaf_fail(SHEAF_INVALID, "the labels are classes, but the loss %s takes numbers",
                          needs->loss->name);
    return sheaf_fail(SHEAF_INVALID, "there %s %zu class%s, but the model tells %zu apart: %s",
                      count == 1 ? "is" : "are", count, count == 1 ? "" : "es", most,
                      sheaf_lexicon_list(encoding->classes.known).text);
}

static sheaf_status make_labels(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                const sheaf_needs *needs, sheaf_value **out) {
    sheaf_extent target = sheaf_needs_target(needs);
    if (!sheet->y)
        return sheaf_value_tensor(SHEAF_UINT8, 1, sheet->x->tensor.sizes, NULL, out);
    SHEAF_TRY(check_rows(sheet->y, sheaf_extent_count(&target), "the target of this model's loss"));
    SHEAF_TRY(check_classes(encoding, needs));
    SHEAF_TRY(sheaf_encode_labels(sheet, encoding));
    if (needs->loss)
        SHEAF_TRY(
            check_each(sheet->y, "label", needs->loss->check, sheaf_extent_last(&needs->output)));
    return shape_rows(sheet->y, &target, out);
}

static sheaf_status with_any_rows(sheaf_dtype dtype, const sheaf_extent *row, sheaf_type **out) {
    int64_t sizes[SHEAF_MAX_RANK] = {SHEAF_ANY_SIZE};
    memcpy(sizes + 1, row->sizes, row->rank * sizeof *sizes);
    return sheaf_type_tensor(dtype, row->rank + 1, sizes, out);
}

static sheaf_status batch_type(const sheaf_needs *needs, sheaf_dtype x, sheaf_dtype y,
                               sheaf_type **out) {
    sheaf_extent target = sheaf_needs_target(needs);
    sheaf_type *columns[2] = {0};
    sheaf_status status = with_any_rows(x, &needs->input, &columns[0]);
    if (!status)
        status = with_any_rows(y, &target, &columns[1]);
    if (!status)
        status = sheaf_type_struct(2, SHEAF_WORDS("x", "y"), columns, out);
    sheaf_release(columns[0]);
    sheaf_release(columns[1]);
    return status;
}

sheaf_status sheaf_batch_type(const sheaf_network *model, sheaf_dtype x, sheaf_dtype y,
                              sheaf_type **out) {
    sheaf_needs needs = sheaf_needs_of(model);
    return batch_type(&needs, x, y, out);
}

static sheaf_status assemble(const sheaf_needs *needs, sheaf_value *columns[2],
                             const sheaf_value *owners, sheaf_dataset **out) {
    sheaf_dataset *dataset = sheaf_object_create(sizeof *dataset, destroy_dataset);
    if (!dataset)
        return sheaf_no_memory();
    dataset->count = sheaf_tensor_rows(columns[0]);
    dataset->owners = sheaf_retain(owners);
    sheaf_status status = sheaf_value_struct(2, SHEAF_WORDS("x", "y"), columns, &dataset->columns);
    if (!status)
        status = batch_type(needs, columns[0]->tensor.dtype, columns[1]->tensor.dtype,
                            &dataset->batch_type);
    if (status)
        sheaf_release(dataset);
    else
        *out = dataset;
    return status;
}

sheaf_status sheaf_dataset_create(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                  const sheaf_needs *needs, const char *x_path, const char *y_path,
                                  sheaf_dataset **out) {
    sheaf_value *columns[2] = {0};
    sheaf_status status = sheaf_sheet_inputs(sheet, encoding, needs, &columns[0]);
    if (status)
        return sheaf_annotate(status, "x (%s)", x_path);
    status = make_labels(sheet, encoding, needs, &columns[1]);
    if (status) {
        sheaf_release(columns[0]);
        return sheaf_annotate(status, "y (%s)", y_path);
    }
    if (sheaf_tensor_rows(columns[0]) != sheaf_tensor_rows(columns[1]))
        status = sheaf_fail(SHEAF_INVALID, "x (%s) has %zu examples, but y (%s) has %zu", x_path,
                            sheaf_tensor_rows(columns[0]), y_path, sheaf_tensor_rows(columns[1]));
    if (!status)
        status = assemble(needs, columns, sheet->owners, out);
    sheaf_values_clear(columns, 2);
    return status;
}
