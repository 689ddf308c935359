/* The lanes of a runtime as one another's parallel pool: a lane that runs a large kernel shares it
 * with those that have nothing to do. */
#ifndef SHEAF_EXECUTORS_RUNTIME_PARALLEL_POOL_H
#define SHEAF_EXECUTORS_RUNTIME_PARALLEL_POOL_H

#include "executors/runtime/scheduler.h"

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
