/* A future settles exactly once, with an object or with an error.
 *
 * A function that returns a future returns a new reference, and never NULL: whatever goes wrong,
 * running out of memory included, is in the future. A function that is given a future takes it, so
 * that calls nest; retain it first to use it again. Dropping a future does not stop its work. */
#ifndef SHEAF_FUTURE_H
#define SHEAF_FUTURE_H

#include "sheaf/base.h"

typedef struct sheaf_future sheaf_future;
typedef struct sheaf_actor sheaf_actor;
typedef struct sheaf_runtime sheaf_runtime;

/* Blocks until `future` settles, which one of Sheaf's lanes is refused with SHEAF_INVALID. `out` is
 * NULL, or points to a pointer of the type that the future's maker names. See sheaf/inbox.h for not
 * blocking. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_future_wait(sheaf_future *future, void *out);

/* A future that has settled already. Takes both, and drops `result`, an object or NULL, if there is
 * an error. */
SHEAF_API sheaf_future *sheaf_future_of(sheaf_status status, void *result);

/* The means to settle a future later, from any thread. The first outcome counts, and releasing a
 * promise that has had none cancels its future. */
typedef struct sheaf_promise sheaf_promise;

SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_promise_create(sheaf_promise **out);
SHEAF_API sheaf_future *sheaf_promise_future(const sheaf_promise *promise);

/* Takes `status` and `result`, as sheaf_future_of does. The caller keeps its promise. */
SHEAF_API void sheaf_promise_settle(sheaf_promise *promise, sheaf_status status, void *result);

/* Runs `next` on the result of `source`, which it borrows, and settles as the future that it
 * returns does. An error skips it. It runs as a message to `actor`, or without one on whichever
 * thread settles `source`, which suits only a moment's work. `state` is retained until then. */
typedef sheaf_future *(*sheaf_continuation)(void *state, void *result);
SHEAF_API sheaf_future *sheaf_future_then(sheaf_future *source, sheaf_actor *actor,
                                          sheaf_continuation next, const void *state);

/* The same for an error, which `handler` borrows; a result skips it. */
typedef sheaf_future *(*sheaf_error_handler)(void *state, sheaf_status error);
SHEAF_API sheaf_future *sheaf_future_catch(sheaf_future *source, sheaf_error_handler handler,
                                           const void *state);

/* A future sheaf_list of the results, in order. It waits for all, and fails as the first in the
 * array did, so timing never chooses the error. */
SHEAF_API sheaf_future *sheaf_future_gather(size_t count, sheaf_future *const *futures);

/* Settles as the first of `futures` to settle does. There must be at least one. */
SHEAF_API sheaf_future *sheaf_future_race(size_t count, sheaf_future *const *futures);

/* Settles as `future` does, or with SHEAF_DEADLINE_EXCEEDED if that takes longer than
 * `milliseconds`, or with SHEAF_CANCELLED if the runtime ends first. To stop a call's work as well,
 * give its context a timeout instead. */
SHEAF_API sheaf_future *sheaf_future_deadline(sheaf_runtime *runtime, sheaf_future *future,
                                              uint64_t milliseconds);

/* Settles with NULL after `milliseconds`, or with SHEAF_CANCELLED if the runtime ends first. */
SHEAF_API sheaf_future *sheaf_future_delay(sheaf_runtime *runtime, uint64_t milliseconds);

#endif
