/* Choosing kernels, products of every dtype against their definition, and OpenBLAS. */
#include <math.h>
#include <pthread.h>
#include <sys/resource.h>

#include "tests/kernels/compare/compare.h"
#include "tests/support/check.h"

enum {
    A,
    B,
    ADDEND,
    BIAS,
    OUT,
    SCRATCH,
    SPARE
};

static sheaf_kernels *create(const char *isa, bool may_use_blas) {
    sheaf_kernels *kernels;
    assert_ok(sheaf_kernels_create(isa, may_use_blas, &kernels));
    return kernels;
}

static void test_isas_are_chosen_by_name(void **state) {
    (void)state;
    size_t count = 0;
    for (; sheaf_runnable_isa(count); count++) {
        sheaf_kernels *kernels = create(count ? sheaf_runnable_isa(count) : NULL, false);
        assert_string_equal(sheaf_kernels_isa(kernels), sheaf_runnable_isa(count));
        sheaf_release(kernels);
    }
    assert_string_equal(sheaf_runnable_isa(count - 1), "portable");
    sheaf_kernels *kernels;
    assert_error(sheaf_kernels_create("mmx", false, &kernels), SHEAF_INVALID, "\"mmx\"; it runs");
}

static sheaf_status create_and_release(void *state) {
    (void)state;
    sheaf_kernels *kernels;
    SHEAF_TRY(sheaf_kernels_create(NULL, true, &kernels));
    sheaf_release(kernels);
    return SHEAF_OK;
}

static void test_creation_survives_exhaustion(void **state) {
    assert_survives_exhaustion(create_and_release, state);
}

static void *draw_numbers(size_t slot, sheaf_dtype dtype, size_t count) {
    void *numbers = fenced(slot, count * sheaf_dtypes[dtype].size);
    const void *whole = fenced_floats(SPARE, count, WHOLE);
    sheaf_cast_find(&scalar_kernels, SHEAF_FLOAT32, dtype)(count, numbers, &whole, 0);
    return numbers;
}

/* Reads an unsigned integer as signed, which wraps alike and keeps the sums small. */
static double number_at(sheaf_dtype dtype, const void *numbers, size_t index) {
    bool is_unsigned = sheaf_dtype_in(dtype, SHEAF_UNSIGNED);
    return sheaf_real_at(is_unsigned ? dtype - SHEAF_UINT8 + SHEAF_INT8 : dtype, numbers, index);
}

static double defined_result(sheaf_product_shape shape, const sheaf_product_operands *operands,
                             size_t i, size_t j) {
    sheaf_dtype dtype = shape.dtype;
    double sum = 0, wrapped;
    for (size_t k = 0; k < shape.depth; k++)
        sum += number_at(dtype, operands->a,
                         shape.transpose_a ? k * shape.rows + i : i * shape.depth + k) *
               number_at(dtype, operands->b,
                         shape.transpose_b ? j * shape.depth + k : k * shape.columns + j);
    sum *= sheaf_dtype_in(dtype, SHEAF_FLOATS) ? operands->alpha : 1;
    sum += number_at(dtype, operands->bias, j);
    sum += operands->addend ? number_at(dtype, operands->addend, i * shape.columns + j) : 0;
    sheaf_cast_find(&scalar_kernels, SHEAF_FLOAT64, dtype)(1, &wrapped, (const void *[]){&sum}, 0);
    return fmax(0, sheaf_real_at(dtype, &wrapped, 0));
}

static void assert_product_is_as_defined(const sheaf_kernels *kernels, sheaf_product_shape shape) {
    sheaf_product product = sheaf_product_choose(kernels, shape);
    size_t count = shape.rows * shape.columns, unit = SHEAF_SCRATCH_ALIGNMENT;
    sheaf_product_operands operands = {
        .out = fenced(OUT, count * sheaf_dtypes[shape.dtype].size),
        .a = draw_numbers(A, shape.dtype, shape.rows * shape.depth),
        .b = draw_numbers(B, shape.dtype, shape.depth * shape.columns),
        .addend = draw(2) ? draw_numbers(ADDEND, shape.dtype, count) : NULL,
        .bias = draw_numbers(BIAS, shape.dtype, shape.columns),
        .alpha = -0.5,
        .relu = true,
        .scratch = fenced(SCRATCH, (product.scratch_size + unit - 1) / unit * unit),
    };
    product.run(&product, &operands);
    for (size_t i = 0; i < count; i += 1 + count / 1000)
        assert_near(sheaf_real_at(shape.dtype, operands.out, i),
                    defined_result(shape, &operands, i / shape.columns, i % shape.columns), 0);
}

