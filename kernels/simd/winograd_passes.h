/* The passes of Winograd's method: from a kernel and an image to points, and back to cells. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_PASSES_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_PASSES_H

#include "kernels/simd/cells.h"
#include "kernels/simd/winograd_points.h"
#include "kernels/simd/winograd_transforms.h"

/* Where a cell's result goes. A cell at an edge may have fewer rows or columns. */
typedef struct cell_place {
    size_t start;
    size_t rows, columns;
} cell_place;

typedef struct winograd_job {
    sheaf_windows shape;
    cell_form form;
    point_product product;
    size_t pass, left, right; /* the most filters that have their weights at once, and which do */
    void (*finish_block)(struct winograd_job *job);
    size_t line;   /* floats in a padded row of pixels */
    float *lines;  /* a row of cells at each point, and then a line of zeros */
    float *turned; /* a panel of the kernel of an input's gradient */
    cell_place *places;
    size_t waiting; /* cells in the block */
    lookahead ahead[2];

    const float *bias;
    bool relu;
    float *out, *winners; /* with `winners`, cells are pooled */
} winograd_job;

/* Of one channel and `count` filters. */
INLINE void transform_weights(cell_form form, const float *kernel, size_t tap_step, size_t count,
                              float *out, size_t step) {
    size_t taps = form.taps, side = side_of(form);
    floats columns[MOST_POINTS][MOST_POINTS], g[MOST_POINTS], points[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i < taps; i++) {
        UNROLLED
        for (size_t j = 0; j < taps; j++, kernel += tap_step) {
            OPAQUE(kernel);
            g[j] = load_part(kernel, count);
        }
        weights_to_points(form, g, columns[i]);
    }
    UNROLLED
    for (size_t j = 0; j < side; j++) {
        UNROLLED
        for (size_t i = 0; i < taps; i++) {
            g[i] = columns[i][j];
        }
        weights_to_points(form, g, points);
        float *to = out + j * step;
        UNROLLED
        for (size_t i = 0; i < side; i++, to += side * step) {
            OPAQUE(to);
            store(to, points[i]);
        }
    }
}

/* The taps of a panel of filters. */
typedef struct panel_taps {
    const float *first;
    size_t channel_step, tap_step, width;
} panel_taps;

INLINE void transform_kernel(cell_form form, const winograd_job *job, panel_taps from,
                             float *panel) {
    SHEAF_EACH_PACED (c, job->shape.channels, job->product.points)
        for (size_t f = 0; f < from.width; f += LANES)
            transform_weights(form, from.first + c * from.channel_step + f, from.tap_step,
                              least(from.width - f, LANES), panel + c * POINT_PANEL + f,
                              job->product.weight_step);
}

INLINE void transform_down(size_t side, const float *const rows[MOST_POINTS], size_t at,
                           size_t count, float *lines, size_t line) {
    floats d[MOST_POINTS], points[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i < side; i++) {
        d[i] = load_some(rows[i] + at, count);
    }
    pixels_to_points(side, d, points);
    UNROLLED
    for (size_t i = 0; i < side; i++) {
        store(lines + i * line + at, points[i]);
    }
}

/* Fills the lines for the cells that start at the row `top`. Their padding stays zero. */
INLINE void transform_rows(size_t side, const winograd_job *job, const float *image, size_t top) {
    const sheaf_windows *shape = &job->shape;
    size_t width = shape->across.size * shape->channels, line = job->line, at = 0;
    const float *rows[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i < side; i++) {
        size_t row = top + i - shape->down.padding;
        rows[i] = row < shape->down.size ? image + row * width : job->lines + side * line;
    }
    float *lines = job->lines + shape->across.padding * shape->channels;
    for (; at + LANES <= width; at += LANES)
        transform_down(side, rows, at, LANES, lines, line);
    if (at < width)
        transform_down(side, rows, at, width - at, lines, line);
}

/* Adds the cell that starts at the column `left` to the block. */
INLINE void transform_cell(size_t side, const winograd_job *job, size_t left) {
    size_t channels = job->shape.channels, line = job->line, step = job->product.pixel_step;
    for (size_t c = 0; c < channels; c += LANES) {
        const float *from = job->lines + left * channels + c;
        float *to = job->product.pixels + c * job->product.channel_step +
                    job->waiting * job->product.cell_step;
        for (size_t i = 0; i < side; i++, from += line) {
            floats d[MOST_POINTS], points[MOST_POINTS];
            UNROLLED
            for (size_t j = 0; j < side; j++) {
                d[j] = load(from + j * channels);
            }
            pixels_to_points(side, d, points);
            UNROLLED
            for (size_t j = 0; j < side; j++, to += step) {
                OPAQUE(to);
                store(to, points[j]);
            }
        }
    }
}

/* `out` has the cell's windows, row by row. */
INLINE void join_points(cell_form form, const float *sums, floats *out) {
    floats m[MOST_POINTS], rows[MOST_POINTS][MOST_POINTS], column[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i < side_of(form); i++) {
        UNROLLED
        for (size_t j = 0; j < side_of(form); j++, sums += POINT_PANEL) {
            m[j] = load(sums);
        }
        points_to_outputs(form, m, rows[i]);
    }
    UNROLLED
    for (size_t j = 0; j < form.cell; j++) {
        UNROLLED
        for (size_t i = 0; i < side_of(form); i++) {
            m[i] = rows[i][j];
        }
        points_to_outputs(form, m, column);
        UNROLLED
        for (size_t i = 0; i < form.cell; i++) {
            out[i * form.cell + j] = without_gain(form, column[i]);
        }
    }
}

/* Only an output, whose cells are small, has a bias, a relu or a pooling. */
INLINE void finish_cell(cell_form form, const winograd_job *job, cell_place place,
                        const float *sums, size_t filter, size_t count) {
    size_t filters = job->shape.filters, line = job->shape.across.windows * filters;
    floats y[4 * CELL_WINDOWS];
    float *out = job->out + place.start + filter;
    bool rectifies = form.cell == 2 && job->relu;
    join_points(form, sums, y);
    if (form.cell == 2) {
        floats bias = job->bias ? load_some(job->bias + filter, count) : splat(0);
        UNROLLED
        for (size_t i = 0; i < CELL_WINDOWS; i++) {
            y[i] += bias;
        }
    }
    if (form.cell == 2 && job->winners) {
        pooled_cell pooled = pool_cell(y, rectifies);
        store_part(out, pooled.best, count);
        store_part(job->winners + place.start + filter, pooled.winner, count);
        return;
    }
    UNROLLED
    for (size_t i = 0; i < form.cell * form.cell; i++) {
        size_t row = i / form.cell, column = i % form.cell;
        if (row < place.rows && column < place.columns)
            store_part(out + row * line + column * filters, rectifies ? relu(y[i]) : y[i], count);
    }
}

INLINE void finish_panel(cell_form form, const winograd_job *job, size_t left, size_t right) {
    for (size_t cell = 0; cell < job->waiting; cell++) {
        cell_place place = job->places[cell], whole = {place.start, form.cell, form.cell};
        const float *sums = job->product.sums + cell * job->product.sums_size;
        size_t filter = left;
        if (place.rows == form.cell && place.columns == form.cell)
            for (; filter + LANES <= right; filter += LANES)
                finish_cell(form, job, whole, sums + filter - left, filter, LANES);
        for (; filter < right; filter += LANES)
            finish_cell(form, job, place, sums + filter - left, filter,
                        least(right - filter, LANES));
    }
}

#endif
