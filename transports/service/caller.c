/* The far end of one link: the work and the values that a worker has for it. */
#include "executors/runtime/runtime.h"
#include "executors/runtime/scheduler.h"
#include "transports/service/worker.h"

static sheaf_future *sweep_lane(void *scheduler, void *unused) {
    (void)unused;
    sheaf_engine_evict_unused(((sheaf_scheduler *)scheduler)->engine);
    return sheaf_future_ready(NULL);
}

/* Or the constants of its programs would stay in the budget until each lane compiles another. */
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
    sheaf_caller *caller = sheaf_object_create(sizeof *caller, destroy_caller);
    if (!caller)
        return sheaf_no_memory();
    caller->worker = sheaf_retain(worker);
    sheaf_status status = sheaf_actor_create(choose_lane(worker), &caller->actor);
    if (!status)
        status = sheaf_worker_untimed_context(worker, &caller->context);
    if (status)
        sheaf_release(caller);
    else
        *out = caller;
    return status;
}

static sheaf_future *clear_value_store(void *state, void *unused) {
    (void)unused;
    sheaf_id_map_clear(&((sheaf_caller *)state)->value_store);
    return sheaf_future_ready(NULL);
}

void sheaf_caller_dismiss(sheaf_caller *caller) {
    sheaf_context_cancel(caller->context);
    sheaf_release(sheaf_actor_run(caller->actor, clear_value_store, caller));
}

static sheaf_future *call_off(void *context, sheaf_status error) {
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
    return sheaf_future_catch(sheaf_future_catch(work, call_off, context),
                              has_data ? disclose_with_data : disclose, caller->worker);
}

sheaf_status sheaf_caller_expect_room(const sheaf_caller *caller) {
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
