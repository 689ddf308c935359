#include "jobs/training/value_bytes.h"

#include <string.h>
#include <zlib.h>

#include "base/limits.h"
#include "serialization/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are stored as memory has them");

/* Each element of a sequence follows a mark, so even an empty one takes a byte, and no file can
 * claim more of them than it has room for. */
static const char element_mark = 1, end_mark = 0;

uint32_t sheaf_checksum(uint32_t so_far, const void *bytes, size_t size) {
    return size ? (uint32_t)crc32_z(so_far, bytes, size) : so_far;
}

static void put(sheaf_encoder *encoder, const void *bytes, size_t size) {
    if (encoder->descriptor >= 0 && !encoder->failure)
        encoder->failure = sheaf_file_put(encoder->descriptor, bytes, size);
}

int sheaf_encoder_flush(sheaf_encoder *encoder) {
    put(encoder, encoder->buffer, encoder->buffered);
    encoder->buffered = 0;
    return encoder->failure;
}

void sheaf_encode_bytes(sheaf_encoder *encoder, const void *bytes, size_t size) {
    encoder->size += size;
    if (encoder->only_counts)
        return;
    encoder->checksum = sheaf_checksum(encoder->checksum, bytes, size);
    if (size > sizeof encoder->buffer - encoder->buffered && sheaf_encoder_flush(encoder))
        return;
    if (size > sizeof encoder->buffer) {
        put(encoder, bytes, size);
    } else if (size) {
        memcpy(encoder->buffer + encoder->buffered, bytes, size);
        encoder->buffered += size;
    }
}

void sheaf_encode_string(sheaf_encoder *encoder, sheaf_string string) {
    sheaf_encode_bytes(encoder, &(uint64_t){string.size}, sizeof(uint64_t));
    sheaf_encode_bytes(encoder, string.bytes, string.size);
}

static void encode_tensor(sheaf_encoder *encoder, const sheaf_value *tensor,
                          const sheaf_type *type) {
    for (size_t axis = 0; axis < type->tensor.rank; axis++)
        if (type->tensor.sizes[axis] == SHEAF_ANY_SIZE)
            sheaf_encode_bytes(encoder, &tensor->tensor.sizes[axis], sizeof(int64_t));
    if (type->tensor.dtype != SHEAF_STR) {
        sheaf_encode_bytes(encoder, tensor->tensor.elements, sheaf_tensor_bytes(tensor));
        return;
    }
    const sheaf_string *strings = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        sheaf_encode_string(encoder, strings[i]);
}

void sheaf_encode_value(sheaf_encoder *encoder, const sheaf_value *value, const sheaf_type *type) {
    size_t count = sheaf_value_count(value);
    if (type->kind == SHEAF_TENSOR) {
        encode_tensor(encoder, value, type);
    } else if (type->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < count; i++)
            sheaf_encode_value(encoder, sheaf_value_item(value, i), type->fields.types[i]);
    } else {
        for (size_t i = 0; i < count; i++) {
            sheaf_encode_bytes(encoder, &element_mark, 1);
            sheaf_encode_value(encoder, sheaf_value_item(value, i), type->element);
        }
        sheaf_encode_bytes(encoder, &end_mark, 1);
    }
}

uint64_t sheaf_encoded_size(const sheaf_value *value, const sheaf_type *type) {
    sheaf_encoder encoder; /* its buffer is large, and goes unused */
    encoder.only_counts = true;
    encoder.size = 0;
    sheaf_encode_value(&encoder, value, type);
    return encoder.size;
}

sheaf_status sheaf_expect_storable(const sheaf_value *value, const char *path) {
    unsigned storable =
        SHEAF_HOLDS(SHEAF_TENSOR) | SHEAF_HOLDS(SHEAF_STRUCT) | SHEAF_HOLDS(SHEAF_SEQUENCE);
    if (!(value->holds & ~storable))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED,
                      "%s: only tensors, structs and sequences in memory can be stored", path);
}

static sheaf_status expect_room(const sheaf_string *unread, uint64_t count, size_t size) {
    if (count <= unread->size / size)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "a value runs past the end");
}

static sheaf_status decode_bytes(sheaf_string *unread, size_t size, void *out) {
    SHEAF_TRY(expect_room(unread, size, 1));
    if (size)
        memcpy(out, unread->bytes, size);
    *unread = (sheaf_string){unread->bytes + size, unread->size - size};
    return SHEAF_OK;
}

sheaf_status sheaf_decode_string(sheaf_string *unread, sheaf_string *out) {
    uint64_t size = 0;
    SHEAF_TRY(decode_bytes(unread, sizeof size, &size));
    SHEAF_TRY(expect_room(unread, size, 1));
    *out = (sheaf_string){unread->bytes, size};
    *unread = (sheaf_string){unread->bytes + size, unread->size - size};
    return SHEAF_OK;
}

