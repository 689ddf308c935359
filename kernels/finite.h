#ifndef SHEAF_KERNELS_FINITE_H
#define SHEAF_KERNELS_FINITE_H

#include "kernels/kernels.h"

/* all(isfinite(x)), which gives one bool: `outer` and `inner` must be 1. NULL where the two
 * operations have to be run apart. */
sheaf_reduction_kernel sheaf_all_finite_find(const sheaf_kernels *kernels, sheaf_dtype dtype);

#endif
