/* The meaning of each scalar kernel, at the edges of its dtype. */
#include <complex.h>
#include <math.h>

#include "tests/kernels/compare/compare.h"
#include "tests/support/check.h"

typedef union element {
    double complex room;
    uint8_t byte;
} element;

static void cast(sheaf_dtype from, sheaf_dtype to, size_t count, void *out, const void *in) {
    sheaf_cast_find(&scalar_kernels, from, to)(count, out, (const void *[]){in}, 0);
}

/* Runs an operation on numbers that are first cast to `dtype`. */
static double apply(sheaf_elementwise operation, sheaf_dtype dtype, double a, double b) {
    element inputs[2], result;
    cast(SHEAF_FLOAT64, dtype, 1, &inputs[0], &a);
    cast(SHEAF_FLOAT64, dtype, 1, &inputs[1], &b);
    sheaf_elementwise_find(&scalar_kernels, operation,
                           dtype)(1, &result, (const void *[]){&inputs[0], &inputs[1]}, 0);
    return operation >= SHEAF_LESS ? result.byte : sheaf_real_at(dtype, &result, 0);
}

static void test_elementwise_edges(void **state) {
    (void)state;
    static const struct {
        sheaf_elementwise operation;
        sheaf_dtype dtype;
        double a, b, expected;
    } cases[] = {
        {SHEAF_ADD, SHEAF_INT32, INT32_MAX, 1, INT32_MIN},
        {SHEAF_SUBTRACT, SHEAF_UINT8, 1, 2, 255},
        {SHEAF_MULTIPLY, SHEAF_UINT16, 65535, 65535, 1},
        {SHEAF_DIVIDE, SHEAF_FLOAT64, -1, 0, -INFINITY},
        {SHEAF_DIVIDE_OR_ZERO, SHEAF_FLOAT64, NAN, 0, 0},
        {SHEAF_FLOOR_DIVIDE, SHEAF_INT32, -7, 2, -4},
        {SHEAF_FLOOR_DIVIDE, SHEAF_INT64, -0x1p63, -1, -0x1p63},
        {SHEAF_FLOOR_DIVIDE, SHEAF_UINT32, 7, 0, 0},
        {SHEAF_FLOOR_DIVIDE, SHEAF_FLOAT64, 1, 0.1, 9},
        {SHEAF_FLOOR_DIVIDE, SHEAF_FLOAT32, -1, INFINITY, -1},
        {SHEAF_REMAINDER, SHEAF_INT8, 7, -2, -1},
        {SHEAF_REMAINDER, SHEAF_INT64, -0x1p63, -1, 0},
        {SHEAF_REMAINDER, SHEAF_INT16, 7, 0, 0},
        {SHEAF_REMAINDER, SHEAF_FLOAT32, -7.5, 2, 0.5},
        {SHEAF_POWER, SHEAF_INT8, -3, 5, 13},
        {SHEAF_POWER, SHEAF_INT32, 2, -1, 0},
        {SHEAF_POWER, SHEAF_INT32, -1, -3, -1},
        {SHEAF_POWER, SHEAF_FLOAT64, 9, -0.5, 1.0 / 3},
        {SHEAF_MAXIMUM, SHEAF_FLOAT64, NAN, 1, NAN},
        {SHEAF_MINIMUM, SHEAF_FLOAT64, 1, NAN, NAN},
        {SHEAF_RELU_GRADIENT, SHEAF_FLOAT64, NAN, 0, 0},
        {SHEAF_NEGATIVE, SHEAF_INT64, -0x1p63, 0, -0x1p63},
        {SHEAF_ABS, SHEAF_INT8, -128, 0, -128},
        {SHEAF_SIGN, SHEAF_INT16, -9, 0, -1},
        {SHEAF_SIGN, SHEAF_FLOAT64, NAN, 0, NAN},
        {SHEAF_SQUARE, SHEAF_INT32, 65536, 0, 0},
        {SHEAF_RELU, SHEAF_FLOAT64, NAN, 0, NAN},
        {SHEAF_FLOOR, SHEAF_FLOAT32, -0.5, 0, -1},
        {SHEAF_CEIL, SHEAF_FLOAT32, 0.5, 0, 1},
        {SHEAF_ROUND, SHEAF_FLOAT64, 2.5, 0, 2},
        {SHEAF_LOG1P, SHEAF_FLOAT64, M_E - 1, 0, 1},
        {SHEAF_SIGMOID, SHEAF_FLOAT64, -1000, 0, 0},
        {SHEAF_SIN, SHEAF_FLOAT64, M_PI / 6, 0, 0.5},
        {SHEAF_COS, SHEAF_FLOAT64, M_PI / 3, 0, 0.5},
        {SHEAF_LESS, SHEAF_UINT64, 1, 0x1p63, true},
        {SHEAF_GREATER_EQUAL, SHEAF_FLOAT64, NAN, NAN, false},
        {SHEAF_EQUAL, SHEAF_FLOAT16, 0, -0.0, true},
        {SHEAF_NOT_EQUAL, SHEAF_BFLOAT16, NAN, NAN, true},
        {SHEAF_EQUAL, SHEAF_COMPLEX64, 2, 2, true},
        {SHEAF_IS_FINITE, SHEAF_FLOAT64, -INFINITY, 0, false},
        {SHEAF_IS_NAN, SHEAF_INT32, 3, 0, false},
        {SHEAF_LOGICAL_AND, SHEAF_BOOL, 1, 0, false},
        {SHEAF_LOGICAL_OR, SHEAF_BOOL, 1, 0, true},
        {SHEAF_LOGICAL_NOT, SHEAF_BOOL, 0, 0, true},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_near(apply(cases[i].operation, cases[i].dtype, cases[i].a, cases[i].b),
                    cases[i].expected, 1e-15);
    assert_null(sheaf_elementwise_find(&scalar_kernels, SHEAF_DIVIDE, SHEAF_INT32));
    assert_null(sheaf_elementwise_find(&scalar_kernels, SHEAF_ADD, SHEAF_STR));
}

static void test_strings_are_compared_and_chosen(void **state) {
    (void)state;
    const sheaf_string words[] = {{"ab", 2}, {"abc", 3}, {NULL, 0}}, wanted = {"abd", 2};
    uint8_t same[3];
    sheaf_string chosen[3];
    sheaf_elementwise_find(&scalar_kernels, SHEAF_EQUAL,
                           SHEAF_STR)(3, same, (const void *[]){words, &wanted}, 2);
    assert_memory_equal(same, ((uint8_t[]){1, 0, 0}), sizeof same);
    sheaf_elementwise_find(&scalar_kernels, SHEAF_WHERE,
                           SHEAF_STR)(3, chosen, (const void *[]){same, &wanted, words}, 2);
    assert_ptr_equal(chosen[0].bytes, wanted.bytes);
    assert_ptr_equal(chosen[1].bytes, words[1].bytes);
}

static void test_every_cast_keeps_small_numbers(void **state) {
    (void)state;
    enum {
        COUNT = 300
    };
    int32_t numbers[COUNT], back[COUNT];
    element first[COUNT], second[COUNT];
    for (int32_t i = 0; i < COUNT; i++)
        numbers[i] = i % 101;
    for (sheaf_dtype from = 0; from < SHEAF_STR; from++) {
        assert_null(sheaf_cast_find(&scalar_kernels, from, SHEAF_STR));
        cast(SHEAF_INT32, from, COUNT, first, numbers);
        for (sheaf_dtype to = 0; to < SHEAF_STR; to++) {
            cast(from, to, COUNT, second, first);
            cast(to, SHEAF_INT32, COUNT, back, second);
            for (size_t i = 0; i < COUNT; i++)
                assert_int_equal(back[i], from && to ? numbers[i] : numbers[i] != 0);
        }
    }
}

static void test_cast_edges(void **state) {
    (void)state;
    const double reals[] = {-1.9, 300.5, NAN, INFINITY, -1e30, 0x1p63};
    int64_t wide[SHEAF_COUNT(reals)];
    uint8_t bytes[SHEAF_COUNT(reals)];
    cast(SHEAF_FLOAT64, SHEAF_INT64, SHEAF_COUNT(reals), wide, reals);
    assert_memory_equal(wide, ((int64_t[]){-1, 300, 0, 0, 0, INT64_MIN}), sizeof wide);
    cast(SHEAF_FLOAT64, SHEAF_UINT8, SHEAF_COUNT(reals), bytes, reals);
    assert_memory_equal(bytes, ((uint8_t[]){255, 44, 0, 0, 0, 0}), sizeof bytes);
    cast(SHEAF_COMPLEX128, SHEAF_BOOL, 3, bytes, (double complex[]){I, 0, NAN});
    assert_memory_equal(bytes, ((uint8_t[]){1, 0, 1}), 3);
    /* By way of float64 this would round twice, and down. */
    float single;
    cast(SHEAF_INT64, SHEAF_FLOAT32, 1, &single, &(int64_t){(1LL << 60) + (1LL << 36) + 1});
    assert_that(single == 0x1p60F + 0x1p37F);
}

static double reduce(sheaf_reduction reduction, sheaf_dtype dtype, size_t count,
                     const double *numbers) {
    element in[3], result;
    cast(SHEAF_FLOAT64, dtype, count, in, numbers);
    sheaf_reduction_find(&scalar_kernels, reduction, dtype)(1, count, 1, &result, in);
    return sheaf_real_at(reduction >= SHEAF_REDUCE_ARGMAX ? SHEAF_INT32 : dtype, &result, 0);
}

static void test_reduction_edges(void **state) {
    (void)state;
    static const struct {
        sheaf_reduction reduction;
        sheaf_dtype dtype;
        size_t count;
        double numbers[3], expected;
    } cases[] = {
        {SHEAF_REDUCE_SUM, SHEAF_INT8, 3, {100, 100, 1}, -55},
        {SHEAF_REDUCE_PRODUCT, SHEAF_FLOAT64, 3, {2, -3, 0.5}, -3},
        {SHEAF_REDUCE_PRODUCT, SHEAF_INT32, 0, {0}, 1},
        {SHEAF_REDUCE_MAX, SHEAF_INT16, 0, {0}, INT16_MIN},
        {SHEAF_REDUCE_MIN, SHEAF_INT32, 0, {0}, INT32_MAX},
        {SHEAF_REDUCE_MAX, SHEAF_INT64, 3, {-5, -2, -9}, -2},
        {SHEAF_REDUCE_MIN, SHEAF_UINT8, 2, {255, 200}, 200},
        {SHEAF_REDUCE_MIN, SHEAF_FLOAT64, 3, {1, NAN, 0}, NAN},
        {SHEAF_REDUCE_ALL, SHEAF_BOOL, 0, {0}, true},
        {SHEAF_REDUCE_ALL, SHEAF_BOOL, 3, {1, 1, 0}, false},
        {SHEAF_REDUCE_ANY, SHEAF_BOOL, 3, {0, 0, 1}, true},
        {SHEAF_REDUCE_ANY, SHEAF_BOOL, 2, {0, 0}, false},
        {SHEAF_REDUCE_ARGMAX, SHEAF_INT32, 3, {1, 7, 7}, 1},
        {SHEAF_REDUCE_ARGMIN, SHEAF_FLOAT64, 3, {1, NAN, NAN}, 1},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_near(reduce(cases[i].reduction, cases[i].dtype, cases[i].count, cases[i].numbers),
                    cases[i].expected, 0);
}

static void test_reductions_keep_columns_apart(void **state) {
    (void)state;
    const uint8_t flags[2][2][2] = {{{1, 0}, {1, 1}}, {{0, 0}, {0, 1}}};
    uint8_t all[4], any[4];
    int32_t places[4];
    sheaf_reduction_find(&scalar_kernels, SHEAF_REDUCE_ALL, SHEAF_BOOL)(2, 2, 2, all, flags);
    sheaf_reduction_find(&scalar_kernels, SHEAF_REDUCE_ANY, SHEAF_BOOL)(2, 2, 2, any, flags);
    sheaf_reduction_find(&scalar_kernels, SHEAF_REDUCE_ARGMAX, SHEAF_BOOL)(2, 2, 2, places, flags);
    assert_memory_equal(all, ((uint8_t[]){1, 0, 0, 0}), sizeof all);
    assert_memory_equal(any, ((uint8_t[]){1, 1, 0, 1}), sizeof any);
    assert_memory_equal(places, ((int32_t[]){0, 1, 0, 1}), sizeof places);
}

static void test_matrix_functions(void **state) {
    (void)state;
    const double logits[] = {1000, 1000 + log(3), -INFINITY};
    double found[3];
    sheaf_matrix_find(&scalar_kernels, SHEAF_SOFTMAX, SHEAF_FLOAT64)(1, 3, found, logits);
    assert_near(found[1], 0.75, 1e-12);
    assert_near(found[2], 0, 0);
    sheaf_matrix_find(&scalar_kernels, SHEAF_LOG_SOFTMAX, SHEAF_FLOAT64)(1, 3, found, logits);
    assert_near(found[0], log(0.25), 1e-12);
    int16_t turned[6];
    sheaf_matrix_find(&scalar_kernels, SHEAF_TRANSPOSE, SHEAF_INT16)(2, 3, turned,
                                                                     (int16_t[]){1, 2, 3, 4, 5, 6});
    assert_memory_equal(turned, ((int16_t[]){1, 4, 2, 5, 3, 6}), sizeof turned);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_elementwise_edges),
        cmocka_unit_test(test_strings_are_compared_and_chosen),
        cmocka_unit_test(test_every_cast_keeps_small_numbers),
        cmocka_unit_test(test_cast_edges),
        cmocka_unit_test(test_reduction_edges),
        cmocka_unit_test(test_reductions_keep_columns_apart),
        cmocka_unit_test(test_matrix_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
