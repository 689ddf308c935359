/* One-shot cancellation: a list of guarded futures, which firing fails. */
#include "actors/cancellation.h"

#include "actors/ring.h"

struct sheaf_cancellation {
    pthread_mutex_t lock;
    sheaf_status error;
    sheaf_ring guards;
};

/* A guarded future. Whoever removes it from the cancellation's list settles it. */
typedef struct guard {
    sheaf_relay relay;
    sheaf_cancellation *cancellation;
    sheaf_ring link;
} guard;

static void destroy_cancellation(void *object) {
    sheaf_release(((sheaf_cancellation *)object)->error);
}

sheaf_status sheaf_cancellation_create(sheaf_cancellation **out) {
    sheaf_cancellation *cancellation =
        sheaf_object_create(sizeof *cancellation, destroy_cancellation);
    if (!cancellation)
        return sheaf_no_memory();
    pthread_mutex_init(&cancellation->lock, NULL);
    sheaf_ring_init(&cancellation->guards);
    *out = cancellation;
    return SHEAF_OK;
}

void sheaf_cancellation_fire(sheaf_cancellation *cancellation, sheaf_status error) {
    sheaf_retain(cancellation); /* a listener may drop the caller's reference */
    pthread_mutex_lock(&cancellation->lock);
    if (!cancellation->error)
        cancellation->error = sheaf_retain(error);
    while (!sheaf_ring_is_alone(&cancellation->guards)) {
        guard *oldest = sheaf_retain(SHEAF_CONTAINER(cancellation->guards.next, guard, link));
        sheaf_ring_leave(&oldest->link);
        pthread_mutex_unlock(&cancellation->lock);
        sheaf_future_settle(&oldest->relay.future, sheaf_retain(cancellation->error), NULL);
        sheaf_release(oldest);
        pthread_mutex_lock(&cancellation->lock);
    }
    pthread_mutex_unlock(&cancellation->lock);
    sheaf_release(cancellation);
    sheaf_release(error);
}

static void on_source_settled(sheaf_message *message) {
    guard *self = SHEAF_CONTAINER(message, guard, relay.listener);
    pthread_mutex_lock(&self->cancellation->lock);
    bool first = !sheaf_ring_is_alone(&self->link);
    sheaf_ring_leave(&self->link);
    pthread_mutex_unlock(&self->cancellation->lock);
    sheaf_release(self->cancellation);
    if (first)
        sheaf_future_settle_as(&self->relay.future, self->relay.source);
    sheaf_release(self->relay.source);
    sheaf_release(self);
}

static sheaf_status add_guard(sheaf_cancellation *cancellation, guard *self) {
    pthread_mutex_lock(&cancellation->lock);
    sheaf_status fired = sheaf_retain(cancellation->error);
    if (!fired)
        sheaf_ring_append(&cancellation->guards, &self->link);
    pthread_mutex_unlock(&cancellation->lock);
    return fired;
}

sheaf_future *sheaf_cancellation_guard(sheaf_cancellation *cancellation, sheaf_future *future) {
    if (sheaf_future_is_settled(future))
        return future;
    guard *self = (guard *)sheaf_future_create(sizeof *self);
    sheaf_status status = self ? add_guard(cancellation, self) : sheaf_no_memory();
    if (status) {
        sheaf_release(self);
        return sheaf_future_of(status, future);
    }
    self->cancellation = sheaf_retain(cancellation);
    self->relay.source = future;
    self->relay.listener.message.deliver = on_source_settled;
    sheaf_retain(self);
    sheaf_future_listen(future, &self->relay.listener);
    return &self->relay.future;
}
