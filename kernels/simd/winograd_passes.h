/* The passes of Winograd's method: from a kernel and an image to points, and back to cells. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_PASSES_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_PASSES_H

#include "kernels/simd/cells.h"
#include "kernels/simd/winograd_points.h"
#include "kernels/simd/winograd_transforms.h"

/* Where a cell's result goes. A cell at an odd edge has one row, or one column. */
typedef struct cell_place {
    size_t start;
    size_t rows, columns;
} cell_place;

typedef struct winograd_job {
    sheaf_windows shape;
    point_product product;
    size_t line;   /* floats in a padded row of pixels */
    float *lines;  /* a row of cells at each point, and then a line of zeros */
    float *turned; /* the kernel of an input's gradient */
    cell_place *places;
    size_t waiting; /* cells in the block */

    const float *bias;
    bool relu;
    float *out, *winners; /* with `winners`, cells are pooled */
} winograd_job;

/* Of one channel and `count` filters. */
INLINE void transform_weights(size_t taps, const float *kernel, size_t tap_step, size_t count,
                              float *out, size_t step) {
    floats columns[MOST_POINTS][MOST_POINTS], g[MOST_POINTS], points[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i < taps; i++) {
        UNROLLED
        for (size_t j = 0; j < taps; j++, kernel += tap_step) {
            OPAQUE(kernel);
            g[j] = load_part(kernel, count);
        }
        weights_to_points(taps, g, columns[i]);
    }
    UNROLLED
    for (size_t j = 0; j <= taps; j++) {
        UNROLLED
        for (size_t i = 0; i < taps; i++) {
            g[i] = columns[i][j];
        }
        weights_to_points(taps, g, points);
        float *to = out + j * step;
        UNROLLED
        for (size_t i = 0; i <= taps; i++, to += (taps + 1) * step) {
            OPAQUE(to);
            store(to, points[i]);
        }
    }
}

INLINE void transform_kernel(size_t taps, const winograd_job *job, const float *kernel) {
    size_t channels = job->shape.channels, filters = job->shape.filters;
    for (size_t c = 0; c < channels; c++)
        for (size_t f = 0; f < filters; f += LANES)
            transform_weights(taps, kernel + c * filters + f, channels * filters,
                              least(filters - f, LANES),
                              weights_of(&job->product, f) + c * POINT_PANEL + f % POINT_PANEL,
                              job->product.weight_step);
}

INLINE void transform_down(size_t taps, const float *const rows[MOST_POINTS], size_t at,
                           size_t count, float *lines, size_t line) {
    floats d[MOST_POINTS], points[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i <= taps; i++) {
        d[i] = load_some(rows[i] + at, count);
    }
    pixels_to_points(taps, d, points);
    UNROLLED
    for (size_t i = 0; i <= taps; i++) {
        store(lines + i * line + at, points[i]);
    }
}

/* Fills the lines for the cells that start at the row `top`. Their padding stays zero. */
INLINE void transform_rows(size_t taps, const winograd_job *job, const float *image, size_t top) {
    const sheaf_windows *shape = &job->shape;
    size_t width = shape->across.size * shape->channels, line = job->line, at = 0;
    const float *rows[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i <= taps; i++) {
        size_t row = top + i - shape->down.padding;
        rows[i] = row < shape->down.size ? image + row * width : job->lines + (taps + 1) * line;
    }
    float *lines = job->lines + shape->across.padding * shape->channels;
    for (; at + LANES <= width; at += LANES)
        transform_down(taps, rows, at, LANES, lines, line);
    if (at < width)
        transform_down(taps, rows, at, width - at, lines, line);
}

/* Adds the cell that starts at the column `left` to the block. */
INLINE void transform_cell(size_t taps, const winograd_job *job, size_t left) {
    size_t channels = job->shape.channels, line = job->line, step = job->product.pixel_step;
    for (size_t c = 0; c < channels; c += LANES) {
        const float *from = job->lines + left * channels + c;
        float *to = job->product.pixels + c * job->product.block + job->waiting * LANES;
        for (size_t i = 0; i <= taps; i++, from += line) {
            floats d[MOST_POINTS], points[MOST_POINTS];
            UNROLLED
            for (size_t j = 0; j <= taps; j++) {
                d[j] = load(from + j * channels);
            }
            pixels_to_points(taps, d, points);
            UNROLLED
            for (size_t j = 0; j <= taps; j++, to += step) {
                OPAQUE(to);
                store(to, points[j]);
            }
        }
    }
}

INLINE void join_points(size_t taps, const float *sums, floats out[CELL_WINDOWS]) {
    floats m[MOST_POINTS], columns[2][MOST_POINTS], pair[2];
    UNROLLED
    for (size_t i = 0; i <= taps; i++) {
        UNROLLED
        for (size_t j = 0; j <= taps; j++, sums += POINT_PANEL) {
            m[j] = load(sums);
        }
        points_to_outputs(taps, m, pair);
        columns[0][i] = pair[0];
        columns[1][i] = pair[1];
    }
    UNROLLED
    for (size_t j = 0; j < 2; j++) {
        points_to_outputs(taps, columns[j], pair);
        out[j] = pair[0] / (winograd_gain(taps) * winograd_gain(taps));
        out[2 + j] = pair[1] / (winograd_gain(taps) * winograd_gain(taps));
    }
}

INLINE void finish_cell(size_t taps, const winograd_job *job, size_t cell, size_t filter) {
    size_t filters = job->shape.filters, count = least(filters - filter, LANES);
    cell_place place = job->places[cell];
    floats bias = job->bias ? load_part(job->bias + filter, count) : splat(0), y[CELL_WINDOWS];
    float *out = job->out + place.start + filter;
    join_points(taps, job->product.sums + cell * job->product.sums_size + filter % POINT_PANEL, y);
    UNROLLED
    for (size_t i = 0; i < CELL_WINDOWS; i++) {
        y[i] += bias;
    }
    if (job->winners) {
        pooled_cell pooled = pool_cell(y, job->relu);
        store_part(out, pooled.best, count);
        store_part(job->winners + place.start + filter, pooled.winner, count);
        return;
    }
    UNROLLED
    for (size_t i = 0; i < CELL_WINDOWS; i++) {
        if (i / 2 < place.rows && i % 2 < place.columns)
            store_part(out + (i / 2 * job->shape.across.windows + i % 2) * filters,
                       job->relu ? relu(y[i]) : y[i], count);
    }
}

INLINE void finish_panel(size_t taps, const winograd_job *job, size_t left, size_t right) {
    for (size_t cell = 0; cell < job->waiting; cell++)
        for (size_t filter = left; filter < right; filter += LANES)
            finish_cell(taps, job, cell, filter);
}

#endif
