/* What the stored JSON forms share: the header, and the table of types, whose rows refer to earlier
 * rows by number. */
#include "serialization/json/stored.h"

#include <string.h>

#include "serialization/json/value_json.h"
#include "sheaf/notation.h"

enum {
    VERSION = 1
};

void sheaf_stored_write_header(sheaf_text *text, const char *format) {
    sheaf_text_printf(text, "{\n  \"format\": \"%s\",\n  \"version\": %d", format, VERSION);
}

sheaf_status sheaf_stored_read_header(sheaf_json document, const char *format,
                                      const char *const *keys) {
    size_t row;
    int64_t version;
    sheaf_json place = sheaf_json_required(document, "version");
    SHEAF_TRY(sheaf_json_object(document, NULL));
    if (!json_object_get(document.value, "format"))
        return sheaf_json_fail(
            document, "this is no %s, for it has no \"format\"%s", format,
            json_object_get(document.value, "model") ? "; a job runs with `sheaf train`" : "");
    SHEAF_TRY(sheaf_json_choice(sheaf_json_required(document, "format"), &format, 1, sizeof format,
                                &row));
    SHEAF_TRY(sheaf_json_integer(place, 1, INT64_MAX, &version));
    if (version > VERSION)
        return sheaf_json_fail(
            place,
            "this is version %lld of %s, but Sheaf %s reads up to version %d; use a later release",
            (long long)version, format, SHEAF_VERSION, VERSION);
    return sheaf_json_object(document, keys);
}

sheaf_status sheaf_stored_write_names(sheaf_text *text, const sheaf_type *type) {
    if (!type->fields.names)
        return SHEAF_OK;
    for (size_t i = 0; i < type->fields.count; i++) {
        const char *name = sheaf_names_at(type->fields.names, i);
        sheaf_text_put(text, i ? ", " : ", \"names\": [");
        if (name)
            SHEAF_TRY(sheaf_string_write_json(text, name, strlen(name)));
        else
            sheaf_text_put(text, "null");
    }
    sheaf_text_put(text, "]");
    return SHEAF_OK;
}

sheaf_status sheaf_stored_read_names(sheaf_json row, size_t count, sheaf_arena *arena,
                                     const char ***out) {
    sheaf_json list = sheaf_json_optional(row, "names");
    size_t given = 0;
    SHEAF_TRY(sheaf_json_array(list, count, count, &given));
    const char **names = sheaf_arena_allocate(arena, count, sizeof *names);
    if (!names)
        return sheaf_no_memory();
    for (size_t i = 0; i < given; i++) {
        sheaf_json name = sheaf_json_item(list, i);
        if (!json_is_null(name.value))
            SHEAF_TRY(sheaf_json_string(name, &names[i]));
    }
    *out = names;
    return SHEAF_OK;
}

sheaf_status sheaf_stored_read_reference(sheaf_json place, size_t count, size_t *out) {
    int64_t number = 0;
    SHEAF_TRY(sheaf_json_integer(place, 0, INT64_MAX, &number));
    if ((uint64_t)number >= count)
        return sheaf_json_fail(place, "%lld refers to nothing that comes before it",
                               (long long)number);
    *out = (size_t)number;
    return SHEAF_OK;
}

#define FORMAT "sheaf-type"

static const char *const placements[] = {
    [SHEAF_AT_SERVER] = "server",
    [SHEAF_AT_CLIENTS] = "clients",
    [SHEAF_AT_ALL_CLIENTS] = "all_clients",
};

static sheaf_status write_tensor(sheaf_text *text, const sheaf_type_entry *entry) {
    const sheaf_type *type = entry->type;
    sheaf_text_printf(text, "\"dtype\": \"%s\", \"shape\": [",
                      sheaf_dtypes[type->tensor.dtype].name);
    for (size_t i = 0; i < type->tensor.rank; i++) {
        sheaf_text_put(text, i ? ", " : "");
        if (type->tensor.sizes[i] == SHEAF_ANY_SIZE)
            sheaf_text_put(text, "null");
        else
            sheaf_text_printf(text, "%lld", (long long)type->tensor.sizes[i]);
    }
    sheaf_text_put(text, "]");
    return SHEAF_OK;
}

