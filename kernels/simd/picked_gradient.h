/* The gradient of a pooled convolution's kernel, where a filter has too few weights to be worth a
 * list of terms. Each lane is a filter, and picks from a quad the pixel under its own winner. */
#ifndef SHEAF_KERNELS_SIMD_PICKED_GRADIENT_H
#define SHEAF_KERNELS_SIMD_PICKED_GRADIENT_H

#include "kernels/simd/cell_quads.h"

#define PICKED_WEIGHTS 9 /* in a tile, which is also a part of the result */
#define PICKED_VECTORS (REGISTERS == 32 ? 2 : 1)
#define PICKED_FILTERS ((size_t)PICKED_VECTORS * LANES)

typedef struct picked_job {
    cell_quads pixels;
    float *kernel;
    const float *gradient, *winners; /* of one image */
} picked_job;

/* The last vector has `rest` filters. A last tile that is short of weights repeats one. */
INLINE void picked_tile(size_t vectors, const picked_job *job, size_t top, size_t left,
                        size_t rest) {
    const padded_image *on = &job->pixels.padded_image;
    size_t filters = on->shape->filters, weights = least(job->pixels.depth - top, PICKED_WEIGHTS);
    floats sums[PICKED_WEIGHTS][PICKED_VECTORS] = {0};
    const float *quads[PICKED_WEIGHTS];
    UNROLLED
    for (size_t i = 0; i < PICKED_WEIGHTS; i++) {
        quads[i] = job->pixels.quads + job->pixels.steps[top + least(i, weights - 1)];
        OPAQUE(quads[i]);
    }
    for (size_t cell = 0, at = left; cell < on->cells; cell++, at += filters) {
        size_t corner = (size_t)on->corners[cell] * CELL_WINDOWS;
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            size_t count = v + 1 < vectors ? LANES : rest;
            floats gradient = load_some(job->gradient + at + v * LANES, count);
            ints winners = (ints)load_some(job->winners + at + v * LANES, count);
            UNROLLED
            for (size_t i = 0; i < PICKED_WEIGHTS; i++) {
                floats pixels = pick_of_quad(quads[i] + corner, winners);
                sums[i][v] = multiply_add(gradient, pixels, sums[i][v]);
            }
        }
    }
    UNROLLED
    for (size_t i = 0; i < PICKED_WEIGHTS * vectors; i++) {
        size_t weight = i / vectors, v = i % vectors;
        if (weight < weights)
            add_some(job->kernel + (top + weight) * filters + left + v * LANES, sums[weight][v],
                     v + 1 < vectors ? LANES : rest);
    }
}

static void pick_for_weights(const picked_job *restrict job, size_t top) {
    size_t filters = job->pixels.padded_image.shape->filters, left = 0;
    for (; left + PICKED_FILTERS <= filters; left += PICKED_FILTERS)
        picked_tile(PICKED_VECTORS, job, top, left, LANES);
    for (; left < filters; left += LANES)
        picked_tile(1, job, top, left, least(filters - left, LANES));
}

static void run_picked_gradient(const sheaf_convolution *convolution,
                                const sheaf_convolution_operands *operands, size_t first,
                                size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    picked_job job = {carve_quads(shape, &(carver){operands->scratch, 0}),
                      .kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL]};
    size_t top = first * PICKED_WEIGHTS, bottom = least(end * PICKED_WEIGHTS, job.pixels.depth);
    prepare_quads(&job.pixels);
    memset(job.kernel + top * shape->filters, 0, (bottom - top) * shape->filters * sizeof(float));
    for (size_t image = 0; image < shape->images; image++) {
        sheaf_spend(SHEAF_PACE_WORK);
        size_t at = image * cell_count(shape) * shape->filters;
        job.gradient = (float *)operands->tensors[SHEAF_CONVOLUTION_OUTPUT] + at;
        job.winners = (float *)operands->winners + at;
        fill_quads(&job.pixels, input + image * input_size(shape));
        for (size_t weight = top; weight < bottom; weight += PICKED_WEIGHTS)
            pick_for_weights(&job, weight);
    }
}

static void choose_picked_gradient(sheaf_convolution *convolution) {
    carver measure = {0};
    size_t depth = carve_quads(&convolution->shape, &measure).depth;
    convolution->run = run_picked_gradient;
    convolution->parts = divide_up(depth, PICKED_WEIGHTS);
    convolution->scratch_size = measure.used;
}

#endif
