#include "datasets/model_examples.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "datasets/encoding/encode.h"
#include "datasets/error_places.h"
#include "datasets/formats/string_table.h"
#include "datasets/formats/tensor_rows.h"
#include "serialization/utf8.h"
#include "values/decimal.h"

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

/* The axes longer than 1. Only these affect the order of an example's numbers. */
static sheaf_shape long_axes(size_t rank, const int64_t *sizes) {
    sheaf_shape axes = {0};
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
static sheaf_status check_axes(const sheaf_value *x, const sheaf_shape *input) {
    sheaf_shape found = long_axes(x->tensor.rank - 1, x->tensor.sizes + 1),
                wanted = long_axes(input->rank, input->sizes);
    if (sheaf_shape_equal(&found, &wanted))
        return SHEAF_OK;
    qsort(found.sizes, found.rank, sizeof *found.sizes, compare_sizes);
    qsort(wanted.sizes, wanted.rank, sizeof *wanted.sizes, compare_sizes);
    if (!sheaf_shape_equal(&found, &wanted))
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "an example has the axes of model.input, %s, in another order; transpose the array, or if "
        "its numbers are in order, save it in that shape",
        sheaf_shape_label(input).text);
}

static sheaf_status check_targets(const sheaf_value *y, const sheaf_input_spec *input_spec) {
    sheaf_shape target = sheaf_input_spec_target(input_spec);
    size_t found = sheaf_tensor_row_size(y), wanted = sheaf_shape_elements(&target);
    SHEAF_TRY(check_numbers(y));
    if (has_rows_of(y, wanted))
        return SHEAF_OK;
    if (!input_spec->labels)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "an example has %zu labels, but may have only one",
                               found);
    sheaf_status status = sheaf_with_safe_message(
        sheaf_fail(
            SHEAF_INVALID,
            "the shape does not fit: %s has %zu label%s an example, but the loss needs %zu for "
            "the model's output, %s; change the last layer or the loss%s",
            sheaf_label_of_tensor(y).text, found, plural(found), wanted,
            sheaf_shape_label(&input_spec->output).text,
            input_spec->output.rank > 1 ? ", or add a flatten layer" : ""),
        "the labels do not have the shape of the model's output; change the last layer or the "
        "loss");
    return sheaf_advise(status, input_spec->advice);
}

