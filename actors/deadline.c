/* Deadlines: a timer on an event lane fires a cancellation that guards the future. */
#include <inttypes.h>

#include "actors/cancellation.h"
#include "actors/event_lane.h"

typedef struct timer {
    sheaf_loop_handle loop_handle;
    uv_timer_t handle;
    sheaf_listener listener; /* holds a reference to the timer until the guarded future settles */
    sheaf_cancellation *expiry;
    uint64_t milliseconds;
} timer;

static void destroy_timer(void *object) {
    timer *self = object;
    sheaf_release(self->loop_handle.actor);
    sheaf_release(self->expiry);
}

static void expire(uv_timer_t *handle) {
    timer *self = handle->data;
    sheaf_cancellation_fire(self->expiry,
                            SHEAF_FAIL_SAFE(SHEAF_DEADLINE_EXCEEDED,
                                            "the deadline has passed after %" PRIu64 " ms",
                                            self->milliseconds));
}

static void start_timer(sheaf_loop_handle *loop_handle) {
    timer *self = (timer *)loop_handle;
    uv_loop_t *loop = sheaf_loop_handle_loop(loop_handle);
    uv_update_time(loop);
    uv_timer_init(loop, &self->handle);
    self->handle.data = sheaf_retain(self);
    /* The loop rounds the current time down, so add 1 ms to keep the timer from firing early. */
    uv_timer_start(&self->handle, expire, self->milliseconds + (self->milliseconds < UINT64_MAX),
                   0);
}

/* If the future is still pending, the lane is stopping. */
static void stop_timer(sheaf_loop_handle *loop_handle) {
    timer *self = (timer *)loop_handle;
    sheaf_cancellation_fire(self->expiry, sheaf_shut_down());
    sheaf_uv_close(&self->handle);
}

static void on_settled(sheaf_message *message) {
    timer *self = SHEAF_CONTAINER(message, timer, listener);
    sheaf_loop_handle_close(&self->loop_handle);
    sheaf_release(self);
}

sheaf_future *sheaf_event_lane_deadline(sheaf_event_lane *clock, sheaf_future *future,
                                        uint64_t milliseconds) {
    if (sheaf_future_is_settled(future))
        return future;
    SHEAF_SCOPED sheaf_future *source = future;
    SHEAF_SCOPED timer *self = sheaf_object_create(sizeof *self, destroy_timer);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (timer){.loop_handle = {.on_open = start_timer, .on_close = stop_timer},
                    .listener.message.deliver = on_settled,
                    .milliseconds = milliseconds};
    SHEAF_TRY_ASYNC(sheaf_cancellation_create(&self->expiry));
    SHEAF_TRY_ASYNC(sheaf_event_lane_add(clock, &self->loop_handle));
    /* A guard keeps itself alive until it has settled. */
    sheaf_future *guarded = sheaf_cancellation_guard(self->expiry, SHEAF_TAKE(source));
    sheaf_future_listen(guarded, &SHEAF_TAKE(self)->listener);
    return guarded;
}
