/* A signal fires once, with an error that ends every future it guards. Any thread may use it. */
#ifndef SHEAF_ACTORS_CANCELLATION_H
#define SHEAF_ACTORS_CANCELLATION_H

#include "actors/future.h"

typedef struct sheaf_cancellation sheaf_cancellation;

SHEAF_MUST_USE sheaf_status sheaf_cancellation_create(sheaf_cancellation **out);

/* Takes `error`. Only the first counts. */
void sheaf_cancellation_fire(sheaf_cancellation *cancellation, sheaf_status error);

/* Settles as `future` does, or with the signal's error if that comes first. The signal keeps
 * nothing of it afterwards. A future that has settled already is returned as it is. */
sheaf_future *sheaf_cancellation_guard(sheaf_cancellation *cancellation, sheaf_future *future);

#endif
