/* The host's actors: bounded mailboxes whose messages go to the host's function. */
#include "actors/receiver.h"

typedef struct receiver receiver;

/* Neither kind of message needs a reference to its receiver: the turn that delivers it has one. */
typedef struct envelope {
    sheaf_message message;
    receiver *to;
    void *content;
} envelope;

typedef struct ask_request {
    sheaf_relay relay;
    receiver *to;
    void *content;
} ask_request;

struct receiver {
    sheaf_actor actor;
    sheaf_receiver_options options;
    atomic_size_t admitted, opened; /* messages so far; only the actor writes the second */
    envelope spare;                 /* saves an allocation when the mailbox is empty */
    sheaf_message stop_message;
    sheaf_cancellation *failure; /* ends the replies that are still to come */
};

static void destroy_receiver(void *object) {
    receiver *self = object;
    sheaf_release(self->options.state);
    sheaf_release(self->options.shutdown);
    sheaf_release(self->options.supervisor);
    sheaf_release(self->failure);
    sheaf_actor_clear(&self->actor);
}

static bool is_receiver(const sheaf_actor *actor) {
    return sheaf_header_of(actor)->destroy == destroy_receiver;
}

static void drop_state(sheaf_message *stop_message) {
    receiver *self = SHEAF_CONTAINER(stop_message, receiver, stop_message);
    void *state = self->options.state;
    self->options.state = NULL;
    sheaf_release(state);
}

/* Returns whether `reason`, which it borrows, is the first. */
static bool end(receiver *self, sheaf_status reason) {
    sheaf_status none = SHEAF_OK;
    if (!atomic_compare_exchange_strong(&self->actor.ending, &none, reason))
        return false;
    sheaf_retain(reason);
    return true;
}

/* Takes `content`. `*reply` may be set even if this fails. */
static sheaf_status receive_message(receiver *self, void *content, void **reply) {
    SHEAF_ASSERT(sheaf_is_on_actor(&self->actor));
    sheaf_count_add(&self->opened, 1);
    sheaf_status status = sheaf_actor_refusal(&self->actor);
    if (!status && (status = self->options.receive(self->options.state, content, reply))) {
        end(self, status);
        self->options.report(self->options.supervisor, status);
        sheaf_cancellation_fire(self->failure, sheaf_retain(status));
        drop_state(&self->stop_message);
    }
    sheaf_release(content);
    return status;
}

static void open_envelope(sheaf_message *message) {
    envelope sent = *(envelope *)message;
    if (message != &sent.to->spare.message)
        sheaf_free(message);
    void *reply = NULL;
    sheaf_status status = receive_message(sent.to, sent.content, &reply);
    if (status || reply) {
        sheaf_release(status);
        sheaf_release(reply);
    }
}

static void answer(sheaf_message *message) {
    ask_request *self = SHEAF_CONTAINER(message, ask_request, relay.listener);
    void *reply = NULL;
    sheaf_status status = receive_message(self->to, self->content, &reply);
    if (!status && sheaf_is_future(reply)) {
        sheaf_future *later = sheaf_cancellation_guard(self->to->failure, reply);
        sheaf_relay_follow(&self->relay,
                           sheaf_cancellation_guard(self->to->options.shutdown, later));
        return;
    }
    sheaf_future_settle(&self->relay.future, status, reply);
    sheaf_release(self);
}

/* Reserves a place in the mailbox, and gives an upper bound on the messages ahead of it. */
static sheaf_status admit(sheaf_actor *actor, size_t *ahead) {
    if (!is_receiver(actor))
        return sheaf_fail(SHEAF_INVALID, "an executor's actor takes only continuations");
    SHEAF_TRY(sheaf_actor_refusal(actor));
    receiver *self = (receiver *)actor;
    for (;;) {
        size_t admitted = atomic_load_explicit(&self->admitted, memory_order_acquire);
        *ahead = admitted - atomic_load_explicit(&self->opened, memory_order_acquire);
        bool full = *ahead >= self->options.capacity;
        /* Even a refusal must show that nobody was admitted between the two readings. */
        if (!atomic_compare_exchange_weak(&self->admitted, &admitted, admitted + !full))
            continue;
        return full ? sheaf_fail(SHEAF_BUSY,
                                 "the actor's mailbox is full, with %zu messages; try again later, "
                                 "or raise its `capacity`",
                                 *ahead)
                    : SHEAF_OK;
    }
}

static sheaf_status give_up_place(receiver *self) {
    atomic_fetch_sub(&self->admitted, 1);
    return sheaf_no_memory();
}

sheaf_status sheaf_actor_send(sheaf_actor *actor, const void *message) {
    size_t ahead;
    SHEAF_TRY(admit(actor, &ahead));
    receiver *self = (receiver *)actor;
    envelope *sent = ahead ? sheaf_reallocate(NULL, 1, sizeof *sent) : &self->spare;
    if (!sent)
        return give_up_place(self);
    *sent = (envelope){{.deliver = open_envelope}, self, sheaf_retain(message)};
    sheaf_actor_post(actor, &sent->message);
    return SHEAF_OK;
}

sheaf_future *sheaf_actor_ask(sheaf_actor *actor, const void *message) {
    size_t ahead;
    SHEAF_TRY_ASYNC(admit(actor, &ahead));
    ask_request *self = (ask_request *)sheaf_future_create(sizeof *self);
    if (!self)
        return sheaf_future_failed(give_up_place((receiver *)actor));
    self->relay.listener.message.deliver = answer;
    self->to = (receiver *)actor;
    self->content = sheaf_retain(message);
    sheaf_retain(self);
    sheaf_actor_post(actor, &self->relay.listener.message);
    return &self->relay.future;
}

void sheaf_actor_stop(sheaf_actor *actor) {
    static const sheaf_constant_error stopped = {
        .error = {.code = SHEAF_CANCELLED, .message = "the actor has stopped"}};
    receiver *self = (receiver *)actor;
    if (is_receiver(actor) && end(self, (sheaf_status)&stopped.error))
        sheaf_actor_post(actor, &self->stop_message);
}

sheaf_status sheaf_receiver_create(sheaf_lane *lane, const sheaf_receiver_options *options,
                                   sheaf_actor **out) {
    SHEAF_SCOPED receiver *self = sheaf_object_create(sizeof *self, destroy_receiver);
    if (!self)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_cancellation_create(&self->failure));
    sheaf_actor_init(&self->actor, lane);
    self->options = *options;
    sheaf_retain(options->state);
    sheaf_retain(options->shutdown);
    sheaf_retain(options->supervisor);
    self->stop_message.deliver = drop_state;
    *out = &SHEAF_TAKE(self)->actor;
    return SHEAF_OK;
}
