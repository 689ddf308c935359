/* One call, from its request to its reply. If the worker lacks something that the request counts
 * on, as after a restart, the request goes once more with all that this end can supply. */
#include "executors/items.h"
#include "executors/leaves.h"
#include "transports/service/peer.h"
#include "transports/service/protocol.h"
#include "transports/service/wire_context.h"

static sheaf_status sweep(sheaf_peer *peer, bool everything) {
    sheaf_numbers dropped = {0};
    SHEAF_TRY(sheaf_sent_cache_evict(&peer->sent, everything, &dropped));
    sheaf_peer_discard(peer, dropped.count, dropped.items);
    sheaf_free(dropped.items);
    return SHEAF_OK;
}

static sheaf_status write_request(const sheaf_remote_call *self, sheaf_arena *arena,
                                  sheaf_bytes **out) {
    Sheaf__Request request = SHEAF__REQUEST__INIT;
    const sheaf_call_privacy *privacy = &self->context->privacy;
    request.revision = privacy->sends_once || privacy->hides_cohort ? 2 : 1;
    request.n_forget = self->forgotten.count;
    request.forget = self->forgotten.items;
    request.call = self->number;
    request.whole = self->is_whole;
    SHEAF_TRY(sheaf_wire_context_write(arena, self->context, &request.terms));
    if (self->function)
        SHEAF_TRY(sheaf_item_write(self->peer, arena, self->function, self->is_repeat,
                                   &request.function));
    if (self->argument)
        SHEAF_TRY(sheaf_item_write(self->peer, arena, self->argument, self->is_repeat,
                                   &request.argument));
    return sheaf_annotate(sheaf_message_write(&request.base, 0, out), "%s", self->peer->link->name);
}

static sheaf_future *read_reply(void *state, void *result);

/* A link never looks inside what it carries, so its own errors quote no data. */
static sheaf_future *mark_safe(void *unused, sheaf_status error) {
    (void)unused;
    return sheaf_future_failed(sheaf_mark_safe(sheaf_retain(error)));
}

static sheaf_future *send_request(void *state, void *unused) {
    (void)unused;
    sheaf_remote_call *self = state;
    sheaf_peer *peer = self->peer;
    SHEAF_TRY_ASYNC(sheaf_context_check(self->context));
    SHEAF_TRY_ASYNC(self->is_repeat ? sweep(peer, true) : SHEAF_OK);
    sheaf_free(self->forgotten.items);
    self->forgotten = sheaf_peer_take_discarded(peer);
    sheaf_arena arena = {0};
    sheaf_bytes *request = NULL;
    sheaf_status status = write_request(self, &arena, &request);
    sheaf_arena_clear(&arena);
    sheaf_future *reply =
        status ? sheaf_future_failed(status)
               : sheaf_future_catch(peer->link->ask(peer->link, request, self->context), mark_safe,
                                    NULL);
    sheaf_release(request);
    sheaf_release(sweep(peer, false)); /* without memory, the next one sees to it */
    return sheaf_future_then(reply, peer->actor, read_reply, self);
}

static sheaf_status await_remote_ref(sheaf_request *unused, sheaf_value *leaf,
                                     sheaf_leaf_outcome *out) {
    (void)unused;
    const sheaf_remote_ref *ref = sheaf_remote_ref_of(leaf);
    if (ref)
        out->later = sheaf_retain(ref->remote_call->answer);
    else
        out->ready = sheaf_retain(leaf);
    return SHEAF_OK;
}

/* The calls that it builds on may be going again too, so it waits for them. */
static sheaf_future *repeat(sheaf_remote_call *self) {
    const sheaf_value *parts[] = {self->function, self->argument};
    sheaf_future *ready[SHEAF_COUNT(parts)];
    for (size_t i = 0; i < SHEAF_COUNT(parts); i++)
        ready[i] = parts[i] ? sheaf_gather_leaves(NULL, parts[i], SHEAF_HOLDS(SHEAF_FUNCTION),
                                                  await_remote_ref)
                            : sheaf_future_ready(NULL);
    self->is_repeat = true;
    return sheaf_future_then(sheaf_future_gather(SHEAF_COUNT(ready), ready), self->peer->actor,
                             send_request, self);
}

