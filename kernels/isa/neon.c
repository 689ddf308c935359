/* Builds the vector kernels for NEON. */
#include "kernels/isa.h"

#if defined(__aarch64__)
#include "kernels/isa/neon.h"
#include "kernels/simd/table.h"
#endif
