/* A cell is two by two windows: what a max pooling joins, and what Winograd's method computes at
 * once. Its winner is stored as a number from 0 to 3, counted row by row. */
#ifndef SHEAF_KERNELS_SIMD_CELLS_H
#define SHEAF_KERNELS_SIMD_CELLS_H

#include "kernels/simd/pooling.h"

#define CELL_WINDOWS 4

INLINE size_t cell_count(const sheaf_windows *shape) {
    return shape->down.windows / 2 * (shape->across.windows / 2);
}

typedef struct pooled_cell {
    floats best;
    floats winner; /* the bits of ints */
} pooled_cell;

/* The two rows are compared independently, which shortens the dependency chain. */
INLINE pooled_cell pool_cell(const floats sums[CELL_WINDOWS], bool rectifies) {
    ints upper_right = beats(sums[1], sums[0]), lower_right = beats(sums[3], sums[2]);
    floats upper = choose(upper_right, sums[1], sums[0]);
    floats lower = choose(lower_right, sums[3], sums[2]);
    ints below = beats(lower, upper);
    floats best = choose(below, lower, upper);
    return (pooled_cell){rectifies ? relu(best) : best,
                         choose(below, (floats)(2 - lower_right), (floats)-upper_right)};
}

INLINE uint32_t winner_at(const void *winners, size_t index) {
    uint32_t winner;
    memcpy(&winner, (const char *)winners + index * sizeof winner, sizeof winner);
    return winner;
}

#endif
