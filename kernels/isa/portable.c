/* Builds the portable vector kernels. */
#include "kernels/isa/portable.h"
#include "kernels/simd/table.h"
