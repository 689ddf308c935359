/* The actors of sheaf/actor.h, which hand each message to a function of the host's. */
#ifndef SHEAF_ACTORS_RECEIVER_H
#define SHEAF_ACTORS_RECEIVER_H

#include "actors/cancellation.h"
#include "sheaf/actor.h"

typedef struct sheaf_receiver_options {
    sheaf_receive receive;
    void *state; /* an object, or NULL */
    size_t capacity;
    sheaf_cancellation *shutdown; /* ends the replies that are still to come */

    /* Told of the error that fails the actor, which it borrows. `supervisor` is an object. */
    void (*report)(void *supervisor, sheaf_status error);
    void *supervisor;
} sheaf_receiver_options;

SHEAF_MUST_USE sheaf_status sheaf_receiver_create(sheaf_lane *lane,
                                                  const sheaf_receiver_options *options,
                                                  sheaf_actor **out);

#endif
