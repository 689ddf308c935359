/* The kernels of kernels/random.h. Nothing here is fused, which keeps their bits the same. */
#ifndef SHEAF_KERNELS_SIMD_RANDOM_H
#define SHEAF_KERNELS_SIMD_RANDOM_H

#include "kernels/simd/doubles.h"

/* After the type `words`. */
#include "base/chacha.h"
#include "base/object.h"
#include "base/random.h"
#include "kernels/random.h"

/* Two vectors of draws make one of floats: the first has the even lanes. */
static void draw_uniforms(uint64_t seed, size_t first, size_t count, float *out) {
    longs even = {0};
    for (size_t i = 0; i < DOUBLE_LANES; i++)
        even[i] = sheaf_random_state(seed, first + 2 * i);
    for (size_t at = 0; at < count; at += LANES, even += LANES * SHEAF_RANDOM_STEP) {
        longs low = even, high = even + SHEAF_RANDOM_STEP;
        SHEAF_SCRAMBLE(low);
        SHEAF_SCRAMBLE(high);
        floats x = __builtin_convertvector((ints)(low >> 40 | high >> 40 << 32), floats) * 0x1p-24F;
        if (at + LANES <= count)
            store(out + at, x);
        else
            store_part(out + at, x, count - at);
    }
}

/* unit * 2^52 + unit * n, for n below 2^52. Only AVX-512 has an instruction to convert them. */
INLINE doubles in_fraction(longs n, double unit) {
    return (doubles)(n | (longs)splat_double(unit * 0x1p52));
}

/* The int64 that two words make, times 2^-63, in the even or the odd lanes. It is rounded once. */
INLINE doubles signed_fraction(words low, words high, size_t odd) {
    longs bottom = (longs)low >> 32 * odd & UINT32_MAX;
    longs top = (longs)(high ^ 0x80000000) >> 32 * odd & UINT32_MAX;
    return (in_fraction(top, 0x1p-31) - (0x1p21 + 1 + 0x1p-11)) + in_fraction(bottom, 0x1p-63);
}

/* For a positive normal x = m * 2^n. With s = (m - 1) / (m + 1), ln m = 2 atanh s. */
INLINE doubles double_logarithm(doubles x) {
    static const double series[] = {2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11,
                                    2.0 / 9,  2.0 / 7,  2.0 / 5,  2.0 / 3};
    const longs one = (longs)splat_double(1);
    longs biased = ((longs)x + (one - (longs)splat_double(M_SQRT1_2))) >> 52;
    doubles m = (doubles)((longs)x + one - (biased << 52));
    doubles s = (m - 1) / (m + 1), square = s * s, sum = splat_double(series[0]);
    UNROLLED
    for (size_t i = 1; i < SHEAF_COUNT(series); i++) {
        sum = sum * square + series[i];
    }
    return (in_fraction(biased, 1) - (0x1p52 + 1023)) * M_LN2 + (s * square * sum + 2 * s);
}

INLINE doubles double_square_root(doubles x) {
#if defined(__AVX512F__) && LANES == 16
    return _mm512_sqrt_pd(x);
#elif defined(__AVX2__) && LANES == 8
    return _mm256_sqrt_pd(x);
#else
    for (size_t i = 0; i < DOUBLE_LANES; i++)
        x[i] = sqrt(x[i]);
    return x;
#endif
}

/* Marsaglia's polar method, in the order of the stream: each two draws are a point, which gives two
 * numbers if it lies inside the unit circle. A block has four points. */
static size_t draw_secret_normals(sheaf_secret_stream *stream, double *out) {
    enum {
        POINTS = CHACHA_WORDS / 4
    };
    _Static_assert(2 * POINTS * LANES <= SHEAF_MOST_NORMALS, "there is room for all");
    words blocks[CHACHA_WORDS];
    doubles xs[2 * POINTS], ys[2 * POINTS];
    longs taken[2 * POINTS];
    chacha_next_blocks(stream, blocks);
    UNROLLED
    for (size_t i = 0; i < (size_t)2 * POINTS; i++) {
        const words *point = blocks + i % POINTS * 4;
        doubles x = signed_fraction(point[0], point[1], i / POINTS);
        doubles y = signed_fraction(point[2], point[3], i / POINTS);
        doubles square = x * x + y * y;
        doubles scale = double_square_root(-2 * double_logarithm(square) / square);
        xs[i] = x * scale;
        ys[i] = y * scale;
        taken[i] = (longs)((square < 1) & (square > 0)) & 2;
    }
    size_t count = 0;
    for (size_t lane = 0; lane < DOUBLE_LANES; lane++) {
        UNROLLED
        for (size_t i = 0; i < (size_t)2 * POINTS; i++) {
            out[count] = xs[i][lane];
            out[count + 1] = ys[i][lane];
            count += taken[i][lane];
        }
    }
    return count;
}

static const sheaf_random_isa random_kernels = {draw_uniforms, draw_secret_normals};

#endif
