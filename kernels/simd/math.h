/* Exponentials and logarithms, within three units in the last place over all floats. */
#ifndef SHEAF_KERNELS_SIMD_MATH_H
#define SHEAF_KERNELS_SIMD_MATH_H

#include <float.h>

#include "base/object.h"
#include "kernels/simd/vector.h"

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define LN2_HEAD 0x1.62e4p-1F
#define LN2_REST ((float)(M_LN2 - LN2_HEAD))

#define FRACTION_BITS 23
#define EXPONENT_BIAS 127

/* The highest power comes first. */
INLINE floats polynomial(floats x, const float *coefficients, size_t count) {
    floats sum = splat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < count; i++) {
        sum = multiply_add(sum, x, splat(coefficients[i]));
    }
    return sum;
}

INLINE floats power_of_two(ints exponent) {
    return (floats)(((words)exponent + EXPONENT_BIAS) << FRACTION_BITS);
}

/* Gives q and n such that e^x = (1 + q) * 2^n, by Taylor's series for what is left of x. */
INLINE floats split_exponential(floats x, ints *exponent) {
    static const float series[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120,
                                   1.0F / 24,   1.0F / 6,   1.0F / 2};
    const floats rounder = splat(0x1.8p23F); /* so large that a sum keeps no fraction */
    floats rounded = multiply_add(x, splat((float)M_LOG2E), rounder), n = rounded - rounder;
    *exponent = (ints)((words)rounded - (words)rounder);
    floats rest = multiply_add(n, splat(-LN2_REST), multiply_add(n, splat(-LN2_HEAD), x));
    return multiply_add(rest * rest, polynomial(rest, series, SHEAF_COUNT(series)), rest);
}

INLINE floats exponential(floats x) {
    /* Lanes that would underflow to zero are skipped, since underflow is slow on Intel's cores. */
    ints survives = ~(x < -104), n;
    floats q = split_exponential(choose(x > 89, splat(89), zero_unless(survives, x)), &n);
    /* Two factors reach the denormals and infinity, which one could not. */
    floats half = power_of_two(n >> 1);
    return zero_unless(survives, multiply_add(q, half, half) * power_of_two(n - (n >> 1)));
}

/* With x = (1 + f) * 2^n and s = f / (2 + f), ln(1 + f) = 2 atanh s, whose series is short. */
INLINE floats logarithm(floats x) {
    static const float series[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
    ints is_denormal = x < FLT_MIN;
    words bits = (words)choose(is_denormal, x * 0x1p23F, x);
    ints exponent = (ints)(bits - (words)splat((float)M_SQRT1_2)) >> FRACTION_BITS;
    floats f = (floats)(bits - ((words)exponent << FRACTION_BITS)) - 1;
    floats n = __builtin_convertvector(exponent - (is_denormal & FRACTION_BITS), floats);
    floats s = f / (2 + f), square = s * s;
    floats tail = square * polynomial(square, series, SHEAF_COUNT(series));
    floats small = multiply_add(s, tail - f, n * LN2_REST) + f;
    floats special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < INFINITY), multiply_add(n, splat(LN2_HEAD), small), special);
}

/* From e^2x - 1, which keeps its precision near zero. */
INLINE floats hyperbolic_tangent(floats x) {
    floats magnitude = absolute(x);
    ints n;
    floats q = split_exponential(2 * choose(magnitude > 10, splat(10), magnitude), &n);
    floats scale = power_of_two(n), growth = multiply_add(q, scale, scale - 1);
    return with_sign_of(x, growth / (growth + 2));
}

INLINE floats sigmoid(floats x) {
    floats decay = exponential(-absolute(x));
    return choose(x < 0, decay, splat(1)) / (1 + decay);
}

#endif
