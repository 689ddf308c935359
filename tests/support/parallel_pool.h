/* A parallel pool for tests, which does each parallel loop as differently as it can from a thread
 * alone. */
#ifndef SHEAF_TESTS_SUPPORT_PARALLEL_POOL_H
#define SHEAF_TESTS_SUPPORT_PARALLEL_POOL_H

#include "kernels/parallel.h"

/* It takes runs of one to three pieces from last to first, each in new scratch that is full of NaN
 * and no larger than the parallel loop asks for. */
typedef struct reversing_pool {
    sheaf_parallel_pool pool;
    size_t parallels; /* that it has been given */
} reversing_pool;

reversing_pool make_reversing_pool(void);

#endif
