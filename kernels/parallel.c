/* Runs a long parallel loop in batches of pieces, between which it can be paused. It cannot be
 * paused while other threads work on it, and they cannot be paused at all. */
#include "kernels/parallel.h"

#include <stdint.h>
#include <time.h>

#include "base/least.h"

/* A longer piece is not shared, so that it can be paused. */
#define MOST_SHARED_PIECE_COST (16 * SHEAF_BATCH_COST)

typedef struct batch {
    const sheaf_parallel_for *whole;
    size_t first;
} batch;

static void run_batch(const void *state, size_t first, size_t end, void *scratch) {
    const batch *self = state;
    self->whole->run(self->whole->state, self->first + first, self->first + end, scratch);
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void sheaf_parallel_for_run_long(sheaf_parallel_pool *pool, const sheaf_parallel_for *parallel,
                                 void *scratch) {
    size_t piece_cost = parallel->cost / parallel->pieces + 1;
    bool may_share =
        pool && (piece_cost <= MOST_SHARED_PIECE_COST || parallel->pacing == SHEAF_NEVER_PACED);
    size_t each = 1 + SHEAF_BATCH_COST / piece_cost / (1 + parallel->slowness);
    for (batch next = {parallel, 0}; next.first < parallel->pieces;) {
        size_t threads = !may_share ? 1 : pool->threads ? pool->threads(pool) : 2;
        size_t count = parallel->pieces - next.first;
        if (threads > 1 || parallel->pacing != SHEAF_PACED)
            count = least(count, each * threads);
        sheaf_parallel_for part = {.run = run_batch,
                                   .state = &next,
                                   .pieces = count,
                                   .scratch_size = parallel->scratch_size,
                                   .cost = count * piece_cost};
        uint64_t began = nanoseconds();
        sheaf_parallel_for_run_whole(threads > 1 ? pool : NULL, &part, scratch);
        uint64_t took = nanoseconds() - began;
        if (took < SHEAF_BATCH_COST / 2)
            each *= 2;
        else if (took > 2 * SHEAF_BATCH_COST)
            each = (each + 1) / 2;
        next.first += count;
        sheaf_spend(SHEAF_PACE_WORK);
    }
}
