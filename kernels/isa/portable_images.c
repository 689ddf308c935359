/* Builds portable convolution and pooling. */
#include "kernels/isa/portable.h"
#include "kernels/simd/image_table.h"
