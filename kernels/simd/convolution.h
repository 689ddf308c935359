/* A convolution's output as a product with a row for each window. Windows that have the same taps
 * inside the image go together, across images, so that no padding is ever stored or multiplied. */
#ifndef SHEAF_KERNELS_SIMD_CONVOLUTION_H
#define SHEAF_KERNELS_SIMD_CONVOLUTION_H

#include "kernels/simd/carve.h"
#include "kernels/simd/gather_tile.h"
#include "kernels/windows.h"

/* Consecutive windows along an axis that have the same taps inside. */
typedef struct stretch {
    size_t first, end;
    tap_range taps; /* of the first */
} stretch;

static stretch stretch_from(const sheaf_window_axis *axis, size_t first) {
    stretch found = {first, first, taps_inside(axis, first)};
    for (; found.end < axis->windows; found.end++) {
        tap_range next = taps_inside(axis, found.end);
        if (next.first != found.taps.first || next.count != found.taps.count)
            break;
    }
    return found;
}

typedef struct output_scratch {
    float *panels;
    step *steps;
    size_t depth, panel_size;
} output_scratch;

static output_scratch carve_for_output(const sheaf_windows *shape, carver *from) {
    size_t depth = shape->down.taps * shape->across.taps * shape->channels;
    output_scratch scratch = {.depth = depth, .panel_size = (1 + depth) * PANEL_WIDTH};
    scratch.panels =
        carve(from, divide_up(shape->filters, PANEL_WIDTH) * scratch.panel_size, sizeof(float));
    scratch.steps = carve(from, depth, sizeof(step));
    return scratch;
}

static size_t list_steps(const sheaf_windows *shape, window at, step *steps) {
    size_t depth = 0;
    EACH_TAP (at, i, j) {
        size_t tap = (at.down.first + i) * shape->across.taps + at.across.first + j;
        size_t input = tap_offset(shape, i, j), row = 1 + tap * shape->channels;
        for (size_t c = 0, channels = shape->channels; c < channels; c++)
            steps[depth++] = (step){(uint32_t)(input + c), (uint32_t)((row + c) * PANEL_WIDTH)};
    }
    return depth;
}

/* Windows that lie wholly in the padding read nothing, and all point at the image's start. */
static void add_windows(const sheaf_windows *shape, stretch down, stretch across,
                        const float *input, float *output, row_group *group) {
    size_t pixel = group->depth ? shape->channels : 0, filters = shape->filters;
    for (size_t row = down.first; row < down.end; row++) {
        size_t line = down.taps.place + (row - down.first) * shape->down.stride;
        size_t from = (line * shape->across.size + across.taps.place) * pixel;
        size_t to = (row * shape->across.windows + across.first) * filters;
        for (size_t i = 0; i < across.end - across.first; i++)
            add_row(group, input + from + i * shape->across.stride * pixel,
                    output + to + i * filters);
        sheaf_spend((across.end - across.first) * (group->depth + 1));
    }
}

static void run_output(const sheaf_convolution *convolution,
                       const sheaf_convolution_operands *operands, size_t first, size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    const float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    float *output = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    output_scratch scratch = carve_for_output(shape, &(carver){operands->scratch, 0});
    for (size_t row = 0; row <= scratch.depth; row++)
        pack_row(row ? kernel + (row - 1) * shape->filters : operands->bias, shape->filters,
                 scratch.panels + row * PANEL_WIDTH, scratch.panel_size);

    row_group group = {.steps = scratch.steps,
                       .panels = scratch.panels,
                       .panel_size = scratch.panel_size,
                       .columns = shape->filters,
                       .relu = operands->relu};
    for (stretch down = {0}; down.end < shape->down.windows;) {
        down = stretch_from(&shape->down, down.end);
        for (stretch across = {0}; across.end < shape->across.windows;) {
            across = stretch_from(&shape->across, across.end);
            window taps = {.down = down.taps, .across = across.taps};
            group.depth = list_steps(shape, taps, scratch.steps);
            for (size_t image = first; image < end; image++)
                add_windows(shape, down, across, input + image * input_size(shape),
                            output + image * output_size(shape), &group);
            multiply_group(&group);
        }
    }
}

static void choose_direct_output(sheaf_convolution *convolution) {
    carver measure = {0};
    carve_for_output(&convolution->shape, &measure);
    convolution->run = run_output;
    convolution->scratch_size = measure.used;
}

#endif
