/* Builds the vector kernels for AVX2. */
#include "kernels/isa.h"

#if defined(__x86_64__)
#include "kernels/isa/avx2.h"
#include "kernels/simd/table.h"
#endif
