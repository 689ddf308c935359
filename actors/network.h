/* A lane for sockets, which runs no kernels. Its thread starts with its first loop handle. */
#ifndef SHEAF_ACTORS_NETWORK_H
#define SHEAF_ACTORS_NETWORK_H

#include "actors/future.h"
#include "actors/ring.h"

typedef struct sheaf_network_lane sheaf_network_lane;

/* Stop it before releasing it. */
SHEAF_MUST_USE sheaf_status sheaf_network_lane_create(sheaf_network_lane **out);

/* Has every loop handle depart, refuses new ones, and joins the thread. Call it once. */
void sheaf_network_lane_stop(sheaf_network_lane *network);

/* Whatever has handles on the network's loop. It stands first in a larger zeroed object, whose
 * destructor releases `actor`. */
typedef struct sheaf_loop_handle sheaf_loop_handle;
struct sheaf_loop_handle {
    /* Each runs once, on the lane: the first opens the handles, and the second closes them. */
    void (*arrive)(sheaf_loop_handle *loop_handle);
    void (*depart)(sheaf_loop_handle *loop_handle);

    sheaf_actor *actor; /* on the lane, for continuations, which may come after the departure */
    bool has_departed;

    sheaf_network_lane *network;
    sheaf_message arrival, departure;
    sheaf_ring link;
};

/* Any thread. Retains `loop_handle` until it has departed. */
SHEAF_MUST_USE sheaf_status sheaf_network_lane_admit(sheaf_network_lane *network,
                                                     sheaf_loop_handle *loop_handle);

/* Any thread, at most once. Does nothing to a loop handle that was not admitted. */
void sheaf_loop_handle_dismiss(sheaf_loop_handle *loop_handle);

static inline uv_loop_t *sheaf_loop_handle_loop(const sheaf_loop_handle *loop_handle) {
    return sheaf_lane_loop(loop_handle->actor->lane);
}

/* Whether a listener may touch the loop handle's handles. Once the lane has closed, its actors'
 * messages are delivered on their senders' threads. */
static inline bool sheaf_loop_handle_is_in(const sheaf_loop_handle *loop_handle) {
    return sheaf_running_lane == loop_handle->actor->lane && !loop_handle->has_departed;
}

/* Closes a handle whose `data` is a reference to the object that it is part of. */
void sheaf_close_handle(void *handle);

#endif
