/* The actors and deadlines that a host puts on a runtime. */
#include "actors/receiver.h"
#include "base/options.h"
#include "executors/runtime/runtime.h"

enum {
    DEFAULT_CAPACITY = 1 << 16
};

static void log_failure(void *runtime, sheaf_status error) {
    sheaf_log(runtime, SHEAF_LOG_ERROR, "an actor failed: %s", sheaf_status_message(error));
}

sheaf_status sheaf_actor_spawn(sheaf_runtime *runtime, sheaf_receive receive, const void *state,
                               const sheaf_actor_options *options, sheaf_actor **out) {
    sheaf_actor_options chosen;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &chosen));
    if (!receive)
        return sheaf_fail(SHEAF_INVALID, "an actor needs a function to receive its messages");
    sheaf_receiver_options receiver = {
        .receive = receive,
        .state = (void *)state,
        .capacity = chosen.capacity ? chosen.capacity : DEFAULT_CAPACITY,
        .shutdown = runtime->shutdown,
        .report = log_failure,
        .supervisor = runtime,
    };
    return sheaf_receiver_create(runtime->lanes->items[chosen.lane % runtime->lanes->count],
                                 &receiver, out);
}

sheaf_future *sheaf_future_deadline(sheaf_runtime *runtime, sheaf_future *future,
                                    uint64_t milliseconds) {
    return sheaf_clock_deadline(runtime->clock, future, milliseconds);
}
