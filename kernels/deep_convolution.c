/* Keeps a float32 convolution with a very long sum accurate. The sum is cut into slices, which are
 * ordinary convolutions and add up in float64. A slice of a kernel's gradient has some whole
 * images, or some rows of windows of one. Any other slice has some rows of taps. */
#include "kernels/deep_convolution.h"

#include <string.h>

#include "kernels/parallel_images.h"
#include "kernels/totals.h"
#include "kernels/windows.h"

enum {
    MOST_WHOLE = 1 << 17, /* windows: a batch of 128 images of 32 by 32 keeps its single pass */
    SLICE_WINDOWS = 4096,
    SLICE_TAPS = 256
};

bool sheaf_is_deep(const sheaf_convolution *convolution) {
    const sheaf_windows *shape = &convolution->shape;
    if (convolution->result != SHEAF_CONVOLUTION_KERNEL)
        return has_long_sums(shape);
    return shape->dtype == SHEAF_FLOAT32 &&
           shape->images * shape->down.windows * shape->across.windows > MOST_WHOLE;
}

/* Images of one row are stored as images of one column are, which can be cut. */
static sheaf_windows upright(const sheaf_windows *shape) {
    sheaf_windows turned = *shape;
    if (shape->down.size == 1 && shape->down.windows == 1 && shape->down.taps == 1) {
        turned.down = shape->across;
        turned.across = shape->down;
    }
    return turned;
}

typedef struct slice {
    size_t image, row, tap; /* of its first window, and its first row of taps */
    size_t top;             /* the first row of pixels that it reads */
    sheaf_windows shape;    /* `down.size` is 0 if it reads only padding */
} slice;

static size_t clamped(size_t number, size_t least, size_t most) {
    return number < least ? least : number > most ? most : number;
}

/* Leaves a slice the rows of one image that its windows and taps read. */
static slice cropped(slice part) {
    sheaf_window_axis *down = &part.shape.down;
    size_t start = part.row * down->stride + part.tap * down->dilation;
    size_t end = start + (down->windows - 1) * down->stride + (down->taps - 1) * down->dilation + 1;
    size_t bottom = down->padding + down->size, first = clamped(start, down->padding, bottom);
    part.top = first - down->padding;
    part.shape.images = 1;
    down->size = clamped(end, down->padding, bottom) - first;
    down->padding = first > start ? first - start : 0;
    return part;
}

/* The slice that follows `last`, which is all zeros at first. */
static slice next_slice(const sheaf_windows *whole, sheaf_convolution_tensor result, slice last) {
    const sheaf_window_axis *down = &whole->down;
    slice next = {last.image, .shape = *whole};
    if (result == SHEAF_CONVOLUTION_KERNEL)
        next.row = last.row + last.shape.down.windows;
    else
        next.tap = last.tap + last.shape.down.taps;
    if (next.row == down->windows || next.tap == down->taps)
        next = (slice){last.image + last.shape.images, .shape = *whole};
    if (result != SHEAF_CONVOLUTION_KERNEL) {
        next.shape.down.taps = clamped(SLICE_TAPS / whole->across.taps, 1, down->taps - next.tap);
        return cropped(next);
    }
    size_t rows = clamped(SLICE_WINDOWS / whole->across.windows, 1, SLICE_WINDOWS);
    if (rows >= down->windows) {
        size_t images = rows / clamped(down->windows, 1, rows);
        next.shape.images = clamped(images, 0, whole->images - next.image);
        return next;
    }
    next.shape.down.windows = clamped(rows, 1, down->windows - next.row);
    return cropped(next);
}

#define EACH_SLICE(at, whole, result)                                                              \
    for (slice at = next_slice(whole, result, (slice){0}); (at).image < (whole)->images;           \
         (at) = next_slice(whole, result, at))

