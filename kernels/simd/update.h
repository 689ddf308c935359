/* A gradient of weights, or their update: addend + alpha * aᵀ·b, which is as deep as a batch.
 *
 * A tile ends after a few steps, so the work around them counts, and the more so on a core that
 * shares its decoders with another thread. Tiles are therefore low and wide, which takes the fewest
 * instructions for a multiply-add. A band of them covers a few whole rows, in memory's order. */
#ifndef SHEAF_KERNELS_SIMD_UPDATE_H
#define SHEAF_KERNELS_SIMD_UPDATE_H

#include "kernels/simd/finish.h"
#include "kernels/simd/panel.h"

#define UPDATE_DEPTH 64 /* the most steps between stores */
#define UPDATE_ROWS 4
#define UPDATE_VECTORS (REGISTERS == 32 ? 4 : 2) /* the last tile of a band may have one more */
#define UPDATE_COLUMNS ((size_t)UPDATE_VECTORS * LANES)
#define UPDATE_FLOATS 6144 /* of `b` at a time, to stay in the first-level cache */

INLINE bool suits_update(const sheaf_product_shape *shape) {
    return shape->transpose_a && !shape->transpose_b && shape->rows >= GROUP_UNIT &&
           shape->columns > LANES && !packs_a(shape);
}

/* A range of the columns and of the steps. */
typedef struct update {
    size_t depth, columns, edge; /* the last tile starts at `edge` */
    const float *a, *b, *addend;
    float *out;
    size_t a_step, out_stride;
    bool fetches;  /* the result may be outside the second-level cache, or tiles are long enough to
                      hide it */
    bool copies_a; /* its rows lie so far apart that they would crowd a few sets of the first */
} update;

/* Fetches the place of the next band's tile into the second-level cache. */
INLINE void fetch_rows_above(tile size, const float *first_row, size_t stride) {
    uintptr_t row = (uintptr_t)first_row;
    UNROLLED
    for (size_t i = 0; i < size.rows; i++) {
        row -= stride * sizeof(float);
        OPAQUE(row);
        UNROLLED
        for (size_t v = 0; v < size.vectors; v++)
            fetch_far(row + v * sizeof(floats));
    }
}

/* `at` is the tile's place in the result. Gives the next tile's `b`. */
INLINE const float *update_tile(tile size, const update *job, const float *a, size_t a_step,
                                const float *b, size_t at) {
    size_t b_step = size.vectors * LANES;
    const float *end = b + job->depth * b_step;
    tile_sums sums;
    EACH_SUM (size, i, v)
        sums[i][v] = splat(a[i]) * load(b + v * LANES);
    for (a += a_step, b += b_step; b != end; a += a_step, b += b_step)
        EACH_SUM (size, i, v)
            sums[i][v] = multiply_add(splat(a[i]), load(b + v * LANES), sums[i][v]);
    if (__builtin_expect(job->fetches, false))
        fetch_rows_above(size, (job->addend ? job->addend : job->out) + at, job->out_stride);
    if (__builtin_expect(job->addend != NULL, true))
        add_rows(size, sums, job->addend + at, job->out_stride);
    store_rows(size, sums, job->out + at, job->out_stride);
    return end;
}

INLINE void update_band(size_t rows, size_t last_vectors, const update *job, size_t top) {
    const float *a = job->a + top, *b = job->b;
    size_t at = top * job->out_stride, edge = at + job->edge, a_step = job->a_step;
    float near[UPDATE_DEPTH * UPDATE_ROWS];
    if (__builtin_expect(job->copies_a, false)) {
        for (size_t k = 0; k < job->depth; k++)
            memcpy(near + k * rows, a + k * a_step, rows * sizeof *a);
        a = near, a_step = rows;
    }
    for (; at != edge; at += UPDATE_COLUMNS)
        b = update_tile((tile){rows, UPDATE_VECTORS, UPDATE_COLUMNS}, job, a, a_step, b, at);
    update_tile((tile){rows, last_vectors, job->columns - job->edge}, job, a, a_step, b, at);
}

/* Goes from the last rows to the first. A product reads weights from first to last, so an update
 * then starts with those that are still in the cache, and ends with those that are needed next. */
