#include "serialization/json/literal_json.h"

#include <string.h>

#include "base/arena.h"
#include "serialization/json/value_json.h"
#include "sheaf/json.h"

static const char digits[] = "0123456789abcdef";

static sheaf_string element_bytes(const sheaf_value *tensor, size_t index) {
    if (tensor->tensor.dtype == SHEAF_STR)
        return ((const sheaf_string *)tensor->tensor.elements)[index];
    size_t size = sheaf_dtypes[tensor->tensor.dtype].size;
    return (sheaf_string){(const char *)tensor->tensor.elements + index * size, size};
}

static void write_hex(sheaf_text *text, const sheaf_value *tensor) {
    sheaf_text_put(text, ", \"hex\": [");
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        sheaf_string element = element_bytes(tensor, i);
        sheaf_text_put(text, i ? ", \"" : "\"");
        for (size_t j = 0; j < element.size; j++)
            sheaf_text_printf(text, "%02x", (unsigned char)element.bytes[j]);
        sheaf_text_put(text, "\"");
    }
    sheaf_text_put(text, "]");
}

/* The value's JSON, if that reads back as the same bits. */
static sheaf_status exact_json(const sheaf_value *value, const sheaf_type *type, char **out) {
    char *json;
    sheaf_value *again = NULL;
    SHEAF_TRY(sheaf_value_to_json(value, type, &json));
    sheaf_status status = sheaf_value_from_json(json, strlen(json), type, &again);
    if (!status && !sheaf_value_equal(value, again))
        status =
            sheaf_fail(SHEAF_INVALID, "JSON cannot hold this %s exactly", sheaf_label(type).text);
    sheaf_release(again);
    if (status)
        sheaf_release(json);
    else
        *out = json;
    return status;
}

sheaf_status sheaf_literal_write_json(sheaf_text *text, const sheaf_value *value,
                                      const sheaf_type *type) {
    char *json = NULL;
    sheaf_status status = value->kind == SHEAF_TENSOR ? exact_json(value, type, &json)
                                                      : sheaf_value_to_json(value, type, &json);
    if (status && status->code != SHEAF_NO_MEMORY && value->kind == SHEAF_TENSOR) {
        sheaf_release(status);
        write_hex(text, value);
        return SHEAF_OK;
    }
    SHEAF_TRY(status);
    sheaf_text_put(text, ", \"value\": ");
    status = sheaf_string_write_json(text, json, strlen(json));
    sheaf_release(json);
    return status;
}

static sheaf_status read_bytes(sheaf_json place, sheaf_arena *arena, sheaf_string *out) {
    const char *hex;
    SHEAF_TRY(sheaf_json_string(place, &hex));
    size_t length = strlen(hex);
    if (length % 2 || strspn(hex, digits) != length)
        return sheaf_json_expected(place, "pairs of hexadecimal digits, in lower case");
    char *bytes = sheaf_arena_allocate(arena, length / 2, 1);
    if (!bytes)
        return sheaf_no_memory();
    for (size_t i = 0; i < length; i++)
        bytes[i / 2] = (char)(16 * bytes[i / 2] + (int)(strchr(digits, hex[i]) - digits));
    *out = (sheaf_string){bytes, length / 2};
    return SHEAF_OK;
}

static sheaf_status read_element(sheaf_json place, sheaf_dtype dtype, sheaf_arena *arena,
                                 void *element) {
    if (dtype == SHEAF_STR)
        return read_bytes(place, arena, element);
    sheaf_string bytes = {"", 0};
    SHEAF_TRY(read_bytes(place, arena, &bytes));
    if (bytes.size != sheaf_dtypes[dtype].size)
        return sheaf_json_fail(place, "expected %zu bytes, found %zu", sheaf_dtypes[dtype].size,
                               bytes.size);
    memcpy(element, bytes.bytes, bytes.size);
    return SHEAF_OK;
}

static sheaf_status read_hex(sheaf_json list, const sheaf_type *type, sheaf_arena *arena,
                             sheaf_value **out) {
    if (type->kind != SHEAF_TENSOR || type->tensor.dtype == SHEAF_BOOL)
        return sheaf_json_fail(list, "%s cannot be given as bytes", sheaf_label(type).text);
    sheaf_dtype dtype = type->tensor.dtype;
    size_t count, size = sheaf_dtypes[dtype].size;
    SHEAF_TRY(sheaf_json_annotate(
        list, sheaf_shape_count(dtype, type->tensor.rank, type->tensor.sizes, &count)));
    SHEAF_TRY(sheaf_json_array(list, count, count, &count));
    char *elements = sheaf_arena_allocate(arena, count, size);
    if (!elements)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_element(sheaf_json_item(list, i), dtype, arena, elements + i * size));
    return sheaf_value_tensor(dtype, type->tensor.rank, type->tensor.sizes, elements, out);
}

sheaf_status sheaf_literal_read_json(sheaf_json step, const sheaf_type *type, sheaf_value **out) {
    sheaf_json hex = sheaf_json_optional(step, "hex"), value = sheaf_json_required(step, "value");
    if (hex.value && value.value)
        return sheaf_json_fail(step, "a literal has either \"value\" or \"hex\", not both");
    if (hex.value) {
        sheaf_arena arena = {0};
        sheaf_status status = read_hex(hex, type, &arena, out);
        sheaf_arena_clear(&arena);
        return status;
    }
    const char *json;
    SHEAF_TRY(sheaf_json_string(value, &json));
    return sheaf_json_annotate(value, sheaf_value_from_json(json, strlen(json), type, out));
}
