/* A thread that blocks cannot be taken back, so fairness means leaving some free. A tenant gets at
 * most half of the threads, and the last quarter goes only to tenants that have none. */
#include "executors/runtime/io_pool.h"

#include "actors/limiter.h"
#include "base/limits.h"
#include "executors/runtime/context.h"
#include "executors/runtime/runtime.h"

enum {
    DEFAULT_IO_THREADS = 160 /* so one call at the default `concurrency` leaves its tenant some */
};

sheaf_status sheaf_io_pool_start(sheaf_runtime *runtime) {
    size_t threads = runtime->options.io_threads ? runtime->options.io_threads : DEFAULT_IO_THREADS;
    if (threads > SHEAF_MAX_THREADS)
        return sheaf_fail(SHEAF_INVALID, "%zu I/O threads are more than the limit of %d", threads,
                          SHEAF_MAX_THREADS);
    runtime->options.io_threads = threads;
    sheaf_limiter_options sharing = {.total = threads,
                                     .each = threads > 1 ? threads / 2 : 1,
                                     .reserved = (threads + 3) / 4,
                                     .until_return = true};
    SHEAF_TRY(sheaf_limiter_create(sharing, &runtime->io_places));
    return sheaf_pool_lane_create(threads, &runtime->io);
}

sheaf_future *sheaf_io_pool_run(const sheaf_runtime *runtime, const sheaf_context *context,
                                sheaf_actor *actor, sheaf_continuation next, const void *state) {
    /* A backend that waits for a call of its own holds a thread, so that call is another tenant. */
    const char *tenant = (const char *)sheaf_context_tenant(context) + context->fetch_depth;
    return sheaf_limiter_run(runtime->io_places, tenant, actor, next, state);
}
