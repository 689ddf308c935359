/* Builds the vector kernels of images.h, and defines the table ISA_IMAGES that holds them. */
#ifndef SHEAF_KERNELS_SIMD_IMAGE_TABLE_H
#define SHEAF_KERNELS_SIMD_IMAGE_TABLE_H

#include "kernels/image_isa.h"
#include "kernels/simd/convolution.h"
#include "kernels/simd/kernel_gradient.h"
#include "kernels/simd/picked_gradient.h"
#include "kernels/simd/pooled_input_gradient.h"
#include "kernels/simd/pooled_kernel_gradient.h"
#include "kernels/simd/pooled_output.h"
#include "kernels/simd/pooling.h"
#include "kernels/simd/sparse_gradients.h"
#include "kernels/simd/winograd_kernel_gradient.h"

static void choose_output(sheaf_convolution *convolution) {
    if (!choose_winograd(convolution, run_winograd_output))
        choose_direct(convolution);
}

static void choose_pooled_output(sheaf_convolution *convolution) {
    convolution->parts = convolution->shape.images;
    if (!choose_winograd(convolution, run_winograd_pooled))
        choose_direct_pooled_output(convolution);
}

/* The direct kernels' lanes are the last axis of the result. The sparse ones run along the taps and
 * the channels, which is better if that axis leaves most of a vector empty. */
static bool is_narrow(const sheaf_windows *shape, size_t last_axis) {
    return shape->groups == 1 && last_axis <= least(4, LANES / 2);
}

/* Gives a gradient that has a dense kernel the sparse one too, if that can repay looking for zeros.
 */
static void offer_sparse(sheaf_convolution *convolution, bool by_winograd) {
    const double least_cost = 1e5, least_density = 0.02;
    sheaf_windows shape = convolution->shape;
    if (convolution->result == SHEAF_CONVOLUTION_INPUT) {
        shape.channels = convolution->shape.filters;
        shape.filters = convolution->shape.channels;
    }
    double cost = by_winograd ? winograd_cost(&shape, form_of(convolution)) : direct_cost(&shape);
    double density = density_for_cost(convolution, 0.9 * cost);
    if (shape.groups > 1 || cost < least_cost || density < least_density)
        return;
    sheaf_convolution sparse = *convolution;
    choose_sparse(&sparse);
    convolution->sparse.run = sparse.run;
    convolution->sparse.parts = sparse.parts;
    convolution->sparse.density = density;
    if (convolution->scratch_size < sparse.scratch_size)
        convolution->scratch_size = sparse.scratch_size;
}

static void choose_input_gradient(sheaf_convolution *convolution) {
    const sheaf_windows *shape = &convolution->shape;
    if (choose_winograd(convolution, run_winograd_input_gradient)) {
        offer_sparse(convolution, true);
    } else if (!is_narrow(shape, shape->channels) && output_size(shape) <= MOST_OFFSET) {
        choose_direct(convolution);
        offer_sparse(convolution, false);
    } else if (shape->groups == 1) {
        choose_sparse(convolution);
    }
}

static void choose_kernel_gradient(sheaf_convolution *convolution) {
    if (is_narrow(&convolution->shape, convolution->shape.filters)) {
        choose_sparse(convolution);
        return;
    }
    bool by_winograd = choose_winograd(convolution, run_winograd_kernel_gradient);
    if (!by_winograd)
        choose_direct_kernel_gradient(convolution);
    offer_sparse(convolution, by_winograd);
}

/* The costs are of a cell, in picks. Listing a term takes about four, and a vector of its patch
 * half of one, given the terms that a relu leaves out. */
static void choose_pooled_kernel_gradient(sheaf_convolution *convolution) {
    const sheaf_windows *shape = &convolution->shape;
    size_t row = shape->across.taps * shape->channels;
    size_t picking =
        shape->down.taps * row * divide_up(shape->filters, PICKED_FILTERS) * PICKED_VECTORS;
    size_t listing = shape->filters * (4 + shape->down.taps * divide_up(row, LANES) / 2);
    if (picking < listing)
        choose_picked_gradient(convolution);
    else
        choose_listed_kernel_gradient(convolution);
}

const sheaf_image_isa ISA_IMAGES = {
    .choose_convolution =
        {
            [SHEAF_CONVOLUTION_INPUT] = choose_input_gradient,
            [SHEAF_CONVOLUTION_KERNEL] = choose_kernel_gradient,
            [SHEAF_CONVOLUTION_OUTPUT] = choose_output,
        },
    .choose_pooled =
        {
            [SHEAF_CONVOLUTION_INPUT] = choose_pooled_input_gradient,
            [SHEAF_CONVOLUTION_KERNEL] = choose_pooled_kernel_gradient,
            [SHEAF_CONVOLUTION_OUTPUT] = choose_pooled_output,
        },
    .poolings =
        {
            [SHEAF_POOL_WINNERS] = pool_winners,
            [SHEAF_UNPOOL_WINNERS] = unpool_winners,
            [SHEAF_UNPOOL_POSITIVE_WINNERS] = unpool_positive,
            [SHEAF_POOL_AVERAGE] = pool_average,
            [SHEAF_UNPOOL_AVERAGE] = unpool_average,
        },
};

#endif
