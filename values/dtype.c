/* The table of dtypes, 16-bit floats, and reading elements as numbers. */
#include "values/dtype.h"

#include <math.h>
#include <string.h>

const sheaf_dtype_info sheaf_dtypes[SHEAF_DTYPE_COUNT] = {
    [SHEAF_BOOL] = {"bool", 1, SHEAF_BOOLEANS},
    [SHEAF_INT8] = {"int8", 1, SHEAF_SIGNED},
    [SHEAF_INT16] = {"int16", 2, SHEAF_SIGNED},
    [SHEAF_INT32] = {"int32", 4, SHEAF_SIGNED},
    [SHEAF_INT64] = {"int64", 8, SHEAF_SIGNED},
    [SHEAF_UINT8] = {"uint8", 1, SHEAF_UNSIGNED},
    [SHEAF_UINT16] = {"uint16", 2, SHEAF_UNSIGNED},
    [SHEAF_UINT32] = {"uint32", 4, SHEAF_UNSIGNED},
    [SHEAF_UINT64] = {"uint64", 8, SHEAF_UNSIGNED},
    [SHEAF_FLOAT16] = {"float16", 2, SHEAF_HALVES},
    [SHEAF_BFLOAT16] = {"bfloat16", 2, SHEAF_HALVES},
    [SHEAF_FLOAT32] = {"float32", 4, SHEAF_FLOATS},
    [SHEAF_FLOAT64] = {"float64", 8, SHEAF_FLOATS},
    [SHEAF_COMPLEX64] = {"complex64", 8, SHEAF_COMPLEXES},
    [SHEAF_COMPLEX128] = {"complex128", 16, SHEAF_COMPLEXES},
    [SHEAF_STR] = {"str", sizeof(sheaf_string), SHEAF_STRINGS},
};

static bool spells(const char *word, const char *name, size_t length) {
    return strlen(word) == length && !memcmp(word, name, length);
}

bool sheaf_dtype_named(const char *name, size_t length, sheaf_dtype *out) {
    for (sheaf_dtype dtype = 0; dtype < SHEAF_DTYPE_COUNT; dtype++)
        if (spells(sheaf_dtypes[dtype].name, name, length) ||
            (dtype == SHEAF_STR && spells("string", name, length))) {
            *out = dtype;
            return true;
        }
    return false;
}

sheaf_float_format sheaf_float_format_of(sheaf_dtype dtype) {
    static const sheaf_float_format formats[SHEAF_DTYPE_COUNT] = {
        [SHEAF_FLOAT16] = {10, -14},
        [SHEAF_BFLOAT16] = {7, -126},
        [SHEAF_FLOAT32] = {23, -126},
        [SHEAF_FLOAT64] = {52, -1022},
    };
    return formats[dtype];
}

static float float_of_bits(uint32_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

float sheaf_half_widen(sheaf_dtype dtype, uint16_t bits) {
    if (dtype == SHEAF_BFLOAT16)
        return float_of_bits((uint32_t)bits << 16);
    uint32_t exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent - 15 + 127;
    float magnitude =
        exponent ? float_of_bits(wide_exponent << 23 | fraction << 13) : (float)fraction * 0x1p-24F;
    return bits & 0x8000 ? -magnitude : magnitude;
}

uint16_t sheaf_half_narrow(sheaf_dtype dtype, double number) {
    sheaf_float_format format = sheaf_float_format_of(dtype);
    uint64_t bits, one = 1;
    memcpy(&bits, &number, sizeof bits);
    uint64_t sign = bits >> 48 & 0x8000, infinity = 0x8000 - (one << format.fraction_bits);
    if (isnan(number))
        return (uint16_t)(sign | infinity | infinity >> 1); /* the quiet NaN */
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    int kept_exponent = exponent > format.least_exponent ? exponent : format.least_exponent;
    int dropped = 52 - format.fraction_bits + kept_exponent - exponent;
    if (dropped > 53)
        return (uint16_t)sign;
    uint64_t significand = (bits & ((one << 52) - 1)) | one << 52;
    significand += (one << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The leading one, and any carry out of the fraction, add themselves to the exponent. */
    uint64_t half = ((uint64_t)(kept_exponent - format.least_exponent) << format.fraction_bits) +
                    (significand >> dropped);
    return (uint16_t)(sign | (half < infinity ? half : infinity));
}

int64_t sheaf_integer_at(sheaf_dtype dtype, const void *elements, size_t index) {
    switch (dtype) {
    case SHEAF_INT8:
        return ((const int8_t *)elements)[index];
    case SHEAF_INT16:
        return ((const int16_t *)elements)[index];
    case SHEAF_INT32:
        return ((const int32_t *)elements)[index];
    case SHEAF_BOOL:
    case SHEAF_UINT8:
        return ((const uint8_t *)elements)[index];
    case SHEAF_UINT16:
        return ((const uint16_t *)elements)[index];
    case SHEAF_UINT32:
        return ((const uint32_t *)elements)[index];
    default:
        return ((const int64_t *)elements)[index];
    }
}

double sheaf_real_at(sheaf_dtype dtype, const void *elements, size_t index) {
    switch (dtype) {
    case SHEAF_FLOAT16:
    case SHEAF_BFLOAT16:
        return sheaf_half_widen(dtype, ((const uint16_t *)elements)[index]);
    case SHEAF_FLOAT32:
        return ((const float *)elements)[index];
    case SHEAF_FLOAT64:
        return ((const double *)elements)[index];
    case SHEAF_UINT64:
        return (double)((const uint64_t *)elements)[index];
    default:
        return (double)sheaf_integer_at(dtype, elements, index);
    }
}
