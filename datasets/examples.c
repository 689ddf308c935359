#include "datasets/examples.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "datasets/error_places.h"
#include "datasets/formats/array.h"
#include "datasets/formats/near_duplicates.h"
#include "datasets/tables/encode.h"
#include "serialization/utf8.h"

static void destroy_dataset(void *object) {
    sheaf_dataset *dataset = object;
    sheaf_release(dataset->columns);
    sheaf_release(dataset->owners);
    sheaf_release(dataset->batch_type);
}

static sheaf_status check_numbers(const sheaf_value *stored) {
    sheaf_type_label label = sheaf_label_of_tensor(stored);
    if (sheaf_dtype_in(stored->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "expected real numbers, found %s", label.text),
            "expected real numbers");
    return stored->tensor.rank
               ? SHEAF_OK
               : sheaf_with_safe_message(
                     sheaf_fail(SHEAF_INVALID, "there are no examples in %s", label.text),
                     "there are no examples");
}

static bool has_rows_of(const sheaf_value *stored, size_t wanted) {
    return !sheaf_tensor_rows(stored) || sheaf_tensor_row_size(stored) == wanted;
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static sheaf_status check_inputs(const sheaf_value *x, size_t wanted) {
    size_t found = sheaf_tensor_row_size(x);
    SHEAF_TRY(check_numbers(x));
    if (has_rows_of(x, wanted))
        return SHEAF_OK;
    return sheaf_with_safe_message(
        sheaf_fail(
            SHEAF_INVALID,
            "the shape does not fit: %s has %zu number%s an example, but model.input has %zu",
            sheaf_label_of_tensor(x).text, found, plural(found), wanted),
        "the shape does not fit: model.input has %zu numbers", wanted);
}

/* Those above 1, which alone order an example's numbers. */
static sheaf_extent long_axes(size_t rank, const int64_t *sizes) {
    sheaf_extent axes = {0};
    for (size_t i = 0; i < rank; i++)
        if (sizes[i] > 1)
            axes.sizes[axes.rank++] = sizes[i];
    return axes;
}

static int compare_sizes(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Reshaping would scramble an image that has its channels first. */
static sheaf_status check_axes(const sheaf_value *x, const sheaf_extent *input) {
    sheaf_extent found = long_axes(x->tensor.rank - 1, x->tensor.sizes + 1),
                 wanted = long_axes(input->rank, input->sizes);
    if (sheaf_extent_equal(&found, &wanted))
        return SHEAF_OK;
    qsort(found.sizes, found.rank, sizeof *found.sizes, compare_sizes);
    qsort(wanted.sizes, wanted.rank, sizeof *wanted.sizes, compare_sizes);
    if (!sheaf_extent_equal(&found, &wanted))
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "an example has the axes of model.input, %s, in another order; transpose the array, or if "
        "its numbers are in order, save it in that shape",
        sheaf_extent_label(input).text);
}

static sheaf_status check_targets(const sheaf_value *y, const sheaf_needs *needs) {
    sheaf_extent target = sheaf_needs_target(needs);
    size_t found = sheaf_tensor_row_size(y), wanted = sheaf_extent_count(&target);
    SHEAF_TRY(check_numbers(y));
    if (has_rows_of(y, wanted))
        return SHEAF_OK;
    if (!needs->loss)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "an example has %zu labels, but may have only one",
                               found);
    return sheaf_with_safe_message(
        sheaf_fail(SHEAF_INVALID,
                   "the shape does not fit: %s has %zu label%s an example, but %s needs %zu for "
                   "the model's output, %s; change the last layer or the loss%s",
                   sheaf_label_of_tensor(y).text, found, plural(found), needs->loss->name, wanted,
                   sheaf_extent_label(&needs->output).text,
                   needs->output.rank > 1 ? ", or add a flatten layer" : ""),
        "the labels do not have the shape of the model's output; change the last layer or the "
        "loss");
}

