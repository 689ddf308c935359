#include "executors/task.h"

#include "executors/runtime.h"

typedef struct task {
    sheaf_future future;
    sheaf_listener listener; /* holds a reference to the whole between slices */
    sheaf_executor *executor;
    sheaf_machine machine;
    sheaf_task_slice slice;
    void *state;
} task;

static sheaf_status run_slice(task *self, sheaf_value **out) {
    sheaf_release(self->machine.awaited);
    self->machine.awaited = NULL;
    SHEAF_TRY(sheaf_actor_refusal(self->listener.actor));
    SHEAF_TRY(sheaf_context_check(self->machine.context));
    self->machine.fuel = SHEAF_SLICE_FUEL;
    return self->slice(self->state, &self->machine, out);
}

static void finish(task *self, sheaf_status status, sheaf_value *result) {
    sheaf_release(self->state);
    sheaf_release(self->machine.context);
    sheaf_release(self->executor);
    sheaf_future_settle(&self->future, status, result);
    sheaf_release(self);
}

static void advance(sheaf_message *message) {
    task *self = (task *)((char *)message - offsetof(task, listener));
    sheaf_value *result = NULL;
    sheaf_status status = run_slice(self, &result);
    if (status != sheaf_suspended())
        finish(self, status, result);
    else if (self->machine.awaited)
        sheaf_future_listen(self->machine.awaited, &self->listener);
    else
        sheaf_actor_post(self->listener.actor, message);
}

sheaf_future *sheaf_task_start(const sheaf_request *request, sheaf_task_slice slice, void *state) {
    task *self = state ? (task *)sheaf_future_create(sizeof *self) : NULL;
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), state);
    sheaf_executor *executor = request->executor;
    self->listener = (sheaf_listener){{.deliver = advance}, executor->actor};
    self->executor = sheaf_retain(executor);
    self->machine.engine = executor->runtime->engines->items[executor->lane];
    self->machine.context = sheaf_retain(request->context);
    self->slice = slice;
    self->state = state;
    sheaf_retain(self);
    advance(&self->listener.message);
    return &self->future;
}
