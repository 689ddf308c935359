/* The middle of Winograd's method: at each point, a block of cells by channels times channels by a
 * panel of filters. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_POINTS_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_POINTS_H

#include "kernels/simd/carve.h"
#include "kernels/simd/lookahead.h"

#define POINT_VECTORS (REGISTERS == 32 ? 4 : 2) /* in a panel */
#define POINT_PANEL ((size_t)POINT_VECTORS * LANES)
#define POINT_ROWS 12 /* in a narrow tile; a wide one has half */

/* The steps are from point to point. Each has a spare vector, so that points fall in different sets
 * of the cache. */
typedef struct point_product {
    size_t points, channels, block;
    float *pixels;  /* [points, vectors of channels, block, LANES] */
    float *weights; /* [panels, points, channels, POINT_PANEL] */
    float *sums;    /* [block, points, POINT_PANEL] */
    size_t pixel_step, weight_step, sums_size;
    size_t cell_step, channel_step; /* within a point's pixels; the second is for whole vectors */
} point_product;

static point_product carve_points(size_t points, size_t channels, size_t filters, size_t block,
                                  carver *from) {
    point_product made = {points,
                          channels,
                          block,
                          .pixel_step = (round_up(channels, LANES) + LANES) * block + LANES,
                          .weight_step = round_up(channels, LANES) * POINT_PANEL + LANES,
                          .sums_size = points * POINT_PANEL + LANES,
                          .cell_step = LANES,
                          .channel_step = block};
    size_t panels = divide_up(filters, POINT_PANEL);
    made.pixels = carve(from, points * made.pixel_step, sizeof(float));
    made.weights = carve(from, panels * points * made.weight_step, sizeof(float));
    made.sums = carve(from, block * made.sums_size, sizeof(float));
    return made;
}

/* For a product that sums over the cells, `pixels` is [points, block, channels]. */
INLINE void lay_out_by_cell(point_product *job) {
    job->cell_step = round_up(job->channels, LANES) | LANES;
    job->channel_step = 1;
}

/* GCC keeps an array in memory if it is cleared as a whole. */
INLINE void clear_point_sums(size_t rows, size_t vectors, floats sums[][POINT_VECTORS]) {
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++) {
        sums[i / vectors][i % vectors] = splat(0);
    }
}

/* Adds the products of `rows` floats that are `distance` apart with a row of vectors. */
INLINE void add_outer_product(size_t rows, size_t vectors, const float *column, size_t distance,
                              const float *row, floats sums[][POINT_VECTORS]) {
    floats loaded[POINT_VECTORS];
    UNROLLED
    for (size_t v = 0; v < vectors; v++) {
        loaded[v] = load(row + v * LANES);
        IN_REGISTER(loaded[v]);
    }
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++) {
        floats *sum = &sums[i / vectors][i % vectors];
        *sum = multiply_add(splat(column[i / vectors * distance]), loaded[i % vectors], *sum);
    }
}

INLINE void point_tile(size_t rows, size_t vectors, const point_product *job, const float *pixels,
                       const float *weights, float *out) {
    floats sums[POINT_ROWS][POINT_VECTORS];
    clear_point_sums(rows, vectors, sums);
    for (size_t c = 0; c < job->channels; c += LANES, pixels += job->block * LANES) {
        const float *at = pixels, *end = at + least(job->channels - c, LANES);
        do {
            add_outer_product(rows, vectors, at, LANES, weights, sums);
            weights += POINT_PANEL;
        } while (++at < end);
    }
    UNROLLED
    for (size_t i = 0; i < rows; i++, out += job->sums_size) {
        OPAQUE(out);
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            store(out + v * LANES, sums[i][v]);
        }
    }
}

INLINE void point_tiles(size_t vectors, point_product job, const float *panel, size_t cells,
                        lookahead *ahead) {
    size_t rows = POINT_ROWS * vectors <= REGISTERS - 4 ? POINT_ROWS : POINT_ROWS / 2;
    for (size_t point = 0; point < job.points; point++)
        for (size_t top = 0; top < cells; top += rows) {
            fetch_ahead(ahead);
            point_tile(rows, vectors, &job, job.pixels + point * job.pixel_step + top * LANES,
                       panel + point * job.weight_step,
                       job.sums + top * job.sums_size + point * POINT_PANEL);
        }
}

/* The start of the panel that has `filter`. */
INLINE float *weights_of(const point_product *job, size_t filter) {
    return job->weights + filter / POINT_PANEL * job->points * job->weight_step;
}

/* Fills the sums of the first `cells`, for `width` filters from `left`. */
static void multiply_points(const point_product *job, size_t cells, size_t left, size_t width,
                            lookahead *ahead) {
    UNROLLED
    for (size_t vectors = 1; vectors <= POINT_VECTORS; vectors++) {
        if (vectors == divide_up(width, LANES))
            point_tiles(vectors, *job, weights_of(job, left), cells, ahead);
    }
}

#endif
