#include "datasets/uri_source.h"

#include "datasets/array_examples.h"
#include "datasets/tables/table_reader.h"
#include "sheaf/notation.h"

/* No column of a table has two axes. */
static bool holds_arrays(const sheaf_type *type) {
    size_t index;
    if (type->kind != SHEAF_STRUCT || !sheaf_names_find(type->fields.names, "x", 1, &index))
        return false;
    const sheaf_type *x = type->fields.types[index];
    return x->kind == SHEAF_TENSOR && x->tensor.rank > 1;
}

sheaf_status sheaf_uri_source_read(sheaf_json place, sheaf_source *source) {
    sheaf_json type_place = sheaf_json_required(place, "type");
    const char *uri = NULL, *text = NULL;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_json_string(sheaf_json_required(place, "uri"), &uri));
    SHEAF_TRY(sheaf_json_string(type_place, &text));
    SHEAF_TRY(sheaf_json_annotate(type_place, sheaf_type_from_text(text, &type)));
    SHEAF_TRY(sheaf_json_annotate(place, sheaf_value_data(uri, type, &source->reference)));
    source->is_uri_table = !holds_arrays(type);
    source->x_path = sheaf_text_copy(uri, strlen(uri));
    source->y_path = sheaf_retain(source->x_path);
    return source->x_path ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status fetch(const sheaf_reading *reading, sheaf_value **out) {
    if (!reading->stack)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "only the process that runs the job fetches a URI, and it needs a stack");
    SHEAF_SCOPED sheaf_handle *handle = NULL;
    SHEAF_TRY(sheaf_executor_create_value(reading->stack, reading->context,
                                          reading->source->reference, NULL, &handle));
    return sheaf_future_wait(sheaf_executor_compute(reading->stack, reading->context, handle), out);
}

static sheaf_status take_array(const sheaf_value *value, const char *name, bool is_required,
                               sheaf_value **out) {
    const sheaf_value *array = sheaf_value_field(value, name);
    if (array ? array->kind != SHEAF_TENSOR : is_required)
        return sheaf_fail(SHEAF_INVALID, "expected a tensor \"%s\" beside \"x\"", name);
    *out = sheaf_retain(array);
    return SHEAF_OK;
}

static sheaf_status read_arrays(const sheaf_reading *reading, const sheaf_value *value,
                                sheaf_raw_examples *out) {
    const sheaf_source *source = reading->source;
    if (source->labels || source->features || source->client)
        return sheaf_fail(SHEAF_INVALID, "these are arrays, which go by the names x, y and client; "
                                         "leave out \"label\", \"features\" and \"client\"");
    SHEAF_TRY(take_array(value, "x", true, &out->x));
    SHEAF_TRY(take_array(value, "y", reading->input_spec->labels, &out->y));
    SHEAF_TRY(take_array(value, "client", false, &out->owners));
    return sheaf_raw_examples_of_arrays(reading, out);
}

sheaf_status sheaf_uri_source_load(const sheaf_reading *reading, sheaf_raw_examples *out) {
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_SCOPED sheaf_table_reader *table = NULL;
    SHEAF_TRY(fetch(reading, &value));
    if (!reading->source->is_uri_table)
        return read_arrays(reading, value, out);
    if (reading->input_spec->labels && !reading->source->labels)
        return sheaf_fail(SHEAF_INVALID, "it is a table; name the column to predict as \"label\"");
    SHEAF_TRY(sheaf_table_reader_of_value(reading, value, SHEAF_READ_EXAMPLES, &table));
    return sheaf_table_reader_read(table, SIZE_MAX, out);
}
