/* TFF's messages: those in wire/ are its own, and the rest are written here in protobuf's bytes. */
#include <glob.h>
#include <string.h>

#include "computations/closure.h"
#include "importers/tff/convert.h"
#include "sheaf/notation.h"
#include "tests/support/evaluate.h"
#include "tests/support/values.h"

#define WIRE "tests/serialization/wire/"

static sheaf_status decode(const void *bytes, size_t size, sheaf_value **out) {
    Sheaf__Value *message;
    SHEAF_TRY(sheaf_message_read(&sheaf__value__descriptor, bytes, size, &message));
    sheaf_status status = sheaf_value_from_proto(NULL, message, out);
    sheaf_release(message);
    return status;
}

/* With `as_tff`, a computation crosses without Sheaf's own form. */
static sheaf_status cross(const sheaf_value *value, bool as_tff, sheaf_value **out) {
    sheaf_arena arena = {0};
    Sheaf__Value *message;
    sheaf_bytes *bytes = NULL;
    sheaf_status status = sheaf_value_to_proto(&arena, value, &message);
    if (!status && as_tff && message->kind_case == SHEAF__VALUE__KIND_COMPUTATION)
        message->computation->json.len = 0;
    if (!status)
        status = sheaf_message_write(&message->base, 5, &bytes);
    sheaf_arena_clear(&arena);
    if (!status)
        status = decode(bytes->data + 5, bytes->size - 5, out);
    sheaf_release(bytes);
    return status;
}

static sheaf_value *load(const char *path) {
    sheaf_bytes *bytes;
    sheaf_value *value = NULL;
    assert_ok(sheaf_file_read(path, &bytes));
    assert_ok(sheaf_annotate(decode(bytes->data, bytes->size, &value), "%s", path));
    sheaf_release(bytes);
    return value;
}

static bool same(const sheaf_value *a, const sheaf_value *b) {
    if (a->kind != SHEAF_FUNCTION || b->kind != SHEAF_FUNCTION)
        return sheaf_value_equal(a, b);
    return sheaf_computation_equal(sheaf_closure_of(a)->body, sheaf_closure_of(b)->body);
}

static void assert_crosses(const sheaf_value *value, bool as_tff) {
    sheaf_value *again;
    assert_ok(cross(value, as_tff, &again));
    assert_that(same(value, again));
    sheaf_release(again);
}

static void every_message_of_tff_reads_and_writes_back(void **state) {
    (void)state;
    glob_t files;
    assert_int_equal(glob(WIRE "*.pb", 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 41);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        sheaf_value *value = load(files.gl_pathv[i]);
        assert_crosses(value, true);
        assert_crosses(value, false);
        sheaf_release(value);
    }
    globfree(&files);
}

static void an_unknown_variant_is_not_an_empty_value(void **state) {
    (void)state;
#define INT32_ELEMENTS "\x12\x04\x22\x02\x08\x03"
    static const char *const cases[][2] = {
        {"\x22\x09" INT32_ELEMENTS "\x1a\x01g", "service reads a dataset as a graph"},
        {"\x22\x09" INT32_ELEMENTS "\x0a\x01g", "Value.Sequence.zipped_saved_model, field 1"},
        {"\x22\x09" INT32_ELEMENTS "\x2a\x01g", "field 5 of the message Value.Sequence"},
        {"\x1a\x03\x12\x01g", "field 2 of the message Value.Struct"},
        {"\x0a\x03\x0a\x01g", "expected a TensorProto"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        sheaf_value *value;
        sheaf_status status = decode(cases[i][0], strlen(cases[i][0]), &value);
        assert_non_null(strstr(sheaf_status_message(status), cases[i][1]));
        sheaf_release(status);
    }
}

static void values_read_as_tff_meant_them(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {WIRE "01_scalar_int32.pb", "-7"},
        {WIRE "02_matrix_content.pb", "[[-2.5, -0.0, 0.15625], [1.0, 96.0, 1024.0]]"},
        {WIRE "12_struct_unnamed.pb", "[1, true, \"x\"]"},
        {WIRE "16_sequence_batches.pb",
         "[{\"x\": [[1.0, 2.0], [3.0, 4.0]], \"y\": [0, 1]}, {\"x\": [[5.0, 6.0]], \"y\": [1]}]"},
        {WIRE "18_federated_clients.pb", "[1, 2, 3]"},
        {WIRE "20_federated_server.pb", "{\"w\": [1.0, 2.0], \"n\": 4}"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        sheaf_value *value = load(cases[i][0]);
        assert_json(value, cases[i][1]);
        sheaf_release(value);
    }
    sheaf_value *lists = load(WIRE "03_arrays_list.pb"), *raw = load(WIRE "06_scalars_content.pb");
    assert_json(sheaf_value_field(lists, "int8"), "[[-128, -1, 0], [1, 100, 127]]");
    assert_near(
        sheaf_real_at(SHEAF_BFLOAT16, sheaf_value_field(lists, "bfloat16")->tensor.elements, 0),
        -2.5, 0);
    assert_json(sheaf_value_field(raw, "complex128"), "[2.25, 4.0]");
    sheaf_release(lists);
    sheaf_release(raw);
}

static sheaf_value *function_of(const char *text) {
    sheaf_computation *computation;
    sheaf_value *function;
    assert_ok(sheaf_computation_from_text(text, &computation));
    assert_ok(sheaf_value_function(computation, &function));
    sheaf_release(computation);
    return function;
}

static sheaf_value *type_and_value(const char *type_text, const char *json) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(type_text, &type));
    return value_of(type, json);
}

