/* The `retry` executor makes a request again after an error that may pass. */
#include <math.h>

#include "executors/policies/policies.h"

typedef struct retry_options {
    sheaf_runtime *runtime;
    int64_t attempts;
    double delay, max_delay;
} retry_options;

/* An object: one request. Its attempts never overlap. */
typedef struct series {
    retry_options options;
    sheaf_request *request;
    int made;
} series;

static void destroy_series(void *object) {
    sheaf_release(((series *)object)->request);
}

/* If the request's own deadline has not passed, one that has is a `timeout` further down. */
static bool may_pass(const sheaf_request *request, sheaf_status error) {
    sheaf_code code = sheaf_status_code(error);
    sheaf_status ended = sheaf_context_check(sheaf_request_context(request));
    bool goes_on = !ended;
    sheaf_release(ended);
    return goes_on &&
           (code == SHEAF_UNAVAILABLE || code == SHEAF_BUSY || code == SHEAF_DEADLINE_EXCEEDED);
}

/* Up to half is taken off by the clock's last digits, so calls that failed together spread out. */
static uint64_t next_delay(const series *self) {
    double seconds = fmin(ldexp(self->options.delay, self->made - 1), self->options.max_delay);
    double jitter = fmod(sheaf_policy_seconds() * 1e6, 1) / 2;
    return (uint64_t)ceil(seconds * (1 - jitter) * 1e3);
}

static sheaf_future *attempt(void *state, void *unused);

static sheaf_future *recover(void *state, sheaf_status error) {
    series *self = state;
    if (!may_pass(self->request, error) || !sheaf_request_may_repeat(self->request))
        return sheaf_future_of(sheaf_retain(error), NULL);
    if (self->made == self->options.attempts)
        return sheaf_future_of(
            sheaf_annotate(sheaf_retain(error), "attempt %d of %d", self->made, self->made), NULL);
    sheaf_future *pause = sheaf_future_delay(self->options.runtime, next_delay(self));
    return sheaf_future_then(sheaf_request_guard(self->request, pause), NULL, attempt, self);
}

static sheaf_future *attempt(void *state, void *unused) {
    (void)unused;
    series *self = state;
    self->made++;
    return sheaf_future_catch(sheaf_request_attempt(self->request, 0), recover, self);
}

static sheaf_future *forward(void *state, const sheaf_request *request) {
    series *self = sheaf_object_create(sizeof *self, destroy_series);
    if (!self)
        return sheaf_future_of(sheaf_policy_no_memory(), NULL);
    *self = (series){*(const retry_options *)state, .request = sheaf_retain(request)};
    sheaf_future *answer = attempt(self, NULL);
    sheaf_release(self);
    return answer;
}

static sheaf_status configure(void *runtime, const sheaf_entry *entry, void **state) {
    retry_options *options = *state = sheaf_object_create(sizeof *options, NULL);
    if (!options)
        return sheaf_policy_no_memory();
    *options = (retry_options){runtime, .attempts = 3, .delay = 0.1};
    SHEAF_TRY(sheaf_entry_integer(entry, "attempts", 1, 100, &options->attempts));
    SHEAF_TRY(sheaf_entry_real(entry, "delay_seconds", 0, SHEAF_MOST_SECONDS, &options->delay));
    options->max_delay = fmax(10, options->delay);
    return sheaf_entry_real(entry, "max_delay_seconds", 0, SHEAF_MOST_SECONDS, &options->max_delay);
}

const sheaf_executor_definition sheaf_retry_executor = {
    .size = sizeof(sheaf_executor_definition),
    .name = "retry",
    .keys =
        (const char *const[]){"executor", "attempts", "delay_seconds", "max_delay_seconds", NULL},
    .configure = configure,
    .embed = forward,
    .call = forward,
    .compute = forward,
};
