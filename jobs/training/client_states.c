#include "jobs/training/client_states.h"

#include <inttypes.h>

#include "learning/building.h"
#include "serialization/json/document.h"
#include "values/shorthand.h"

struct sheaf_client_states {
    sheaf_type *type, *entry_type;
    sheaf_value *newcomer;
    sheaf_list *states; /* NULL for a newcomer; empty if the type has no leaves */
};

static void destroy_client_states(void *object) {
    sheaf_client_states *client_states = object;
    sheaf_release(client_states->type);
    sheaf_release(client_states->entry_type);
    sheaf_release(client_states->newcomer);
    sheaf_release(client_states->states);
}

sheaf_status sheaf_client_states_create(const sheaf_type *type, const sheaf_value *newcomer,
                                        size_t clients, sheaf_client_states **out) {
    sheaf_client_states *client_states =
        sheaf_object_create(sizeof *client_states, destroy_client_states);
    if (!client_states)
        return sheaf_no_memory();
    client_states->type = sheaf_retain(type);
    client_states->newcomer = sheaf_retain(newcomer);
    client_states->states = sheaf_list_create(type->leaf_count ? clients : 0);
    sheaf_type *id = NULL;
    sheaf_status status =
        client_states->states ? sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id) : sheaf_no_memory();
    if (!status)
        status = sheaf_type_struct(2, SHEAF_WORDS("id", "state"),
                                   (sheaf_type *[]){id, client_states->type},
                                   &client_states->entry_type);
    sheaf_release(id);
    if (status)
        sheaf_release(client_states);
    else
        *out = client_states;
    return status;
}

sheaf_value *sheaf_client_states_get(const sheaf_client_states *client_states, size_t id) {
    sheaf_value *own = id < client_states->states->count ? client_states->states->items[id] : NULL;
    return own ? own : client_states->newcomer;
}

void sheaf_client_states_put(sheaf_client_states *client_states, size_t id,
                             const sheaf_value *state) {
    if (id >= client_states->states->count)
        return;
    sheaf_value *old = client_states->states->items[id];
    client_states->states->items[id] = sheaf_retain(state);
    sheaf_release(old);
}

sheaf_status sheaf_client_states_cohort(const sheaf_client_states *client_states,
                                        const sheaf_rows *ids, const char *field,
                                        sheaf_value **out) {
    sheaf_list *states = sheaf_list_create(ids->count);
    if (!states)
        return sheaf_no_memory();
    for (size_t i = 0; i < ids->count; i++) {
        sheaf_value *state = sheaf_client_states_get(client_states, ids->numbers[i]);
        states->items[i] = sheaf_retain(field ? sheaf_value_field(state, field) : state);
    }
    sheaf_status status = sheaf_place_at_clients(
        field ? sheaf_field_type(client_states->type, field) : client_states->type, states, out);
    sheaf_release(states);
    return status;
}

static sheaf_status make_entry(const sheaf_client_states *client_states, size_t index,
                               sheaf_value **out) {
    int64_t id = (int64_t)index;
    sheaf_value *fields[] = {NULL, client_states->states->items[index]};
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &id, &fields[0]));
    sheaf_status status =
        sheaf_value_struct_with(2, client_states->entry_type->fields.names, fields, out);
    sheaf_release(fields[0]);
    return status;
}

sheaf_status sheaf_client_states_list(const sheaf_client_states *client_states, sheaf_value **out) {
    size_t count = 0;
    for (size_t id = 0; id < client_states->states->count; id++)
        count += client_states->states->items[id] != NULL;
    sheaf_list *entries = sheaf_list_create(count);
    sheaf_status status = entries ? SHEAF_OK : sheaf_no_memory();
    for (size_t id = 0, used = 0; used < count && !status; id++) {
        sheaf_value *entry = NULL;
        if (client_states->states->items[id])
            status = make_entry(client_states, id, &entry);
        if (entry)
            entries->items[used++] = entry;
    }
    if (!status)
        status = sheaf_sequence_list(client_states->entry_type, entries, 0, count, out);
    sheaf_release(entries);
    return status;
}

static sheaf_status put_entry(sheaf_client_states *client_states, const sheaf_value *entry) {
    SHEAF_TRY(sheaf_value_check(entry, client_states->entry_type));
    int64_t id = *(const int64_t *)sheaf_value_elements(sheaf_value_item(entry, 0));
    if ((uint64_t)id >= client_states->states->count)
        return sheaf_fail(SHEAF_INVALID, "there is no client %" PRId64 " that keeps a state", id);
    sheaf_client_states_put(client_states, (size_t)id, sheaf_value_item(entry, 1));
    return SHEAF_OK;
}

sheaf_status sheaf_client_states_from_list(const sheaf_client_states *model,
                                           const sheaf_value *list, sheaf_client_states **out) {
    if (!sheaf_sequence_is_list(list))
        return sheaf_fail(SHEAF_INVALID, "expected a sequence of clients' states");
    sheaf_client_states *client_states = NULL;
    SHEAF_TRY(sheaf_client_states_create(model->type, model->newcomer, model->states->count,
                                         &client_states));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < sheaf_value_count(list) && !status; i++)
        status = put_entry(client_states, sheaf_value_item(list, i));
    if (status)
        sheaf_release(client_states);
    else
        *out = client_states;
    return status;
}
