/* The inside of a future. As in the public API, a function that is given one takes it, unless it is
 * const. */
#ifndef SHEAF_ACTORS_FUTURE_H
#define SHEAF_ACTORS_FUTURE_H

#include "actors/actor.h"
#include "sheaf/future.h"

struct sheaf_future {
    _Atomic(struct sheaf_listener *) listeners; /* newest first, until it settles */
    sheaf_status error;                         /* these two may be read once it has */
    void *result;
};

static inline sheaf_future *sheaf_future_failed(sheaf_status status) {
    return sheaf_future_of(status, NULL);
}

static inline sheaf_future *sheaf_future_ready(const void *result) {
    return sheaf_future_of(SHEAF_OK, sheaf_retain(result));
}

/* Passes on what a function of the host's returned, with an error in place of NULL. */
static inline sheaf_future *sheaf_future_from_host(sheaf_future *future, const char *who) {
    return future ? future
                  : sheaf_future_failed(
                        sheaf_fail(SHEAF_FAILED, "%s returned NULL, not a future", who));
}

/* Returns a failed future from the calling function if `call` fails. */
#define SHEAF_TRY_ASYNC(call)                                                                      \
    do {                                                                                           \
        sheaf_status sheaf_tried = (call);                                                         \
        if (sheaf_tried)                                                                           \
            return sheaf_future_failed(sheaf_tried);                                               \
    } while (0)

/* Runs `next` on `actor`, with a NULL result. */
sheaf_future *sheaf_actor_run(sheaf_actor *actor, sheaf_continuation next, const void *state);

/* Takes a list of futures and other objects, and gives it back with each future replaced by its
 * result. It waits for all, and fails as the first in the list did, so timing never chooses the
 * error. A NULL list stands for one that there was no memory for. */
sheaf_future *sheaf_future_gather_list(sheaf_list *items);

/* Releases `futures` when there is no memory to wait for them, and gives a future that says so. */
sheaf_future *sheaf_futures_abandon(size_t count, sheaf_future *const *futures);

bool sheaf_is_future(const void *object);
bool sheaf_future_is_settled(const sheaf_future *future);

/* A settled future's error, or its result in `out`, as a new reference. */
SHEAF_MUST_USE sheaf_status sheaf_future_outcome(const sheaf_future *future, void *out);

/* The low-level interface, for code that must not allocate or fail while it waits. */

/* A pending future at the start of a zeroed object of `size` bytes, or NULL without memory. The
 * rest must hold no references once it has settled. */
sheaf_future *sheaf_future_create(size_t size);

/* Its creator calls this exactly once. Takes `status` and `result`. */
void sheaf_future_settle(sheaf_future *future, sheaf_status status, void *result);
void sheaf_future_settle_as(sheaf_future *future, const sheaf_future *settled);

/* When a future settles, `message` is delivered to `actor`, or inline if that is NULL. */
typedef struct sheaf_listener {
    sheaf_message message;
    sheaf_actor *actor;
} sheaf_listener;

/* The caller keeps `future`, the listener and its actor alive until the message is delivered. */
void sheaf_future_listen(sheaf_future *future, sheaf_listener *listener);

/* A future that waits on another. Its listener holds a reference to it meanwhile. */
typedef struct sheaf_relay {
    sheaf_future future;
    sheaf_listener listener;
    sheaf_future *source;
} sheaf_relay;

/* Settles the relay as `source` does. Takes that, and the listener's reference. */
void sheaf_relay_follow(sheaf_relay *relay, sheaf_future *source);

#endif
