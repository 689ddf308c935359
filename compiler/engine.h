/* The inside of an engine. */
#ifndef SHEAF_COMPILER_ENGINE_H
#define SHEAF_COMPILER_ENGINE_H

#include "compiler/fiber.h"
#include "compiler/routine.h"
#include "values/tensor_pool.h"

enum {
    SHEAF_CACHE_SETS = 64,
    SHEAF_CACHE_WAYS = 4,
};

/* The bytes of scratch that are kept: for good; after a call with a memory budget, which they would
 * otherwise outlast; and after any other call, while they are in use. */
enum {
    SHEAF_SMALL_SCRATCH = 8 << 20,
    SHEAF_BUDGETED_SCRATCH = 64 << 20,
    SHEAF_MOST_KEPT_SCRATCH = 1 << 30
};

struct sheaf_engine {
    sheaf_kernels *kernels;
    sheaf_parallel_pool *pool; /* borrowed from whoever made the engine, or NULL */

    /* Plans run one at a time and keep nothing there, so they all share the scratch. One that
     * is paused takes it along. */
    char *scratch;
    size_t scratch_size;
    void *scratch_block;
    size_t most_used; /* of the scratch, since sheaf_engine_free_unused_scratch */

    sheaf_fiber *idle_fiber; /* or NULL */

    sheaf_tensor_pool tensor_pool;
    sheaf_prefetch prefetch;

    sheaf_routine *routines[SHEAF_CACHE_SETS][SHEAF_CACHE_WAYS]; /* most recently used first */
};

/* The routine of `computation`, compiled now unless it is in the cache. */
SHEAF_MUST_USE sheaf_status sheaf_engine_routine(sheaf_engine *engine,
                                                 const sheaf_computation *computation,
                                                 sheaf_routine **out);

/* A block for a kernel to work in, or NULL. It is not cleared. Free it with sheaf_free. */
void *sheaf_allocate_scratch(size_t count, size_t size);

/* Faults in the huge pages of a scratch that holds nothing yet, pausing between them. A kernel that
 * writes down a column would fault in hundreds between two pauses. */
void sheaf_touch_scratch(char *scratch, size_t size);

/* Replaces the scratch with one of `size` bytes. */
SHEAF_MUST_USE sheaf_status sheaf_engine_grow_scratch(sheaf_engine *engine, size_t size);

/* Makes sure of a scratch of at least `size` bytes, which is about to be used. */
SHEAF_MUST_USE static inline sheaf_status sheaf_engine_use_scratch(sheaf_engine *engine,
                                                                   size_t size) {
    if (engine->most_used < size)
        engine->most_used = size;
    return engine->scratch && size <= engine->scratch_size
               ? SHEAF_OK
               : sheaf_engine_grow_scratch(engine, size);
}

/* Frees what is not kept between calls: the tensor pool, and a very large scratch. */
void sheaf_engine_trim(sheaf_engine *engine);

#endif
