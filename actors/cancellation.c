#include "actors/cancellation.h"

#include "actors/ring.h"

struct sheaf_signal {
    pthread_mutex_t lock;
    sheaf_status error;
    sheaf_ring guards;
};

/* Whoever takes it off the signal's ring settles it. */
typedef struct guard {
    sheaf_relay relay;
    sheaf_signal *signal;
    sheaf_ring link;
} guard;

static void destroy_signal(void *object) {
    sheaf_release(((sheaf_signal *)object)->error);
}

sheaf_status sheaf_signal_create(sheaf_signal **out) {
    sheaf_signal *signal = sheaf_object_create(sizeof *signal, destroy_signal);
    if (!signal)
        return sheaf_no_memory();
    pthread_mutex_init(&signal->lock, NULL);
    sheaf_ring_init(&signal->guards);
    *out = signal;
    return SHEAF_OK;
}

void sheaf_signal_fire(sheaf_signal *signal, sheaf_status error) {
    sheaf_retain(signal); /* a listener may drop the caller's reference */
    pthread_mutex_lock(&signal->lock);
    if (!signal->error)
        signal->error = sheaf_retain(error);
    while (!sheaf_ring_is_alone(&signal->guards)) {
        guard *oldest = sheaf_retain(SHEAF_CONTAINER(signal->guards.next, guard, link));
        sheaf_ring_leave(&oldest->link);
        pthread_mutex_unlock(&signal->lock);
        sheaf_future_settle(&oldest->relay.future, sheaf_retain(signal->error), NULL);
        sheaf_release(oldest);
        pthread_mutex_lock(&signal->lock);
    }
    pthread_mutex_unlock(&signal->lock);
    sheaf_release(signal);
    sheaf_release(error);
}

static void stand_down(sheaf_message *message) {
    guard *self = SHEAF_CONTAINER(message, guard, relay.listener);
    pthread_mutex_lock(&self->signal->lock);
    bool first = !sheaf_ring_is_alone(&self->link);
    sheaf_ring_leave(&self->link);
    pthread_mutex_unlock(&self->signal->lock);
    sheaf_release(self->signal);
    if (first)
        sheaf_future_settle_as(&self->relay.future, self->relay.source);
    sheaf_release(self->relay.source);
    sheaf_release(self);
}

static sheaf_status enlist(sheaf_signal *signal, guard *self) {
    pthread_mutex_lock(&signal->lock);
    sheaf_status fired = sheaf_retain(signal->error);
    if (!fired)
        sheaf_ring_append(&signal->guards, &self->link);
    pthread_mutex_unlock(&signal->lock);
    return fired;
}

sheaf_future *sheaf_signal_guard(sheaf_signal *signal, sheaf_future *future) {
    if (sheaf_future_is_settled(future))
        return future;
    guard *self = (guard *)sheaf_future_create(sizeof *self);
    sheaf_status status = self ? enlist(signal, self) : sheaf_no_memory();
    if (status) {
        sheaf_release(self);
        return sheaf_future_of(status, future);
    }
    self->signal = sheaf_retain(signal);
    self->relay.source = future;
    self->relay.listener.message.deliver = stand_down;
    sheaf_retain(self);
    sheaf_future_listen(future, &self->relay.listener);
    return &self->relay.future;
}
