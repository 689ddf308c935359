/* The ops for kernels/packed_product.h. They are for the compiler alone, since the layout depends
 * on the instruction set. */
#ifndef SHEAF_COMPILER_PACKED_PRODUCT_H
#define SHEAF_COMPILER_PACKED_PRODUCT_H

#include "computations/scan.h"

extern const sheaf_packing sheaf_packed_products;

#endif
