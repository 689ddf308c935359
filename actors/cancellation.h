/* A cancellation fires once, with an error that fails every future it guards. Any thread. */
#ifndef SHEAF_ACTORS_CANCELLATION_H
#define SHEAF_ACTORS_CANCELLATION_H

#include "actors/future.h"

typedef struct sheaf_cancellation sheaf_cancellation;

SHEAF_MUST_USE sheaf_status sheaf_cancellation_create(sheaf_cancellation **out);

/* Takes `error`. Only the first counts. */
void sheaf_cancellation_fire(sheaf_cancellation *cancellation, sheaf_status error);

/* Settles as `future` does, or with the cancellation's error if that comes first. The cancellation
 * keeps nothing of it afterwards. A settled future is returned as it is. */
sheaf_future *sheaf_cancellation_guard(sheaf_cancellation *cancellation, sheaf_future *future);

#endif
