#include "actors/actor.h"

struct sheaf_actor {
    sheaf_message turn;
    sheaf_lane *lane;
    pthread_mutex_t lock;
    sheaf_queue mailbox;
    bool scheduled; /* its turn is queued or running, and holds a reference to it */
};

/* Delivers only the backlog, so that an actor that writes to itself cannot keep the lane. Returns
 * whether more mail has come. */
static bool deliver_backlog(sheaf_actor *actor) {
    pthread_mutex_lock(&actor->lock);
    sheaf_queue backlog = sheaf_queue_take(&actor->mailbox);
    pthread_mutex_unlock(&actor->lock);

    sheaf_queue_deliver(&backlog);

    pthread_mutex_lock(&actor->lock);
    bool more = actor->scheduled = actor->mailbox.first != NULL;
    pthread_mutex_unlock(&actor->lock);
    return more;
}

static void take_turn(sheaf_message *turn) {
    sheaf_actor *actor = (sheaf_actor *)turn;
    while (deliver_backlog(actor))
        if (sheaf_lane_offer(actor->lane, turn))
            return;
    sheaf_release(actor);
}

void sheaf_actor_post(sheaf_actor *actor, sheaf_message *message) {
    pthread_mutex_lock(&actor->lock);
    sheaf_queue_push(&actor->mailbox, message);
    bool was_idle = !actor->scheduled;
    actor->scheduled = true;
    pthread_mutex_unlock(&actor->lock);
    if (!was_idle)
        return;
    sheaf_retain(actor);
    if (!sheaf_lane_offer(actor->lane, &actor->turn))
        take_turn(&actor->turn);
}

sheaf_status sheaf_actor_refusal(const sheaf_actor *actor) {
    static const sheaf_constant_error closed = {
        .error = {SHEAF_CANCELLED, "the runtime has shut down"}};
    bool open = !atomic_load_explicit(&actor->lane->closed, memory_order_relaxed);
    return open ? SHEAF_OK : (sheaf_status)&closed.error;
}

static void destroy_actor(void *object) {
    sheaf_actor *actor = object;
    sheaf_release(actor->lane);
}

sheaf_status sheaf_actor_create(sheaf_lane *lane, sheaf_actor **out) {
    sheaf_actor *actor = sheaf_object_create(sizeof *actor, destroy_actor);
    if (!actor)
        return sheaf_no_memory();
    actor->turn.deliver = take_turn;
    actor->lane = sheaf_retain(lane);
    pthread_mutex_init(&actor->lock, NULL);
    *out = actor;
    return SHEAF_OK;
}
