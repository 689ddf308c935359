/* An image with its padding written out, as the pooled convolutions see it. */
#ifndef SHEAF_KERNELS_SIMD_CANVAS_H
#define SHEAF_KERNELS_SIMD_CANVAS_H

#include "kernels/simd/carve.h"
#include "kernels/windows.h"

/* A cell is the two by two windows that are pooled. A winner is stored as the offset of its window
 * in the canvas. */
typedef struct canvas {
    const sheaf_windows *shape;
    size_t line, size; /* in floats */
    size_t cells;
    uint32_t *corners; /* the offset of each cell's first window */
} canvas;

static canvas carve_canvas(const sheaf_windows *shape, carver *from) {
    size_t across = shape->across.windows / 2;
    canvas made = {shape, (shape->across.windows + shape->across.taps - 1) * shape->channels,
                   .cells = shape->down.windows / 2 * across};
    made.size = (shape->down.windows + shape->down.taps - 1) * made.line;
    uint32_t *corner = made.corners = carve(from, made.cells, sizeof(uint32_t));
    for (size_t row = 0; corner && row < shape->down.windows / 2; row++)
        for (size_t column = 0; column < across; column++)
            *corner++ = (uint32_t)(2 * (row * made.line + column * shape->channels));
    return made;
}

INLINE bool is_padded(const canvas *on) {
    return on->size != input_size(on->shape);
}

/* Copies an image onto a canvas, whose padding it leaves alone, or else back. */
static void copy_image(const canvas *on, bool onto, float *padded, float *image) {
    const sheaf_windows *shape = on->shape;
    size_t rows = is_padded(on) ? shape->down.size : 1, width = input_size(shape) / rows;
    padded += shape->down.padding * on->line + shape->across.padding * shape->channels;
    for (size_t row = 0; row < rows; row++, padded += on->line, image += width)
        memcpy(onto ? padded : image, onto ? image : padded, width * sizeof(float));
}

#endif
