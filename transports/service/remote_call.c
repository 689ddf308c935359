/* One remote call, from its request to its checked result, and the remote references to that
 * result. If the worker lacks something that the request relies on, as after a restart, the request
 * is sent once more with all that this end can supply. */
#include "executors/executor.h"
#include "importers/tff/convert.h"
#include "transports/service/peer.h"
#include "transports/service/protocol.h"
#include "values/containers.h"

static sheaf_status check_leaves(sheaf_value *const *leaves, const sheaf_type *type) {
    if (type->kind != SHEAF_STRUCT)
        return sheaf_stays_at_worker(type) ? SHEAF_OK : sheaf_value_check(*leaves, type);
    for (size_t i = 0; i < type->fields.count; i++)
        SHEAF_TRY(check_leaves(leaves + type->fields.first_leaf[i], type->fields.types[i]));
    return SHEAF_OK;
}

/* Checks the result against its type. A data reference is refused, since this process would follow
 * it. */
static sheaf_status check_result(const sheaf_remote_call *self, const sheaf_value *result) {
    if (result->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_fail(SHEAF_FAILED, "it refers to data");
    if (!self->is_whole) {
        if (result->kind != SHEAF_STRUCT || result->fields.count != self->type->leaf_count)
            return sheaf_fail(SHEAF_FAILED, "it lacks the leaves of %s",
                              sheaf_label(self->type).text);
        return check_leaves(result->fields.values, self->type);
    }
    SHEAF_TRY(sheaf_value_check(result, self->type));
    sheaf_cohort cohort = self->context->cohort;
    bool is_per_client =
        self->type->kind == SHEAF_FEDERATED && self->type->federated.placement == SHEAF_AT_CLIENTS;
    if (is_per_client && cohort.known && sheaf_value_count(result) != cohort.count)
        return sheaf_fail(SHEAF_FAILED, "it has %zu members for %zu clients",
                          sheaf_value_count(result), cohort.count);
    return SHEAF_OK;
}

static sheaf_status read_result(const sheaf_remote_call *self, const Sheaf__Value *message,
                                sheaf_value **out) {
    sheaf_value *result;
    SHEAF_TRY(sheaf_value_from_proto(NULL, message, &result));
    return sheaf_value_finish(result, check_result(self, result), out);
}

static sheaf_status read_failure(const sheaf_link *link, const Sheaf__Failure *failure) {
    sheaf_status error = sheaf_failure_read(failure);
    bool is_named_above =
        link->is_named_by_parent && (error->code == SHEAF_INVALID || error->code == SHEAF_FAILED);
    return is_named_above ? error : sheaf_annotate_safe(error, "%s", link->name);
}

/* The result or the error that a reply gives the remote call. */
static sheaf_status read_outcome(const sheaf_remote_call *remote_call, const Sheaf__Reply *reply,
                                 sheaf_value **out) {
    const sheaf_link *link = remote_call->peer->link;
    if (reply->failure)
        return sheaf_set_stale(read_failure(link, reply->failure), reply->lacks_item);
    SHEAF_TRY(sheaf_client_failures_read(remote_call->context, link->name, reply));
    return sheaf_annotate(sheaf_recode(read_result(remote_call, reply->result, out), SHEAF_FAILED),
                          "%s: a bad result", link->name);
}

static sheaf_status evict_sent(sheaf_peer *peer, bool everything) {
    SHEAF_ASSERT(sheaf_is_on_actor(peer->actor));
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
    SHEAF_TRY_ASYNC(self->is_repeat ? evict_sent(peer, true) : SHEAF_OK);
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
    sheaf_release(evict_sent(peer, false)); /* without memory, the next request evicts them */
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

/* The calls that it depends on may be resent too, so it waits for them. */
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
    SHEAF_ASSERT(sheaf_is_on_actor(self->peer->actor));
    self->forgotten.count = 0;
    self->peer->sent.room = reply->room;
    if (reply->lacks_item && !self->is_repeat)
        return repeat(self);
    if (reply->lacks_item && self->context->privacy.log)
        atomic_store(&self->context->privacy.log->was_cut, true);
    sheaf_value *result = NULL;
    sheaf_status status = read_outcome(self, reply, &result);
    return sheaf_future_of(status, result);
}

static sheaf_future *read_reply(void *state, void *result) {
    sheaf_remote_call *self = state;
    const sheaf_bytes *bytes = result;
    SHEAF_SCOPED Sheaf__Reply *reply = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_check(self->context));
    sheaf_status status =
        sheaf_message_read(&sheaf__reply__descriptor, bytes->data, bytes->size, &reply);
    SHEAF_TRY_ASYNC(
        sheaf_annotate(sheaf_recode(status, SHEAF_FAILED), "%s", self->peer->link->name));
    return accept_reply(self, reply);
}

