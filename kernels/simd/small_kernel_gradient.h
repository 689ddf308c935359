/* The gradient of a kernel that has few weights for each filter, as a dense product: a row for each
 * weight of a filter, read from strips, times the output's gradient. */
#ifndef SHEAF_KERNELS_SIMD_SMALL_KERNEL_GRADIENT_H
#define SHEAF_KERNELS_SIMD_SMALL_KERNEL_GRADIENT_H

#include "kernels/simd/gather_tile.h"
#include "kernels/simd/strips.h"

typedef struct small_job {
    strip_layout layout;
    float *panels, *strips;
    size_t panel_size, strips_size;
    step *steps; /* one for each window of a band */
    uint32_t *places;
} small_job;

static small_job carve_for_small_kernel(const sheaf_windows *shape, carver *from) {
    strip_layout layout = lay_out_strips(shape, false);
    size_t windows = layout.band * shape->across.windows;
    small_job job = {layout, .panel_size = (1 + windows) * PANEL_WIDTH,
                     .strips_size = layout.band * layout.columns * layout.width};
    job.panels =
        carve(from, divide_up(shape->filters, PANEL_WIDTH) * job.panel_size, sizeof(float));
    job.strips = carve(from, job.strips_size, sizeof(float));
    job.steps = carve(from, windows, sizeof(step));
    job.places = carve(from, layout.columns, sizeof(uint32_t));
    return job;
}

static void multiply_slice(const small_job *job, const band *at, size_t slice, float *kernel,
                           row_group *group) {
    const sheaf_windows *shape = job->layout.shape;
    memset(job->strips, 0, job->strips_size * sizeof(float));
    move_band(PACK, &job->layout, at, slice);
    EACH_PIECE (part, &job->layout, slice) {
        for (size_t j = 0; j < shape->across.taps; j++) {
            size_t row = (part.row * shape->across.taps + j) * shape->channels + part.channel;
            for (size_t c = 0; c < part.count; c++)
                add_row(group, job->strips + j * job->layout.width + part.lane + c,
                        kernel + (row + c) * shape->filters);
        }
    }
    multiply_group(group);
}

static void run_small_kernel_gradient(const sheaf_convolution *convolution,
                                      const sheaf_convolution_operands *operands, size_t first,
                                      size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *gradient = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    small_job job = carve_for_small_kernel(shape, &(carver){operands->scratch, 0});
    map_columns(&job.layout, job.places);
    for (size_t i = 0; i < job.layout.band * shape->across.windows; i++)
        job.steps[i] = (step){run_start(&job.layout, i), (uint32_t)((1 + i) * PANEL_WIDTH)};
    pack_row(NULL, shape->filters, job.panels, job.panel_size);
    row_group group = {.steps = job.steps,
                       .panels = job.panels,
                       .panel_size = job.panel_size,
                       .columns = shape->filters};
    for (size_t image = 0; image < shape->images; image++) {
        band at = {input + image * input_size(shape), .strips = job.strips, .places = job.places};
        for (; at.top < shape->down.windows; at.top += at.rows) {
            sheaf_spend(SHEAF_PACE_WORK);
            at.rows = least(job.layout.band, shape->down.windows - at.top);
            group.depth = at.rows * shape->across.windows;
            for (size_t i = 1; i <= group.depth; i++, gradient += shape->filters)
                pack_row(gradient, shape->filters, job.panels + i * PANEL_WIDTH, job.panel_size);
            for (size_t slice = first; slice < end; slice++)
                multiply_slice(&job, &at, slice, operands->tensors[SHEAF_CONVOLUTION_KERNEL],
                               &group);
            group.accumulates = true;
        }
    }
}

static void choose_small_kernel_gradient(sheaf_convolution *convolution) {
    carver measure = {0};
    convolution->parts = carve_for_small_kernel(&convolution->shape, &measure).layout.slices;
    convolution->run = run_small_kernel_gradient;
    convolution->scratch_size = measure.used;
}

#endif
