/* A lane for libuv handles. It runs no kernels, so none can delay its events. A runtime has one for
 * timers and one for sockets. The thread starts with the first handle. */
#ifndef SHEAF_ACTORS_EVENT_LANE_H
#define SHEAF_ACTORS_EVENT_LANE_H

#include "actors/future.h"
#include "actors/ring.h"

typedef struct sheaf_event_lane sheaf_event_lane;

/* Stop it before releasing it. */
SHEAF_MUST_USE sheaf_status sheaf_event_lane_create(sheaf_event_lane **out);

/* Closes every handle, refuses new ones, and joins the thread. Call it once. */
void sheaf_event_lane_stop(sheaf_event_lane *owner);

/* An owner of libuv handles on the lane's loop. It is the first member of a larger zeroed object,
 * whose destructor releases `actor`. */
typedef struct sheaf_loop_handle sheaf_loop_handle;
struct sheaf_loop_handle {
    /* Each runs once, on the lane: the first opens the handles, and the second closes them. */
    void (*on_open)(sheaf_loop_handle *handle);
    void (*on_close)(sheaf_loop_handle *handle);

    sheaf_actor *actor; /* on the lane, for continuations, which may run after `on_close` */
    bool is_closed;

    sheaf_event_lane *owner;
    sheaf_message opening, closing;
    sheaf_ring link;
};

/* Any thread. Retains `handle` until it has closed. */
SHEAF_MUST_USE sheaf_status sheaf_event_lane_add(sheaf_event_lane *owner,
                                                 sheaf_loop_handle *handle);

/* Any thread, at most once. Does nothing to a handle that was never added. */
void sheaf_loop_handle_close(sheaf_loop_handle *handle);

static inline uv_loop_t *sheaf_loop_handle_loop(const sheaf_loop_handle *handle) {
    return sheaf_lane_loop(handle->actor->lane);
}

/* Whether a listener may touch the libuv handles. Once the lane has closed, its actors' messages
 * are delivered on their senders' threads. */
static inline bool sheaf_loop_handle_is_usable(const sheaf_loop_handle *handle) {
    return sheaf_running_lane == handle->actor->lane && !handle->is_closed;
}

/* Closes a handle whose `data` is a reference to the object that it is part of. */
void sheaf_uv_close(void *handle);

/* Settles as `future` does, or with SHEAF_DEADLINE_EXCEEDED if that takes longer than
 * `milliseconds`. The timer lasts no longer than the wait. */
sheaf_future *sheaf_event_lane_deadline(sheaf_event_lane *clock, sheaf_future *future,
                                        uint64_t milliseconds);

#endif
