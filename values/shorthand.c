#include "values/shorthand.h"

#include <string.h>

bool sheaf_scalar_field(const sheaf_value *record, const char *name, sheaf_dtype dtype, void *out) {
    const sheaf_value *field = record ? sheaf_value_field(record, name) : NULL;
    if (!field || field->kind != SHEAF_TENSOR || field->tensor.dtype != dtype || field->tensor.rank)
        return false;
    memcpy(out, field->tensor.elements, sheaf_tensor_bytes(field));
    return true;
}

sheaf_status sheaf_place_at_clients(const sheaf_type *type, const sheaf_list *members,
                                    sheaf_value **out) {
    sheaf_value *list;
    SHEAF_TRY(sheaf_sequence_list(type, members, 0, members->count, &list));
    sheaf_status status = sheaf_federated_of(SHEAF_AT_CLIENTS, list, out);
    sheaf_release(list);
    return status;
}

sheaf_status sheaf_value_named_as(const sheaf_value *value, const sheaf_type *type,
                                  sheaf_value **out) {
    sheaf_value *leaves;
    SHEAF_TRY(sheaf_value_flatten(value, &leaves));
    sheaf_status status = sheaf_value_pack(type, leaves->fields.count, leaves->fields.values, out);
    sheaf_release(leaves);
    return status;
}
