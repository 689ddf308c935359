#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "serialization/load.h"
#include "serialization/tensors/npy.h"
#include "serialization/tensors/safetensors.h"
#include "tests/support/values.h"

#define BYTES(literal) ((sheaf_string){literal, sizeof(literal) - 1})

/* `start`, the length of `header` in `width` bytes, `header` and `data`: both formats are so. */
static sheaf_bytes *framed(sheaf_string start, size_t width, const char *header,
                           sheaf_string data) {
    size_t length = strlen(header);
    sheaf_bytes *file = sheaf_bytes_create(start.size + width + length + data.size);
    assert_that(file);
    char *next = mempcpy(file->data, start.bytes, start.size);
    next = mempcpy(next, &length, width);
    memcpy(mempcpy(next, header, length), data.bytes, data.size);
    return file;
}

static sheaf_bytes *npy(const char *descr, const char *fortran, const char *shape,
                        sheaf_string data) {
    char dict[118], header[119];
    snprintf(dict, sizeof dict, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }", descr, fortran,
             shape);
    snprintf(header, sizeof header, "%-117s\n", dict);
    return framed(BYTES("\x93NUMPY\1\0"), 2, header, data);
}

static sheaf_bytes *safetensors(const char *header, sheaf_string data) {
    return framed(BYTES(""), 8, header, data);
}

static sheaf_status read_either(const char *data, size_t size, bool is_npy, sheaf_value **out) {
    return is_npy ? sheaf_npy_read(data, size, NULL, out)
                  : sheaf_safetensors_read(data, size, NULL, out);
}

static sheaf_status read_once(void *state) {
    const sheaf_bytes *file = state;
    sheaf_value *value;
    SHEAF_TRY(read_either(file->data, file->size, *file->data == '\x93', &value));
    sheaf_release(value);
    return SHEAF_OK;
}

/* Every cut must fail, and a changed byte may do nothing worse. Each copy is of the exact size, so
 * that a sanitizer sees a read past its end. */
static void damage(const sheaf_bytes *file, bool is_npy) {
    for (size_t i = 0; i < 4 * file->size; i++) {
        size_t size = i < file->size ? i : file->size;
        char *copy = sheaf_allocate(size, 1);
        assert_that(copy);
        memcpy(copy, file->data, size);
        if (size == file->size)
            copy[i % size] = (char)sheaf_random(size, i);
        sheaf_value *value = NULL;
        sheaf_status status = read_either(copy, size, is_npy, &value);
        if (status || size < file->size)
            assert_error(status, SHEAF_INVALID, "");
        sheaf_release(value);
        sheaf_free(copy);
    }
}

static void holds(sheaf_bytes *file, const char *json) {
    bool is_npy = sheaf_npy_recognize(file->data, file->size);
    sheaf_value *value;
    assert_ok(read_either(file->data, file->size, is_npy, &value));
    assert_json(value, json);
    assert_survives_exhaustion(read_once, file);
    damage(file, is_npy);
    sheaf_release(value);
    sheaf_release(file);
}

static void is_refused(sheaf_bytes *file, const char *message) {
    assert_error(read_once(file), SHEAF_INVALID, message);
    sheaf_release(file);
}

static void npy_has_either_byte_order_and_layout(void **state) {
    (void)state;
    holds(npy("'<i2'", "False", "(2,)", BYTES("\1\0\xfe\xff")), "[1, -2]");
    holds(npy("'>u4'", "False", "()", BYTES("\0\0\1\2")), "258");
    holds(npy("'<f2'", "False", "()", BYTES("\0\x3e")), "1.5");
    holds(npy("'>c8'", "False", "()", BYTES("\x3f\x80\0\0\xc0\0\0\0")), "[1.0, -2.0]");
    holds(npy("'|b1'", "False", "(3L,)", BYTES("\0\1\7")), "[false, true, true]");
    holds(npy("'<f8'", "True", "(0, 3)", BYTES("")), "[]");
    holds(npy("'|u1'", "True", "(2, 3, 2)", BYTES("\0\6\2\10\4\12\1\7\3\11\5\13")),
          "[[[0, 1], [2, 3], [4, 5]], [[6, 7], [8, 9], [10, 11]]]");
    holds(framed(BYTES("\x93NUMPY\3\0"), 4, "{\"shape\":(),'fortran_order':False,'descr':'|i1'}",
                 BYTES("\xff")),
          "-1");
}

