/* Prints the instruction set that Sheaf chooses, and the GFLOP/s that one core reaches with it on
 * float32 multiply-adds that touch no memory. The figure is the best of many short runs. */
#include <stdio.h>
#include <string.h>
#include <uv.h>

#include "base/object.h"
#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define STEPS 100000
#define RUNS 2000

/* Gives its count of operations. There are enough `chains` for none to wait on its last step. */
#define DEFINE_SPIN(name, attributes, lanes, chains, multiply_add)                                 \
    __attribute__((attributes)) static double name(void) {                                         \
        typedef float vector __attribute__((vector_size(4 * (lanes))));                            \
        volatile vector opaque = {0};                                                              \
        vector x = opaque, sums[chains];                                                           \
        _Pragma("GCC unroll 24") for (int i = 0; i < (chains); i++) sums[i] = opaque;              \
        for (int step = 0; step < STEPS; step++)                                                   \
            _Pragma("GCC unroll 24") for (int i = 0; i < (chains); i++) sums[i] = (multiply_add);  \
        _Pragma("GCC unroll 24") for (int i = 0; i < (chains); i++) opaque = sums[i];              \
        return 2.0 * STEPS * (chains) * (lanes);                                                   \
    }

#if defined(__x86_64__)
DEFINE_SPIN(spin_avx512, target("avx512f"), 16, 24, _mm512_fmadd_ps(x, x, sums[i]))
DEFINE_SPIN(spin_avx2, target("avx2,fma"), 8, 12, _mm256_fmadd_ps(x, x, sums[i]))
#elif defined(__aarch64__)
DEFINE_SPIN(spin_neon, noinline, 4, 24, vfmaq_f32(sums[i], x, x))
#endif
DEFINE_SPIN(spin_portable, noinline, 4, 12, x + sums[i] * x)

static const struct {
    const char *isa;
    double (*spin)(void);
} spins[] = {
#if defined(__x86_64__)
    {"avx512", spin_avx512},
    {"avx2", spin_avx2},
#elif defined(__aarch64__)
    {"neon", spin_neon},
#endif
    {"portable", spin_portable},
};

int main(void) {
    size_t row = 0;
    while (row + 1 < SHEAF_COUNT(spins) && strcmp(spins[row].isa, sheaf_runnable_isa(0)) != 0)
        row++;
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        uint64_t start = uv_hrtime();
        double operations = spins[row].spin(), rate = operations / (double)(uv_hrtime() - start);
        best = rate > best ? rate : best;
    }
    printf("%s %.1f\n", spins[row].isa, best);
    return 0;
}