/* The elements of the kernel, or of one image of another tensor. */
static size_t count_of(const sheaf_windows *shape, sheaf_convolution_tensor tensor) {
    if (tensor == SHEAF_CONVOLUTION_KERNEL)
        return kernel_size(shape);
    return tensor == SHEAF_CONVOLUTION_INPUT ? input_size(shape) : output_size(shape);
}

/* The scratch has the totals, and then that of a slice. */
static size_t totals_size(const sheaf_convolution *convolution) {
    size_t size = count_of(&convolution->shape, convolution->result) * sizeof(sheaf_total);
    return (size + SHEAF_SCRATCH_ALIGNMENT - 1) / SHEAF_SCRATCH_ALIGNMENT * SHEAF_SCRATCH_ALIGNMENT;
}

size_t sheaf_deep_scratch(const sheaf_kernels *kernels, const sheaf_convolution *convolution) {
    sheaf_windows whole = upright(&convolution->shape);
    size_t most = 0;
    EACH_SLICE (at, &whole, convolution->result) {
        if (!at.shape.down.size)
            continue;
        size_t own = sheaf_convolution_choose(kernels, &at.shape, convolution->result).scratch_size;
        most = own > most ? own : most;
    }
    return totals_size(convolution) + most;
}

/* Where a slice's part of each tensor starts. */
static sheaf_convolution_operands parts_of(const sheaf_windows *whole, const slice *at,
                                           void *const *tensors) {
    const sheaf_window_axis *across = &whole->across;
    size_t x = at->image * input_size(whole) + at->top * across->size * whole->channels;
    size_t w = at->tap * across->taps * tap_size(whole);
    size_t y = at->image * output_size(whole) + at->row * across->windows * whole->filters;
    return (sheaf_convolution_operands){
        .tensors = {(float *)tensors[SHEAF_CONVOLUTION_INPUT] + x,
                    (float *)tensors[SHEAF_CONVOLUTION_KERNEL] + w,
                    (float *)tensors[SHEAF_CONVOLUTION_OUTPUT] + y}};
}

static void finish(const sheaf_windows *shape, const sheaf_convolution_operands *operands) {
    float *out = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    const float *bias = operands->bias;
    SHEAF_EACH_PACED (i, shape->images * output_size(shape), 1) {
        float sum = bias ? out[i] + bias[i % shape->filters] : out[i];
        out[i] = operands->relu && sum <= 0 ? 0 : sum;
    }
}

void sheaf_convolve_deep(sheaf_parallel_pool *pool, const sheaf_kernels *kernels,
                         const sheaf_convolution *convolution,
                         const sheaf_convolution_operands *operands) {
    sheaf_windows whole = upright(&convolution->shape);
    sheaf_convolution_tensor result = convolution->result;
    size_t count = count_of(&whole, result);
    sheaf_total *totals = operands->scratch;
    float *out = operands->tensors[result];
    sheaf_paced_clear(totals, count * sizeof *totals);
    EACH_SLICE (at, &whole, result) {
        if (at.shape.down.size) {
            sheaf_convolution own = sheaf_convolution_choose(kernels, &at.shape, result);
            sheaf_convolution_operands part = parts_of(&whole, &at, operands->tensors);
            part.scratch = (char *)totals + totals_size(convolution);
            sheaf_convolve(pool, &own, &part);
            sheaf_spend(SHEAF_PACE_WORK);
            const float *sums = part.tensors[result];
            sheaf_totals_add(SHEAF_FLOAT32, count_of(&at.shape, result), totals + (sums - out),
                             sums);
        }
        if (result != SHEAF_CONVOLUTION_KERNEL && at.tap + at.shape.down.taps == whole.down.taps) {
            sheaf_totals_read(SHEAF_FLOAT32, count, totals, out);
            sheaf_paced_clear(totals, count * sizeof *totals);
            out += count;
        }
    }
    if (result == SHEAF_CONVOLUTION_KERNEL)
        sheaf_totals_read(SHEAF_FLOAT32, count, totals, out);
    else if (result == SHEAF_CONVOLUTION_OUTPUT)
        finish(&whole, operands);
}
