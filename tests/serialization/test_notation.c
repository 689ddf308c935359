/* The parser: what it accepts, how it refuses, and its limits. */
#include <string.h>

#include "base/limits.h"
#include "base/text.h"
#include "sheaf/notation.h"
#include "tests/support/programs.h"
#include "tests/support/values.h"

static void assert_typed(const char *program, const char *expected) {
    sheaf_computation *computation = parsed(program);
    char *type;
    assert_ok(sheaf_type_to_text(sheaf_computation_type(computation), &type));
    assert_string_equal(type, expected);
    sheaf_release(type);
    sheaf_release(computation);
}

static void assert_refused(const char *program, const char *message) {
    sheaf_computation *computation;
    assert_error(sheaf_computation_from_text(program, &computation), SHEAF_INVALID, message);
}

static void tokens_need_no_spaces(void **state) {
    (void)state;
    assert_typed("(x:<a=<b=int32>>->x.a.b)", "(<a=<b=int32>> -> int32)");
    assert_typed("(x:int32*->-1*2)", "(int32* -> int32)");
    assert_typed("<<1,2.0>>[0][1]", "float32");
    assert_typed("<a=1>.a-<b=2>.b", "int32");
    assert_typed("(f:(int32->int32*),g:(->bool)->g())",
                 "(<f=(int32 -> int32*),g=( -> bool)> -> bool)");
    assert_typed("<1e3,1E-2,-2147483648>", "<float32,float32,int32>");
    assert_typed("\xef\xbb\xbf# marked\r\nlet a = 1\r\nin a\r\n", "int32");
}

static void words_are_reserved_only_where_they_must_be(void **state) {
    (void)state;
    assert_typed("<let=1, in=2.0, true=true, type=\"\">.in", "float32");
    assert_typed("let type = 1, type type = bool, inner = type in (x: type -> inner)",
                 "(bool -> int32)");
    assert_typed("(data: int32, zeros: bool -> let sum = sum(data) in sum + data)",
                 "(<data=int32,zeros=bool> -> int32)");
    assert_typed("(w: <\"dense/kernel\"=int8, \"b\"=bool> -> <w.\"dense/kernel\", w.b>[0])",
                 "(<dense/kernel=int8,b=bool> -> int8)");
    assert_typed("(a: int32, b: bool -> b)(a=1, b=true)", "bool");
    assert_typed("federated_value_at_server(1, true)", "<int32,bool>@SERVER");
    assert_typed("1 + let a = 1 in let b = a in a + b", "int32");
}

static void literals_and_typed_forms_have_their_types(void **state) {
    (void)state;
    assert_typed("<[1, 2.5], [1, \"NaN\"], [\"NaN\"], [[true]], [], [[], []]>",
                 "<float32[2],float32[2],str[1],bool[1,1],int32[0],int32[2,0]>");
    assert_typed("[[1, 2], # the first row\n [3, 4]]", "int32[2,2]");
    assert_typed("<const(int8[?], [1]), widen(<[1]>, <a=int32[?]>)>", "<int8[?],<a=int32[?]>>");
    assert_typed("let type F = float64 in (x: F[2] -> cast(1, F))", "(float64[2] -> float64)");
}

