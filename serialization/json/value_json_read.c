/* Reads a value from JSON. Its type says how, so numbers go straight into their dtype and no tree
 * is built. The type also bounds the recursion. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "serialization/json/value_json.h"
#include "serialization/utf8.h"
#include "values/path.h"
#include "values/reference.h"

typedef struct reader {
    sheaf_scanner *scanner;
    SHEAF_VECTOR(char) elements; /* of the tensor being read; it grows only as text is read */
    sheaf_text strings;          /* that tensor's strings end to end, or the latest key */
    bool is_callers;
    bool has_path; /* the error being returned has its path already */
} reader;

static sheaf_status add_path(reader *reader, const sheaf_path *path, sheaf_status status) {
    if (!status || reader->has_path)
        return status;
    reader->has_path = true;
    return sheaf_annotate_path(status, path);
}

/* Puts the scanner back at `offset` if `status` is an error. */
static sheaf_status rewind_on_error(reader *reader, size_t offset, sheaf_status status) {
    if (status)
        reader->scanner->offset = offset;
    return status;
}

static size_t next_offset(reader *reader) {
    sheaf_scanner_peek(reader->scanner);
    return reader->scanner->offset;
}

/* Reads a string that is needed only until the next is read. It is terminated. */
static sheaf_status read_word(reader *reader, sheaf_string *out) {
    reader->strings.bytes.count = 0;
    SHEAF_TRY(sheaf_scanner_string(reader->scanner, &reader->strings));
    SHEAF_TRY(SHEAF_PUSH(&reader->strings.bytes, '\0'));
    *out = (sheaf_string){reader->strings.bytes.items, reader->strings.bytes.count - 1};
    return SHEAF_OK;
}

static sheaf_status read_non_finite(reader *reader, sheaf_number *out) {
    size_t start = next_offset(reader);
    sheaf_string word;
    SHEAF_TRY(read_word(reader, &word));
    if (!sheaf_string_is(word, "NaN") && !sheaf_string_is(word, "Infinity") &&
        !sheaf_string_is(word, "-Infinity")) {
        reader->scanner->offset = start;
        return sheaf_scanner_expected(reader->scanner,
                                      "a number, \"NaN\", \"Infinity\" or \"-Infinity\"");
    }
    *out = sheaf_number_of_real(*word.bytes == 'N'   ? NAN
                                : *word.bytes == '-' ? -INFINITY
                                                     : INFINITY);
    return SHEAF_OK;
}

static sheaf_status read_number(reader *reader, sheaf_dtype dtype, void *element) {
    bool quoted = sheaf_scanner_peek(reader->scanner) == '"';
    size_t start = reader->scanner->offset;
    sheaf_number number = {0};
    SHEAF_TRY(quoted && !sheaf_dtype_in(dtype, SHEAF_INTEGERS)
                  ? read_non_finite(reader, &number)
                  : sheaf_scanner_number(reader->scanner, &number));
    return rewind_on_error(reader, start, sheaf_number_store(number, dtype, element));
}

static sheaf_status read_complex(reader *reader, sheaf_dtype part, char *element) {
    if (!sheaf_scanner_take(reader->scanner, '['))
        return sheaf_scanner_expected(reader->scanner, "a complex number as [re, im]");
    SHEAF_TRY(read_number(reader, part, element));
    SHEAF_TRY(sheaf_scanner_expect(reader->scanner, ','));
    SHEAF_TRY(read_number(reader, part, element + sheaf_dtypes[part].size));
    return sheaf_scanner_expect(reader->scanner, ']');
}

static sheaf_status read_boolean(reader *reader, char *element) {
    *element = (char)sheaf_scanner_take_word(reader->scanner, "true");
    if (*element || sheaf_scanner_take_word(reader->scanner, "false"))
        return SHEAF_OK;
    return sheaf_scanner_expected(reader->scanner, "true or false");
}

/* Notes only the size, since the strings may yet move. */
static sheaf_status read_string(reader *reader, sheaf_string *element) {
    size_t before = reader->strings.bytes.count;
    SHEAF_TRY(sheaf_scanner_string(reader->scanner, &reader->strings));
    *element = (sheaf_string){.size = reader->strings.bytes.count - before};
    return SHEAF_OK;
}

