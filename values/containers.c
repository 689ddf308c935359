/* Helpers that read and make structs, lists and federated values. */
#include "values/containers.h"

#include <string.h>

bool sheaf_scalar_field(const sheaf_value *record, const char *name, sheaf_dtype dtype, void *out) {
    const sheaf_value *field = record ? sheaf_value_field(record, name) : NULL;
    if (!field || field->kind != SHEAF_TENSOR || field->tensor.dtype != dtype || field->tensor.rank)
        return false;
    memcpy(out, field->tensor.elements, sheaf_tensor_bytes(field));
    return true;
}

sheaf_status sheaf_value_named_as(const sheaf_value *value, const sheaf_type *type,
                                  sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *leaves = NULL;
    SHEAF_TRY(sheaf_value_flatten(value, &leaves));
    return sheaf_value_pack(type, leaves->fields.count, leaves->fields.values, out);
}

static sheaf_status place(const sheaf_type *member, sheaf_placement placement,
                          const sheaf_list *members, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *list = NULL;
    SHEAF_TRY(sheaf_sequence_list(member, members, 0, members->count, &list));
    return sheaf_federated_of(placement, list, out);
}

sheaf_status sheaf_place_at_clients(const sheaf_type *type, const sheaf_list *members,
                                    sheaf_value **out) {
    return place(type, SHEAF_AT_CLIENTS, members, out);
}

static sheaf_status contain(const sheaf_value *model, const sheaf_type *type,
                            const sheaf_list *items, sheaf_value **out) {
    if (model->kind == SHEAF_STRUCT)
        return sheaf_value_struct_with(items->count,
                                       type ? type->fields.names : model->fields.names,
                                       (sheaf_value *const *)items->items, out);
    if (model->kind == SHEAF_FEDERATED)
        return place(type ? type->federated.member : sheaf_member_type(model),
                     model->federated.placement, items, out);
    return sheaf_sequence_list(type ? type->element : model->sequence.element, items, 0,
                               items->count, out);
}

sheaf_status sheaf_map_items(const sheaf_value *container, const sheaf_type *type,
                             sheaf_item_map map, void *state, sheaf_value **out) {
    sheaf_items items = sheaf_items_of(container);
    SHEAF_SCOPED sheaf_list *mapped = sheaf_list_create(items.count);
    if (!mapped)
        return sheaf_no_memory();
    for (size_t i = 0; i < items.count; i++)
        SHEAF_TRY(map(state, i, items.values[i], (sheaf_value **)&mapped->items[i]));
    return contain(container, type, mapped, out);
}

sheaf_status sheaf_pair_of(const sheaf_value *first, const sheaf_value *second, sheaf_value **out) {
    sheaf_value *fields[] = {(sheaf_value *)first, (sheaf_value *)second};
    return sheaf_value_struct_with(second ? 2 : 1, NULL, fields, out);
}

sheaf_status sheaf_struct_of(const sheaf_list *fields, sheaf_value **out) {
    if (!fields)
        return sheaf_no_memory();
    return sheaf_value_struct_with(fields->count, NULL, (sheaf_value *const *)fields->items, out);
}

sheaf_status sheaf_place_copies(const sheaf_type *member, sheaf_placement placement,
                                const sheaf_value *value, size_t count, sheaf_value **out) {
    SHEAF_SCOPED sheaf_list *members = sheaf_list_create(count);
    if (!members)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        members->items[i] = sheaf_retain(value);
    return place(member, placement, members, out);
}
