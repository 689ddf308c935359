/* A layout of images and kernels in which all that a window covers is one run of floats.
 *
 * The pairs (kernel row, channel) are cut into slices. For one slice, a row of windows has a strip,
 * which holds the slice's pairs for one padded column after another. A filter's weights for the
 * slice are a run in the same order. */
#ifndef SHEAF_KERNELS_SIMD_STRIPS_H
#define SHEAF_KERNELS_SIMD_STRIPS_H

#include "kernels/simd/sparse.h"
#include "kernels/simd/transpose.h"
#include "kernels/windows.h"

#define BAND_FLOATS 4608 /* about half of a first-level cache */

typedef struct strip_layout {
    const sheaf_windows *shape;
    size_t width, slices; /* `width` is pairs in a slice; the last slice may use fewer */
    size_t run;           /* floats under a window, rounded up to whole vectors */
    size_t step;          /* columns from one window to the next */
    size_t columns;       /* in a strip */
    size_t band;          /* rows of windows whose strips are held at once */
} strip_layout;

/* Unless `aligned`, pairs that do not fill a vector lie close, and a run reads on past its end. */
static strip_layout lay_out_strips(const sheaf_windows *shape, bool aligned) {
    const sheaf_window_axis *across = &shape->across;
    size_t pairs = shape->down.taps * shape->channels;
    size_t most = across->taps < SPARSE_VECTORS ? SPARSE_VECTORS / across->taps * LANES : LANES;
    strip_layout layout = {shape, .slices = divide_up(pairs, most)};
    layout.width =
        pairs < LANES && !aligned ? pairs : round_up(divide_up(pairs, layout.slices), LANES);
    layout.run = round_up(across->taps * layout.width, LANES);
    layout.step = across->dilation == 1 ? least(across->stride, across->taps) : across->taps;
    layout.columns = (across->windows - 1) * layout.step + across->taps;
    size_t rows = BAND_FLOATS / (layout.columns * layout.width);
    layout.band = rows ? divide_up(shape->down.windows, divide_up(shape->down.windows, rows)) : 1;
    return layout;
}

/* Where the run of a band's window starts in its strips. */
INLINE uint32_t run_start(const strip_layout *layout, size_t index) {
    size_t across = layout->shape->across.windows;
    return (uint32_t)((index / across * layout->columns + index % across * layout->step) *
                      layout->width);
}

/* Where each column of a strip lies in a line of the image, or OUTSIDE. */
#define OUTSIDE UINT32_MAX

static void map_columns(const strip_layout *layout, uint32_t *places) {
    const sheaf_window_axis *across = &layout->shape->across;
    for (size_t i = 0; i < layout->columns; i++) {
        size_t column = i / layout->step * across->stride + i % layout->step * across->dilation -
                        across->padding;
        places[i] = column < across->size ? (uint32_t)(column * layout->shape->channels) : OUTSIDE;
    }
}

/* The part of a slice that lies in one kernel row. */
typedef struct piece {
    size_t lane; /* where it starts in the slice */
    size_t row, channel, count;
} piece;

INLINE piece piece_at(const strip_layout *layout, size_t slice, size_t lane) {
    size_t pair = slice * layout->width + lane, channels = layout->shape->channels;
    piece found = {lane, pair / channels, pair % channels, 0};
    if (found.row < layout->shape->down.taps)
        found.count = least(layout->width - lane, channels - found.channel);
    return found;
}

#define EACH_PIECE(part, layout, slice)                                                            \
    for (piece part = piece_at(layout, slice, 0); (part).count;                                    \
         (part) = piece_at(layout, slice, (part).lane + (part).count))

typedef enum direction {
    PACK,
    UNPACK
} direction;

/* Packing copies, and unpacking adds. */
INLINE void move_some(direction way, float *packed, float *pixel, size_t count) {
    floats x = load_some(pixel, count);
    if (way == PACK)
        store_part(packed, x, count);
    else
        store_part(pixel, x + load_some(packed, count), count);
}

INLINE void move_channels(direction way, float *packed, float *pixel, size_t count) {
    size_t c = 0;
    for (; c + LANES <= count; c += LANES)
        move_some(way, packed + c, pixel + c, LANES);
    if (c < count)
        move_some(way, packed + c, pixel + c, count - c);
}

typedef struct band {
    float *image;
    size_t top, rows;
    float *strips;
    const uint32_t *places;
} band;

INLINE void move_line(direction way, const strip_layout *layout, const uint32_t *places,
                      float *strip, float *line, size_t count) {
    for (size_t i = 0, columns = layout->columns, width = layout->width; i < columns; i++)
        if (places[i] != OUTSIDE)
            move_channels(way, strip + i * width, line + places[i], count);
}

/* Leaves alone whatever stands for padding. Grey and colour pixels get loops of their own. */
INLINE void move_band(direction way, const strip_layout *layout, const band *at, size_t slice) {
    const sheaf_windows *shape = layout->shape;
    EACH_PIECE (part, layout, slice) {
        for (size_t row = 0; row < at->rows; row++) {
            size_t y = (at->top + row) * shape->down.stride + part.row * shape->down.dilation -
                       shape->down.padding;
            if (y >= shape->down.size)
                continue;
            float *strip = at->strips + row * layout->columns * layout->width + part.lane;
            float *line = at->image + y * shape->across.size * shape->channels + part.channel;
            if (part.count == 1)
                move_line(way, layout, at->places, strip, line, 1);
            else if (part.count == 3)
                move_line(way, layout, at->places, strip, line, 3);
            else
                move_line(way, layout, at->places, strip, line, part.count);
        }
    }
}

/* Copies between a kernel and the runs of one slice, one for each filter. */
static void move_weights(direction way, const strip_layout *layout, float *runs, float *kernel,
                         size_t slice) {
    const sheaf_windows *shape = layout->shape;
    EACH_PIECE (part, layout, slice) {
        for (size_t j = 0; j < shape->across.taps; j++) {
            size_t tap = part.row * shape->across.taps + j, filters = shape->filters;
            float *weights = kernel + (tap * shape->channels + part.channel) * filters;
            float *packed = runs + j * layout->width + part.lane;
            if (way == PACK)
                transpose_strided(part.count, filters, packed, layout->run, weights, filters);
            else
                transpose_strided(filters, part.count, weights, filters, packed, layout->run);
        }
    }
}

#endif
