/* Computations as JSON. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "computations/intrinsic.h"
#include "computations/op.h"
#include "serialization/file.h"
#include "tests/support/programs.h"

#define SAMPLE "tests/serialization/samples/computation_version_1.json"

/* Stored files must open for ever, so the sample is never written again. */
static void the_first_version_still_opens(void **state) {
    (void)state;
    sheaf_computation *stored, *written = parsed(every_form);
    assert_ok(sheaf_computation_load(SAMPLE, &stored));
    assert_that(sheaf_computation_equal(stored, written));
    sheaf_release(stored);
    sheaf_release(written);
}

static void the_first_types_still_open(void **state) {
    (void)state;
    sheaf_bytes *bytes;
    sheaf_type *stored, *written;
    assert_ok(sheaf_file_read("tests/serialization/samples/version_1/type.json", &bytes));
    assert_ok(sheaf_type_from_json(bytes->data, &stored));
    assert_ok(sheaf_type_from_text(
        "(<bool,int8,int16,int32,int64,uint8,uint16,uint32,uint64,float16,bfloat16,float32,float64,"
        "complex64,complex128,str> -> <a=float32[?,0,2]*@SERVER,{float32[?,0,2]*}@CLIENTS,"
        "c=float32[?,0,2]*@CLIENTS,( -> <>)>)",
        &written));
    assert_that(sheaf_type_equal(stored, written));
    sheaf_release(written);
    sheaf_release(stored);
    sheaf_release(bytes);
    assert_error(sheaf_type_from_json("{\"format\": \"sheaf-type\", \"version\": 2}", &stored),
                 SHEAF_INVALID, "version 2 of sheaf-type");
}

static void assert_sampled(const char *samples, const char *name) {
    char key[80];
    snprintf(key, sizeof key, "\"builtin\": \"%s\"", name);
    if (!strstr(samples, key))
        fail_at(__FILE__, __LINE__, "%s is in no sample; add one for test_samples.py", name);
}

static void every_builtin_is_in_a_sample(void **state) {
    (void)state;
    glob_t files;
    sheaf_text text = {0};
    assert_int_equal(glob("tests/serialization/samples/*/*.json", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        sheaf_bytes *bytes;
        assert_ok(sheaf_file_read(files.gl_pathv[i], &bytes));
        sheaf_text_write(&text, bytes->data, bytes->size);
        sheaf_release(bytes);
    }
    char *samples;
    assert_ok(sheaf_text_finish(&text, &samples));
    for (size_t i = 0; sheaf_op_at(i); i++)
        assert_sampled(samples, sheaf_op_at(i)->name);
    for (size_t i = 0; i < SHEAF_INTRINSIC_COUNT; i++)
        assert_sampled(samples, sheaf_intrinsics[i].name);
    sheaf_release(samples);
    globfree(&files);
}

static sheaf_computation *literal_of(sheaf_dtype dtype, int64_t rows, const void *elements) {
    sheaf_value *value;
    sheaf_builder *builder;
    sheaf_computation *computation;
    assert_ok(sheaf_value_tensor(dtype, 1, &rows, elements, &value));
    assert_ok(sheaf_builder_create(&builder));
    assert_ok(sheaf_builder_finish(builder, sheaf_build_literal(builder, value), &computation));
    sheaf_release(builder);
    sheaf_release(value);
    return computation;
}

static void literals_keep_every_bit(void **state) {
    (void)state;
    const uint32_t floats[] = {0xffc00000, 0x7fc00123, 0x80000000, 1};
    const sheaf_string strings[] = {{"\xff\0\x80", 3}, {"", 0}};
    sheaf_computation *literals[] = {
        literal_of(SHEAF_FLOAT32, 4, floats), literal_of(SHEAF_STR, 2, strings),
        parsed("<const(int64, -9223372036854775808), const(complex64, [1, -0.0]), \"\\u0000\">")};
    for (size_t i = 0; i < SHEAF_COUNT(literals); i++) {
        assert_survives_json(literals[i]);
        sheaf_release(literals[i]);
    }
}

static void what_doubles_stays_small(void **state) {
    (void)state;
    sheaf_text text = {0};
    sheaf_text_put(&text, "let type T = bool, f = (x: int32 -> -x)");
    for (int i = 0; i < 60; i++)
        sheaf_text_printf(&text, "%s, g = (x: int32 -> f(x) + 1), f = (x: int32 -> f(g(x)))",
                          i < 18 ? ", type T = <T,T>" : "");
    sheaf_text_put(&text, " in (x: T -> f(1))");
    char *program, *json, *printed;
    assert_ok(sheaf_text_finish(&text, &program));
    sheaf_computation *computation = parsed(program);
    assert_ok(sheaf_computation_to_json(computation, &json));
    assert_ok(sheaf_computation_to_text(computation, &printed));
    assert_that(strlen(json) < 20 * strlen(program) && strlen(printed) < 2 * strlen(program));
    assert_program_survives(program);
    sheaf_release(computation);
    sheaf_release(printed);
    sheaf_release(json);
    sheaf_release(program);
}

#define DOCUMENT(functions, steps)                                                                 \
    "{'format': 'sheaf-computation', 'version': 1, 'functions': [" functions "], 'steps': [" steps \
    "], 'types': [{'kind': 'tensor', 'dtype': 'int8', 'shape': []}]}"
#define ONE "{'form': 'literal', 'type': 0, 'value': '1'}"

static void faults_are_named_with_their_place(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{'format': 'sheaf-computation', 'version': 2, 'new': 1}",
         "version 2 of sheaf-computation"},
        {"{'model': {}}", "a job runs with `sheaf train`"},
        {"{'format': 'sheaf-type', 'version': 1}", "format: "},
        {"{'format': 'sheaf-computation', 'version': 1, 'types': [{'kind': 'sequence', 'element': "
         "0}]}",
         "types[0].element: 0 refers to nothing"},
        {DOCUMENT("", ""), "steps: "},
        {DOCUMENT("", "{'form': 'parameter'}"), "steps[0]: there is no parameter"},
        {DOCUMENT("", "{'form': 'call', 'operands': [0]}"),
         "steps[0].operands[0]: 0 refers to nothing"},
        {DOCUMENT("", ONE ", {'form': 'call', 'operands': [0]}"), "steps[1]: cannot call"},
        {DOCUMENT("", ONE ", {'form': 'apply', 'builtin': 'sqrt', 'operands': [0]}"),
         "steps[1]: sqrt"},
        {DOCUMENT("", ONE ", {'form': 'apply', 'op': 'mine', 'operands': [0]}"),
         "needs a library with the op \"mine\""},
        {DOCUMENT("", "{'form': 'literal', 'type': 0, 'value': '300'}"), "steps[0].value: "},
        {DOCUMENT("", "{'form': 'literal', 'type': 0, 'hex': ['0102']}"),
         "hex[0]: expected 1 bytes"},
        {DOCUMENT("{'steps': [{'form': 'lambda', 'function': 0}]}", ONE),
         "functions[0].steps[0].function: "},
        {DOCUMENT("{'captures': [0], 'steps': [{'form': 'capture', 'index': 0}]}",
                  "{'form': 'lambda', 'function': 0}"),
         "steps[0]: expected 1 operands to capture"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        char *json = sheaf_text_copy(cases[i][0], strlen(cases[i][0]));
        for (char *quote = json; (quote = strchr(quote, '\''));)
            *quote = '"';
        assert_error(sheaf_computation_from_json(json, &(sheaf_computation *){0}), SHEAF_INVALID,
                     cases[i][1]);
        sheaf_release(json);
    }
}

