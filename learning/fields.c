#include "learning/fields.h"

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

sheaf_status sheaf_fields_finish(sheaf_fields *fields, sheaf_status status, sheaf_value **out) {
    if (!status)
        status = sheaf_value_struct(fields->values.count, fields->names.items, fields->values.items,
                                    out);
    sheaf_free(fields->names.items);
    sheaf_free(fields->values.items);
    sheaf_arena_clear(&fields->held);
    *fields = (sheaf_fields){0};
    return status;
}
