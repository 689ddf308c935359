#include "jobs/training/client_states.h"

#include <inttypes.h>

#include "learning/building.h"
#include "serialization/json/document.h"
#include "values/shorthand.h"

struct sheaf_roster {
    sheaf_type *type, *entry_type;
    sheaf_value *newcomer;
    sheaf_list *states; /* NULL for a newcomer; empty if the type has no leaves */
};

static void destroy_roster(void *object) {
    sheaf_roster *roster = object;
    sheaf_release(roster->type);
    sheaf_release(roster->entry_type);
    sheaf_release(roster->newcomer);
    sheaf_release(roster->states);
}

sheaf_status sheaf_roster_create(const sheaf_type *type, const sheaf_value *newcomer,
                                 size_t clients, sheaf_roster **out) {
    sheaf_roster *roster = sheaf_object_create(sizeof *roster, destroy_roster);
    if (!roster)
        return sheaf_no_memory();
    roster->type = sheaf_retain(type);
    roster->newcomer = sheaf_retain(newcomer);
    roster->states = sheaf_list_create(type->leaf_count ? clients : 0);
    sheaf_type *id = NULL;
    sheaf_status status =
        roster->states ? sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id) : sheaf_no_memory();
    if (!status)
        status = sheaf_type_struct(2, SHEAF_WORDS("id", "state"),
                                   (sheaf_type *[]){id, roster->type}, &roster->entry_type);
    sheaf_release(id);
    if (status)
        sheaf_release(roster);
    else
        *out = roster;
    return status;
}

sheaf_value *sheaf_roster_get(const sheaf_roster *roster, size_t id) {
    sheaf_value *own = id < roster->states->count ? roster->states->items[id] : NULL;
    return own ? own : roster->newcomer;
}

void sheaf_roster_put(sheaf_roster *roster, size_t id, const sheaf_value *state) {
    if (id >= roster->states->count)
        return;
    sheaf_value *old = roster->states->items[id];
    roster->states->items[id] = sheaf_retain(state);
    sheaf_release(old);
}

sheaf_status sheaf_roster_cohort(const sheaf_roster *roster, const sheaf_rows *ids,
                                 const char *field, sheaf_value **out) {
    sheaf_list *states = sheaf_list_create(ids->count);
    if (!states)
        return sheaf_no_memory();
    for (size_t i = 0; i < ids->count; i++) {
        sheaf_value *state = sheaf_roster_get(roster, ids->numbers[i]);
        states->items[i] = sheaf_retain(field ? sheaf_value_field(state, field) : state);
    }
    sheaf_status status = sheaf_place_at_clients(
        field ? sheaf_field_type(roster->type, field) : roster->type, states, out);
    sheaf_release(states);
    return status;
}

static sheaf_status make_entry(const sheaf_roster *roster, size_t index, sheaf_value **out) {
    int64_t id = (int64_t)index;
    sheaf_value *fields[] = {NULL, roster->states->items[index]};
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &id, &fields[0]));
    sheaf_status status = sheaf_value_struct_with(2, roster->entry_type->fields.names, fields, out);
    sheaf_release(fields[0]);
    return status;
}

sheaf_status sheaf_roster_list(const sheaf_roster *roster, sheaf_value **out) {
    size_t count = 0;
    for (size_t id = 0; id < roster->states->count; id++)
        count += roster->states->items[id] != NULL;
    sheaf_list *entries = sheaf_list_create(count);
    sheaf_status status = entries ? SHEAF_OK : sheaf_no_memory();
    for (size_t id = 0, used = 0; used < count && !status; id++) {
        sheaf_value *entry = NULL;
        if (roster->states->items[id])
            status = make_entry(roster, id, &entry);
        if (entry)
            entries->items[used++] = entry;
    }
    if (!status)
        status = sheaf_sequence_list(roster->entry_type, entries, 0, count, out);
    sheaf_release(entries);
    return status;
}

static sheaf_status put_entry(sheaf_roster *roster, const sheaf_value *entry) {
    SHEAF_TRY(sheaf_value_check(entry, roster->entry_type));
    int64_t id = *(const int64_t *)sheaf_value_elements(sheaf_value_item(entry, 0));
    if ((uint64_t)id >= roster->states->count)
        return sheaf_fail(SHEAF_INVALID, "there is no client %" PRId64 " that keeps a state", id);
    sheaf_roster_put(roster, (size_t)id, sheaf_value_item(entry, 1));
    return SHEAF_OK;
}

sheaf_status sheaf_roster_from_list(const sheaf_roster *model, const sheaf_value *list,
                                    sheaf_roster **out) {
    if (!sheaf_sequence_is_list(list))
        return sheaf_fail(SHEAF_INVALID, "expected a sequence of clients' states");
    sheaf_roster *roster = NULL;
    SHEAF_TRY(sheaf_roster_create(model->type, model->newcomer, model->states->count, &roster));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < sheaf_value_count(list) && !status; i++)
        status = put_entry(roster, sheaf_value_item(list, i));
    if (status)
        sheaf_release(roster);
    else
        *out = roster;
    return status;
}
