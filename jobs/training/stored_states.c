#include "jobs/training/stored_states.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executors/data/backend.h"
#include "learning/building.h"
#include "values/containers.h"
#include "values/reference.h"

/* An object, which a fetch may still be using when the name is withdrawn. */
typedef struct backend {
    sheaf_backend_definition definition;
    sheaf_type *type;
    const char *field;
    sheaf_list *records; /* only those that have left memory, and so no longer change */
} backend;

struct sheaf_stored_states {
    sheaf_runtime *runtime;
    char name[32];
};

static void destroy_backend(void *object) {
    backend *self = object;
    sheaf_release(self->type);
    sheaf_release(self->records);
}

static void withdraw(void *object) {
    sheaf_stored_states *self = object;
    sheaf_release(sheaf_runtime_publish_backend(self->runtime, self->name, NULL));
    sheaf_release(self->runtime);
}

static sheaf_future *fetch_state(void *user_data, const sheaf_fetch *fetch) {
    const backend *self = user_data;
    const char *step = strchr(fetch->path, '/');
    const sheaf_state_record *record =
        step ? sheaf_list_item(self->records, strtoull(step + 1, NULL, 10)) : NULL;
    SHEAF_SCOPED sheaf_value *state = NULL;
    SHEAF_TRY_ASYNC(record ? sheaf_state_record_read(record, self->type, &state)
                           : sheaf_fail(SHEAF_INVALID, "there is no such state"));
    return sheaf_future_of(SHEAF_OK, sheaf_retain(sheaf_value_field(state, self->field)));
}

static sheaf_status list_members(const sheaf_client_states *states, const sheaf_rows *ids,
                                 const sheaf_stored_states *stored, backend *source,
                                 sheaf_value **out) {
    const sheaf_type *type = sheaf_field_type(states->type, source->field);
    SHEAF_SCOPED sheaf_list *members = sheaf_list_create(ids->count);
    if (!members)
        return sheaf_no_memory();
    for (size_t i = 0; i < ids->count; i++) {
        const sheaf_state_record *record = sheaf_client_states_record(states, ids->numbers[i]);
        sheaf_value *member;
        if (record && !record->value) {
            char uri[sizeof stored->name + 32];
            snprintf(uri, sizeof uri, "memory:%s/%zu", stored->name, i);
            source->records->items[i] = sheaf_retain(record);
            SHEAF_TRY(sheaf_data_own(uri, type, &member));
        } else {
            SHEAF_TRY(sheaf_client_states_get(states, ids->numbers[i], source->field, &member));
        }
        members->items[i] = member;
    }
    return sheaf_place_at_clients(type, members, out);
}

sheaf_status sheaf_client_states_refer(const sheaf_client_states *states, const sheaf_rows *ids,
                                       const char *field, sheaf_runtime *runtime,
                                       sheaf_stored_states **stored, sheaf_value **out) {
    if (!states->may_block)
        return sheaf_client_states_cohort(states, ids, field, out);
    SHEAF_SCOPED backend *source = sheaf_object_create(sizeof *source, destroy_backend);
    if (!source)
        return sheaf_no_memory();
    *source = (backend){{.user_data = source, .fetch = fetch_state},
                        sheaf_retain(states->type),
                        field,
                        sheaf_list_create(ids->count)};
    sheaf_stored_states *self =
        source->records ? sheaf_object_create(sizeof *self, withdraw) : NULL;
    if (!self)
        return sheaf_no_memory();
    *stored = self;
    self->runtime = sheaf_retain(runtime);
    /* No name is used twice, since a stack may cache what it has fetched. */
    uint64_t unique;
    int failure = uv_random(NULL, NULL, &unique, sizeof unique, 0, NULL);
    if (failure)
        return sheaf_fail(SHEAF_FAILED, "no random name for the clients' states: %s",
                          uv_strerror(failure));
    snprintf(self->name, sizeof self->name, "states-%016" PRIx64, unique);
    SHEAF_SCOPED sheaf_value *members = NULL;
    SHEAF_TRY(list_members(states, ids, self, source, &members));
    SHEAF_TRY(sheaf_runtime_publish_backend(runtime, self->name, &source->definition));
    *out = SHEAF_TAKE(members);
    return SHEAF_OK;
}
