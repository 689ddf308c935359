#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "tests/support/check.h"
#include "values/decimal.h"

static void dtypes_are_found_by_name(void **state) {
    (void)state;
    sheaf_dtype found;
    for (sheaf_dtype dtype = 0; dtype < SHEAF_DTYPE_COUNT; dtype++) {
        const char *name = sheaf_dtypes[dtype].name;
        assert_true(sheaf_dtype_named(name, strlen(name), &found) && found == dtype);
    }
    assert_true(sheaf_dtype_named("string[2]", 6, &found) && found == SHEAF_STR);
    assert_false(sheaf_dtype_named("int32", 4, &found));
}

/* Returns the bits of infinity, having passed every finite half on the way. */
static uint16_t check_rounding(sheaf_dtype dtype) {
    uint16_t bits = 0;
    for (; isfinite(sheaf_half_widen(dtype, bits)); bits++) {
        double real = sheaf_half_widen(dtype, bits), next = sheaf_half_widen(dtype, bits + 1);
        double middle =
            isinf(next) ? real + (real - sheaf_half_widen(dtype, bits - 1)) / 2 : (real + next) / 2;
        assert_int_equal(sheaf_half_narrow(dtype, real), bits);
        assert_int_equal(sheaf_half_narrow(dtype, -real), bits | 0x8000);
        assert_int_equal(sheaf_half_narrow(dtype, nextafter(middle, 0)), bits);
        assert_int_equal(sheaf_half_narrow(dtype, middle), bits + bits % 2);
        assert_int_equal(sheaf_half_narrow(dtype, nextafter(middle, INFINITY)), bits + 1);
        assert_int_equal(
            sheaf_half_narrow(dtype, strtod(sheaf_decimal_of_real(dtype, real).text, NULL)), bits);
    }
    assert_int_equal(sheaf_half_narrow(dtype, DBL_MAX), bits);
    assert_int_equal(sheaf_half_narrow(dtype, INFINITY), bits);
    assert_true(isnan(sheaf_half_widen(dtype, sheaf_half_narrow(dtype, NAN))));
    return bits;
}

static void every_half_rounds_to_even_and_reads_back(void **state) {
    (void)state;
    assert_int_equal(check_rounding(SHEAF_FLOAT16), 0x7c00);
    assert_int_equal(check_rounding(SHEAF_BFLOAT16), 0x7f80);
    assert_near(sheaf_half_widen(SHEAF_FLOAT16, 0x7bff), 65504, 0);
    assert_near(sheaf_half_widen(SHEAF_BFLOAT16, 0x3fc0), 1.5, 0);
}

