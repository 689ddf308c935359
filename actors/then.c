/* Continuations. Each is its own future and its own listener: first to its source, and then to the
 * future that its function returns. */
#include "actors/future.h"

typedef struct continuation {
    sheaf_future future;
    sheaf_listener listener; /* holds a reference to the whole while it waits */
    sheaf_future *source;
    sheaf_continuation next;
    sheaf_error_handler handler;
    void *state;
} continuation;

static continuation *continuation_of(sheaf_message *message) {
    return (continuation *)((char *)message - offsetof(continuation, listener));
}

static void follow_source(sheaf_message *message) {
    continuation *self = continuation_of(message);
    void *result = NULL;
    sheaf_status status = sheaf_future_outcome(self->source, &result);
    sheaf_release(self->source);
    sheaf_future_settle(&self->future, status, result);
    sheaf_release(self);
}

static sheaf_future *successor(const continuation *self) {
    sheaf_future *source = self->source;
    if (source && source->error)
        return self->handler ? self->handler(self->state, source->error) : sheaf_retain(source);
    if (!self->next)
        return sheaf_retain(source);
    if (self->listener.actor)
        SHEAF_TRY_ASYNC(sheaf_actor_refusal(self->listener.actor));
    return self->next(self->state, source ? source->result : NULL);
}

static void run_continuation(sheaf_message *message) {
    continuation *self = continuation_of(message);
    sheaf_future *following = successor(self);
    sheaf_release(self->source);
    sheaf_release(self->state);
    sheaf_release(self->listener.actor);
    self->source = following;
    self->listener = (sheaf_listener){.message.deliver = follow_source};
    sheaf_future_listen(following, &self->listener);
}

static sheaf_future *attach(sheaf_future *source, sheaf_actor *actor, sheaf_continuation next,
                            sheaf_error_handler handler, const void *state) {
    continuation *self = (continuation *)sheaf_future_create(sizeof *self);
    if (!self) {
        sheaf_release(source);
        return sheaf_future_failed(sheaf_no_memory());
    }
    self->listener = (sheaf_listener){{.deliver = run_continuation}, sheaf_retain(actor)};
    self->source = source;
    self->next = next;
    self->handler = handler;
    self->state = sheaf_retain(state);
    sheaf_retain(self);
    if (source)
        sheaf_future_listen(source, &self->listener);
    else
        sheaf_actor_post(actor, &self->listener.message);
    return &self->future;
}

sheaf_future *sheaf_future_then(sheaf_future *source, sheaf_actor *actor, sheaf_continuation next,
                                const void *state) {
    return attach(source, actor, next, NULL, state);
}

sheaf_future *sheaf_future_catch(sheaf_future *source, sheaf_error_handler handler,
                                 const void *state) {
    return attach(source, NULL, NULL, handler, state);
}

sheaf_future *sheaf_actor_run(sheaf_actor *actor, sheaf_continuation next, const void *state) {
    return attach(NULL, actor, next, NULL, state);
}
