/* The caller's state for one worker, and how it tells the worker what to forget. A separate request
 * for that would wake two threads at each end just when the next round needs them, so the numbers
 * go with the next call. */
#include "transports/service/peer.h"

#include "executors/runtime/runtime.h"
#include "serialization/protobuf/message.h"
#include "sheaf/stack.h"
#include "transports/service/protocol.h"

enum {
    FLUSH_MILLISECONDS = 100 /* the longest wait for that call */
};

/* Nobody waits for it. If it is lost, so is the link, and the worker forgets everything. */
void sheaf_peer_forget(const sheaf_peer *peer, size_t count, const uint64_t *numbers) {
    Sheaf__Request request = SHEAF__REQUEST__INIT;
    request.revision = 1;
    request.n_forget = count;
    request.forget = (uint64_t *)numbers;
    sheaf_bytes *bytes = NULL;
    sheaf_release(count ? sheaf_message_write(&request.base, 0, &bytes) : SHEAF_OK);
    if (bytes)
        sheaf_release(peer->link->ask(peer->link, bytes, NULL));
    sheaf_release(bytes);
}

sheaf_numbers sheaf_peer_take_discarded(sheaf_peer *peer) {
    pthread_mutex_lock(&peer->lock);
    sheaf_numbers taken = peer->discarded;
    peer->discarded = (sheaf_numbers){0};
    pthread_mutex_unlock(&peer->lock);
    return taken;
}

/* An object: a timer that sends the numbers if no call comes first. */
typedef struct flush_timer {
    sheaf_peer *peer;
    sheaf_promise *never;
} flush_timer;

static void destroy_flush_timer(void *object) {
    flush_timer *self = object;
    sheaf_release(self->never);
    sheaf_release(self->peer);
}

static void flush(sheaf_peer *peer) {
    atomic_store(&peer->has_flush_timer, false);
    sheaf_numbers left = sheaf_peer_take_discarded(peer);
    sheaf_peer_forget(peer, left.count, left.items);
    sheaf_free(left.items);
}

static sheaf_future *on_flush_timer(void *state, sheaf_status timeout) {
    (void)timeout;
    flush(((flush_timer *)state)->peer);
    return sheaf_future_ready(NULL);
}

/* False if no timer could be set. */
static bool start_flush_timer(sheaf_peer *peer) {
    flush_timer *self = sheaf_object_create(sizeof *self, destroy_flush_timer);
    if (!self)
        return false;
    self->peer = sheaf_retain(peer);
    sheaf_status status = sheaf_promise_create(&self->never);
    sheaf_future *wait = status ? sheaf_future_failed(status) : sheaf_promise_future(self->never);
    sheaf_future *end = sheaf_future_catch(
        sheaf_future_deadline(peer->own->runtime, wait, FLUSH_MILLISECONDS), on_flush_timer, self);
    bool is_set = !sheaf_future_is_settled(end);
    sheaf_release(end);
    sheaf_release(self);
    return is_set;
}

void sheaf_peer_discard(sheaf_peer *peer, size_t count, const uint64_t *numbers) {
    if (!count)
        return;
    pthread_mutex_lock(&peer->lock);
    bool is_noted = SHEAF_HAS_ROOM(&peer->discarded, count);
    for (size_t i = 0; is_noted && i < count; i++)
        peer->discarded.items[peer->discarded.count++] = numbers[i];
    pthread_mutex_unlock(&peer->lock);
    if (!is_noted)
        sheaf_peer_forget(peer, count, numbers);
    else if (!atomic_exchange(&peer->has_flush_timer, true) && !start_flush_timer(peer))
        flush(peer);
}

static void destroy_peer(void *object) {
    sheaf_peer *peer = object;
    sheaf_id_map_clear(&peer->sent.entries);
    pthread_mutex_destroy(&peer->lock);
    sheaf_free(peer->discarded.items);
    sheaf_release(peer->link);
    sheaf_release(peer->own);
    sheaf_release(peer->actor);
}

sheaf_status sheaf_remote_attach(sheaf_executor *executor, sheaf_link *link) {
    sheaf_peer *peer = executor->state = sheaf_object_create(sizeof *peer, destroy_peer);
    if (!peer)
        return sheaf_no_memory();
    pthread_mutex_init(&peer->lock, NULL);
    peer->link = sheaf_retain(link);
    SHEAF_TRY(sheaf_actor_create(executor->actor->lane, &peer->actor));
    SHEAF_SCOPED sheaf_stack_config *config = NULL;
    SHEAF_TRY(
        sheaf_stack_config_from_json("{\"stack\": [\"sequence\", \"data\", \"eager\"]}", &config));
    return sheaf_stack_create(executor->runtime, config, &peer->own);
}
