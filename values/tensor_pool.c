/* Keeps small, unused tensors in bins by dtype and size. */
#include "values/tensor_pool.h"

#include "base/random.h"
#include "values/account.h"

enum {
    MOST_POOLED_BYTES = 64 << 10 /* allocating more takes no time beside filling it */
};

static struct sheaf_tensor_bin *bin_for(sheaf_tensor_pool *tensor_pool, sheaf_dtype dtype,
                                        size_t count) {
    return &tensor_pool
                ->bins[sheaf_scramble(count * SHEAF_DTYPE_COUNT + dtype) % SHEAF_TENSOR_BINS];
}

/* Views, strings and tensors that are charged to an account all have destructors. */
void sheaf_tensor_pool_put(sheaf_tensor_pool *tensor_pool, sheaf_value *tensor) {
    struct sheaf_tensor_bin *bin = bin_for(tensor_pool, tensor->tensor.dtype, tensor->tensor.count);
    if (sheaf_header_of(tensor)->destroy || !sheaf_tensor_is_reusable(tensor) ||
        bin->count == SHEAF_TENSORS_IN_BIN || sheaf_tensor_bytes(tensor) > MOST_POOLED_BYTES) {
        sheaf_release(tensor);
        return;
    }
    bin->tensors[bin->count++] = tensor;
    tensor_pool->count++;
}

static bool is_like(const sheaf_value *tensor, sheaf_dtype dtype, size_t rank,
                    const int64_t *sizes) {
    if (tensor->tensor.dtype != dtype || tensor->tensor.rank != rank)
        return false;
    for (size_t axis = 0; axis < rank; axis++)
        if (tensor->tensor.sizes[axis] != sizes[axis])
            return false;
    return true;
}

static sheaf_value *remove_from(sheaf_tensor_pool *tensor_pool, struct sheaf_tensor_bin *bin,
                                size_t index) {
    sheaf_value *pooled = bin->tensors[index];
    bin->tensors[index] = bin->tensors[--bin->count];
    tensor_pool->count--;
    return pooled;
}

/* A pooled tensor is charged to nobody, so a call with an account gets none. */
sheaf_status sheaf_tensor_pool_take(sheaf_tensor_pool *tensor_pool, sheaf_dtype dtype, size_t rank,
                                    const int64_t *sizes, size_t count, sheaf_value **out) {
    if (!tensor_pool || sheaf_entered_account)
        return sheaf_tensor_create(dtype, rank, sizes, out);
    struct sheaf_tensor_bin *bin = bin_for(tensor_pool, dtype, count);
    for (size_t i = bin->count; i-- > 0;)
        if (is_like(bin->tensors[i], dtype, rank, sizes)) {
            *out = remove_from(tensor_pool, bin, i);
            return SHEAF_OK;
        }
    if (bin->count == SHEAF_TENSORS_IN_BIN) /* make room for one that is wanted */
        sheaf_release(remove_from(tensor_pool, bin, 0));
    return sheaf_tensor_create(dtype, rank, sizes, out);
}

void sheaf_tensor_pool_clear(sheaf_tensor_pool *tensor_pool) {
    for (struct sheaf_tensor_bin *bin = tensor_pool->bins; tensor_pool->count; bin++) {
        sheaf_values_clear(bin->tensors, bin->count);
        tensor_pool->count -= bin->count;
        bin->count = 0;
    }
}
