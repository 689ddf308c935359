/* A lane for sockets, which runs no kernels. Its thread starts with its first resident. */
#ifndef SHEAF_ACTORS_NETWORK_H
#define SHEAF_ACTORS_NETWORK_H

#include "actors/future.h"
#include "actors/ring.h"

typedef struct sheaf_network_lane sheaf_network_lane;

/* Stop it before releasing it. */
SHEAF_MUST_USE sheaf_status sheaf_network_lane_create(sheaf_network_lane **out);

/* Has every resident depart, refuses new ones, and joins the thread. Call it once. */
void sheaf_network_lane_stop(sheaf_network_lane *network);

/* Whatever has handles on the network's loop. It stands first in a larger zeroed object, whose
 * destructor releases `actor`. */
typedef struct sheaf_resident sheaf_resident;
struct sheaf_resident {
    /* Each runs once, on the lane: the first opens the handles, and the second closes them. */
    void (*arrive)(sheaf_resident *resident);
    void (*depart)(sheaf_resident *resident);

    sheaf_actor *actor; /* on the lane, for continuations, which may come after the departure */
    bool has_departed;

    sheaf_network_lane *network;
    sheaf_message arrival, departure;
    sheaf_ring link;
};

/* Any thread. Retains `resident` until it has departed. */
SHEAF_MUST_USE sheaf_status sheaf_network_lane_admit(sheaf_network_lane *network,
                                                     sheaf_resident *resident);

/* Any thread, at most once. Does nothing to a resident that was not admitted. */
void sheaf_resident_dismiss(sheaf_resident *resident);

static inline uv_loop_t *sheaf_resident_loop(const sheaf_resident *resident) {
    return sheaf_lane_loop(resident->actor->lane);
}

/* Whether a listener may touch the resident's handles. Once the lane has closed, its actors'
 * messages are delivered on their senders' threads. */
static inline bool sheaf_resident_is_in(const sheaf_resident *resident) {
    return sheaf_running_lane == resident->actor->lane && !resident->has_departed;
}

/* Closes a handle whose `data` is a reference to the object that it is part of. */
void sheaf_close_handle(void *handle);

#endif