static sheaf_status write_struct(sheaf_text *text, const sheaf_type_entry *entry) {
    sheaf_text_put(text, "\"fields\": [");
    for (size_t i = 0; i < entry->part_count; i++)
        sheaf_text_printf(text, "%s%zu", i ? ", " : "", entry->parts[i]->number);
    sheaf_text_put(text, "]");
    return sheaf_stored_write_names(text, entry->type);
}

static sheaf_status write_sequence(sheaf_text *text, const sheaf_type_entry *entry) {
    sheaf_text_printf(text, "\"element\": %zu", entry->parts[0]->number);
    return SHEAF_OK;
}

static sheaf_status write_function(sheaf_text *text, const sheaf_type_entry *entry) {
    if (entry->type->function.parameter)
        sheaf_text_printf(text, "\"parameter\": %zu, ", entry->parts[0]->number);
    sheaf_text_printf(text, "\"result\": %zu", entry->parts[entry->part_count - 1]->number);
    return SHEAF_OK;
}

static sheaf_status write_federated(sheaf_text *text, const sheaf_type_entry *entry) {
    sheaf_text_printf(text, "\"member\": %zu, \"placement\": \"%s\"", entry->parts[0]->number,
                      placements[entry->type->federated.placement]);
    return SHEAF_OK;
}

typedef struct reader {
    sheaf_list *types; /* counts only the rows that have been read */
    sheaf_arena *arena;
} reader;

sheaf_status sheaf_stored_read_type(sheaf_json place, const sheaf_list *types, sheaf_type **out) {
    if (!place.value && place.optional)
        return SHEAF_OK;
    size_t number = 0;
    SHEAF_TRY(sheaf_stored_read_reference(place, types->count, &number));
    *out = types->items[number];
    return SHEAF_OK;
}

static sheaf_status read_tensor(reader *reader, sheaf_json row, sheaf_type **out) {
    (void)reader;
    size_t dtype, rank;
    int64_t sizes[SHEAF_MAX_RANK];
    sheaf_json shape = sheaf_json_required(row, "shape");
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_required(row, "dtype"), sheaf_dtypes, &dtype));
    SHEAF_TRY(sheaf_json_array(shape, 0, SHEAF_MAX_RANK, &rank));
    for (size_t i = 0; i < rank; i++) {
        sheaf_json size = sheaf_json_item(shape, i);
        sizes[i] = SHEAF_ANY_SIZE;
        if (!json_is_null(size.value))
            SHEAF_TRY(sheaf_json_integer(size, 0, INT64_MAX, &sizes[i]));
    }
    return sheaf_json_annotate(row, sheaf_type_tensor((sheaf_dtype)dtype, rank, sizes, out));
}

static sheaf_status read_struct(reader *reader, sheaf_json row, sheaf_type **out) {
    sheaf_json list = sheaf_json_required(row, "fields");
    size_t count;
    const char **names;
    SHEAF_TRY(sheaf_json_array(list, 0, SIZE_MAX, &count));
    SHEAF_TRY(sheaf_stored_read_names(row, count, reader->arena, &names));
    sheaf_type **fields = sheaf_arena_allocate(reader->arena, count, sizeof *fields);
    if (!fields)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_stored_read_type(sheaf_json_item(list, i), reader->types, &fields[i]));
    return sheaf_json_annotate(row, sheaf_type_struct(count, names, fields, out));
}

static sheaf_status read_sequence(reader *reader, sheaf_json row, sheaf_type **out) {
    sheaf_type *element = NULL;
    SHEAF_TRY(sheaf_stored_read_type(sheaf_json_required(row, "element"), reader->types, &element));
    return sheaf_json_annotate(row, sheaf_type_sequence(element, out));
}

static sheaf_status read_function(reader *reader, sheaf_json row, sheaf_type **out) {
    sheaf_type *parameter = NULL, *result = NULL;
    SHEAF_TRY(
        sheaf_stored_read_type(sheaf_json_optional(row, "parameter"), reader->types, &parameter));
    SHEAF_TRY(sheaf_stored_read_type(sheaf_json_required(row, "result"), reader->types, &result));
    return sheaf_json_annotate(row, sheaf_type_function(parameter, result, out));
}

