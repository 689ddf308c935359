/* Both gradients of a convolution, from only those elements of the output's gradient that are not
 * zero. A relu leaves about half of them, and a max pooling a quarter at most.
 *
 * Each such element belongs to a window and a filter. It adds a multiple of the filter's run to the
 * window's for the input's gradient, and of the window's to the filter's for the kernel's. */
#ifndef SHEAF_KERNELS_SIMD_SPARSE_GRADIENTS_H
#define SHEAF_KERNELS_SIMD_SPARSE_GRADIENTS_H

#include "kernels/simd/strips.h"

typedef struct gradient_job {
    strip_layout layout;
    sparse_matrix sparse; /* of a band: windows by filters for the input, and else the reverse */
    float *runs;          /* [slices, filters, run] */
    size_t slice_size;
    float *strips;
    size_t strips_size;
    uint32_t *places;
} gradient_job;

static gradient_job carve_for_gradient(const sheaf_convolution *convolution, carver *from) {
    const sheaf_windows *shape = &convolution->shape;
    bool of_input = convolution->result == SHEAF_CONVOLUTION_INPUT;
    strip_layout layout = lay_out_strips(shape, of_input);
    size_t windows = layout.band * shape->across.windows;
    gradient_job job = {layout, .slice_size = shape->filters * layout.run,
                        .strips_size = layout.band * layout.columns * layout.width + LANES};
    job.sparse = of_input ? carve_sparse(from, windows, shape->filters)
                          : carve_sparse(from, shape->filters, windows);
    job.runs = carve(from, layout.slices * job.slice_size, sizeof(float));
    job.strips = carve(from, job.strips_size, sizeof(float));
    job.places = carve(from, layout.columns, sizeof(uint32_t));
    return job;
}

/* Also gives the band's part of the output's gradient, as windows by filters. */
static band band_at(const gradient_job *job, const sheaf_convolution_operands *operands,
                    size_t image, size_t top, dense_matrix *gradient) {
    const sheaf_windows *shape = job->layout.shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *output = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    size_t rows = least(job->layout.band, shape->down.windows - top);
    size_t across = shape->across.windows, filters = shape->filters;
    *gradient = (dense_matrix){output + image * output_size(shape) + top * across * filters,
                               rows * across, filters, filters, 1};
    return (band){input + image * input_size(shape), top, rows, job->strips, job->places};
}

static void add_to_input(const gradient_job *job, const band *at, dense_matrix gradient) {
    const strip_layout *layout = &job->layout;
    size_t across = layout->shape->across.windows;
    list_terms(&job->sparse, gradient);
    for (size_t slice = 0; slice < layout->slices; slice++) {
        memset(job->strips, 0, job->strips_size * sizeof(float));
        for (size_t row = 0; row < at->rows; row++) {
            sparse_product product = {&job->sparse,
                                      .top = row * across,
                                      .bottom = (row + 1) * across,
                                      .dense = job->runs + slice * job->slice_size,
                                      .out = job->strips + row * layout->columns * layout->width,
                                      .out_stride = layout->step * layout->width};
            add_sparse_product(product, layout->run);
        }
        move_band(UNPACK, layout, at, slice);
    }
}

static void run_input_gradient(const sheaf_convolution *convolution,
                               const sheaf_convolution_operands *operands, size_t first,
                               size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    gradient_job job = carve_for_gradient(convolution, &(carver){operands->scratch, 0});
    map_columns(&job.layout, job.places);
    for (size_t filter = 0; filter < shape->filters; filter++)
        job.sparse.offsets[filter] = (uint32_t)(filter * job.layout.run);
    memset(job.runs, 0, job.layout.slices * job.slice_size * sizeof(float));
    for (size_t slice = 0; slice < job.layout.slices; slice++)
        move_weights(PACK, &job.layout, job.runs + slice * job.slice_size,
                     operands->tensors[SHEAF_CONVOLUTION_KERNEL], slice);
    for (size_t image = first; image < end; image++) {
        for (size_t top = 0; top < shape->down.windows; top += job.layout.band) {
            sheaf_spend(SHEAF_PACE_WORK);
            dense_matrix gradient;
            band at = band_at(&job, operands, image, top, &gradient);
            if (top == 0)
                sheaf_paced_clear(at.image, input_size(shape) * sizeof(float));
            add_to_input(&job, &at, gradient);
        }
    }
}

static void add_to_kernel(const gradient_job *job, const band *at, dense_matrix gradient,
                          size_t first, size_t end) {
    size_t filters = gradient.columns;
    list_terms(&job->sparse, (dense_matrix){gradient.elements, filters, gradient.rows, 1, filters});
    for (size_t slice = first; slice < end; slice++) {
        memset(job->strips, 0, job->strips_size * sizeof(float));
        move_band(PACK, &job->layout, at, slice);
        sparse_product product = {&job->sparse, .bottom = filters, .dense = job->strips,
                                  .out = job->runs + slice * job->slice_size,
                                  .out_stride = job->layout.run};
        add_sparse_product(product, job->layout.run);
    }
}

static void run_kernel_gradient(const sheaf_convolution *convolution,
                                const sheaf_convolution_operands *operands, size_t first,
                                size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    gradient_job job = carve_for_gradient(convolution, &(carver){operands->scratch, 0});
    const strip_layout *layout = &job.layout;
    map_columns(layout, job.places);
    for (size_t i = 0; i < layout->band * shape->across.windows; i++)
        job.sparse.offsets[i] = run_start(layout, i);
    memset(job.runs + first * job.slice_size, 0, (end - first) * job.slice_size * sizeof(float));
    for (size_t image = 0; image < shape->images; image++) {
        for (size_t top = 0; top < shape->down.windows; top += layout->band) {
            sheaf_spend(SHEAF_PACE_WORK);
            dense_matrix gradient;
            band at = band_at(&job, operands, image, top, &gradient);
            add_to_kernel(&job, &at, gradient, first, end);
        }
    }
    for (size_t slice = first; slice < end; slice++)
        move_weights(UNPACK, layout, job.runs + slice * job.slice_size,
                     operands->tensors[SHEAF_CONVOLUTION_KERNEL], slice);
}

static void choose_sparse(sheaf_convolution *convolution) {
    carver measure = {0};
    size_t slices = carve_for_gradient(convolution, &measure).layout.slices;
    bool of_input = convolution->result == SHEAF_CONVOLUTION_INPUT;
    convolution->run = of_input ? run_input_gradient : run_kernel_gradient;
    convolution->parts = of_input ? convolution->shape.images : slices;
    convolution->scratch_size = measure.used;
}

/* The density at which it takes `cost`, in multiply-adds of vectors. Whatever the density, it lists
 * the gradient's elements, and copies a run for each window and for each filter. */
static double density_for_cost(const sheaf_convolution *convolution, double cost) {
    const sheaf_windows *shape = &convolution->shape;
    strip_layout layout = lay_out_strips(shape, convolution->result == SHEAF_CONVOLUTION_INPUT);
    double windows = (double)(shape->images * shape->down.windows * shape->across.windows);
    double filters = (double)shape->filters, vectors = (double)(layout.slices * layout.run) / LANES;
    double fixed = 4.5 * windows * filters + (4 * windows + 18 * filters) * vectors;
    return (cost - fixed) / ((LANES == 16 ? 1.8 : 1.5) * windows * filters * vectors);
}

#endif
