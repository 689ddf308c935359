/* A fetch group is the fetches that count against one `concurrency`: those of a value, or of all
 * the blocks of a pass. It travels in a context, so the executors between see ordinary requests. */
#ifndef SHEAF_EXECUTORS_DATA_FETCH_GROUP_H
#define SHEAF_EXECUTORS_DATA_FETCH_GROUP_H

#include "actors/cancellation.h"
#include "actors/limiter.h"
#include "executors/executor.h"

/* About the most that a cursor holds before its reader comes, unless one element is larger. */
#define SHEAF_CURSOR_AHEAD_BYTES ((size_t)512 << 10)

/* An object. Any thread. */
typedef struct sheaf_fetch_group {
    sheaf_limiter *limiter;
    sheaf_cancellation *cancellation;
    atomic_bool is_abandoned;

    /* Only a pass opens its streams' cursors ahead of their readers, since it can make room for
     * work that lacks memory. Each of those cursors has one of these places. */
    sheaf_limiter *cursors;
    atomic_bool may_open_ahead, has_opened_ahead;
} sheaf_fetch_group;

/* The `concurrency` of the data executor that gets the references which `stack` is given. 0 if
 * there is none, or if they go to other stacks. */
size_t sheaf_fetch_concurrency(const sheaf_executor *stack);

SHEAF_MUST_USE sheaf_status sheaf_fetch_group_create(size_t concurrency, sheaf_fetch_group **out);

/* Ends the fetches that are in flight, and starts no more. */
void sheaf_fetch_group_abandon(sheaf_fetch_group *group);

/* A copy of `context` whose fetches belong to `group`, which may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_context_in_group(const sheaf_context *context,
                                                   const sheaf_fetch_group *group,
                                                   sheaf_context **out);

/* sheaf_context_check and sheaf_context_guard, which also notice an abandoned group. */
SHEAF_MUST_USE sheaf_status sheaf_fetch_check(const sheaf_context *context);
sheaf_future *sheaf_fetch_guard(const sheaf_context *context, sheaf_runtime *runtime,
                                sheaf_future *future);

#endif
