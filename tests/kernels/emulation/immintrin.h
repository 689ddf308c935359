/* Stands in for the compiler's header, with the few intrinsics that kernels/isa/avx512.h uses in
 * plain C. That file's sixteen lanes and tall tiles can then be tested on any x86 CPU. */
#ifndef SHEAF_TESTS_KERNELS_IMMINTRIN_H
#define SHEAF_TESTS_KERNELS_IMMINTRIN_H

#include <math.h>
#include <stdint.h>

/* NOLINTBEGIN(*-reserved-identifier) */
typedef float __m512 __attribute__((vector_size(64)));
typedef int32_t __m512i __attribute__((vector_size(64)));
typedef uint8_t __m128i __attribute__((vector_size(16)));
typedef float __m128 __attribute__((vector_size(16)));
typedef uint16_t __mmask16;

static inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
    for (int i = 0; i < 16; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

static inline __m512 _mm512_sqrt_ps(__m512 x) {
    for (int i = 0; i < 16; i++)
        x[i] = sqrtf(x[i]);
    return x;
}

static inline __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const void *from) {
    __m512 x = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            x[i] = ((const float *)from)[i];
    return x;
}

static inline void _mm512_mask_storeu_ps(void *to, __mmask16 mask, __m512 x) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            ((float *)to)[i] = x[i];
}

static inline __m512 _mm512_broadcast_f32x4(__m128 x) {
    return __builtin_shufflevector(x, x, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3);
}

static inline __m512 _mm512_permutevar_ps(__m512 x, __m512i which) {
    __m512 picked = {0};
    for (int i = 0; i < 16; i++)
        picked[i] = x[i / 4 * 4 + (which[i] & 3)];
    return picked;
}

static inline __m512 _mm512_permutex2var_ps(__m512 a, __m512i from, __m512 b) {
    __m512 x;
    for (int i = 0; i < 16; i++)
        x[i] = (from[i] & 16 ? b : a)[from[i] & 15];
    return x;
}

static inline __m512i _mm512_cvtepu8_epi32(__m128i bytes) {
    return __builtin_convertvector(bytes, __m512i);
}

static inline __m128i _mm512_cvtepi32_epi8(__m512i x) {
    return __builtin_convertvector(x, __m128i);
}
/* NOLINTEND(*-reserved-identifier) */

#endif
