/* Plain kernels for every dtype. On float32 they are the reference for the vector kernels. */
#ifndef SHEAF_KERNELS_SCALAR_SCALAR_H
#define SHEAF_KERNELS_SCALAR_SCALAR_H

#include "kernels/kernels.h"

extern void (*const sheaf_scalar_products[SHEAF_DTYPE_COUNT])(const sheaf_product *,
                                                              const sheaf_product_operands *);
extern const sheaf_elementwise_kernel sheaf_scalar_elementwise[SHEAF_ELEMENTWISE_COUNT]
                                                              [SHEAF_DTYPE_COUNT];
extern const sheaf_elementwise_kernel sheaf_scalar_casts[SHEAF_DTYPE_COUNT][SHEAF_DTYPE_COUNT];
extern const sheaf_reduction_kernel sheaf_scalar_reductions[SHEAF_REDUCTION_COUNT]
                                                           [SHEAF_DTYPE_COUNT];
extern const sheaf_matrix_kernel sheaf_scalar_matrix_functions[SHEAF_MATRIX_FUNCTION_COUNT]
                                                              [SHEAF_DTYPE_COUNT];

#endif
