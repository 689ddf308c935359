/* Continuations. Each is its own future and its own listener: first to its source, and then to the
 * future that its function returns. */
#include "actors/future.h"

typedef struct continuation {
    sheaf_relay relay;
    sheaf_continuation next;
    sheaf_error_handler handler;
    void *state;
} continuation;

static sheaf_future *successor(const continuation *self) {
    sheaf_future *source = self->relay.source;
    if (source && source->error)
        return self->handler ? self->handler(self->state, source->error) : sheaf_retain(source);
    if (!self->next)
        return sheaf_retain(source);
    if (self->relay.listener.actor)
        SHEAF_TRY_ASYNC(sheaf_actor_refusal(self->relay.listener.actor));
    return self->next(self->state, source ? source->result : NULL);
}

static void run_continuation(sheaf_message *message) {
    continuation *self = SHEAF_CONTAINER(message, continuation, relay.listener);
    sheaf_future *following = sheaf_future_from_host(successor(self), "a continuation");
    sheaf_release(self->relay.source);
    sheaf_release(self->state);
    sheaf_release(self->relay.listener.actor);
    sheaf_relay_follow(&self->relay, following);
}

static sheaf_future *attach(sheaf_future *source, sheaf_actor *actor, sheaf_continuation next,
                            sheaf_error_handler handler, const void *state) {
    continuation *self = (continuation *)sheaf_future_create(sizeof *self);
    if (!self) {
        sheaf_release(source);
        return sheaf_future_failed(sheaf_no_memory());
    }
    self->relay.listener = (sheaf_listener){{.deliver = run_continuation}, sheaf_retain(actor)};
    self->relay.source = source;
    self->next = next;
    self->handler = handler;
    self->state = sheaf_retain(state);
    sheaf_retain(self);
    if (source)
        sheaf_future_listen(source, &self->relay.listener);
    else
        sheaf_actor_post(actor, &self->relay.listener.message);
    return &self->relay.future;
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
