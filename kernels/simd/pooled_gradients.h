/* The gradients of a pooled convolution. Only a cell's winner has any, so each element of the
 * pooled gradient that is not zero adds one multiple of a patch. */
#ifndef SHEAF_KERNELS_SIMD_POOLED_GRADIENTS_H
#define SHEAF_KERNELS_SIMD_POOLED_GRADIENTS_H

#include "kernels/simd/canvas.h"
#include "kernels/simd/patches.h"
#include "kernels/simd/transpose.h"

#define BLOCK_FLOATS 6144 /* most of a first-level cache */

INLINE uint32_t winner_at(const void *winners, size_t index) {
    uint32_t winner;
    memcpy(&winner, (const char *)winners + index * sizeof winner, sizeof winner);
    return winner;
}

/* A filter's gradient is a sum of the patches of the images that its winners cover. */
typedef struct kernel_job {
    canvas canvas;
    patch_shape patch;
    size_t block;       /* images that are held at once */
    size_t filter_size; /* in `sums` */
    float *padded, *sums;
    term *terms;
} kernel_job;

static kernel_job carve_for_pooled_kernel(const sheaf_windows *shape, carver *from) {
    kernel_job job = {carve_canvas(shape, from),
                      .patch = shape_patch(shape->down.taps, shape->across.taps * shape->channels)};
    job.block = BLOCK_FLOATS / (job.canvas.size + 2 * job.canvas.cells * shape->filters);
    job.block += !job.block;
    job.filter_size = job.patch.rows * job.patch.vectors * LANES;
    job.padded = carve(from, job.block * job.canvas.size + LANES, sizeof(float));
    job.sums = carve(from, shape->filters * job.filter_size, sizeof(float));
    job.terms = carve(from, job.block * job.canvas.cells, sizeof(term));
    return job;
}

static void add_to_filter(const kernel_job *job, const sheaf_convolution_operands *operands,
                          size_t filter, size_t first_image, size_t images) {
    const float *gradient = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    const void *winners = operands->winners;
    size_t filters = job->canvas.shape->filters, size = job->canvas.cells * filters;
    term *next = job->terms;
    for (size_t image = 0, at = first_image * size + filter; image < images; image++) {
        uint32_t start = (uint32_t)(image * job->canvas.size);
        _Pragma("GCC unroll 4") for (size_t end = at + size; at != end; at += filters) {
            next = append_term(next, gradient + at, start + winner_at(winners, at));
        }
    }
    add_patches(&job->patch,
                (patch_sum){job->terms, next, job->padded, job->canvas.line,
                            job->sums + filter * job->filter_size, job->patch.vectors * LANES});
}

static void run_pooled_kernel_gradient(const sheaf_convolution *convolution,
                                       const sheaf_convolution_operands *operands, size_t first,
                                       size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    kernel_job job = carve_for_pooled_kernel(shape, &(carver){operands->scratch, 0});
    memset(job.padded, 0, (job.block * job.canvas.size + LANES) * sizeof(float));
    memset(job.sums + first * job.filter_size, 0, (end - first) * job.filter_size * sizeof(float));
    for (size_t image = 0; image < shape->images; image += job.block) {
        size_t images = least(job.block, shape->images - image);
        for (size_t i = 0; i < images; i++)
            copy_image(&job.canvas, true, job.padded + i * job.canvas.size,
                       input + (image + i) * input_size(shape));
        for (size_t filter = first; filter < end; filter++)
            add_to_filter(&job, operands, filter, image, images);
    }
    size_t width = shape->across.taps * shape->channels;
    for (size_t row = 0; row < shape->down.taps; row++)
        transpose_strided(
            end - first, width, kernel + row * width * shape->filters + first, shape->filters,
            job.sums + first * job.filter_size + row * job.patch.vectors * LANES, job.filter_size);
}

static void choose_pooled_kernel_gradient(sheaf_convolution *convolution) {
    carver measure = {0};
    carve_for_pooled_kernel(&convolution->shape, &measure);
    convolution->run = run_pooled_kernel_gradient;
    convolution->parts = convolution->shape.filters;
    convolution->scratch_size = measure.used;
}

/* What a cell covers of the input's gradient is a sum of filters. Each is framed by zeros, so that
 * a patch of it can start a row or a pixel early, to put the filter where its winner is. */
typedef struct input_job {
    canvas canvas;
    patch_shape patch;
    size_t line, filter_size, framed_size; /* in `framed` */
    float *framed, *padded;
    term *terms;
    term **ends; /* of each cell's terms */
} input_job;

static input_job carve_for_pooled_input(const sheaf_windows *shape, carver *from) {
    size_t width = (shape->across.taps + 1) * shape->channels;
    input_job job = {carve_canvas(shape, from), .patch = shape_patch(shape->down.taps + 1, width)};
    job.line = job.patch.vectors * LANES;
    job.filter_size = job.patch.rows * job.line;
    job.framed_size = shape->filters * job.filter_size + job.line + shape->channels;
    job.framed = carve(from, job.framed_size, sizeof(float));
    job.padded = carve(from, job.canvas.size + LANES, sizeof(float));
    job.terms = carve(from, job.canvas.cells * shape->filters, sizeof(term));
    job.ends = carve(from, job.canvas.cells, sizeof(term *));
    return job;
}

static void list_winners(const input_job *job, const float *gradient, const void *winners) {
    const sheaf_windows *shape = job->canvas.shape;
    uint32_t line = (uint32_t)job->canvas.line, shortening = line - (uint32_t)job->line;
    uint32_t filter_size = (uint32_t)job->filter_size;
    term *next = job->terms;
    for (size_t cell = 0, at = 0; cell < job->canvas.cells; cell++) {
        uint32_t corner = job->canvas.corners[cell];
        uint32_t weights = (uint32_t)(job->line + shape->channels);
        for (size_t end = at + shape->filters; at < end; at++, weights += filter_size) {
            uint32_t shift = winner_at(winners, at) - corner;
            shift -= shortening & -(uint32_t)(shift >= line);
            next = append_term(next, gradient + at, weights - shift);
        }
        job->ends[cell] = next;
    }
}

static void run_pooled_input_gradient(const sheaf_convolution *convolution,
                                      const sheaf_convolution_operands *operands, size_t first,
                                      size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    const float *gradient = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    input_job job = carve_for_pooled_input(shape, &(carver){operands->scratch, 0});
    size_t width = shape->across.taps * shape->channels, size = job.canvas.cells * shape->filters;
    memset(job.framed, 0, job.framed_size * sizeof(float));
    for (size_t row = 0; row < shape->down.taps; row++)
        transpose_strided(width, shape->filters,
                          job.framed + (row + 1) * job.line + shape->channels, job.filter_size,
                          kernel + row * width * shape->filters, shape->filters);
    for (size_t image = first; image < end; image++) {
        list_winners(&job, gradient + image * size, (float *)operands->winners + image * size);
        memset(job.padded, 0, (job.canvas.size + LANES) * sizeof(float));
        for (size_t cell = 0; cell < job.canvas.cells; cell++)
            add_patches(&job.patch,
                        (patch_sum){cell ? job.ends[cell - 1] : job.terms, job.ends[cell],
                                    job.framed, job.line, job.padded + job.canvas.corners[cell],
                                    job.canvas.line});
        copy_image(&job.canvas, false, job.padded, input + image * input_size(shape));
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
