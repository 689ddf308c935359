#include "learning/idx.h"

#include "learning/stream.h"
#include "values/value.h"

static const struct {
    unsigned char code;
    sheaf_dtype dtype;
} dtype_codes[] = {
    {0x08, SHEAF_UINT8}, {0x09, SHEAF_INT8},    {0x0b, SHEAF_INT16},
    {0x0c, SHEAF_INT32}, {0x0d, SHEAF_FLOAT32}, {0x0e, SHEAF_FLOAT64},
};

/* An object, which the tensor keeps as the owner of its elements. */
typedef struct idx {
    sheaf_dtype dtype;
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK];
    unsigned char *bytes;
} idx;

static void destroy_idx(void *object) {
    sheaf_free(((idx *)object)->bytes);
}

static sheaf_status read_header_word(sheaf_stream *stream, uint32_t *out) {
    unsigned char bytes[4];
    size_t size;
    SHEAF_TRY(sheaf_stream_read(stream, bytes, sizeof bytes, &size));
    if (size < sizeof bytes)
        return sheaf_fail(SHEAF_INVALID, "cut off: the file ends within its IDX header");
    *out = (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
    return SHEAF_OK;
}

static sheaf_status read_header(sheaf_stream *stream, idx *file) {
    uint32_t word = 0;
    SHEAF_TRY(read_header_word(stream, &word));
    size_t row = 0;
    while (row < SHEAF_COUNT(dtype_codes) && dtype_codes[row].code != word >> 8)
        row++;
    if (row == SHEAF_COUNT(dtype_codes))
        return sheaf_fail(SHEAF_INVALID, "not an IDX file: it starts with the bytes %08x", word);
    file->dtype = dtype_codes[row].dtype;
    file->rank = word & 0xff;
    if (file->rank > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "the header declares %zu dimensions, but the limit is %d",
                          file->rank, SHEAF_MAX_RANK);
    for (size_t axis = 0; axis < file->rank; axis++) {
        SHEAF_TRY(read_header_word(stream, &word));
        file->sizes[axis] = word;
    }
    return SHEAF_OK;
}

/* Memory grows only as bytes arrive, so a header that lies costs nothing. Large blocks grow by
 * remapping their pages, without a copy. Gives up to one byte more than `declared`. */
static sheaf_status read_body(sheaf_stream *stream, size_t declared, idx *file, size_t *out) {
    size_t filled = 0;
    for (size_t capacity = 1 << 20;; capacity *= 2) {
        size_t wanted = capacity <= declared ? capacity : declared + 1, size;
        unsigned char *grown = sheaf_reallocate(file->bytes, wanted, 1);
        if (!grown)
            return sheaf_no_memory();
        file->bytes = grown;
        SHEAF_TRY(sheaf_stream_read(stream, grown + filled, wanted - filled, &size));
        filled += size;
        if (filled < wanted || filled > declared)
            break;
    }
    *out = filled;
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

static sheaf_status read_tensor(sheaf_stream *stream, idx *file, sheaf_value **out) {
    size_t count, found = 0;
    SHEAF_TRY(read_header(stream, file));
    SHEAF_TRY(sheaf_annotate(sheaf_shape_count(file->dtype, file->rank, file->sizes, &count),
                             "the header"));
    size_t width = sheaf_dtypes[file->dtype].size, declared = count * width;
    SHEAF_TRY(read_body(stream, declared, file, &found));
    sheaf_type_label label = sheaf_tensor_label(file->dtype, file->rank, file->sizes);
    if (found < declared)
        return sheaf_fail(SHEAF_INVALID,
                          "cut off: the header declares %s, which is %zu bytes, but %zu follow it",
                          label.text, declared, found);
    if (found > declared)
        return sheaf_fail(
            SHEAF_INVALID,
            "too long: the header declares %s, which is %zu bytes, but more follow it", label.text,
            declared);
    from_big_endian(file->bytes, count, width);
    return sheaf_tensor_view(file->dtype, file->rank, file->sizes, file->bytes, file, out);
}

sheaf_status sheaf_idx_load(const char *path, sheaf_value **out) {
    idx *file = sheaf_object_create(sizeof *file, destroy_idx);
    if (!file)
        return sheaf_no_memory();
    sheaf_stream *stream = NULL;
    sheaf_status status = sheaf_stream_open(path, &stream);
    if (!status)
        status = read_tensor(stream, file, out);
    sheaf_release(stream);
    sheaf_release(file);
    return sheaf_annotate(status, "%s", path);
}
