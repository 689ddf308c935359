/* Converts tensors and dtypes to and from messages. */
#include "serialization/protobuf/array.h"

#include <inttypes.h>
#include <string.h>

#include "computations/ops/ops.h"
#include "serialization/unsupported.h"

#define ROW(dtype, number, list)                                                                   \
    [SHEAF_##dtype] = {SHEAF__DATA_TYPE__DT_##number, SHEAF__ARRAY__KIND_##list##_LIST}

static const struct {
    Sheaf__DataType number;
    Sheaf__Array__KindCase list;
} dtypes[SHEAF_DTYPE_COUNT] = {
    ROW(BOOL, BOOL, BOOL),
    ROW(INT8, INT8, INT8),
    ROW(INT16, INT16, INT16),
    ROW(INT32, INT32, INT32),
    ROW(INT64, INT64, INT64),
    ROW(UINT8, UINT8, UINT8),
    ROW(UINT16, UINT16, UINT16),
    ROW(UINT32, UINT32, UINT32),
    ROW(UINT64, UINT64, UINT64),
    ROW(FLOAT16, HALF, FLOAT16),
    ROW(BFLOAT16, BFLOAT16, BFLOAT16),
    ROW(FLOAT32, FLOAT, FLOAT32),
    ROW(FLOAT64, DOUBLE, FLOAT64),
    ROW(COMPLEX64, COMPLEX64, COMPLEX64),
    ROW(COMPLEX128, COMPLEX128, COMPLEX128),
    ROW(STR, STRING, STRING),
};

/* The lists of an Array differ only in what they point to, and share a place in it. */
typedef struct any_list {
    ProtobufCMessage base;
    size_t count;
    void *items;
} __attribute__((may_alias)) any_list;

sheaf_status sheaf_dtype_from_proto(Sheaf__DataType number, sheaf_dtype *out) {
    for (sheaf_dtype dtype = 0; dtype < SHEAF_DTYPE_COUNT; dtype++) {
        if (dtypes[dtype].number == number) {
            *out = dtype;
            return SHEAF_OK;
        }
    }
    const ProtobufCEnumValue *known =
        protobuf_c_enum_descriptor_get_value(&sheaf__data_type__descriptor, (int)number);
    if (!number)
        return sheaf_fail(SHEAF_INVALID, "a dtype is missing");
    return known ? sheaf_unsupported("the dtype %s", known->name)
                 : sheaf_unsupported("the dtype %d", (int)number);
}

Sheaf__DataType sheaf_dtype_to_proto(sheaf_dtype dtype) {
    return dtypes[dtype].number;
}

static bool is_narrow(sheaf_dtype dtype) {
    return sheaf_dtypes[dtype].size < sizeof(int32_t);
}

/* The integer dtype that has the same bits. */
static sheaf_dtype bits_of(sheaf_dtype dtype) {
    return sheaf_dtype_in(dtype, SHEAF_HALVES) ? SHEAF_UINT16 : dtype;
}

static size_t numbers_per_element(sheaf_dtype dtype) {
    return sheaf_dtype_in(dtype, SHEAF_COMPLEXES) ? 2 : 1;
}

static sheaf_status narrow_list(const int32_t *list, const sheaf_value *tensor) {
    sheaf_dtype dtype = tensor->tensor.dtype;
    for (size_t i = 0; list && i < tensor->tensor.count; i++) {
        int32_t number = dtype == SHEAF_BOOL ? list[i] != 0 : list[i];
        sheaf_integer_put(dtype, tensor->tensor.elements, i, (uint64_t)number);
        if (sheaf_integer_at(bits_of(dtype), tensor->tensor.elements, i) != number)
            return sheaf_fail(SHEAF_INVALID, "%" PRId32 " does not fit in %s", number,
                              sheaf_dtypes[dtype].name);
    }
    return SHEAF_OK;
}

static sheaf_status copy_strings(const ProtobufCBinaryData *list, sheaf_value *tensor) {
    sheaf_string *strings = tensor->tensor.elements;
    for (size_t i = 0; list && i < tensor->tensor.count; i++)
        strings[i] = (sheaf_string){list[i].len ? (const char *)list[i].data : "", list[i].len};
    return sheaf_tensor_own_strings(tensor);
}

static sheaf_status split_strings(const uint8_t *at, const uint8_t *end, sheaf_value *tensor) {
    sheaf_string *strings = tensor->tensor.elements;
    size_t total = 0;
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        uint64_t size;
        if (!sheaf_take_varint(&at, end, &size) || size > SHEAF_MAX_MESSAGE_BYTES)
            return sheaf_fail(SHEAF_INVALID, "the length of string %zu is malformed", i);
        total += strings[i].size = size;
    }
    if (total != (size_t)(end - at))
        return sheaf_fail(SHEAF_INVALID, "expected %zu bytes of strings, found %zu", total,
                          (size_t)(end - at));
    for (size_t i = 0; i < tensor->tensor.count; at += strings[i++].size)
        strings[i].bytes = (const char *)at;
    return sheaf_tensor_own_strings(tensor);
}

