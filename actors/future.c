/* Settling a future, notifying its listeners, and waiting for it. */
#include "actors/future.h"

#include <string.h>

/* Replaces a future's list of listeners once it has settled. */
static const sheaf_listener settled_mark;
#define SETTLED ((sheaf_listener *)&settled_mark)

static void destroy_future(void *object) {
    sheaf_future *future = object;
    sheaf_release(future->error);
    sheaf_release(future->result);
}

bool sheaf_is_future(const void *object) {
    return object && sheaf_header_of(object)->destroy == destroy_future;
}

sheaf_future *sheaf_future_create(size_t size) {
    return sheaf_object_create(size, destroy_future);
}

sheaf_future *sheaf_future_of(sheaf_status status, void *result) {
    static const struct {
        sheaf_object_header header;
        sheaf_future future;
    } exhausted = {{.destroy = destroy_future},
                   {SETTLED, (sheaf_status)&sheaf_no_memory_error.error, NULL}};

    sheaf_future *future = sheaf_future_create(sizeof *future);
    if (!future) {
        sheaf_release(status);
        sheaf_release(result);
        return (sheaf_future *)&exhausted.future;
    }
    if (status)
        sheaf_release(result);
    future->error = status;
    future->result = status ? NULL : result;
    atomic_init(&future->listeners, SETTLED);
    return future;
}

/* A listener without an actor runs inline, and often settles another future, in chains of any
 * length. Listeners that become ready meanwhile wait in this queue, so the stack stays flat. It is
 * empty between calls into Sheaf. */
typedef struct inline_queue {
    sheaf_queue due;
    bool running;
} inline_queue;
static _Thread_local inline_queue inline_listeners;

static void notify(sheaf_listener *listener) {
    if (listener->actor) {
        sheaf_actor_post(listener->actor, &listener->message);
        return;
    }
    sheaf_queue_push(&inline_listeners.due, &listener->message);
    if (inline_listeners.running)
        return;
    inline_listeners.running = true;
    sheaf_queue_deliver(&inline_listeners.due);
    inline_listeners.running = false;
}

void sheaf_future_settle(sheaf_future *future, sheaf_status status, void *result) {
    SHEAF_ASSERT(!sheaf_future_is_settled(future));
    if (status)
        sheaf_release(result);
    future->error = status;
    future->result = status ? NULL : result;
    sheaf_listener *newest =
        atomic_exchange_explicit(&future->listeners, SETTLED, memory_order_acq_rel);
    sheaf_queue listeners = sheaf_queue_of_stack((sheaf_message *)newest);
    for (sheaf_message *message; (message = sheaf_queue_pop(&listeners));)
        notify((sheaf_listener *)message);
}

void sheaf_future_settle_as(sheaf_future *future, const sheaf_future *settled) {
    SHEAF_ASSERT(sheaf_future_is_settled(settled));
    sheaf_future_settle(future, sheaf_retain(settled->error), sheaf_retain(settled->result));
}

void sheaf_future_listen(sheaf_future *future, sheaf_listener *listener) {
    sheaf_listener *newest = atomic_load_explicit(&future->listeners, memory_order_acquire);
    while (newest != SETTLED) {
        listener->message.next = (sheaf_message *)newest;
        if (atomic_compare_exchange_weak_explicit(&future->listeners, &newest, listener,
                                                  memory_order_acq_rel, memory_order_acquire))
            return;
    }
    notify(listener);
}

bool sheaf_future_is_settled(const sheaf_future *future) {
    return atomic_load_explicit(&future->listeners, memory_order_acquire) == SETTLED;
}

sheaf_status sheaf_future_outcome(const sheaf_future *future, void *out) {
    SHEAF_ASSERT(sheaf_future_is_settled(future));
    if (future->error)
        return sheaf_retain(future->error);
    if (out) {
        void *result = sheaf_retain(future->result);
        memcpy(out, &result, sizeof result);
    }
    return SHEAF_OK;
}

static void pass_on(sheaf_message *message) {
    sheaf_relay *relay = SHEAF_CONTAINER(message, sheaf_relay, listener);
    void *result = NULL;
    sheaf_status status = sheaf_future_outcome(relay->source, &result);
    sheaf_release(relay->source);
    sheaf_future_settle(&relay->future, status, result);
    sheaf_release(relay);
}

void sheaf_relay_follow(sheaf_relay *relay, sheaf_future *source) {
    relay->source = source;
    relay->listener = (sheaf_listener){.message.deliver = pass_on};
    sheaf_future_listen(source, &relay->listener);
}

typedef struct waiter {
    sheaf_listener listener;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool done;
} waiter;

static void wake_waiter(sheaf_message *message) {
    waiter *self = (waiter *)message;
    pthread_mutex_lock(&self->lock);
    self->done = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* Inside a continuation, a listener that is queued on this thread may be what settles `future`. So
 * run those first, and do not let the waiter queue behind its own caller. */
sheaf_status sheaf_future_wait(sheaf_future *future, void *out) {
    sheaf_queue_deliver(&inline_listeners.due);
    if (sheaf_running_lane && !sheaf_future_is_settled(future)) {
        sheaf_release(future);
        return sheaf_fail(SHEAF_INVALID, "a lane may not wait for a future: use sheaf_future_then, "
                                         "or set the backend's `blocks`");
    }
    inline_queue before = inline_listeners;
    inline_listeners.running = false;
    waiter self = {{.message.deliver = wake_waiter},
                   PTHREAD_MUTEX_INITIALIZER,
                   PTHREAD_COND_INITIALIZER,
                   false};
    sheaf_future_listen(future, &self.listener);
    inline_listeners = before;
    pthread_mutex_lock(&self.lock);
    while (!self.done)
        pthread_cond_wait(&self.changed, &self.lock);
    pthread_mutex_unlock(&self.lock);
    pthread_cond_destroy(&self.changed);
    pthread_mutex_destroy(&self.lock);
    sheaf_status status = sheaf_future_outcome(future, out);
    sheaf_release(future);
    return status;
}