static void npy_strings_lose_their_padding(void **state) {
    (void)state;
    holds(npy("'|S3'", "False", "(3,)", BYTES("a\0\0\0\0\0b\0c")), "[\"a\", \"\", \"b\\u0000c\"]");
    holds(npy("'<U2'", "False", "()", BYTES("\xe9\0\0\0\0\0\0\0")), "\"\xc3\xa9\"");
    holds(npy("'>U1'", "False", "()", BYTES("\0\0\1\0")), "\"\xc4\x80\"");
}

static void bad_npy_files_are_refused(void **state) {
    (void)state;
    is_refused(npy("'|O'", "False", "()", BYTES("")), "pickles");
    is_refused(npy("[('a', '<i4')]", "False", "()", BYTES("")), "structured");
    is_refused(npy("'<f24'", "False", "()", BYTES("")), "'<f24' is not supported");
    is_refused(npy("'<f4'", "False", "(100000, 100000)", BYTES("abcd")),
               "cut off: float32[100000,100000] needs 40000000000 bytes of data, found 4");
    is_refused(npy("'<f4'", "False", "(4294967296, 4294967296)", BYTES("")), "limit");
    is_refused(npy("'|S0'", "False", "(1000000000,)", BYTES("")), "width zero");
    is_refused(npy("'|i1'", "False", "(-1,)", BYTES("")), "negative");
    is_refused(npy("'|i1'", "False", "()", BYTES("ab")), "too long");
    is_refused(npy("'|i1'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", BYTES("a")), "rank");
    is_refused(npy("'<U1'", "False", "()", BYTES("\0\xd8\0\0")), "not valid Unicode");
    is_refused(framed(BYTES("\x93NUMPY\1\0"), 2, "{'shape': ()}", BYTES("")),
               "missing key 'descr'");
    is_refused(framed(BYTES("\x93NUMPY\4\0"), 4, "{}", BYTES("")), "version 4");
}

static void a_decoded_npy_file_is_checked_and_not_copied(void **state) {
    (void)state;
    sheaf_bytes *file = npy("'<i2'", "False", "(2,)", BYTES("\1\0\2\0"));
    sheaf_type *type = federated_type(tensor_type(SHEAF_INT16, 1, -1), SHEAF_AT_SERVER);
    sheaf_value *value;
    assert_ok(sheaf_value_decode(file, "<stdin>", type, &value));
    assert_ptr_equal(sheaf_value_item(value, 0)->tensor.elements, file->data + 128);
    sheaf_release(type);
    type = tensor_type(SHEAF_INT16, 1, 3);
    assert_error(sheaf_value_decode(file, "a.npy", type, &value), SHEAF_INVALID,
                 "a.npy: expected int16[3], found int16[2]");
    sheaf_release(file);
    assert_json(value, "[1, 2]");
    sheaf_release(value);
    sheaf_release(type);
}

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

static void safetensors_need_neither_order_nor_alignment(void **state) {
    (void)state;
    holds(safetensors("{}", BYTES("")), "[]");
    holds(safetensors("{" ENTRY("b", "I16", "", "1,3") "," ENTRY(
                          "none", "F32", "0,2", "1,1") "," ENTRY("a", "BOOL", "1", "0,1") "}",
                      BYTES("\1\2\1")),
          "{\"b\": 258, \"none\": [], \"a\": [true]}");
}