static sheaf_status check_elements(sheaf_dtype dtype, size_t count, sheaf_proto_elements given) {
    size_t wanted = count * (given.is_list ? numbers_per_element(dtype) : sheaf_dtypes[dtype].size);
    if (given.has_lengths)
        return count <= given.count
                   ? SHEAF_OK
                   : sheaf_fail(SHEAF_INVALID, "%zu bytes are too few", given.count);
    if (!given.is_list && dtype == SHEAF_STR)
        return sheaf_fail(SHEAF_INVALID, "strings must be given as a list");
    if (given.count != wanted)
        return sheaf_fail(SHEAF_INVALID, "expected %zu %s, found %zu", wanted,
                          given.is_list ? "values" : "bytes", given.count);
    for (size_t i = 0; dtype == SHEAF_BOOL && !given.is_list && i < count; i++)
        if (((const uint8_t *)given.items)[i] > 1)
            return sheaf_fail(SHEAF_INVALID, "byte %zu is neither 0 nor 1", i);
    return SHEAF_OK;
}

sheaf_status sheaf_tensor_from_proto(sheaf_dtype dtype, size_t rank, const int64_t *sizes,
                                     sheaf_proto_elements elements, sheaf_value **out) {
    size_t count;
    SHEAF_TRY(sheaf_shape_count(dtype, rank, sizes, &count));
    sheaf_status status = check_elements(dtype, count, elements);
    if (status)
        return sheaf_annotate(status, "%s", sheaf_tensor_label(dtype, rank, sizes).text);
    if (count && dtype != SHEAF_STR && (!elements.is_list || !is_narrow(dtype)))
        return sheaf_tensor_view(dtype, rank, sizes, elements.items, elements.items, out);
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_tensor_create(dtype, rank, sizes, &tensor));
    const uint8_t *bytes = elements.items;
    status = elements.has_lengths ? split_strings(bytes, bytes + elements.count, tensor)
             : dtype == SHEAF_STR ? copy_strings(elements.items, tensor)
                                  : narrow_list(elements.items, tensor);
    return sheaf_value_finish(tensor, status, out);
}

sheaf_status sheaf_array_from_proto(const Sheaf__Array *message, sheaf_value **out) {
    if (!message)
        return sheaf_fail(SHEAF_INVALID, "an array is missing");
    sheaf_dtype dtype = SHEAF_BOOL;
    SHEAF_TRY(sheaf_dtype_from_proto(message->dtype, &dtype));
    const Sheaf__ArrayShape *shape = message->shape;
    if (shape && shape->unknown_rank)
        return sheaf_fail(SHEAF_INVALID, "an array's rank must be known");
    sheaf_proto_elements elements = {.is_list = message->kind_case != SHEAF__ARRAY__KIND_CONTENT};
    if (!elements.is_list) {
        elements.count = message->content.len;
        elements.items = message->content.data;
    } else if (message->kind_case == dtypes[dtype].list) {
        const any_list *list = (const any_list *)message->bool_list;
        elements.count = list->count;
        elements.items = list->items;
    } else if (message->kind_case) {
        return sheaf_fail(SHEAF_INVALID, "an array of %s has the list of another dtype",
                          sheaf_dtypes[dtype].name);
    }
    return sheaf_tensor_from_proto(dtype, shape ? shape->n_dim : 0, shape ? shape->dim : NULL,
                                   elements, out);
}

/* The elements as a list has them, or NULL if there is no memory. */
static void *list_items(sheaf_arena *arena, const sheaf_value *tensor) {
    sheaf_dtype dtype = tensor->tensor.dtype;
    size_t count = tensor->tensor.count;
    if (dtype == SHEAF_STR) {
        const sheaf_string *strings = tensor->tensor.elements;
        ProtobufCBinaryData *list = sheaf_arena_allocate(arena, count, sizeof *list);
        for (size_t i = 0; list && i < count; i++)
            list[i] = (ProtobufCBinaryData){strings[i].size, (uint8_t *)strings[i].bytes};
        return list;
    }
    if (count && !is_narrow(dtype))
        return tensor->tensor.elements;
    int32_t *list = sheaf_arena_allocate(arena, count, sizeof *list);
    for (size_t i = 0; list && i < count; i++)
        list[i] = (int32_t)sheaf_integer_at(bits_of(dtype), tensor->tensor.elements, i);
    return list;
}

static sheaf_status write_list(sheaf_arena *arena, const sheaf_value *tensor, Sheaf__Array *array) {
    array->kind_case = dtypes[tensor->tensor.dtype].list;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&sheaf__array__descriptor, array->kind_case);
    any_list *list = sheaf_message_create(arena, field->descriptor);
    if (!list || !(list->items = list_items(arena, tensor)))
        return sheaf_no_memory();
    list->count = tensor->tensor.count * numbers_per_element(tensor->tensor.dtype);
    array->bool_list = (Sheaf__Array__BoolList *)list;
    return SHEAF_OK;
}

sheaf_status sheaf_array_to_proto(sheaf_arena *arena, const sheaf_value *tensor,
                                  sheaf_array_form form, Sheaf__Array **out) {
    Sheaf__Array *array;
    SHEAF_TRY(sheaf_arena_hold(arena, sheaf_retain(tensor)));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, array, array));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, array->shape, array_shape));
    array->dtype = dtypes[tensor->tensor.dtype].number;
    array->shape->n_dim = tensor->tensor.rank;
    array->shape->dim = tensor->tensor.sizes;
    *out = array;
    if (form == SHEAF_ARRAY_LIST || tensor->tensor.dtype == SHEAF_STR || tensor->tensor.count < 2)
        return write_list(arena, tensor, array);
    array->kind_case = SHEAF__ARRAY__KIND_CONTENT;
    array->content = (ProtobufCBinaryData){sheaf_tensor_bytes(tensor), tensor->tensor.elements};
    return SHEAF_OK;
}
