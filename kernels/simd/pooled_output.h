/* A convolution that pools each cell while its four sums are still in registers. */
#ifndef SHEAF_KERNELS_SIMD_POOLED_OUTPUT_H
#define SHEAF_KERNELS_SIMD_POOLED_OUTPUT_H

#include "kernels/simd/canvas.h"
#include "kernels/simd/gather_tile.h"
#include "kernels/simd/pooling.h"

#define CELL_WINDOWS 4
#define WIDE_CELLS (REGISTERS == 32 ? 2 : 1) /* in a tile of two vectors */
#define NARROW_CELLS 2

typedef struct pooled_job {
    canvas canvas;
    size_t depth, panel_size;
    float *panels;   /* as in a row_group */
    uint32_t *steps; /* the offset of each weight's pixel from its window's start */
    float *padded;
    uint32_t members[CELL_WINDOWS]; /* the offsets of a cell's windows from its corner */
    bool relu;

    const float *image;
    float *out, *winners;
} pooled_job;

static pooled_job carve_for_pooled_output(const sheaf_windows *shape, carver *from) {
    size_t depth = shape->down.taps * shape->across.taps * shape->channels;
    pooled_job job = {carve_canvas(shape, from), depth, .panel_size = (1 + depth) * PANEL_WIDTH};
    job.panels =
        carve(from, divide_up(shape->filters, PANEL_WIDTH) * job.panel_size, sizeof(float));
    job.steps = carve(from, depth, sizeof(uint32_t));
    job.padded = carve(from, is_padded(&job.canvas) ? job.canvas.size : 0, sizeof(float));
    for (size_t i = 0; i < CELL_WINDOWS; i++)
        job.members[i] = (uint32_t)(i / 2 * job.canvas.line + i % 2 * shape->channels);
    return job;
}

INLINE void pool_cell(const pooled_job *job, const floats sums[CELL_WINDOWS], size_t cell,
                      size_t left, size_t count) {
    floats best = sums[0];
    words winner = {0};
    UNROLLED
    for (size_t i = 1; i < CELL_WINDOWS; i++) {
        ints wins = beats(sums[i], best);
        best = choose(wins, sums[i], best);
        winner = (words)choose(wins, (floats)((words){0} + job->members[i]), (floats)winner);
    }
    size_t at = cell * job->canvas.shape->filters + left;
    winner += job->canvas.corners[cell];
    store_part(job->out + at, job->relu ? relu(best) : best, count);
    store_part(job->winners + at, (floats)winner, count);
}

/* A last tile that is short of cells repeats one. */
INLINE void pooled_tile(size_t cells, size_t vectors, const pooled_job *job, size_t first,
                        const float *panel, size_t left) {
    floats sums[2][2 * CELL_WINDOWS];
    const float *inputs[2 * CELL_WINDOWS];
    size_t places[] = {first, least(first + 1, job->canvas.cells - 1)};
    UNROLLED
    for (size_t i = 0; i < cells * CELL_WINDOWS; i++) {
        inputs[i] = job->image + job->canvas.corners[places[i / CELL_WINDOWS]] +
                    job->members[i % CELL_WINDOWS];
        OPAQUE(inputs[i]);
        sums[0][i] = load(panel);
        sums[1][i] = load(panel + LANES);
    }
    for (const uint32_t *at = job->steps, *end = at + job->depth; at < end; at++) {
        panel += PANEL_WIDTH;
        floats weights[2] = {load(panel), load(panel + LANES)};
        UNROLLED
        for (size_t i = 0; i < cells * CELL_WINDOWS * vectors; i++) {
            floats *sum = &sums[i % vectors][i / vectors];
            *sum = multiply_add(splat(inputs[i / vectors][*at]), weights[i % vectors], *sum);
        }
    }
    size_t width = least(job->canvas.shape->filters - left, vectors * LANES);
    UNROLLED
    for (size_t i = 0; i < cells * vectors; i++) {
        size_t cell = i / vectors, v = i % vectors;
        pool_cell(job, &sums[v][cell * CELL_WINDOWS], places[cell], left + v * LANES,
                  v + 1 < vectors ? LANES : width - v * LANES);
    }
}

static void pool_image(const pooled_job *restrict job) {
    const float *panel = job->panels;
    size_t filters = job->canvas.shape->filters, cells = job->canvas.cells;
    for (size_t left = 0; left < filters; left += PANEL_WIDTH, panel += job->panel_size) {
        if (filters - left > LANES)
            for (size_t cell = 0; cell < cells; cell += WIDE_CELLS)
                pooled_tile(WIDE_CELLS, 2, job, cell, panel, left);
        else
            for (size_t cell = 0; cell < cells; cell += NARROW_CELLS)
                pooled_tile(NARROW_CELLS, 1, job, cell, panel, left);
    }
}

static void run_pooled_output(const sheaf_convolution *convolution,
                              const sheaf_convolution_operands *operands, size_t first,
                              size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    pooled_job job = carve_for_pooled_output(shape, &(carver){operands->scratch, 0});
    job.relu = operands->relu;
    for (size_t row = 0; row <= job.depth; row++)
        pack_row(row ? kernel + (row - 1) * shape->filters : operands->bias, shape->filters,
                 job.panels + row * PANEL_WIDTH, job.panel_size);
    for (size_t row = 0, width = job.depth / shape->down.taps; row < shape->down.taps; row++)
        for (size_t i = 0; i < width; i++)
            job.steps[row * width + i] = (uint32_t)(row * job.canvas.line + i);
    if (is_padded(&job.canvas))
        memset(job.padded, 0, job.canvas.size * sizeof(float));
    for (size_t image = first; image < end; image++) {
        size_t at = image * job.canvas.cells * shape->filters;
        job.image = is_padded(&job.canvas) ? job.padded : input + image * input_size(shape);
        job.out = (float *)operands->tensors[SHEAF_CONVOLUTION_OUTPUT] + at;
        job.winners = (float *)operands->winners + at;
        if (is_padded(&job.canvas))
            copy_image(&job.canvas, true, job.padded, input + image * input_size(shape));
        pool_image(&job);
    }
}

static void choose_pooled_output(sheaf_convolution *convolution) {
    carver measure = {0};
    carve_for_pooled_output(&convolution->shape, &measure);
    convolution->run = run_pooled_output;
    convolution->parts = convolution->shape.images;
    convolution->scratch_size = measure.used;
}

#endif
