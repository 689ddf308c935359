/* Actors: state that only messages reach, one message at a time, on one of the runtime's lanes.
 * Any thread may use one. */
#ifndef SHEAF_ACTOR_H
#define SHEAF_ACTOR_H

#include "sheaf/future.h"

/* Borrows `message`, an object or NULL, and must not block. It may set `*reply` to a new reference
 * to an object or a future. An error fails the actor: it answers this request, every one after it,
 * and those whose future reply has not settled. To fail one request alone, reply with a failed
 * future. */
typedef sheaf_status (*sheaf_receive)(void *state, void *message, void **reply);

typedef struct sheaf_actor_options {
    size_t size;     /* sizeof(sheaf_actor_options) */
    size_t lane;     /* taken modulo the runtime's threads */
    size_t capacity; /* messages that may wait; by default 65,536 */
    bool blocks;     /* it runs on the I/O threads in place of a lane, and may block */
} sheaf_actor_options;

/* `state` is retained until the actor stops, fails or is freed. `options` may be NULL. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_actor_spawn(sheaf_runtime *runtime,
                                                        sheaf_receive receive, const void *state,
                                                        const sheaf_actor_options *options,
                                                        sheaf_actor **out);

/* One sender's messages arrive in order. A full mailbox gives SHEAF_BUSY at once, and an actor that
 * has stopped or failed gives the reason. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_actor_send(sheaf_actor *actor, const void *message);

/* The same, with the future reply. */
SHEAF_API sheaf_future *sheaf_actor_ask(sheaf_actor *actor, const void *message);

/* Lets the message in hand finish, and answers the rest with SHEAF_CANCELLED. */
SHEAF_API void sheaf_actor_stop(sheaf_actor *actor);

#endif