static void test_products_of_every_dtype(void **state) {
    (void)state;
    for (sheaf_dtype dtype = 0; dtype < SHEAF_DTYPE_COUNT; dtype++) {
        for (unsigned i = 0; i < 40; i++) {
            sheaf_product_shape shape = {dtype, draw(8), draw(12), draw(90), i & 1, i & 2};
            if (sheaf_dtype_in(dtype, SHEAF_NUMBERS))
                assert_product_is_as_defined(&scalar_kernels, shape);
            else
                assert_null(sheaf_product_choose(&scalar_kernels, shape).run);
        }
    }
}

static const sheaf_product_shape large = {SHEAF_FLOAT64, 30, 30, 30, false, false};

static bool uses_blas(bool may_use_blas) {
    sheaf_kernels *kernels = create(NULL, may_use_blas);
    bool used = sheaf_product_choose(kernels, large).run !=
                sheaf_product_choose(&scalar_kernels, large).run;
    sheaf_release(kernels);
    return used;
}

static void test_blas_needs_leave_and_room(void **state) {
    (void)state;
    assert_false(uses_blas(false));
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    if (before.rlim_cur != RLIM_INFINITY)
        skip();
    assert_true(uses_blas(true));
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){1ULL << 60, before.rlim_max}), 0);
    bool used = uses_blas(true);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    assert_false(used);
}

static void test_large_products(void **state) {
    (void)state;
    sheaf_kernels *kernels = create(NULL, true);
    for (unsigned i = 0; i < 4; i++) {
        assert_product_is_as_defined(
            kernels, (sheaf_product_shape){SHEAF_FLOAT64, 31, 45, 67, i & 1, i & 2});
        assert_product_is_as_defined(
            kernels, (sheaf_product_shape){SHEAF_FLOAT32, 769, 770, 771, i & 1, i & 2});
    }
    sheaf_release(kernels);
}

typedef struct caller {
    pthread_t thread;
    const sheaf_product *product;
    sheaf_product_operands operands;
    double out[30 * 30];
} caller;

static void *call_product(void *argument) {
    caller *self = argument;
    for (size_t i = 0; i < 20; i++)
        self->product->run(self->product, &self->operands);
    return NULL;
}

static void test_many_threads_get_the_same_bits(void **state) {
    (void)state;
    static caller callers[80];
    double in[30 * 30];
    for (size_t i = 0; i < SHEAF_COUNT(in); i++)
        in[i] = sin((double)i);
    sheaf_kernels *kernels = create(NULL, true);
    sheaf_product product = sheaf_product_choose(kernels, large);
    for (caller *next = callers; next < callers + SHEAF_COUNT(callers); next++) {
        next->product = &product;
        next->operands = (sheaf_product_operands){.out = next->out, .a = in, .b = in, .alpha = 1};
        assert_int_equal(pthread_create(&next->thread, NULL, call_product, next), 0);
    }
    for (size_t i = 0; i < SHEAF_COUNT(callers); i++) {
        pthread_join(callers[i].thread, NULL);
        assert_memory_equal(callers[i].out, callers[0].out, sizeof in);
    }
    sheaf_release(kernels);
}

static void test_a_zero_alpha_keeps_nan(void **state) {
    (void)state;
    double in[30 * 30] = {NAN}, out[30 * 30];
    sheaf_kernels *kernels = create(NULL, true);
    sheaf_product product = sheaf_product_choose(kernels, large);
    product.run(&product, &(sheaf_product_operands){.out = out, .a = in, .b = in, .relu = true});
    assert_near(out[0], NAN, 0);
    sheaf_release(kernels);
}

/* Added one by one, these would be out by a hundredth. */
static void assert_long_sums_are_accurate(const sheaf_kernels *kernels) {
    enum {
        COUNT = 2000000
    };
    float *tenths = fenced(A, COUNT * sizeof(float)), sums[2];
    for (size_t i = 0; i < COUNT; i++)
        tenths[i] = 0.1F;
    for (size_t inner = 1; inner <= 2; inner++) {
        sheaf_reduction_find(kernels, SHEAF_REDUCE_SUM, SHEAF_FLOAT32)(1, COUNT / inner, inner,
                                                                       sums, tenths);
        assert_near(sums[inner - 1], 0.1 * COUNT / (double)inner, 2e-6);
    }
}

static void test_long_sums_are_accurate(void **state) {
    (void)state;
    assert_long_sums_are_accurate(&scalar_kernels);
    for (size_t i = 0; sheaf_isa_at(i); i++)
        assert_long_sums_are_accurate(&(sheaf_kernels){.isa = sheaf_isa_at(i)});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_isas_are_chosen_by_name),
        cmocka_unit_test(test_creation_survives_exhaustion),
        cmocka_unit_test(test_products_of_every_dtype),
        cmocka_unit_test(test_blas_needs_leave_and_room),
        cmocka_unit_test(test_large_products),
        cmocka_unit_test(test_many_threads_get_the_same_bits),
        cmocka_unit_test(test_a_zero_alpha_keeps_nan),
        cmocka_unit_test(test_long_sums_are_accurate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
