#include "datasets/uri_source.h"

#include "base/limits.h"
#include "datasets/array_examples.h"
#include "datasets/formats/cell.h"
#include "datasets/tables/table_reader.h"
#include "sheaf/notation.h"
#include "values/sequence.h"

/* A stack reads all the streams of a value at once, each perhaps on a connection to a database. */
#define MOST_AT_ONCE ((size_t)32)

/* The column that is added to the tables of a list of URIs. */
static const char URI_COLUMN[] = "(the URI)";

/* No column of a table has two axes. */
static bool holds_arrays(const sheaf_type *type) {
    size_t index;
    if (type->kind != SHEAF_STRUCT || !sheaf_names_find(type->fields.names, "x", 1, &index))
        return false;
    const sheaf_type *x = type->fields.types[index];
    return x->kind == SHEAF_TENSOR && x->tensor.rank > 1;
}

static sheaf_status read_reference(sheaf_json place, const sheaf_type *type,
                                   sheaf_string_table *seen, sheaf_value **out) {
    const char *uri = NULL;
    size_t number, count = sheaf_string_table_count(seen);
    SHEAF_TRY(sheaf_json_string(place, &uri));
    /* It becomes a cell that names its client, and cells are trimmed. */
    SHEAF_TRY(sheaf_string_table_add(seen, sheaf_cell_trim(sheaf_string_of(uri)), &number));
    if (number < count)
        return sheaf_json_fail(place, "this is listed twice, but for any spaces at its ends");
    return sheaf_json_annotate(place, sheaf_value_data(uri, type, out));
}

static sheaf_status read_references(sheaf_json place, const sheaf_type *type, sheaf_value **out) {
    SHEAF_SCOPED sheaf_string_table *seen = NULL;
    size_t count = 1;
    bool is_list = json_is_array(place.value);
    if (is_list)
        SHEAF_TRY(sheaf_json_array(place, 1, SHEAF_MAX_CLIENTS, &count));
    SHEAF_TRY(sheaf_string_table_create(&seen));
    SHEAF_SCOPED sheaf_list *references = sheaf_list_create(count);
    if (!references)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_reference(is_list ? sheaf_json_item(place, i) : place, type, seen,
                                 (sheaf_value **)&references->items[i]));
    return sheaf_sequence_list(type, references, 0, count, out);
}

sheaf_status sheaf_uri_source_read(sheaf_json place, sheaf_source *source) {
    sheaf_json type_place = sheaf_json_required(place, "type");
    sheaf_json uris = sheaf_json_required(place, "uri");
    const char *text = NULL;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_json_string(type_place, &text));
    SHEAF_TRY(sheaf_json_annotate(type_place, sheaf_type_from_text(text, &type)));
    SHEAF_TRY(read_references(uris, type, &source->references));
    source->is_uri_table = !holds_arrays(type);
    if (json_is_array(uris.value) && (source->client || !source->is_uri_table))
        return sheaf_json_fail(uris, "%s",
                               source->client
                                   ? "each URI of a list is one client, so leave out \"client\""
                                   : "only tables can be listed; arrays have one URI, and may have "
                                     "an array \"client\"");
    if (json_is_array(uris.value))
        source->client = URI_COLUMN;
    const char *first = sheaf_value_item(source->references, 0)->data.uri;
    source->x_path = sheaf_text_copy(first, strlen(first));
    source->y_path = sheaf_retain(source->x_path);
    return source->x_path ? SHEAF_OK : sheaf_no_memory();
}

/* Fills `out` with the value of each URI. */
static sheaf_status fetch(const sheaf_reading *reading, sheaf_list *out) {
    if (!reading->stack)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "only the process that runs the job fetches a URI, and it needs a stack");
    size_t count = out->count;
    for (size_t first = 0, some; (some = least(count - first, MOST_AT_ONCE)); first += some) {
        SHEAF_SCOPED sheaf_value *references = NULL, *values = NULL;
        SHEAF_SCOPED sheaf_handle *handle = NULL;
        SHEAF_TRY(sheaf_list_slice(reading->source->references, first, some, &references));
        SHEAF_TRY(sheaf_executor_create_value(reading->stack, reading->context, references, NULL,
                                              &handle));
        SHEAF_TRY(sheaf_future_wait(
            sheaf_executor_compute(reading->stack, reading->context, handle), &values));
        for (size_t i = 0; i < some; i++)
            out->items[first + i] = sheaf_retain(sheaf_value_item(values, i));
    }
    return SHEAF_OK;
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

