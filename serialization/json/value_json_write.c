/* Writes a value as JSON. */
#include <math.h>
#include <string.h>

#include "serialization/json/value_json.h"
#include "serialization/utf8.h"
#include "sheaf/json.h"
#include "values/decimal.h"
#include "values/path.h"
#include "values/sequence.h"

sheaf_status sheaf_string_write_json(sheaf_text *text, const char *bytes, size_t size) {
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    sheaf_text_put(text, "\"");
    for (size_t at = 0; at < size; at++) {
        size_t plain = sheaf_utf8_plain_run(bytes + at, size - at);
        sheaf_text_write(text, bytes + at, plain);
        at += plain;
        if (at == size)
            break;
        uint8_t byte = (uint8_t)bytes[at];
        const char *known = memchr(meanings, byte, sizeof meanings - 1);
        if (known)
            sheaf_text_write(text, (char[]){'\\', letters[known - meanings]}, 2);
        else if (byte < ' ')
            sheaf_text_printf(text, "\\u%04x", byte);
        else
            return sheaf_fail(SHEAF_INVALID,
                              "JSON cannot hold a string that is not UTF-8: byte %zu is 0x%02x", at,
                              byte);
    }
    sheaf_text_put(text, "\"");
    return SHEAF_OK;
}

static void write_integer(sheaf_text *text, sheaf_dtype dtype, const void *elements, size_t index) {
    int64_t integer = sheaf_integer_at(dtype, elements, index);
    bool negative = integer < 0 && dtype != SHEAF_UINT64;
    sheaf_decimal decimal =
        sheaf_decimal_of_whole(negative, negative ? -(uint64_t)integer : (uint64_t)integer);
    sheaf_text_write(text, decimal.text, decimal.length);
}

static void write_real(sheaf_text *text, sheaf_dtype dtype, const void *elements, size_t index) {
    double real = sheaf_real_at(dtype, elements, index);
    sheaf_decimal decimal = sheaf_decimal_of_real(dtype, real);
    if (isfinite(real))
        sheaf_text_write(text, decimal.text, decimal.length);
    else
        sheaf_text_printf(text, "\"%s\"", decimal.text);
}

static sheaf_status write_element(sheaf_text *text, const sheaf_value *tensor, size_t index) {
    sheaf_dtype dtype = tensor->tensor.dtype;
    const void *elements = tensor->tensor.elements;
    if (dtype == SHEAF_STR) {
        const sheaf_string *string = (const sheaf_string *)elements + index;
        return sheaf_string_write_json(text, string->bytes, string->size);
    }
    if (dtype == SHEAF_BOOL) {
        sheaf_text_put(text, sheaf_integer_at(dtype, elements, index) ? "true" : "false");
    } else if (sheaf_dtype_in(dtype, SHEAF_INTEGERS)) {
        write_integer(text, dtype, elements, index);
    } else if (sheaf_dtype_in(dtype, SHEAF_COMPLEXES)) {
        sheaf_text_put(text, "[");
        write_real(text, sheaf_complex_part(dtype), elements, 2 * index);
        sheaf_text_put(text, ", ");
        write_real(text, sheaf_complex_part(dtype), elements, 2 * index + 1);
        sheaf_text_put(text, "]");
    } else {
        write_real(text, dtype, elements, index);
    }
    return SHEAF_OK;
}

/* Starts item `index` of an array or an object. Stops a long walk once memory has run out. */
static sheaf_status separate(sheaf_text *text, size_t index) {
    sheaf_text_write(text, ", ", index ? 2 : 0);
    return text->exhausted ? sheaf_no_memory() : SHEAF_OK;
}

/* `index` counts the subtensors that have `axis` axes above them, in row-major order. */
static sheaf_status write_axis(sheaf_text *text, const sheaf_value *tensor, size_t axis,
                               size_t index, const sheaf_path *path) {
    if (axis == tensor->tensor.rank)
        return sheaf_annotate_path(write_element(text, tensor, index), path);
    size_t size = (size_t)tensor->tensor.sizes[axis];
    sheaf_text_put(text, "[");
    for (sheaf_path step = {.parent = path}; step.index < size; step.index++) {
        SHEAF_TRY(separate(text, step.index));
        SHEAF_TRY(write_axis(text, tensor, axis + 1, index * size + step.index, &step));
    }
    sheaf_text_put(text, "]");
    return SHEAF_OK;
}

