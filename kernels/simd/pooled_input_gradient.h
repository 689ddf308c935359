/* The gradient of a pooled convolution's input. Each window adds to what it covers a multiple of
 * each filter for which it won. */
#ifndef SHEAF_KERNELS_SIMD_POOLED_INPUT_GRADIENT_H
#define SHEAF_KERNELS_SIMD_POOLED_INPUT_GRADIENT_H

#include "kernels/simd/patches.h"

/* The part of a window's patch that lies inside the image. */
typedef struct clipped_window {
    patch_shape patch;
    size_t weights, place; /* where it starts in a filter, and on the canvas */
} clipped_window;

typedef struct input_job {
    canvas canvas;
    size_t line, filter_size, slice_size; /* in `filters` */
    float *filters, *padded;
    clipped_window *windows; /* cell by cell */
    term *terms;             /* `capacity` for each window */
    term **ends;
    size_t capacity;
} input_job;

static input_job carve_for_pooled_input(const sheaf_windows *shape, carver *from) {
    input_job job = {carve_canvas(shape, patch_pixel(shape), from), .capacity = shape->filters | 8};
    size_t windows = job.canvas.cells * CELL_WINDOWS;
    job.line = round_up(shape->across.taps * job.canvas.pixel, LANES);
    job.filter_size = shape->down.taps * job.line;
    job.slice_size = shape->filters * job.filter_size;
    job.filters = carve(from, job.canvas.slices * job.slice_size, sizeof(float));
    job.padded = carve(from, job.canvas.size + LANES, sizeof(float));
    job.windows = carve(from, windows, sizeof(clipped_window));
    job.terms = carve(from, windows * job.capacity, sizeof(term));
    job.ends = carve(from, windows, sizeof(term *));
    return job;
}

static void clip_windows(const input_job *job) {
    const canvas *on = &job->canvas;
    size_t cells_across = on->shape->across.windows / 2;
    for (size_t i = 0; i < on->cells * CELL_WINDOWS; i++) {
        size_t cell = i / CELL_WINDOWS, member = i % CELL_WINDOWS;
        tap_range down = taps_inside(&on->shape->down, cell / cells_across * 2 + member / 2);
        tap_range across = taps_inside(&on->shape->across, cell % cells_across * 2 + member % 2);
        size_t left = across.first * on->pixel / LANES * LANES;
        size_t width = (across.first + across.count) * on->pixel - left;
        job->windows[i] = (clipped_window){
            width ? shape_patch(down.count, width) : (patch_shape){0},
            down.first * job->line + left,
            on->corners[cell] + on->members[member] + down.first * on->line + left};
    }
}

static void list_windows(const input_job *job, const float *gradient, const float *winners) {
    size_t filters = job->canvas.shape->filters, capacity = job->capacity;
    uint32_t filter_size = (uint32_t)job->filter_size;
    for (size_t cell = 0; cell < job->canvas.cells;
         cell++, gradient += filters, winners += filters) {
        term *terms = job->terms + cell * CELL_WINDOWS * capacity;
        term **ends = job->ends + cell * CELL_WINDOWS;
        for (size_t i = 0; i < CELL_WINDOWS; i++)
            ends[i] = terms + i * capacity;
        for (uint32_t filter = 0; filter < filters; filter++) {
            term **end = ends + winner_at(winners, filter);
            *end = append_term(*end, (term){gradient[filter], filter * filter_size});
        }
    }
}

static void add_windows_to_slice(const input_job *job, size_t slice) {
    const float *filters = job->filters + slice * job->slice_size;
    for (size_t i = 0; i < job->canvas.cells * CELL_WINDOWS; i++) {
        const clipped_window *at = &job->windows[i];
        add_patches(&at->patch,
                    (patch_sum){job->terms + i * job->capacity, job->ends[i], filters + at->weights,
                                job->line, job->padded + at->place, job->canvas.line});
    }
}

static void run_pooled_input_gradient(const sheaf_convolution *convolution,
                                      const sheaf_convolution_operands *operands, size_t first,
                                      size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *gradient = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    input_job job = carve_for_pooled_input(shape, &(carver){operands->scratch, 0});
    size_t size = job.canvas.cells * shape->filters;
    clip_windows(&job);
    memset(job.filters, 0, job.canvas.slices * job.slice_size * sizeof(float));
    for (size_t slice = 0; slice < job.canvas.slices; slice++)
        move_filters(&job.canvas, slice, true, shape->filters, job.filters + slice * job.slice_size,
                     job.line, job.filter_size, operands->tensors[SHEAF_CONVOLUTION_KERNEL]);
    for (size_t image = first; image < end; image++) {
        list_windows(&job, gradient + image * size, (float *)operands->winners + image * size);
        for (size_t slice = 0; slice < job.canvas.slices; slice++) {
            memset(job.padded, 0, (job.canvas.size + LANES) * sizeof(float));
            add_windows_to_slice(&job, slice);
            copy_image(&job.canvas, slice, false, job.padded, input + image * input_size(shape));
        }
    }
}

static void choose_pooled_input_gradient(sheaf_convolution *convolution) {
    carver measure = {0};
    carve_for_pooled_input(&convolution->shape, &measure);
    convolution->run = run_pooled_input_gradient;
    convolution->parts = convolution->shape.images;
    convolution->scratch_size = measure.used;
}

#endif
