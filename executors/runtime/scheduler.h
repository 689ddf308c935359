/* A scheduler decides whose slice of work a lane runs next, so that contexts get their fair shares.
 */
#ifndef SHEAF_EXECUTORS_RUNTIME_SCHEDULER_H
#define SHEAF_EXECUTORS_RUNTIME_SCHEDULER_H

#include "actors/actor.h"
#include "compiler/machine.h"
#include "executors/runtime/context.h"

/* The owner of the work puts this in a larger struct. */
typedef struct sheaf_time_slice sheaf_time_slice;
struct sheaf_time_slice {
    void (*work)(
        sheaf_time_slice *slice);     /* one slice; it may free the shift, or sign it on again */
    sheaf_call_options *call_options; /* or NULL */
    int64_t start;
    sheaf_time_slice *children[2];
};

/* An object that the schedulers of a runtime share. It starts zeroed. */
typedef struct sheaf_shared_timeline {
    atomic_int_least64_t now, default_used_time;
} sheaf_shared_timeline;

/* An object. But for `waiting`, only its actor touches what changes. */
typedef struct sheaf_scheduler {
    sheaf_message turn;
    sheaf_lane *lane;
    sheaf_actor *actor;
    sheaf_engine *engine;
    sheaf_shared_timeline *timeline;
    sheaf_time_slice *heap;
    atomic_size_t waiting;
    bool has_turn;
    unsigned deferrals;
} sheaf_scheduler;

SHEAF_MUST_USE sheaf_status sheaf_scheduler_create(const sheaf_kernels *kernels, sheaf_lane *lane,
                                                   sheaf_shared_timeline *timeline,
                                                   sheaf_scheduler **out);

/* On the scheduler's actor. The shift's work is called once, even if the lane closes first. */
void sheaf_scheduler_add(sheaf_scheduler *scheduler, sheaf_time_slice *slice);

#endif
