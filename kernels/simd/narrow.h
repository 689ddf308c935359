/* Products whose columns fill a vector and at most a quarter of another, as ten do on AVX2. Two
 * vectors to a row would waste three lanes in eight. Here five vectors do the work of eight. */
#ifndef SHEAF_KERNELS_SIMD_NARROW_H
#define SHEAF_KERNELS_SIMD_NARROW_H

#include "kernels/simd/finish.h"
#include "kernels/simd/pairs.h"
#include "kernels/simd/quads.h"
#include "kernels/simd/transpose.h"

#define NARROW_VECTORS 5
#define NARROW_STRIP 40          /* rows */
#define MOST_NARROW_DEPTH 64     /* of a gradient */
#define NARROW_ROWS ((size_t)12) /* the most in a tile of a plain product */

typedef floats narrow_row[NARROW_VECTORS];

/* Only a long sum repays joining its steps. */
INLINE bool suits_narrow(const sheaf_product_shape *shape) {
    if (shape->columns <= LANES || shape->columns > LANES + QUADS || shape->transpose_b)
        return false;
    return shape->transpose_a ? shape->rows >= 32 && shape->depth <= MOST_NARROW_DEPTH
                              : shape->depth >= 64;
}

/* A plain product, whose sums take in several steps side by side. Each row of `out` has room for
 * two vectors. These two leave out the steps after the last multiple of four. */

