/* The maps of kernels/fused.h. A product is rounded before it is added, as it would be apart. */
#ifndef SHEAF_KERNELS_SIMD_FUSED_H
#define SHEAF_KERNELS_SIMD_FUSED_H

#include "kernels/simd/elementwise.h"

#define DEFINE_SCALING(OPERATION, arity, takes_bytes, result)                                      \
    INLINE floats lanes_##OPERATION(floats a, floats b, floats c) {                                \
        (void)c;                                                                                   \
        return result;                                                                             \
    }                                                                                              \
    static void map_##OPERATION(size_t count, void *out, const void *const inputs[],               \
                                unsigned scalar_mask) {                                            \
        (void)scalar_mask;                                                                         \
        map(lanes_##OPERATION, (form){arity, takes_bytes, false}, count, out, inputs,              \
            1U << ((arity)-1));                                                                    \
    }

DEFINE_SCALING(ADD_SCALED, 3, false, a + b * c)
DEFINE_SCALING(SUBTRACT_SCALED, 3, false, a - b * c)
DEFINE_SCALING(SCALE_BYTES, 2, true, lanes_CAST_BYTES(a, a, a) * b)

static void map_ADD_SCALED_IF(size_t count, void *out, const void *const inputs[],
                              unsigned scalar_mask) {
    if (*(const uint8_t *)inputs[3])
        map_ADD_SCALED(count, out, inputs, scalar_mask);
    else
        map_ADD(count, out, (const void *[]){inputs[0], &(float){0}}, 2);
}

#endif
