/* Between values and types: a value's type, whether it fits another, and a type's zero. */
#include "values/path.h"
#include "values/value.h"

static sheaf_status type_of_struct(const sheaf_value *value, sheaf_type **out) {
    SHEAF_SCOPED sheaf_list *types = sheaf_list_create(value->fields.count);
    if (!types)
        return sheaf_no_memory();
    sheaf_type **fields = (sheaf_type **)types->items;
    sheaf_value *const *values = value->fields.values;
    for (size_t i = 0; i < types->count; i++) {
        if (i && values[i] == values[i - 1])
            fields[i] = sheaf_retain(fields[i - 1]);
        else
            SHEAF_TRY(sheaf_value_type(values[i], &fields[i]));
    }
    return sheaf_type_struct_with(types->count, value->fields.names, fields, out);
}

sheaf_status sheaf_value_type(const sheaf_value *value, sheaf_type **out) {
    switch (value->kind) {
    case SHEAF_TENSOR:
        return sheaf_type_tensor(value->tensor.dtype, value->tensor.rank, value->tensor.sizes, out);
    case SHEAF_STRUCT:
        return type_of_struct(value, out);
    case SHEAF_SEQUENCE:
        return sheaf_type_sequence(value->sequence.element, out);
    case SHEAF_FEDERATED:
        return sheaf_type_federated(value->federated.members->sequence.element,
                                    value->federated.placement, out);
    default:
        *out = sheaf_retain(value->kind == SHEAF_DATA ? value->data.type : value->function.type);
        return SHEAF_OK;
    }
}

/* Whether `value` fits, leaving aside the values in a struct's fields. */
static bool outside_fits(const sheaf_value *value, const sheaf_type *type) {
    if (value->kind == SHEAF_DATA)
        return sheaf_type_accepts(type, value->data.type);
    if (value->kind != type->kind)
        return false;
    switch (value->kind) {
    case SHEAF_TENSOR:
        return sheaf_type_accepts_tensor(type, value->tensor.dtype, value->tensor.rank,
                                         value->tensor.sizes);
    case SHEAF_STRUCT:
        return type->fields.count == value->fields.count &&
               sheaf_names_accept(type->fields.names, value->fields.names, type->fields.count);
    case SHEAF_SEQUENCE:
        return sheaf_type_accepts(type->element, value->sequence.element);
    case SHEAF_FEDERATED:
        return sheaf_placement_accepts(type->federated.placement, value->federated.placement) &&
               sheaf_type_accepts(type->federated.member,
                                  value->federated.members->sequence.element);
    default:
        return sheaf_type_accepts(type, value->function.type);
    }
}

static sheaf_status misfit(const sheaf_value *value, const sheaf_type *type) {
    SHEAF_SCOPED sheaf_type *found = NULL;
    SHEAF_TRY(sheaf_value_type(value, &found));
    return sheaf_type_expect(type, found);
}

static sheaf_status check(const sheaf_value *value, const sheaf_type *type,
                          const sheaf_path *path) {
    if (!outside_fits(value, type))
        return sheaf_annotate_path(misfit(value, type), path);
    for (size_t i = 0; value->kind == SHEAF_STRUCT && i < value->fields.count; i++) {
        sheaf_path step = {path, sheaf_names_at(type->fields.names, i), i};
        SHEAF_TRY(check(value->fields.values[i], type->fields.types[i], &step));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_value_check(const sheaf_value *value, const sheaf_type *type) {
    return check(value, type, NULL);
}

static sheaf_status zero_tensor(const sheaf_type *type, sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < type->tensor.rank; i++)
        sizes[i] = type->tensor.sizes[i] == SHEAF_ANY_SIZE ? 0 : type->tensor.sizes[i];
    return sheaf_value_tensor(type->tensor.dtype, type->tensor.rank, sizes, NULL, out);
}

static sheaf_status zero_struct(const sheaf_type *type, sheaf_value **out) {
    sheaf_value *value;
    SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &value));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < type->fields.count; i++)
        status = sheaf_value_zeros(type->fields.types[i], &value->fields.values[i]);
    return sheaf_struct_finish(value, status, out);
}

sheaf_status sheaf_value_zeros(const sheaf_type *type, sheaf_value **out) {
    if (type->kind == SHEAF_TENSOR)
        return zero_tensor(type, out);
    if (type->kind == SHEAF_STRUCT)
        return zero_struct(type, out);
    if (type->kind == SHEAF_SEQUENCE)
        return sheaf_value_sequence(type->element, 0, NULL, out);
    return sheaf_fail(SHEAF_INVALID, "%s has no zero", sheaf_label(type).text);
}
