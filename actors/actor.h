/* An actor is a mailbox on a lane. Its messages are delivered in the order they were sent, one at a
 * time, so what only they touch needs no lock. */
#ifndef SHEAF_ACTORS_ACTOR_H
#define SHEAF_ACTORS_ACTOR_H

#include "actors/lane.h"
#include "sheaf/future.h"

SHEAF_MUST_USE sheaf_status sheaf_actor_create(sheaf_lane *lane, sheaf_actor **out);

/* Any thread. Every message is delivered: once the lane has closed, by whoever sends it. */
void sheaf_actor_post(sheaf_actor *actor, sheaf_message *message);

/* SHEAF_OK while the actor takes work. After that, a message must answer with this error. */
SHEAF_MUST_USE sheaf_status sheaf_actor_refusal(const sheaf_actor *actor);

#endif
