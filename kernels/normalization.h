/* Normalization and its gradient. One form serves layer, group, instance, batch and RMS
 * normalization, which differ in the axes that they average over. */
#ifndef SHEAF_KERNELS_NORMALIZATION_H
#define SHEAF_KERNELS_NORMALIZATION_H

#include "kernels/kernels.h"

/* A tensor as [blocks, rows, groups, width]. Each group of each block is normalized over its rows
 * and its width. A channel is a place in the last two axes. */
typedef struct sheaf_group_layout {
    size_t blocks, rows, groups, width;
} sheaf_group_layout;

/* With y = (x - mean) / sqrt(variance + epsilon), `out` is relu(y * gamma + beta + addend); or, if
 * there is a `gradient`, that of `x` given that of y * gamma. No size is zero. */
typedef struct sheaf_normalization {
    sheaf_dtype dtype;
    size_t rank;
    const int64_t *sizes;
    unsigned axes;    /* a bit for each that is averaged over */
    bool is_centered; /* otherwise the mean is taken as zero */
    double epsilon;
    const void *x, *gradient;
    void *out; /* it may be `gradient`, or without one `x` */

    /* These may be left out, and must be unless sheaf_normalization_fuses. */
    size_t channels;
    const float *gamma, *beta; /* [channels], repeated along `x` */
    const float *addend;
    bool relu;
    const float *gate; /* `gradient` counts as zero where this is not positive */
    float *sums;       /* [2, channels]: receives the gradients of gamma and beta */
    float *moments[2]; /* receive each group's sum, and its sum of squared deviations */
} sheaf_normalization;

/* For one instruction set, on float32. `run` does the blocks from `first` up to `end`, and adds to
 * `sums` unless that is NULL. */
typedef struct sheaf_normalization_kernel {
    void (*run)(const sheaf_normalization *all, sheaf_group_layout layout, size_t first, size_t end,
                float *sums, void *scratch);
    size_t (*scratch_size)(sheaf_group_layout layout);
} sheaf_normalization_kernel;

/* These two read only the dtype, the sizes, the axes and `channels`. */
bool sheaf_normalization_fuses(const sheaf_kernels *kernels, const sheaf_normalization *all);
size_t sheaf_normalization_scratch(const sheaf_kernels *kernels, const sheaf_normalization *all);

void sheaf_normalize(const sheaf_kernels *kernels, const sheaf_normalization *all, void *scratch,
                     sheaf_parallel_pool *pool);

/* On either float dtype, and along any axes. */
size_t sheaf_scalar_normalization_scratch(const sheaf_normalization *all);
void sheaf_scalar_normalize(const sheaf_normalization *all, void *scratch);

#endif
