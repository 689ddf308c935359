/* A convolution of three by three or five by five taps, a cell at a time by Winograd's method. For
 * each channel and filter, a cell takes 16 products in place of 36, or 36 in place of 100. In a
 * gradient, a large cell takes 36 in place of 144. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_H

#include "kernels/simd/stretches.h"
#include "kernels/simd/transpose.h"
#include "kernels/simd/winograd_passes.h"

/* Cells in a block: few, so that it stays in the cache, unless the weights do not anyway. */
#define SMALL_BLOCK ((size_t)2 * POINT_ROWS)
#define LARGE_BLOCK ((size_t)4 * POINT_ROWS)
#define CACHED_WEIGHTS 0x20000

/* The weights at all points are made for as many panels of filters as fit in so many floats. The
 * images are transformed again for each such pass. */
#define PASS_WEIGHTS 0x80000

/* With fewer, the transforms of the cells, or of the kernel, cost more than they save. */
#define LEAST_CHANNELS 6
#define LEAST_FILTERS 3
#define LEAST_CELLS 8

/* With fewer, five taps round up to four times worse than a direct sum. In an output, that would
 * more often tip a relu or a pooling the wrong way. */
#define LEAST_CHANNELS_OF_FIVE_TAPS 16

/* An input's gradient is the convolution of the output's with the kernel turned about. */
static sheaf_window_axis turned_axis(const sheaf_window_axis *axis) {
    return (sheaf_window_axis){
        axis->windows, axis->size, axis->taps, 1, 1, axis->taps - 1 - axis->padding};
}

static sheaf_windows forward_shape(const sheaf_convolution *convolution) {
    const sheaf_windows *shape = &convolution->shape;
    if (convolution->result != SHEAF_CONVOLUTION_INPUT)
        return *shape;
    return (sheaf_windows){shape->dtype,
                           shape->images,
                           turned_axis(&shape->down),
                           turned_axis(&shape->across),
                           shape->filters,
                           shape->channels,
                           1};
}

/* Estimates, in multiply-adds of vectors. For each point, transforming a vector of a cell takes
 * one for every two lanes, and one of the kernel twelve. */
static double winograd_cost(const sheaf_windows *shape, cell_form form) {
    size_t cells = shape->images * divide_up(shape->down.windows, form.cell) *
                   divide_up(shape->across.windows, form.cell);
    double channels = (double)divide_up(shape->channels, LANES),
           filters = (double)divide_up(shape->filters, LANES);
    return (double)(side_of(form) * side_of(form)) *
           ((double)(cells + 12) * (double)shape->channels * filters +
            LANES / 2.0 * (double)cells * (channels + filters));
}

static double direct_cost(const sheaf_windows *shape) {
    size_t down = 0, across = 0;
    for (size_t tap = 0; tap < shape->down.taps; tap++)
        down += windows_of_tap(&shape->down, tap).count;
    for (size_t tap = 0; tap < shape->across.taps; tap++)
        across += windows_of_tap(&shape->across, tap).count;
    return (shape->filters <= LANES ? 1.3 : 1.1) * (double)(shape->images * down * across) *
           (double)(shape->channels * divide_up(shape->filters, LANES));
}

static cell_form form_of(const sheaf_convolution *convolution) {
    sheaf_windows shape = forward_shape(convolution);
    if (shape.down.taps == 5)
        return SMALL_FIVE;
    if (convolution->result == SHEAF_CONVOLUTION_OUTPUT)
        return SMALL_THREE;
    return convolution->result == SHEAF_CONVOLUTION_KERNEL ||
                   winograd_cost(&shape, LARGE_THREE) < winograd_cost(&shape, SMALL_THREE)
               ? LARGE_THREE
               : SMALL_THREE;
}

