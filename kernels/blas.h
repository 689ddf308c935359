/* OpenBLAS, for the products at which it beats our own kernels. */
#ifndef SHEAF_KERNELS_BLAS_H
#define SHEAF_KERNELS_BLAS_H

#include "kernels/isa.h"

/* Loads OpenBLAS with one thread, unless it is loaded. Gives NULL if it is missing or not safe. */
SHEAF_MUST_USE sheaf_status sheaf_blas_open(sheaf_product_library **out);

#endif
