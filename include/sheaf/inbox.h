/* An inbox brings the outcomes of futures to the host's event loop, and does nothing else there. */
#ifndef SHEAF_INBOX_H
#define SHEAF_INBOX_H

#include "sheaf/future.h"

typedef struct sheaf_inbox sheaf_inbox;
struct uv_loop_s;

/* For a libuv loop, on whose thread this is called. The inbox keeps the loop alive until it is
 * closed. Close it before a uv_walk that closes every handle, since one of them is its own. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_inbox_attach(struct uv_loop_s *loop, sheaf_inbox **out);

/* For any other loop: whenever the descriptor is readable, call sheaf_inbox_drain. A drain makes a
 * bounded number of callbacks, and signals the descriptor again if more are due. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_inbox_create(sheaf_inbox **out);
SHEAF_API int sheaf_inbox_descriptor(const sheaf_inbox *inbox);
SHEAF_API void sheaf_inbox_drain(sheaf_inbox *inbox);

/* Borrows `status` and `result`. */
typedef void (*sheaf_completion)(void *user_data, sheaf_status status, void *result);

/* Any thread. Takes `future`. If it succeeds, `completion` is called exactly once, on the loop's
 * thread, and never from inside this call. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_inbox_watch(sheaf_inbox *inbox, sheaf_future *future,
                                                        sheaf_completion completion,
                                                        void *user_data);

/* On the loop's thread, in a completion too. Completes all that is still watched, with
 * SHEAF_CANCELLED if it has not settled, refuses more, and takes the caller's reference. It closes
 * the descriptor, so stop polling that first. A thread that may still watch needs a reference of
 * its own. */
SHEAF_API void sheaf_inbox_close(sheaf_inbox *inbox);

#endif
