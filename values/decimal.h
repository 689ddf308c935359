/* Numbers as decimal text, whatever the locale. */
#ifndef SHEAF_VALUES_DECIMAL_H
#define SHEAF_VALUES_DECIMAL_H

#include "values/dtype.h"

typedef struct sheaf_decimal {
    char text[32]; /* terminated */
    size_t length;
} sheaf_decimal;

sheaf_decimal sheaf_decimal_of_whole(bool negative, uint64_t magnitude);

/* The fewest digits that read back as `real`, which is a value of `dtype`, a half or a float.
 * There is always a point or an exponent, except in NaN, Infinity and -Infinity. */
sheaf_decimal sheaf_decimal_of_real(sheaf_dtype dtype, double real);

#endif