/* The first LANES columns. Each has a pair of lanes, so that one load of `a` serves two vectors. */
INLINE void sum_first_columns(size_t rows, sheaf_product_shape shape, const float *a,
                              const float *b, float out[][2 * LANES]) {
    floats sums[NARROW_ROWS / 2][2] = {0};
    for (const float *end = a + shape.depth / 4 * 4; a < end; a += 2, b += 2 * shape.columns) {
        floats first = load(b), second = load(b + shape.columns);
        IN_REGISTER(first);
        IN_REGISTER(second);
        floats low = IN_QUADS(first, second, 0, 4, 1, 5),
               high = IN_QUADS(first, second, 2, 6, 3, 7);
        OPAQUE(a);
        UNROLLED
        for (size_t i = 0; i < rows; i++) {
            floats factors = repeat_pair(a + i * shape.depth);
            sums[i][0] = multiply_add(factors, low, sums[i][0]);
            sums[i][1] = multiply_add(factors, high, sums[i][1]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        store(out[i], IN_QUADS(sums[i][0], sums[i][1], 0, 2, 4, 6) +
                          IN_QUADS(sums[i][0], sums[i][1], 1, 3, 5, 7));
    }
}

/* The last QUADS of four quads, side by side. */
INLINE floats join_last_quads(const quad x[4]) {
#if LANES == 4
    return x[3];
#elif LANES == 8
    return __builtin_shufflevector(x[2], x[3], QUAD_AT(0), QUAD_AT(4));
#else
    return __builtin_shufflevector(__builtin_shufflevector(x[0], x[1], QUAD_AT(0), QUAD_AT(4)),
                                   __builtin_shufflevector(x[2], x[3], QUAD_AT(0), QUAD_AT(4)),
                                   QUAD_AT(0), QUAD_AT(4), QUAD_AT(8), QUAD_AT(12));
#endif
}

/* The last QUADS columns, each of which has a quad. */
INLINE void sum_last_columns(size_t rows, sheaf_product_shape shape, const float *a, const float *b,
                             float out[][2 * LANES]) {
    floats sums[NARROW_ROWS] = {0};
    b += shape.columns - 4;
    for (const float *end = a + shape.depth / 4 * 4; a < end; a += 4) {
        quad steps[4];
        UNROLLED
        for (size_t i = 0; i < 4; i++, b += shape.columns) {
            OPAQUE(b);
            steps[i] = *(const loose_quad *)b;
        }
        transpose_quads(steps);
        floats block = join_last_quads(steps);
        const float *row = a;
        UNROLLED
        for (size_t i = 0; i < rows; i++, row += shape.depth) {
            OPAQUE(row);
            sums[i] = multiply_add(repeat_quad(row), block, sums[i]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        sums[i] += SWAP(sums[i], 1);
        sums[i] += SWAP(sums[i], 2);
        UNROLLED
        for (size_t q = 0; q < QUADS; q++)
            out[i][shape.columns - QUADS + q] = sums[i][4 * q];
    }
}

static void sum_narrow_rows(size_t height, sheaf_product_shape shape, const float *a,
                            const float *b, float out[][2 * LANES]) {
    UNROLLED
    for (size_t rows = 1; rows <= NARROW_ROWS; rows++) {
        if (rows == height)
            sum_last_columns(rows, shape, a, b, out);
    }
    for (size_t top = 0, part; top < height; top += part) {
        part = even_part(height - top, NARROW_ROWS / 2);
        UNROLLED
        for (size_t rows = 1; rows <= NARROW_ROWS / 2; rows++) {
            if (rows == part)
                sum_first_columns(rows, shape, a + top * shape.depth, b, out + top);
        }
    }
    for (size_t k = shape.depth / 4 * 4; k < shape.depth; k++)
        for (size_t i = 0; i < height; i++)
            for (size_t j = 0; j < shape.columns; j++)
                out[i][j] += a[i * shape.depth + k] * b[k * shape.columns + j];
}

static void multiply_narrow(const sheaf_parallel_product *parallel, sheaf_window window,
                            void *scratch) {
    (void)scratch;
    sheaf_product_shape shape = *parallel->shape;
    const float *a = parallel->operands->a;
    for (size_t top = window.top, height; top < window.bottom; top += height) {
        float sums[NARROW_ROWS][2 * LANES];
        height = even_part(window.bottom - top, NARROW_ROWS);
        sum_narrow_rows(height, shape, a + top * shape.depth, parallel->operands->b, sums);
        finish_sums((sheaf_window){top, top + height, 0, shape.columns}, shape.columns,
                    parallel->operands, *sums, (size_t)2 * LANES);
        sheaf_pace(top / NARROW_ROWS, shape.depth);
    }
}

/* A gradient of weights: each column has a quad, which holds four rows. Quad q of vector v has
 * column 4q + v, and the fifth vector has the last QUADS columns. */

/* A tile has two sets of sums, each with its own quad of `a`. */
INLINE void narrow_step(narrow_row sums[2], floats first, floats second, const narrow_row b) {
    UNROLLED
    for (size_t v = 0; v < NARROW_VECTORS; v++) {
        floats weights = b[v];
        IN_REGISTER(weights);
        sums[0][v] = multiply_add(first, weights, sums[0][v]);
        sums[1][v] = multiply_add(second, weights, sums[1][v]);
    }
}

INLINE void spread_columns(narrow_row out, const float *row, size_t columns, float alpha) {
    spread_each(out, load(row) * alpha);
    UNROLLED
    for (size_t q = 0; q < QUADS; q++) {
        ((loose_quad *)&out[4])[q] = row[columns - QUADS + q] * alpha - (quad){0};
    }
}

/* A row's last quad is stored first, since it is right only where the whole vector does not reach.
 */
INLINE void store_narrow_rows(narrow_row sums, size_t count, float *out, const float *addend,
                              size_t columns) {
    quad last[4] = {0};
    UNROLLED
    for (size_t q = 0; q < QUADS; q++) {
        last[4 - QUADS + q] = quad_of(sums[4], q);
    }
    transpose_quads(last);
    transpose_in_quads(sums);
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        if (i >= count)
            break;
        if (addend) {
            sums[i] += load(addend + i * columns);
            last[i] += *(const loose_quad *)(addend + (i + 1) * columns - 4);
        }
        *(loose_quad *)(out + (i + 1) * columns - 4) = last[i];
        store(out + i * columns, sums[i]);
    }
}

INLINE void narrow_tile(sheaf_product_shape shape, const sheaf_product_operands *operands,
                        const floats *b, size_t top, size_t rows) {
    narrow_row sums[2] = {0};
    const float *a = (const float *)operands->a + top, *addend = operands->addend;
    size_t upper = least(rows, 4), lower = rows - upper;
    for (size_t k = 0; k < shape.depth; k++, a += shape.rows, b += NARROW_VECTORS)
        narrow_step(sums, repeat_part(a, upper), repeat_part(a + upper, lower), b);
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        size_t at = (top + half * upper) * shape.columns;
        store_narrow_rows(sums[half], half ? lower : upper, (float *)operands->out + at,
                          addend ? addend + at : NULL, shape.columns);
    }
}

static void multiply_narrow_gradient(const sheaf_parallel_product *parallel, sheaf_window window,
                                     void *scratch) {
    sheaf_product_shape shape = *parallel->shape;
    sheaf_product_operands operands = *parallel->operands;
    narrow_row *packed = scratch;
    for (size_t k = 0; k < shape.depth; k++)
        spread_columns(packed[k], (const float *)operands.b + k * shape.columns, shape.columns,
                       (float)operands.alpha);
    size_t top = window.top;
    for (; top + 8 <= window.bottom; top += 8) {
        narrow_tile(shape, &operands, *packed, top, 8);
        sheaf_pace(top / 8, shape.depth);
    }
    if (top < window.bottom)
        narrow_tile(shape, &operands, *packed, top, window.bottom - top);
    if (operands.bias || operands.relu)
        finish_in_place(window, shape.columns, parallel->operands);
}

static void run_narrow(const sheaf_product *product, const sheaf_product_operands *operands) {
    sheaf_parallel_product_run(&(sheaf_parallel_product){
        .shape = &product->shape,
        .operands = operands,
        .height = NARROW_STRIP,
        .multiply = product->shape.transpose_a ? multiply_narrow_gradient : multiply_narrow,
        .scratch_size = product->scratch_size,
        .multiply_adds_per_cost = SHEAF_MULTIPLY_ADDS_PER_COST,
    });
}

#endif
