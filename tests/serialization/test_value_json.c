#include <math.h>
#include <string.h>

#include "base/limits.h"
#include "base/random.h"
#include "serialization/json/value_json.h"
#include "sheaf/json.h"
#include "tests/support/values.h"

static sheaf_type *int32(void) {
    return scalar_type(SHEAF_INT32);
}

static sheaf_type *matrix(int rows, int columns) {
    return tensor_type(SHEAF_INT32, 2, rows, columns);
}

static sheaf_type *point(void) {
    return struct_type(2, "east", int32(), "north", int32());
}

static void becomes(sheaf_type *type, const char *json, const char *printed) {
    sheaf_value *value = value_of(type, json);
    assert_json(value, printed);
    sheaf_release(value);
}

static void stays(sheaf_type *type, const char *json) {
    becomes(type, json, json);
}

static void is_refused(sheaf_type *type, const char *json, const char *message) {
    sheaf_value *value;
    assert_error(sheaf_value_from_json(json, strlen(json), type, &value), SHEAF_INVALID, message);
    sheaf_release(type);
}

static void every_family_of_dtypes_is_read_and_written(void **state) {
    (void)state;
    stays(tensor_type(SHEAF_BOOL, 1, 2), "[true, false]");
    stays(tensor_type(SHEAF_INT64, 1, 2), "[-9223372036854775808, 9007199254740993]");
    stays(scalar_type(SHEAF_UINT64), "18446744073709551615");
    stays(tensor_type(SHEAF_FLOAT16, 1, -1), "[0.1, -0.0, \"NaN\", \"Infinity\", \"-Infinity\"]");
    stays(tensor_type(SHEAF_COMPLEX64, 1, 2), "[[0.1, -2.0], [\"NaN\", 1e+30]]");
    stays(tensor_type(SHEAF_STR, 1, 3), "[\"\", \"a\\u0000\\n\\\"\\\\\", \"\xf0\x9f\x8c\xbe\"]");
    becomes(tensor_type(SHEAF_FLOAT32, 1, 2), "[1,-3E0]", "[1.0, -3.0]");
    becomes(tensor_type(SHEAF_UINT8, 1, 3), "\xef\xbb\xbf[2.0, 1e2, -0]\r\n", "[2, 100, 0]");
}

static void has_shape(sheaf_type *type, const char *json, int64_t rows, int64_t columns) {
    sheaf_value *value = value_of(type, json);
    assert_true(value->tensor.sizes[0] == rows && value->tensor.sizes[1] == columns);
    assert_json(value, json);
    sheaf_release(value);
}

static void the_text_settles_unknown_sizes(void **state) {
    (void)state;
    has_shape(matrix(-1, -1), "[[1, 2, 3], [4, 5, 6]]", 2, 3);
    has_shape(matrix(-1, 784), "[]", 0, 784);
    has_shape(matrix(-1, -1), "[]", 0, 0);
    has_shape(matrix(-1, -1), "[[], []]", 2, 0);
}

static void structs_sequences_and_placements_follow_the_type(void **state) {
    (void)state;
    becomes(point(), "{\"north\": 2, \"\\u0065ast\": 1}", "{\"east\": 1, \"north\": 2}");
    becomes(point(), "[1, 2]", "{\"east\": 1, \"north\": 2}");
    becomes(struct_type(0), "{}", "[]");
    stays(struct_type(2, "a", int32(), NULL, int32()), "[1, 2]");
    stays(sequence_type(sequence_type(int32())), "[[], [1, 2], {\"$data\": \"file:a\"}]");
    stays(federated_type(point(), SHEAF_AT_CLIENTS), "[{\"$data\": \"file:a\"}]");
    stays(federated_type(int32(), SHEAF_AT_ALL_CLIENTS), "7");
    stays(federated_type(int32(), SHEAF_AT_SERVER), "{\"$data\": \"file:a\"}");
    stays(struct_type(1, "$data", int32()), "{\"$data\": 1}");
}

