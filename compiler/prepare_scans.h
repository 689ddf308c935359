/* Rewrites the scans of a function before it becomes a routine. */
#ifndef SHEAF_COMPILER_PREPARE_SCANS_H
#define SHEAF_COMPILER_PREPARE_SCANS_H

#include "computations/computation.h"

/* A function that gives the same as `computation`. It may have no captures, and take what that
 * captures at the front of its argument: the leaves then come in the same order. */
SHEAF_MUST_USE sheaf_status sheaf_prepare_scans(const sheaf_computation *computation,
                                                sheaf_computation **out);

#endif