/* Changing digits keeps the JSON sound, and rewires the steps, types and functions. */
static void a_rewired_file_is_refused_or_is_a_program(void **state) {
    (void)state;
    sheaf_bytes *bytes;
    assert_ok(sheaf_file_read(SAMPLE, &bytes));
    size_t refused = 0, opened = 0;
    for (size_t at = 0; at < bytes->size; at++) {
        char kept = bytes->data[at];
        for (size_t turn = 0; turn < 4 && kept >= '0' && kept <= '9'; turn++) {
            bytes->data[at] = (char)('0' + sheaf_random_below(at, turn, 10));
            sheaf_computation *computation = NULL;
            sheaf_status status = sheaf_computation_from_json(bytes->data, &computation);
            *(status ? &refused : &opened) += 1;
            if (status)
                assert_error(status, SHEAF_INVALID, "");
            else
                assert_survives_json(computation);
            sheaf_release(computation);
        }
        bytes->data[at] = kept;
    }
    assert_that(refused && opened);
    sheaf_release(bytes);
}

static sheaf_status write_and_read(void *computation) {
    char *json;
    sheaf_computation *again = NULL;
    SHEAF_TRY(sheaf_computation_to_json(computation, &json));
    sheaf_status status = sheaf_computation_from_json(json, &again);
    assert_that(status || sheaf_computation_equal(computation, again));
    sheaf_release(again);
    sheaf_release(json);
    return status;
}

static void storing_survives_exhaustion(void **state) {
    (void)state;
    sheaf_computation *computations[] = {parsed(every_form),
                                         literal_of(SHEAF_STR, 1, &(sheaf_string){"\xff", 1})};
    for (size_t i = 0; i < SHEAF_COUNT(computations); i++) {
        assert_survives_exhaustion(write_and_read, computations[i]);
        sheaf_release(computations[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_version_still_opens),
        cmocka_unit_test(the_first_types_still_open),
        cmocka_unit_test(every_builtin_is_in_a_sample),
        cmocka_unit_test(literals_keep_every_bit),
        cmocka_unit_test(what_doubles_stays_small),
        cmocka_unit_test(faults_are_named_with_their_place),
        cmocka_unit_test(a_rewired_file_is_refused_or_is_a_program),
        cmocka_unit_test(storing_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
