/* Counts the work of kernels for the thread's pacer. */
#include "kernels/pace.h"

#include <string.h>

#include "base/least.h"

#define RUN_BYTES ((size_t)256 << 10)

/* NULL between calls into Sheaf. */
static _Thread_local sheaf_pacer *entered;

sheaf_pacer *sheaf_pacer_enter(sheaf_pacer *pacer) {
    sheaf_pacer *before = entered;
    entered = pacer;
    return before;
}

void sheaf_spend(size_t work) {
    sheaf_pacer *pacer = entered;
    if (!pacer || (pacer->work += work) < SHEAF_PACE_WORK)
        return;
    pacer->work = 0;
    pacer->check(pacer);
}

void sheaf_paced_copy(void *to, const void *from, size_t size) {
    for (size_t at = 0, run; (run = least(size - at, RUN_BYTES)); at += run) {
        memcpy((char *)to + at, (const char *)from + at, run);
        sheaf_pace(0, run);
    }
}

void sheaf_paced_clear(void *bytes, size_t size) {
    for (size_t at = 0, run; (run = least(size - at, RUN_BYTES)); at += run) {
        memset((char *)bytes + at, 0, run);
        sheaf_pace(0, run);
    }
}
