/* What each client keeps from round to round, under its id. */
#ifndef SHEAF_JOBS_TRAINING_CLIENT_STATES_H
#define SHEAF_JOBS_TRAINING_CLIENT_STATES_H

#include "values/sequence.h"

/* An object that belongs to one thread. Clients who have not taken part share one value. */
typedef struct sheaf_client_states sheaf_client_states;

/* `initial` is the state that each of `clients` starts with, and fits `type`. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_create(const sheaf_type *type,
                                                       const sheaf_value *initial, size_t clients,
                                                       sheaf_client_states **out);

/* Borrowed. An id past the last has the initial state. */
sheaf_value *sheaf_client_states_get(const sheaf_client_states *self, size_t id);

/* `state` must fit their type. */
void sheaf_client_states_put(sheaf_client_states *self, size_t id, const sheaf_value *state);

/* These clients' states, placed at CLIENTS; with a `field`, that part of each. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_cohort(const sheaf_client_states *self,
                                                       const sheaf_rows *ids, const char *field,
                                                       sheaf_value **out);

/* The sequence <id=int64, state> of those who have taken part, in order of their ids. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_list(const sheaf_client_states *self,
                                                     sheaf_value **out);

/* States of the type and count of `model`, which hold only such a list. It is checked. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_from_list(const sheaf_client_states *model,
                                                          const sheaf_value *list,
                                                          sheaf_client_states **out);

#endif
