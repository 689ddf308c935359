/* The vector primitives for NEON. */
#ifndef SHEAF_KERNELS_ISA_NEON_H
#define SHEAF_KERNELS_ISA_NEON_H

#define ISA sheaf_neon
#define ISA_IMAGES sheaf_neon_images
#define ISA_NAME "neon"
#define LANES 4
#define REGISTERS 32

#include <arm_neon.h>

#include "kernels/simd/lanewise.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
    return vfmaq_f32(c, a, b);
}

INLINE floats square_root(floats x) {
    return vsqrtq_f32(x);
}

INLINE floats pick_of_quad(const float *from, ints which) {
    ints bytes = which * 0x04040404 + 0x03020100;
    return (floats)vqtbl1q_u8((uint8x16_t)vld1q_f32(from), (uint8x16_t)bytes);
}

#endif