static sheaf_decimal spell(sheaf_dtype dtype, double number) {
    if (sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return sheaf_decimal_of_real(dtype, number);
    return sheaf_decimal_of_whole(number < 0,
                                  fabs(number) < 0x1p64 ? (uint64_t)fabs(number) : UINT64_MAX);
}

static sheaf_status check_labels(const sheaf_value *y, const sheaf_input_spec *input_spec) {
    sheaf_dtype dtype = y->tensor.dtype;
    for (size_t i = 0; input_spec->labels && input_spec->labels->check && i < y->tensor.count;
         i++) {
        double label = sheaf_real_at(dtype, y->tensor.elements, i);
        sheaf_status status = sheaf_input_spec_check_label(input_spec, label);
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
    sheaf_word_list near_duplicates;
    SHEAF_TRY(sheaf_describe_near_duplicates(widest->categories.known, &near_duplicates));
    return sheaf_fail(
        SHEAF_INVALID,
        "the %zu features give %zu numbers, but model.input has %zu. Each category "
        "gives one, and column \"%s\" has %zu: %s; %s",
        encoding->features.count, width, wanted,
        sheaf_excerpt_of(widest->name, strlen(widest->name)).text, sheaf_feature_width(widest),
        sheaf_string_table_list(widest->categories.known).text,
        *near_duplicates.text ? near_duplicates.text : "if those are right, change model.input");
}

/* For an error that lists words of the encoding. It is safe only if they all came from the job. */
static sheaf_status blame_encoding(const sheaf_raw_examples *raw, sheaf_status status) {
    if (sheaf_encoding_is_open(raw->found) || raw->has_unsure_names)
        return sheaf_with_safe_message(status, "the columns or the classes do not fit the model");
    return sheaf_mark_safe(status);
}

sheaf_status sheaf_raw_examples_inputs(sheaf_raw_examples *raw, const sheaf_encoding *encoding,
                                       const sheaf_input_spec *input_spec, sheaf_value **out) {
    size_t wanted = sheaf_shape_elements(&input_spec->input), features = encoding->features.count;
    SHEAF_TRY(blame_encoding(raw, check_width(encoding, wanted)));
    SHEAF_TRY(check_inputs(raw->x, features ? features : wanted));
    SHEAF_TRY(check_axes(raw->x, &input_spec->input));
    if (sheaf_encoding_unmeasured_feature(encoding))
        return sheaf_raw_features(raw, encoding, input_spec, out);
    return sheaf_encode_features(raw, encoding, input_spec, out);
}

static sheaf_status check_classes(const sheaf_encoding *encoding,
                                  const sheaf_input_spec *input_spec) {
    size_t count = sheaf_string_table_count(encoding->classes.known),
           most = sheaf_input_spec_classes(input_spec);
    if (!encoding->classes.known || !input_spec->labels || (count <= most && count > 1))
        return SHEAF_OK;
    if (!most)
        return sheaf_fail(SHEAF_INVALID,
                          "the labels are classes, but the loss takes numbers; choose a "
                          "crossentropy, or give a loss program \"labels\": \"classes\"");
    sheaf_word_list classes = sheaf_string_table_list(encoding->classes.known);
    if (count < 2)
        return sheaf_fail(
            SHEAF_INVALID,
            "there %s, but the model tells %zu apart: %s; list them all in data.classes",
            count ? "is 1 class" : "are no classes", most, classes.text);
    return sheaf_fail(
        SHEAF_INVALID,
        "there are %zu classes, but the model tells %zu apart: %s; give its last layer %zu units%s",
        count, most, classes.text, count,
        input_spec->labels->sparse ? "" : ", and the loss sparse_categorical_crossentropy");
}

/* Where classes have names, the ignored label is an index. One that is only a name would leave the
 * padding to be learned as a class. */
static sheaf_status check_ignored(const sheaf_encoding *encoding, sheaf_ignored_label ignored) {
    const sheaf_string_table *classes = encoding->classes.known;
    if (!ignored.exists || !classes || (uint64_t)ignored.label < sheaf_string_table_count(classes))
        return SHEAF_OK;
    sheaf_decimal name = sheaf_decimal_of_whole(ignored.label < 0, (uint64_t)llabs(ignored.label));
    size_t index;
    if (!sheaf_string_table_find(classes, sheaf_string_of(name.text), &index))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "the loss's ignore_label would match no label, since the classes have names "
                      "and \"%s\" is one of them; set it to its index, %zu",
                      name.text, index);
}

static sheaf_status make_labels(sheaf_raw_examples *raw, const sheaf_encoding *encoding,
                                const sheaf_input_spec *input_spec, sheaf_value **out) {
    sheaf_shape target = sheaf_input_spec_target(input_spec);
    if (!raw->y)
        return sheaf_value_tensor(SHEAF_UINT8, 1, raw->x->tensor.sizes, NULL, out);
    SHEAF_TRY(check_targets(raw->y, input_spec));
    SHEAF_TRY(blame_encoding(raw, check_classes(encoding, input_spec)));
    SHEAF_TRY(blame_encoding(raw, check_ignored(encoding, input_spec->ignored)));
    SHEAF_TRY(sheaf_encode_labels(raw, encoding));
    SHEAF_TRY(sheaf_advise(check_labels(raw->y, input_spec),
                           "change the last layer or the loss, or list the labels in data.classes; "
                           "if it marks padding, make it the loss's ignore_label"));
    return sheaf_shape_view_rows(&target, raw->y, out);
}

sheaf_status sheaf_batch_type(const sheaf_input_spec *input_spec, const sheaf_value *x,
                              sheaf_dtype y, sheaf_type **out) {
    sheaf_shape row = {.rank = x->tensor.rank - 1}, target = sheaf_input_spec_target(input_spec);
    memcpy(row.sizes, x->tensor.sizes + 1, row.rank * sizeof *row.sizes);
    SHEAF_SCOPED sheaf_type *inputs = NULL;
    SHEAF_SCOPED sheaf_type *labels = NULL;
    SHEAF_TRY(sheaf_shape_batch_type(&row, x->tensor.dtype, &inputs));
    SHEAF_TRY(sheaf_shape_batch_type(&target, y, &labels));
    return sheaf_type_struct(2, SHEAF_WORDS("x", "y"), (sheaf_type *[]){inputs, labels}, out);
}

sheaf_status sheaf_examples_batch_type(const sheaf_value *examples,
                                       const sheaf_input_spec *input_spec, sheaf_type **out) {
    return sheaf_batch_type(input_spec, examples->fields.values[0],
                            examples->fields.values[1]->tensor.dtype, out);
}

static sheaf_status name_part(sheaf_status status, const char *part, const char *path,
                              const char *named) {
    char place[PATH_MAX + 8], safe_place[PATH_MAX + 8];
    snprintf(place, sizeof place, "%s (%s)", part, path);
    snprintf(safe_place, sizeof safe_place, "%s (%s)", part, named);
    return sheaf_annotate_apart(status, place, safe_place);
}

sheaf_status sheaf_examples_create(sheaf_raw_examples *raw, const sheaf_encoding *encoding,
                                   const sheaf_reading *reading, const char *path,
                                   sheaf_value **out) {
    const sheaf_source *source = reading->source;
    const sheaf_input_spec *input_spec = reading->input_spec;
    const char *x_path = path ? path : source->x_path, *y_path = path ? path : source->y_path;
    SHEAF_SCOPED sheaf_value *x = NULL;
    SHEAF_SCOPED sheaf_value *y = NULL;
    sheaf_status status = sheaf_raw_examples_inputs(raw, encoding, input_spec, &x);
    if (!x)
        return name_part(status, "x", x_path, source->x_path);
    status = make_labels(raw, encoding, input_spec, &y);
    if (!y)
        return name_part(status, "y", y_path, source->y_path);
    if (sheaf_tensor_rows(x) != sheaf_tensor_rows(y))
        return sheaf_with_safe_message(
            sheaf_fail(SHEAF_INVALID, "x (%s) has %zu examples, but y (%s) has %zu", x_path,
                       sheaf_tensor_rows(x), y_path, sheaf_tensor_rows(y)),
            "x and y differ in their count of examples");
    return sheaf_value_struct(2, SHEAF_WORDS("x", "y"), (sheaf_value *[]){x, y}, out);
}