static void what_only_sheaf_has_crosses_too(void **state) {
    (void)state;
    sheaf_value *values[] = {
        function_of("(x: float32[?] -> grad((y: float32[?] -> sum(y * x)))(x))"),
        type_and_value("{<a=int32*>}@CLIENTS", "[{\"$data\": \"file:a.json\"}, {\"a\": [1]}]"),
        type_and_value("<n=int8*,s=str>*", "[[[1, 2], \"a\"], [[], \"\"]]"),
        type_and_value("{int32}@CLIENTS", "[]"),
    };
    for (size_t i = 0; i < SHEAF_COUNT(values); i++) {
        assert_crosses(values[i], false);
        sheaf_release(values[i]);
    }
}

static void a_closure_brings_what_it_captured(void **state) {
    (void)state;
    sheaf_value *maker = function_of("(p: <int32,<int32[?]>> -> (x: int32 -> <x + p[0], p>))");
    sheaf_value *captured = type_and_value("<int32,<int32[?]>>", "[5, [[1, 2]]]");
    sheaf_value *one = tensor_of(SHEAF_INT32, "1"), *closure, *again, *result;
    assert_ok(evaluate_function(maker, captured, &closure));
    assert_int_equal(sheaf_closure_of(closure)->count, 2);
    assert_ok(cross(closure, false, &again));
    assert_ok(evaluate_function(again, one, &result));
    assert_json(result, "[6, [5, [[1, 2]]]]");
    sheaf_values_clear((sheaf_value *[]){maker, captured, one, closure, again, result}, 6);
}

