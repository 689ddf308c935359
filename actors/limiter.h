/* A limiter bounds the work in progress, and shares that bound among tenants. Any thread. */
#ifndef SHEAF_ACTORS_LIMITER_H
#define SHEAF_ACTORS_LIMITER_H

#include "actors/future.h"

typedef struct sheaf_limiter sheaf_limiter;

typedef struct sheaf_limiter_options {
    size_t total;      /* places; at least 1 */
    size_t each;       /* the most that one tenant has; at least 1 */
    size_t reserved;   /* the last free places, which go only to tenants that have none */
    bool until_return; /* work has its place until it returns, and not until its future settles */
} sheaf_limiter_options;

SHEAF_MUST_USE sheaf_status sheaf_limiter_create(sheaf_limiter_options options,
                                                 sheaf_limiter **out);

/* One whose places may all go to one tenant. */
static inline sheaf_status sheaf_limiter_of_places(size_t count, sheaf_limiter **out) {
    return sheaf_limiter_create((sheaf_limiter_options){.total = count, .each = count}, out);
}

/* sheaf_actor_run, once there is a place. `key` is any address that stands for a tenant, whose work
 * starts in order. A free place goes to the tenant that has the fewest; equals take turns. Without
 * an actor, `next` runs on whichever thread frees the place. */
sheaf_future *sheaf_limiter_run(sheaf_limiter *limiter, const void *key, sheaf_actor *actor,
                                sheaf_continuation next, const void *state);

/* If the work with this `key` and `state` still waits for a place, it never runs, and its future
 * gives NULL. */
void sheaf_limiter_withdraw(sheaf_limiter *limiter, const void *key, const void *state);

#endif
