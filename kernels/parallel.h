/* How a kernel shares its work with threads that would otherwise idle. */
#ifndef SHEAF_KERNELS_PARALLEL_H
#define SHEAF_KERNELS_PARALLEL_H

#include <stddef.h>

/* Costs are estimates of nanoseconds on one core. Below this one, sharing loses. */
#define SHEAF_LEAST_SHARED_COST 16000
#define SHEAF_MULTIPLY_ADDS_PER_COST 32

/* Work in pieces, which its shape alone fixes. They are done in runs, of any length, in any order
 * and on any thread. So no piece may touch what another writes, nor depend on the run it is in. */
typedef struct sheaf_chore {
    /* Does the pieces from `first` up to `end`. `scratch` is for this call alone. */
    void (*run)(const void *state, size_t first, size_t end, void *scratch);
    const void *state;
    size_t pieces;
    size_t scratch_size; /* in bytes, at SHEAF_SCRATCH_ALIGNMENT */
    size_t cost;         /* of all the pieces */
} sheaf_chore;

/* Its implementation puts this first in a larger struct. One thread uses it, for one chore at a
 * time. */
typedef struct sheaf_crew sheaf_crew;
struct sheaf_crew {
    void (*share)(sheaf_crew *crew, const sheaf_chore *chore, void *scratch);
};

/* Returns when every piece is done. `scratch` serves the calling thread, which does them all if
 * `crew` is NULL. */
static inline void sheaf_crew_run(sheaf_crew *crew, const sheaf_chore *chore, void *scratch) {
    if (crew && chore->cost >= SHEAF_LEAST_SHARED_COST && chore->pieces > 1)
        crew->share(crew, chore, scratch);
    else
        chore->run(chore->state, 0, chore->pieces, scratch);
}

#endif