static sheaf_future *accept_reply(sheaf_remote_call *self, const Sheaf__Reply *reply) {
    self->forgotten.count = 0;
    self->peer->sent.room = reply->room;
    if (reply->lacks_item && !self->is_repeat)
        return repeat(self);
    sheaf_value *result = NULL;
    sheaf_status status = sheaf_remote_call_outcome(self, reply, &result);
    return sheaf_future_of(status, result);
}

static sheaf_future *read_reply(void *state, void *result) {
    sheaf_remote_call *self = state;
    const sheaf_bytes *bytes = result;
    Sheaf__Reply *reply;
    SHEAF_TRY_ASYNC(sheaf_context_check(self->context));
    sheaf_status status =
        sheaf_message_read(&sheaf__reply__descriptor, bytes->data, bytes->size, &reply);
    SHEAF_TRY_ASYNC(
        sheaf_annotate(sheaf_recode(status, SHEAF_FAILED), "%s", self->peer->link->name));
    sheaf_future *value = accept_reply(self, reply);
    sheaf_release(reply);
    return value;
}

/* Holding on to its inputs would make a chain of calls hold all its results. */
static void drop_inputs(sheaf_remote_call *self) {
    sheaf_values_clear(&self->function, 1);
    sheaf_values_clear(&self->argument, 1);
}

static sheaf_future *conclude(void *state, void *result) {
    sheaf_remote_call *self = state;
    drop_inputs(self);
    sheaf_promise_settle(self->promise, SHEAF_OK, sheaf_retain(result));
    return sheaf_future_ready(NULL);
}

/* The request may not have arrived, so what it had the worker forget is said again. */
static sheaf_future *call_off(void *state, void *unused) {
    (void)unused;
    sheaf_remote_call *self = state;
    drop_inputs(self);
    sheaf_peer_forget(self->peer, 1, &self->number);
    sheaf_peer_discard(self->peer, self->forgotten.count, self->forgotten.items);
    return sheaf_future_ready(NULL);
}

/* By way of the actor, so that the worker is told after the request has gone. */
static sheaf_future *give_up(void *state, sheaf_status error) {
    sheaf_remote_call *self = state;
    sheaf_promise_settle(self->promise, sheaf_retain(error), NULL);
    return sheaf_actor_run(self->peer->actor, call_off, self);
}

static void destroy_remote_call(void *object) {
    sheaf_remote_call *self = object;
    if (!self->is_whole)
        sheaf_peer_discard(self->peer, 1, &self->number);
    sheaf_free(self->forgotten.items);
    sheaf_release(self->peer);
    sheaf_release(self->context);
    sheaf_release(self->type);
    sheaf_release(self->promise);
    sheaf_release(self->answer);
    drop_inputs(self);
}

static sheaf_status dispatch(sheaf_remote_call *self, const sheaf_context *context) {
    SHEAF_TRY(sheaf_context_derive(context, context->cohort, &self->context));
    SHEAF_TRY(sheaf_promise_create(&self->promise));
    self->answer = sheaf_promise_future(self->promise);
    sheaf_future *result = sheaf_context_guard(
        context, self->peer->own->runtime, sheaf_actor_run(self->peer->actor, send_request, self));
    sheaf_future *end =
        sheaf_future_catch(sheaf_future_then(result, NULL, conclude, self), give_up, self);
    sheaf_status status = sheaf_future_is_settled(end) ? sheaf_future_outcome(end, NULL) : SHEAF_OK;
    sheaf_release(end);
    return status;
}

sheaf_status sheaf_remote_call_start(sheaf_peer *peer, const sheaf_context *context,
                                     const sheaf_value *function, const sheaf_value *argument,
                                     const sheaf_type *type, bool is_whole,
                                     sheaf_remote_call **out) {
    sheaf_remote_call *self = sheaf_object_create(sizeof *self, destroy_remote_call);
    if (!self)
        return sheaf_no_memory();
    *self = (sheaf_remote_call){sheaf_retain(peer),
                                sheaf_peer_number(peer),
                                .type = sheaf_retain(type),
                                .is_whole = is_whole,
                                .function = sheaf_retain(function),
                                .argument = sheaf_retain(argument)};
    sheaf_status status = dispatch(self, context);
    if (status)
        sheaf_release(self);
    else
        *out = self;
    return status;
}
