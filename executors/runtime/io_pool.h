/* The runtime's threads for work that blocks, and how tenants share them. */
#ifndef SHEAF_EXECUTORS_RUNTIME_IO_POOL_H
#define SHEAF_EXECUTORS_RUNTIME_IO_POOL_H

#include "actors/future.h"
#include "sheaf/context.h"

SHEAF_MUST_USE sheaf_status sheaf_io_pool_start(sheaf_runtime *runtime);

/* sheaf_actor_run for an actor on the runtime's `io` lane, once it is the turn of the tenant of
 * `context`. `state` must keep that context alive. */
sheaf_future *sheaf_io_pool_run(const sheaf_runtime *runtime, const sheaf_context *context,
                                sheaf_actor *actor, sheaf_continuation next, const void *state);

#endif
