/* Builds convolution and pooling for NEON. */
#include "kernels/isa.h"

#if defined(__aarch64__)
#include "kernels/isa/neon.h"
#include "kernels/simd/image_table.h"
#endif
