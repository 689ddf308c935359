/* What each client keeps from round to round, under its id. */
#ifndef SHEAF_JOBS_TRAINING_CLIENT_STATES_H
#define SHEAF_JOBS_TRAINING_CLIENT_STATES_H

#include "values/sequence.h"

/* An object that belongs to one thread. Clients who have not taken part share one value. */
typedef struct sheaf_client_states sheaf_client_states;

/* `newcomer` is the state that each of `clients` starts with, and fits `type`. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_create(const sheaf_type *type,
                                                       const sheaf_value *newcomer, size_t clients,
                                                       sheaf_client_states **out);

/* Borrowed. An id past the last is a newcomer's. */
sheaf_value *sheaf_client_states_get(const sheaf_client_states *client_states, size_t id);

/* `state` must fit the client states's type. */
void sheaf_client_states_put(sheaf_client_states *client_states, size_t id,
                             const sheaf_value *state);

/* These clients' states, placed at CLIENTS; with a `field`, that part of each. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_cohort(const sheaf_client_states *client_states,
                                                       const sheaf_rows *ids, const char *field,
                                                       sheaf_value **out);

/* The sequence <id=int64, state> of those who have taken part, in order of their ids. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_list(const sheaf_client_states *client_states,
                                                     sheaf_value **out);

/* A client states like `model` that holds such a list, which is checked, and nothing else. */
SHEAF_MUST_USE sheaf_status sheaf_client_states_from_list(const sheaf_client_states *model,
                                                          const sheaf_value *list,
                                                          sheaf_client_states **out);

#endif
