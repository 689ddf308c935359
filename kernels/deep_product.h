/* float32 products whose sums are long enough to drift. */
#ifndef SHEAF_KERNELS_DEEP_PRODUCT_H
#define SHEAF_KERNELS_DEEP_PRODUCT_H

#include "kernels/kernels.h"

/* Sets `run` and `scratch_size` if the product is one of those, and says whether it is. */
bool sheaf_take_deep_product(sheaf_product *product);

#endif