static void reals_have_a_point_or_an_exponent(void **state) {
    (void)state;
    static const struct {
        sheaf_dtype dtype;
        double real;
        const char *text;
    } cases[] = {
        {SHEAF_FLOAT64, -0.0, "-0.0"},
        {SHEAF_FLOAT64, 1e15, "1000000000000000.0"},
        {SHEAF_FLOAT64, 1e16, "1e+16"},
        {SHEAF_FLOAT64, 1e23, "1e+23"},
        {SHEAF_FLOAT64, 0.0001, "0.0001"},
        {SHEAF_FLOAT64, -1.5e-5, "-1.5e-5"},
        {SHEAF_FLOAT64, DBL_TRUE_MIN, "5e-324"},
        {SHEAF_FLOAT64, -DBL_MAX, "-1.7976931348623157e+308"},
        {SHEAF_FLOAT64, 0.1F, "0.10000000149011612"},
        {SHEAF_FLOAT32, 0.1F, "0.1"},
        {SHEAF_FLOAT32, 123.25, "123.25"},
        {SHEAF_FLOAT16, 65504, "65500.0"},
        {SHEAF_FLOAT32, -INFINITY, "-Infinity"},
        {SHEAF_FLOAT32, -NAN, "NaN"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_string_equal(sheaf_decimal_of_real(cases[i].dtype, cases[i].real).text,
                            cases[i].text);
}

static double read_as(sheaf_dtype dtype, const char *text) {
    return dtype == SHEAF_FLOAT32 ? strtof(text, NULL) : strtod(text, NULL);
}

static int significant_digits(const char *text) {
    int count = 0, zeros = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
        zeros += *text == '0';
        if (*text > '0') {
            count += zeros + 1;
            zeros = 0;
        }
    }
    return count;
}

/* printf rounds correctly, so it tells whether fewer digits, or nearer ones, would have done. */
static void check_shortest(sheaf_dtype dtype, double real) {
    if (!isfinite(real))
        return;
    sheaf_decimal decimal = sheaf_decimal_of_real(dtype, real);
    assert_true(read_as(dtype, decimal.text) == real);
    int digits = significant_digits(decimal.text);
    char rival[64];
    snprintf(rival, sizeof rival, "%.*e", digits - 2, real);
    assert_true(digits <= 1 || read_as(dtype, rival) != real);
    snprintf(rival, sizeof rival, "%.*e", digits - 1, real);
    assert_true(read_as(dtype, rival) != real ||
                strtold(rival, NULL) == strtold(decimal.text, NULL));
}

static void reals_have_the_fewest_digits_that_read_back(void **state) {
    (void)state;
    for (uint64_t i = 0; i < 30000; i++) {
        union {
            uint64_t bits;
            double real;
            float single;
        } drawn = {sheaf_random(1, i)};
        check_shortest(SHEAF_FLOAT64, drawn.real);
        check_shortest(SHEAF_FLOAT64, drawn.single);
        check_shortest(SHEAF_FLOAT32, drawn.single);
    }
    for (int exponent = -1074; exponent < 1024; exponent++) {
        check_shortest(SHEAF_FLOAT64, ldexp(1, exponent));
        check_shortest(SHEAF_FLOAT32, ldexpf(1, exponent));
    }
}

static void integers_fit_up_to_their_edges(void **state) {
    (void)state;
    uint64_t element;
    for (sheaf_dtype dtype = SHEAF_INT8; dtype <= SHEAF_UINT32; dtype++) {
        bool is_signed = sheaf_dtype_in(dtype, SHEAF_SIGNED);
        int64_t most = (int64_t)(UINT64_MAX >> (64 - 8 * sheaf_dtypes[dtype].size + is_signed));
        int64_t edges[] = {is_signed ? -most - 1 : 0, most};
        for (size_t i = 0; i < 2; i++) {
            sheaf_number number = sheaf_number_of_integer(edges[i]);
            assert_ok(sheaf_number_store(number, dtype, &element));
            assert_true(sheaf_integer_at(dtype, &element, 0) == edges[i]);
            number.negative = !i;
            number.magnitude++;
            assert_error(sheaf_number_store(number, dtype, &element), SHEAF_INVALID,
                         "out of range");
        }
    }
}

static void numbers_that_do_not_fit_say_why(void **state) {
    (void)state;
    static const struct {
        double real;
        sheaf_dtype dtype;
        const char *message;
    } cases[] = {
        {1.5, SHEAF_INT32, "1.5 is not a whole number"},
        {NAN, SHEAF_INT32, "NaN is not a whole number"},
        {0x1p64, SHEAF_UINT64, "out of range for uint64"},
        {1e39, SHEAF_FLOAT32, "1e+39 is out of range for float32"},
        {65520, SHEAF_FLOAT16, "out of range for float16"},
        {1, SHEAF_BOOL, "does not fit bool"},
    };
    uint64_t element;
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_error(
            sheaf_number_store(sheaf_number_of_real(cases[i].real), cases[i].dtype, &element),
            SHEAF_INVALID, cases[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dtypes_are_found_by_name),
        cmocka_unit_test(every_half_rounds_to_even_and_reads_back),
        cmocka_unit_test(reals_have_a_point_or_an_exponent),
        cmocka_unit_test(reals_have_the_fewest_digits_that_read_back),
        cmocka_unit_test(integers_fit_up_to_their_edges),
        cmocka_unit_test(numbers_that_do_not_fit_say_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
