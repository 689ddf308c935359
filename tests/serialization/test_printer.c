/* The printer: its text reads well, and reads back. */
#include <glob.h>
#include <jansson.h>
#include <string.h>

#include "computations/builder.h"
#include "serialization/file.h"
#include "tests/support/programs.h"

static void assert_prints(const char *program, const char *expected) {
    sheaf_computation *computation = parsed(program);
    char *text;
    assert_ok(sheaf_computation_to_text(computation, &text));
    assert_string_equal(text, expected);
    assert_survives_text(computation);
    sheaf_release(text);
    sheaf_release(computation);
}

static void canonical_text_is_kept(void **state) {
    (void)state;
    static const char *const programs[] = {
        "(a: int32, b: int32 -> a - (b - a) - a * (b + 1) * -(a * b) - -3)",
        "(a: float64, b: uint64 -> <a * 0.1, -0.0 - a, 18446744073709551615 - b>)",
        "<-const(int32, 1), const(int8, 1) + const(int8, 2), sqrt(2.0), const(float64, 1.0)>",
        "(x: bool -> <where(x, const(int64, 1), const(int64, 2)), where(x, 1.0, 2.0)>)",
        "<[1.0, \"NaN\"], const(float32[1], [\"NaN\"]), [\"a, \\\"b\\\"\"], const(bool[0,2], [])>",
        "const(<a=int8, b=str>*, [{\"a\": 1, \"b\": \":\"}])",
        "(w: <\"a/b\"=int32, in=<bool>> -> <w, w.\"a/b\", w.in[0], <>>)",
        "(f: (<a=int32> -> ( -> int8)) -> f(<a=1>)())",
        "(x: int32[2] -> <widen(x, int32[?]), cast(x, uint8), data(\"file:a\", str)>)",
    };
    for (size_t i = 0; i < SHEAF_COUNT(programs); i++)
        assert_prints(programs[i], programs[i]);
}

static void what_is_shared_is_bound_once(void **state) {
    (void)state;
    assert_prints("(x: float32 -> exp(x) * exp(x))",
                  "(x: float32 ->\n  let\n    t = exp(x)\n  in t * t)");
    assert_prints("<(x: int32 -> (y: int32 -> -y)(x)), (x: int32 -> (y: int32 -> -y)(x + 1))>",
                  "let\n  f = (y: int32 -> -y)\nin <(x: int32 -> f(x)), (x: int32 -> f(x + 1))>");
    assert_prints("(model: <kernel=float32[2,2],bias=float32[2]>,"
                  " other: <kernel=float32[2,2],bias=float32[2]>* -> model)",
                  "let\n  type Model = <kernel=float32[2,2], bias=float32[2]>\n"
                  "in (model: Model, other: Model* -> model)");
}

static void names_hide_nothing(void **state) {
    (void)state;
    assert_prints("(x: int32[2] -> let y = sum(x), sum = y + 1, y = sum * 2 in y + max(x))",
                  "(x: int32[2] ->\n  let\n    y = sum(x),\n    sum_2 = y + 1,\n"
                  "    y_2 = sum_2 * 2\n  in y_2 + max(x))");
    assert_prints("(a: int32 -> let b = a in (a: int32, c: int32 -> a + b))",
                  "(a: int32 -> (x: <a=int32, c=int32> -> x.a + a))");
    assert_prints("(abs: int32, b: int32 -> abs)", "(x: <abs=int32, b=int32> -> x.abs)");
}

static void text_json_and_the_builder_give_one_computation(void **state) {
    (void)state;
    sheaf_type *scalar, *placed;
    sheaf_builder *builder;
    sheaf_computation *built;
    assert_ok(sheaf_type_from_text("float64", &scalar));
    assert_ok(sheaf_type_from_text("{float64}@CLIENTS", &placed));
    assert_ok(sheaf_builder_create(&builder));
    sheaf_node *all = sheaf_build_named(builder, sheaf_build_parameter(builder, placed), "in", 2);
    sheaf_node *one = sheaf_build_named(builder, sheaf_build_parameter(builder, scalar), "0/x", 3);
    sheaf_node *half = sheaf_build_lambda(
        builder, SHEAF_APPLY(builder, "divide", one, sheaf_build_integer(builder, 2)));
    sheaf_node *total =
        SHEAF_APPLY(builder, "federated_sum", SHEAF_APPLY(builder, "federated_map", half, all));
    assert_ok(sheaf_builder_finish(builder, sheaf_build_lambda(builder, total), &built));

    sheaf_computation *written =
        parsed("(x: {float64}@CLIENTS -> federated_sum(federated_map((v: float64 -> v / 2), x)))");
    assert_that(sheaf_computation_equal(built, written));
    assert_survives_text(built);
    assert_survives_json(built);
    sheaf_release(written);
    sheaf_release(built);
    sheaf_release(builder);
    sheaf_release(placed);
    sheaf_release(scalar);
}

/* Inlining and gradients make what nobody would write by hand. */
static void assert_survives_inlined(const char *program) {
    sheaf_computation *computation = parsed(program), *resolved;
    assert_ok(sheaf_resolve(computation, &resolved));
    assert_survives_text(resolved);
    assert_survives_json(resolved);
    sheaf_release(resolved);
    sheaf_release(computation);
}

static void check_cases(const char *lines) {
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        json_t *row = json_loadb(lines, (size_t)(end - lines),
                                 JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
        assert_that(row);
        if (json_object_get(row, "type"))
            assert_survives_inlined(json_string_value(json_object_get(row, "program")));
        json_decref(row);
    }
}

static void for_each_file(const char *pattern, void (*check)(const char *content)) {
    glob_t found;
    assert_that(glob(pattern, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        sheaf_bytes *bytes;
        assert_ok(sheaf_file_read(found.gl_pathv[i], &bytes));
        check(bytes->data);
        sheaf_release(bytes);
    }
    globfree(&found);
}

static void inlined_programs_read_back(void **state) {
    (void)state;
    for_each_file("tests/cases/*.jsonl", check_cases);
    for_each_file("examples/programs/*.sheaf", assert_survives_inlined);
}

static void assert_lines_fit(const char *program) {
    sheaf_computation *computation = parsed(program);
    char *text;
    assert_ok(sheaf_computation_to_text(computation, &text));
    for (const char *line = text; *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        assert_in_range(length, 1, 100);
        line += length;
    }
    sheaf_release(text);
    sheaf_release(computation);
}

static void lines_are_broken(void **state) {
    (void)state;
    for_each_file("examples/programs/*.sheaf", assert_lines_fit);
}

static sheaf_status print_and_release(void *computation) {
    char *text;
    SHEAF_TRY(sheaf_computation_to_text(computation, &text));
    sheaf_release(text);
    return SHEAF_OK;
}

static void printing_survives_exhaustion(void **state) {
    (void)state;
    sheaf_computation *computation = parsed(every_form);
    assert_survives_text(computation);
    assert_survives_exhaustion(print_and_release, computation);
    sheaf_release(computation);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(canonical_text_is_kept),
        cmocka_unit_test(what_is_shared_is_bound_once),
        cmocka_unit_test(names_hide_nothing),
        cmocka_unit_test(text_json_and_the_builder_give_one_computation),
        cmocka_unit_test(inlined_programs_read_back),
        cmocka_unit_test(lines_are_broken),
        cmocka_unit_test(printing_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
