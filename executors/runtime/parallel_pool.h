/* The lanes of a runtime as one another's crew: a lane that runs a large kernel shares it with
 * those that have nothing to do. */
#ifndef SHEAF_EXECUTORS_RUNTIME_PARALLEL_POOL_H
#define SHEAF_EXECUTORS_RUNTIME_PARALLEL_POOL_H

#include "executors/runtime/scheduler.h"

/* An object, which must last until its lanes have been joined. */
typedef struct sheaf_crews sheaf_crews;

/* Gives a crew to the engine of each of `rotas`, none of which may have begun work. Lanes are
 * called to help only while fewer than `cores` are at work. */
SHEAF_MUST_USE sheaf_status sheaf_crews_create(const sheaf_list *rotas, size_t cores,
                                               sheaf_crews **out);

/* A lane calls these around its own work, and may use its crew only between them. */
void sheaf_crews_clock_in(sheaf_crews *crews, size_t lane);
void sheaf_crews_clock_out(sheaf_crews *crews, size_t lane);

/* How many runs of pieces lanes have done for other lanes. */
uint64_t sheaf_crews_favours(const sheaf_crews *crews);

#endif