static sheaf_status write_value(sheaf_text *text, const sheaf_value *value, const sheaf_type *type,
                                const sheaf_path *path);

static sheaf_status write_key(sheaf_text *text, const char *key) {
    SHEAF_TRY(sheaf_string_write_json(text, key, strlen(key)));
    sheaf_text_put(text, ": ");
    return SHEAF_OK;
}

static sheaf_status write_struct(sheaf_text *text, const sheaf_value *value, const sheaf_type *type,
                                 const sheaf_path *path) {
    const sheaf_names *names = type ? type->fields.names : value->fields.names;
    bool named = sheaf_names_complete(names);
    sheaf_text_put(text, named ? "{" : "[");
    for (size_t i = 0; i < value->fields.count; i++) {
        sheaf_path step = {path, sheaf_names_at(names, i), i};
        SHEAF_TRY(separate(text, i));
        if (named)
            SHEAF_TRY(sheaf_annotate_path(write_key(text, step.name), path));
        SHEAF_TRY(
            write_value(text, value->fields.values[i], type ? type->fields.types[i] : NULL, &step));
    }
    sheaf_text_put(text, named ? "}" : "]");
    return SHEAF_OK;
}

static sheaf_status write_list(sheaf_text *text, const sheaf_value *list, const sheaf_type *item,
                               const sheaf_path *path) {
    sheaf_items items = sheaf_list_items(list);
    sheaf_text_put(text, "[");
    for (sheaf_path step = {.parent = path}; step.index < items.count; step.index++) {
        SHEAF_TRY(separate(text, step.index));
        SHEAF_TRY(write_value(text, items.values[step.index], item, &step));
    }
    sheaf_text_put(text, "]");
    return SHEAF_OK;
}

static sheaf_status refuse(const sheaf_path *path, const char *what) {
    return sheaf_annotate_path(sheaf_fail(SHEAF_INVALID, "JSON cannot hold %s", what), path);
}

static sheaf_status write_federated(sheaf_text *text, const sheaf_value *value,
                                    const sheaf_type *type, const sheaf_path *path) {
    const sheaf_value *members = value->federated.members;
    const sheaf_type *member = type ? type->federated.member : members->sequence.element;
    if (type && type->federated.placement != value->federated.placement)
        return refuse(path, "a member for each client, since the number of clients is not known");
    if (value->federated.placement == SHEAF_AT_CLIENTS)
        return write_list(text, members, member, path);
    return write_value(text, sheaf_value_item(members, 0), member, path);
}

static sheaf_status write_data(sheaf_text *text, const char *uri) {
    sheaf_text_put(text, "{\"" SHEAF_DATA_KEY "\": ");
    SHEAF_TRY(sheaf_string_write_json(text, uri, strlen(uri)));
    sheaf_text_put(text, "}");
    return SHEAF_OK;
}

static sheaf_status write_value(sheaf_text *text, const sheaf_value *value, const sheaf_type *type,
                                const sheaf_path *path) {
    switch (value->kind) {
    case SHEAF_TENSOR:
        return write_axis(text, value, 0, 0, path);
    case SHEAF_STRUCT:
        return write_struct(text, value, type, path);
    case SHEAF_SEQUENCE:
        if (!sheaf_sequence_is_list(value))
            return refuse(path, "a sequence that has not been computed");
        return write_list(text, value, type ? type->element : value->sequence.element, path);
    case SHEAF_FEDERATED:
        return write_federated(text, value, type, path);
    case SHEAF_DATA:
        return sheaf_annotate_path(write_data(text, value->data.uri), path);
    default:
        return refuse(path, "a function");
    }
}

sheaf_status sheaf_value_write_json(sheaf_text *text, const sheaf_value *value,
                                    const sheaf_type *type) {
    if (type)
        SHEAF_TRY(sheaf_value_check(value, type));
    return write_value(text, value, type, NULL);
}

sheaf_status sheaf_value_to_json(const sheaf_value *value, const sheaf_type *type, char **out) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text text = {0};
    SHEAF_TRY(sheaf_value_write_json(&text, value, type));
    return sheaf_text_finish(&text, out);
}
