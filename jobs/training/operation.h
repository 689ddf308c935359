/* A round or an evaluation in progress: steps that have a training to themselves, each of which
 * runs when a future has settled. Going from one to the next cannot fail, so a step is never
 * skipped, even without memory or at the runtime's shutdown. */
#ifndef SHEAF_JOBS_TRAINING_OPERATION_H
#define SHEAF_JOBS_TRAINING_OPERATION_H

#include "actors/future.h"
#include "jobs/training/training.h"

typedef struct sheaf_operation sheaf_operation;

/* Takes the outcome of what was awaited. It must await something else, or end the operation. */
typedef void (*sheaf_operation_step)(sheaf_operation *operation, sheaf_status status,
                                     sheaf_value *result);

/* Each kind may put this first in a larger struct. */
struct sheaf_operation {
    sheaf_future future;
    sheaf_listener listener;
    sheaf_future *awaited;
    sheaf_operation_step step;
    sheaf_training *training;
    sheaf_context *context;
};

/* Gives a reference to the future of a zeroed operation of `size` bytes, or SHEAF_BUSY. Steps run
 * on a lane, or if they `may_block` on a thread that may wait. */
SHEAF_MUST_USE sheaf_status sheaf_operation_begin(sheaf_training *training,
                                                  const sheaf_context *context, size_t size,
                                                  bool may_block, sheaf_operation **out);

/* Takes `future`. The step may run on another thread before this returns. */
void sheaf_operation_await(sheaf_operation *self, sheaf_future *future, sheaf_operation_step step);

/* The last step. The training is free again before anyone sees the outcome. */
void sheaf_operation_end(sheaf_operation *self, sheaf_status status, sheaf_value *result);

/* An actor on such a thread. */
SHEAF_MUST_USE sheaf_status sheaf_waiting_actor(const sheaf_executor *stack, sheaf_actor **out);

/* For a blocking call to ask first, since its operation would go on after the wait was refused. */
SHEAF_MUST_USE sheaf_status sheaf_expect_may_wait(void);

#endif
