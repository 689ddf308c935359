/* Products whose columns fill three quarters of sixteen lanes at most. As in narrow.h, each column
 * has a quad, so a vector takes four columns and four consecutive elements of `a`. Ten columns then
 * need three vectors in place of four, and a quarter of the loads. */
#ifndef SHEAF_KERNELS_SIMD_THIN_H
#define SHEAF_KERNELS_SIMD_THIN_H

#include "kernels/simd/finish.h"
#include "kernels/simd/quads.h"

#if LANES == 16

#define THIN_VECTORS 3
#define THIN_ROWS 8   /* the most in a tile of a plain product */
#define THIN_QUADS 4  /* of rows, in a tile of a gradient */
#define THIN_STRIP 32 /* rows */

typedef floats thin_row[THIN_VECTORS];

INLINE ints quad_numbers(void) {
    return lane_numbers() >> 2;
}

/* A plain product: a quad holds four steps of a sum, which are joined at the end. */

/* The last vector steps back to overlap the one before. */
INLINE size_t first_column(size_t vectors, size_t vector, size_t columns) {
    return vector + 1 == vectors ? columns - QUADS : vector * QUADS;
}

/* Four rows of four columns lie within two vectors: one from the first element on, and one that
 * ends with the last. These are their lanes, a column to a quad. */
INLINE ints block_lanes(int32_t columns) {
    ints row = lane_numbers() & 3;
    return quad_numbers() + row * columns + ((row >= 2) & (2 * LANES - QUADS - 3 * columns));
}

/* Takes in four steps, or only those whose lanes are set in `fresh`. */
INLINE void thin_steps(size_t rows, size_t vectors, thin_row sums[], sheaf_product_shape shape,
                       const float *a, const float *b, ints fresh) {
    thin_row blocks;
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        const float *first = b + first_column(vectors, v, shape.columns);
        const float *end = first + 3 * shape.columns + QUADS;
        blocks[v] = zero_unless(
            fresh, pick(load(first), load(end - LANES), block_lanes((int32_t)shape.columns)));
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        floats factors = zero_unless(fresh, repeat_quad(a + i * shape.depth));
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[i][v] = multiply_add(factors, blocks[v], sums[i][v]);
    }
}

/* Each quad's sum, in the lane of its column. */
INLINE floats join_steps(size_t vectors, const thin_row sums, size_t columns) {
    floats x[4] = {sums[0], sums[1], sums[2]};
    transpose_in_quads(x);
    floats joined = (x[0] + x[1]) + (x[2] + x[3]);
    ints in_last = lane_numbers() >= (int32_t)((vectors - 1) * QUADS);
    ints column = lane_numbers() + (in_last & (int32_t)(vectors * QUADS - columns));
    return pick(joined, joined, 4 * (column & 3) + (column >> 2));
}

INLINE void thin_tile(size_t rows, size_t vectors, sheaf_product_shape shape, const float *a,
                      const float *b, floats *out) {
    thin_row sums[THIN_ROWS] = {0};
    size_t k = 0;
    for (; k + 4 <= shape.depth; k += 4)
        thin_steps(rows, vectors, sums, shape, a + k, b + k * shape.columns, ~(ints){0});
    if (k < shape.depth) {
        size_t back = shape.depth - 4;
        thin_steps(rows, vectors, sums, shape, a + back, b + back * shape.columns,
                   (lane_numbers() & 3) >= (int32_t)(k - back));
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        out[i] = join_steps(vectors, sums[i], shape.columns);
    }
}

static void multiply_thin(const sheaf_parallel_product *parallel, sheaf_window window,
                          void *scratch) {
    (void)scratch;
    sheaf_product_shape shape = *parallel->shape;
    const float *a = parallel->operands->a, *b = parallel->operands->b;
    for (size_t top = window.top, height; top < window.bottom; top += height) {
        floats sums[THIN_ROWS];
        height = even_part(window.bottom - top, THIN_ROWS);
        UNROLLED
        for (size_t rows = 1; rows <= THIN_ROWS; rows++) {
            if (rows == height && shape.columns > LANES / 2)
                thin_tile(rows, 3, shape, a + top * shape.depth, b, sums);
            else if (rows == height)
                thin_tile(rows, 2, shape, a + top * shape.depth, b, sums);
        }
        finish_sums((sheaf_window){top, top + height, 0, shape.columns}, shape.columns,
                    parallel->operands, (const float *)sums, LANES);
        sheaf_pace(top / THIN_ROWS, shape.depth);
    }
}

/* A gradient of weights: a quad holds four rows of the result, which lie end to end in as many
 * vectors as their sums take. */

/* Where a vector of four rows starts, and which lanes it takes from the first two vectors of sums
 * and then from the third. The last steps back to overlap the one before. */
typedef struct thin_piece {
    size_t start;
    ints from_two, from_third;
} thin_piece;

INLINE thin_piece piece_of(size_t vectors, size_t vector, size_t columns) {
    size_t start = 4 * first_column(vectors, vector, columns);
    int32_t width = (int32_t)columns;
    ints at = lane_numbers() + (int32_t)start;
    ints row = -((at >= width) + (at >= 2 * width) + (at >= 3 * width));
    ints from = 4 * (at - row * width) + row, is_third = from >= 2 * LANES;
    return (thin_piece){start, from, (is_third & (from - LANES)) | (~is_third & lane_numbers())};
}

