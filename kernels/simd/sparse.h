/* A sparse matrix times a dense one: each row of the result stays in registers while it gathers a
 * multiple of a dense row for each term. */
#ifndef SHEAF_KERNELS_SIMD_SPARSE_H
#define SHEAF_KERNELS_SIMD_SPARSE_H

#include "kernels/simd/carve.h"

#define SPARSE_VECTORS 12
#define ROWS_LISTED_TOGETHER 4

typedef struct term {
    float factor;
    uint32_t offset; /* of the dense row */
} term;

/* Room for `count` terms, and so much more that lists fall in different sets of the cache. */
INLINE size_t list_capacity(size_t count) {
    return count | 8;
}

typedef struct sparse_matrix {
    term *terms;       /* `capacity` for each row */
    uint32_t *lengths; /* of each row */
    uint32_t *offsets; /* of the dense row that each column multiplies */
    size_t capacity;
} sparse_matrix;

static sparse_matrix carve_sparse(carver *from, size_t rows, size_t columns) {
    sparse_matrix matrix = {.capacity = list_capacity(columns)};
    matrix.terms = carve(from, rows * matrix.capacity, sizeof(term));
    matrix.lengths = carve(from, rows, sizeof(uint32_t));
    matrix.offsets = carve(from, columns, sizeof(uint32_t));
    return matrix;
}

typedef struct dense_matrix {
    const float *elements;
    size_t rows, columns, row_stride, column_stride;
} dense_matrix;

/* Writes every element, and moves on only past those that are not zero: there is no branch. */
INLINE void list_rows(size_t count, const sparse_matrix *to, dense_matrix from, size_t top) {
    term *next[ROWS_LISTED_TOGETHER];
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        next[i] = to->terms + (top + i) * to->capacity;
    }
    const float *column = from.elements + top * from.row_stride;
    const uint32_t *offsets = to->offsets;
    for (size_t j = 0; j < from.columns; j++) {
        uint32_t offset = offsets[j];
        UNROLLED
        for (size_t i = 0; i < count; i++) {
            uint32_t bits;
            memcpy(&bits, column + j * from.column_stride + i * from.row_stride, sizeof bits);
            uint64_t both = (uint64_t)offset << 32 | bits;
            memcpy(next[i], &both, sizeof both);
            next[i] += bits << 1 != 0;
        }
    }
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        to->lengths[top + i] = (uint32_t)(next[i] - (to->terms + (top + i) * to->capacity));
    }
}

static void list_terms(const sparse_matrix *to, dense_matrix from) {
    size_t top = 0;
    for (; top + ROWS_LISTED_TOGETHER <= from.rows; top += ROWS_LISTED_TOGETHER)
        list_rows(ROWS_LISTED_TOGETHER, to, from, top);
    for (; top < from.rows; top++)
        list_rows(1, to, from, top);
}

/* Adds the product of rows [top, bottom) to rows of `out`, which may overlap one another. */
typedef struct sparse_product {
    const sparse_matrix *sparse;
    size_t top, bottom;
    const float *dense;
    float *out;
    size_t out_stride;
} sparse_product;

INLINE void add_sparse_rows(size_t vectors, sparse_product job) {
    sparse_matrix sparse = *job.sparse;
    for (size_t row = job.top; row < job.bottom; row++) {
        const term *at = sparse.terms + row * sparse.capacity, *end = at + sparse.lengths[row];
        if (at == end)
            continue;
        floats sums[SPARSE_VECTORS] = {0};
        for (; at < end; at++) {
            const float *dense = job.dense + at->offset;
            UNROLLED
            for (size_t v = 0; v < vectors; v++) {
                sums[v] = multiply_add(splat(at->factor), load(dense + v * LANES), sums[v]);
            }
        }
        float *out = job.out + (row - job.top) * job.out_stride;
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            store(out + v * LANES, load(out + v * LANES) + sums[v]);
        }
    }
}

#define EACH_SPARSE_WIDTH(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define DEFINE_SPARSE(vectors)                                                                     \
    static void add_sparse_##vectors(const sparse_product *job) {                                  \
        add_sparse_rows(vectors, *job);                                                            \
    }
#define SPARSE_ENTRY(vectors) [vectors] = add_sparse_##vectors,

EACH_SPARSE_WIDTH(DEFINE_SPARSE)

/* `width` is a whole number of vectors. */
static void add_sparse_product(sparse_product job, size_t width) {
    static void (*const kernels[])(const sparse_product *) = {EACH_SPARSE_WIDTH(SPARSE_ENTRY)};
    for (size_t left = width / LANES, vectors; left; left -= vectors) {
        vectors = least(left, SPARSE_VECTORS);
        kernels[vectors](&job);
        job.dense += vectors * LANES;
        job.out += vectors * LANES;
    }
}

#endif
