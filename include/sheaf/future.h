/* A future settles exactly once, with an object or with an error. */
#ifndef SHEAF_FUTURE_H
#define SHEAF_FUTURE_H

#include "sheaf/base.h"

/* A function that returns a future returns a new reference, and never NULL: whatever goes wrong,
 * running out of memory included, is in the future. */
typedef struct sheaf_future sheaf_future;

/* Blocks until `future` settles, so never call it on one of Sheaf's own threads. `out` points to
 * a pointer of the type that the future's maker names. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_future_wait(sheaf_future *future, void *out);

#endif
