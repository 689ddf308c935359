/* Reads and writes safetensors files: the length of a header in eight bytes, the header as JSON,
 * and then the data. */
#include "serialization/tensors/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "serialization/json/document.h"
#include "serialization/json/value_json.h"

#define METADATA_KEY "__metadata__"

enum {
    LENGTH_SIZE = 8,
    LARGEST_HEADER = 100000000 /* as in the reference implementation */
};

/* The format has no name for complex128 and str, which come last. */
static const char *const dtype_names[] = {
    [SHEAF_BOOL] = "BOOL",   [SHEAF_INT8] = "I8",       [SHEAF_INT16] = "I16",
    [SHEAF_INT32] = "I32",   [SHEAF_INT64] = "I64",     [SHEAF_UINT8] = "U8",
    [SHEAF_UINT16] = "U16",  [SHEAF_UINT32] = "U32",    [SHEAF_UINT64] = "U64",
    [SHEAF_FLOAT16] = "F16", [SHEAF_BFLOAT16] = "BF16", [SHEAF_FLOAT32] = "F32",
    [SHEAF_FLOAT64] = "F64", [SHEAF_COMPLEX64] = "C64",
};

typedef struct entry {
    const char *name;
    size_t index; /* in the header */
    sheaf_dtype dtype;
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK];
    int64_t offsets[2]; /* of its first byte in the data, and of the one after its last */
} entry;

static sheaf_status read_integers(sheaf_json array, size_t least, size_t most, int64_t *integers,
                                  size_t *count) {
    SHEAF_TRY(sheaf_json_array(array, least, most, count));
    for (size_t i = 0; i < *count; i++)
        SHEAF_TRY(sheaf_json_integer(sheaf_json_item(array, i), 0, INT64_MAX, &integers[i]));
    return SHEAF_OK;
}

static sheaf_status read_entry(sheaf_json place, entry *entry) {
    size_t dtype, count;
    SHEAF_TRY(sheaf_json_object(place, NULL));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_required(place, "dtype"), dtype_names, &dtype));
    entry->dtype = (sheaf_dtype)dtype;
    SHEAF_TRY(read_integers(sheaf_json_required(place, "shape"), 0, SHEAF_MAX_RANK, entry->sizes,
                            &entry->rank));
    SHEAF_TRY(
        read_integers(sheaf_json_required(place, "data_offsets"), 2, 2, entry->offsets, &count));
    SHEAF_TRY(sheaf_json_annotate(
        place, sheaf_shape_count(entry->dtype, entry->rank, entry->sizes, &count)));
    int64_t wanted = (int64_t)(count * sheaf_dtypes[dtype].size);
    int64_t spanned = entry->offsets[1] - entry->offsets[0];
    if (spanned == wanted)
        return SHEAF_OK;
    return sheaf_json_fail(place, "%s needs %lld bytes, but its offsets span %lld",
                           sheaf_tensor_label(entry->dtype, entry->rank, entry->sizes).text,
                           (long long)wanted, (long long)spanned);
}

static int compare_offsets(const void *left, const void *right) {
    const int64_t *a = ((const entry *)left)->offsets, *b = ((const entry *)right)->offsets;
    size_t deciding = a[0] == b[0];
    return (a[deciding] > b[deciding]) - (a[deciding] < b[deciding]);
}

/* Sorts the entries, which must cover the data exactly once. This bounds memory by its size. */
static sheaf_status check_cover(sheaf_json header, entry *entries, size_t count, size_t size) {
    qsort(entries, count, sizeof *entries, compare_offsets);
    int64_t covered = 0;
    for (size_t i = 0; i < count; covered = entries[i++].offsets[1])
        if (entries[i].offsets[0] != covered)
            return sheaf_json_fail(
                sheaf_json_required(header, entries[i].name),
                "starts at byte %lld of the data, which %s", (long long)entries[i].offsets[0],
                entries[i].offsets[0] < covered ? "another tensor has" : "leaves a hole before it");
    if ((size_t)covered == size)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s: the tensors need %lld bytes of data, found %zu",
                      size < (size_t)covered ? "cut off" : "too long", (long long)covered, size);
}

/* Begins a struct that has a field for each key of `object`. */
static sheaf_status begin_struct(json_t *object, sheaf_value **out) {
    SHEAF_SCOPED_MEMORY const char **keys = sheaf_allocate(json_object_size(object), sizeof *keys);
    if (!keys)
        return sheaf_no_memory();
    size_t count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        keys[count++] = json_object_iter_key(at);
    SHEAF_SCOPED sheaf_names *names = NULL;
    SHEAF_TRY(sheaf_names_create(count, keys, &names));
    return sheaf_struct_begin(count, names, out);
}

