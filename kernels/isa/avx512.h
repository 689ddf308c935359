/* The vector primitives for AVX-512. */
#ifndef SHEAF_KERNELS_ISA_AVX512_H
#define SHEAF_KERNELS_ISA_AVX512_H

#define ISA sheaf_avx512
#define ISA_IMAGES sheaf_avx512_images
#define ISA_NAME "avx512"
#define LANES 16
#define REGISTERS 32

#include <immintrin.h>

#include "kernels/simd/types.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE floats square_root(floats x) {
    return _mm512_sqrt_ps(x);
}

INLINE __mmask16 mask_of(size_t count) {
    return (__mmask16)((1U << count) - 1);
}

INLINE floats load_part(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps(mask_of(count), from);
}

INLINE void store_part(float *to, floats x, size_t count) {
    _mm512_mask_storeu_ps(to, mask_of(count), x);
}

INLINE floats repeat_quad(const float *from) {
    quad x;
    memcpy(&x, from, sizeof x);
    return _mm512_broadcast_f32x4(x);
}

INLINE floats pick_of_quad(const float *from, ints which) {
    return _mm512_permutevar_ps(repeat_quad(from), (__m512i)which);
}

/* Each lane is the one that `from` names, of `a` from 0 or of `b` from 16. For simd/thin.h. */
INLINE floats pick(floats a, floats b, ints from) {
    return _mm512_permutex2var_ps(a, (__m512i)from, b);
}

INLINE ints load_bytes(const uint8_t *from) {
    __m128i bytes;
    memcpy(&bytes, from, LANES);
    return (ints)_mm512_cvtepu8_epi32(bytes);
}

INLINE void store_bytes(uint8_t *to, ints x) {
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)x);
    memcpy(to, &bytes, LANES);
}

#endif
