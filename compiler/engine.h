/* The inside of an engine. */
#ifndef SHEAF_COMPILER_ENGINE_H
#define SHEAF_COMPILER_ENGINE_H

#include "compiler/routine.h"

enum {
    SHEAF_CACHE_SETS = 64,
    SHEAF_CACHE_WAYS = 4
};

struct sheaf_engine {
    sheaf_kernels *kernels;
    sheaf_crew *crew; /* borrowed from whoever made the engine, or NULL */

    /* Plans run one at a time and keep nothing there, so they all share the scratch. */
    char *scratch;
    size_t scratch_size;
    void *scratch_block;

    sheaf_routine *routines[SHEAF_CACHE_SETS][SHEAF_CACHE_WAYS]; /* most recently used first */
};

/* The routine of `computation`, compiled now unless it is in the cache. */
SHEAF_MUST_USE sheaf_status sheaf_engine_routine(sheaf_engine *engine,
                                                 const sheaf_computation *computation,
                                                 sheaf_routine **out);

/* Grows the scratch to at least `size` bytes. It may move, and it never shrinks. */
SHEAF_MUST_USE sheaf_status sheaf_engine_reserve(sheaf_engine *engine, size_t size);

#endif
