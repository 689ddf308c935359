/* Running totals, for sums whose terms come a row at a time. float32 adds up in float64, and
 * float64 with its rounding error carried along, so neither drifts or stalls. Integers add up
 * exactly. */
#ifndef SHEAF_KERNELS_TOTALS_H
#define SHEAF_KERNELS_TOTALS_H

#include "values/dtype.h"

typedef union sheaf_total {
    __int128_t whole;
    struct {
        double sum, error;
    };
} sheaf_total;

/* Each takes `count` totals, and a row of as many numbers of this dtype. */
void sheaf_totals_start(sheaf_dtype dtype, size_t count, sheaf_total *totals, const void *row);
void sheaf_totals_add(sheaf_dtype dtype, size_t count, sheaf_total *totals, const void *row);

/* False if an integer does not fit the dtype, and has wrapped. */
bool sheaf_totals_read(sheaf_dtype dtype, size_t count, const sheaf_total *totals, void *row);

#endif
