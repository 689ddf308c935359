/* Lowering for tensors whose sizes are all known.
 *
 * Exporters spell out every broadcast and transpose. These functions undo them where they can, so
 * that the kernels and the patterns meet what a person would have written. The importer has checked
 * that each list has one item for each axis, and that axes are in range. */
#ifndef SHEAF_IMPORTERS_COMMON_FIXED_H
#define SHEAF_IMPORTERS_COMMON_FIXED_H

#include "importers/common/lowering.h"

/* Sizes or axes. */
typedef struct sheaf_dims {
    size_t count;
    int64_t at[SHEAF_MAX_RANK];
} sheaf_dims;

#define DIMS(...) ((sheaf_dims){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* Lists: layout.c. One that would be too long fails the builder. */

void sheaf_dims_add(sheaf_lowering *call, sheaf_dims *list, int64_t item);
sheaf_dims sheaf_dims_join(sheaf_lowering *call, sheaf_dims first, sheaf_dims second);
sheaf_dims sheaf_dims_of_type(const sheaf_type *tensor);
sheaf_dims sheaf_dims_part(sheaf_dims list, size_t first, size_t end);
sheaf_dims sheaf_dims_pick(sheaf_dims list, sheaf_dims places);
sheaf_dims sheaf_dims_filled(size_t count, int64_t item);
sheaf_dims sheaf_dims_inverse(sheaf_dims order);
int64_t sheaf_dims_product(sheaf_dims sizes); /* INT64_MAX if it is more */
bool sheaf_dims_equal(sheaf_dims a, sheaf_dims b);

/* A bit for each axis, and the axes below `rank` that have one. */
unsigned sheaf_dims_bits(sheaf_dims axes);
sheaf_dims sheaf_dims_of_bits(unsigned bits, size_t rank);

static inline sheaf_dims sizes_of(const sheaf_node *tensor) {
    return tensor ? sheaf_dims_of_type(tensor->type) : (sheaf_dims){0};
}

static inline sheaf_node *listed(sheaf_lowering *call, sheaf_dims list) {
    return sheaf_build_sizes(call->builder, list.count, list.at);
}

/* Moving elements: layout.c. */

sheaf_node *sheaf_fixed_reshape(sheaf_lowering *call, sheaf_node *x, sheaf_dims sizes);
sheaf_node *sheaf_fixed_broadcast(sheaf_lowering *call, sheaf_node *x, sheaf_dims sizes);
sheaf_node *sheaf_fixed_transpose(sheaf_lowering *call, sheaf_node *x, sheaf_dims order);
sheaf_node *sheaf_fixed_flip(sheaf_lowering *call, sheaf_node *x, unsigned axes);

/* `x` with its axes at `places` among `rank`, and the others of size 1. */
sheaf_node *sheaf_fixed_place(sheaf_lowering *call, sheaf_node *x, sheaf_dims places, size_t rank);

/* 0, 1, 2, ... along `axis` of a tensor of this rank, whose other sizes are 1. */
sheaf_node *sheaf_fixed_iota(sheaf_lowering *call, sheaf_dtype dtype, int64_t count, size_t axis,
                             size_t rank);

sheaf_node *sheaf_fixed_slice(sheaf_lowering *call, sheaf_node *x, sheaf_dims starts,
                              sheaf_dims sizes, sheaf_dims strides);
sheaf_node *sheaf_fixed_slice_axis(sheaf_lowering *call, sheaf_node *x, size_t axis, int64_t start,
                                   int64_t size, int64_t stride);

/* One axis of a window that slides over a tensor. The tensor's elements are first set `spread`
 * apart and padded; a negative padding crops. */
typedef struct sheaf_sliding {
    int64_t before, after, spread;
    int64_t taps, stride, dilation;
} sheaf_sliding;

#define SHEAF_NO_SLIDING ((sheaf_sliding){0, 0, 1, 1, 1, 1})

/* Each number is below 2^31. The size after padding may be negative. */
int64_t sheaf_sliding_padded(sheaf_sliding axis, int64_t size);
int64_t sheaf_sliding_count(sheaf_sliding axis, int64_t size);

/* Spreads and pads each axis with the scalar `filler`. */
sheaf_node *sheaf_fixed_pad(sheaf_lowering *call, sheaf_node *x, sheaf_node *filler,
                            const sheaf_sliding *axes);

/* What `x` repeats; and what it is a transpose of, in `*order`. Each is `x` if there is none. */
sheaf_node *sheaf_fixed_unbroadcast(sheaf_node *x);
sheaf_node *sheaf_fixed_untranspose(sheaf_node *x, sheaf_dims *order);

/* Takes the broadcasts, and any transpose that they share, off the inputs of an elementwise op.
 * Returns the order by which to transpose its result, or none; that is then broadcast. */
sheaf_dims sheaf_fixed_peel(sheaf_lowering *call, sheaf_dims sizes);

/* Products and convolutions: products.c. */

typedef struct sheaf_factor {
    sheaf_node *tensor;
    sheaf_dims batch, summed; /* axes, which correspond to those of the other factor */
} sheaf_factor;

/* The result has the batch axes, then the other axes of `a`, and then those of `b`. */
sheaf_node *sheaf_fixed_product(sheaf_lowering *call, sheaf_factor a, sheaf_factor b);

/* `x` is [n, ..., channels] and `kernel` is [..., channels / groups, filters], of floats. The
 * result is [n / batch_groups, ..., filters], and none of the three is empty. */
typedef struct sheaf_general_convolution {
    sheaf_node *x, *kernel;
    const sheaf_sliding *axes;
    int64_t groups, batch_groups; /* one of them is 1 */
} sheaf_general_convolution;

sheaf_node *sheaf_fixed_convolve(sheaf_lowering *call, sheaf_general_convolution given);

/* Loops: loops.c. */

/* `x` with `row`, which has a first axis of 1, at the scalar `index`. */
sheaf_node *sheaf_fixed_set_row(sheaf_lowering *call, sheaf_node *x, sheaf_node *index,
                                sheaf_node *row);

/* Replaces each item of `state` with its next value. `number` is an int32 that counts from 0. */
typedef void (*sheaf_loop_step)(sheaf_lowering *call, const void *user_data, sheaf_node *number,
                                sheaf_node **state);

/* Replaces `state` with what `steps` steps make of it, as a `scan`. A tensor whose rows the steps
 * gather in turn becomes its input, and one whose rows they set in turn becomes its output. */
void sheaf_fixed_loop(sheaf_lowering *call, int32_t steps, size_t count, sheaf_node **state,
                      sheaf_loop_step step, const void *user_data);

#endif
