/* Splits a convolution or a pooling among the threads of a parallel pool. */
#include "kernels/parallel_images.h"

#include "base/random.h"
#include "kernels/windows.h"

#define DENSITY_SAMPLES 256
#define POOLED_TAPS_PER_COST 4
#define PLAIN_SLOWNESS 31
#define POOLING_SLOWNESS 3 /* of few channels, which leave vectors part empty */

/* How many times a window meets an element of the images. */
static size_t tap_count(const sheaf_windows *shape) {
    return shape->images * shape->down.windows * shape->across.windows * shape->down.taps *
           shape->across.taps * shape->channels;
}

size_t sheaf_convolution_cost(const sheaf_convolution *convolution) {
    return tap_count(&convolution->shape) * group_filters(&convolution->shape) /
           SHEAF_MULTIPLY_ADDS_PER_COST;
}

typedef struct running_convolution {
    const sheaf_convolution *convolution;
    const sheaf_convolution_operands *operands;
} running_convolution;

static void convolve_parts(const void *state, size_t first, size_t end, void *scratch) {
    const running_convolution *running = state;
    sheaf_convolution_operands operands = *running->operands;
    operands.scratch = scratch;
    running->convolution->run(running->convolution, &operands, first, end);
}

/* The share of the output's gradient that is not zero, from the same sample on any thread. */
static double estimate_density(const sheaf_windows *shape, const float *gradient) {
    size_t count = shape->images * output_size(shape), found = 0;
    for (size_t i = 0; i < DENSITY_SAMPLES; i++)
        found += gradient[sheaf_random_below(0, i, count)] != 0;
    return (double)found / DENSITY_SAMPLES;
}

void sheaf_convolve(sheaf_parallel_pool *pool, const sheaf_convolution *convolution,
                    const sheaf_convolution_operands *operands) {
    sheaf_convolution chosen = *convolution;
    if (chosen.sparse.run && !operands->accumulates &&
        estimate_density(&chosen.shape, operands->tensors[SHEAF_CONVOLUTION_OUTPUT]) <
            chosen.sparse.density) {
        chosen.run = chosen.sparse.run;
        chosen.parts = chosen.sparse.parts;
        chosen.is_paced = false;
        convolution = &chosen;
    }
    running_convolution running = {convolution, operands};
    sheaf_parallel_for parallel = {
        convolve_parts,
        &running,
        convolution->parts,
        convolution->scratch_size,
        sheaf_convolution_cost(convolution),
        .slowness = convolution->shape.dtype == SHEAF_FLOAT32 ? 0 : PLAIN_SLOWNESS,
        .pacing = convolution->is_paced || convolution->result == SHEAF_CONVOLUTION_KERNEL
                      ? SHEAF_PACED
                      : SHEAF_PARTLY_PACED};
    sheaf_parallel_for_run(pool, &parallel, operands->scratch);
}

static void pool_images(const void *state, size_t first, size_t end, void *scratch) {
    (void)scratch;
    const sheaf_pooling_call *call = state;
    sheaf_windows shape = call->shape;
    size_t step = first * shape.channels * sheaf_dtypes[shape.dtype].size;
    size_t in_images = step * shape.down.size * shape.across.size;
    size_t in_windows = step * shape.down.windows * shape.across.windows;
    bool unpools = sheaf_unpools(call->pooling);
    shape.images = end - first;
    sheaf_pooling_find(call->kernels, &call->shape, call->pooling)(
        &shape, (char *)call->out + (unpools ? in_images : in_windows),
        (const char *)call->in + (unpools ? in_windows : in_images),
        call->x ? (const char *)call->x + in_images : NULL);
}

void sheaf_pool(sheaf_parallel_pool *pool, const sheaf_pooling_call *call) {
    sheaf_parallel_for parallel = {pool_images,
                                   call,
                                   call->shape.images,
                                   0,
                                   tap_count(&call->shape) / POOLED_TAPS_PER_COST,
                                   .slowness = POOLING_SLOWNESS};
    sheaf_parallel_for_run(pool, &parallel, NULL);
}
