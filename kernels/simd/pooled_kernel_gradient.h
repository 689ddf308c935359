/* The gradient of a pooled convolution's kernel. Only a cell's winner has any, so each element of
 * the pooled gradient that is not zero adds a multiple of the winner's patch to its filter. */
#ifndef SHEAF_KERNELS_SIMD_POOLED_KERNEL_GRADIENT_H
#define SHEAF_KERNELS_SIMD_POOLED_KERNEL_GRADIENT_H

#include "kernels/simd/patches.h"

#define BLOCK_FLOATS 6144 /* half of a first-level cache, or more */

typedef struct kernel_job {
    padded_image padded_image;
    patch_shape patch;
    size_t block;             /* images that are held at once */
    size_t line, filter_size; /* in `sums` */
    float *padded;
    float *sums; /* [slices, filters, patch] */
    term *terms; /* `capacity` for each filter */
    term **ends;
    size_t capacity;
} kernel_job;

static kernel_job carve_for_pooled_kernel(const sheaf_windows *shape, carver *from) {
    size_t pixel = patch_pixel(shape);
    kernel_job job = {carve_padded_image(shape, pixel, from),
                      .patch = shape_patch(shape->down.taps, shape->across.taps * pixel)};
    job.block = job.padded_image.size < BLOCK_FLOATS ? BLOCK_FLOATS / job.padded_image.size : 1;
    job.line = job.patch.vectors * LANES;
    job.filter_size = job.patch.rows * job.line;
    job.capacity = list_capacity(job.block * job.padded_image.cells);
    job.padded = carve(from, job.block * job.padded_image.size + LANES, sizeof(float));
    job.sums =
        carve(from, job.padded_image.slices * shape->filters * job.filter_size, sizeof(float));
    job.terms = carve(from, shape->filters * job.capacity, sizeof(term));
    job.ends = carve(from, shape->filters, sizeof(term *));
    return job;
}

INLINE float *sums_of(const kernel_job *job, size_t slice, size_t filter) {
    return job->sums + (slice * job->padded_image.shape->filters + filter) * job->filter_size;
}

/* Lists the terms of `count` filters side by side, since each list waits for its own last term. */
INLINE void list_filters(size_t count, const kernel_job *job, size_t filter, const float *gradient,
                         const float *winners, size_t images) {
    padded_image on = job->padded_image;
    size_t filters = on.shape->filters, at = filter;
    term *next[ROWS_LISTED_TOGETHER];
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        next[i] = job->terms + (filter + i) * job->capacity;
    }
    for (size_t image = 0; image < images; image++) {
        for (size_t cell = 0; cell < on.cells; cell++, at += filters) {
            uint32_t corner = (uint32_t)(image * on.size) + on.corners[cell];
            term found[ROWS_LISTED_TOGETHER];
            UNROLLED
            for (size_t i = 0; i < count; i++) {
                found[i] =
                    (term){gradient[at + i], corner + on.members[winner_at(winners, at + i)]};
            }
            UNROLLED
            for (size_t i = 0; i < count; i++) {
                next[i] = append_term(next[i], found[i]);
            }
        }
    }
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        job->ends[filter + i] = next[i];
    }
}

static void add_block(const kernel_job *job, const sheaf_convolution_operands *operands,
                      size_t image, size_t first, size_t end) {
    const sheaf_windows *shape = job->padded_image.shape;
    size_t images = least(job->block, shape->images - image), filter = first;
    size_t start = image * job->padded_image.cells * shape->filters;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *gradient = (float *)operands->tensors[SHEAF_CONVOLUTION_OUTPUT] + start;
    const float *winners = (float *)operands->winners + start;
    for (; filter + ROWS_LISTED_TOGETHER <= end; filter += ROWS_LISTED_TOGETHER)
        list_filters(ROWS_LISTED_TOGETHER, job, filter, gradient, winners, images);
    for (; filter < end; filter++)
        list_filters(1, job, filter, gradient, winners, images);
    for (size_t slice = 0; slice < job->padded_image.slices; slice++) {
        for (size_t i = 0; i < images; i++)
            copy_image(&job->padded_image, slice, true, job->padded + i * job->padded_image.size,
                       input + (image + i) * input_size(shape));
        for (filter = first; filter < end; filter++)
            add_patches(&job->patch,
                        (patch_sum){job->terms + filter * job->capacity, job->ends[filter],
                                    job->padded, job->padded_image.line,
                                    sums_of(job, slice, filter), job->line});
    }
}

static void run_listed_kernel_gradient(const sheaf_convolution *convolution,
                                       const sheaf_convolution_operands *operands, size_t first,
                                       size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    kernel_job job = carve_for_pooled_kernel(shape, &(carver){operands->scratch, 0});
    sheaf_paced_clear(job.padded, (job.block * job.padded_image.size + LANES) * sizeof(float));
    for (size_t slice = 0; slice < job.padded_image.slices; slice++)
        memset(sums_of(&job, slice, first), 0, (end - first) * job.filter_size * sizeof(float));
    for (size_t image = 0; image < shape->images; image += job.block, sheaf_spend(SHEAF_PACE_WORK))
        add_block(&job, operands, image, first, end);
    for (size_t slice = 0; slice < job.padded_image.slices; slice++)
        move_filters(&job.padded_image, slice, false, end - first, sums_of(&job, slice, first),
                     job.line, job.filter_size, kernel + first);
}

static void choose_listed_kernel_gradient(sheaf_convolution *convolution) {
    carver measure = {0};
    carve_for_pooled_kernel(&convolution->shape, &measure);
    convolution->run = run_listed_kernel_gradient;
    convolution->parts = convolution->shape.filters;
    convolution->scratch_size = measure.used;
}

#endif
