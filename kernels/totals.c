/* Running totals that do not drift: in float64, compensated, or in 128-bit integers. */
#include "kernels/totals.h"

#include <math.h>

#include "kernels/pace.h"
#include "kernels/scalar/elements.h"

/* Knuth's two-sum. */
static void add_compensated(sheaf_total *total, double term) {
    double sum = total->sum + term, added = sum - total->sum;
    total->error += (total->sum - (sum - added)) + (term - added);
    total->sum = sum;
}

/* The error of a sum that is not finite is NaN, and an error of zero would undo a sign of zero. */
static double corrected(const sheaf_total *total) {
    return isfinite(total->error) && total->error != 0 ? total->sum + total->error : total->sum;
}

#define DEFINE(DTYPE, start, add, result, fits)                                                    \
    static void start_##DTYPE(size_t count, sheaf_total *total, const void *row) {                 \
        for (const element_##DTYPE *x = row; count--; x++, total++)                                \
            *total = (sheaf_total){start};                                                         \
    }                                                                                              \
    static void add_##DTYPE(size_t count, sheaf_total *total, const void *row) {                   \
        for (const element_##DTYPE *x = row; count--; x++, total++)                                \
            (add);                                                                                 \
    }                                                                                              \
    static bool read_##DTYPE(size_t count, const sheaf_total *total, void *row) {                  \
        bool all_fit = true;                                                                       \
        for (element_##DTYPE *x = row; count--; x++, total++) {                                    \
            *x = (element_##DTYPE)(result);                                                        \
            all_fit &= (fits);                                                                     \
        }                                                                                          \
        return all_fit;                                                                            \
    }

EACH_INTEGER(DEFINE, .whole = +*x, total->whole += *x, total->whole, *x == total->whole)
DEFINE(FLOAT32, .sum = *x, total->sum += *x, total->sum, true)
DEFINE(FLOAT64, .sum = *x, add_compensated(total, *x), corrected(total), true)

#define ENTRY(DTYPE, ...) [SHEAF_##DTYPE] = {start_##DTYPE, add_##DTYPE, read_##DTYPE},

static const struct {
    void (*start)(size_t count, sheaf_total *totals, const void *row);
    void (*add)(size_t count, sheaf_total *totals, const void *row);
    bool (*read)(size_t count, const sheaf_total *totals, void *row);
} kernels[SHEAF_DTYPE_COUNT] = {EACH_NUMBER(ENTRY, )};

void sheaf_totals_start(sheaf_dtype dtype, size_t count, sheaf_total *totals, const void *row) {
    SHEAF_EACH_RUN (at, length, count)
        kernels[dtype].start(length, totals + at,
                             (const char *)row + at * sheaf_dtypes[dtype].size);
}

void sheaf_totals_add(sheaf_dtype dtype, size_t count, sheaf_total *totals, const void *row) {
    SHEAF_EACH_RUN (at, length, count)
        kernels[dtype].add(length, totals + at, (const char *)row + at * sheaf_dtypes[dtype].size);
}

bool sheaf_totals_read(sheaf_dtype dtype, size_t count, const sheaf_total *totals, void *row) {
    bool all_fit = true;
    SHEAF_EACH_RUN (at, length, count)
        all_fit &=
            kernels[dtype].read(length, totals + at, (char *)row + at * sheaf_dtypes[dtype].size);
    return all_fit;
}
