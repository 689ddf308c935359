/* Which pixels a window covers. */
#ifndef SHEAF_KERNELS_WINDOWS_H
#define SHEAF_KERNELS_WINDOWS_H

#include "kernels/images.h"

/* The taps of a window that lie inside the image, along one axis. */
typedef struct tap_range {
    size_t first, count;
    size_t place; /* of the first */
} tap_range;

/* How many of a window's taps lie before `limit`. Both count from the start of the padding. */
static inline size_t taps_before(const sheaf_window_axis *axis, size_t start, size_t limit) {
    if (start >= limit)
        return 0;
    if (start + (axis->taps - 1) * axis->dilation < limit)
        return axis->taps;
    return (limit - start - 1) / axis->dilation + 1;
}

static inline tap_range taps_inside(const sheaf_window_axis *axis, size_t window) {
    size_t start = window * axis->stride, first = taps_before(axis, start, axis->padding);
    size_t count = taps_before(axis, start, axis->padding + axis->size) - first;
    return count ? (tap_range){first, count, start + first * axis->dilation - axis->padding}
                 : (tap_range){0};
}

/* Elements in one image of the input, and in one of the output. */
static inline size_t input_size(const sheaf_windows *shape) {
    return shape->down.size * shape->across.size * shape->channels;
}

static inline size_t output_size(const sheaf_windows *shape) {
    return shape->down.windows * shape->across.windows * shape->filters;
}

static inline size_t group_channels(const sheaf_windows *shape) {
    return shape->channels / shape->groups;
}

static inline size_t group_filters(const sheaf_windows *shape) {
    return shape->filters / shape->groups;
}

/* Weights in one tap of the kernel, and in all of it. */
static inline size_t tap_size(const sheaf_windows *shape) {
    return group_channels(shape) * shape->filters;
}

static inline size_t kernel_size(const sheaf_windows *shape) {
    return shape->down.taps * shape->across.taps * tap_size(shape);
}

/* Visits the windows of a range of images in order. */
typedef struct window {
    size_t image, row, column;
    tap_range down, across;
    size_t input, output; /* the first element of its first tap inside, and of its result */
} window;

static inline void locate_window(const sheaf_windows *shape, window *at) {
    at->across = taps_inside(&shape->across, at->column);
    size_t line = at->image * shape->down.size + at->down.place;
    at->input = (line * shape->across.size + at->across.place) * shape->channels;
}

static inline window first_window(const sheaf_windows *shape, size_t image) {
    window at = {image, .down = taps_inside(&shape->down, 0), .output = image * output_size(shape)};
    locate_window(shape, &at);
    return at;
}

static inline void next_window(const sheaf_windows *shape, window *at) {
    sheaf_pace(at->column, at->down.count * at->across.count * (shape->channels + shape->filters));
    at->output += shape->filters;
    if (++at->column == shape->across.windows) {
        at->column = 0;
        sheaf_pace(at->row,
                   shape->across.windows * at->down.count * shape->across.taps * shape->channels);
        if (++at->row == shape->down.windows) {
            at->row = 0;
            at->image++;
        }
        at->down = taps_inside(&shape->down, at->row);
    }
    locate_window(shape, at);
}

#define EACH_WINDOW(at, shape, first, end)                                                         \
    for (window at = first_window(shape, first); (at).image < (end); next_window(shape, &(at)))

#define EACH_TAP(at, i, j)                                                                         \
    for (size_t i = 0; (i) < (at).down.count; (i)++)                                               \
        for (size_t j = 0; (j) < (at).across.count; (j)++)

/* Whether a sum over a window would drift. No layer of a usual network has such a window. */
static inline bool has_long_sums(const sheaf_windows *shape) {
    return shape->dtype == SHEAF_FLOAT32 && shape->down.taps * shape->across.taps > 4096;
}

/* The sum of so many taps would drift in float32, so runs of them are added up in float64. */
static inline bool has_large_windows(const sheaf_windows *shape) {
    return shape->down.taps * shape->across.taps > 256;
}

#define TAPS_IN_A_RUN 64

/* Elements from one tap to that `i` rows down and `j` columns across. */
static inline size_t tap_offset(const sheaf_windows *shape, size_t i, size_t j) {
    return (i * shape->down.dilation * shape->across.size + j * shape->across.dilation) *
           shape->channels;
}

#endif
