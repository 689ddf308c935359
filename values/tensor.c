/* Tensors. Each is one allocation: the value, its sizes, and then its elements. One that is charged
 * to an account has the record of that charge between the first two. */
#include <string.h>

#include "base/huge_pages.h"
#include "values/account.h"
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

typedef struct charge {
    sheaf_account *account;
    size_t values, bytes;
} charge;

static void release_charge(void *object) {
    const charge *charged = object;
    sheaf_account_credit(charged->account, charged->values, charged->bytes);
    sheaf_release(charged->account);
}

static void destroy_charged_tensor(void *object) {
    release_charge((sheaf_value *)object + 1);
    release_owner(object);
}

/* An object that is charged to `account`, with the record of the charge at `offset`. */
static sheaf_status allocate_charged(sheaf_account *account, size_t values, size_t size,
                                     size_t offset, sheaf_destructor destroy, void **out) {
    size_t bytes = sizeof(sheaf_object_header) + size;
    SHEAF_TRY(sheaf_account_charge(account, values, bytes));
    char *object = sheaf_object_create_raw(size, destroy);
    if (!object) {
        sheaf_account_credit(account, values, bytes);
        return sheaf_no_memory();
    }
    *(charge *)(object + offset) = (charge){sheaf_retain(account), values, bytes};
    *out = object;
    return SHEAF_OK;
}

/* A tensor whose `elements` point to `extra` bytes of its own. */
static sheaf_status allocate_tensor(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                    size_t count, size_t extra, sheaf_destructor destroy,
                                    sheaf_value **out) {
    sheaf_account *account = sheaf_entered_account;
    size_t head = sizeof(sheaf_value) + (account ? sizeof(charge) : 0);
    size_t size = head + rank * sizeof *sizes + extra;
    void *object;
    if (account)
        SHEAF_TRY(allocate_charged(account, 1, size, sizeof(sheaf_value), destroy_charged_tensor,
                                   &object));
    else if (!(object = sheaf_object_create_raw(size, destroy)))
        return sheaf_no_memory();
    sheaf_value *tensor = *out = object;
    int64_t *own_sizes = (int64_t *)((char *)object + head);
    for (size_t i = 0; i < rank; i++)
        own_sizes[i] = sizes[i];
    *tensor =
        (sheaf_value){SHEAF_TENSOR, SHEAF_HOLDS(SHEAF_TENSOR), 1,
                      .tensor = {dtype, (unsigned)rank, count, own_sizes, own_sizes + rank, NULL}};
    return SHEAF_OK;
}

sheaf_status sheaf_tensor_create(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                 sheaf_value **out) {
    size_t count;
    SHEAF_TRY(sheaf_shape_count(dtype, rank, sizes, &count));
    size_t bytes = count * sheaf_dtypes[dtype].size;
    size_t padding = bytes < LARGE_BYTES ? 0 : CACHE_LINE - 1;
    /* Only strings can come to have an owner, so other tensors are freed without a destructor. */
    sheaf_value *tensor;
    SHEAF_TRY(allocate_tensor(dtype, rank, sizes, count, bytes + padding,
                              dtype == SHEAF_STR ? release_owner : NULL, &tensor));
    char *elements = tensor->tensor.elements;
    tensor->tensor.elements = elements + (-(uintptr_t)elements & padding);
    sheaf_ask_for_huge_pages(elements, bytes);
    *out = tensor;
    return SHEAF_OK;
}

sheaf_status sheaf_tensor_view(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                               const void *elements, const void *owner, sheaf_value **out) {
    size_t count;
    SHEAF_TRY(sheaf_shape_count(dtype, rank, sizes, &count));
    sheaf_value *tensor;
    SHEAF_TRY(allocate_tensor(dtype, rank, sizes, count, 0, release_owner, &tensor));
    tensor->tensor.elements = (void *)elements;
    /* A view always has an owner, so that it is never taken for a tensor that may be reused. */
    static const sheaf_object_header constant_owner[2];
    tensor->tensor.owner = sheaf_retain(owner ? owner : &constant_owner[1]);
    *out = tensor;
    return SHEAF_OK;
}

static const int64_t zero_bits[2];

#define ZERO(dtype)                                                                                \
    [dtype] = {.value = {SHEAF_TENSOR, SHEAF_HOLDS(SHEAF_TENSOR), 1,                               \
                         .tensor = {dtype, 0, 1, (int64_t *)zero_bits, (void *)zero_bits, NULL}}}

sheaf_value *sheaf_constant_zero(const sheaf_value *tensor) {
    static const struct {
        sheaf_object_header header;
        sheaf_value value;
    } zeros[SHEAF_DTYPE_COUNT] = {ZERO(SHEAF_INT32), ZERO(SHEAF_INT64), ZERO(SHEAF_FLOAT32),
                                  ZERO(SHEAF_FLOAT64)};
    const sheaf_value *zero = &zeros[tensor->tensor.dtype].value;
    bool matches = zero->tensor.count && !tensor->tensor.rank &&
                   !memcmp(tensor->tensor.elements, zero_bits, sheaf_tensor_bytes(tensor));
    return matches ? (sheaf_value *)zero : NULL;
}

void sheaf_strings_locate(sheaf_string *strings, size_t count, const char *bytes) {
    for (size_t i = 0, offset = 0; i < count; offset += strings[i++].size)
        strings[i].bytes = strings[i].size ? bytes + offset : "";
}

sheaf_status sheaf_tensor_own_strings(sheaf_value *tensor) {
    if (tensor->tensor.dtype != SHEAF_STR)
        return SHEAF_OK;
    sheaf_string *strings = tensor->tensor.elements;
    size_t total = sizeof(charge);
    for (size_t i = 0; i < tensor->tensor.count; i++)
        if (__builtin_add_overflow(total, strings[i].size, &total) || total > PTRDIFF_MAX)
            return sheaf_no_memory();
    void *owner;
    SHEAF_TRY(allocate_charged(sheaf_entered_account, 0, total, 0, release_charge, &owner));
    char *next = (char *)owner + sizeof(charge);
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

sheaf_dtype sheaf_value_dtype(const sheaf_value *tensor) {
    return tensor->tensor.dtype;
}

size_t sheaf_value_rank(const sheaf_value *tensor) {
    return tensor->tensor.rank;
}

const int64_t *sheaf_value_sizes(const sheaf_value *tensor) {
    return tensor->tensor.sizes;
}

const void *sheaf_value_elements(const sheaf_value *tensor) {
    return tensor->tensor.elements;
}