/* All of the addend is read before any result is written, since the two may be one. */
INLINE void store_thin_rows(size_t vectors, const thin_row sums, const thin_piece pieces[],
                            float *out, const float *addend) {
    thin_row flat;
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        flat[v] = pick(sums[0], sums[1], pieces[v].from_two);
        if (vectors > 2)
            flat[v] = pick(flat[v], sums[2], pieces[v].from_third);
        if (addend)
            flat[v] += load(addend + pieces[v].start);
    }
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        store(out + pieces[v].start, flat[v]);
    }
}

typedef struct thin_gradient {
    sheaf_product_shape shape;
    const float *a;
    const floats *b; /* for each step, its columns in quads */
    thin_piece pieces[THIN_VECTORS];
} thin_gradient;

/* Only a tile of one quad may have fewer `rows` than fill it. It still writes four. */
INLINE void thin_gradient_tile(size_t rows, size_t quads, size_t vectors, const thin_gradient *job,
                               size_t top, float *out, const float *addend) {
    thin_row sums[THIN_QUADS] = {0};
    const float *a = job->a + top;
    const floats *b = job->b;
    for (size_t k = 0; k < job->shape.depth; k++, a += job->shape.rows, b += vectors) {
        fetch((uintptr_t)a - 4 * quads * sizeof *a); /* the tile above, which comes next */
        UNROLLED
        for (size_t q = 0; q < quads; q++) {
            floats factors = repeat_part(a + 4 * q, rows);
            UNROLLED
            for (size_t v = 0; v < vectors; v++)
                sums[q][v] = multiply_add(factors, b[v], sums[q][v]);
        }
    }
    UNROLLED
    for (size_t q = 0; q < quads; q++) {
        size_t at = 4 * q * job->shape.columns;
        store_thin_rows(vectors, sums[q], job->pieces, out + at, addend ? addend + at : NULL);
    }
}

/* The rows that fill no whole tile go by way of a buffer. */
INLINE void thin_gradient_rest(size_t vectors, const thin_gradient *job, size_t top, size_t bottom,
                               const sheaf_product_operands *operands) {
    size_t columns = job->shape.columns;
    for (; top < bottom; top += 4) {
        size_t rows = least(4, bottom - top);
        float sums[THIN_VECTORS * LANES];
        thin_gradient_tile(rows, 1, vectors, job, top, sums, NULL);
        finish_sums(
            (sheaf_window){0, 1, top * columns, (top + rows) * columns}, 0,
            &(sheaf_product_operands){operands->out, .addend = operands->addend, .alpha = 1}, sums,
            0);
    }
}

/* Goes from the last rows to the first, for the reason in update.h. */
INLINE void thin_gradient_window(size_t vectors, const sheaf_parallel_product *parallel,
                                 sheaf_window window, floats *packed) {
    const sheaf_product_operands *operands = parallel->operands;
    thin_gradient job = {*parallel->shape, operands->a, .b = packed};
    size_t columns = job.shape.columns, height = (size_t)4 * THIN_QUADS;
    const float *b = operands->b, *addend = operands->addend;
    float *out = operands->out;
    for (size_t k = 0; k < job.shape.depth; k++) {
        floats row = load_part(b + k * columns, columns) * (float)operands->alpha;
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            *packed++ = pick(row, row, quad_numbers() + (int32_t)(v * QUADS));
    }
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        job.pieces[v] = piece_of(vectors, v, columns);
    }
    size_t top = window.bottom - (window.bottom - window.top) % height;
    thin_gradient_rest(vectors, &job, top, window.bottom, operands);
    while (top > window.top) {
        top -= height;
        thin_gradient_tile(height, THIN_QUADS, vectors, &job, top, out + top * columns,
                           addend ? addend + top * columns : NULL);
    }
}

static void multiply_thin_gradient(const sheaf_parallel_product *parallel, sheaf_window window,
                                   void *scratch) {
    if (parallel->shape->columns > LANES / 2)
        thin_gradient_window(3, parallel, window, scratch);
    else
        thin_gradient_window(2, parallel, window, scratch);
    if (parallel->operands->bias || parallel->operands->relu)
        finish_in_place(window, parallel->shape->columns, parallel->operands);
}

static void run_thin(const sheaf_product *product, const sheaf_product_operands *operands) {
    sheaf_parallel_product_run(&(sheaf_parallel_product){
        .shape = &product->shape,
        .operands = operands,
        .height = THIN_STRIP,
        .multiply = product->shape.transpose_a ? multiply_thin_gradient : multiply_thin,
        .scratch_size = product->scratch_size,
        .multiply_adds_per_cost = SHEAF_MULTIPLY_ADDS_PER_COST,
    });
}

/* Only a long sum repays joining its steps, and a gradient's `b` must fit the first cache. With a
 * second vector that is half empty, a large product is better swapped. */
INLINE bool suits_thin(const sheaf_product_shape *shape) {
    size_t fewest = least(shape->rows, shape->depth) < 48 ? QUADS + 1 : QUADS + 3;
    if (shape->columns < fewest || shape->columns > (size_t)THIN_VECTORS * QUADS ||
        shape->transpose_b)
        return false;
    return shape->transpose_a ? shape->rows >= 32 && shape->depth <= 128 : shape->depth >= 64;
}

static bool choose_thin(sheaf_product *product) {
    const sheaf_product_shape *shape = &product->shape;
    if (!suits_thin(shape))
        return false;
    product->run = run_thin;
    product->scratch_size = shape->transpose_a ? shape->depth * sizeof(thin_row) : 0;
    return true;
}

#else

INLINE bool choose_thin(sheaf_product *product) {
    (void)product;
    return false;
}

#endif
#endif
