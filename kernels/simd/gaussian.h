/* The error function and GELU, on float32. The polynomials are fitted for the least relative error.
 */
#ifndef SHEAF_KERNELS_SIMD_GAUSSIAN_H
#define SHEAF_KERNELS_SIMD_GAUSSIAN_H

#include "kernels/kernels.h"
#include "kernels/simd/math.h"

/* 2^x for x <= 0, or zero if that is nearly denormal. These functions wait on their own chains of
 * results, so this one is shorter than `exponential`, and its polynomial is taken in pairs. */
INLINE floats decay_of(floats x) {
    const floats rounder = splat(0x1.8p23F);
    floats rounded = x + rounder, rest = x - (rounded - rounder), square = rest * rest;
    floats low = multiply_add(rest, splat(0.693146977F), splat(1));
    floats middle = multiply_add(rest, splat(0.0555073387F), splat(0.240222419F));
    floats high = multiply_add(rest, splat(0.00132647174F), splat(0.00967152356F));
    floats power = multiply_add(multiply_add(high, square, middle), square, low);
    return zero_unless(x > -115, (floats)((words)power + ((words)rounded << FRACTION_BITS)));
}

/* The normal distribution's share beyond |x|, divided by e^(-x * x / 2). */
INLINE floats tail_ratio(floats x) {
    static const float fit[] = {0.0360352779F, -0.158709409F, 0.208957421F, -0.0560893022F,
                                0.129839921F,  0.0995241356F, 0.120816717F, 0.119625177F};
    floats t = 1 / multiply_add(absolute(x), splat(0.3F), splat(1));
    floats square = t * t;
    return t * multiply_add(polynomial(t, fit, 4), square * square, polynomial(t, fit + 4, 4));
}

INLINE floats error_function(floats x) {
    static const float fit[] = {7.8536882e-05F, -0.000801014725F, 0.00518832309F, -0.0268538099F,
                                0.112835851F,   -0.376126258F,    0.128379166F};
    floats square = x * x, near = multiply_add(x, polynomial(square, fit, SHEAF_COUNT(fit)), x);
    floats far = multiply_add(-2 * decay_of(square * (float)-M_LOG2E),
                              tail_ratio(x * (float)M_SQRT2), splat(1));
    return choose(square < 1, near, with_sign_of(x, absolute(far)));
}

/* GELU, or its slope. */
INLINE floats exact_gelu(floats x, bool slope) {
    floats bell = decay_of(x * (float)(-M_LOG2E / 2) * x), tail = bell * tail_ratio(x);
    floats share = choose(x < 0, tail, 1 - tail);
    return slope ? multiply_add(x * bell, splat((float)SHEAF_NORMAL_PEAK), share) : x * share;
}

/* (1 + tanh u) / 2 is the sigmoid of 2u, which keeps its precision for negative x. */
INLINE floats tanh_gelu(floats x, bool slope) {
    const float linear = (float)SHEAF_GELU_LINEAR, cubic = (float)SHEAF_GELU_CUBIC;
    floats rate = multiply_add(x * x, splat((float)(-M_LOG2E * SHEAF_GELU_CUBIC)),
                               splat((float)(-M_LOG2E * SHEAF_GELU_LINEAR)));
    floats decay = decay_of(absolute(x) * rate);
    floats part = choose(x < 0, decay, splat(1)), whole = 1 + decay;
    if (!slope)
        return x * part / whole;
    floats weight = x * decay, steep = multiply_add(weight * x, x * (3 * cubic), weight * linear);
    return multiply_add(part, whole, steep) / (whole * whole);
}

#endif