static sheaf_status read_federated(reader *reader, sheaf_json row, sheaf_type **out) {
    sheaf_type *member = NULL;
    size_t placement;
    SHEAF_TRY(sheaf_stored_read_type(sheaf_json_required(row, "member"), reader->types, &member));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_required(row, "placement"), placements, &placement));
    return sheaf_json_annotate(row, sheaf_type_federated(member, (sheaf_placement)placement, out));
}

static const struct {
    const char *name;
    const char *keys[4];
    sheaf_status (*write)(sheaf_text *text, const sheaf_type_entry *entry);
    sheaf_status (*read)(reader *reader, sheaf_json row, sheaf_type **out);
} kinds[] = {
    [SHEAF_TENSOR] = {"tensor", {"kind", "dtype", "shape"}, write_tensor, read_tensor},
    [SHEAF_STRUCT] = {"struct", {"kind", "fields", "names"}, write_struct, read_struct},
    [SHEAF_SEQUENCE] = {"sequence", {"kind", "element"}, write_sequence, read_sequence},
    [SHEAF_FUNCTION] = {"function", {"kind", "parameter", "result"}, write_function, read_function},
    [SHEAF_FEDERATED] = {"federated",
                         {"kind", "member", "placement"},
                         write_federated,
                         read_federated},
};

sheaf_status sheaf_stored_write_types(sheaf_text *text, const sheaf_type_table *table) {
    sheaf_text_put(text, ",\n  \"types\": [");
    for (size_t i = 0; i < table->entries.count; i++) {
        const sheaf_type_entry *entry = table->entries.items[i];
        sheaf_text_printf(text, "%s\n    {\"kind\": \"%s\", ", i ? "," : "",
                          kinds[entry->type->kind].name);
        SHEAF_TRY(kinds[entry->type->kind].write(text, entry));
        sheaf_text_put(text, "}");
    }
    sheaf_text_put(text, "\n  ]");
    return SHEAF_OK;
}

sheaf_status sheaf_stored_read_types(sheaf_json document, sheaf_arena *arena, sheaf_list **out) {
    sheaf_json rows = sheaf_json_required(document, "types");
    size_t count, kind;
    SHEAF_TRY(sheaf_json_array(rows, 0, SIZE_MAX, &count));
    reader reader = {sheaf_list_create(count), arena};
    if (!reader.types)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_arena_hold(arena, reader.types));
    for (reader.types->count = 0; reader.types->count < count;) {
        sheaf_json row = sheaf_json_item(rows, reader.types->count);
        sheaf_type *type;
        SHEAF_TRY(sheaf_json_object(row, NULL));
        SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_required(row, "kind"), kinds, &kind));
        SHEAF_TRY(sheaf_json_object(row, kinds[kind].keys));
        SHEAF_TRY(kinds[kind].read(&reader, row, &type));
        reader.types->items[reader.types->count++] = type;
    }
    *out = reader.types;
    return SHEAF_OK;
}

sheaf_status sheaf_type_to_json(const sheaf_type *type, char **out) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text text = {0};
    SHEAF_SCOPED_WITH(sheaf_type_table_clear) sheaf_type_table table = {0};
    sheaf_type_entry *entry;
    SHEAF_TRY(sheaf_type_table_add(&table, type, &entry));
    sheaf_stored_write_header(&text, FORMAT);
    SHEAF_TRY(sheaf_stored_write_types(&text, &table));
    sheaf_text_printf(&text, ",\n  \"type\": %zu\n}", entry->number);
    return sheaf_text_finish(&text, out);
}

sheaf_status sheaf_type_from_json(const char *json, sheaf_type **out) {
    json_auto_t *parsed = NULL;
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    SHEAF_TRY(sheaf_json_parse(json, strlen(json), NULL, &parsed));
    sheaf_json document = sheaf_json_root(parsed, NULL);
    sheaf_list *types;
    sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_stored_read_header(document, FORMAT,
                                       SHEAF_WORDS("format", "version", "types", "type")));
    SHEAF_TRY(sheaf_stored_read_types(document, &arena, &types));
    SHEAF_TRY(sheaf_stored_read_type(sheaf_json_required(document, "type"), types, &type));
    *out = sheaf_retain(type);
    return SHEAF_OK;
}
