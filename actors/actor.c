/* An actor's mailbox, which takes no lock. Senders push onto a stack, and the one who finds the
 * actor idle queues its turn. Every exchange on `arrivals` both acquires and releases, which hands
 * the actor's state from one turn to the next by way of that sender. */
#include "actors/actor.h"

enum {
    MESSAGES_PER_TURN = 64
};

static _Thread_local const sheaf_actor *running_actor;

bool sheaf_is_on_actor(const sheaf_actor *actor) {
    return running_actor == actor;
}

/* Deliveries nest when a sender takes the turn of an actor whose lane has closed. */
static void deliver(const sheaf_actor *actor, sheaf_message *message) {
    const sheaf_actor *outer = SHEAF_ASSERTIONS ? running_actor : NULL;
    if (SHEAF_ASSERTIONS)
        running_actor = actor;
    message->deliver(message);
    if (SHEAF_ASSERTIONS)
        running_actor = outer;
}

/* Messages that arrive meanwhile wait for the next turn, so an actor that sends to itself cannot
 * monopolize the lane. Returns whether it needs another turn. If not, the actor is idle, and this
 * thread may no longer touch it. */
static bool deliver_backlog(sheaf_actor *actor) {
    if (!actor->backlog.first)
        actor->backlog = sheaf_queue_of_stack(
            atomic_exchange_explicit(&actor->arrivals, NULL, memory_order_acq_rel));
    for (int i = 0; i < MESSAGES_PER_TURN && actor->backlog.first; i++)
        deliver(actor, sheaf_queue_pop(&actor->backlog));
    sheaf_message *none = NULL;
    return actor->backlog.first ||
           !atomic_compare_exchange_strong_explicit(&actor->arrivals, &none, &actor->turn,
                                                    memory_order_acq_rel, memory_order_relaxed);
}

static void take_turn(sheaf_message *turn) {
    sheaf_actor *actor = (sheaf_actor *)turn;
    while (deliver_backlog(actor))
        if (sheaf_lane_offer(actor->lane, turn))
            return;
    sheaf_release(actor);
}

void sheaf_actor_post(sheaf_actor *actor, sheaf_message *message) {
    sheaf_message *newest = atomic_load_explicit(&actor->arrivals, memory_order_relaxed);
    do
        message->next = newest == &actor->turn ? NULL : newest;
    while (!atomic_compare_exchange_weak_explicit(&actor->arrivals, &newest, message,
                                                  memory_order_acq_rel, memory_order_relaxed));
    if (newest != &actor->turn)
        return;
    sheaf_retain(actor);
    if (!sheaf_lane_offer(actor->lane, &actor->turn))
        take_turn(&actor->turn);
}

sheaf_status sheaf_shut_down(void) {
    static const sheaf_constant_error closed = {
        .error = {.code = SHEAF_CANCELLED, .message = "the runtime has shut down"}};
    return (sheaf_status)&closed.error;
}

void sheaf_actor_init(sheaf_actor *actor, sheaf_lane *lane) {
    actor->turn.deliver = take_turn;
    actor->lane = sheaf_retain(lane);
    atomic_init(&actor->arrivals, &actor->turn);
}

void sheaf_actor_clear(sheaf_actor *actor) {
    sheaf_release(actor->lane);
    sheaf_release(actor->ending);
}

static void destroy_actor(void *object) {
    sheaf_actor_clear(object);
}

sheaf_status sheaf_actor_create(sheaf_lane *lane, sheaf_actor **out) {
    sheaf_actor *actor = sheaf_object_create(sizeof *actor, destroy_actor);
    if (!actor)
        return sheaf_no_memory();
    sheaf_actor_init(actor, lane);
    *out = actor;
    return SHEAF_OK;
}