static sheaf_status read_element(reader *reader, sheaf_dtype dtype) {
    SHEAF_TRY(SHEAF_RESERVE(&reader->elements, sheaf_dtypes[dtype].size));
    void *element = reader->elements.items + reader->elements.count;
    reader->elements.count += sheaf_dtypes[dtype].size;
    if (dtype == SHEAF_BOOL)
        return read_boolean(reader, element);
    if (dtype == SHEAF_STR)
        return read_string(reader, element);
    if (sheaf_dtype_in(dtype, SHEAF_COMPLEXES))
        return read_complex(reader, sheaf_complex_part(dtype), element);
    return read_number(reader, dtype, element);
}

static sheaf_status expected_for(reader *reader, const char *form, const sheaf_type *type) {
    char wanted[sizeof(sheaf_type_label) + 64];
    snprintf(wanted, sizeof wanted, "%s for %s", form, sheaf_label(type).text);
    return sheaf_scanner_expected(reader->scanner, wanted);
}

/* A tensor being read. The first array on each axis fixes a `?`. */
typedef struct shape {
    const sheaf_type *type;
    int64_t sizes[SHEAF_MAX_RANK];
} shape;

static sheaf_status resolve_size(shape *shape, size_t axis, size_t count) {
    if (shape->sizes[axis] == SHEAF_ANY_SIZE)
        shape->sizes[axis] = (int64_t)count;
    size_t wanted = (size_t)shape->sizes[axis];
    if (count == wanted)
        return SHEAF_OK;
    if (shape->type->tensor.sizes[axis] == SHEAF_ANY_SIZE)
        return sheaf_fail(SHEAF_INVALID, "uneven rows: this has length %zu, but the first has %zu",
                          count, wanted);
    return sheaf_fail(SHEAF_INVALID, "expected an array of length %zu for %s, found length %zu",
                      wanted, sheaf_label(shape->type).text, count);
}

static sheaf_status read_axis(reader *reader, shape *shape, size_t axis, const sheaf_path *path) {
    if (axis == shape->type->tensor.rank)
        return read_element(reader, shape->type->tensor.dtype);
    size_t start = next_offset(reader);
    if (!sheaf_scanner_take(reader->scanner, '['))
        return expected_for(reader, "an array", shape->type);
    for (sheaf_path step = {.parent = path};; step.index++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(reader->scanner, step.index, ']', &more));
        if (!more)
            return rewind_on_error(reader, start, resolve_size(shape, axis, step.index));
        SHEAF_TRY(add_path(reader, &step, read_axis(reader, shape, axis + 1, &step)));
    }
}

static sheaf_status read_tensor(reader *reader, const sheaf_type *type, const sheaf_path *path,
                                sheaf_value **out) {
    size_t rank = type->tensor.rank;
    shape shape;
    shape.type = type;
    memcpy(shape.sizes, type->tensor.sizes, rank * sizeof *shape.sizes);
    reader->elements.count = reader->strings.bytes.count = 0;
    SHEAF_TRY(read_axis(reader, &shape, 0, path));
    for (size_t i = 0; i < rank; i++)
        shape.sizes[i] = shape.sizes[i] == SHEAF_ANY_SIZE ? 0 : shape.sizes[i];
    if (type->tensor.dtype == SHEAF_STR)
        sheaf_strings_locate((sheaf_string *)reader->elements.items,
                             reader->elements.count / sizeof(sheaf_string),
                             reader->strings.bytes.items);
    return sheaf_value_tensor(type->tensor.dtype, rank, shape.sizes, reader->elements.items, out);
}

static sheaf_status read_value(reader *reader, const sheaf_type *type, const sheaf_path *path,
                               sheaf_value **out);

static sheaf_status read_field(reader *reader, const sheaf_type *type, size_t index,
                               const sheaf_path *path, sheaf_value **fields) {
    sheaf_path step = {path, sheaf_names_at(type->fields.names, index), index};
    return read_value(reader, type->fields.types[index], &step, &fields[index]);
}

