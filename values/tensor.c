/* A tensor is one allocation: the value, its sizes, and then its elements. */
#include <string.h>

#include "values/value.h"

enum {
    CACHE_LINE = 64,
    LARGE_BYTES = 256 /* from here on, a tensor is worth padding to a cache line */
};

sheaf_status sheaf_shape_count(sheaf_dtype dtype, size_t rank, const int64_t *sizes, size_t *out) {
    return sheaf_shape_check(dtype, rank, sizes, 0, out);
}

static void release_owner(void *object) {
    sheaf_release(((sheaf_value *)object)->tensor.owner);
}

/* A tensor whose `elements` point to `extra` bytes of its own. */
static sheaf_value *allocate_tensor(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                    size_t count, size_t extra, sheaf_destructor destroy) {
    sheaf_value *tensor =
        sheaf_object_create_raw(sizeof *tensor + rank * sizeof *sizes + extra, destroy);
    if (!tensor)
        return NULL;
    int64_t *own_sizes = (int64_t *)(tensor + 1);
    for (size_t i = 0; i < rank; i++)
        own_sizes[i] = sizes[i];
    *tensor =
        (sheaf_value){SHEAF_TENSOR, SHEAF_HOLDS(SHEAF_TENSOR), 1,
                      .tensor = {dtype, (unsigned)rank, count, own_sizes, own_sizes + rank, NULL}};
    return tensor;
}

sheaf_status sheaf_tensor_create(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                 sheaf_value **out) {
    size_t count;
    SHEAF_TRY(sheaf_shape_count(dtype, rank, sizes, &count));
    size_t bytes = count * sheaf_dtypes[dtype].size;
    size_t padding = bytes < LARGE_BYTES ? 0 : CACHE_LINE - 1;
    /* Only strings can come to have an owner, so other tensors are freed without a destructor. */
    sheaf_value *tensor = allocate_tensor(dtype, rank, sizes, count, bytes + padding,
                                          dtype == SHEAF_STR ? release_owner : NULL);
    if (!tensor)
        return sheaf_no_memory();
    char *elements = tensor->tensor.elements;
    tensor->tensor.elements = elements + (-(uintptr_t)elements & padding);
    *out = tensor;
    return SHEAF_OK;
}

sheaf_status sheaf_tensor_view(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                               const void *elements, const void *owner, sheaf_value **out) {
    size_t count;
    SHEAF_TRY(sheaf_shape_count(dtype, rank, sizes, &count));
    sheaf_value *tensor = allocate_tensor(dtype, rank, sizes, count, 0, release_owner);
    if (!tensor)
        return sheaf_no_memory();
    tensor->tensor.elements = (void *)elements;
    /* A view always has an owner, so that it is never taken for a tensor that may be reused. */
    static const sheaf_object_header constant_owner[2];
    tensor->tensor.owner = sheaf_retain(owner ? owner : &constant_owner[1]);
    *out = tensor;
    return SHEAF_OK;
}

void sheaf_strings_locate(sheaf_string *strings, size_t count, const char *bytes) {
    for (size_t i = 0, offset = 0; i < count; offset += strings[i++].size)
        strings[i].bytes = strings[i].size ? bytes + offset : "";
}

sheaf_status sheaf_tensor_own_strings(sheaf_value *tensor) {
    if (tensor->tensor.dtype != SHEAF_STR)
        return SHEAF_OK;
    sheaf_string *strings = tensor->tensor.elements;
    size_t total = 0;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        if (__builtin_add_overflow(total, strings[i].size, &total))
            return sheaf_no_memory();
    char *owner = sheaf_object_create_raw(total, NULL), *next = owner;
    if (!owner)
        return sheaf_no_memory();
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        if (strings[i].size)
            memcpy(next, strings[i].bytes, strings[i].size);
        strings[i].bytes = next;
        next += strings[i].size;
    }
    sheaf_release(tensor->tensor.owner);
    tensor->tensor.owner = owner;
    return SHEAF_OK;
}

static sheaf_status check_booleans(const uint8_t *booleans, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (booleans[i] > 1)
            return sheaf_fail(SHEAF_INVALID, "element %zu is %d, but a bool is 0 or 1", i,
                              booleans[i]);
    return SHEAF_OK;
}

sheaf_status sheaf_value_tensor(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                const void *elements, sheaf_value **out) {
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_tensor_create(dtype, rank, sizes, &tensor));
    if (elements)
        memcpy(tensor->tensor.elements, elements, sheaf_tensor_bytes(tensor));
    else
        memset(tensor->tensor.elements, 0, sheaf_tensor_bytes(tensor));
    return sheaf_value_finish(tensor,
                              dtype == SHEAF_BOOL
                                  ? check_booleans(tensor->tensor.elements, tensor->tensor.count)
                                  : sheaf_tensor_own_strings(tensor),
                              out);
}

sheaf_status sheaf_value_wrap(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                              const void *elements, const void *owner, sheaf_value **out) {
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_tensor_view(dtype, rank, sizes, elements, owner, &tensor));
    sheaf_status status = SHEAF_OK;
    size_t size = sheaf_dtypes[dtype].size;
    if (!elements || (uintptr_t)elements % (size < sizeof(double) ? size : sizeof(double)))
        status = sheaf_fail(SHEAF_INVALID, "the buffer is NULL, or not aligned for %s",
                            sheaf_dtypes[dtype].name);
    else if (dtype == SHEAF_BOOL)
        status = check_booleans(elements, tensor->tensor.count);
    return sheaf_value_finish(tensor, status, out);
}

sheaf_dtype sheaf_tensor_dtype(const sheaf_value *tensor) {
    return tensor->tensor.dtype;
}

size_t sheaf_tensor_rank(const sheaf_value *tensor) {
    return tensor->tensor.rank;
}

const int64_t *sheaf_tensor_sizes(const sheaf_value *tensor) {
    return tensor->tensor.sizes;
}

const void *sheaf_tensor_elements(const sheaf_value *tensor) {
    return tensor->tensor.elements;
}
