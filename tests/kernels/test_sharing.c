/* A kernel has the same bits whether or not a parallel pool shares it. */
#include <string.h>

#include "kernels/parallel_images.h"
#include "tests/kernels/compare/compare.h"
#include "tests/support/check.h"
#include "tests/support/parallel_pool.h"

enum {
    A,
    B,
    ADDEND,
    BIAS,
    ALONE,
    SHARED,
    SCRATCH
};

static void *filled(size_t slot, sheaf_dtype dtype, size_t count) {
    const float *fractions = fenced_floats(SCRATCH, count, FRACTIONS);
    void *elements = fenced(slot, count * sheaf_dtypes[dtype].size);
    sheaf_cast_find(&scalar_kernels, SHEAF_FLOAT32, dtype)(count, elements,
                                                           (const void *[]){fractions}, 0);
    return elements;
}

static void check_shape(const sheaf_kernels *kernels, sheaf_product_shape shape) {
    sheaf_product product = sheaf_product_choose(kernels, shape);
    size_t count = shape.rows * shape.columns, size = count * sheaf_dtypes[shape.dtype].size;
    sheaf_product_operands alone = {
        .out = fenced(ALONE, size),
        .a = filled(A, shape.dtype, shape.rows * shape.depth),
        .b = filled(B, shape.dtype, shape.depth * shape.columns),
        .addend = draw(3) ? filled(ADDEND, shape.dtype, count) : NULL,
        .bias = draw(2) ? filled(BIAS, shape.dtype, shape.columns) : NULL,
        .alpha = draw(2) ? 1 : -0.3,
        .relu = draw(2),
    };
    alone.scratch = fenced(SCRATCH, (product.scratch_size / SHEAF_SCRATCH_ALIGNMENT + 1) *
                                        SHEAF_SCRATCH_ALIGNMENT);
    product.run(&product, &alone);

    reversing_pool contrary = make_reversing_pool();
    sheaf_product_operands shared = alone;
    shared.out = memset(fenced(SHARED, size), 0xff, size);
    shared.pool = &contrary.pool;
    if (shared.addend && draw(2))
        shared.addend = memcpy(shared.out, shared.addend, size);
    product.run(&product, &shared);
    if (contrary.parallels != 1 || memcmp(alone.out, shared.out, size) != 0)
        fail_at(__FILE__, __LINE__, "%s: %zux%zux%zu, transposes %d %d, in %zu loops",
                sheaf_kernels_isa(kernels), shape.rows, shape.depth, shape.columns,
                shape.transpose_a, shape.transpose_b, contrary.parallels);
}

/* Each of `sizes` is rows, depth and columns. */
static void check_shapes(const char *isa, bool may_use_blas, sheaf_dtype dtype,
                         const size_t sizes[][3], size_t count) {
    sheaf_kernels *kernels;
    assert_ok(sheaf_kernels_create(isa, may_use_blas, &kernels));
    for (size_t i = 0; i < 4 * count; i++) {
        const size_t *size = sizes[i / 4];
        check_shape(kernels, (sheaf_product_shape){dtype, size[0], size[2], size[1], i & 1, i & 2});
    }
    sheaf_release(kernels);
}

static void vector_products_keep_their_bits(void **state) {
    (void)state;
    static const size_t sizes[][3] = {
        {10, 784, 200}, {784, 10, 200}, {1, 601, 333},  {2, 29, 5477},  {45, 257, 401},
        {31, 515, 65},  {131, 130, 37}, {2003, 33, 9},  {1301, 300, 2}, {601, 900, 1},
        {2101, 1, 129}, {39, 140, 97},  {5, 1100, 301},
    };
    for (size_t i = 0; sheaf_runnable_isa(i); i++)
        check_shapes(sheaf_runnable_isa(i), false, SHEAF_FLOAT32, sizes, SHEAF_COUNT(sizes));
}

static void scalar_products_keep_their_bits(void **state) {
    (void)state;
    static const size_t sizes[][3] = {{7, 101, 93}, {95, 67, 11}};
    check_shapes(NULL, false, SHEAF_FLOAT64, sizes, SHEAF_COUNT(sizes));
    check_shapes(NULL, false, SHEAF_INT32, sizes, SHEAF_COUNT(sizes));
}

static void blas_products_keep_their_bits(void **state) {
    (void)state;
    static const size_t sizes[][3] = {{769, 37, 21}, {1543, 19, 23}};
    check_shapes(NULL, true, SHEAF_FLOAT64, sizes, SHEAF_COUNT(sizes));
}

/* Seven images of 13 by 11 pixels and 64 channels, under windows of 3 by 2. */
static sheaf_windows windows_of(sheaf_dtype dtype, size_t filters) {
    return (sheaf_windows){dtype, 7, {13, 7, 3, 2, 1, 1}, {11, 10, 2, 1, 1, 0}, 64, filters, 1};
}

enum {
    IMAGES_COUNT = 7 * 13 * 11 * 64,
    WINDOW_COUNT = 7 * 7 * 10
};

static void check_convolution(const sheaf_kernels *kernels, sheaf_dtype dtype,
                              sheaf_convolution_tensor result) {
    sheaf_windows shape = windows_of(dtype, 9);
    const size_t counts[] = {IMAGES_COUNT, shape.filters * 3 * 2 * 64,
                             shape.filters * WINDOW_COUNT};
    sheaf_convolution convolution = sheaf_convolution_choose(kernels, &shape, result);
    sheaf_convolution_operands operands = {0};
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        operands.tensors[i] = filled(i, dtype, counts[i]);
    operands.scratch = fenced(SCRATCH, convolution.scratch_size);
    size_t size = counts[result] * sheaf_dtypes[dtype].size;
    const void *alone = operands.tensors[result];
    sheaf_convolve(NULL, &convolution, &operands);
    reversing_pool contrary = make_reversing_pool();
    operands.tensors[result] = memset(fenced(SHARED, size), 0xff, size);
    sheaf_convolve(&contrary.pool, &convolution, &operands);
    assert_int_equal(contrary.parallels, convolution.parts > 1);
    assert_memory_equal(operands.tensors[result], alone, size);
}

