/* Lays tiles over a panel. */
#ifndef SHEAF_KERNELS_SIMD_COVER_H
#define SHEAF_KERNELS_SIMD_COVER_H

#include "kernels/simd/grid.h"

#define TILE_COLUMNS ((size_t)2 * LANES)

/* A remainder of more than half a vector is cheapest as part of a tile that overlaps itself. */
INLINE bool joins_last_tile(size_t remainder) {
    return 2 * remainder > LANES && remainder < LANES;
}

/* The width of the tile that starts `remaining` columns from the end. */
INLINE size_t tile_width(size_t remaining) {
    if (remaining <= TILE_COLUMNS)
        return remaining;
    return joins_last_tile(remaining - TILE_COLUMNS) ? LANES : TILE_COLUMNS;
}

/* Covers `rows` with tiles whose heights differ by one at most, so that none is too low to keep the
 * multipliers busy. Gives the column after the last. */
static size_t cover(panel *job, size_t top, uint32_t rows, uint32_t most_rows, size_t left,
                    size_t across, size_t width) {
    if (across == 0)
        return left;
    uint32_t down = (rows + most_rows - 1) / most_rows, low = rows / down, higher = rows % down;
    if (higher)
        multiply_tiles(low + 1, job, (grid){top, left, higher, across, width});
    multiply_tiles(low, job,
                   (grid){top + (size_t)higher * (low + 1), left, down - higher, across, width});
    return left + across * width;
}

/* How many tiles of `width` fit in `columns`. */
INLINE size_t tiles_across(size_t columns, size_t width) {
    return columns / width - (columns > width && joins_last_tile(columns % width));
}

static void cover_panel(panel *job, size_t top, uint32_t rows) {
    size_t left = 0, wide = (size_t)4 * LANES;
    if (rows <= QUADRUPLE_ROWS && !job->packed)
        left = cover(job, top, rows, QUADRUPLE_ROWS, 0, tiles_across(job->columns, wide), wide);
    left = cover(job, top, rows, DOUBLE_ROWS, left, tiles_across(job->columns - left, TILE_COLUMNS),
                 TILE_COLUMNS);
    while (left < job->columns) {
        size_t width = tile_width(job->columns - left);
        left = cover(job, top, rows, width > LANES ? DOUBLE_ROWS : SINGLE_ROWS, left, 1, width);
    }
}

#endif
