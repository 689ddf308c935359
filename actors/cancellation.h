/* A signal fires once, with an error that ends every future it guards. Any thread may use it. */
#ifndef SHEAF_ACTORS_CANCELLATION_H
#define SHEAF_ACTORS_CANCELLATION_H

#include "actors/future.h"

typedef struct sheaf_signal sheaf_signal;

SHEAF_MUST_USE sheaf_status sheaf_signal_create(sheaf_signal **out);

/* Takes `error`. Only the first counts. */
void sheaf_signal_fire(sheaf_signal *signal, sheaf_status error);

/* Settles as `future` does, or with the signal's error if that comes first. The signal keeps
 * nothing of it afterwards. A future that has settled already is returned as it is. */
sheaf_future *sheaf_signal_guard(sheaf_signal *signal, sheaf_future *future);

#endif
