#include "executors/items.h"

static sheaf_status contain(const sheaf_value *model, const sheaf_type *type,
                            const sheaf_list *items, sheaf_value **out) {
    if (model->kind == SHEAF_STRUCT)
        return sheaf_value_struct_with(items->count,
                                       type ? type->fields.names : model->fields.names,
                                       (sheaf_value *const *)items->items, out);
    if (model->kind == SHEAF_FEDERATED)
        return sheaf_place(type ? type->federated.member : sheaf_member_type(model),
                           model->federated.placement, items, out);
    return sheaf_sequence_list(type ? type->element : model->sequence.element, items, 0,
                               items->count, out);
}

sheaf_status sheaf_map_items(const sheaf_value *container, const sheaf_type *type,
                             sheaf_item_map map, void *state, sheaf_value **out) {
    sheaf_items items = sheaf_items_of(container);
    sheaf_list *mapped = sheaf_list_create(items.count);
    if (!mapped)
        return sheaf_no_memory();
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < items.count && !status; i++) {
        sheaf_value *item = NULL;
        status = map(state, i, items.values[i], &item);
        mapped->items[i] = item;
    }
    if (!status)
        status = contain(container, type, mapped, out);
    sheaf_release(mapped);
    return status;
}

sheaf_status sheaf_struct_of(const sheaf_list *fields, sheaf_value **out) {
    if (!fields)
        return sheaf_no_memory();
    return sheaf_value_struct_with(fields->count, NULL, (sheaf_value *const *)fields->items, out);
}

sheaf_status sheaf_place(const sheaf_type *member, sheaf_placement placement,
                         const sheaf_list *members, sheaf_value **out) {
    sheaf_value *list;
    SHEAF_TRY(sheaf_sequence_list(member, members, 0, members->count, &list));
    sheaf_status status = sheaf_federated_of(placement, list, out);
    sheaf_release(list);
    return status;
}

sheaf_status sheaf_place_copies(const sheaf_type *member, sheaf_placement placement,
                                const sheaf_value *value, size_t count, sheaf_value **out) {
    sheaf_list *members = sheaf_list_create(count);
    if (!members)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        members->items[i] = sheaf_retain(value);
    sheaf_status status = sheaf_place(member, placement, members, out);
    sheaf_release(members);
    return status;
}
