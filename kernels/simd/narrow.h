/* A gradient of weights whose columns fill a vector and at most a quarter of another, as ten do on
 * AVX2. Two vectors to a row would waste three lanes in eight. Here each column has a quad, which
 * holds four rows, so five vectors do the work of eight.
 *
 * Quad q of vector v has column 4q + v, and the fifth vector has the last QUADS columns. */
#ifndef SHEAF_KERNELS_SIMD_NARROW_H
#define SHEAF_KERNELS_SIMD_NARROW_H

#include "kernels/simd/finish.h"
#include "kernels/simd/quads.h"
#include "kernels/simd/transpose.h"

#define NARROW_VECTORS 5
#define NARROW_STRIP 40 /* rows */
#define MOST_NARROW_DEPTH 64

typedef floats narrow_row[NARROW_VECTORS];

INLINE bool suits_narrow(const sheaf_product_shape *shape) {
    return shape->columns > LANES && shape->columns <= LANES + QUADS && shape->transpose_a &&
           !shape->transpose_b && shape->rows >= 32 && shape->depth <= MOST_NARROW_DEPTH;
}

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

static void multiply_narrow(const sheaf_parallel_product *parallel, sheaf_window window,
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
        .multiply = multiply_narrow,
        .scratch_size = product->scratch_size,
        .multiply_adds_per_cost = SHEAF_MULTIPLY_ADDS_PER_COST,
    });
}

#endif
