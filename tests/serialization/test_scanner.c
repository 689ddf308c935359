#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "serialization/json/scanner.h"
#include "tests/support/check.h"

static sheaf_scanner over(const char *text) {
    return sheaf_scanner_start(text, strlen(text));
}

static void places_count_lines_and_characters(void **state) {
    (void)state;
    sheaf_scanner scanner = over("\xef\xbb\xbf# one\r\n \"\xc3\xa9\" truer # two\r\n");
    assert_int_equal(sheaf_scanner_peek(&scanner), '#');
    scanner.comments = true;
    sheaf_text content = {0};
    assert_ok(sheaf_scanner_string(&scanner, &content));
    sheaf_text_discard(&content);
    assert_false(sheaf_scanner_take_word(&scanner, "true"));
    assert_error(sheaf_scanner_locate(&scanner, "a.sheaf", sheaf_scanner_expect(&scanner, ':')),
                 SHEAF_INVALID, "a.sheaf:2:6: expected ':', found 'truer'");
    assert_int_equal(sheaf_scanner_position(&scanner, scanner.offset).line_text.size, 17);
    assert_true(sheaf_scanner_take_word(&scanner, "truer"));
    assert_int_equal(sheaf_scanner_peek(&scanner), SHEAF_END_OF_TEXT);
}

static void strings_have_all_of_their_escapes(void **state) {
    (void)state;
    static const char expected[] = "\"\\/\b\f\n\r\t\0\xc3\xa9\xe6\x9d\x9f\xf0\x9f\x8c\xbe#";
    sheaf_scanner scanner =
        over("\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\\u00E9\\u675f\\ud83c\\udf3e#\"");
    sheaf_text content = {0};
    assert_ok(sheaf_scanner_string(&scanner, &content));
    assert_int_equal(content.bytes.count, sizeof expected - 1);
    assert_memory_equal(content.bytes.items, expected, sizeof expected - 1);
    sheaf_text_discard(&content);
}

static void bad_strings_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"\"abc", "column 1: this string is not closed"},
        {"\"a\nb\"", "not closed"},
        {"\"a\\", "not closed"},
        {"\"a\tb\"", "column 3: the byte 0x09 in a string must be escaped"},
        {"\"\\x\"", "unknown escape \\x"},
        {"\"\\u12", "four hexadecimal digits"},
        {"\"\\ud83c\\u0041\"", "half of a surrogate pair"},
        {"\"\\udf3e\"", "half of a surrogate pair"},
        {"\"\xc0\x80\"", "not UTF-8"},
        {"\"\xed\xa0\x80\"", "not UTF-8"},
        {"\"\xf4\x90\x80\x80\"", "not UTF-8"},
        {"\"\xe6\x9d", "not UTF-8"},
        {"\xff", "found the byte 0xff"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        sheaf_scanner scanner = over(cases[i][0]);
        sheaf_text content = {0};
        assert_error(sheaf_scanner_locate(&scanner, NULL, sheaf_scanner_string(&scanner, &content)),
                     SHEAF_INVALID, cases[i][1]);
        sheaf_text_discard(&content);
    }
}

/* Reads a number, and holds its floats to the C library's. */
static sheaf_number scan(const char *text) {
    sheaf_scanner scanner = over(text);
    sheaf_number number;
    assert_ok(sheaf_scanner_number(&scanner, &number));
    assert_int_equal(scanner.offset, scanner.size);
    if (number.real != strtod(text, NULL) || number.single != strtof(text, NULL))
        fail_at(__FILE__, __LINE__, "%s was read as %a and %a", text, number.real, number.single);
    return number;
}

static void whole_numbers_are_exact_however_written(void **state) {
    (void)state;
    const char *largest[] = {"18446744073709551615", "18446744073709551615.000",
                             "0.18446744073709551615e20", "184467440737095516150E-1"};
    for (size_t i = 0; i < SHEAF_COUNT(largest); i++) {
        sheaf_number number = scan(largest[i]);
        assert_true(number.exact && number.magnitude == UINT64_MAX && number.written_whole == !i);
    }
    assert_false(scan("18446744073709551616").exact || scan("9007199254740993.5").exact ||
                 scan("1e-99999999999999999999").exact);
    assert_true(scan("0e99999999999999999999").exact && signbit(scan("-0").real));
}

static void bad_numbers_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "found the end of the text"},
        {"- 1", "found '-'"},
        {"+1", "found '+'"},
        {".5", "found '.'"},
        {"-012", "leading zero"},
        {"1.", "after the point"},
        {"1e+", "in the exponent"},
        {"-1e309", "-1e309 is out of range"},
        {"NaN", "found 'NaN'"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++) {
        sheaf_scanner scanner = over(cases[i][0]);
        sheaf_number number;
        assert_error(sheaf_scanner_number(&scanner, &number), SHEAF_INVALID, cases[i][1]);
    }
}

static void numbers_round_correctly(void **state) {
    (void)state;
    char text[64];
    for (uint64_t i = 0; i < 50000; i++) {
        unsigned long long digits = sheaf_random(1, i) >> sheaf_random_below(2, i, 64);
        int reach = i % 2 ? 25 : 280;
        snprintf(text, sizeof text, "%llu.%de%d", digits, (int)(i % 10),
                 (int)sheaf_random_below(3, i, 2 * (uint64_t)reach) - reach);
        scan(text);
    }
}

/* Only a digit far beyond a float64's tells which way these go. */
static void numbers_beside_a_midpoint_round_correctly(void **state) {
    (void)state;
    char text[1200];
    for (uint64_t i = 0; i < 500; i++) {
        float low = ldexpf((float)sheaf_random_below(4, i, 1 << 24), (int)(i % 250) - 160);
        int length =
            snprintf(text, sizeof text, "%.1000f", ((double)low + nextafterf(low, INFINITY)) / 2);
        float tie = scan(text).single;
        text[length - 1] = '1';
        assert_true(scan(text).single > low && tie >= low);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_count_lines_and_characters),
        cmocka_unit_test(strings_have_all_of_their_escapes),
        cmocka_unit_test(bad_strings_are_refused),
        cmocka_unit_test(whole_numbers_are_exact_however_written),
        cmocka_unit_test(bad_numbers_are_refused),
        cmocka_unit_test(numbers_round_correctly),
        cmocka_unit_test(numbers_beside_a_midpoint_round_correctly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
