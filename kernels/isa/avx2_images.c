/* Builds convolution and pooling for AVX2. */
#include "kernels/isa.h"

#if defined(__x86_64__)
#include "kernels/isa/avx2.h"
#include "kernels/simd/image_table.h"
#endif
