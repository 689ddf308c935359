#include "serialization/json/catalog.h"

#include <float.h>
#include <stdio.h>

#include "base/vector.h"
#include "serialization/file.h"

static const sheaf_entry *entry_at(sheaf_catalog catalog, size_t index) {
    return (const sheaf_entry *)((const char *)catalog.rows + index * catalog.stride);
}

/* Without the choosing key, its misspelling is the likely mistake: that is a key of no row. */
static sheaf_status check_keys_of_any_row(sheaf_catalog catalog, sheaf_json object) {
    SHEAF_VECTOR(const char *) keys = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < catalog.count; i++)
        for (const char *const *key = entry_at(catalog, i)->keys; *key && !status; key++)
            status = SHEAF_PUSH(&keys, *key);
    if (!status && catalog.other_key)
        status = SHEAF_PUSH(&keys, catalog.other_key);
    if (!status)
        status = SHEAF_PUSH(&keys, NULL);
    if (!status)
        status = sheaf_json_object(object, keys.items);
    sheaf_free(keys.items);
    return status;
}

/* A row's name alone is the likely mistake, so the example has that row if it can. */
static sheaf_status refuse_bare(sheaf_catalog catalog, sheaf_json place) {
    size_t row = 0;
    sheaf_release(sheaf_json_choice(place, catalog.rows, catalog.count, catalog.stride, &row));
    char wanted[128];
    snprintf(wanted, sizeof wanted, "an object such as {\"%s\": \"%s\", ...}", catalog.key,
             entry_at(catalog, row)->name);
    return sheaf_json_expected(place, wanted);
}

sheaf_status sheaf_catalog_find(sheaf_catalog catalog, sheaf_json object, size_t *out) {
    *out = 0;
    if (object.value && !json_is_object(object.value))
        return refuse_bare(catalog, object);
    SHEAF_TRY(sheaf_json_object(object, NULL));
    sheaf_json choice = sheaf_json_required(object, catalog.key);
    if (!object.value) {
        sheaf_json_note_default(choice, "s", entry_at(catalog, 0)->name);
        return SHEAF_OK;
    }
    if (!choice.value)
        SHEAF_TRY(check_keys_of_any_row(catalog, object));
    SHEAF_TRY(sheaf_json_choice(choice, catalog.rows, catalog.count, catalog.stride, out));
    return sheaf_json_object(object, entry_at(catalog, *out)->keys);
}

sheaf_status sheaf_json_count(sheaf_json place, size_t least, size_t *out) {
    int64_t count = (int64_t)*out;
    SHEAF_TRY(sheaf_json_integer(place, (int64_t)least, INT32_MAX, &count));
    *out = (size_t)count;
    return SHEAF_OK;
}

sheaf_status sheaf_json_factor(sheaf_json place, double *out) {
    SHEAF_TRY(sheaf_json_real(place, SHEAF_NOT_NEGATIVE, out));
    return *out <= FLT_MAX ? SHEAF_OK
                           : sheaf_json_expected(place, "a number that float32 can hold");
}

sheaf_status sheaf_json_bound(sheaf_json place, double *out) {
    SHEAF_TRY(sheaf_json_real(place, SHEAF_POSITIVE, out));
    return sheaf_json_factor(place, out);
}

sheaf_status sheaf_json_path(sheaf_json place, char **out) {
    const char *path = NULL;
    SHEAF_TRY(sheaf_json_string(place, &path));
    if (!path)
        return SHEAF_OK;
    if (!*path)
        return sheaf_json_expected(place, "the path of a file");
    return sheaf_file_resolve(place.file, path, out);
}