static sheaf_decimal spell(sheaf_dtype dtype, double number) {
    if (sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return sheaf_decimal_of_real(dtype, number);
    return sheaf_decimal_of_whole(number < 0,
                                  fabs(number) < 0x1p64 ? (uint64_t)fabs(number) : UINT64_MAX);
}

static sheaf_status check_labels(const sheaf_value *y, const sheaf_needs *needs) {
    sheaf_dtype dtype = y->tensor.dtype;
    for (size_t i = 0; needs->loss && needs->loss->check && i < y->tensor.count; i++) {
        double label = sheaf_real_at(dtype, y->tensor.elements, i);
        sheaf_status status = needs->loss->check(label, sheaf_extent_last(&needs->output));
        if (status)
            return sheaf_annotate(sheaf_mark_safe(status), "row %zu: label %s",
                                  sheaf_tensor_row_of(y, i), spell(dtype, label).text);
    }
    return SHEAF_OK;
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
    if (!encoding->features.count || width == wanted)
        return SHEAF_OK;
    if (!widest)
        return sheaf_fail(SHEAF_INVALID,
                          "there are %zu features, but model.input has %zu; set it to [%zu]", width,
                          wanted, width);
    sheaf_word_list twins;
    SHEAF_TRY(sheaf_describe_twins(widest->categories.known, &twins));
    return sheaf_fail(SHEAF_INVALID,
                      "the %zu features give %zu numbers, but model.input has %zu. Each category "
                      "gives one, and column \"%s\" has %zu: %s; %s",
                      encoding->features.count, width, wanted,
                      sheaf_excerpt_of(widest->name, strlen(widest->name)).text,
                      sheaf_feature_width(widest),
                      sheaf_lexicon_list(widest->categories.known).text,
                      *twins.text ? twins.text : "if those are right, change model.input");
}

/* For an error that lists words of the encoding, which are the job's unless the sheet gave them. */
static sheaf_status blame_encoding(const sheaf_sheet *sheet, sheaf_status status) {
    if (sheaf_encoding_is_open(sheet->found) || sheet->has_unsure_names)
        return sheaf_with_safe_message(status, "the columns or the classes do not fit the model");
    return sheaf_mark_safe(status);
}

sheaf_status sheaf_sheet_inputs(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                const sheaf_needs *needs, sheaf_value **out) {
    size_t wanted = sheaf_extent_count(&needs->input), features = encoding->features.count;
    SHEAF_TRY(blame_encoding(sheet, check_width(encoding, wanted)));
    SHEAF_TRY(check_inputs(sheet->x, features ? features : wanted));
    SHEAF_TRY(check_axes(sheet->x, &needs->input));
    if (sheaf_encoding_unmeasured_feature(encoding))
        return sheaf_raw_features(sheet, encoding, needs, out);
    return sheaf_encode_features(sheet, encoding, needs, out);
}

static sheaf_status check_classes(const sheaf_encoding *encoding, const sheaf_needs *needs) {
    size_t count = sheaf_lexicon_count(encoding->classes.known), most = sheaf_needs_classes(needs);
    if (!encoding->classes.known || !needs->loss || (count <= most && count > 1))
        return SHEAF_OK;
    if (!most)
        return sheaf_fail(
            SHEAF_INVALID,
            "the labels are classes, but the loss %s takes numbers; choose a crossentropy",
            needs->loss->name);
    sheaf_word_list classes = sheaf_lexicon_list(encoding->classes.known);
    if (count < 2)
        return sheaf_fail(
            SHEAF_INVALID,
            "there %s, but the model tells %zu apart: %s; list them all in data.classes",
            count ? "is 1 class" : "are no classes", most, classes.text);
    return sheaf_fail(
        SHEAF_INVALID,
        "there are %zu classes, but the model tells %zu apart: %s; give its last layer %zu units%s",
        count, most, classes.text, count,
        needs->loss->sparse ? "" : ", and the loss sparse_categorical_crossentropy");
}

static sheaf_status make_labels(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                const sheaf_needs *needs, sheaf_value **out) {
    sheaf_extent target = sheaf_needs_target(needs);
    if (!sheet->y)
        return sheaf_value_tensor(SHEAF_UINT8, 1, sheet->x->tensor.sizes, NULL, out);
    SHEAF_TRY(check_targets(sheet->y, needs));
    SHEAF_TRY(blame_encoding(sheet, check_classes(encoding, needs)));
    SHEAF_TRY(sheaf_encode_labels(sheet, encoding));
    SHEAF_TRY(
        sheaf_advise(check_labels(sheet->y, needs),
                     "change the last layer or the loss, or list the labels in data.classes"));
    return sheaf_extent_view_rows(&target, sheet->y, out);
}

sheaf_status sheaf_batch_type(const sheaf_needs *needs, const sheaf_value *x, sheaf_dtype y,
                              sheaf_type **out) {
    sheaf_extent row = {.rank = x->tensor.rank - 1}, target = sheaf_needs_target(needs);
    memcpy(row.sizes, x->tensor.sizes + 1, row.rank * sizeof *row.sizes);
    sheaf_type *columns[2] = {0};
    sheaf_status status = sheaf_extent_batch_type(&row, x->tensor.dtype, &columns[0]);
    if (!status)
        status = sheaf_extent_batch_type(&target, y, &columns[1]);
    if (!status)
        status = sheaf_type_struct(2, SHEAF_WORDS("x", "y"), columns, out);
    sheaf_release(columns[0]);
    sheaf_release(columns[1]);
    return status;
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
        status =
            sheaf_batch_type(needs, columns[0], columns[1]->tensor.dtype, &dataset->batch_type);
    if (status)
        sheaf_release(dataset);
    else
        *out = dataset;
    return status;
}

static sheaf_status name_part(sheaf_status status, const char *part, const char *path,
                              const char *named) {
    char place[PATH_MAX + 8], safe_place[PATH_MAX + 8];
    snprintf(place, sizeof place, "%s (%s)", part, path);
    snprintf(safe_place, sizeof safe_place, "%s (%s)", part, named);
    return sheaf_annotate_apart(status, place, safe_place);
}

sheaf_status sheaf_dataset_create(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                  const sheaf_reading *reading, const char *path,
                                  sheaf_dataset **out) {
    const sheaf_source *source = reading->source;
    const sheaf_needs *needs = reading->needs;
    const char *x_path = path ? path : source->x_path, *y_path = path ? path : source->y_path;
    sheaf_value *columns[2] = {0};
    sheaf_status status = sheaf_sheet_inputs(sheet, encoding, needs, &columns[0]);
    if (status)
        return name_part(status, "x", x_path, source->x_path);
    status = make_labels(sheet, encoding, needs, &columns[1]);
    if (status) {
        sheaf_release(columns[0]);
        return name_part(status, "y", y_path, source->y_path);
    }
    if (sheaf_tensor_rows(columns[0]) != sheaf_tensor_rows(columns[1]))
        status = sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "x (%s) has %zu examples, but y (%s) has %zu", x_path,
                       sheaf_tensor_rows(columns[0]), y_path, sheaf_tensor_rows(columns[1])),
            "x and y differ in their count of examples");
    if (!status)
        status = assemble(needs, columns, sheet->owners, out);
    sheaf_values_clear(columns, 2);
    return status;
}
