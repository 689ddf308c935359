/* Limits the calls in progress, and counts how they end. */
#include "executors/runtime/runtime.h"

#include "serialization/open_beneath_root.h"

struct sheaf_permit {
    sheaf_runtime *runtime;
};

static void destroy_permit(void *object) {
    sheaf_permit *permit = object;
    permit->runtime->calls.in_progress--;
    sheaf_release(permit->runtime);
}

static bool take_permit(sheaf_runtime *runtime) {
    uint64_t taken = atomic_load(&runtime->calls.in_progress);
    while (taken < runtime->options.max_calls)
        if (atomic_compare_exchange_weak(&runtime->calls.in_progress, &taken, taken + 1))
            return true;
    return false;
}

sheaf_status sheaf_admit(sheaf_runtime *runtime, sheaf_permit **out) {
    if (!take_permit(runtime)) {
        runtime->calls.refused++;
        sheaf_log(runtime, SHEAF_LOG_WARNING, "refused a call: the runtime is full");
        return SHEAF_FAIL_SAFE(
            SHEAF_BUSY,
            "the runtime is full, with %zu calls in progress; try again later, or "
            "raise `max_calls`",
            runtime->options.max_calls);
    }
    sheaf_permit *permit = sheaf_object_create(sizeof *permit, destroy_permit);
    if (!permit) {
        runtime->calls.in_progress--;
        return sheaf_no_memory();
    }
    permit->runtime = sheaf_retain(runtime);
    *out = permit;
    return SHEAF_OK;
}

typedef struct follower {
    sheaf_future future;
    sheaf_listener listener; /* holds a reference to the whole while it waits */
    sheaf_future *call;
    sheaf_permit *permit;
} follower;

static void end_call(sheaf_message *message) {
    follower *self = SHEAF_CONTAINER(message, follower, listener);
    sheaf_runtime *runtime = self->permit->runtime;
    void *result = NULL;
    sheaf_status status = sheaf_future_outcome(self->call, &result);
    runtime->calls.finished++;
    if (status) {
        runtime->calls.failed++;
        /* A coordinator asks each of its workers for a job's files before it sends the rows. */
        bool is_routine = status->code == SHEAF_CANCELLED || sheaf_is_for_lack_of_root(status);
        sheaf_log(runtime, is_routine ? SHEAF_LOG_INFO : SHEAF_LOG_ERROR, "a call failed: %s",
                  status->message);
    }
    sheaf_release(self->call);
    sheaf_release(self->permit);
    sheaf_future_settle(&self->future, status, result);
    sheaf_release(self);
}

sheaf_future *sheaf_permit_follow(sheaf_permit *permit, sheaf_future *call) {
    follower *self = (follower *)sheaf_future_create(sizeof *self);
    if (!self) {
        sheaf_release(permit);
        return sheaf_future_of(sheaf_no_memory(), call);
    }
    self->listener.message.deliver = end_call;
    self->call = call;
    self->permit = permit;
    sheaf_retain(self);
    sheaf_future_listen(call, &self->listener);
    return &self->future;
}
