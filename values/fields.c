/* Collects named values, and makes a struct of them. */
#include "values/fields.h"

#include <string.h>

sheaf_status sheaf_fields_take(sheaf_fields *fields, const char *name, sheaf_value *value) {
    SHEAF_TRY(sheaf_arena_hold(&fields->held, value));
    SHEAF_TRY(SHEAF_PUSH(&fields->names, name));
    return SHEAF_PUSH(&fields->values, value);
}

sheaf_status sheaf_fields_add_scalar(sheaf_fields *fields, const char *name, sheaf_dtype dtype,
                                     const void *element) {
    sheaf_value *scalar;
    SHEAF_TRY(sheaf_value_tensor(dtype, 0, NULL, element, &scalar));
    return sheaf_fields_take(fields, name, scalar);
}

sheaf_status sheaf_fields_add_count(sheaf_fields *fields, const char *name, size_t count) {
    return sheaf_fields_add_scalar(fields, name, SHEAF_INT64, &(int64_t){(int64_t)count});
}

sheaf_status sheaf_fields_add_text(sheaf_fields *fields, const char *name, const char *text) {
    return sheaf_fields_add_scalar(fields, name, SHEAF_STR, &(sheaf_string){text, strlen(text)});
}

sheaf_status sheaf_fields_add_all(sheaf_fields *fields, const sheaf_value *source) {
    for (size_t i = 0; i < sheaf_value_count(source); i++)
        SHEAF_TRY(sheaf_fields_take(fields, sheaf_value_name(source, i),
                                    sheaf_retain(sheaf_value_item(source, i))));
    return SHEAF_OK;
}

sheaf_value *sheaf_fields_find(const sheaf_fields *fields, const char *name) {
    for (size_t i = 0; name && i < fields->values.count; i++)
        if (!strcmp(fields->names.items[i], name))
            return fields->values.items[i];
    return NULL;
}

void sheaf_fields_clear(sheaf_fields *fields) {
    sheaf_free(fields->names.items);
    sheaf_free(fields->values.items);
    sheaf_arena_clear(&fields->held);
    *fields = (sheaf_fields){0};
}

sheaf_status sheaf_fields_finish(sheaf_fields *fields, sheaf_status status, sheaf_value **out) {
    if (!status)
        status = sheaf_value_struct(fields->values.count, fields->names.items, fields->values.items,
                                    out);
    sheaf_fields_clear(fields);
    return status;
}
