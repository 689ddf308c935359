/* Queues work by tenant, and starts it as places become free. */
#include "actors/limiter.h"

#include "actors/ring.h"

enum {
    BUCKET_BITS = 8
};

/* An object, which exists while the tenant has work that runs or waits. */
typedef struct tenant {
    const void *key;
    struct tenant *next; /* in its bucket */
    sheaf_ring link;     /* among those that wait */
    sheaf_queue waiting;
    size_t running;
} tenant;

struct sheaf_limiter {
    sheaf_limiter_options options;
    pthread_mutex_t lock;
    size_t running;
    bool is_starting; /* a thread is in start_waiting */
    sheaf_ring waiting;
    tenant *buckets[1 << BUCKET_BITS];
};

typedef struct job {
    sheaf_relay relay; /* its listener's message is first the one that starts it */
    sheaf_limiter *limiter;
    tenant *tenant;
    sheaf_actor *actor;
    sheaf_continuation next;
    void *state;
} job;

sheaf_status sheaf_limiter_create(sheaf_limiter_options options, sheaf_limiter **out) {
    sheaf_limiter *self = sheaf_object_create(sizeof *self, NULL);
    if (!self)
        return sheaf_no_memory();
    self->options = options;
    pthread_mutex_init(&self->lock, NULL);
    sheaf_ring_init(&self->waiting);
    *out = self;
    return SHEAF_OK;
}

/* Where the tenant is linked, or would be. */
static tenant **find(sheaf_limiter *self, const void *key) {
    uint64_t hash = (uint64_t)(uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15);
    tenant **place = &self->buckets[hash >> (64 - BUCKET_BITS)];
    while (*place && (*place)->key != key)
        place = &(*place)->next;
    return place;
}

/* The search ends at a tenant without a place, so it passes no more tenants than are running. */
static tenant *choose(const sheaf_limiter *self) {
    size_t vacant = self->options.total - self->running;
    size_t bound = vacant > self->options.reserved ? self->options.each : vacant > 0;
    tenant *chosen = NULL;
    for (sheaf_ring *at = self->waiting.next; bound && at != &self->waiting; at = at->next) {
        tenant *one = SHEAF_CONTAINER(at, tenant, link);
        if (one->running < bound) {
            chosen = one;
            bound = one->running;
        }
    }
    return chosen;
}

/* Called with the lock, which it gives up. A job may end inside the call that starts
 * it, so only one thread starts jobs at a time: else a long queue would overflow the stack. */
static void start_waiting(sheaf_limiter *self) {
    if (!self->is_starting) {
        self->is_starting = true;
        for (tenant *chosen; (chosen = choose(self));) {
            sheaf_message *start = sheaf_queue_pop(&chosen->waiting);
            chosen->running++;
            self->running++;
            sheaf_ring_leave(&chosen->link);
            if (chosen->waiting.first)
                sheaf_ring_append(&self->waiting, &chosen->link);
            pthread_mutex_unlock(&self->lock);
            sheaf_actor *actor = SHEAF_CONTAINER(start, job, relay.listener)->actor;
            if (actor)
                sheaf_actor_post(actor, start);
            else
                start->deliver(start);
            pthread_mutex_lock(&self->lock);
        }
        self->is_starting = false;
    }
    pthread_mutex_unlock(&self->lock);
}

static void forget_if_idle(sheaf_limiter *self, tenant *owner) {
    if (owner->running || owner->waiting.first)
        return;
    *find(self, owner->key) = owner->next;
    sheaf_release(owner);
}

static void give_up_place(job *done) {
    sheaf_limiter *self = done->limiter;
    tenant *owner = done->tenant;
    pthread_mutex_lock(&self->lock);
    self->running--;
    owner->running--;
    forget_if_idle(self, owner);
    start_waiting(self);
    sheaf_release(self);
}

static void end_job(sheaf_message *message) {
    job *self = SHEAF_CONTAINER(message, job, relay.listener);
    give_up_place(self);
    sheaf_future_settle_as(&self->relay.future, self->relay.source);
    sheaf_release(self->relay.source);
    sheaf_release(self);
}

static void run_job(sheaf_message *message) {
    job *self = SHEAF_CONTAINER(message, job, relay.listener);
    sheaf_status refusal = self->actor ? sheaf_actor_refusal(self->actor) : SHEAF_OK;
    sheaf_future *work = refusal ? sheaf_future_failed(refusal) : self->next(self->state, NULL);
    sheaf_release(self->state);
    sheaf_release(self->actor);
    if (self->limiter->options.until_return) {
        give_up_place(self);
        sheaf_relay_follow(&self->relay, work);
        return;
    }
    self->relay.source = work;
    self->relay.listener.message.deliver = end_job;
    sheaf_future_listen(work, &self->relay.listener);
}

static tenant *find_or_add(sheaf_limiter *self, const void *key) {
    tenant **place = find(self, key);
    if (!*place && (*place = sheaf_object_create(sizeof **place, NULL)))
        (*place)->key = key;
    return *place;
}

sheaf_future *sheaf_limiter_run(sheaf_limiter *limiter, const void *key, sheaf_actor *actor,
                                sheaf_continuation next, const void *state) {
    job *self = (job *)sheaf_future_create(sizeof *self);
    pthread_mutex_lock(&limiter->lock);
    tenant *owner = self ? find_or_add(limiter, key) : NULL;
    if (!owner) {
        pthread_mutex_unlock(&limiter->lock);
        return sheaf_future_of(sheaf_no_memory(), self);
    }
    self->relay.listener.message.deliver = run_job;
    self->limiter = sheaf_retain(limiter);
    self->tenant = owner;
    self->actor = sheaf_retain(actor);
    self->next = next;
    self->state = sheaf_retain(state);
    sheaf_retain(self);
    if (!owner->waiting.first)
        sheaf_ring_append(&limiter->waiting, &owner->link);
    sheaf_queue_push(&owner->waiting, &self->relay.listener.message);
    start_waiting(limiter);
    return &self->relay.future;
}

static job *take_waiting(sheaf_queue *waiting, const void *state) {
    for (sheaf_message *at = waiting->first, *before = NULL; at; before = at, at = at->next) {
        job *one = SHEAF_CONTAINER(at, job, relay.listener);
        if (one->state != state)
            continue;
        *(before ? &before->next : &waiting->first) = at->next;
        if (waiting->last == at)
            waiting->last = before;
        return one;
    }
    return NULL;
}

void sheaf_limiter_withdraw(sheaf_limiter *limiter, const void *key, const void *state) {
    pthread_mutex_lock(&limiter->lock);
    tenant *owner = *find(limiter, key);
    job *self = owner ? take_waiting(&owner->waiting, state) : NULL;
    if (self && !owner->waiting.first) {
        sheaf_ring_leave(&owner->link);
        forget_if_idle(limiter, owner);
    }
    pthread_mutex_unlock(&limiter->lock);
    if (!self)
        return;
    sheaf_release(self->state);
    sheaf_release(self->actor);
    sheaf_release(self->limiter);
    sheaf_future_settle(&self->relay.future, SHEAF_OK, NULL);
    sheaf_release(self);
}
