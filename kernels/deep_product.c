/* Keeps a float32 product with a very long sum accurate. The depth is cut into slices. Each is an
 * ordinary product, and they add up in float64. */
#include "kernels/deep_product.h"

#include <string.h>

#include "kernels/totals.h"

enum {
    DEEPEST_WHOLE = 32768, /* above the widest layers, which keep their single pass */
    SLICE = 1024
};

static sheaf_product slice_product(const sheaf_product *whole, size_t depth) {
    sheaf_product_shape shape = whole->shape;
    shape.depth = depth;
    return sheaf_product_choose(whole->kernels, shape);
}

/* Offsets in the scratch, which starts with the totals. */
typedef struct layout {
    size_t partial, a, b, inner;
} layout;

static size_t aligned(size_t size) {
    return (size + SHEAF_SCRATCH_ALIGNMENT - 1) / SHEAF_SCRATCH_ALIGNMENT * SHEAF_SCRATCH_ALIGNMENT;
}

static layout layout_of(const sheaf_product_shape *shape) {
    size_t count = shape->rows * shape->columns;
    layout at = {.partial = aligned(count * sizeof(sheaf_total))};
    at.a = at.partial + aligned(count * sizeof(float));
    at.b = at.a + (shape->transpose_a ? 0 : shape->rows * SLICE * sizeof(float));
    at.inner = at.b + (shape->transpose_b ? shape->columns * SLICE * sizeof(float) : 0);
    return at;
}

/* The first `width` elements of each of `lines` rows, made dense. */
static const float *packed(void *room, const float *from, size_t lines, size_t stride,
                           size_t width) {
    if (lines == 1)
        return from;
    SHEAF_EACH_PACED (i, lines, width)
        memcpy((float *)room + i * width, from + i * stride, width * sizeof *from);
    return room;
}

static void finish(const sheaf_product_shape *shape, const sheaf_product_operands *operands,
                   const float *sums) {
    const float *addend = operands->addend, *bias = operands->bias;
    SHEAF_EACH_PACED (i, shape->rows * shape->columns, 1) {
        float result = sums[i] * (float)operands->alpha;
        if (addend)
            result += addend[i];
        if (bias)
            result += bias[i % shape->columns];
        ((float *)operands->out)[i] = operands->relu && result <= 0 ? 0 : result;
    }
}

static void multiply(const sheaf_product *product, const sheaf_product_operands *operands) {
    const sheaf_product_shape *shape = &product->shape;
    size_t rows = shape->rows, columns = shape->columns, depth = shape->depth;
    const float *a = operands->a, *b = operands->b;
    layout at = layout_of(shape);
    char *scratch = operands->scratch;
    sheaf_product_operands part = {scratch + at.partial, .alpha = 1, .scratch = scratch + at.inner,
                                   .pool = operands->pool};
    sheaf_product slice = slice_product(product, SLICE);
    for (size_t first = 0; first < depth; first += SLICE) {
        if (depth - first < SLICE)
            slice = slice_product(product, depth - first);
        size_t width = slice.shape.depth;
        part.a = shape->transpose_a ? a + first * rows
                                    : packed(scratch + at.a, a + first, rows, depth, width);
        part.b = shape->transpose_b ? packed(scratch + at.b, b + first, columns, depth, width)
                                    : b + first * columns;
        slice.run(&slice, &part);
        sheaf_spend(width);
        (first ? sheaf_totals_add : sheaf_totals_start)(SHEAF_FLOAT32, rows * columns,
                                                        operands->scratch, part.out);
    }
    sheaf_totals_read(SHEAF_FLOAT32, rows * columns, operands->scratch, part.out);
    finish(shape, operands, part.out);
}

bool sheaf_take_deep_product(sheaf_product *product) {
    if (product->shape.dtype != SHEAF_FLOAT32 || product->shape.depth <= DEEPEST_WHOLE)
        return false;
    size_t full = slice_product(product, SLICE).scratch_size;
    size_t last = slice_product(product, product->shape.depth % SLICE).scratch_size;
    product->run = multiply;
    product->scratch_size = layout_of(&product->shape).inner + (full > last ? full : last);
    return true;
}
