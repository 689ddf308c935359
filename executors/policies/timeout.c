/* The `timeout` executor ends each request that takes longer than `seconds`, and stops its work. */
#include <math.h>

#include "executors/policies/policies.h"

/* An object: one request under the limit. */
typedef struct timed {
    sheaf_context *context;
    double seconds, started;
} timed;

static void destroy_timed(void *object) {
    sheaf_release(((timed *)object)->context);
}

/* Says whose deadline it was, unless it was the caller's own or one further down. Timers count
 * whole milliseconds, so they may be up to one early. */
static sheaf_future *explain(void *state, sheaf_status error) {
    const timed *self = state;
    sheaf_status callers = sheaf_context_check(self->context), status = sheaf_retain(error);
    if (!callers && sheaf_status_code(error) == SHEAF_DEADLINE_EXCEEDED &&
        sheaf_policy_seconds() - self->started >= self->seconds - 1e-3)
        status = sheaf_annotate(status, "the `timeout` executor allows %g s", self->seconds);
    sheaf_release(callers);
    return sheaf_future_of(status, NULL);
}

static sheaf_future *forward(void *state, const sheaf_request *request) {
    timed *self = sheaf_object_create(sizeof *self, destroy_timed);
    if (!self)
        return sheaf_future_of(sheaf_policy_no_memory(), NULL);
    *self = (timed){sheaf_retain(sheaf_request_context(request)), *(const double *)state,
                    sheaf_policy_seconds()};
    sheaf_future *answer = sheaf_request_attempt(request, (uint64_t)ceil(self->seconds * 1e3));
    answer = sheaf_future_catch(answer, explain, self);
    sheaf_release(self);
    return answer;
}

static sheaf_status configure(void *runtime, const sheaf_entry *entry, void **state) {
    (void)runtime;
    double *seconds = *state = sheaf_object_create(sizeof *seconds, NULL);
    if (!seconds)
        return sheaf_policy_no_memory();
    SHEAF_TRY(sheaf_entry_real(entry, "seconds", 1e-3, SHEAF_MOST_SECONDS, seconds));
    return *seconds > 0 ? SHEAF_OK : sheaf_entry_fail(entry, NULL, "`timeout` needs \"seconds\"");
}

const sheaf_executor_definition sheaf_timeout_executor = {
    .size = sizeof(sheaf_executor_definition),
    .name = "timeout",
    .keys = (const char *const[]){"executor", "seconds", NULL},
    .configure = configure,
    .embed = forward,
    .call = forward,
    .compute = forward,
};
