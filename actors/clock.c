/* A deadline is a signal that a timer fires. Only the clock's lane touches libuv's handles, and it
 * takes its turns in order: a timer is started before it is dismissed, and before the sweep. */
#include "actors/clock.h"

#include <inttypes.h>

#include "actors/cancellation.h"

struct sheaf_clock {
    pthread_mutex_t lock;
    sheaf_lane *lane;
    bool stopped;
    sheaf_message sweep;
};

/* One reference is the open handle's, and one the listener's. */
typedef struct timer {
    uv_timer_t handle;
    sheaf_message start;
    sheaf_listener listener;
    sheaf_lane *lane;
    sheaf_cancellation *expiry;
    uint64_t milliseconds;
} timer;

static void destroy_timer(void *object) {
    timer *self = object;
    sheaf_release(self->lane);
    sheaf_release(self->expiry);
}

static void on_closed(uv_handle_t *handle) {
    sheaf_release(handle);
}

static void close_timer(timer *self) {
    if (!uv_is_closing((uv_handle_t *)&self->handle))
        uv_close((uv_handle_t *)&self->handle, on_closed);
}

static void expire(uv_timer_t *handle) {
    timer *self = (timer *)handle;
    sheaf_cancellation_fire(self->expiry,
                            SHEAF_FAIL_SAFE(SHEAF_DEADLINE_EXCEEDED,
                                            "the deadline has passed after %" PRIu64 " ms",
                                            self->milliseconds));
}

static void start_timer(sheaf_message *message) {
    timer *self = SHEAF_CONTAINER(message, timer, start);
    uv_loop_t *loop = sheaf_lane_loop(self->lane);
    uv_update_time(loop);
    uv_timer_init(loop, &self->handle);
    /* The loop rounds the present down, so one more keeps the timer from being early. */
    uv_timer_start(&self->handle, expire, self->milliseconds + (self->milliseconds < UINT64_MAX),
                   0);
}

static void dismiss(sheaf_message *message) {
    timer *self = SHEAF_CONTAINER(message, timer, listener);
    close_timer(self);
    sheaf_release(self);
}

static void on_settled(sheaf_message *message) {
    timer *self = SHEAF_CONTAINER(message, timer, listener);
    message->deliver = dismiss;
    if (!sheaf_lane_offer(self->lane, message))
        sheaf_release(self); /* the sweep closes it */
}

static void cancel_timer(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (handle->type != UV_TIMER)
        return;
    sheaf_cancellation_fire(((timer *)handle)->expiry, sheaf_shut_down());
    close_timer((timer *)handle);
}

static void sweep(sheaf_message *message) {
    sheaf_clock *clock = SHEAF_CONTAINER(message, sheaf_clock, sweep);
    uv_walk(sheaf_lane_loop(clock->lane), cancel_timer, NULL);
}

static void destroy_clock(void *object) {
    sheaf_release(((sheaf_clock *)object)->lane);
}

sheaf_status sheaf_clock_create(sheaf_clock **out) {
    sheaf_clock *clock = sheaf_object_create(sizeof *clock, destroy_clock);
    if (!clock)
        return sheaf_no_memory();
    pthread_mutex_init(&clock->lock, NULL);
    clock->sweep.deliver = sweep;
    *out = clock;
    return SHEAF_OK;
}

/* With the lock held. */
static sheaf_status schedule(sheaf_clock *clock, timer *self) {
    if (clock->stopped)
        return sheaf_shut_down();
    if (!clock->lane)
        SHEAF_TRY(sheaf_loop_lane_create(&clock->lane));
    self->lane = sheaf_retain(clock->lane);
    sheaf_retain(self);
    sheaf_lane_offer(clock->lane, &self->start);
    return SHEAF_OK;
}

static sheaf_status wind(sheaf_clock *clock, timer *self, uint64_t milliseconds) {
    self->start.deliver = start_timer;
    self->listener.message.deliver = on_settled;
    self->milliseconds = milliseconds;
    SHEAF_TRY(sheaf_cancellation_create(&self->expiry));
    pthread_mutex_lock(&clock->lock);
    sheaf_status status = schedule(clock, self);
    pthread_mutex_unlock(&clock->lock);
    return status;
}

sheaf_future *sheaf_clock_deadline(sheaf_clock *clock, sheaf_future *future,
                                   uint64_t milliseconds) {
    if (sheaf_future_is_settled(future))
        return future;
    timer *self = sheaf_object_create(sizeof *self, destroy_timer);
    sheaf_status status = self ? wind(clock, self, milliseconds) : sheaf_no_memory();
    if (status) {
        sheaf_release(self);
        return sheaf_future_of(status, future);
    }
    /* A guard keeps itself alive until it has settled. */
    sheaf_future *guarded = sheaf_cancellation_guard(self->expiry, future);
    sheaf_future_listen(guarded, &self->listener);
    return guarded;
}

void sheaf_clock_stop(sheaf_clock *clock) {
    pthread_mutex_lock(&clock->lock);
    clock->stopped = true;
    pthread_mutex_unlock(&clock->lock);
    if (!clock->lane)
        return;
    sheaf_lane_offer(clock->lane, &clock->sweep);
    sheaf_lane_close(clock->lane);
    sheaf_lane_join(clock->lane);
}
