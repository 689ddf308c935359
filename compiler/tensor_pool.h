/* Small tensors that plans have finished with, kept for the results of later ones. The first step
 * of each client finds no input to overwrite, since all start from the same state. */
#ifndef SHEAF_COMPILER_TENSOR_POOL_H
#define SHEAF_COMPILER_TENSOR_POOL_H

#include "computations/op.h"

enum {
    SHEAF_SPARE_BINS = 16,
    SHEAF_SPARES_IN_BIN = 8
};

typedef struct sheaf_spares {
    size_t count;
    struct sheaf_spare_bin {
        size_t count;
        sheaf_value *tensors[SHEAF_SPARES_IN_BIN];
    } bins[SHEAF_SPARE_BINS];
} sheaf_spares;

/* Takes the reference. */
void sheaf_spares_put(sheaf_spares *spares, sheaf_value *tensor);

/* As sheaf_tensor_create, for a tensor like `model`, which has `count` elements. */
SHEAF_MUST_USE sheaf_status sheaf_spares_take(sheaf_spares *spares, const sheaf_operand *model,
                                              size_t count, sheaf_value **out);

void sheaf_spares_clear(sheaf_spares *spares);

#endif