static sheaf_status fill_tensors(sheaf_json header, sheaf_string data, sheaf_value *tensors) {
    size_t count = tensors->fields.count;
    SHEAF_SCOPED_MEMORY entry *entries = sheaf_allocate(count, sizeof *entries);
    if (!entries)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        entries[i] = (entry){.name = sheaf_value_name(tensors, i), .index = i};
        SHEAF_TRY(read_entry(sheaf_json_required(header, entries[i].name), &entries[i]));
    }
    SHEAF_TRY(check_cover(header, entries, count, data.size));
    for (const entry *next = entries; next < entries + count; next++) {
        sheaf_status status =
            sheaf_value_tensor(next->dtype, next->rank, next->sizes, data.bytes + next->offsets[0],
                               &tensors->fields.values[next->index]);
        SHEAF_TRY(sheaf_json_annotate(sheaf_json_required(header, next->name), status));
    }
    return SHEAF_OK;
}

static sheaf_status read_metadata_value(sheaf_json place, sheaf_value **out) {
    if (!json_is_string(place.value))
        return sheaf_json_expected(place, "a string");
    sheaf_string string = {json_string_value(place.value), json_string_length(place.value)};
    return sheaf_value_tensor(SHEAF_STR, 0, NULL, &string, out);
}

static sheaf_status read_metadata(sheaf_json place, sheaf_value **out) {
    if (!json_is_null(place.value))
        SHEAF_TRY(sheaf_json_object(place, NULL));
    sheaf_value *strings;
    SHEAF_TRY(begin_struct(place.value, &strings));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < strings->fields.count; i++)
        status = read_metadata_value(sheaf_json_required(place, sheaf_value_name(strings, i)),
                                     &strings->fields.values[i]);
    return sheaf_struct_finish(strings, status, out);
}

static sheaf_status read_contents(sheaf_json header, sheaf_string data, sheaf_value **metadata,
                                  sheaf_value **out) {
    SHEAF_TRY(sheaf_json_object(header, NULL));
    SHEAF_SCOPED sheaf_value *strings = NULL;
    SHEAF_TRY(read_metadata(sheaf_json_optional(header, METADATA_KEY), &strings));
    json_object_del(header.value, METADATA_KEY);
    sheaf_value *tensors;
    SHEAF_TRY(begin_struct(header.value, &tensors));
    SHEAF_TRY(sheaf_struct_finish(tensors, fill_tensors(header, data, tensors), out));
    if (metadata)
        *metadata = SHEAF_TAKE(strings);
    return SHEAF_OK;
}

static sheaf_status check_header_length(uint64_t length) {
    if (length <= LARGEST_HEADER)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "a safetensors header of %llu bytes is above the limit of %d",
                      (unsigned long long)length, LARGEST_HEADER);
}

sheaf_status sheaf_safetensors_read(const void *data, size_t size, sheaf_value **metadata,
                                    sheaf_value **out) {
    uint64_t length = 0;
    if (size >= LENGTH_SIZE)
        memcpy(&length, data, LENGTH_SIZE);
    const char *text = (const char *)data + (size < LENGTH_SIZE ? size : LENGTH_SIZE);
    if (length > LARGEST_HEADER && (size == LENGTH_SIZE || *text != '{'))
        return sheaf_fail(SHEAF_INVALID, "this is not a safetensors file");
    SHEAF_TRY(check_header_length(length));
    if (size < LENGTH_SIZE + length)
        return sheaf_fail(SHEAF_INVALID, "cut off in the safetensors header, after %zu bytes",
                          size);
    json_auto_t *header = NULL;
    SHEAF_TRY(sheaf_json_parse(text, length, "header", &header));
    sheaf_string rest = {text + length, size - LENGTH_SIZE - length};
    return read_contents(sheaf_json_root(header, "header"), rest, metadata, out);
}

static bool is_storable(const sheaf_value *field) {
    return field->kind == SHEAF_TENSOR && field->tensor.dtype < SHEAF_COUNT(dtype_names);
}

static bool is_string(const sheaf_value *field) {
    return field->kind == SHEAF_TENSOR && field->tensor.dtype == SHEAF_STR && !field->tensor.rank;
}

static sheaf_status check_fields(const sheaf_value *value, bool (*fits)(const sheaf_value *field),
                                 const char *wanted) {
    if (value->kind != SHEAF_STRUCT ||
        (value->fields.count && !sheaf_names_complete(value->fields.names)))
        return sheaf_fail(SHEAF_INVALID, "safetensors needs a struct whose fields are all named");
    for (size_t i = 0; i < value->fields.count; i++)
        if (!fits(value->fields.values[i]))
            return sheaf_fail(SHEAF_INVALID, "%s: safetensors needs %s", sheaf_value_name(value, i),
                              wanted);
    return SHEAF_OK;
}

