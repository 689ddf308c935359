/* What each client keeps from round to round, under its id. */
#ifndef SHEAF_JOBS_TRAINING_CLIENT_STATES_H
#define SHEAF_JOBS_TRAINING_CLIENT_STATES_H

#include "jobs/training/records.h"
#include "values/sequence.h"

/* An object that belongs to one thread. */
typedef struct sheaf_client_states {
    sheaf_type *type;
    sheaf_value *initial; /* of those who have not taken part */
    sheaf_list *records;  /* NULL for such a client; empty if the type has no leaves */
    uint64_t in_memory;   /* the bytes of the records that are */
    bool may_block;       /* some are not, so reading them does */
} sheaf_client_states;

/* `initial` is the state that each of `clients` starts with, and fits `type`. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_create(const sheaf_type *type,
                                                       const sheaf_value *initial, size_t clients,
                                                       sheaf_client_states **out);

/* The two share their records, and later changes to one leave the other alone. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_copy(const sheaf_client_states *self,
                                                     sheaf_client_states **out);

/* States of the type and count of `model`, from what sheaf_records_to_value gave. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_from_value(const sheaf_client_states *model,
                                                           const sheaf_value *value,
                                                           sheaf_record_file *file,
                                                           sheaf_client_states **out);

/* Borrowed; NULL for a client that has the initial state, as any id past the last does. */
static inline sheaf_state_record *sheaf_client_states_record(const sheaf_client_states *self,
                                                             size_t id) {
    return sheaf_list_item(self->records, id);
}

/* `record` may be NULL. */
void sheaf_client_states_set(sheaf_client_states *self, size_t id,
                             const sheaf_state_record *record);

/* With a `field`, that part of the state. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_get(const sheaf_client_states *self, size_t id,
                                                    const char *field, sheaf_value **out);

/* `state` must fit their type. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_put(sheaf_client_states *self, size_t id,
                                                    const sheaf_value *state);

/* What sheaf_client_states_get gives for these clients, placed at CLIENTS. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_cohort(const sheaf_client_states *self,
                                                       const sheaf_rows *ids, const char *field,
                                                       sheaf_value **out);

/* Takes states that have been written out of memory, until at most `most` bytes are left or no
 * more can go. No checkpoint may be in progress. */
void sheaf_client_states_evict(sheaf_client_states *self, uint64_t most);

#endif
