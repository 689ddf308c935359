/* Giving a written number its dtype. */
#include <math.h>
#include <string.h>

#include "values/decimal.h"

sheaf_number sheaf_number_of_integer(int64_t integer) {
    return (sheaf_number){.written_whole = true,
                          .exact = true,
                          .negative = integer < 0,
                          .magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer,
                          .real = (double)integer,
                          .single = (float)integer};
}

sheaf_number sheaf_number_of_real(double real) {
    bool exact = fabs(real) < 0x1p64 && real == floor(real);
    return (sheaf_number){.exact = exact,
                          .negative = signbit(real),
                          .magnitude = exact ? (uint64_t)fabs(real) : 0,
                          .real = real,
                          .single = (float)real};
}

static sheaf_status refuse(sheaf_number number, const char *reason, sheaf_dtype dtype) {
    sheaf_decimal decimal = number.exact && number.written_whole
                                ? sheaf_decimal_of_whole(number.negative, number.magnitude)
                                : sheaf_decimal_of_real(SHEAF_FLOAT64, number.real);
    return sheaf_fail(SHEAF_INVALID, "%s %s %s", decimal.text, reason, sheaf_dtypes[dtype].name);
}

static void store_low_bytes(uint64_t bits, size_t size, void *element) {
    if (size == 1)
        *(uint8_t *)element = (uint8_t)bits;
    else if (size == 2)
        *(uint16_t *)element = (uint16_t)bits;
    else if (size == 4)
        *(uint32_t *)element = (uint32_t)bits;
    else
        *(uint64_t *)element = bits;
}

static sheaf_status store_integer(sheaf_number number, sheaf_dtype dtype, void *element) {
    if (!number.exact && !(fabs(number.real) >= 0x1p64))
        return refuse(number, "is not a whole number, so it does not fit", dtype);
    size_t size = sheaf_dtypes[dtype].size;
    uint64_t largest = UINT64_MAX >> (64 - 8 * size);
    if (sheaf_dtype_in(dtype, SHEAF_SIGNED))
        largest = largest / 2 + number.negative;
    else if (number.negative)
        largest = 0;
    if (!number.exact || number.magnitude > largest)
        return refuse(number, "is out of range for", dtype);
    store_low_bytes(number.negative ? -number.magnitude : number.magnitude, size, element);
    return SHEAF_OK;
}

static sheaf_status store_float(sheaf_number number, sheaf_dtype dtype, void *element) {
    if (dtype == SHEAF_FLOAT64)
        *(double *)element = number.real;
    else if (dtype == SHEAF_FLOAT32)
        *(float *)element = number.single;
    else
        *(uint16_t *)element = sheaf_half_narrow(dtype, number.real);
    if (isfinite(number.real) && isinf(sheaf_real_at(dtype, element, 0)))
        return refuse(number, "is out of range for", dtype);
    return SHEAF_OK;
}

sheaf_status sheaf_number_store(sheaf_number number, sheaf_dtype dtype, void *element) {
    if (sheaf_dtype_in(dtype, SHEAF_INTEGERS))
        return store_integer(number, dtype, element);
    if (sheaf_dtype_in(dtype, SHEAF_HALVES | SHEAF_FLOATS))
        return store_float(number, dtype, element);
    if (!sheaf_dtype_in(dtype, SHEAF_COMPLEXES))
        return refuse(number, "is a number, so it does not fit", dtype);
    memset(element, 0, sheaf_dtypes[dtype].size);
    return store_float(number, sheaf_complex_part(dtype), element);
}