static sheaf_status decode_booleans(sheaf_string *unread, size_t count, uint8_t *out) {
    SHEAF_TRY(decode_bytes(unread, count, out));
    for (size_t i = 0; i < count; i++)
        if (out[i] > 1)
            return sheaf_fail(SHEAF_INVALID, "expected 0 or 1, found %d", out[i]);
    return SHEAF_OK;
}

static sheaf_status decode_elements(sheaf_string *unread, sheaf_value *tensor) {
    if (tensor->tensor.dtype == SHEAF_BOOL)
        return decode_booleans(unread, tensor->tensor.count, tensor->tensor.elements);
    if (tensor->tensor.dtype != SHEAF_STR)
        return decode_bytes(unread, sheaf_tensor_bytes(tensor), tensor->tensor.elements);
    sheaf_string *strings = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        SHEAF_TRY(sheaf_decode_string(unread, &strings[i]));
    return sheaf_tensor_own_strings(tensor);
}

static sheaf_status decode_tensor(sheaf_string *unread, const sheaf_type *type, sheaf_value **out) {
    sheaf_dtype dtype = type->tensor.dtype;
    int64_t sizes[SHEAF_MAX_RANK];
    size_t count;
    for (size_t axis = 0; axis < type->tensor.rank; axis++) {
        sizes[axis] = type->tensor.sizes[axis];
        if (sizes[axis] == SHEAF_ANY_SIZE)
            SHEAF_TRY(decode_bytes(unread, sizeof *sizes, &sizes[axis]));
    }
    SHEAF_TRY(sheaf_shape_count(dtype, type->tensor.rank, sizes, &count));
    SHEAF_TRY(expect_room(unread, count,
                          dtype == SHEAF_STR ? sizeof(uint64_t) : sheaf_dtypes[dtype].size));
    sheaf_value *tensor;
    SHEAF_TRY(sheaf_tensor_create(dtype, type->tensor.rank, sizes, &tensor));
    return sheaf_value_finish(tensor, decode_elements(unread, tensor), out);
}

/* Structs and empty tensors take no bytes, so a file's size alone would not bound its value. */
enum {
    MOST_PARTS_A_BYTE = 16
};

typedef struct decoder {
    sheaf_string *unread;
    size_t parts_left;
} decoder;

static sheaf_status decode(decoder *self, const sheaf_type *type, sheaf_value **out);

static sheaf_status decode_struct(decoder *self, const sheaf_type *type, sheaf_value **out) {
    sheaf_value *value;
    SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &value));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < type->fields.count; i++)
        status = decode(self, type->fields.types[i], &value->fields.values[i]);
    return sheaf_struct_finish(value, status, out);
}

typedef SHEAF_VECTOR(sheaf_value *) value_vector;

static sheaf_status decode_items(decoder *self, const sheaf_type *type, value_vector *out) {
    for (;; out->count++) {
        uint8_t mark = 0;
        SHEAF_TRY(decode_booleans(self->unread, 1, &mark));
        if (mark == end_mark)
            return SHEAF_OK;
        SHEAF_TRY(SHEAF_RESERVE(out, 1));
        SHEAF_TRY(decode(self, type, &out->items[out->count]));
    }
}

static sheaf_status decode_sequence(decoder *self, const sheaf_type *type, sheaf_value **out) {
    value_vector elements = {0};
    sheaf_status status = decode_items(self, type->element, &elements);
    if (!status)
        status = sheaf_value_sequence(type->element, elements.count, elements.items, out);
    sheaf_values_clear(elements.items, elements.count);
    sheaf_free(elements.items);
    return status;
}

static sheaf_status decode(decoder *self, const sheaf_type *type, sheaf_value **out) {
    if (!self->parts_left--)
        return sheaf_fail(SHEAF_INVALID,
                          "its value has more than the limit of %d parts, and %d for each byte",
                          SHEAF_MAX_TYPE_PARTS, MOST_PARTS_A_BYTE);
    if (type->kind == SHEAF_TENSOR)
        return decode_tensor(self->unread, type, out);
    if (type->kind == SHEAF_STRUCT)
        return decode_struct(self, type, out);
    SHEAF_TRY(sheaf_type_expect_plain(type, "a stored value"));
    return decode_sequence(self, type, out);
}

sheaf_status sheaf_decode_value(sheaf_string *unread, const sheaf_type *type, sheaf_value **out) {
    decoder self = {unread, SHEAF_MAX_TYPE_PARTS + MOST_PARTS_A_BYTE * unread->size};
    return decode(&self, type, out);
}

sheaf_status sheaf_decode_whole(sheaf_string bytes, const sheaf_type *type, sheaf_value **out) {
    sheaf_value *value = NULL;
    SHEAF_TRY(sheaf_decode_value(&bytes, type, &value));
    sheaf_status status =
        bytes.size ? sheaf_fail(SHEAF_INVALID, "%zu bytes follow its value", bytes.size) : SHEAF_OK;
    return sheaf_value_finish(value, status, out);
}
