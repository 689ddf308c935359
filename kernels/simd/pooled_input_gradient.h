/* The gradient of a pooled convolution's input. Each window adds to what it covers a multiple of
 * each filter for which it won.
 *
 * A small filter does not repay a visit to the padded image for each window. A cell's windows then
 * share one list of terms, and one patch, which is a row and a pixel larger. Each filter is framed
 * by zeros, so that a term can start that much early, to put the filter under its winner. */
#ifndef SHEAF_KERNELS_SIMD_POOLED_INPUT_GRADIENT_H
#define SHEAF_KERNELS_SIMD_POOLED_INPUT_GRADIENT_H

#include "kernels/simd/patches.h"

/* What a list of terms is added to. */
typedef struct target {
    patch_shape patch;
    size_t weights, place; /* where it starts in a filter, and on the padded image */
} target;

typedef struct input_job {
    padded_image padded_image;
    bool framed;
    size_t margin, line, filter_size, slice_size; /* in `filters`; the margin is the first frame */
    float *filters, *padded;
    size_t lists, capacity;
    target *targets;
    term *terms; /* `capacity` for each list */
    term **ends;
} input_job;

/* The visits that a cell saves are worth this many vectors in the frames of all its filters. */
#define MOST_FRAME_VECTORS 256

INLINE size_t patch_vectors(const sheaf_windows *shape, size_t frame) {
    size_t row = (shape->across.taps + frame) * shape->channels;
    return (shape->down.taps + frame) * divide_up(row, LANES);
}

INLINE bool suits_frames(const sheaf_windows *shape) {
    size_t frame = patch_vectors(shape, 1) - patch_vectors(shape, 0);
    return shape->channels < LANES && shape->filters * frame <= MOST_FRAME_VECTORS;
}

static input_job carve_for_pooled_input(const sheaf_windows *shape, carver *from) {
    input_job job = {carve_padded_image(shape, patch_pixel(shape), from),
                     .framed = suits_frames(shape), .capacity = list_capacity(shape->filters)};
    job.line = round_up((shape->across.taps + job.framed) * job.padded_image.pixel, LANES);
    job.margin = job.framed ? 2 * job.line : 0;
    job.filter_size = (shape->down.taps + job.framed) * job.line;
    job.slice_size = job.margin + shape->filters * job.filter_size;
    job.lists = job.padded_image.cells * (job.framed ? 1 : CELL_WINDOWS);
    job.filters = carve(from, job.padded_image.slices * job.slice_size, sizeof(float));
    job.padded = carve(from, job.padded_image.size + LANES, sizeof(float));
    job.targets = carve(from, job.lists, sizeof(target));
    job.terms = carve(from, job.lists * job.capacity, sizeof(term));
    job.ends = carve(from, job.lists, sizeof(term *));
    return job;
}

static void aim_at_cells(const input_job *job) {
    patch_shape patch = shape_patch(job->padded_image.shape->down.taps + 1, job->line);
    for (size_t cell = 0; cell < job->lists; cell++)
        job->targets[cell] = (target){patch, 0, job->padded_image.corners[cell]};
}

/* Leaves out the rows, and the whole vectors, that lie in the padding. */
static void aim_at_windows(const input_job *job) {
    const padded_image *on = &job->padded_image;
    size_t cells_across = on->shape->across.windows / 2;
    for (size_t i = 0; i < job->lists; i++) {
        size_t cell = i / CELL_WINDOWS, member = i % CELL_WINDOWS;
        tap_range down = taps_inside(&on->shape->down, cell / cells_across * 2 + member / 2);
        tap_range across = taps_inside(&on->shape->across, cell % cells_across * 2 + member % 2);
        size_t left = across.first * on->pixel / LANES * LANES;
        size_t width = (across.first + across.count) * on->pixel - left;
        job->targets[i] =
            (target){width ? shape_patch(down.count, width) : (patch_shape){0},
                     down.first * job->line + left,
                     on->corners[cell] + on->members[member] + down.first * on->line + left};
    }
}

static void list_for_cells(const input_job *job, const float *gradient, const float *winners) {
    size_t filters = job->padded_image.shape->filters;
    uint32_t filter_size = (uint32_t)job->filter_size, starts[CELL_WINDOWS];
    for (size_t i = 0; i < CELL_WINDOWS; i++)
        starts[i] = (uint32_t)(job->margin - i / 2 * job->line - i % 2 * job->padded_image.pixel);
    for (size_t cell = 0; cell < job->lists; cell++, gradient += filters, winners += filters) {
        term *next = job->terms + cell * job->capacity;
        for (uint32_t filter = 0; filter < filters; filter++) {
            uint32_t offset = filter * filter_size + starts[winner_at(winners, filter)];
            next = append_term(next, (term){gradient[filter], offset});
        }
        job->ends[cell] = next;
    }
}

static void list_for_windows(const input_job *job, const float *gradient, const float *winners) {
    size_t filters = job->padded_image.shape->filters, capacity = job->capacity;
    uint32_t filter_size = (uint32_t)job->filter_size;
    for (size_t cell = 0; cell < job->padded_image.cells;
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

static void add_lists_to_slice(const input_job *job, size_t slice) {
    const float *filters = job->filters + slice * job->slice_size;
    for (size_t i = 0; i < job->lists; i++) {
        const target *at = &job->targets[i];
        add_patches(&at->patch,
                    (patch_sum){job->terms + i * job->capacity, job->ends[i], filters + at->weights,
                                job->line, job->padded + at->place, job->padded_image.line});
    }
}

static void run_pooled_input_gradient(const sheaf_convolution *convolution,
                                      const sheaf_convolution_operands *operands, size_t first,
                                      size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *gradient = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    const float *winners = operands->winners;
    input_job job = carve_for_pooled_input(shape, &(carver){operands->scratch, 0});
    size_t size = job.padded_image.cells * shape->filters;
    (job.framed ? aim_at_cells : aim_at_windows)(&job);
    memset(job.filters, 0, job.padded_image.slices * job.slice_size * sizeof(float));
    for (size_t slice = 0; slice < job.padded_image.slices; slice++)
        move_filters(&job.padded_image, slice, true, shape->filters,
                     job.filters + slice * job.slice_size + job.margin, job.line, job.filter_size,
                     operands->tensors[SHEAF_CONVOLUTION_KERNEL]);
    for (size_t image = first; image < end; image++) {
        sheaf_spend(SHEAF_PACE_WORK);
        size_t at = image * size;
        (job.framed ? list_for_cells : list_for_windows)(&job, gradient + at, winners + at);
        for (size_t slice = 0; slice < job.padded_image.slices; slice++) {
            sheaf_paced_clear(job.padded, (job.padded_image.size + LANES) * sizeof(float));
            add_lists_to_slice(&job, slice);
            copy_image(&job.padded_image, slice, false, job.padded,
                       input + image * input_size(shape));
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