static void bad_tensors_are_placed_and_explained(void **state) {
    (void)state;
    is_refused(matrix(-1, -1), "[[1, 2],\n [3]]", "line 2, column 2: [1]: uneven rows");
    is_refused(matrix(-1, -1), "[[], [3]]", "uneven rows");
    is_refused(matrix(2, -1), "[]", "length 2 for int32[2,?], found length 0");
    is_refused(matrix(1, 1), "[1]", "[0]: expected an array for int32[1,1], found '1'");
    is_refused(matrix(1, 2), "[[1, 2.5]]", "column 6: [0][1]: 2.5 is not a whole number");
    is_refused(matrix(1, 1), "[[1,]]", "expected a number, found ']'");
    is_refused(matrix(1, 2), "[[1 2]]", "expected ',' or ']', found '2'");
    is_refused(int32(), "2147483648", "out of range for int32");
    is_refused(int32(), "\"NaN\"", "expected a number, found \"NaN\"");
    is_refused(int32(), "1 2", "expected nothing after the value");
    is_refused(scalar_type(SHEAF_FLOAT32), "\"nan\"", "\"-Infinity\", found \"nan\"");
    is_refused(scalar_type(SHEAF_BOOL), "1", "expected true or false");
    is_refused(scalar_type(SHEAF_COMPLEX64), "1", "[re, im]");
}

static void bad_structs_and_references_are_placed_and_explained(void **state) {
    (void)state;
    is_refused(sequence_type(point()), "[[1, 2], {\"east\": 1}]", "[1]: missing key \"north\"");
    is_refused(point(), "{\"east\": 1, \"east\": 1}", "column 13: duplicate key \"east\"");
    is_refused(point(), "{\"nort\": 1}", "unknown key \"nort\"; did you mean \"north\"?");
    is_refused(point(), "{\"east\\u0000\": 1}", "unknown key \"east?\"");
    is_refused(point(), "{\"east\": null}", "east: expected a number, found 'null'");
    is_refused(point(), "[1]", "found a shorter one");
    is_refused(point(), "[1, 2, 3]", "found a longer one");
    is_refused(struct_type(1, NULL, int32()), "{}", "expected an array for <int32>");
    is_refused(int32(), "{\"$data\": \"a\", \"b\": 1}", "expected '}'");
    is_refused(int32(), "{\"$data\": \"a\\u0000\"}", "NUL");
    is_refused(federated_type(int32(), SHEAF_AT_CLIENTS), "{\"$data\": \"a\"}", "an array");
    is_refused(struct_type(1, "a", federated_type(int32(), SHEAF_AT_SERVER)), "{\"$data\": \"a\"}",
               "neither placements");
    is_refused(function_type(NULL, int32()), "1", "a function cannot be read");
}

static void nesting_stops_where_the_type_does(void **state) {
    (void)state;
    static char brackets[100000];
    memset(brackets, '[', sizeof brackets - 1);
    sheaf_type *type = int32();
    for (int depth = 1; depth < SHEAF_MAX_DEPTH; depth++)
        type = sequence_type(type);
    is_refused(type, brackets, "column 1024");
}

static void a_value_is_read_from_the_middle_of_a_text(void **state) {
    (void)state;
    const char *text = "([1, # first\n 2])";
    sheaf_scanner scanner = {.text = text, .size = strlen(text), .offset = 1, .comments = true};
    sheaf_type *type = point();
    sheaf_value *value;
    assert_ok(sheaf_value_read_json(&scanner, type, false, &value));
    assert_json(sheaf_value_field(value, "north"), "2");
    assert_int_equal(sheaf_scanner_peek(&scanner), ')');
    sheaf_release(value);
    sheaf_release(type);
}

