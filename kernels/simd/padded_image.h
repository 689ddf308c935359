/* An image with its padding written out, as the pooled convolutions see it. It may hold only a
 * slice of the channels, so that it stays in the first-level cache. */
#ifndef SHEAF_KERNELS_SIMD_PADDED_IMAGE_H
#define SHEAF_KERNELS_SIMD_PADDED_IMAGE_H

#include "kernels/simd/carve.h"
#include "kernels/simd/cells.h"

typedef struct padded_image {
    const sheaf_windows *shape;
    size_t pixel, line, size; /* in floats; `pixel` is the channels of a slice */
    size_t slices, cells;
    uint32_t members[CELL_WINDOWS]; /* the offsets of a cell's windows from its first */
    uint32_t *corners;              /* the offset of each cell's first window */
} padded_image;

static padded_image carve_padded_image(const sheaf_windows *shape, size_t pixel, carver *from) {
    size_t line = (shape->across.windows + shape->across.taps - 1) * pixel;
    padded_image made = {shape,
                         pixel,
                         line,
                         .size = (shape->down.windows + shape->down.taps - 1) * line,
                         .slices = divide_up(shape->channels, pixel),
                         .cells = cell_count(shape),
                         .members = {0, (uint32_t)pixel, (uint32_t)line, (uint32_t)(line + pixel)}};
    uint32_t *corner = made.corners = carve(from, made.cells, sizeof(uint32_t));
    for (size_t row = 0; corner && row < shape->down.windows / 2;
         sheaf_pace(row++, shape->across.windows))
        for (size_t column = 0; column < shape->across.windows / 2; column++)
            *corner++ = (uint32_t)(2 * (row * line + column * pixel));
    return made;
}

/* The last slice may be short. */
INLINE size_t slice_channels(const padded_image *on, size_t slice) {
    return least(on->pixel, on->shape->channels - slice * on->pixel);
}

/* A last, partial vector steps back to overlap the one before. */
INLINE void copy_floats(float *to, const float *from, size_t count) {
    if (count < LANES) {
        store_part(to, load_part(from, count), count);
        return;
    }
    for (size_t i = 0; i + LANES < count; i += LANES)
        store(to + i, load(from + i));
    store(to + count - LANES, load(from + count - LANES));
}

/* Copies a slice of an image onto a padded image, whose padding it leaves alone, or else back. */
INLINE void copy_image(const padded_image *on, size_t slice, bool onto, float *padded,
                       float *image) {
    const sheaf_windows *shape = on->shape;
    size_t pixel = on->pixel, channels = shape->channels, columns = shape->across.size;
    size_t runs = pixel == channels ? 1 : columns;
    size_t run = pixel == channels ? columns * channels : slice_channels(on, slice);
    padded += shape->down.padding * on->line + shape->across.padding * pixel;
    image += slice * pixel;
    for (size_t row = 0; row < shape->down.size; row++) {
        for (size_t i = 0; i < runs; i++) {
            float *here = padded + i * pixel, *there = image + i * channels;
            copy_floats(onto ? here : there, onto ? there : here, run);
        }
        padded += on->line;
        image += columns * channels;
        sheaf_pace(row, runs * run);
    }
}

#endif