/* Holding on to its inputs would make a chain of calls hold all its results. */
static void drop_inputs(sheaf_remote_call *self) {
    sheaf_values_clear(&self->function, 1);
    sheaf_values_clear(&self->argument, 1);
}

static sheaf_future *on_result(void *state, void *result) {
    sheaf_remote_call *self = state;
    drop_inputs(self);
    sheaf_promise_settle(self->promise, SHEAF_OK, sheaf_retain(result));
    return sheaf_future_ready(NULL);
}

/* The request may not have arrived, so the numbers that it told the worker to forget are sent
 * again. */
static sheaf_future *cancel_at_worker(void *state, void *unused) {
    (void)unused;
    sheaf_remote_call *self = state;
    drop_inputs(self);
    sheaf_peer_forget(self->peer, 1, &self->number);
    sheaf_peer_discard(self->peer, self->forgotten.count, self->forgotten.items);
    return sheaf_future_ready(NULL);
}

/* By way of the actor, so that the worker is told after the request has gone. */
static sheaf_future *on_failure(void *state, sheaf_status error) {
    sheaf_remote_call *self = state;
    sheaf_promise_settle(self->promise, sheaf_retain(error), NULL);
    return sheaf_actor_run(self->peer->actor, cancel_at_worker, self);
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
    SHEAF_SCOPED sheaf_future *end =
        sheaf_future_catch(sheaf_future_then(result, NULL, on_result, self), on_failure, self);
    return sheaf_future_is_settled(end) ? sheaf_future_outcome(end, NULL) : SHEAF_OK;
}

sheaf_status sheaf_remote_call_start(sheaf_peer *peer, const sheaf_context *context,
                                     const sheaf_value *function, const sheaf_value *argument,
                                     const sheaf_type *type, bool is_whole,
                                     sheaf_remote_call **out) {
    SHEAF_SCOPED sheaf_remote_call *self = sheaf_object_create(sizeof *self, destroy_remote_call);
    if (!self)
        return sheaf_no_memory();
    *self = (sheaf_remote_call){sheaf_retain(peer),
                                sheaf_peer_number(peer),
                                .type = sheaf_retain(type),
                                .is_whole = is_whole,
                                .function = sheaf_retain(function),
                                .argument = sheaf_retain(argument)};
    SHEAF_TRY(dispatch(self, context));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

static const sheaf_function_class remote_ref_class = {"remote value"};

static void destroy_remote_ref(void *object) {
    sheaf_release(((sheaf_remote_ref *)object)->remote_call);
}

const sheaf_remote_ref *sheaf_remote_ref_of(const sheaf_value *content) {
    return sheaf_function_state(content, &remote_ref_class);
}

/* A function value is the one kind that is opaque to every other executor. */
static sheaf_status make_remote_refs(const sheaf_remote_call *remote_call, const sheaf_type *type,
                                     size_t first, sheaf_value **out) {
    if (type->kind == SHEAF_STRUCT) {
        sheaf_status status = SHEAF_OK;
        sheaf_value *fields;
        SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &fields));
        for (size_t i = 0; i < type->fields.count && !status; i++)
            status =
                make_remote_refs(remote_call, type->fields.types[i],
                                 first + type->fields.first_leaf[i], &fields->fields.values[i]);
        return sheaf_struct_finish(fields, status, out);
    }
    SHEAF_SCOPED sheaf_remote_ref *ref = sheaf_object_create(sizeof *ref, destroy_remote_ref);
    if (!ref)
        return sheaf_no_memory();
    *ref = (sheaf_remote_ref){sheaf_retain(remote_call), first};
    return sheaf_function_create(type, &remote_ref_class, ref, out);
}

sheaf_status sheaf_remote_call_refs(const sheaf_remote_call *remote_call, sheaf_value **out) {
    return make_remote_refs(remote_call, remote_call->type, 0, out);
}
