/* What each client keeps from round to round, under its id. */
#ifndef SHEAF_JOBS_TRAINING_CLIENT_STATES_H
#define SHEAF_JOBS_TRAINING_CLIENT_STATES_H

#include "values/sequence.h"

/* An object that belongs to one thread. Clients who have not taken part share one value. */
typedef struct sheaf_roster sheaf_roster;

/* `newcomer` is the state that each of `clients` starts with, and fits `type`. */
SHEAF_MUST_USE sheaf_status sheaf_roster_create(const sheaf_type *type, const sheaf_value *newcomer,
                                                size_t clients, sheaf_roster **out);

/* Borrowed. An id past the last is a newcomer's. */
sheaf_value *sheaf_roster_get(const sheaf_roster *roster, size_t id);

/* `state` must fit the roster's type. */
void sheaf_roster_put(sheaf_roster *roster, size_t id, const sheaf_value *state);

/* These clients' states, placed at CLIENTS; with a `field`, that part of each. */
SHEAF_MUST_USE sheaf_status sheaf_roster_cohort(const sheaf_roster *roster, const sheaf_rows *ids,
                                                const char *field, sheaf_value **out);

/* The sequence <id=int64, state> of those who have taken part, in order of their ids. */
SHEAF_MUST_USE sheaf_status sheaf_roster_list(const sheaf_roster *roster, sheaf_value **out);

/* A roster like `model` that holds such a list, which is checked, and nothing else. */
SHEAF_MUST_USE sheaf_status sheaf_roster_from_list(const sheaf_roster *model,
                                                   const sheaf_value *list, sheaf_roster **out);

#endif
