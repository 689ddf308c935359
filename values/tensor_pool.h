/* Small tensors that plans have finished with, kept for later results and batches. The first step
 * of each client finds no input to overwrite, since all start from the same state. */
#ifndef SHEAF_VALUES_TENSOR_POOL_H
#define SHEAF_VALUES_TENSOR_POOL_H

#include "values/value.h"

enum {
    SHEAF_TENSOR_BINS = 16,
    SHEAF_TENSORS_IN_BIN = 8
};

typedef struct sheaf_tensor_pool {
    size_t count;
    struct sheaf_tensor_bin {
        size_t count;
        sheaf_value *tensors[SHEAF_TENSORS_IN_BIN];
    } bins[SHEAF_TENSOR_BINS];
} sheaf_tensor_pool;

/* Takes the reference. */
void sheaf_tensor_pool_put(sheaf_tensor_pool *tensor_pool, sheaf_value *tensor);

/* As sheaf_tensor_create, for a tensor of `count` elements. The pool may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_tensor_pool_take(sheaf_tensor_pool *tensor_pool,
                                                   sheaf_dtype dtype, size_t rank,
                                                   const int64_t *sizes, size_t count,
                                                   sheaf_value **out);

void sheaf_tensor_pool_clear(sheaf_tensor_pool *tensor_pool);

#endif