static void is_not_written(sheaf_value *value, sheaf_type *type, const char *message) {
    char *json;
    assert_error(sheaf_value_to_json(value, type, &json), SHEAF_INVALID, message);
    sheaf_release(value);
    sheaf_release(type);
}

static void the_writer_follows_the_type_or_refuses(void **state) {
    (void)state;
    sheaf_value *value = value_of(struct_type(2, NULL, int32(), NULL, int32()), "[1, 2]");
    sheaf_type *type = point();
    char *json;
    assert_ok(sheaf_value_to_json(value, type, &json));
    assert_string_equal(json, "{\"east\": 1, \"north\": 2}");
    sheaf_release(json);
    is_not_written(value, int32(), "expected int32, found <int32,int32>");
    is_not_written(value_of(federated_type(int32(), SHEAF_AT_ALL_CLIENTS), "1"),
                   federated_type(int32(), SHEAF_AT_CLIENTS), "number of clients");
    assert_ok(
        sheaf_value_tensor(SHEAF_STR, 1, (int64_t[]){1}, &(sheaf_string){"a\xff", 2}, &value));
    is_not_written(struct_of(1, "s", value), NULL, "s[0]: JSON cannot hold a string that is not");
    type = function_type(NULL, type);
    assert_ok(sheaf_function_create(type, NULL, NULL, &value));
    is_not_written(value, type, "a function");
}

static uint64_t draw(uint64_t *seed, uint64_t bound) {
    *seed = sheaf_random(*seed, 0);
    return *seed % bound;
}

static sheaf_type *random_type(uint64_t *seed, int depth) {
    uint64_t kind = depth ? draw(seed, 4) : 0;
    if (kind == 1)
        return sequence_type(random_type(seed, depth - 1));
    if (kind == 0) {
        int rank = (int)draw(seed, 3), rows = (int)draw(seed, 4) - 1;
        return tensor_type((sheaf_dtype)draw(seed, SHEAF_DTYPE_COUNT), rank, rows, 2);
    }
    sheaf_type *first = random_type(seed, depth - 1), *second = random_type(seed, depth - 1);
    return struct_type(2, "a \"key\"", first, kind == 2 ? "b" : NULL, second);
}

/* Random bits, but for booleans, strings, and NaNs, whose payload JSON does not keep. */
static void randomize(uint64_t *seed, sheaf_value *tensor) {
    sheaf_dtype dtype = tensor->tensor.dtype;
    uint8_t *bytes = tensor->tensor.elements;
    for (size_t i = 0; i < sheaf_tensor_bytes(tensor); i++)
        bytes[i] = (uint8_t)draw(seed, dtype == SHEAF_BOOL ? 2 : 256);
    for (size_t i = 0; dtype == SHEAF_STR && i < tensor->tensor.count; i++)
        ((sheaf_string *)bytes)[i] = (sheaf_string){"\xc3\xa9\0\"\\\x1f\x7f/", 2 * draw(seed, 5)};
    dtype = sheaf_dtype_in(dtype, SHEAF_COMPLEXES) ? sheaf_complex_part(dtype) : dtype;
    size_t size = sheaf_dtypes[dtype].size;
    for (size_t i = 0; dtype != SHEAF_STR && i < sheaf_tensor_bytes(tensor) / size; i++)
        if (isnan(sheaf_real_at(dtype, bytes, i)))
            memset(bytes + i * size, 0, size);
    assert_ok(sheaf_tensor_own_strings(tensor));
}

