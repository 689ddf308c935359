#include "jobs/training/operation.h"

#include "executors/executor.h"
#include "executors/runtime/runtime.h"

sheaf_status sheaf_training_expect_idle(const sheaf_training *training) {
    if (!atomic_load(&training->is_busy))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_BUSY, "the training is in a round or an evaluation; wait for the "
                                  "future of that to settle");
}

sheaf_status sheaf_expect_may_wait(void) {
    if (!sheaf_running_lane)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "a lane may not wait for a training: use "
                      "sheaf_training_start_round or sheaf_training_start_evaluation");
}

sheaf_status sheaf_waiting_actor(const sheaf_executor *stack, sheaf_actor **out) {
    sheaf_lane *lane;
    SHEAF_TRY(sheaf_runtime_waiting_lane(stack->runtime, &lane));
    return sheaf_actor_create(lane, out);
}

static void take_step(sheaf_message *message) {
    sheaf_operation *self =
        (sheaf_operation *)((char *)message - offsetof(sheaf_operation, listener.message));
    sheaf_value *result = NULL;
    sheaf_status status = sheaf_future_outcome(self->awaited, &result);
    sheaf_release(SHEAF_TAKE(self->awaited));
    self->step(self, status, result);
}

sheaf_status sheaf_operation_begin(sheaf_training *training, const sheaf_context *context,
                                   size_t size, bool may_block, sheaf_operation **out) {
    SHEAF_TRY(sheaf_training_expect_idle(training));
    const sheaf_executor *stack = training->stack;
    SHEAF_SCOPED sheaf_actor *actor = NULL;
    may_block |= training->client_states->may_block;
    SHEAF_TRY(may_block ? sheaf_waiting_actor(stack, &actor)
                        : sheaf_actor_create(stack->actor->lane, &actor));
    sheaf_operation *self = (sheaf_operation *)sheaf_future_create(size);
    if (!self)
        return sheaf_no_memory();
    atomic_store(&training->is_busy, true);
    self->listener.actor = SHEAF_TAKE(actor);
    self->training = sheaf_retain(training);
    self->context = sheaf_retain(context);
    *out = sheaf_retain(self); /* the first reference is the steps' own */
    return SHEAF_OK;
}

void sheaf_operation_await(sheaf_operation *self, sheaf_future *future, sheaf_operation_step step) {
    SHEAF_SCOPED sheaf_future *kept = sheaf_retain(future);
    self->awaited = future;
    self->step = step;
    self->listener.message = (sheaf_message){.deliver = take_step};
    sheaf_future_listen(future, &self->listener);
}

void sheaf_operation_end(sheaf_operation *self, sheaf_status status, sheaf_value *result) {
    atomic_store(&self->training->is_busy, false);
    sheaf_release(self->training);
    sheaf_release(self->context);
    sheaf_release(self->listener.actor);
    sheaf_future_settle(&self->future, status, result);
    sheaf_release(self);
}