/* Whole numbers add up exactly, so both of a gradient's kernels give what the scalar one does. */
static void check_sparse_gradient(const sheaf_kernels *kernels, sheaf_convolution_tensor result) {
    sheaf_windows shape = windows_of(SHEAF_FLOAT32, 40);
    const size_t counts[] = {IMAGES_COUNT, shape.filters * 3 * 2 * 64,
                             shape.filters * WINDOW_COUNT};
    sheaf_convolution convolution = sheaf_convolution_choose(kernels, &shape, result);
    sheaf_convolution plain = sheaf_convolution_choose(&scalar_kernels, &shape, result);
    assert_that(convolution.sparse.run && convolution.sparse.density > 0.05);
    convolution.run = NULL; /* the dense kernel must not be taken */
    sheaf_convolution_operands operands = {.scratch = fenced(SCRATCH, convolution.scratch_size)};
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        operands.tensors[i] = fenced_floats(i, counts[i], WHOLE);
    for (size_t i = 0; i < counts[SHEAF_CONVOLUTION_OUTPUT]; i++)
        ((float *)operands.tensors[SHEAF_CONVOLUTION_OUTPUT])[i] *= (float)(i % 47 == 0);
    const void *expected = operands.tensors[result];
    sheaf_convolve(NULL, &plain, &operands);
    reversing_pool contrary = make_reversing_pool();
    operands.tensors[result] = fenced_floats(SHARED, counts[result], WHOLE);
    sheaf_convolve(&contrary.pool, &convolution, &operands);
    assert_int_equal(contrary.parallels, 1);
    assert_memory_equal(operands.tensors[result], expected, counts[result] * sizeof(float));
}

static void gradients_skip_zeros(void **state) {
    (void)state;
    for (size_t i = 0; sheaf_runnable_isa(i); i++) {
        SHEAF_SCOPED sheaf_kernels *kernels = NULL;
        assert_ok(sheaf_kernels_create(sheaf_runnable_isa(i), false, &kernels));
        check_sparse_gradient(kernels, SHEAF_CONVOLUTION_INPUT);
        check_sparse_gradient(kernels, SHEAF_CONVOLUTION_KERNEL);
    }
}

static void check_pooling(const sheaf_kernels *kernels, sheaf_dtype dtype, sheaf_pooling pooling) {
    bool unpools = sheaf_unpools(pooling);
    size_t size = (unpools ? IMAGES_COUNT : WINDOW_COUNT * 64) * sheaf_dtypes[dtype].size;
    sheaf_pooling_call call = {kernels,
                               pooling,
                               windows_of(dtype, 64),
                               .out = memset(fenced(SHARED, size), 0xff, size),
                               .in = filled(A, dtype, unpools ? WINDOW_COUNT * 64 : IMAGES_COUNT),
                               .x = filled(B, dtype, IMAGES_COUNT)};
    void *alone = fenced(ALONE, size);
    sheaf_pooling_find(kernels, &call.shape, pooling)(&call.shape, alone, call.in, call.x);
    reversing_pool contrary = make_reversing_pool();
    sheaf_pool(&contrary.pool, &call);
    assert_int_equal(contrary.parallels, 1);
    assert_memory_equal(call.out, alone, size);
}

static void images_keep_their_bits(void **state) {
    (void)state;
    sheaf_kernels *kernels;
    assert_ok(sheaf_kernels_create(NULL, false, &kernels));
    const sheaf_dtype dtypes[] = {SHEAF_FLOAT32, SHEAF_FLOAT64};
    for (size_t i = 0; i < SHEAF_COUNT(dtypes); i++) {
        for (sheaf_convolution_tensor result = 0; result < SHEAF_CONVOLUTION_TENSORS; result++)
            check_convolution(kernels, dtypes[i], result);
        for (sheaf_pooling pooling = 0; pooling < SHEAF_POOLING_COUNT; pooling++)
            check_pooling(kernels, dtypes[i], pooling);
    }
    sheaf_release(kernels);
}

static void small_products_are_not_shared(void **state) {
    (void)state;
    sheaf_kernels *kernels;
    assert_ok(sheaf_kernels_create(NULL, false, &kernels));
    sheaf_product product = sheaf_product_choose(
        kernels, (sheaf_product_shape){SHEAF_FLOAT32, 4, 128, 4, false, false});
    reversing_pool contrary = make_reversing_pool();
    sheaf_product_operands operands = {
        .out = fenced_floats(SHARED, 512, WHOLE),
        .a = fenced_floats(A, 16, WHOLE),
        .b = fenced_floats(B, 512, WHOLE),
        .scratch = fenced(SCRATCH, product.scratch_size),
        .pool = &contrary.pool,
    };
    product.run(&product, &operands);
    assert_that(contrary.parallels == 0);
    sheaf_release(kernels);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_products_keep_their_bits),
        cmocka_unit_test(scalar_products_keep_their_bits),
        cmocka_unit_test(blas_products_keep_their_bits),
        cmocka_unit_test(images_keep_their_bits),
        cmocka_unit_test(gradients_skip_zeros),
        cmocka_unit_test(small_products_are_not_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