static sheaf_value *random_value(uint64_t *seed, const sheaf_type *type) {
    sheaf_value *value, *items[3] = {0};
    if (type->kind == SHEAF_TENSOR) {
        int64_t sizes[] = {type->tensor.rank ? type->tensor.sizes[0] : 0, 2};
        sizes[0] = sizes[0] == SHEAF_ANY_SIZE ? (int64_t)draw(seed, 4) : sizes[0];
        assert_ok(sheaf_tensor_create(type->tensor.dtype, type->tensor.rank, sizes, &value));
        randomize(seed, value);
        return value;
    }
    bool is_struct = type->kind == SHEAF_STRUCT;
    size_t count = is_struct ? type->fields.count : draw(seed, 4);
    for (size_t i = 0; i < count; i++)
        items[i] = random_value(seed, is_struct ? type->fields.types[i] : type->element);
    assert_ok(is_struct ? sheaf_value_struct_with(count, type->fields.names, items, &value)
                        : sheaf_value_sequence(type->element, count, items, &value));
    sheaf_values_clear(items, count);
    return value;
}

typedef struct sample {
    sheaf_type *type;
    sheaf_value *value;
} sample;

static sheaf_status round_trip(void *state) {
    const sample *sample = state;
    char *json;
    SHEAF_TRY(sheaf_value_to_json(sample->value, sample->type, &json));
    sheaf_value *again = NULL;
    sheaf_status status = sheaf_value_from_json(json, strlen(json), sample->type, &again);
    if (!status && !sheaf_value_equal(sample->value, again))
        fail_at(__FILE__, __LINE__, "%s does not read back", json);
    sheaf_release(again);
    sheaf_release(json);
    return status;
}

/* A text that is cut short must fail, and one with a byte changed may do nothing worse. */
static void damage(uint64_t *seed, const sample *sample) {
    char *json;
    assert_ok(sheaf_value_to_json(sample->value, NULL, &json));
    size_t size = strlen(json), kept = draw(seed, size);
    char *cut = sheaf_allocate(kept, 1);
    assert_that(cut);
    sheaf_value *value = NULL;
    assert_error(sheaf_value_from_json(memcpy(cut, json, kept), kept, sample->type, &value),
                 SHEAF_INVALID, "line 1");
    json[kept] = (char)draw(seed, 256);
    sheaf_status status = sheaf_value_from_json(json, size, sample->type, &value);
    if (status)
        assert_error(status, SHEAF_INVALID, "column");
    else
        assert_ok(sheaf_value_check(value, sample->type));
    sheaf_release(value);
    sheaf_release(json);
    sheaf_free(cut);
}

static void random_values_survive_the_round_trip(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 3000; i++) {
        sample sample = {struct_type(1, "all", random_type(&seed, 4)), NULL};
        sample.value = random_value(&seed, sample.type);
        assert_ok(round_trip(&sample));
        if (i < 40)
            assert_survives_exhaustion(round_trip, &sample);
        damage(&seed, &sample);
        sheaf_release(sample.value);
        sheaf_release(sample.type);
    }
}

static void a_loaded_file_is_named_in_errors(void **state) {
    (void)state;
    char *folder = temporary_folder(), *path = put_text(folder, "p.json", "[1,\n 2]");
    sheaf_type *type = point();
    sheaf_value *value;
    assert_ok(sheaf_value_load(path, type, &value));
    assert_json(value, "{\"east\": 1, \"north\": 2}");
    sheaf_release(value);
    type = struct_type(2, "a", int32(), "b", type);
    assert_error(sheaf_value_load(path, type, &value), SHEAF_INVALID, "p.json:2:2: b: expected");
    sheaf_release(type);
    sheaf_release(path);
    sheaf_release(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_of_dtypes_is_read_and_written),
        cmocka_unit_test(the_text_settles_unknown_sizes),
        cmocka_unit_test(structs_sequences_and_placements_follow_the_type),
        cmocka_unit_test(bad_tensors_are_placed_and_explained),
        cmocka_unit_test(bad_structs_and_references_are_placed_and_explained),
        cmocka_unit_test(nesting_stops_where_the_type_does),
        cmocka_unit_test(a_value_is_read_from_the_middle_of_a_text),
        cmocka_unit_test(the_writer_follows_the_type_or_refuses),
        cmocka_unit_test(random_values_survive_the_round_trip),
        cmocka_unit_test(a_loaded_file_is_named_in_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