static sheaf_status read_fields_in_order(reader *reader, const sheaf_type *type,
                                         const sheaf_path *path, sheaf_value **fields) {
    size_t start = reader->scanner->offset - 1, count = type->fields.count;
    for (size_t i = 0;; i++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(reader->scanner, i, ']', &more));
        if (more != (i < count))
            return rewind_on_error(
                reader, start,
                sheaf_fail(SHEAF_INVALID, "expected an array of length %zu for %s, found a %s one",
                           count, sheaf_label(type).text, more ? "longer" : "shorter"));
        if (!more)
            return SHEAF_OK;
        SHEAF_TRY(read_field(reader, type, i, path, fields));
    }
}

static sheaf_status unknown_key(const sheaf_type *type, sheaf_string key) {
    sheaf_suggestion suggestion = {.word = key.bytes};
    for (size_t i = 0; i < type->fields.count; i++)
        sheaf_suggestion_consider(&suggestion, sheaf_names_at(type->fields.names, i));
    sheaf_excerpt shown = sheaf_excerpt_of(key.bytes, key.size);
    if (!suggestion.nearest)
        return sheaf_fail(SHEAF_INVALID, "unknown key \"%s\": <> has no fields", shown.text);
    if (!suggestion.is_likely)
        return sheaf_fail(SHEAF_INVALID, "unknown key \"%s\" in %s", shown.text,
                          sheaf_label(type).text);
    return sheaf_fail(SHEAF_INVALID, "unknown key \"%s\"; did you mean \"%s\"?", shown.text,
                      suggestion.nearest);
}

/* Reads the key of a field that has no value yet, and its colon. */
static sheaf_status read_key(reader *reader, const sheaf_type *type, sheaf_value *const *fields,
                             size_t *index) {
    size_t start = next_offset(reader);
    sheaf_string key;
    SHEAF_TRY(read_word(reader, &key));
    if (!sheaf_names_find(type->fields.names, key.bytes, key.size, index))
        return rewind_on_error(reader, start, unknown_key(type, key));
    if (fields[*index])
        return rewind_on_error(reader, start,
                               sheaf_fail(SHEAF_INVALID, "duplicate key \"%s\"", key.bytes));
    return sheaf_scanner_expect(reader->scanner, ':');
}

static sheaf_status read_fields_by_name(reader *reader, const sheaf_type *type,
                                        const sheaf_path *path, sheaf_value **fields) {
    size_t start = reader->scanner->offset - 1;
    for (size_t i = 0;; i++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(reader->scanner, i, '}', &more));
        if (!more)
            break;
        size_t index;
        SHEAF_TRY(read_key(reader, type, fields, &index));
        SHEAF_TRY(read_field(reader, type, index, path, fields));
    }
    for (size_t i = 0; i < type->fields.count; i++)
        if (!fields[i])
            return rewind_on_error(reader, start,
                                   sheaf_fail(SHEAF_INVALID, "missing key \"%s\"",
                                              sheaf_names_at(type->fields.names, i)));
    return SHEAF_OK;
}

static sheaf_status read_struct(reader *reader, const sheaf_type *type, const sheaf_path *path,
                                sheaf_value **out) {
    bool named = !type->fields.count || sheaf_names_complete(type->fields.names);
    bool by_name = named && sheaf_scanner_take(reader->scanner, '{');
    if (!by_name && !sheaf_scanner_take(reader->scanner, '['))
        return expected_for(reader, named ? "an object or an array" : "an array", type);
    sheaf_value *value;
    SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &value));
    sheaf_status status = (by_name ? read_fields_by_name : read_fields_in_order)(
        reader, type, path, value->fields.values);
    return sheaf_struct_finish(value, status, out);
}

typedef SHEAF_VECTOR(sheaf_value *) value_vector;

static sheaf_status read_items(reader *reader, const sheaf_type *item, const sheaf_path *path,
                               value_vector *items) {
    for (;; items->count++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(reader->scanner, items->count, ']', &more));
        if (!more)
            return SHEAF_OK;
        SHEAF_TRY(SHEAF_RESERVE(items, 1));
        sheaf_path step = {.parent = path, .index = items->count};
        SHEAF_TRY(read_value(reader, item, &step, &items->items[items->count]));
    }
}

