/* Deadlines. A clock's timers run on a lane of their own, so that no kernel makes them late. Its
 * thread starts with the first one. Any thread may use it. */
#ifndef SHEAF_ACTORS_CLOCK_H
#define SHEAF_ACTORS_CLOCK_H

#include "actors/future.h"

typedef struct sheaf_clock sheaf_clock;

/* Stop it before releasing it. */
SHEAF_MUST_USE sheaf_status sheaf_clock_create(sheaf_clock **out);

/* Settles as `future` does, or with SHEAF_DEADLINE_EXCEEDED if that takes longer than
 * `milliseconds`. The timer lasts no longer than the wait. */
sheaf_future *sheaf_clock_deadline(sheaf_clock *clock, sheaf_future *future, uint64_t milliseconds);

/* Cancels what waits, now and later, and joins the clock's thread. Call it once. */
void sheaf_clock_stop(sheaf_clock *clock);

#endif
