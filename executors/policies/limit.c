/* The `limit` executor bounds the calls in progress, and their rate by a token bucket. The others
 * wait in order, in a bounded queue. */
#include <math.h>
#include <pthread.h>
#include <sys/queue.h>

#include "executors/policies/policies.h"

/* An object: one call. It keeps its place in the queue, or among the running, until it is freed,
 * so no way of failing can lose a place. */
typedef struct ticket {
    struct limiter *limiter;
    sheaf_request *request;
    sheaf_promise *turn;
    bool is_waiting, is_running;
    TAILQ_ENTRY(ticket) link;
} ticket;

typedef struct limiter {
    sheaf_runtime *runtime;
    int64_t concurrency, queue, burst;
    double rate; /* 0 for any */

    pthread_mutex_t lock; /* for the rest */
    TAILQ_HEAD(, ticket) line;
    int64_t running, waiting;
    double tokens, refilled;
    bool is_admitting, has_timer;
} limiter;

static bool take_place(limiter *self) {
    double now = sheaf_policy_seconds(), gained = (now - self->refilled) * self->rate;
    self->tokens = self->rate > 0 ? fmin(self->tokens + gained, (double)self->burst) : 1;
    self->refilled = now;
    if (self->running == self->concurrency || self->tokens < 1)
        return false;
    self->running++;
    self->tokens--;
    return true;
}

static void leave_line(limiter *self, ticket *call) {
    TAILQ_REMOVE(&self->line, call, link);
    call->is_waiting = false;
    self->waiting--;
}

static void admit(limiter *self, sheaf_status error);

static sheaf_future *end_timer(void *state, sheaf_status error) {
    limiter *self = state;
    pthread_mutex_lock(&self->lock);
    self->has_timer = false;
    pthread_mutex_unlock(&self->lock);
    admit(self, error);
    return sheaf_future_of(SHEAF_OK, NULL);
}

static sheaf_future *on_timer(void *state, void *unused) {
    (void)unused;
    return end_timer(state, SHEAF_OK);
}

static void start_timer(limiter *self, double seconds) {
    sheaf_future *timer = sheaf_future_delay(self->runtime, (uint64_t)ceil(seconds * 1e3));
    /* Without memory for the continuation, its error still reaches the handler. */
    sheaf_future *done = sheaf_future_then(timer, NULL, on_timer, self);
    sheaf_release(sheaf_future_catch(done, end_timer, self));
}

/* Starts the calls that have room. With the `error` of a timer, nothing would wake the others, so
 * they fail. One thread does this at a time, which keeps the order and bounds the recursion. */
static void admit(limiter *self, sheaf_status error) {
    pthread_mutex_lock(&self->lock);
    bool is_mine = !self->is_admitting;
    self->is_admitting = true;
    while (is_mine && self->waiting && (error || take_place(self))) {
        ticket *first = TAILQ_FIRST(&self->line);
        sheaf_promise *turn = sheaf_retain(first->turn);
        leave_line(self, first);
        first->is_running = !error;
        pthread_mutex_unlock(&self->lock);
        sheaf_promise_settle(turn, sheaf_retain(error), NULL);
        sheaf_release(turn);
        pthread_mutex_lock(&self->lock);
    }
    self->is_admitting = !is_mine;
    bool needs_timer = is_mine && self->waiting && self->tokens < 1 && !self->has_timer;
    double seconds = needs_timer ? (1 - self->tokens) / self->rate : 0;
    self->has_timer |= needs_timer;
    pthread_mutex_unlock(&self->lock);
    if (needs_timer)
        start_timer(self, seconds);
}

static void destroy_ticket(void *object) {
    ticket *call = object;
    limiter *self = call->limiter;
    pthread_mutex_lock(&self->lock);
    if (call->is_waiting)
        leave_line(self, call);
    self->running -= call->is_running;
    pthread_mutex_unlock(&self->lock);
    admit(self, SHEAF_OK);
    sheaf_release(call->turn);
    sheaf_release(self);
    sheaf_release(call->request);
}

static sheaf_future *finish(void *call, void *result) {
    (void)call;
    return sheaf_future_of(SHEAF_OK, sheaf_retain(result));
}

static sheaf_future *run(void *state, void *unused) {
    (void)unused;
    const ticket *call = state;
    return sheaf_future_then(sheaf_request_attempt(call->request, 0), NULL, finish, call);
}

static sheaf_future *run_in_turn(limiter *self, ticket *call) {
    pthread_mutex_lock(&self->lock);
    bool runs = call->is_running = !self->waiting && take_place(self);
    bool waits = call->is_waiting = !runs && self->waiting < self->queue;
    if (waits)
        TAILQ_INSERT_TAIL(&self->line, call, link);
    self->waiting += waits;
    pthread_mutex_unlock(&self->lock);
    if (runs)
        return run(call, NULL);
    if (!waits)
        return sheaf_future_of(sheaf_fail(SHEAF_BUSY, "the `limit` executor is full; try again "
                                                      "later, or raise its `queue`"),
                               NULL);
    admit(self, SHEAF_OK);
    sheaf_future *turn = sheaf_request_guard(call->request, sheaf_promise_future(call->turn));
    return sheaf_future_then(turn, NULL, run, call);
}

static sheaf_future *forward(void *state, const sheaf_request *request) {
    ticket *call = sheaf_object_create(sizeof *call, destroy_ticket);
    if (!call)
        return sheaf_future_of(sheaf_policy_no_memory(), NULL);
    *call = (ticket){sheaf_retain(state), .request = sheaf_retain(request)};
    sheaf_status status = sheaf_promise_create(&call->turn);
    sheaf_future *answer = status ? sheaf_future_of(status, NULL) : run_in_turn(state, call);
    sheaf_release(call);
    return answer;
}

static sheaf_status configure(void *runtime, const sheaf_entry *entry, void **state) {
    limiter *self = *state = sheaf_object_create(sizeof *self, NULL);
    if (!self)
        return sheaf_policy_no_memory();
    *self = (limiter){runtime, .concurrency = INT64_MAX, .queue = 1024, .burst = 1,
                      .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&self->line);
    SHEAF_TRY(sheaf_entry_integer(entry, "concurrency", 1, INT32_MAX, &self->concurrency));
    SHEAF_TRY(sheaf_entry_real(entry, "calls_per_second", 1e-6, 1e9, &self->rate));
    SHEAF_TRY(sheaf_entry_integer(entry, "burst", 1, INT32_MAX, &self->burst));
    SHEAF_TRY(sheaf_entry_integer(entry, "queue", 0, INT32_MAX, &self->queue));
    self->tokens = (double)self->burst;
    if (self->concurrency == INT64_MAX && self->rate <= 0)
        return sheaf_entry_fail(entry, NULL,
                                "`limit` needs \"concurrency\", \"calls_per_second\" or both");
    if (self->burst > 1 && self->rate <= 0)
        return sheaf_entry_fail(entry, "burst", "has no effect without \"calls_per_second\"");
    return SHEAF_OK;
}

const sheaf_executor_definition sheaf_limit_executor = {
    .size = sizeof(sheaf_executor_definition),
    .name = "limit",
    .keys = (const char *const[]){"executor", "concurrency", "calls_per_second", "burst", "queue",
                                  NULL},
    .configure = configure,
    .call = forward,
};
