/* Builds the vector kernels for AVX-512. */
#include "kernels/isa.h"

#if defined(__x86_64__)
#include "kernels/isa/avx512.h"
#include "kernels/simd/table.h"
#endif
