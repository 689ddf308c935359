/* Copying between layouts, which is all that transposing, flipping, slicing and padding do. */
#ifndef SHEAF_COMPUTATIONS_OPS_STRIDED_H
#define SHEAF_COMPUTATIONS_OPS_STRIDED_H

#include "computations/op.h"

typedef struct sheaf_strided {
    char *first;
    ptrdiff_t strides[SHEAF_MAX_RANK]; /* in bytes */
} sheaf_strided;

/* The row-major layout of a tensor that is not empty. */
sheaf_strided sheaf_strided_of(const sheaf_operand *tensor);

/* Copies an element for each index of `shape`, which gives the dtype too and is not empty. */
void sheaf_strided_copy(const sheaf_operand *shape, const sheaf_strided *to,
                        const sheaf_strided *from);

#endif
