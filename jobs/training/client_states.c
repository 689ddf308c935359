#include "jobs/training/client_states.h"

#include <inttypes.h>

#include "learning/building.h"
#include "serialization/json/document.h"
#include "values/containers.h"

struct sheaf_client_states {
    sheaf_type *type, *entry_type;
    sheaf_value *initial;
    sheaf_list
        *states; /* NULL for a client that has the initial one; empty if the type has no leaves */
};

static void destroy_client_states(void *object) {
    sheaf_client_states *self = object;
    sheaf_release(self->type);
    sheaf_release(self->entry_type);
    sheaf_release(self->initial);
    sheaf_release(self->states);
}

sheaf_status sheaf_client_states_create(const sheaf_type *type, const sheaf_value *initial,
                                        size_t clients, sheaf_client_states **out) {
    SHEAF_SCOPED sheaf_client_states *self =
        sheaf_object_create(sizeof *self, destroy_client_states);
    SHEAF_SCOPED sheaf_type *id = NULL;
    if (!self || !(self->states = sheaf_list_create(type->leaf_count ? clients : 0)))
        return sheaf_no_memory();
    self->type = sheaf_retain(type);
    self->initial = sheaf_retain(initial);
    SHEAF_TRY(sheaf_type_tensor(SHEAF_INT64, 0, NULL, &id));
    SHEAF_TRY(sheaf_type_struct(2, SHEAF_WORDS("id", "state"), (sheaf_type *[]){id, self->type},
                                &self->entry_type));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

sheaf_value *sheaf_client_states_get(const sheaf_client_states *self, size_t id) {
    sheaf_value *own = id < self->states->count ? self->states->items[id] : NULL;
    return own ? own : self->initial;
}

void sheaf_client_states_put(sheaf_client_states *self, size_t id, const sheaf_value *state) {
    if (id >= self->states->count)
        return;
    sheaf_value *old = self->states->items[id];
    self->states->items[id] = sheaf_retain(state);
    sheaf_release(old);
}

sheaf_status sheaf_client_states_cohort(const sheaf_client_states *self, const sheaf_rows *ids,
                                        const char *field, sheaf_value **out) {
    SHEAF_SCOPED sheaf_list *states = sheaf_list_create(ids->count);
    if (!states)
        return sheaf_no_memory();
    for (size_t i = 0; i < ids->count; i++) {
        sheaf_value *state = sheaf_client_states_get(self, ids->numbers[i]);
        states->items[i] = sheaf_retain(field ? sheaf_value_field(state, field) : state);
    }
    return sheaf_place_at_clients(field ? sheaf_field_type(self->type, field) : self->type, states,
                                  out);
}

static sheaf_status make_entry(const sheaf_client_states *self, size_t index, sheaf_value **out) {
    int64_t id = (int64_t)index;
    sheaf_value *fields[] = {NULL, self->states->items[index]};
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &id, &fields[0]));
    sheaf_status status = sheaf_value_struct_with(2, self->entry_type->fields.names, fields, out);
    sheaf_release(fields[0]);
    return status;
}

sheaf_status sheaf_client_states_list(const sheaf_client_states *self, sheaf_value **out) {
    size_t count = 0;
    for (size_t id = 0; id < self->states->count; id++)
        count += self->states->items[id] != NULL;
    SHEAF_SCOPED sheaf_list *entries = sheaf_list_create(count);
    if (!entries)
        return sheaf_no_memory();
    for (size_t id = 0, used = 0; used < count; id++) {
        sheaf_value *entry;
        if (!self->states->items[id])
            continue;
        SHEAF_TRY(make_entry(self, id, &entry));
        entries->items[used++] = entry;
    }
    return sheaf_sequence_list(self->entry_type, entries, 0, count, out);
}

static sheaf_status put_entry(sheaf_client_states *self, const sheaf_value *entry) {
    SHEAF_TRY(sheaf_value_check(entry, self->entry_type));
    int64_t id = *(const int64_t *)sheaf_value_elements(sheaf_value_item(entry, 0));
    if ((uint64_t)id >= self->states->count)
        return sheaf_fail(SHEAF_INVALID, "there is no client %" PRId64 " that keeps a state", id);
    sheaf_client_states_put(self, (size_t)id, sheaf_value_item(entry, 1));
    return SHEAF_OK;
}

sheaf_status sheaf_client_states_from_list(const sheaf_client_states *model,
                                           const sheaf_value *list, sheaf_client_states **out) {
    if (!sheaf_sequence_is_list(list))
        return sheaf_fail(SHEAF_INVALID, "expected a sequence of clients' states");
    SHEAF_SCOPED sheaf_client_states *self = NULL;
    SHEAF_TRY(sheaf_client_states_create(model->type, model->initial, model->states->count, &self));
    for (size_t i = 0; i < sheaf_value_count(list); i++)
        SHEAF_TRY(put_entry(self, sheaf_value_item(list, i)));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}
