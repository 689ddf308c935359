/* The error function and GELU, on float32. The polynomials are fitted for the least relative error.
 */
#ifndef SHEAF_KERNELS_SIMD_GAUSSIAN_H
#define SHEAF_KERNELS_SIMD_GAUSSIAN_H

#include "kernels/kernels.h"
#include "kernels/simd/math.h"

/* e^x for x <= 0, with zero in place of what would be nearly denormal. */
INLINE floats decay_of(floats x) {
    ints survives = ~(x < -80), n;
    floats q = split_exponential(zero_unless(survives, x), &n), scale = power_of_two(n);
    return zero_unless(survives, multiply_add(q, scale, scale));
}

/* The normal distribution's share beyond |x|, divided by e^(-x * x / 2). */
INLINE floats tail_ratio(floats x) {
    static const float fit[] = {0.0360352779F, -0.158709409F, 0.208957421F, -0.0560893022F,
                                0.129839921F,  0.0995241356F, 0.120816717F, 0.119625177F};
    floats t = 1 / multiply_add(absolute(x), splat(0.3F), splat(1));
    return t * polynomial(t, fit, SHEAF_COUNT(fit));
}

INLINE floats error_function(floats x) {
    static const float fit[] = {7.8536882e-05F, -0.000801014725F, 0.00518832309F, -0.0268538099F,
                                0.112835851F,   -0.376126258F,    0.128379166F};
    floats square = x * x, near = multiply_add(x, polynomial(square, fit, SHEAF_COUNT(fit)), x);
    floats far = multiply_add(-2 * decay_of(-square), tail_ratio(x * (float)M_SQRT2), splat(1));
    return choose(square < 1, near, with_sign_of(x, absolute(far)));
}

/* GELU, or its slope. */
INLINE floats exact_gelu(floats x, bool slope) {
    floats bell = decay_of(-0.5F * x * x), tail = bell * tail_ratio(x);
    floats share = choose(x < 0, tail, 1 - tail);
    return slope ? multiply_add(x * bell, splat((float)SHEAF_NORMAL_PEAK), share) : x * share;
}

/* (1 + tanh u) / 2 is the sigmoid of 2u, which keeps its precision for negative x. */
INLINE floats tanh_gelu(floats x, bool slope) {
    const float linear = (float)SHEAF_GELU_LINEAR, cubic = (float)SHEAF_GELU_CUBIC;
    floats decay = decay_of(absolute(x) * multiply_add(x * x, splat(-cubic), splat(-linear)));
    floats larger = 1 / (1 + decay), smaller = decay * larger;
    floats share = choose(x < 0, smaller, larger), weight = x * (smaller * larger);
    if (!slope)
        return x * share;
    return multiply_add(weight * x, x * (3 * cubic), multiply_add(weight, splat(linear), share));
}

#endif
