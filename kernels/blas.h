/* OpenBLAS, for the products at which it beats our own kernels. */
#ifndef SHEAF_KERNELS_BLAS_H
#define SHEAF_KERNELS_BLAS_H

#include "kernels/isa.h"

/* Sets OpenBLAS's thread count to one. Gives NULL where OpenBLAS is not safe to call. */
SHEAF_MUST_USE sheaf_status sheaf_blas_open(sheaf_product_library **out);

#endif