typedef SHEAF_VECTOR(sheaf_value *) batch_list;

static void clear_batches(batch_list *batches) {
    sheaf_values_clear(batches->items, batches->count);
    sheaf_free(batches->items);
}

static sheaf_status add_uri_column(const sheaf_value *batch, const sheaf_value *reference,
                                   sheaf_value **out) {
    size_t count = batch->kind == SHEAF_STRUCT ? batch->fields.count : 0;
    if (!count || batch->fields.values[0]->kind != SHEAF_TENSOR)
        return sheaf_fail(SHEAF_INVALID, "expected structs of named columns");
    int64_t rows = (int64_t)batch->fields.values[0]->tensor.count;
    SHEAF_SCOPED sheaf_value *column = NULL;
    SHEAF_TRY(sheaf_tensor_create(SHEAF_STR, 1, &rows, &column));
    for (int64_t i = 0; i < rows; i++) /* the job outlives the table */
        ((sheaf_string *)column->tensor.elements)[i] = sheaf_string_of(reference->data.uri);
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(count + 1, sizeof *names);
    SHEAF_SCOPED_MEMORY sheaf_value **fields = sheaf_allocate(count + 1, sizeof *fields);
    if (!names || !fields)
        return sheaf_no_memory();
    const sheaf_type *type = reference->data.type;
    type = type->kind == SHEAF_SEQUENCE ? type->element : type;
    for (size_t i = 0; i <= count; i++) {
        names[i] = i < count ? sheaf_names_at(type->fields.names, i) : URI_COLUMN;
        fields[i] = i < count ? batch->fields.values[i] : column;
    }
    return sheaf_value_struct(count + 1, names, fields, out);
}

static sheaf_status forget_sizes(void *unused, sheaf_type *leaf, sheaf_type **out) {
    (void)unused;
    bool is_vector = leaf->kind == SHEAF_TENSOR && leaf->tensor.rank == 1;
    if (is_vector)
        return sheaf_type_tensor(leaf->tensor.dtype, 1, &(int64_t){SHEAF_ANY_SIZE}, out);
    *out = sheaf_retain(leaf);
    return SHEAF_OK;
}

/* One table of all the `tables`, in which each row has its URI. */
static sheaf_status join_tables(const sheaf_value *references, sheaf_items tables,
                                sheaf_value **out) {
    SHEAF_SCOPED_WITH(clear_batches) batch_list all = {0};
    for (size_t i = 0; i < tables.count; i++) {
        sheaf_items batches = sheaf_sequence_is_list(tables.values[i])
                                  ? sheaf_list_items(tables.values[i])
                                  : (sheaf_items){&tables.values[i], 1};
        SHEAF_TRY(SHEAF_RESERVE(&all, batches.count));
        for (size_t j = 0; j < batches.count; j++, all.count++)
            SHEAF_TRY(add_uri_column(batches.values[j], sheaf_value_item(references, i),
                                     &all.items[all.count]));
    }
    if (!all.count)
        return sheaf_fail(SHEAF_INVALID, "there are no examples");
    SHEAF_SCOPED sheaf_type *first = NULL, *batch = NULL;
    SHEAF_TRY(sheaf_value_type(all.items[0], &first));
    SHEAF_TRY(sheaf_type_map_leaves(first, forget_sizes, NULL, &batch));
    return sheaf_value_sequence(batch, all.count, all.items, out);
}

sheaf_status sheaf_uri_source_load(const sheaf_reading *reading, sheaf_raw_examples *out) {
    SHEAF_SCOPED sheaf_list *values =
        sheaf_list_create(sheaf_value_count(reading->source->references));
    if (!values)
        return sheaf_no_memory();
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_SCOPED sheaf_table_reader *table = NULL;
    SHEAF_TRY(fetch(reading, values));
    if (reading->source->client == URI_COLUMN)
        SHEAF_TRY(join_tables(reading->source->references,
                              (sheaf_items){(sheaf_value **)values->items, values->count}, &value));
    else
        value = sheaf_retain(values->items[0]);
    if (!reading->source->is_uri_table)
        return read_arrays(reading, value, out);
    if (reading->input_spec->labels && !reading->source->labels)
        return sheaf_fail(SHEAF_INVALID, "it is a table; name the column to predict as \"label\"");
    SHEAF_TRY(sheaf_table_reader_of_value(reading, value, SHEAF_READ_EXAMPLES, &table));
    return sheaf_table_reader_read(table, SIZE_MAX, out);
}
