/* Reductions, and functions of a matrix. */
#include <math.h>
#include <string.h>

#include "tests/kernels/compare/compare.h"

enum {
    IN,
    EXPECTED,
    FOUND
};

static const size_t sizes[] = {0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 33, 64, 65, 130, 259};

static bool is_near(float found, float expected, float tolerance) {
    return found == expected || (isnan(found) && isnan(expected)) ||
           (isfinite(expected) && fabsf(found - expected) <= tolerance * (1 + fabsf(expected)));
}

static float *draw_input(size_t count, filling kind) {
    static const float intruders[] = {NAN, INFINITY, -INFINITY, 100, -100};
    float *in = fenced_floats(IN, count, kind);
    for (size_t i = count ? draw(3) : 0; i > 0; i--)
        in[draw(count)] = intruders[draw(SHEAF_COUNT(intruders))];
    return in;
}

static bool reduction_agrees(const sheaf_kernels *kernels, sheaf_reduction reduction, size_t outer,
                             size_t reduced, size_t inner) {
    const float *in = draw_input(outer * reduced * inner, WHOLE);
    size_t count = outer * inner;
    void *expected = fenced(EXPECTED, 4 * count), *found = fenced(FOUND, 4 * count);
    sheaf_reduction_find(&scalar_kernels, reduction, SHEAF_FLOAT32)(outer, reduced, inner, expected,
                                                                    in);
    sheaf_reduction_find(kernels, reduction, SHEAF_FLOAT32)(outer, reduced, inner, found, in);
    for (size_t i = 0; i < count; i++)
        if (reduction >= SHEAF_REDUCE_ARGMAX
                ? ((int32_t *)found)[i] != ((int32_t *)expected)[i]
                : !is_near(((float *)found)[i], ((float *)expected)[i], 0))
            return differs(kernels, "reduction %d of [%zu,%zu,%zu]: element %zu", reduction, outer,
                           reduced, inner, i);
    return true;
}

bool reductions_agree(const sheaf_kernels *kernels) {
    for (sheaf_reduction reduction = 0; reduction < SHEAF_REDUCTION_COUNT; reduction++) {
        if (!kernels->isa->reductions[reduction])
            continue;
        for (size_t i = 0; i < SHEAF_COUNT(sizes); i++) {
            for (size_t j = 0; j < SHEAF_COUNT(sizes); j++)
                if (!reduction_agrees(kernels, reduction, 1 + draw(2), sizes[i], sizes[j]))
                    return false;
            if (!reduction_agrees(kernels, reduction, sizes[i], 1 + draw(40), 1) ||
                !reduction_agrees(kernels, reduction, 2, 61 * sizes[i], 1))
                return false;
        }
    }
    return true;
}

static bool matrix_agrees(const sheaf_kernels *kernels, sheaf_matrix_function function, size_t rows,
                          size_t columns) {
    bool is_transpose = function == SHEAF_TRANSPOSE;
    size_t count = rows * columns;
    float *in = draw_input(count, FRACTIONS), *expected = fenced(EXPECTED, 4 * count);
    float *found = !is_transpose && draw(2) ? in : fenced(FOUND, 4 * count);
    sheaf_matrix_find(&scalar_kernels, function, SHEAF_FLOAT32)(rows, columns, expected, in);
    sheaf_matrix_find(kernels, function, SHEAF_FLOAT32)(rows, columns, found, in);
    for (size_t i = 0; i < count; i++)
        if (!is_near(found[i], expected[i], is_transpose ? 0 : 5e-7F))
            return differs(kernels, "matrix function %d of [%zu,%zu]: [%zu] is %a, not %a",
                           function, rows, columns, i, found[i], expected[i]);
    return true;
}

static bool shares_agree(const sheaf_kernels *kernels, size_t rows, size_t columns) {
    const float *gradient = fenced_floats(IN, rows * columns, WHOLE);
    const float *shares = fenced_floats(EXPECTED, rows * columns, WHOLE);
    float *found = memcpy(fenced(FOUND, 4 * rows * columns), shares, 4 * rows * columns);
    kernels->isa->subtract_shares(rows, columns, found, gradient);
    for (size_t i = 0; i < rows * columns; i++) {
        float total = 0;
        for (size_t j = 0; j < columns; j++)
            total += gradient[i - i % columns + j];
        if (found[i] != gradient[i] - shares[i] * total)
            return differs(kernels, "shares of [%zu,%zu]: [%zu] is %g", rows, columns, i, found[i]);
    }
    return true;
}

bool matrix_functions_agree(const sheaf_kernels *kernels) {
    static const size_t long_rows[] = {1023, 1024, 1025, 3001};
    for (size_t columns = 1; columns <= 40; columns++)
        if (!shares_agree(kernels, 1 + draw(9), columns))
            return false;
    for (sheaf_matrix_function function = 0; function < SHEAF_MATRIX_FUNCTION_COUNT; function++) {
        for (size_t i = 0; i < SHEAF_COUNT(sizes); i++)
            for (size_t j = 0; j < SHEAF_COUNT(sizes); j++)
                if (sizes[i] * sizes[j] < 5000 &&
                    !matrix_agrees(kernels, function, sizes[i], sizes[j]))
                    return false;
        for (size_t i = 0; i < SHEAF_COUNT(long_rows); i++)
            if (!matrix_agrees(kernels, function, 5, long_rows[i]) ||
                !matrix_agrees(kernels, function, long_rows[i], 1))
                return false;
    }
    return true;
}
