/* A convolution of three by three or five by five taps, a cell at a time by Winograd's method. For
 * each channel and filter, a cell takes 16 products in place of 36, or 36 in place of 100. */
#ifndef SHEAF_KERNELS_SIMD_WINOGRAD_H
#define SHEAF_KERNELS_SIMD_WINOGRAD_H

#include "kernels/simd/transpose.h"
#include "kernels/simd/winograd_passes.h"

/* Cells in a block: few, so that it stays in the cache, unless the weights do not anyway. */
#define SMALL_BLOCK ((size_t)2 * POINT_ROWS)
#define LARGE_BLOCK ((size_t)4 * POINT_ROWS)
#define CACHED_WEIGHTS 0x20000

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
    if (convolution->result == SHEAF_CONVOLUTION_OUTPUT)
        return *shape;
    return (sheaf_windows){shape->dtype,
                           shape->images,
                           turned_axis(&shape->down),
                           turned_axis(&shape->across),
                           shape->filters,
                           shape->channels,
                           1};
}

static winograd_job carve_for_winograd(const sheaf_convolution *convolution, carver *from) {
    sheaf_windows shape = forward_shape(convolution);
    size_t taps = shape.down.taps, side = taps + 1, pairs = shape.channels * shape.filters;
    size_t block = side * side * pairs <= CACHED_WEIGHTS ? SMALL_BLOCK : LARGE_BLOCK;
    winograd_job job = {
        shape, carve_points(side * side, shape.channels, shape.filters, block, from),
        .line = round_up((shape.across.windows + taps) * shape.channels, LANES) + LANES};
    job.lines = carve(from, (side + 1) * job.line, sizeof(float));
    job.places = carve(from, block, sizeof(cell_place));
    if (convolution->result == SHEAF_CONVOLUTION_INPUT)
        job.turned = carve(from, taps * taps * pairs, sizeof(float));
    return job;
}

static void finish_block(winograd_job *restrict job) {
    for (size_t left = 0; left < job->shape.filters; left += POINT_PANEL) {
        size_t right = least(left + POINT_PANEL, job->shape.filters);
        multiply_points(&job->product, job->waiting, left, right - left);
        if (job->shape.down.taps == 3)
            finish_panel(3, job, left, right);
        else
            finish_panel(5, job, left, right);
    }
    job->waiting = 0;
    sheaf_spend(job->shape.channels * job->shape.filters);
}

/* A pooling leaves out the windows at an odd edge. */
INLINE void add_cells(size_t taps, winograd_job *job, const float *input, size_t image) {
    const sheaf_windows *shape = &job->shape;
    size_t rows = shape->down.windows, columns = shape->across.windows;
    size_t pools = job->winners != NULL, cell = image * cell_count(shape);
    for (size_t top = 0; top + pools < rows; top += 2) {
        transform_rows(taps, job, input + image * input_size(shape), top);
        for (size_t left = 0; left + pools < columns; left += 2, cell++) {
            size_t start = pools ? cell : (image * rows + top) * columns + left;
            transform_cell(taps, job, left);
            job->places[job->waiting] = (cell_place){start * shape->filters, least(rows - top, 2),
                                                     least(columns - left, 2)};
            if (++job->waiting == job->product.block)
                finish_block(job);
        }
    }
}

INLINE void convolve_taps(size_t taps, winograd_job *job, const float *input, const float *kernel,
                          size_t first, size_t end) {
    transform_kernel(taps, job, kernel);
    for (size_t image = first; image < end; image++)
        add_cells(taps, job, input, image);
}

/* The block is cleared since its last tile may be short of cells, and stale denormals are slow. */
static void convolve_cells(winograd_job *restrict job, const float *input, const float *kernel,
                           size_t first, size_t end) {
    size_t taps = job->shape.down.taps;
    memset(job->lines, 0, (taps + 2) * job->line * sizeof(float));
    memset(job->product.pixels, 0, job->product.points * job->product.pixel_step * sizeof(float));
    if (taps == 3)
        convolve_taps(3, job, input, kernel, first, end);
    else
        convolve_taps(5, job, input, kernel, first, end);
    finish_block(job);
}

static void run_winograd(const sheaf_convolution *convolution,
                         const sheaf_convolution_operands *operands, float *winners, size_t first,
                         size_t end) {
    winograd_job job = carve_for_winograd(convolution, &(carver){operands->scratch, 0});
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
    const sheaf_windows *shape = &convolution->shape;
    const float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    winograd_job job = carve_for_winograd(convolution, &(carver){operands->scratch, 0});
    size_t taps = shape->down.taps * shape->across.taps, size = shape->channels * shape->filters;
    for (size_t tap = 0; tap < taps; tap++)
        transpose(shape->channels, shape->filters, job.turned + (taps - 1 - tap) * size,
                  kernel + tap * size);
    job.out = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    convolve_cells(&job, operands->tensors[SHEAF_CONVOLUTION_OUTPUT], job.turned, first, end);
}

/* Every window must meet the image, or else the turned axis would need padding below zero. */
static bool has_cells(const sheaf_window_axis *axis, size_t taps) {
    return axis->taps == taps && axis->stride == 1 && axis->dilation == 1 && axis->padding < taps &&
           axis->windows <= axis->padding + axis->size;
}

/* Says whether the method suits the shape, and if so takes `run`. */
static bool choose_winograd(sheaf_convolution *convolution, sheaf_convolution_kernel run) {
    size_t taps = convolution->shape.down.taps;
    if ((taps != 3 && taps != 5) || !has_cells(&convolution->shape.down, taps) ||
        !has_cells(&convolution->shape.across, taps))
        return false;
    sheaf_windows shape = forward_shape(convolution);
    bool is_delicate = taps == 5 && convolution->result == SHEAF_CONVOLUTION_OUTPUT;
    if (shape.channels < (is_delicate ? LEAST_CHANNELS_OF_FIVE_TAPS : LEAST_CHANNELS) ||
        shape.filters < LEAST_FILTERS || shape.images * cell_count(&shape) < LEAST_CELLS)
        return false;
    carver measure = {0};
    carve_for_winograd(convolution, &measure);
    convolution->run = run;
    convolution->scratch_size = measure.used;
    return true;
}

#endif