/* A sequence, or the members of a per-client value. */
static sheaf_status read_list(reader *reader, const sheaf_type *type, const sheaf_path *path,
                              sheaf_value **out) {
    bool sequence = type->kind == SHEAF_SEQUENCE;
    const sheaf_type *item = sequence ? type->element : type->federated.member;
    if (!sheaf_scanner_take(reader->scanner, '['))
        return expected_for(reader, "an array", type);
    value_vector items = {0};
    sheaf_status status = read_items(reader, item, path, &items);
    if (!status && sequence)
        status = sheaf_value_sequence(item, items.count, items.items, out);
    else if (!status)
        status = sheaf_value_federated(item, SHEAF_AT_CLIENTS, items.count, items.items, out);
    sheaf_values_clear(items.items, items.count);
    sheaf_free(items.items);
    return status;
}

static sheaf_status read_federated(reader *reader, const sheaf_type *type, const sheaf_path *path,
                                   sheaf_value **out) {
    if (type->federated.placement == SHEAF_AT_CLIENTS)
        return read_list(reader, type, path, out);
    SHEAF_SCOPED sheaf_value *member = NULL;
    SHEAF_TRY(read_value(reader, type->federated.member, path, &member));
    return sheaf_value_federated(type->federated.member, type->federated.placement, 1, &member,
                                 out);
}

/* Moves past `{"$data"` if that comes next, unless a field of `type` has that name. */
static sheaf_status take_data_key(reader *reader, const sheaf_type *type, bool *taken) {
    size_t start = reader->scanner->offset, field;
    sheaf_string key = {0};
    if (sheaf_scanner_take(reader->scanner, '{') && sheaf_scanner_peek(reader->scanner) == '"')
        SHEAF_TRY(read_word(reader, &key));
    *taken = sheaf_string_is(key, SHEAF_DATA_KEY) &&
             !(type->kind == SHEAF_STRUCT &&
               sheaf_names_find(type->fields.names, key.bytes, key.size, &field));
    if (!*taken)
        reader->scanner->offset = start;
    return SHEAF_OK;
}

static sheaf_status read_data(reader *reader, const sheaf_type *type, sheaf_value **out) {
    SHEAF_TRY(sheaf_scanner_expect(reader->scanner, ':'));
    size_t start = next_offset(reader);
    sheaf_string uri;
    SHEAF_TRY(read_word(reader, &uri));
    if (strlen(uri.bytes) != uri.size)
        return rewind_on_error(reader, start, sheaf_fail(SHEAF_INVALID, "a URI cannot hold a NUL"));
    SHEAF_TRY(sheaf_scanner_expect(reader->scanner, '}'));
    return rewind_on_error(reader, start,
                           sheaf_data_parsed(uri.bytes, type, reader->is_callers, out));
}

static sheaf_status read_kind(reader *reader, const sheaf_type *type, const sheaf_path *path,
                              sheaf_value **out) {
    if (type->kind == SHEAF_FEDERATED)
        return read_federated(reader, type, path, out);
    if (type->kind == SHEAF_FUNCTION)
        return sheaf_fail(SHEAF_INVALID, "a function cannot be read from JSON, but the type is %s",
                          sheaf_label(type).text);
    bool is_data;
    SHEAF_TRY(take_data_key(reader, type, &is_data));
    if (is_data)
        return read_data(reader, type, out);
    if (type->kind == SHEAF_TENSOR)
        return read_tensor(reader, type, path, out);
    return (type->kind == SHEAF_STRUCT ? read_struct : read_list)(reader, type, path, out);
}

static sheaf_status read_value(reader *reader, const sheaf_type *type, const sheaf_path *path,
                               sheaf_value **out) {
    return add_path(reader, path, read_kind(reader, type, path, out));
}

sheaf_status sheaf_value_read_json(sheaf_scanner *scanner, const sheaf_type *type, bool is_callers,
                                   sheaf_value **out) {
    reader reader = {.scanner = scanner, .is_callers = is_callers};
    sheaf_status status = read_value(&reader, type, NULL, out);
    sheaf_free(reader.elements.items);
    sheaf_text_discard(&reader.strings);
    return status;
}