static void update_rows(update job, size_t top, size_t bottom) {
    size_t last_vectors = divide_up(job.columns - job.edge, LANES);
    UNROLLED
    for (size_t constant = 2; constant <= UPDATE_VECTORS + 1; constant++) {
        if (last_vectors != constant)
            continue;
        for (; (bottom - top) % UPDATE_ROWS; bottom--)
            update_band(1, constant, &job, bottom - 1);
        for (; bottom > top; bottom -= UPDATE_ROWS, sheaf_pace(bottom / UPDATE_ROWS, 1))
            update_band(UPDATE_ROWS, constant, &job, bottom - UPDATE_ROWS);
    }
}

/* Copies a tile's columns of `b`, times alpha, as rows of whole vectors. Gives their end. */
INLINE float *pack_tile(const update *job, float *packed, size_t left, size_t width, float alpha) {
    for (size_t k = 0; k < job->depth; k++) {
        const float *row = job->b + k * job->out_stride + left;
        UNROLLED
        for (size_t j = 0; j <= UPDATE_COLUMNS; j += LANES) {
            if (j >= width)
                break;
            store(packed, load(row + least(j, width - LANES)) * alpha);
            packed += LANES;
        }
    }
    return packed;
}

static void pack_update(update job, float *packed, float alpha) {
    for (size_t left = 0; left < job.edge; left += UPDATE_COLUMNS)
        packed = pack_tile(&job, packed, left, UPDATE_COLUMNS, alpha);
    pack_tile(&job, packed, job.edge, job.columns - job.edge, alpha);
}

INLINE size_t update_depth(const sheaf_product_shape *shape) {
    return even_part(shape->depth, UPDATE_DEPTH);
}

/* The columns in a range. The last range takes in a remainder of up to a vector. */
INLINE size_t update_width(const sheaf_product_shape *shape) {
    size_t width = even_part(shape->columns, UPDATE_FLOATS / update_depth(shape));
    return divide_up(width, UPDATE_COLUMNS) * UPDATE_COLUMNS;
}

INLINE size_t update_scratch(const sheaf_product_shape *shape) {
    return (update_width(shape) + LANES) * update_depth(shape);
}

/* The steps from `k` on. Those after the first add to the result. */
static update update_at(const sheaf_product_shape *shape, const sheaf_product_operands *operands,
                        size_t left, size_t columns, size_t k) {
    const float *addend = k ? operands->out : operands->addend;
    size_t depth = least(update_depth(shape), shape->depth - k);
    return (update){
        .depth = depth,
        .columns = columns,
        .edge = (columns - LANES - 1) / UPDATE_COLUMNS * UPDATE_COLUMNS,
        .a = (const float *)operands->a + k * shape->rows,
        .b = (const float *)operands->b + k * shape->columns + left,
        .addend = addend ? addend + left : NULL,
        .out = (float *)operands->out + left,
        .a_step = shape->rows,
        .out_stride = shape->columns,
        .fetches = shape->rows * shape->columns > (depth < 16 ? RESIDENT_FLOATS : UPDATE_FLOATS),
        .copies_a = shape->rows % 256 == 0 && depth > 8 && columns >= 2 * UPDATE_COLUMNS,
    };
}

static void multiply_update(const sheaf_parallel_product *parallel, sheaf_window window,
                            void *scratch) {
    const sheaf_product_shape *shape = parallel->shape;
    const sheaf_product_operands *operands = parallel->operands;
    size_t width = update_width(shape);
    for (size_t left = window.left, columns; left < window.right; left += columns) {
        columns = window.right - left <= width + LANES ? window.right - left : width;
        for (size_t k = 0; k < shape->depth; k += update_depth(shape)) {
            update job = update_at(shape, operands, left, columns, k);
            pack_update(job, scratch, (float)operands->alpha);
            job.b = scratch;
            update_rows(job, window.top, window.bottom);
            sheaf_spend((window.bottom - window.top) * columns);
        }
    }
    if (operands->bias || operands->relu)
        finish_in_place(window, shape->columns, operands);
}

static void run_update(const sheaf_product *product, const sheaf_product_operands *operands) {
    sheaf_parallel_product_run(&(sheaf_parallel_product){
        .shape = &product->shape,
        .operands = operands,
        .height = product->shape.rows >= (size_t)2 * GROUP_UNIT ? GROUP_UNIT : 0,
        .width = TILE_COLUMNS,
        .multiply = multiply_update,
        .scratch_size = product->scratch_size,
        .multiply_adds_per_cost = SHEAF_MULTIPLY_ADDS_PER_COST,
    });
}

#endif
