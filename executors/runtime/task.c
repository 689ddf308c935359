/* Runs long work on a lane in slices, through the lane's scheduler. */
#include "executors/executor.h"

#include "executors/runtime/runtime.h"

typedef struct task {
    sheaf_future future;
    sheaf_listener listener; /* one of these two holds a reference to the whole between slices */
    sheaf_time_slice scheduled;
    sheaf_executor *executor;
    sheaf_scheduler *scheduler;
    sheaf_machine machine;
    sheaf_task_slice slice;
    void *state;
} task;

static sheaf_status run_slice(task *self, sheaf_value **out) {
    const sheaf_runtime *runtime = self->executor->runtime;
    sheaf_release(self->machine.awaited);
    self->machine.awaited = NULL;
    SHEAF_TRY(sheaf_actor_refusal(self->scheduler->actor));
    SHEAF_TRY(sheaf_context_check(self->machine.context));
    sheaf_account *account;
    SHEAF_TRY(sheaf_context_account(self->machine.context, runtime, &account));
    self->machine.fuel = SHEAF_SLICE_FUEL;
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_parallel_pools_begin_work(runtime->pools, self->executor->lane);
    sheaf_status status = self->slice(self->state, &self->machine, out);
    sheaf_parallel_pools_end_work(runtime->pools, self->executor->lane);
    sheaf_account_enter(before);
    return status;
}

static void finish(task *self, sheaf_status status, sheaf_value *result) {
    sheaf_release(self->state);
    sheaf_release(self->machine.context);
    sheaf_release(self->executor);
    sheaf_future_settle(&self->future, status, result);
    sheaf_release(self);
}

static void advance(sheaf_time_slice *scheduled) {
    task *self = SHEAF_CONTAINER(scheduled, task, scheduled);
    sheaf_value *result = NULL;
    sheaf_status status = run_slice(self, &result);
    if (status != sheaf_suspended())
        finish(self, status, result);
    else if (self->machine.awaited)
        sheaf_future_listen(self->machine.awaited, &self->listener);
    else /* by message, so that it is queued again only after this slice has been charged */
        sheaf_actor_post(self->scheduler->actor, &self->listener.message);
}

static void enqueue_slice(sheaf_message *message) {
    task *self = SHEAF_CONTAINER(message, task, listener);
    sheaf_scheduler_add(self->scheduler, &self->scheduled);
}

sheaf_future *sheaf_task_start(const sheaf_request *request, sheaf_task_slice slice, void *state) {
    task *self = state ? (task *)sheaf_future_create(sizeof *self) : NULL;
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), state);
    sheaf_executor *executor = self->executor = sheaf_retain(request->executor);
    self->scheduler = executor->runtime->schedulers->items[executor->lane];
    self->listener = (sheaf_listener){{.deliver = enqueue_slice}, self->scheduler->actor};
    self->scheduled =
        (sheaf_time_slice){.work = advance, .call_options = request->context->call_options};
    self->machine.engine = self->scheduler->engine;
    self->machine.context = sheaf_retain(request->context);
    self->machine.step_limit =
        request->context->call_options ? request->context->call_options->step_limit : 0;
    self->slice = slice;
    self->state = state;
    sheaf_retain(self);
    sheaf_actor_post(self->scheduler->actor, &self->listener.message);
    return &self->future;
}
