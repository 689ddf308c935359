#include "serialization/json/stored.h"

#include <string.h>

#include "serialization/json/value_json.h"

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
