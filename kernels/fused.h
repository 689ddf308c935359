/* Kernels that do the work of several elementwise operations in one pass, with the same bits. */
#ifndef SHEAF_KERNELS_FUSED_H
#define SHEAF_KERNELS_FUSED_H

#include "kernels/kernels.h"

/* The inputs are in the order of their names. `s` and `t` are single elements, and the rest whole,
 * whatever the mask says. */
typedef enum sheaf_fused_map {
    SHEAF_SCALE_BYTES,              /* cast(a) * s, from uint8 */
    SHEAF_SCALE_IF,                 /* where(t, a * s, 0) */
    SHEAF_SCALE_DIFFERENCE_IF,      /* where(t, (a - b) * s, 0) */
    SHEAF_SUBTRACT_SCALED,          /* a - b * s */
    SHEAF_ADD_SCALED,               /* a + b * s */
    SHEAF_ADD_SCALED_IF,            /* a + where(t, b * s, 0) */
    SHEAF_ADD_SCALED_DIFFERENCE,    /* a + (b - c) * s */
    SHEAF_ADD_SCALED_DIFFERENCE_IF, /* a + where(t, (b - c) * s, 0) */
    SHEAF_SIGMOID_SLOPE,            /* a * (b * (1 - b)) */
    SHEAF_TANH_SLOPE,               /* a * (1 - square(b)) */
    SHEAF_ADD_PRODUCT,              /* a + b * c */
    SHEAF_BLEND,                    /* a * s + b * t */
    SHEAF_BLEND_SQUARE,             /* a * s + square(b) * t */
    SHEAF_DIVIDE_BY_ROOT,           /* divide_or_zero(a, sqrt(b) + s) */
    SHEAF_SCALE_BY_ROOT,            /* divide_or_zero(a, sqrt(b) + s) * t */

    /* These give one bool, whatever the count. */
    SHEAF_ALL_FINITE,            /* all(isfinite(a)) */
    SHEAF_ALL_FINITE_DIFFERENCE, /* all(isfinite(a - b)) */

    /* These give one float64. They add in an order of their own, so their bits can differ. */
    SHEAF_SUM_OF_SQUARES,            /* sum(square(cast(a, float64))) */
    SHEAF_SUM_OF_SQUARES_DIFFERENCE, /* the same of a - b */
    SHEAF_FUSED_MAP_COUNT
} sheaf_fused_map;

#define SHEAF_MOST_FUSED_INPUTS 5

/* `dtype` is that of the arithmetic. NULL means that the operations have to be run apart. */
sheaf_elementwise_kernel sheaf_fused_map_find(const sheaf_kernels *kernels, sheaf_fused_map map,
                                              sheaf_dtype dtype);

#endif
