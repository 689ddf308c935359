#include "learning/data/rows.h"

#include <string.h>

#include "learning/data/idx.h"
#include "learning/data/npz.h"
#include "serialization/npy.h"
#include "serialization/scanner.h"

enum {
    IDX_FIRST_BYTE = 0,
    ZIP_FIRST_BYTE = 'P'
};

/* An object, which the tensor keeps as the owner of its elements. */
typedef struct reader {
    sheaf_scanner scanner;
    size_t each;
    SHEAF_VECTOR(double) numbers;
} reader;

static void destroy_reader(void *object) {
    sheaf_free(((reader *)object)->numbers.items);
}

/* The first item of an array that is not one row. */
typedef struct misfit {
    bool found;
    size_t offset, count;
} misfit;

/* Adds the numbers of one value. */
static sheaf_status read_nested(reader *reader, size_t depth, misfit *out) {
    sheaf_scanner *scanner = &reader->scanner;
    if (sheaf_scanner_peek(scanner) != '[') {
        sheaf_number number;
        SHEAF_TRY(sheaf_scanner_number(scanner, &number));
        return SHEAF_PUSH(&reader->numbers, number.real);
    }
    if (depth == SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "arrays nest beyond the limit of %d", SHEAF_MAX_RANK);
    scanner->offset++;
    for (size_t index = 0;; index++) {
        bool more;
        SHEAF_TRY(sheaf_scanner_next_item(scanner, index, ']', &more));
        if (!more)
            return SHEAF_OK;
        bool is_array = sheaf_scanner_peek(scanner) == '[';
        size_t offset = scanner->offset, before = reader->numbers.count;
        SHEAF_TRY(read_nested(reader, depth + 1, &(misfit){0}));
        size_t count = reader->numbers.count - before;
        if (count != reader->each && !out->found)
            *out = (misfit){true, offset, is_array ? count : SIZE_MAX};
    }
}

static sheaf_status read_values(reader *reader) {
    sheaf_scanner *scanner = &reader->scanner;
    while (sheaf_scanner_peek(scanner) != SHEAF_END_OF_TEXT) {
        size_t offset = scanner->offset, before = reader->numbers.count;
        bool is_array = sheaf_scanner_peek(scanner) == '[';
        misfit misfit = {.count = SIZE_MAX};
        SHEAF_TRY(read_nested(reader, 0, &misfit));
        size_t count = reader->numbers.count - before;
        if (count == reader->each || (is_array && !misfit.found))
            continue;
        bool blames_item = misfit.count != SIZE_MAX;
        scanner->offset = blames_item ? misfit.offset : offset;
        return sheaf_fail(SHEAF_INVALID, "the row has %zu numbers, but model.input has %zu",
                          blames_item ? misfit.count : count, reader->each);
    }
    return SHEAF_OK;
}

static sheaf_status read_json(const sheaf_bytes *bytes, size_t each, sheaf_value **out) {
    reader *reader = sheaf_object_create(sizeof *reader, destroy_reader);
    if (!reader)
        return sheaf_no_memory();
    reader->scanner = sheaf_scanner_start(bytes->data, bytes->size);
    reader->each = each;
    sheaf_status status = sheaf_scanner_locate(&reader->scanner, NULL, read_values(reader));
    int64_t sizes[] = {(int64_t)(reader->numbers.count / each), (int64_t)each};
    if (!status)
        status = sheaf_tensor_view(SHEAF_FLOAT64, 2, sizes, reader->numbers.items, reader, out);
    sheaf_release(reader);
    return status;
}

static sheaf_status read_npz(const char *path, sheaf_value **out) {
    if (!strcmp(path, "-"))
        return sheaf_fail(SHEAF_INVALID,
                          "not npy, IDX or JSON; an npz file must be a regular file");
    sheaf_npz *npz;
    SHEAF_TRY(sheaf_npz_open(path, &npz));
    sheaf_status status = sheaf_npz_read(npz, "x", out);
    sheaf_release(npz);
    return status;
}

static sheaf_status read_any(const char *path, sheaf_stream *stream, size_t each,
                             sheaf_value **out) {
    int first;
    sheaf_bytes *bytes;
    SHEAF_TRY(sheaf_stream_peek(stream, &first));
    if (first == IDX_FIRST_BYTE)
        return sheaf_idx_read(stream, out);
    if (first == ZIP_FIRST_BYTE)
        return read_npz(path, out);
    SHEAF_TRY(sheaf_stream_rest(stream, SIZE_MAX, &bytes));
    sheaf_status status = sheaf_npy_recognize(bytes->data, bytes->size)
                              ? sheaf_npy_read(bytes->data, bytes->size, bytes, out)
                              : read_json(bytes, each, out);
    sheaf_release(bytes);
    return status;
}

sheaf_status sheaf_rows_load(const char *path, size_t each, sheaf_value **out) {
    sheaf_stream *stream = NULL;
    sheaf_status status = sheaf_stream_open(path, &stream);
    if (!status)
        status = read_any(path, stream, each, out);
    sheaf_release(stream);
    return sheaf_annotate(status, "%s", sheaf_file_label(path));
}
