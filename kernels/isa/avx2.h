/* The vector primitives for AVX2 with FMA. */
#ifndef SHEAF_KERNELS_ISA_AVX2_H
#define SHEAF_KERNELS_ISA_AVX2_H

#define ISA sheaf_avx2
#define ISA_IMAGES sheaf_avx2_images
#define ISA_NAME "avx2"
#define LANES 8
#define REGISTERS 16

#include <immintrin.h>

#include "kernels/simd/types.h"

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE floats square_root(floats x) {
    return _mm256_sqrt_ps(x);
}

INLINE floats load_part(const float *from, size_t count) {
    return _mm256_maskload_ps(from, (__m256i)((ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

/* In pieces, since a masked store takes dozens of operations on AMD's cores. */
INLINE void store_part(float *to, floats x, size_t count) {
    if (count == LANES) {
        _mm256_storeu_ps(to, x);
        return;
    }
    __m128 piece = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, piece);
        piece = _mm256_extractf128_ps(x, 1);
        to += 4;
    }
    if (count & 2) {
        memcpy(to, &piece, 2 * sizeof *to);
        piece = _mm_movehl_ps(piece, piece);
        to += 2;
    }
    if (count & 1)
        *to = piece[0];
}

INLINE floats repeat_quad(const float *from) {
    return _mm256_broadcast_ps((const void *)from);
}

INLINE floats pick_of_quad(const float *from, ints which) {
    return _mm256_permutevar_ps(repeat_quad(from), (__m256i)which);
}

INLINE ints load_bytes(const uint8_t *from) {
    return (ints)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

INLINE void store_bytes(uint8_t *to, ints x) {
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                     _mm256_extracti128_si256((__m256i)x, 1));
    __m128i bytes = _mm_packs_epi16(shorts, shorts);
    memcpy(to, &bytes, LANES);
}

#endif