static winograd_job carve_for_winograd(const sheaf_convolution *convolution, carver *from) {
    winograd_job job = {forward_shape(convolution), .form = form_of(convolution)};
    size_t side = side_of(job.form), points = side * side, channels = job.shape.channels;
    bool of_kernel = convolution->result == SHEAF_CONVOLUTION_KERNEL;
    size_t fitting = divide_up(PASS_WEIGHTS, points * channels * POINT_PANEL);
    job.pass = even_part(divide_up(job.shape.filters, POINT_PANEL), fitting) * POINT_PANEL;
    size_t block = !of_kernel && points * channels * job.shape.filters <= CACHED_WEIGHTS
                       ? SMALL_BLOCK
                       : LARGE_BLOCK;
    job.product = carve_points(points, channels, job.pass, block, from);
    if (of_kernel)
        lay_out_by_cell(&job.product);
    job.line = round_up((job.shape.across.windows + side - 1) * channels, LANES) + LANES;
    job.lines = carve(from, (side + 1) * job.line, sizeof(float));
    job.places = carve(from, block, sizeof(cell_place));
    if (convolution->result == SHEAF_CONVOLUTION_INPUT)
        job.turned = carve(from, job.form.taps * job.form.taps * (channels * POINT_PANEL + LANES),
                           sizeof(float));
    return job;
}

/* Runs `function` with the job's form as a constant. */
#define WITH_FORM(function, job, ...)                                                              \
    ((job)->form.taps == 5   ? function(SMALL_FIVE, job, __VA_ARGS__)                              \
     : (job)->form.cell == 2 ? function(SMALL_THREE, job, __VA_ARGS__)                             \
                             : function(LARGE_THREE, job, __VA_ARGS__))

static void finish_block(winograd_job *restrict job) {
    for (size_t left = job->left; left < job->right; left += POINT_PANEL) {
        size_t right = least(left + POINT_PANEL, job->right);
        multiply_points(&job->product, job->waiting, left - job->left, right - left, job->ahead);
        WITH_FORM(finish_panel, job, left, right);
        sheaf_spend(job->waiting * job->product.points * job->shape.channels);
    }
    job->waiting = 0;
}

/* Plans to fetch the next block's pixels, which follow the first `read` rows of `image`, and its
 * windows, which are about as far on as `place`. */
static void look_past_block(winograd_job *job, const float *image, size_t read, cell_place place) {
    const sheaf_windows *shape = &job->shape;
    size_t cell = job->form.cell, block = job->product.block,
           line = shape->across.windows * shape->filters;
    size_t rows = divide_up(block, divide_up(shape->across.windows, cell)) * cell;
    size_t tiles = job->product.points * 2, width = shape->across.size * shape->channels;
    bool is_whole = job->pass >= shape->filters && !job->winners;
    job->ahead[0] = look_ahead(image, least(read, shape->down.size) * width, rows * width, tiles);
    job->ahead[1] = look_ahead(job->out, place.start / line * line + place.rows * line,
                               is_whole ? rows * line : 0, tiles);
}

/* A pooling leaves out the windows at an odd edge. */
INLINE void add_cells(cell_form form, winograd_job *job, const float *input, size_t image) {
    const sheaf_windows *shape = &job->shape;
    size_t rows = shape->down.windows, columns = shape->across.windows;
    size_t pools = job->winners != NULL, cell = image * cell_count(shape);
    for (size_t top = 0; top + pools < rows; top += form.cell) {
        transform_rows(side_of(form), job, input + image * input_size(shape), top);
        for (size_t left = 0; left + pools < columns; left += form.cell, cell++) {
            size_t start = pools ? cell : (image * rows + top) * columns + left;
            transform_cell(side_of(form), job, left);
            job->places[job->waiting] =
                (cell_place){start * shape->filters, least(rows - top, form.cell),
                             least(columns - left, form.cell)};
            if (++job->waiting < job->product.block)
                continue;
            look_past_block(job, input + image * input_size(shape),
                            top + side_of(form) - shape->down.padding,
                            job->places[job->waiting - 1]);
            job->finish_block(job);
        }
    }
}

static void transform_images(winograd_job *restrict job, const float *input, size_t first,
                             size_t end) {
    for (size_t image = first; image < end; image++)
        WITH_FORM(add_cells, job, input, image);
    if (job->waiting)
        job->finish_block(job);
}

/* The block is cleared since its last tile may be short of cells, and stale denormals are slow. */
static winograd_job start_winograd(const sheaf_convolution *convolution,
                                   const sheaf_convolution_operands *operands) {
    winograd_job job = carve_for_winograd(convolution, &(carver){operands->scratch, 0});
    sheaf_paced_clear(job.lines, (side_of(job.form) + 1) * job.line * sizeof(float));
    if (convolution->result != SHEAF_CONVOLUTION_KERNEL)
        sheaf_paced_clear(job.product.pixels,
                          job.product.points * job.product.pixel_step * sizeof(float));
    job.finish_block = finish_block;
    return job;
}

