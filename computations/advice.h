/* Errors that go on to say what to do. */
#ifndef SHEAF_COMPUTATIONS_ADVICE_H
#define SHEAF_COMPUTATIONS_ADVICE_H

#include "base/status.h"

/* Takes `status`, and if it refuses an input returns it with "; ADVICE" after its message.
 * `advice` may be NULL. */
SHEAF_MUST_USE static inline sheaf_status sheaf_advise(sheaf_status status, const char *advice) {
    if (!status || status->code != SHEAF_INVALID || !advice)
        return status;
    sheaf_status advised = sheaf_fail(SHEAF_INVALID, "%s; %s", status->message, advice);
    sheaf_release(status);
    return advised;
}

#endif
