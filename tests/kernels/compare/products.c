#include <math.h>
#include <string.h>

#include "tests/kernels/compare/compare.h"

enum {
    A,
    B,
    ADDEND,
    BIAS,
    EXPECTED,
    FOUND,
    SCRATCH
};

static sheaf_product_operands draw_operands(sheaf_product_shape shape, filling kind) {
    float *a = fenced_floats(A, shape.rows * shape.depth, kind);
    if (shape.rows && shape.depth && !draw(8))
        a[draw(shape.rows * shape.depth)] = NAN;
    return (sheaf_product_operands){
        .a = a,
        .b = fenced_floats(B, shape.depth * shape.columns, kind),
        .addend = draw(2) ? fenced_floats(ADDEND, shape.rows * shape.columns, kind) : NULL,
        .bias = draw(2) ? fenced_floats(BIAS, shape.columns, kind) : NULL,
        .alpha = draw(2) ? 1 : -0.25,
        .relu = draw(2),
    };
}

static const float *multiply(const sheaf_kernels *kernels, sheaf_product_shape shape,
                             sheaf_product_operands operands, size_t slot, bool in_place) {
    sheaf_product product = sheaf_product_choose(kernels, shape);
    size_t size = shape.rows * shape.columns * sizeof(float), unit = SHEAF_SCRATCH_ALIGNMENT;
    operands.out = fenced(slot, size);
    operands.scratch = fenced(SCRATCH, (product.scratch_size + unit - 1) / unit * unit);
    if (in_place && operands.addend)
        operands.addend = memcpy(operands.out, operands.addend, size);
    product.run(&product, &operands);
    return operands.out;
}

/* Gives what `reference` gives out of place. */
static bool matches(const sheaf_kernels *kernels, const sheaf_kernels *reference,
                    sheaf_product_shape shape, filling kind, bool in_place) {
    sheaf_product_operands operands = draw_operands(shape, kind);
    const float *expected = multiply(reference, shape, operands, EXPECTED, false);
    const float *found = multiply(kernels, shape, operands, FOUND, in_place);
    for (size_t i = 0; i < shape.rows * shape.columns; i++)
        if (found[i] != expected[i] && !(isnan(found[i]) && isnan(expected[i])))
            return differs(kernels, "product %zux%zux%zu, transposes %d %d: [%zu] is %g, not %g",
                           shape.rows, shape.depth, shape.columns, shape.transpose_a,
                           shape.transpose_b, i, found[i], expected[i]);
    return true;
}

static bool shape_agrees(const sheaf_kernels *kernels, size_t rows, size_t depth, size_t columns,
                         uint64_t transposes) {
    sheaf_product_shape shape = {SHEAF_FLOAT32, rows,           columns,
                                 depth,         transposes & 1, transposes & 2};
    return matches(kernels, &scalar_kernels, shape, WHOLE, draw(2)) &&
           (draw(4) || matches(kernels, kernels, shape, FRACTIONS, true));
}

bool products_agree(const sheaf_kernels *kernels) {
    static const size_t depths[] = {0, 1, 2, 3, 7, 10, 16, 17, 33, 70};
    /* These pass the limits of a panel, or suit dot products, or swapping. */
    static const size_t shapes[][3] = {
        {10, 784, 40},  {10, 784, 10}, {784, 10, 10}, {10, 200, 200}, {45, 257, 401}, {3, 250, 201},
        {2, 9, 5477},   {1, 600, 333}, {333, 600, 1}, {67, 130, 2},   {41, 300, 7},   {1, 1000, 1},
        {31, 515, 9},   {130, 1, 131}, {50, 70, 3},   {100, 129, 8},  {250, 10, 43},  {130, 20, 70},
        {70, 300, 90},  {9, 100, 700}, {7, 601, 205}, {5, 1100, 301}, {256, 20, 150}, {23, 63, 273},
        {11, 420, 480}, {512, 9, 401}, {131, 40, 33}, {253, 263, 67}, {41, 129, 820},
    };
    for (size_t rows = 0; rows <= 13; rows++)
        for (size_t columns = 0; columns <= 100; columns++)
            if (!shape_agrees(kernels, rows, depths[draw(SHEAF_COUNT(depths))], columns, draw(4)))
                return false;
    for (size_t i = 0; i < 200; i++)
        if (!shape_agrees(kernels, draw(70), draw(70), draw(i % 2 ? 70 : 10), draw(4)))
            return false;
    for (size_t i = 0; i < 60; i++) /* a vector and a little more */
        if (!shape_agrees(kernels, 30 + draw(70), draw(70),
                          kernels->isa->lanes + 1 + draw(kernels->isa->lanes / 4), 1))
            return false;
    for (size_t rows = 1; rows <= 26; rows++) /* likewise, with long sums */
        if (!shape_agrees(kernels, rows, 64 + draw(16),
                          kernels->isa->lanes + 1 + draw(kernels->isa->lanes / 4), 0))
            return false;
    for (size_t i = 0; i < 160; i++) /* up to three quads */
        if (!shape_agrees(kernels, 1 + draw(100), 1 + draw(100), 4 + i / 2 % 10, i % 2))
            return false;
    for (size_t i = 0; i < 4 * SHEAF_COUNT(shapes); i++)
        if (!shape_agrees(kernels, shapes[i / 4][0], shapes[i / 4][1], shapes[i / 4][2], i % 4))
            return false;
    return true;
}