static void errors_name_the_place_and_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "column 1: expected an expression"},
        {"1 2", "column 3: expected an operator or the end of the program"},
        {"let a = 1\n  b = 2 in a", "line 2, column 3: expected ',' or 'in'"},
        {"let in = 1 in 2", "column 5: expected a name"},
        {"(a: int32 b: int32 -> a)", "column 11: expected ',' or '->'"},
        {"(a -> a)", "column 2: unknown name a"},
        {"let a = 1 in (a -> a)", "column 17: expected ')'"},
        {"(x: flaot32 -> x)", "column 5: unknown type flaot32; did you mean float32?"},
        {"(x: int32[-1] -> x)", "column 11: expected a size or ?"},
        {"(x: {int32}@SERVER -> x)", "column 13: expected @CLIENTS"},
        {"(x: int32@SERVER* -> x)", "column 17: "},
        {"federated_summ(1)", "column 1: unknown name federated_summ; did you mean federated_sum?"},
        {"<(let a = 1 in a), a>", "column 20: unknown name a"},
        {"<(let type T = bool in 1), zeros(T)>", "column 34: unknown type T"},
        {"sequence_map(square, 1)", "column 14: square is built in and can only be called"},
        {"(x: int32 -> x)(1.5)",
         "column 17: the argument does not fit: expected int32, found float32"},
        {"true * [1, 2]", "column 6: multiply"},
        {"<a=1>.b", "column 7: there is no field \"b\""},
        {"<1>[0.5]", "column 5: expected the index of a field"},
        {"<\"\"=1>", "column 2: a field's name can neither be empty"},
        {"let x = 1 in [x]", "column 15: expected a number"},
        {"let big = 3000000000 in 1", "column 11: 3000000000 is out of range for int32"},
        {"const(<a=uint8>, {\"a\": 256})", "column 24: "},
        {"cast(1, int32[2])", "column 9: cast: expected a dtype, found int32[2]"},
        {"data(3, int32)", "column 6: expected a URI"},
        {"1.e3", "column 3: expected a digit after the point"},
        {"<1 2>", "column 4: expected ',' or '>'"},
        {"sum(1 2)", "column 7: expected ',' or ')'"},
        {"(1 +\n\n", "line 1, column 5: expected an expression"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void habits_from_elsewhere_get_advice(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"(x -> x)", "unknown name x; a function has parentheses and typed parameters"},
        {"(x: float -> x)", "did you mean float32?"},
        {"(x: Matrix -> x)", "unknown type Matrix; define it with `let type`"},
        {"1 > 2", "; compare with less(a, b), greater"},
        {"2 ** 3", "; use power"},
        {"if true then 1 else 2",
         "if; choose with cond(test, ( -> a), ( -> b)) or where(test, a, b)\n"},
        {"(x: {bool} -> x)", "in braces, found '-'\n"},
        {"'a'", "found 'a'; strings are in double quotes"},
        {"sum([1], axis=0)", "; give the operands in order"},
        {"[1, 2][0]", "; index a tensor with gather"},
        {"1 / 2", "; convert it with cast"},
        {"(x: {float32}@CLIENTS -> mean(x))", "; compute on it with federated_map"},
        {"(x: {bool}@CLIENTS -> federated_map(x, (y: bool -> y)))",
         "operand 1: expected a function"},
        {"(x: {bool}@CLIENTS, y: bool@SERVER -> federated_zip(x, y))",
         "; send it with federated_broadcast"},
        {"federated_sum(1)", "; place it with federated_value_at_clients"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

/* `before` and `after`, each `count` times, around `middle`. A `#` in either counts up. */
static char *repeated(const char *before, const char *middle, const char *after, size_t count) {
    sheaf_text text = {0};
    for (size_t i = 0; i <= 2 * count; i++)
        for (const char *next = i < count ? before : i == count ? middle : after; *next; next++)
            if (*next == '#')
                sheaf_text_printf(&text, "%zu", i);
            else
                sheaf_text_write(&text, next, 1);
    char *program;
    assert_ok(sheaf_text_finish(&text, &program));
    return program;
}

static void the_caret_stands_under_the_fault(void **state) {
    (void)state;
    assert_refused("let a = 1\r\nin\t<\"\xc3\xa9\xe6\x9d\xb1\", ?>\r\n",
                   "\n  in\t<\"\xc3\xa9\xe6\x9d\xb1\", ?>\n    \t        ^");
    assert_refused("<1, \x1b\xff>", "\n  <1, ?\?>\n      ^");

    char *program = repeated("1 + ", "?", " + 1", 1000);
    sheaf_computation *computation;
    sheaf_status status = sheaf_computation_from_text(program, &computation);
    const char *line = strchr(sheaf_status_message(status), '\n'), *caret = strchr(line + 1, '\n');
    assert_that(caret - line < 130 && line[strlen(caret) - 1] == '?');
    assert_error(status, SHEAF_INVALID, "column 4001");
    sheaf_release(program);
}

static void nesting_is_limited_by_name(void **state) {
    (void)state;
    static const char *const shapes[][3] = {
        {"(", "1", ")"},
        {"<", "1", ">[0]"},
        {"let a = ", "1", " in a"},
        {"abs(", "1", ")"},
        {"(x: int32 -> let y = x + 1 in ", "y", "* y)(2)"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(shapes); i++) {
        char *deep = repeated(shapes[i][0], shapes[i][1], shapes[i][2], SHEAF_MAX_DEPTH - 8);
        char *deeper = repeated(shapes[i][0], shapes[i][1], shapes[i][2], 100000);
        assert_program_survives(deep);
        assert_refused(deeper, "deeper than the limit of 1024 levels");
        sheaf_release(deep);
        sheaf_release(deeper);
    }
    char *type = repeated("(", "bool", ")", 100000), *tensor = repeated("[", "1", "]", 100000);
    assert_error(sheaf_type_from_text(type, &(sheaf_type *){0}), SHEAF_INVALID,
                 "limit of 1024 levels");
    assert_refused(tensor, "more axes than the limit of 16");
    assert_refused("zeros(bool[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1])",
                   "column 44: this tensor has more axes");
    sheaf_release(type);
    sheaf_release(tensor);
}

/* Work that grew with the square of a chain's length, or recursion along it, would not finish. */
static void long_chains_are_flat(void **state) {
    (void)state;
    static const char *const shapes[][4] = {
        {"let x = 0", ", x = x + 1", " in x"},
        {"let x = 0 in ", "let x = -x in ", "x"},
        {"(x: int32 -> x", " + x", ")"},
        {"(x: int32 -> ", "-", "x)"},
        {"<a=1", ", f#=#", ">"},
        {"(a: bool", ", p#: int8", " -> p7)"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(shapes); i++) {
        char *chain = repeated(shapes[i][1], shapes[i][2], "", 100000);
        char *program = repeated(shapes[i][0], chain, "", 1);
        sheaf_computation *computation = parsed(program);
        assert_survives_text(computation);
        sheaf_release(computation);
        sheaf_release(program);
        sheaf_release(chain);
    }
}

static void types_read_back_as_printed(void **state) {
    (void)state;
    static const char *const types[] = {
        "float32[?,784]",          "<>",
        "<a=int32,bool>*",         "( -> str)",
        "{<x=uint8[?]>*}@CLIENTS", "(<int32@SERVER,int32@CLIENTS> -> (int8 -> complex64[0]))"};
    for (size_t i = 0; i < SHEAF_COUNT(types); i++) {
        sheaf_type *type, *again;
        char *printed, *json;
        assert_ok(sheaf_type_from_text(types[i], &type));
        assert_ok(sheaf_type_to_json(type, &json));
        assert_ok(sheaf_type_from_json(json, &again));
        assert_ok(sheaf_type_to_text(again, &printed));
        assert_string_equal(printed, types[i]);
        sheaf_release(type);
        sheaf_release(again);
        sheaf_release(printed);
        sheaf_release(json);
    }
    assert_error(sheaf_type_from_text("int32 bool", &(sheaf_type *){0}), SHEAF_INVALID,
                 "the end of the type");
}

static sheaf_status parse_and_release(void *program) {
    sheaf_computation *computation = NULL;
    sheaf_status status = sheaf_computation_from_text(program, &computation);
    sheaf_release(computation);
    if (sheaf_status_code(status) != SHEAF_INVALID)
        return status;
    assert_error(status, SHEAF_INVALID, "did you mean rate?");
    return SHEAF_OK;
}

static void parsing_survives_exhaustion(void **state) {
    (void)state;
    assert_survives_exhaustion(parse_and_release, (void *)every_form);
    assert_survives_exhaustion(parse_and_release, "let rate = 1 in rat");
}

static sheaf_status load_refused(void *path) {
    sheaf_status status = sheaf_computation_load(path, &(sheaf_computation *){0});
    if (sheaf_status_code(status) != SHEAF_INVALID)
        return status;
    assert_error(status, SHEAF_INVALID, "cannot differentiate through sequence_next");
    return SHEAF_OK;
}

static void locating_an_inlining_error_survives_exhaustion(void **state) {
    (void)state;
    char *folder = temporary_folder();
    char *path = put_text(folder, "rows.sheaf",
                          "grad((x: float32[2] -> sequence_next(sequence_rows(x)).element))");
    assert_survives_exhaustion(load_refused, path);
    sheaf_release(path);
    sheaf_release(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_need_no_spaces),
        cmocka_unit_test(words_are_reserved_only_where_they_must_be),
        cmocka_unit_test(literals_and_typed_forms_have_their_types),
        cmocka_unit_test(errors_name_the_place_and_the_cause),
        cmocka_unit_test(habits_from_elsewhere_get_advice),
        cmocka_unit_test(the_caret_stands_under_the_fault),
        cmocka_unit_test(nesting_is_limited_by_name),
        cmocka_unit_test(long_chains_are_flat),
        cmocka_unit_test(types_read_back_as_printed),
        cmocka_unit_test(parsing_survives_exhaustion),
        cmocka_unit_test(locating_an_inlining_error_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