static void bad_safetensors_files_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{" ENTRY("a", "U8", "1", "1,2") "}", "a: starts at byte 1 of the data, which leaves a"},
        {"{" ENTRY("a", "U8", "2", "0,2") "," ENTRY("b", "U8", "1", "1,2") "}", "another tensor"},
        {"{" ENTRY("a", "U8", "1", "0,1") "," ENTRY("a", "U8", "1", "1,2") "}", "duplicate"},
        {"{" ENTRY("a", "U8", "1", "0,1") "}", "too long"},
        {"{" ENTRY("a", "U8", "9000000000", "0,9000000000") "}", "cut off"},
        {"{" ENTRY("a", "F32", "", "0,2") "}", "float32 needs 4 bytes, but its offsets span 2"},
        {"{" ENTRY("a", "U8", "2", "2,0") "}", "span -2"},
        {"{" ENTRY("a", "U8", "4294967296,4294967296", "0,0") "}", "limit"},
        {"{" ENTRY("a", "U8", "-2", "0,2") "}", "a.shape[0]: expected a whole number"},
        {"{" ENTRY("a", "F8_E5M2", "2", "0,2") "}", "a.dtype: unknown name"},
        {"{" ENTRY("a", "BOOL", "2", "0,2") "}", "a: element 1 is 2"},
        {"{\"__metadata__\":{\"round\":1}}", "__metadata__.round: expected a string"},
        {"[]", "expected an object"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        is_refused(safetensors(cases[i][0], BYTES("\1\2")), cases[i][1]);
    is_refused(framed(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff"), 0, "", BYTES("{")), "limit");
    is_refused(framed(BYTES("sheaf-checkpoint"), 0, "", BYTES("")), "not a safetensors file");
}

static sheaf_status write_and_read(void *state) {
    const sheaf_value *tensors = sheaf_value_item(state, 0), *metadata = sheaf_value_item(state, 1);
    sheaf_bytes *file;
    SHEAF_TRY(sheaf_safetensors_write(tensors, metadata, &file));
    sheaf_value *read[2] = {0};
    sheaf_status status = sheaf_safetensors_read(file->data, file->size, &read[1], &read[0]);
    assert_true(status ||
                (sheaf_value_equal(read[0], tensors) && sheaf_value_equal(read[1], metadata)));
    sheaf_values_clear(read, 2);
    sheaf_release(file);
    return status;
}

static void written_safetensors_are_aligned_and_read_back(void **state) {
    (void)state;
    sheaf_value *tensors =
        struct_of(2, "a/b", tensor_of(SHEAF_UINT8, "[7]"), "c", tensor_of(SHEAF_BFLOAT16, "1.5"));
    sheaf_bytes *file, *expected = safetensors("{" ENTRY("a/b", "U8", "1", "2,3") "," ENTRY(
                                                   "c", "BF16", "", "0,2") "}    ",
                                               BYTES("\xc0\x3f\7"));
    assert_ok(sheaf_safetensors_write(tensors, NULL, &file));
    assert_true(file->size == expected->size && (file->size - 3) % 8 == 0);
    assert_memory_equal(file->data, expected->data, file->size);
    sheaf_value *both =
        struct_of(2, NULL, tensors, NULL, struct_of(1, "note", tensor_of(SHEAF_STR, "\"\\\"\"")));
    assert_survives_exhaustion(write_and_read, both);
    assert_error(sheaf_safetensors_write(both, NULL, &file), SHEAF_INVALID, "all named");
    assert_error(sheaf_safetensors_write(sheaf_value_item(both, 1), NULL, &file), SHEAF_INVALID,
                 "note: safetensors needs a tensor");
    sheaf_release(both);
    sheaf_release(file);
    sheaf_release(expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_has_either_byte_order_and_layout),
        cmocka_unit_test(npy_strings_lose_their_padding),
        cmocka_unit_test(bad_npy_files_are_refused),
        cmocka_unit_test(a_decoded_npy_file_is_checked_and_not_copied),
        cmocka_unit_test(safetensors_need_neither_order_nor_alignment),
        cmocka_unit_test(bad_safetensors_files_are_refused),
        cmocka_unit_test(written_safetensors_are_aligned_and_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
