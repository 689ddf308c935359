#include "jobs/training/client_states.h"

#include "learning/building.h"
#include "values/containers.h"

static void destroy_client_states(void *object) {
    sheaf_client_states *self = object;
    sheaf_release(self->type);
    sheaf_release(self->initial);
    sheaf_release(self->records);
}

sheaf_status sheaf_client_states_create(const sheaf_type *type, const sheaf_value *initial,
                                        size_t clients, sheaf_client_states **out) {
    SHEAF_SCOPED sheaf_client_states *self =
        sheaf_object_create(sizeof *self, destroy_client_states);
    if (!self || !(self->records = sheaf_list_create(type->leaf_count ? clients : 0)))
        return sheaf_no_memory();
    self->type = sheaf_retain(type);
    self->initial = sheaf_retain(initial);
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

static uint64_t bytes_in_memory(const sheaf_state_record *record) {
    return record && record->value ? record->bytes : 0;
}

/* A copy may have evicted some of the records, so they are counted anew. */
static void count_memory(sheaf_client_states *self) {
    self->in_memory = 0;
    for (size_t id = 0; id < self->records->count; id++) {
        const sheaf_state_record *record = self->records->items[id];
        self->in_memory += bytes_in_memory(record);
        self->may_block |= record && !record->value;
    }
}

sheaf_status sheaf_client_states_copy(const sheaf_client_states *self, sheaf_client_states **out) {
    SHEAF_TRY(sheaf_client_states_create(self->type, self->initial, self->records->count, out));
    for (size_t id = 0; id < self->records->count; id++)
        (*out)->records->items[id] = sheaf_retain(self->records->items[id]);
    count_memory(*out);
    return SHEAF_OK;
}

sheaf_status sheaf_client_states_from_value(const sheaf_client_states *model,
                                            const sheaf_value *value, sheaf_record_file *file,
                                            sheaf_client_states **out) {
    SHEAF_SCOPED sheaf_client_states *self = NULL;
    SHEAF_TRY(
        sheaf_client_states_create(model->type, model->initial, model->records->count, &self));
    SHEAF_TRY(sheaf_records_from_value(value, self->type, file, self->records));
    count_memory(self);
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

void sheaf_client_states_set(sheaf_client_states *self, size_t id,
                             const sheaf_state_record *record) {
    if (id >= self->records->count)
        return;
    sheaf_state_record *old = self->records->items[id];
    self->in_memory += bytes_in_memory(record) - bytes_in_memory(old);
    self->records->items[id] = sheaf_retain(record);
    sheaf_release(old);
}

sheaf_status sheaf_client_states_get(const sheaf_client_states *self, size_t id, const char *field,
                                     sheaf_value **out) {
    const sheaf_state_record *record = sheaf_client_states_record(self, id);
    SHEAF_SCOPED sheaf_value *own = NULL;
    if (record)
        SHEAF_TRY(sheaf_state_record_read(record, self->type, &own));
    const sheaf_value *state = own ? own : self->initial;
    *out = sheaf_retain(field ? sheaf_value_field(state, field) : state);
    return SHEAF_OK;
}

/* A client that was dropped gives its state back, which need not be written again. */
sheaf_status sheaf_client_states_put(sheaf_client_states *self, size_t id,
                                     const sheaf_value *state) {
    const sheaf_state_record *old = sheaf_client_states_record(self, id);
    if (old && old->value && sheaf_value_equal(old->value, state))
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_state_record *record = NULL;
    SHEAF_TRY(sheaf_state_record_create(state, &record));
    sheaf_client_states_set(self, id, record);
    return SHEAF_OK;
}

sheaf_status sheaf_client_states_cohort(const sheaf_client_states *self, const sheaf_rows *ids,
                                        const char *field, sheaf_value **out) {
    SHEAF_SCOPED sheaf_list *states = sheaf_list_create(ids->count);
    if (!states)
        return sheaf_no_memory();
    for (size_t i = 0; i < ids->count; i++) {
        sheaf_value *state;
        SHEAF_TRY(sheaf_client_states_get(self, ids->numbers[i], field, &state));
        states->items[i] = state;
    }
    return sheaf_place_at_clients(field ? sheaf_field_type(self->type, field) : self->type, states,
                                  out);
}

void sheaf_client_states_evict(sheaf_client_states *self, uint64_t most) {
    count_memory(self);
    for (size_t id = self->records->count; id-- && self->in_memory > most;) {
        sheaf_state_record *record = self->records->items[id];
        if (!record || !record->file)
            continue;
        self->in_memory -= bytes_in_memory(record);
        self->may_block = true;
        sheaf_release(SHEAF_TAKE(record->value));
    }
}
