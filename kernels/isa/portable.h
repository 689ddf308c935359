/* The vector primitives in plain GNU C: four lanes, which the compiler maps to whatever the target
 * always has. */
#ifndef SHEAF_KERNELS_ISA_PORTABLE_H
#define SHEAF_KERNELS_ISA_PORTABLE_H

#define ISA sheaf_portable
#define ISA_IMAGES sheaf_portable_images
#define ISA_NAME "portable"
#define LANES 4
#define REGISTERS 16

#include <math.h>

#include "kernels/simd/lanewise.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
    return a * b + c;
}

INLINE floats square_root(floats x) {
    return (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE floats pick_of_quad(const float *from, ints which) {
    return (floats){from[which[0]], from[which[1]], from[which[2]], from[which[3]]};
}

#endif
