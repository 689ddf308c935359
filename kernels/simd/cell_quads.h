/* A layout of an image in which the four pixels that a weight meets in a cell lie side by side. */
#ifndef SHEAF_KERNELS_SIMD_CELL_QUADS_H
#define SHEAF_KERNELS_SIMD_CELL_QUADS_H

#include "kernels/simd/canvas.h"

typedef struct cell_quads {
    canvas canvas;
    size_t depth; /* weights in a filter */
    float *padded;
    float *quads;    /* one for each float of the canvas */
    uint32_t *steps; /* the floats from a cell's first quad to that of each weight */
} cell_quads;

static cell_quads carve_quads(const sheaf_windows *shape, carver *from) {
    cell_quads made = {carve_canvas(shape, shape->channels, from),
                       .depth = shape->down.taps * shape->across.taps * shape->channels};
    made.padded = carve(from, made.canvas.size + LANES, sizeof(float));
    made.quads = carve(from, made.canvas.size + LANES, sizeof(quad));
    made.steps = carve(from, made.depth, sizeof(uint32_t));
    return made;
}

static void prepare_quads(const cell_quads *job) {
    const canvas *on = &job->canvas;
    uint32_t *step = job->steps;
    for (size_t row = 0; row < on->shape->down.taps; row++)
        for (size_t i = 0; i < on->shape->across.taps * on->pixel; i++)
            *step++ = (uint32_t)((row * on->line + i) * CELL_WINDOWS);
    memset(job->padded, 0, (on->size + LANES) * sizeof(float));
}

/* Lists X(0), X(1) and so on, one for each lane. */
#define FOUR_LANES(X, first) X(first), X((first) + 1), X((first) + 2), X((first) + 3)
#if LANES == 4
#define EACH_LANE(X) FOUR_LANES(X, 0)
#elif LANES == 8
#define EACH_LANE(X) FOUR_LANES(X, 0), FOUR_LANES(X, 4)
#else
#define EACH_LANE(X) FOUR_LANES(X, 0), FOUR_LANES(X, 4), FOUR_LANES(X, 8), FOUR_LANES(X, 12)
#endif

/* The first halves of two vectors, or the second, with their lanes taken in turn. */
#define LOW_PAIR(i) ((i) / 2 + (i) % 2 * LANES)
#define HIGH_PAIR(i) (LOW_PAIR(i) + LANES / 2)
#define LOW_PAIRS(a, b) __builtin_shufflevector(a, b, EACH_LANE(LOW_PAIR))
#define HIGH_PAIRS(a, b) __builtin_shufflevector(a, b, EACH_LANE(HIGH_PAIR))

/* From a vector for each window to a quad for each of their lanes. */
INLINE void join_windows(const floats windows[CELL_WINDOWS], floats x[CELL_WINDOWS]) {
    floats left[] = {LOW_PAIRS(windows[0], windows[2]), HIGH_PAIRS(windows[0], windows[2])};
    floats right[] = {LOW_PAIRS(windows[1], windows[3]), HIGH_PAIRS(windows[1], windows[3])};
    x[0] = LOW_PAIRS(left[0], right[0]);
    x[1] = HIGH_PAIRS(left[0], right[0]);
    x[2] = LOW_PAIRS(left[1], right[1]);
    x[3] = HIGH_PAIRS(left[1], right[1]);
}

static void fill_quads(const cell_quads *job, float *image) {
    canvas on = job->canvas;
    float *padded = job->padded, *quads = job->quads;
    copy_image(&job->canvas, 0, true, padded, image);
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
    }
}

#endif
