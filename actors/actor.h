/* An actor is a mailbox on a lane. Its messages are delivered in the order they were sent, one at a
 * time, so what only they touch needs no lock. */
#ifndef SHEAF_ACTORS_ACTOR_H
#define SHEAF_ACTORS_ACTOR_H

#include "actors/lane.h"
#include "sheaf/future.h"

struct sheaf_actor {
    sheaf_message turn; /* holds a reference to the actor while it is queued or running */
    sheaf_lane *lane;
    _Atomic(sheaf_message *) arrivals; /* newest first; or `turn`, if the actor is idle */
    sheaf_queue backlog;               /* older than those; only the turn touches it */
    _Atomic(sheaf_status) ending;      /* why it has stopped or failed; set once */
};

SHEAF_MUST_USE sheaf_status sheaf_actor_create(sheaf_lane *lane, sheaf_actor **out);

/* For an actor at the start of a larger zeroed object, whose destructor clears it. */
void sheaf_actor_init(sheaf_actor *actor, sheaf_lane *lane);
void sheaf_actor_clear(sheaf_actor *actor);

/* Any thread. Every message is delivered; after the lane has closed, on the sender's own thread.
 * Delivering it may drop the sender's reference to the actor before this returns. */
void sheaf_actor_post(sheaf_actor *actor, sheaf_message *message);

/* Whether this thread is delivering one of the actor's messages. Only for SHEAF_ASSERT: other
 * builds do not keep track. */
bool sheaf_is_on_actor(const sheaf_actor *actor);

/* The constant error for work that comes too late. */
sheaf_status sheaf_shut_down(void);

/* SHEAF_OK while the actor takes work. After that, a message must answer with this error. */
SHEAF_MUST_USE static inline sheaf_status sheaf_actor_refusal(const sheaf_actor *actor) {
    sheaf_status ending = atomic_load_explicit(&actor->ending, memory_order_acquire);
    if (ending)
        return sheaf_retain(ending);
    bool closed = atomic_load_explicit(&actor->lane->closed, memory_order_relaxed);
    return closed ? sheaf_shut_down() : SHEAF_OK;
}

#endif
