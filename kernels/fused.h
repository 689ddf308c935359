/* Kernels that do the work of several elementwise operations in one pass, with the same bits. Each
 * lookup gives NULL where the operations have to be run apart. */
#ifndef SHEAF_KERNELS_FUSED_H
#define SHEAF_KERNELS_FUSED_H

#include "kernels/kernels.h"

/* The inputs are in the order of their names. `s` and `t` are single elements, and the rest whole,
 * whatever the mask says. */
typedef enum sheaf_fused_map {
    SHEAF_ADD_SCALED,      /* a + b * s */
    SHEAF_SUBTRACT_SCALED, /* a - b * s */
    SHEAF_ADD_SCALED_IF,   /* a + where(t, b * s, 0) */
    SHEAF_SCALE_BYTES,     /* cast(a) * s, from uint8 */
    SHEAF_FUSED_MAP_COUNT
} sheaf_fused_map;

/* `dtype` is that of the result. */
sheaf_elementwise_kernel sheaf_fused_map_find(const sheaf_kernels *kernels, sheaf_fused_map map,
                                              sheaf_dtype dtype);

/* all(isfinite(x)), which gives one bool: `outer` and `inner` must be 1. */
sheaf_reduction_kernel sheaf_all_finite_find(const sheaf_kernels *kernels, sheaf_dtype dtype);

#endif