/* The sample has each of the fields that are Sheaf's own, and is never written again. */
static void the_first_version_still_opens(void **state) {
    (void)state;
    sheaf_value *sample = load("tests/serialization/samples/version_1/value.pb");
    sheaf_value *one = tensor_of(SHEAF_INT32, "1"), *negated, *raised;
    assert_json(sheaf_value_item(sample, 0), "[[1, 2]]");
    assert_ok(evaluate_function(sheaf_value_item(sample, 1), one, &negated));
    assert_ok(evaluate_function(sheaf_value_item(sample, 2), one, &raised));
    assert_json(negated, "-1");
    assert_json(raised, "8");
    sheaf_values_clear((sheaf_value *[]){sample, one, negated, raised}, 4);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static Sheaf__Value *message_of(const char *bytes, size_t size) {
    Sheaf__Value *message;
    assert_ok(sheaf_message_read(&sheaf__value__descriptor, bytes, size, &message));
    return message;
}

/* As a composing executor of TFF's C++ runtime calls its children. */
static void functions_without_types_take_them_from_the_argument(void **state) {
    (void)state;
    Sheaf__Value *aggregate = message_of(BYTES("\x12\x17\x1a\x15\x0a\x13"
                                               "federated_aggregate"));
    Sheaf__Value *identity =
        message_of(BYTES("\x12\x0c\x22\x0a\x0a\x01x\x12\x05\x32\x03\x0a\x01x"));
    const Sheaf__Computation *untyped[5] = {[4] = sheaf_untyped_function(identity)};
    sheaf_type *argument;
    sheaf_value *function;
    assert_ok(sheaf_type_from_text("<{int32}@CLIENTS, <int64>, (<<n=int64>,int32> -> <n=int64>),"
                                   " (<<n=int64>,<n=int64>> -> <n=int64>), <>>",
                                   &argument));
    assert_ok(sheaf_function_from_proto(NULL, sheaf_untyped_function(aggregate), argument, untyped,
                                        &function));
    assert_type(function->function.type->function.result, "<n=int64>@SERVER");
    sheaf_release(function);
    assert_error(sheaf_value_from_proto(NULL, identity, &function), SHEAF_INVALID, "has no type");
    sheaf_release(argument);
    sheaf_release(identity);
    sheaf_release(aggregate);
}

static void a_member_type_may_be_left_out(void **state) {
    (void)state;
    sheaf_value *value;
    sheaf_type *type;
    assert_ok(decode(BYTES("\x2a\x1c\x0a\x0f\x0a\x0b\x12\x09\x0a\x07"
                           "clients\x10\x01\x12\x09\x32\x07\x08\x03\x32\x03\x0a\x01\x07"),
                     &value));
    assert_ok(sheaf_value_type(value, &type));
    assert_type(type, "int32@CLIENTS");
    assert_json(value, "7");
    sheaf_release(type);
    sheaf_release(value);
}

static void bad_messages_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        const char *error;
    } cases[] = {
        {BYTES(""), "a value is missing"},
        {BYTES("\x32\x05\x08"), "cut short"},
        {BYTES("\x32\x00\x32\x00"), "has the field array twice"},
        {BYTES("\x12\x05\x32\x03\x0a\x01\x00"), "holds a NUL"},
        {BYTES("\x32\x02\x08\x0b"), "does not support the dtype DT_QINT8"},
        {BYTES("\x32\x08\x08\x06\x22\x04\x0a\x02\x80\x01"), "128 does not fit in int8"},
        {BYTES("\x32\x06\x08\x0a\x92\x01\x01\x02"), "neither 0 nor 1"},
        {BYTES("\x32\x07\x08\x01\x32\x03\x0a\x01\x07"), "the list of another dtype"},
        {BYTES("\x32\x0b\x08\x01\x12\x07\x0a\x05\x80\x80\x80\x80\x10"),
         "expected 4294967296 values"},
        {BYTES("\x12\x05\x32\x03\x0a\x01y"), "\"y\" is not defined"},
        {BYTES("\x12\x05\x1a\x03\x0a\x01z"), "the intrinsic z"},
        {BYTES("\x12\x02\x62\x00"), "graph 1: a type is missing"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_error(decode(cases[i].bytes, cases[i].size, &(sheaf_value *){NULL}), SHEAF_INVALID,
                     cases[i].error);
}

/* (x -> x(x))((x -> x(x))) has no type, and would never end. */
static void untyped_functions_cannot_loop(void **state) {
    (void)state;
#define NAME "\x05\x32\x03\x0a\x01x"
#define OMEGA "\x17\x22\x15\x0a\x01x\x12\x10\x3a\x0e\x0a" NAME "\x12" NAME
    assert_error(decode(BYTES("\x12\x34\x3a\x32\x0a" OMEGA "\x12" OMEGA), &(sheaf_value *){NULL}),
                 SHEAF_INVALID, "nested deeper than the limit");
}

static void nesting_is_refused_before_unpacking(void **state) {
    (void)state;
    enum {
        LEVELS = 99999,
        HEADER = 4
    };
    static uint8_t bytes[LEVELS * HEADER];
    static const uint8_t keys[] = {0x1a, 0x0a, 0x12}; /* struct, element, value */
    for (size_t level = 0; level < LEVELS; level++) {
        size_t size = (LEVELS - 1 - level) * HEADER;
        memcpy(bytes + level * HEADER,
               (uint8_t[]){keys[level % 3], size | 0x80, size >> 7 | 0x80, size >> 14}, HEADER);
    }
    assert_error(decode(bytes, sizeof bytes, &(sheaf_value *){NULL}), SHEAF_INVALID,
                 "deeper than the limit of 1024");
}

static sheaf_status cross_once(void *value) {
    sheaf_value *again = NULL;
    sheaf_status status = cross(value, true, &again);
    sheaf_release(again);
    return status;
}

static void running_out_of_memory_is_an_error(void **state) {
    (void)state;
    static const char *const files[] = {WIRE "16_sequence_batches.pb", WIRE "10_string_array.pb",
                                        WIRE "20_federated_server.pb", WIRE "25_sum.pb"};
    for (size_t i = 0; i < SHEAF_COUNT(files); i++) {
        sheaf_value *value = load(files[i]);
        assert_survives_exhaustion(cross_once, value);
        sheaf_release(value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_of_tff_reads_and_writes_back),
        cmocka_unit_test(an_unknown_variant_is_not_an_empty_value),
        cmocka_unit_test(values_read_as_tff_meant_them),
        cmocka_unit_test(what_only_sheaf_has_crosses_too),
        cmocka_unit_test(a_closure_brings_what_it_captured),
        cmocka_unit_test(the_first_version_still_opens),
        cmocka_unit_test(functions_without_types_take_them_from_the_argument),
        cmocka_unit_test(a_member_type_may_be_left_out),
        cmocka_unit_test(bad_messages_are_refused),
        cmocka_unit_test(untyped_functions_cannot_loop),
        cmocka_unit_test(nesting_is_refused_before_unpacking),
        cmocka_unit_test(running_out_of_memory_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
