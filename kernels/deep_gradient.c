/* The windows are cut into slices: some whole images, or some rows of one. Each gives an ordinary
 * gradient, and they add up in float64. */
#include "kernels/deep_gradient.h"

#include <string.h>

#include "kernels/image_chores.h"
#include "kernels/totals.h"
#include "kernels/windows.h"

enum {
    MOST_WHOLE = 1 << 17, /* windows: a batch of 128 images of 32 by 32 keeps its single pass */
    SLICE = 4096
};

bool sheaf_is_deep_gradient(const sheaf_windows *shape, sheaf_convolution_tensor result) {
    return result == SHEAF_CONVOLUTION_KERNEL && shape->dtype == SHEAF_FLOAT32 &&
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
    size_t image, row;   /* of its first window */
    size_t top;          /* the first row of pixels that it reads */
    sheaf_windows shape; /* `down.size` is 0 if it reads only padding */
} slice;

static size_t clamped(size_t number, size_t least, size_t most) {
    return number < least ? least : number > most ? most : number;
}

/* The slice that follows `last`, which is all zeros at first. */
static slice next_slice(const sheaf_windows *whole, slice last) {
    const sheaf_sweep *down = &whole->down;
    slice next = {last.image, last.row + last.shape.down.windows, .shape = *whole};
    if (next.row == down->windows)
        next = (slice){last.image + last.shape.images, .shape = *whole};
    size_t rows = clamped(SLICE / whole->across.windows, 1, SLICE);
    if (rows >= down->windows) {
        size_t images = rows / clamped(down->windows, 1, rows);
        next.shape.images = clamped(images, 0, whole->images - next.image);
        return next;
    }
    rows = clamped(rows, 1, down->windows - next.row);
    size_t start = next.row * down->stride, bottom = down->padding + down->size;
    size_t end = start + (rows - 1) * down->stride + (down->taps - 1) * down->dilation + 1;
    size_t first = clamped(start, down->padding, bottom);
    next.top = first - down->padding;
    next.shape.images = 1;
    next.shape.down.windows = rows;
    next.shape.down.size = clamped(end, down->padding, bottom) - first;
    next.shape.down.padding = first > start ? first - start : 0;
    return next;
}

#define EACH_SLICE(at, whole)                                                                      \
    for (slice at = next_slice(whole, (slice){0}); (at).image < (whole)->images;                   \
         (at) = next_slice(whole, at))

static size_t weight_count(const sheaf_windows *shape) {
    return shape->down.taps * shape->across.taps * shape->channels * shape->filters;
}

/* The scratch has the totals, and then that of a slice. */
static size_t totals_size(const sheaf_windows *shape) {
    size_t size = weight_count(shape) * sizeof(sheaf_total);
    return (size + SHEAF_SCRATCH_ALIGNMENT - 1) / SHEAF_SCRATCH_ALIGNMENT * SHEAF_SCRATCH_ALIGNMENT;
}

size_t sheaf_deep_gradient_scratch(const sheaf_kernels *kernels, const sheaf_windows *shape) {
    sheaf_windows whole = upright(shape);
    size_t most = 0;
    EACH_SLICE (at, &whole) {
        if (!at.shape.down.size)
            continue;
        size_t own =
            sheaf_convolution_choose(kernels, &at.shape, SHEAF_CONVOLUTION_KERNEL).scratch_size;
        most = own > most ? own : most;
    }
    return totals_size(shape) + most;
}

void sheaf_deep_gradient(sheaf_crew *crew, const sheaf_kernels *kernels, const sheaf_windows *shape,
                         const sheaf_convolution_operands *operands) {
    sheaf_windows whole = upright(shape);
    float *x = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    float *g = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    void *out = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    sheaf_convolution_operands part = *operands;
    part.scratch = (char *)operands->scratch + totals_size(shape);
    memset(operands->scratch, 0, totals_size(shape));
    EACH_SLICE (at, &whole) {
        if (!at.shape.down.size)
            continue;
        part.tensors[SHEAF_CONVOLUTION_INPUT] =
            x + at.image * input_size(&whole) + at.top * whole.across.size * whole.channels;
        part.tensors[SHEAF_CONVOLUTION_OUTPUT] =
            g + at.image * output_size(&whole) + at.row * whole.across.windows * whole.filters;
        sheaf_convolution own =
            sheaf_convolution_choose(kernels, &at.shape, SHEAF_CONVOLUTION_KERNEL);
        sheaf_convolve(crew, &own, &part);
        sheaf_totals_add(SHEAF_FLOAT32, weight_count(shape), operands->scratch, out);
    }
    sheaf_totals_read(SHEAF_FLOAT32, weight_count(shape), operands->scratch, out);
}
