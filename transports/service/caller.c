/* A worker's state for one caller: supervising its work, and storing its values. */
#include "executors/runtime/runtime.h"
#include "executors/runtime/scheduler.h"
#include "transports/service/worker.h"

static sheaf_future *sweep_lane(void *scheduler, void *unused) {
    (void)unused;
    sheaf_engine_evict_unused(((sheaf_scheduler *)scheduler)->engine);
    return sheaf_future_ready(NULL);
}

/* Otherwise the constants of a caller's programs would stay charged until each lane compiles
 * another. */
static void sweep_lanes(const sheaf_runtime *runtime) {
    for (size_t i = 0; i < runtime->schedulers->count; i++) {
        sheaf_scheduler *scheduler = runtime->schedulers->items[i];
        sheaf_release(sheaf_actor_run(scheduler->actor, sweep_lane, scheduler));
    }
}

static void destroy_caller(void *object) {
    sheaf_caller *caller = object;
    sweep_lanes(caller->worker->stack->runtime);
    sheaf_id_map_clear(&caller->value_store);
    sheaf_release(caller->context);
    sheaf_release(caller->actor);
    sheaf_release(caller->worker);
}

static sheaf_lane *choose_lane(sheaf_worker *worker) {
    const sheaf_runtime *runtime = worker->stack->runtime;
    if (worker->options.approve)
        return runtime->io;
    return runtime->lanes->items[atomic_fetch_add(&worker->serial, 1) % runtime->lanes->count];
}

sheaf_status sheaf_caller_create(sheaf_worker *worker, sheaf_caller **out) {
    SHEAF_SCOPED sheaf_caller *caller = sheaf_object_create(sizeof *caller, destroy_caller);
    if (!caller)
        return sheaf_no_memory();
    caller->worker = sheaf_retain(worker);
    SHEAF_TRY(sheaf_actor_create(choose_lane(worker), &caller->actor));
    SHEAF_TRY(sheaf_worker_untimed_context(worker, &caller->context));
    *out = SHEAF_TAKE(caller);
    return SHEAF_OK;
}

static sheaf_future *clear_value_store(void *state, void *unused) {
    (void)unused;
    sheaf_id_map_clear(&((sheaf_caller *)state)->value_store);
    return sheaf_future_ready(NULL);
}

void sheaf_caller_disconnect(sheaf_caller *caller) {
    sheaf_context_cancel(caller->context);
    sheaf_release(sheaf_actor_run(caller->actor, clear_value_store, caller));
}

static sheaf_future *propagate_cancel(void *context, sheaf_status error) {
    if (error->code == SHEAF_CANCELLED)
        sheaf_context_cancel(context);
    return sheaf_future_failed(sheaf_retain(error));
}

static sheaf_future *disclose(void *worker, sheaf_status error) {
    return sheaf_future_failed(sheaf_worker_disclose(worker, false, error));
}

static sheaf_future *disclose_with_data(void *worker, sheaf_status error) {
    return sheaf_future_failed(sheaf_worker_disclose(worker, true, error));
}

sheaf_future *sheaf_caller_supervise(const sheaf_caller *caller, sheaf_context *context,
                                     bool has_data, sheaf_future *work) {
    work = sheaf_cancellation_guard(caller->context->call_options->cancellation, work);
    return sheaf_future_catch(sheaf_future_catch(work, propagate_cancel, context),
                              has_data ? disclose_with_data : disclose, caller->worker);
}

sheaf_status sheaf_caller_expect_room(const sheaf_caller *caller) {
    SHEAF_ASSERT(sheaf_is_on_actor(caller->actor));
    size_t most = caller->worker->options.max_values;
    if (caller->held < most)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_OVER_BUDGET,
        "the caller holds the worker's limit of %zu values; release some, or raise "
        "its --max-values",
        most);
}

sheaf_future *sheaf_caller_reply(const sheaf_caller *caller, const ProtobufCMessage *reply) {
    sheaf_charged_buffer *charged;
    SHEAF_TRY_ASYNC(sheaf_charged_buffer_pack(caller->worker->account, reply, &charged));
    return sheaf_future_of(SHEAF_OK, charged);
}

static void destroy_stored_value(void *object) {
    sheaf_stored_value *self = object;
    sheaf_release(self->item);
    sheaf_release(self->charge);
    sheaf_release(self->context);
    sheaf_release(self->leaves);
    sheaf_release(self->lineages);
}

void sheaf_caller_forget(sheaf_caller *caller, uint64_t number) {
    SHEAF_ASSERT(sheaf_is_on_actor(caller->actor));
    const sheaf_stored_value *found = sheaf_id_map_find(&caller->value_store, number);
    if (found)
        sheaf_context_cancel(found->context);
    caller->held -= sheaf_id_map_remove(&caller->value_store, number);
}

sheaf_status sheaf_caller_store(sheaf_caller *caller, uint64_t number, sheaf_stored_value parts) {
    sheaf_caller_forget(caller, number);
    SHEAF_TRY(sheaf_caller_expect_room(caller));
    SHEAF_SCOPED sheaf_stored_value *self = sheaf_object_create(sizeof *self, destroy_stored_value);
    if (!self)
        return sheaf_no_memory();
    *self = (sheaf_stored_value){sheaf_retain(parts.item),     sheaf_retain(parts.charge),
                                 sheaf_retain(parts.context),  sheaf_retain(parts.leaves),
                                 sheaf_retain(parts.lineages), parts.has_data};
    sheaf_status status = sheaf_id_map_put(&caller->value_store, number, self);
    caller->held += !status;
    return status;
}

sheaf_status sheaf_lacks_item(void) {
    static const sheaf_constant_error lack = {
        .error = {.code = SHEAF_UNAVAILABLE,
                  .message = "the worker no longer holds a value that the call needs, as "
                             "after a restart; make that value again"}};
    return (sheaf_status)&lack.error;
}
