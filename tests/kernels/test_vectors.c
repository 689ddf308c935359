#include "tests/kernels/compare/compare.h"
#include "tests/support/check.h"

static void assert_on_every_isa(bool (*holds)(const sheaf_kernels *kernels)) {
    for (size_t i = 0; sheaf_isa_at(i); i++) {
        restart_draws(i);
        assert_that(holds(&(sheaf_kernels){.isa = sheaf_isa_at(i)}));
    }
#ifdef HAS_EMULATED_AVX512
    extern const sheaf_isa sheaf_emulated_avx512;
    restart_draws(0);
    assert_that(holds(&(sheaf_kernels){.isa = &sheaf_emulated_avx512}));
#endif
}

static void test_products(void **state) {
    (void)state;
    assert_on_every_isa(products_agree);
}

static void test_elementwise(void **state) {
    (void)state;
    assert_on_every_isa(elementwise_agrees);
    assert_on_every_isa(fused_kernels_agree);
    assert_on_every_isa(double_kernels_agree);
    assert_on_every_isa(random_kernels_agree);
}

static void test_accuracy(void **state) {
    (void)state;
    assert_on_every_isa(functions_are_accurate);
}

static void test_reductions(void **state) {
    (void)state;
    assert_on_every_isa(reductions_agree);
}

static void test_matrix_functions(void **state) {
    (void)state;
    assert_on_every_isa(matrix_functions_agree);
    assert_on_every_isa(attention_agrees);
    assert_on_every_isa(normalizations_agree);
}

static void test_convolutions(void **state) {
    (void)state;
    assert_on_every_isa(convolutions_agree);
    assert_on_every_isa(grouped_convolutions_agree);
    assert_on_every_isa(wide_convolutions_agree);
    assert_on_every_isa(winograd_agrees);
    assert_on_every_isa(pooled_convolutions_agree);
}

static void test_poolings(void **state) {
    (void)state;
    assert_on_every_isa(poolings_agree);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_products),         cmocka_unit_test(test_elementwise),
        cmocka_unit_test(test_accuracy),         cmocka_unit_test(test_reductions),
        cmocka_unit_test(test_matrix_functions), cmocka_unit_test(test_convolutions),
        cmocka_unit_test(test_poolings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
