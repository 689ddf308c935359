/* A crew for tests, which does each chore as differently as it can from a thread alone. */
#ifndef SHEAF_TESTS_SUPPORT_PARALLEL_POOL_H
#define SHEAF_TESTS_SUPPORT_PARALLEL_POOL_H

#include "kernels/parallel.h"

/* It takes runs of one to three pieces from last to first, each in new scratch that is full of NaN
 * and no larger than the chore asks for. */
typedef struct contrary_crew {
    sheaf_crew crew;
    size_t chores; /* that it has been given */
} contrary_crew;

contrary_crew make_contrary_crew(void);

#endif
