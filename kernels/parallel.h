/* How a kernel shares its work with threads that would otherwise idle. */
#ifndef SHEAF_KERNELS_PARALLEL_H
#define SHEAF_KERNELS_PARALLEL_H

#include <stdbool.h>

#include "kernels/pace.h"

/* Costs are estimates of nanoseconds on one core. Cheaper work is not worth sharing. */
#define SHEAF_LEAST_SHARED_COST 16000
#define SHEAF_MULTIPLY_ADDS_PER_COST 32

/* A longer loop runs in batches of about this much for each thread. */
#define SHEAF_BATCH_COST ((size_t)500000)

/* How much of its work a loop's `run` reports (kernels/pace.h). */
typedef enum sheaf_pacing {
    SHEAF_PARTLY_PACED,
    SHEAF_PACED,      /* all, so a thread that works alone needs no batches */
    SHEAF_NEVER_PACED /* none, so nothing is gained by keeping a long piece from other threads */
} sheaf_pacing;

/* A parallel loop. How the work is split into pieces depends only on its shape. Pieces are done in
 * runs of any length, in any order and on any thread, so none may touch what another writes, or
 * depend on the run that it is in. */
typedef struct sheaf_parallel_for {
    /* Does the pieces from `first` up to `end`. `scratch` is for this call alone. */
    void (*run)(const void *state, size_t first, size_t end, void *scratch);
    const void *state;
    size_t pieces;
    size_t scratch_size; /* in bytes, at SHEAF_SCRATCH_ALIGNMENT */
    size_t cost;         /* of all the pieces */
    size_t slowness;     /* by how many times its cost it may exceed that */
    sheaf_pacing pacing;
} sheaf_parallel_for;

/* Its implementation puts this first in a larger struct. One thread uses it, for one parallel loop
 * at a time. */
typedef struct sheaf_parallel_pool sheaf_parallel_pool;
struct sheaf_parallel_pool {
    void (*share)(sheaf_parallel_pool *pool, const sheaf_parallel_for *parallel, void *scratch);
    size_t (*threads)(sheaf_parallel_pool *pool); /* that a loop would get now; may be NULL */
};

/* The two halves of sheaf_parallel_for_run. */
void sheaf_parallel_for_run_long(sheaf_parallel_pool *pool, const sheaf_parallel_for *parallel,
                                 void *scratch);

static inline void sheaf_parallel_for_run_whole(sheaf_parallel_pool *pool,
                                                const sheaf_parallel_for *parallel, void *scratch) {
    if (pool && parallel->cost >= SHEAF_LEAST_SHARED_COST && parallel->pieces > 1)
        pool->share(pool, parallel, scratch);
    else
        parallel->run(parallel->state, 0, parallel->pieces, scratch);
}

/* Returns when every piece is done. `scratch` serves the calling thread, which does them all if
 * `pool` is NULL. */
static inline void sheaf_parallel_for_run(sheaf_parallel_pool *pool,
                                          const sheaf_parallel_for *parallel, void *scratch) {
    if (parallel->cost * (1 + parallel->slowness) > 2 * SHEAF_BATCH_COST && parallel->pieces > 1)
        sheaf_parallel_for_run_long(pool, parallel, scratch);
    else
        sheaf_parallel_for_run_whole(pool, parallel, scratch);
}

#endif
