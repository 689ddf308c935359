#include <string.h>
#include <zlib.h>

#include "base/random.h"
#include "datasets/formats/idx.h"
#include "serialization/file.h"
#include "tests/support/values.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define SIX_BYTES "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\xff"

static sheaf_status load_bytes(const char *folder, const void *bytes, size_t size,
                               sheaf_value **out) {
    char *path = put_file(folder, "data", bytes, size);
    sheaf_status status = sheaf_idx_load(path, out);
    sheaf_release(path);
    return status;
}

static void assert_loads(const char *folder, const void *bytes, size_t size, sheaf_dtype dtype,
                         const char *json) {
    sheaf_value *tensor;
    assert_ok(load_bytes(folder, bytes, size, &tensor));
    assert_int_equal(sheaf_value_dtype(tensor), dtype);
    assert_json(tensor, json);
    sheaf_release(tensor);
}

static void assert_refused(const char *folder, const void *bytes, size_t size, const char *part) {
    sheaf_value *tensor;
    assert_error(load_bytes(folder, bytes, size, &tensor), SHEAF_INVALID, part);
}

/* Appends one gzip member, which must fit. */
static void append_member(sheaf_bytes *file, size_t capacity, const void *bytes, size_t size) {
    z_stream zlib = {.next_in = (unsigned char *)bytes,
                     .avail_in = (unsigned)size,
                     .next_out = (unsigned char *)file->data + file->size,
                     .avail_out = (unsigned)(capacity - file->size)};
    assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    file->size += zlib.total_out;
    deflateEnd(&zlib);
}

/* Zeros follow its bytes, as room for more. */
static sheaf_bytes *gzipped(const void *bytes, size_t size) {
    size_t capacity = 2 * size + 256;
    sheaf_bytes *file = sheaf_bytes_create(capacity);
    assert_that(file);
    memset(file->data, 0, capacity);
    file->size = 0;
    append_member(file, capacity, bytes, size);
    return file;
}

static void reads_every_dtype(void **state) {
    assert_loads(*state, BYTES(SIX_BYTES), SHEAF_UINT8, "[[1, 2, 3], [4, 5, 255]]");
    assert_loads(*state, BYTES("\0\0\x09\0\xff"), SHEAF_INT8, "-1");
    assert_loads(*state, BYTES("\0\0\x0b\1\0\0\0\2\1\2\xff\xfe"), SHEAF_INT16, "[258, -2]");
    assert_loads(*state, BYTES("\0\0\x0c\0\0\1\0\2"), SHEAF_INT32, "65538");
    assert_loads(*state, BYTES("\0\0\x0d\0\x3f\xc0\0\0"), SHEAF_FLOAT32, "1.5");
    assert_loads(*state, BYTES("\0\0\x0e\0\xc0\x04\0\0\0\0\0\0"), SHEAF_FLOAT64, "-2.5");
    assert_loads(*state, BYTES("\0\0\x08\1\0\0\0\0"), SHEAF_UINT8, "[]");
}

static void reads_members_and_padding(void **state) {
    const char plain[] = SIX_BYTES;
    sheaf_bytes *file = gzipped(plain, 7);
    append_member(file, 256, plain + 7, sizeof plain - 8);
    assert_loads(*state, file->data, file->size + 9, SHEAF_UINT8, "[[1, 2, 3], [4, 5, 255]]");
    sheaf_release(file);
}

static void reads_a_file_that_outgrows_its_buffers(void **state) {
    size_t count = 1 << 21;
    sheaf_bytes *plain = sheaf_bytes_create(8 + count);
    assert_that(plain);
    memcpy(plain->data, "\0\0\x08\1\0\x20\0\0", 8);
    for (size_t i = 0; i < count; i++)
        plain->data[8 + i] = (char)sheaf_random_below(1, i, 16);
    sheaf_bytes *files[] = {plain, gzipped(plain->data, plain->size)};
    for (size_t i = 0; i < SHEAF_COUNT(files); i++) {
        sheaf_value *tensor;
        assert_ok(load_bytes(*state, files[i]->data, files[i]->size, &tensor));
        assert_int_equal(tensor->tensor.count, count);
        assert_memory_equal(tensor->tensor.elements, plain->data + 8, count);
        sheaf_release(tensor);
    }
    sheaf_release(files[1]);
    sheaf_release(plain);
}

static void refuses_every_prefix(void **state) {
    sheaf_bytes *file = gzipped(BYTES(SIX_BYTES));
    for (size_t size = 0; size < sizeof SIX_BYTES - 1; size++)
        assert_refused(*state, SIX_BYTES, size, "data: cut off");
    for (size_t size = 0; size < file->size; size++)
        assert_refused(*state, file->data, size, "data: cut off");
    sheaf_release(file);
}

static void refuses_what_is_corrupt_or_too_long(void **state) {
    assert_refused(*state, BYTES(SIX_BYTES "\0"), "too long");
    assert_refused(*state, BYTES("x,y\n1,2\n"), "not an IDX file");
    assert_refused(*state, BYTES("\0\0\x0a\0\0"), "not an IDX file");
    assert_refused(*state, BYTES("\0\0\x08\x11"), "17 dimensions");
    sheaf_bytes *file = gzipped(BYTES(SIX_BYTES));
    memset(file->data + file->size, 'x', 4);
    assert_refused(*state, file->data, file->size + 4, "corrupt");
    file->data[file->size - 8] ^= 1; /* the checksum */
    assert_refused(*state, file->data, file->size, "corrupt");
    sheaf_release(file);
    sheaf_value *tensor;
    assert_error(sheaf_idx_load(*state, &tensor), SHEAF_INVALID, "is a directory");
}

static void does_not_believe_a_header(void **state) {
    assert_refused(*state, BYTES("\0\0\x08\2\xff\xff\xff\xff\0\0\0\xff\1"), "but 1 follow");
    assert_refused(*state, BYTES("\0\0\x0e\2\xff\xff\xff\xff\xff\xff\xff\xff"), "the header");
}

static sheaf_status attempt_load(void *path) {
    sheaf_value *tensor = NULL;
    sheaf_status status = sheaf_idx_load(path, &tensor);
    sheaf_release(tensor);
    return status;
}

static void survives_exhaustion(void **state) {
    sheaf_bytes *file = gzipped(BYTES(SIX_BYTES));
    char *path = put_file(*state, "data.gz", file->data, file->size);
    assert_survives_exhaustion(attempt_load, path);
    sheaf_release(path);
    sheaf_release(file);
}

int main(void) {
    char *folder = temporary_folder();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(reads_every_dtype, folder),
        cmocka_unit_test_prestate(reads_members_and_padding, folder),
        cmocka_unit_test_prestate(reads_a_file_that_outgrows_its_buffers, folder),
        cmocka_unit_test_prestate(refuses_every_prefix, folder),
        cmocka_unit_test_prestate(refuses_what_is_corrupt_or_too_long, folder),
        cmocka_unit_test_prestate(does_not_believe_a_header, folder),
        cmocka_unit_test_prestate(survives_exhaustion, folder),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    sheaf_release(folder);
    return failures;
}
