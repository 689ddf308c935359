/* A deep product of few rows, as a sum of products over slabs: ranges of the rows of `b`.
 *
 * The shape fixes the slabs, and they are summed apart whether or not a parallel pool shares them.
 * A thread then reads the same rows of a layer's weights that it updates, so they stay in its
 * cache. Strips of columns would not: each core's prefetcher keeps taking the lines of the other.
 */
#ifndef SHEAF_KERNELS_SIMD_SLABS_H
#define SHEAF_KERNELS_SIMD_SLABS_H

#include "kernels/simd/panel.h"

#define MOST_SLABS 8
#define MOST_SLAB_ROWS 64

/* Each slab costs a pass over the result. But weights whose update is cut into strips of rows must
 * be read by rows too, for it is slow to write what another core has read. */
#define DEPTH_FOR_TWO_SLABS ((size_t)2 * GROUP_UNIT)
#define DEPTH_FOR_ANOTHER 512

INLINE size_t panel_count(const sheaf_product_shape *shape) {
    return divide_up(shape->depth, panel_depth(shape));
}

/* A power of two, which is 1 if the product does not suit slabs. */
static size_t slab_count(const sheaf_product_shape *shape) {
    size_t cost = sheaf_product_work(shape) / SHEAF_MULTIPLY_ADDS_PER_COST;
    if (shape->rows > MOST_SLAB_ROWS || shape->depth < DEPTH_FOR_TWO_SLABS || shape->transpose_a ||
        shape->transpose_b || cost < SHEAF_LEAST_SHARED_COST)
        return 1;
    size_t most =
        least(least(MOST_SLABS, panel_count(shape)), 2 + shape->depth / DEPTH_FOR_ANOTHER);
    size_t count = 1;
    while (2 * count <= most)
        count *= 2;
    return count;
}

/* The first slab goes to the result, with the addend. The others' sums lie `stride` apart. */
typedef struct slabs {
    const sheaf_product_shape *shape;
    const sheaf_product_operands *operands;
    size_t count, stride;
    float *sums;
} slabs;

static void multiply_slabs(const void *state, size_t first, size_t end, void *scratch) {
    const slabs *all = state;
    const sheaf_product_shape *shape = all->shape;
    sheaf_window whole = {0, shape->rows, 0, shape->columns};
    sheaf_product_operands operands = *all->operands;
    operands.bias = NULL;
    operands.relu = false;
    size_t depth = panel_depth(shape), panels = panel_count(shape);
    for (size_t slab = first; slab < end; slab++) {
        if (slab)
            operands.out = all->sums + (slab - 1) * all->stride;
        span steps = {slab * panels / all->count * depth,
                      least((slab + 1) * panels / all->count * depth, shape->depth),
                      slab + 1 < end};
        multiply_panels(shape, &operands, whole, steps, scratch);
    }
}

#endif
