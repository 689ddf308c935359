/* A layout of an image in which the four pixels that a weight meets in a cell lie side by side. */
#ifndef SHEAF_KERNELS_SIMD_CELL_QUADS_H
#define SHEAF_KERNELS_SIMD_CELL_QUADS_H

#include "kernels/simd/padded_image.h"
#include "kernels/simd/pairs.h"

typedef struct cell_quads {
    padded_image padded_image;
    size_t depth; /* weights in a filter */
    float *padded;
    float *quads;    /* one for each float of the padded image */
    uint32_t *steps; /* the floats from a cell's first quad to that of each weight */
} cell_quads;

static cell_quads carve_quads(const sheaf_windows *shape, carver *from) {
    cell_quads made = {carve_padded_image(shape, shape->channels, from),
                       .depth = shape->down.taps * shape->across.taps * shape->channels};
    made.padded = carve(from, made.padded_image.size + LANES, sizeof(float));
    made.quads = carve(from, made.padded_image.size + LANES, sizeof(quad));
    made.steps = carve(from, made.depth, sizeof(uint32_t));
    return made;
}

static void prepare_quads(const cell_quads *job) {
    const padded_image *on = &job->padded_image;
    uint32_t *step = job->steps;
    for (size_t row = 0; row < on->shape->down.taps; row++)
        for (size_t i = 0; i < on->shape->across.taps * on->pixel; i++)
            *step++ = (uint32_t)((row * on->line + i) * CELL_WINDOWS);
    sheaf_paced_clear(job->padded, (on->size + LANES) * sizeof(float));
}

/* From a vector for each window to a quad for each of their lanes. */
INLINE void join_windows(const floats windows[CELL_WINDOWS], floats x[CELL_WINDOWS]) {
    floats left[] = {interleave(windows[0], windows[2]), interleave_rest(windows[0], windows[2])};
    floats right[] = {interleave(windows[1], windows[3]), interleave_rest(windows[1], windows[3])};
    x[0] = interleave(left[0], right[0]);
    x[1] = interleave_rest(left[0], right[0]);
    x[2] = interleave(left[1], right[1]);
    x[3] = interleave_rest(left[1], right[1]);
}

static void fill_quads(const cell_quads *job, float *image) {
    padded_image on = job->padded_image;
    float *padded = job->padded, *quads = job->quads;
    copy_image(&job->padded_image, 0, true, padded, image);
    for (size_t at = 0; at + on.members[CELL_WINDOWS - 1] < on.size; at += LANES) {
        floats windows[CELL_WINDOWS], x[CELL_WINDOWS];
        UNROLLED
        for (size_t i = 0; i < CELL_WINDOWS; i++) {
            windows[i] = load(padded + at + on.members[i]);
        }
        join_windows(windows, x);
        UNROLLED
        for (size_t i = 0; i < CELL_WINDOWS; i++) {
            store(quads + at * CELL_WINDOWS + i * LANES, x[i]);
        }
        sheaf_pace(at / LANES, LANES);
    }
}

#endif