/* Gives each tensor its offset, and returns the size of the data. Wider elements come first, so
 * that every tensor is aligned although the format allows no padding. */
static size_t assign_offsets(const sheaf_value *tensors, size_t *offsets) {
    size_t size = 0;
    for (size_t width = sizeof(uint64_t); width; width /= 2)
        for (size_t i = 0; i < tensors->fields.count; i++) {
            const sheaf_value *tensor = tensors->fields.values[i];
            if (sheaf_dtypes[tensor->tensor.dtype].size != width)
                continue;
            offsets[i] = size;
            size += sheaf_tensor_bytes(tensor);
        }
    return size;
}

static sheaf_status write_entry(sheaf_text *header, const char *name, const sheaf_value *tensor,
                                size_t offset) {
    SHEAF_TRY(sheaf_string_write_json(header, name, strlen(name)));
    sheaf_text_printf(header, ":{\"dtype\":\"%s\",\"shape\":[", dtype_names[tensor->tensor.dtype]);
    for (size_t i = 0; i < tensor->tensor.rank; i++)
        sheaf_text_printf(header, "%s%lld", i ? "," : "", (long long)tensor->tensor.sizes[i]);
    sheaf_text_printf(header, "],\"data_offsets\":[%zu,%zu]}", offset,
                      offset + sheaf_tensor_bytes(tensor));
    return SHEAF_OK;
}

static sheaf_status write_header(sheaf_text *header, const sheaf_value *tensors,
                                 const sheaf_value *metadata, const size_t *offsets) {
    bool has_metadata = metadata && metadata->fields.count;
    sheaf_text_put(header, has_metadata ? "{\"" METADATA_KEY "\":" : "{");
    if (has_metadata)
        SHEAF_TRY(sheaf_value_write_json(header, metadata, NULL));
    for (size_t i = 0; i < tensors->fields.count; i++) {
        sheaf_text_put(header, i || has_metadata ? "," : "");
        SHEAF_TRY(write_entry(header, sheaf_value_name(tensors, i), tensors->fields.values[i],
                              offsets[i]));
    }
    sheaf_text_put(header, "}");
    sheaf_text_printf(header, "%*s", (int)(-header->bytes.count % sizeof(uint64_t)), "");
    return header->exhausted ? sheaf_no_memory() : check_header_length(header->bytes.count);
}

static sheaf_status write_bytes(const sheaf_value *tensors, const sheaf_value *metadata,
                                bool with_elements, sheaf_bytes **out) {
    SHEAF_TRY(check_fields(tensors, is_storable, "a tensor of any dtype but complex128 and str"));
    if (metadata)
        SHEAF_TRY(check_fields(metadata, is_string, "a string in its metadata"));
    if (sheaf_value_field(tensors, METADATA_KEY))
        return sheaf_fail(SHEAF_INVALID, "safetensors reserves the name " METADATA_KEY);
    SHEAF_SCOPED_MEMORY size_t *offsets = sheaf_allocate(tensors->fields.count, sizeof *offsets);
    if (!offsets)
        return sheaf_no_memory();
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text header = {0};
    size_t size = assign_offsets(tensors, offsets);
    SHEAF_TRY(write_header(&header, tensors, metadata, offsets));
    uint64_t length = header.bytes.count;
    sheaf_bytes *bytes = sheaf_bytes_create(LENGTH_SIZE + length + (with_elements ? size : 0));
    if (!bytes)
        return sheaf_no_memory();
    memcpy(bytes->data, &length, LENGTH_SIZE);
    memcpy(bytes->data + LENGTH_SIZE, header.bytes.items, length);
    for (size_t i = 0; with_elements && i < tensors->fields.count; i++) {
        const sheaf_value *tensor = tensors->fields.values[i];
        if (tensor->tensor.count)
            memcpy(bytes->data + LENGTH_SIZE + length + offsets[i], tensor->tensor.elements,
                   sheaf_tensor_bytes(tensor));
    }
    *out = bytes;
    return SHEAF_OK;
}

sheaf_status sheaf_safetensors_write(const sheaf_value *tensors, const sheaf_value *metadata,
                                     sheaf_bytes **out) {
    return write_bytes(tensors, metadata, true, out);
}

sheaf_status sheaf_safetensors_header(const sheaf_value *tensors, const sheaf_value *metadata,
                                      sheaf_bytes **out) {
    return write_bytes(tensors, metadata, false, out);
}
