/* The elements that follow a file's header. */
#include "serialization/tensors/npy.h"

#include <string.h>

#include "serialization/tensors/npy_header.h"
#include "serialization/utf8.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensor files assume a little-endian host");

/* Holds the file to its header before anything is allocated, which bounds memory by its size. */
static sheaf_status check_length(const sheaf_npy_header *array, size_t length) {
    size_t count, wanted;
    SHEAF_TRY(sheaf_shape_count(array->dtype, array->rank, array->sizes, &count));
    if (count && !array->item_size)
        return sheaf_fail(SHEAF_INVALID, "strings of width zero are not supported");
    if (__builtin_mul_overflow(count, array->item_size, &wanted))
        wanted = SIZE_MAX;
    if (length == wanted)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s: %s needs %zu bytes of data, found %zu",
                      length < wanted ? "cut off" : "too long",
                      sheaf_tensor_label(array->dtype, array->rank, array->sizes).text, wanted,
                      length);
}

/* The item in the file that is element `index` in row-major order. */
static const char *item_at(const sheaf_npy_header *array, size_t index) {
    size_t position = array->fortran_order ? 0 : index;
    for (size_t axis = array->rank; array->fortran_order && axis--;) {
        size_t size = (size_t)array->sizes[axis];
        position = position * size + index % size;
        index /= size;
    }
    return array->items + position * array->item_size;
}

/* The bytes that a byte order applies to: a complex number is two such words. */
static size_t word_size(const sheaf_npy_header *array) {
    return sheaf_dtypes[array->dtype].size /
           (sheaf_dtype_in(array->dtype, SHEAF_COMPLEXES) ? 2 : 1);
}

static void copy_numbers(const sheaf_npy_header *array, sheaf_value *tensor) {
    char *elements = tensor->tensor.elements;
    size_t bytes = sheaf_tensor_bytes(tensor), size = array->item_size;
    size_t flip = array->big_endian ? word_size(array) - 1 : 0;
    if (!flip && !array->fortran_order)
        memcpy(elements, array->items, bytes);
    else
        for (size_t i = 0; i < tensor->tensor.count; i++) {
            const char *item = item_at(array, i);
            for (size_t byte = 0; byte < size; byte++)
                elements[i * size + byte] = item[byte ^ flip];
        }
    for (size_t i = 0; array->dtype == SHEAF_BOOL && i < bytes; i++)
        elements[i] = (char)(elements[i] != 0);
}

/* As NumPy does, this takes them to be the kind that this machine has. */
static void round_long_doubles(const sheaf_npy_header *array, sheaf_value *tensor) {
    size_t parts = array->item_size / sizeof(long double);
    double *elements = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count * parts; i++) {
        const char *stored = item_at(array, i / parts) + i % parts * sizeof(long double);
        char bytes[sizeof(long double)];
        long double number;
        for (size_t byte = 0; byte < sizeof bytes; byte++)
            bytes[byte] = stored[array->big_endian ? sizeof bytes - 1 - byte : byte];
        memcpy(&number, bytes, sizeof number);
        elements[i] = (double)number;
    }
}

/* Appends a string as UTF-8, without the NULs that pad it. False if it is not Unicode. */
static bool decode_string(const sheaf_npy_header *array, const char *item, sheaf_text *text) {
    size_t size = array->item_size;
    while (size && !item[size - 1])
        size--;
    if (!array->unicode)
        sheaf_text_write(text, item, size);
    for (size_t at = 0; array->unicode && at < size; at += SHEAF_NPY_CODE_POINT_SIZE) {
        uint32_t stored;
        memcpy(&stored, item + at, sizeof stored);
        if (!sheaf_utf8_write(text, array->big_endian ? __builtin_bswap32(stored) : stored))
            return false;
    }
    return true;
}

static sheaf_status decode_strings(const sheaf_npy_header *array, sheaf_value *tensor,
                                   sheaf_text *text) {
    sheaf_string *strings = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        size_t before = text->bytes.count;
        if (!decode_string(array, item_at(array, i), text))
            return sheaf_fail(SHEAF_INVALID, "string %zu is not valid Unicode", i);
        strings[i].size = text->bytes.count - before;
    }
    if (text->exhausted)
        return sheaf_no_memory();
    sheaf_strings_locate(strings, tensor->tensor.count, text->bytes.items);
    return sheaf_tensor_own_strings(tensor);
}

static sheaf_status fill(const sheaf_npy_header *array, sheaf_value *tensor) {
    if (array->dtype != SHEAF_STR) {
        (array->long_doubles ? round_long_doubles : copy_numbers)(array, tensor);
        return SHEAF_OK;
    }
    sheaf_text text = {0};
    sheaf_status status = decode_strings(array, tensor, &text);
    sheaf_text_discard(&text);
    return status;
}

static bool is_usable_in_place(const sheaf_npy_header *array) {
    return array->dtype != SHEAF_STR && array->dtype != SHEAF_BOOL && !array->big_endian &&
           !array->long_doubles && !array->fortran_order &&
           (uintptr_t)array->items % word_size(array) == 0;
}

size_t sheaf_npy_declared_size(const void *data, size_t size) {
    sheaf_npy_header array = {.items = data};
    size_t count = 0, total;
    sheaf_status status = sheaf_npy_read_header(data, size, &array);
    if (!status)
        status = sheaf_shape_count(array.dtype, array.rank, array.sizes, &count);
    bool is_known = !status && !__builtin_mul_overflow(count, array.item_size, &total) &&
                    !__builtin_add_overflow(total, array.items - (const char *)data, &total);
    sheaf_release(status);
    return is_known ? total : SIZE_MAX;
}

sheaf_status sheaf_npy_check_size(const void *data, size_t size, size_t total) {
    sheaf_npy_header array = {.items = data};
    SHEAF_TRY(sheaf_npy_read_header(data, size, &array));
    return check_length(&array, total - (size_t)(array.items - (const char *)data));
}

sheaf_status sheaf_npy_read(const void *data, size_t size, const void *owner, sheaf_value **out) {
    sheaf_npy_header array = {.items = data};
    SHEAF_TRY(sheaf_npy_read_header(data, size, &array));
    SHEAF_TRY(check_length(&array, size - (size_t)(array.items - (const char *)data)));
    if (owner && is_usable_in_place(&array))
        return sheaf_tensor_view(array.dtype, array.rank, array.sizes, array.items, owner, out);
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_tensor_create(array.dtype, array.rank, array.sizes, &tensor));
    return sheaf_value_finish(tensor, fill(&array, tensor), out);
}
