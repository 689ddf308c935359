/* A deep product of few rows, as a sum of products over slabs: ranges of the rows of `b`.
 *
 * The shape fixes the slabs, and they are summed apart whether or not a crew shares them. A thread
 * then reads the same rows of a layer's weights that it updates, so they stay in its cache. Strips
 * of columns would not: each core's prefetcher keeps taking the lines of the other. */
#ifndef SHEAF_KERNELS_SIMD_SLABS_H
#define SHEAF_KERNELS_SIMD_SLABS_H

#include "kernels/simd/panel.h"

#define MOST_SLABS 8
#define LEAST_SLAB_DEPTH 128 /* repays adding its sums to the others */

INLINE size_t panel_count(const sheaf_product_shape *shape) {
    return divide_up(shape->depth, panel_depth(shape));
}

/* A power of two, which is 1 if the product does not suit slabs. */
static size_t slab_count(const sheaf_product_shape *shape) {
    if (packs_b(shape) || shape->transpose_a)
        return 1;
    size_t cost = sheaf_product_work(shape) / SHEAF_MULTIPLY_ADDS_PER_COST;
    size_t most = least(least(MOST_SLABS, cost / SHEAF_LEAST_SHARED_COST),
                        least(panel_count(shape), shape->depth / LEAST_SLAB_DEPTH));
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
    (void)scratch;
    const slabs *all = state;
    const sheaf_product_shape *shape = all->shape;
    sheaf_window whole = {0, shape->rows, 0, shape->columns};
    sheaf_product_operands operands = *all->operands;
    operands.bias = NULL;
    operands.relu = false;
    size_t depth = panel_depth(shape), panels = divide_up(shape->depth, depth);
    for (size_t slab = first; slab < end; slab++) {
        if (slab)
            operands.out = all->sums + (slab - 1) * all->stride;
        size_t front = slab * panels / all->count * depth;
        size_t back = least((slab + 1) * panels / all->count * depth, shape->depth);
        for (size_t k = front; k < back; k += depth) {
            panel job = panel_at(shape, &operands, 0, shape->columns, k, least(depth, back - k));
            if (slab && k == front)
                job.addend = NULL;
            multiply_panel(whole, &job, slab + 1 == end && k + depth >= back, NULL);
        }
    }
}

#endif
