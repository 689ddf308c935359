#include "datasets/formats/idx.h"

#include "values/value.h"

static const struct {
    unsigned char code;
    sheaf_dtype dtype;
} dtype_codes[] = {
    {0x08, SHEAF_UINT8}, {0x09, SHEAF_INT8},    {0x0b, SHEAF_INT16},
    {0x0c, SHEAF_INT32}, {0x0d, SHEAF_FLOAT32}, {0x0e, SHEAF_FLOAT64},
};

typedef struct idx {
    sheaf_dtype dtype;
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK];
} idx;

static sheaf_status read_header_word(sheaf_input *input, uint32_t *out) {
    unsigned char bytes[4];
    size_t size;
    SHEAF_TRY(sheaf_input_read(input, bytes, sizeof bytes, &size));
    if (size < sizeof bytes)
        return sheaf_fail(SHEAF_INVALID, "cut off: the file ends within its IDX header");
    *out = (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    return SHEAF_OK;
}

static sheaf_status read_header(sheaf_input *input, idx *file) {
    uint32_t word = 0;
    SHEAF_TRY(read_header_word(input, &word));
    size_t row = 0;
    while (row < SHEAF_COUNT(dtype_codes) && dtype_codes[row].code != word >> 8)
        row++;
    if (row == SHEAF_COUNT(dtype_codes))
        return sheaf_fail(SHEAF_INVALID,
                          "not an IDX file: it starts with the bytes %08x; is \"format\" right?",
                          word);
    file->dtype = dtype_codes[row].dtype;
    file->rank = word & 0xff;
    if (file->rank > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "the header declares %zu dimensions, but the limit is %d",
                          file->rank, SHEAF_MAX_RANK);
    for (size_t axis = 0; axis < file->rank; axis++) {
        SHEAF_TRY(read_header_word(input, &word));
        file->sizes[axis] = word;
    }
    return SHEAF_OK;
}

static void from_big_endian(unsigned char *bytes, size_t count, size_t width) {
    if (width == 1 || __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
        return;
    for (unsigned char *element = bytes; count--; element += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            unsigned char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

sheaf_status sheaf_idx_read(sheaf_input *input, sheaf_value **out) {
    idx header = {0};
    SHEAF_SCOPED sheaf_bytes *body = NULL;
    size_t count;
    SHEAF_TRY(read_header(input, &header));
    SHEAF_TRY(sheaf_annotate(sheaf_shape_count(header.dtype, header.rank, header.sizes, &count),
                             "the header"));
    size_t width = sheaf_dtypes[header.dtype].size, declared = count * width;
    SHEAF_TRY(sheaf_input_rest(input, declared, &body));
    size_t found = body->size;
    sheaf_type_label label = sheaf_tensor_label(header.dtype, header.rank, header.sizes);
    if (found < declared)
        return sheaf_fail(SHEAF_INVALID,
                          "cut off: the header declares %s, which is %zu bytes, but %zu follow it",
                          label.text, declared, found);
    if (found > declared)
        return sheaf_fail(
            SHEAF_INVALID,
            "too long: the header declares %s, which is %zu bytes, but more follow it", label.text,
            declared);
    from_big_endian((unsigned char *)body->data, count, width);
    return sheaf_tensor_view(header.dtype, header.rank, header.sizes, body->data, body, out);
}

sheaf_status sheaf_idx_load(const char *path, sheaf_value **out) {
    SHEAF_SCOPED sheaf_input *input = NULL;
    sheaf_status status = sheaf_input_open((sheaf_location){.path = path}, &input);
    if (!status)
        status = sheaf_idx_read(input, out);
    return sheaf_annotate(status, "%s", sheaf_file_label(path));
}