/* Makes the weights of the panel that starts at the filter `left`. */
static void transform_panel(const winograd_job *job, const float *kernel, size_t left) {
    size_t channels = job->shape.channels, filters = job->shape.filters,
           taps = job->form.taps * job->form.taps;
    size_t width = least(filters - left, POINT_PANEL), turned_size = channels * POINT_PANEL + LANES;
    panel_taps from = {kernel + left, filters, channels * filters, width};
    if (job->turned) {
        for (size_t tap = 0; tap < taps; tap++)
            transpose_strided(width, channels, job->turned + (taps - 1 - tap) * turned_size,
                              POINT_PANEL, kernel + (tap * filters + left) * channels, channels);
        from = (panel_taps){job->turned, POINT_PANEL, turned_size, width};
    }
    WITH_FORM(transform_kernel, job, from, weights_of(&job->product, left - job->left));
}

static void convolve_cells(winograd_job *restrict job, const float *input, const float *kernel,
                           size_t first, size_t end) {
    for (job->left = 0; job->left < job->shape.filters; job->left = job->right) {
        job->right = least(job->left + job->pass, job->shape.filters);
        for (size_t left = job->left; left < job->right; left += POINT_PANEL)
            transform_panel(job, kernel, left);
        transform_images(job, input, first, end);
    }
}

static void run_winograd(const sheaf_convolution *convolution,
                         const sheaf_convolution_operands *operands, float *winners, size_t first,
                         size_t end) {
    winograd_job job = start_winograd(convolution, operands);
    job.bias = operands->bias;
    job.relu = operands->relu;
    job.out = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    job.winners = winners;
    convolve_cells(&job, operands->tensors[SHEAF_CONVOLUTION_INPUT],
                   operands->tensors[SHEAF_CONVOLUTION_KERNEL], first, end);
}

static void run_winograd_output(const sheaf_convolution *convolution,
                                const sheaf_convolution_operands *operands, size_t first,
                                size_t end) {
    run_winograd(convolution, operands, NULL, first, end);
}

static void run_winograd_pooled(const sheaf_convolution *convolution,
                                const sheaf_convolution_operands *operands, size_t first,
                                size_t end) {
    run_winograd(convolution, operands, operands->winners, first, end);
}

static void run_winograd_input_gradient(const sheaf_convolution *convolution,
                                        const sheaf_convolution_operands *operands, size_t first,
                                        size_t end) {
    winograd_job job = start_winograd(convolution, operands);
    job.out = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    convolve_cells(&job, operands->tensors[SHEAF_CONVOLUTION_OUTPUT],
                   operands->tensors[SHEAF_CONVOLUTION_KERNEL], first, end);
}

/* Every window must meet the image, or else the turned axis would need padding below zero. */
static bool has_cells(const sheaf_window_axis *axis, size_t taps) {
    return axis->taps == taps && axis->stride == 1 && axis->dilation == 1 && axis->padding < taps &&
           axis->windows <= axis->padding + axis->size;
}

/* Says whether the method suits the shape, and if so takes `run`. A pooled output has no direct
 * kernel that skips the padding, so it is not compared with one. */
static bool choose_winograd(sheaf_convolution *convolution, sheaf_convolution_kernel run) {
    size_t taps = convolution->shape.down.taps;
    if ((taps != 3 && taps != 5) || convolution->shape.groups > 1 ||
        !has_cells(&convolution->shape.down, taps) || !has_cells(&convolution->shape.across, taps))
        return false;
    sheaf_windows shape = forward_shape(convolution);
    bool is_delicate = taps == 5 && convolution->result == SHEAF_CONVOLUTION_OUTPUT;
    if (shape.channels < (is_delicate ? LEAST_CHANNELS_OF_FIVE_TAPS : LEAST_CHANNELS) ||
        shape.filters < LEAST_FILTERS || shape.images * cell_count(&shape) < LEAST_CELLS ||
        (run != run_winograd_pooled &&
         winograd_cost(&shape, form_of(convolution)) > direct_cost(&shape)))
        return false;
    carver measure = {0};
    carve_for_winograd(convolution, &measure);
    convolution->run = run;
    convolution->scratch_size = measure.used;
    convolution->is_paced = true;
    if (convolution->result == SHEAF_CONVOLUTION_KERNEL)
        convolution->parts = divide_up(shape.filters, POINT_PANEL);
    return true;
}

#endif
