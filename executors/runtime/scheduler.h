/* How lanes share their time: a fair scheduler on each, and the parallel pool across them. */
#ifndef SHEAF_EXECUTORS_RUNTIME_SCHEDULER_H
#define SHEAF_EXECUTORS_RUNTIME_SCHEDULER_H

#include "actors/actor.h"
#include "compiler/machine.h"
#include "executors/runtime/context.h"

/* The owner of the work puts this in a larger struct. */
typedef struct sheaf_time_slice sheaf_time_slice;
struct sheaf_time_slice {
    void (*work)(sheaf_time_slice *slice); /* may free the slice, or add it again */
    sheaf_call_options *call_options;      /* or NULL */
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
    sheaf_message alarm; /* to look at the engine's scratch */
    bool has_turn, has_alarm;
    unsigned deferrals;
} sheaf_scheduler;

SHEAF_MUST_USE sheaf_status sheaf_scheduler_create(const sheaf_kernels *kernels, sheaf_lane *lane,
                                                   sheaf_shared_timeline *timeline,
                                                   sheaf_scheduler **out);

/* On the scheduler's actor. The slice's `work` is called once, even if the lane closes first. */
void sheaf_scheduler_add(sheaf_scheduler *scheduler, sheaf_time_slice *slice);

/* On the scheduler's lane, after its engine has worked: sees to it that a large scratch is freed
 * once it is no longer used. */
void sheaf_scheduler_watch_scratch(sheaf_scheduler *scheduler);

/* The lanes of a runtime as one another's parallel pool: a lane that runs a large kernel shares it
 * with those that have nothing to do. */

/* An object, which must last until its lanes have been joined. */
typedef struct sheaf_parallel_pools sheaf_parallel_pools;

/* Gives a parallel pool to the engine of each of `schedulers`, none of which may have begun work.
 * Lanes are called to help only while fewer than `cores` are at work. */
SHEAF_MUST_USE sheaf_status sheaf_parallel_pools_create(const sheaf_list *schedulers, size_t cores,
                                                        sheaf_parallel_pools **out);

/* A lane calls these around its own work, and may use its parallel pool only between them. */
void sheaf_parallel_pools_begin_work(sheaf_parallel_pools *pools, size_t lane);
void sheaf_parallel_pools_end_work(sheaf_parallel_pools *pools, size_t lane);

/* How many runs of pieces lanes have done for other lanes. */
uint64_t sheaf_parallel_pools_shared_runs(const sheaf_parallel_pools *pools);

#endif
