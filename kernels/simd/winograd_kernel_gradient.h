/* A kernel's gradient by Winograd's method. The pixels and the output's gradient are taken to the
 * points of each cell, their products are summed over all cells, and the sums give the taps. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_KERNEL_GRADIENT_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_KERNEL_GRADIENT_H

#include "kernels/simd/gather_tile.h"
#include "kernels/simd/winograd.h"

/* Fills the cell's row of `sums`, for one vector of filters. Windows past an edge count as zeros.
 */
INLINE void transform_gradient(cell_form form, const winograd_job *job, cell_place place,
                               size_t cell, size_t filter) {
    size_t filters = job->shape.filters, count = least(filters - filter, LANES);
    floats columns[MOST_POINTS][MOST_POINTS], y[MOST_POINTS], points[MOST_POINTS];
    UNROLLED
    for (size_t j = 0; j < form.cell; j++) {
        UNROLLED
        for (size_t i = 0; i < form.cell; i++) {
            size_t at = place.start + (i * job->shape.across.windows + j) * filters + filter;
            y[i] = i < place.rows && j < place.columns ? load_part(job->out + at, count) : splat(0);
        }
        outputs_to_points(form, y, columns[j]);
    }
    float *to = job->product.sums + cell * job->product.sums_size + filter % POINT_PANEL;
    UNROLLED
    for (size_t i = 0; i < MOST_POINTS; i++) {
        UNROLLED
        for (size_t j = 0; j < form.cell; j++) {
            y[j] = columns[j][i];
        }
        outputs_to_points(form, y, points);
        UNROLLED
        for (size_t j = 0; j < MOST_POINTS; j++, to += POINT_PANEL) {
            store(to, points[j]);
        }
    }
}

/* Adds to the sums of `rows` channels at one point. */
INLINE void add_cells_tile(size_t rows, size_t vectors, const point_product *job, size_t cells,
                           const float *pixels, const float *gradients, float *out) {
    floats sums[POINT_ROWS][POINT_VECTORS];
    clear_point_sums(rows, vectors, sums);
    for (const float *end = pixels + cells * job->cell_step; pixels < end;
         pixels += job->cell_step, gradients += job->sums_size)
        add_outer_product(rows, vectors, pixels, 1, gradients, sums);
    UNROLLED
    for (size_t i = 0; i < rows * vectors; i++) {
        float *at = out + i / vectors * POINT_PANEL + i % vectors * LANES;
        store(at, load(at) + sums[i / vectors][i % vectors]);
    }
}

INLINE void add_cells_tiles(size_t vectors, point_product job, float *panel, size_t cells,
                            lookahead *ahead) {
    size_t low = 4, tall = vectors == POINT_VECTORS || LANES < 8 ? 6 : 8;
    for (size_t point = 0; point < job.points; point++) {
        const float *pixels = job.pixels + point * job.pixel_step,
                    *gradients = job.sums + point * POINT_PANEL;
        float *out = panel + point * job.weight_step;
        for (size_t c = 0; c < job.channels;) {
            bool is_low = takes_low_tile(job.channels - c, low, tall);
            fetch_ahead(ahead);
            if (is_low)
                add_cells_tile(low, vectors, &job, cells, pixels + c, gradients,
                               out + c * POINT_PANEL);
            else
                add_cells_tile(tall, vectors, &job, cells, pixels + c, gradients,
                               out + c * POINT_PANEL);
            c += is_low ? low : tall;
        }
    }
}

INLINE void transform_gradients(cell_form form, const winograd_job *job, size_t left,
                                size_t right) {
    for (size_t cell = 0; cell < job->waiting; cell++) {
        cell_place place = job->places[cell], whole = {place.start, form.cell, form.cell};
        for (size_t filter = left; filter < right; filter += LANES) {
            if (place.rows == form.cell && place.columns == form.cell)
                transform_gradient(form, job, whole, cell, filter);
            else
                transform_gradient(form, job, place, cell, filter);
        }
    }
}

static void sum_block(winograd_job *restrict job) {
    for (size_t left = job->left; left < job->right; left += POINT_PANEL) {
        size_t right = least(left + POINT_PANEL, job->right);
        if (job->form.taps == 3)
            transform_gradients(LARGE_THREE, job, left, right);
        else
            transform_gradients(SMALL_FIVE, job, left, right);
        float *panel = weights_of(&job->product, left - job->left);
        UNROLLED
        for (size_t vectors = 1; vectors <= POINT_VECTORS; vectors++) {
            if (vectors == divide_up(right - left, LANES))
                add_cells_tiles(vectors, job->product, panel, job->waiting, job->ahead);
        }
        sheaf_spend(job->waiting * job->product.points * job->shape.channels);
    }
    job->waiting = 0;
}

/* Of one channel and `count` filters. */
INLINE void join_weights(size_t taps, const float *sums, size_t step, float *kernel,
                         size_t tap_step, size_t count) {
    floats rows[MOST_POINTS][MOST_POINTS], m[MOST_POINTS], g[MOST_POINTS];
    UNROLLED
    for (size_t i = 0; i < MOST_POINTS; i++) {
        UNROLLED
        for (size_t j = 0; j < MOST_POINTS; j++, sums += step) {
            OPAQUE(sums);
            m[j] = load(sums);
        }
        points_to_weights(taps, m, rows[i]);
    }
    UNROLLED
    for (size_t j = 0; j < taps; j++) {
        UNROLLED
        for (size_t i = 0; i < MOST_POINTS; i++) {
            m[i] = rows[i][j];
        }
        points_to_weights(taps, m, g);
        UNROLLED
        for (size_t i = 0; i < taps; i++) {
            store_part(kernel + (i * taps + j) * tap_step, without_gain(LARGE_THREE, g[i]), count);
        }
    }
}

INLINE void join_kernel(size_t taps, const winograd_job *job, float *kernel) {
    size_t channels = job->shape.channels, filters = job->shape.filters;
    SHEAF_EACH_PACED (c, channels, job->product.points)
        for (size_t f = job->left; f < job->right; f += LANES)
            join_weights(
                taps, weights_of(&job->product, f - job->left) + c * POINT_PANEL + f % POINT_PANEL,
                job->product.weight_step, kernel + c * filters + f, channels * filters,
                least(filters - f, LANES));
}

/* A part is a panel of filters. */
static void run_winograd_kernel_gradient(const sheaf_convolution *convolution,
                                         const sheaf_convolution_operands *operands, size_t first,
                                         size_t end) {
    winograd_job job = start_winograd(convolution, operands);
    job.out = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    job.finish_block = sum_block;
    size_t last = least(end * POINT_PANEL, job.shape.filters);
    for (job.left = first * POINT_PANEL; job.left < last; job.left = job.right) {
        job.right = least(job.left + job.pass, last);
        size_t panels = divide_up(job.right - job.left, POINT_PANEL);
        sheaf_paced_clear(job.product.weights,
                          panels * job.product.points * job.product.weight_step * sizeof(float));
        transform_images(&job, operands->tensors[SHEAF_CONVOLUTION_INPUT], 0, job.shape.images);
        if (job.form.taps == 3)
            join_kernel(3, &job, operands->tensors[SHEAF_CONVOLUTION_KERNEL]);
        else
            join_kernel(5, &job, operands->tensors[SHEAF_CONVOLUTION_KERNEL]);
    }
}

#endif
