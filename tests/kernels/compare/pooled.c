/* Pooled convolutions, against the scalar convolution and pooling one after the other. */
#include <math.h>
#include <string.h>

#include "kernels/windows.h"
#include "tests/kernels/compare/compare.h"

#define INPUT SHEAF_CONVOLUTION_INPUT
#define KERNEL SHEAF_CONVOLUTION_KERNEL
#define OUTPUT SHEAF_CONVOLUTION_OUTPUT

/* The first slots are those of a convolution's tensors. */
enum {
    BIAS = SHEAF_CONVOLUTION_TENSORS,
    WHOLE_OUTPUT,
    WHOLE_GRADIENT,
    WINNERS,
    EXPECTED,
    FOUND,
    SCRATCH
};

static sheaf_window_axis draw_axis(size_t taps) {
    size_t before = draw(2) * draw(taps), after = draw(2) * draw(taps);
    if (!draw(8)) { /* leaves some windows wholly in the padding */
        before = 2 * (taps - 1);
        after = 0;
    }
    size_t size = taps + 1 + draw(draw(8) ? 6 : 24);
    return (sheaf_window_axis){size, size + before + after - taps + 1, taps, 1, 1, before};
}

static sheaf_window_axis halved(const sheaf_window_axis *axis) {
    return (sheaf_window_axis){axis->windows, axis->windows / 2, 2, 2, 1, 0};
}

static void convolve_plainly(const sheaf_windows *shape, sheaf_convolution_tensor result,
                             sheaf_convolution_operands operands, void *output, void *out) {
    sheaf_convolution plain = sheaf_convolution_choose(&scalar_kernels, shape, result);
    operands.tensors[OUTPUT] = output;
    operands.tensors[result] = out;
    plain.run(&plain, &operands, 0, plain.parts);
}

/* The later parts are computed first, and the earlier ones by a call of their own. */
static bool matches(const sheaf_kernels *kernels, const sheaf_windows *shape,
                    sheaf_convolution_tensor result, sheaf_convolution_operands operands,
                    const float *expected, size_t count) {
    sheaf_convolution pooled = sheaf_pooled_convolution_choose(kernels, shape, result);
    if (!pooled.run)
        return differs(kernels, "no pooled convolution of %zu channels", shape->channels);
    const float *found = operands.tensors[result] = fenced(FOUND, count * sizeof(float));
    size_t cut = draw(pooled.parts);
    operands.scratch = fenced(SCRATCH, pooled.scratch_size);
    pooled.run(&pooled, &operands, cut, pooled.parts);
    operands.scratch = fenced(SCRATCH, pooled.scratch_size);
    pooled.run(&pooled, &operands, 0, cut);
    for (size_t i = 0; i < count; i++)
        if (found[i] != expected[i] && !(isnan(found[i]) && isnan(expected[i])))
            return differs(
                kernels, "pooled tensor %d, %zux%zux%zu by %zux%zux%zu: [%zu] is %g, not %g",
                result, shape->down.size, shape->across.size, shape->channels, shape->down.taps,
                shape->across.taps, shape->filters, i, found[i], expected[i]);
    return true;
}

static bool shape_agrees(const sheaf_kernels *kernels, const sheaf_windows *shape) {
    sheaf_windows cells = {SHEAF_FLOAT32,
                           shape->images,
                           halved(&shape->down),
                           halved(&shape->across),
                           shape->filters,
                           shape->filters,
                           1};
    size_t counts[] = {shape->images * input_size(shape),
                       shape->down.taps * shape->across.taps * shape->channels * shape->filters,
                       shape->images * output_size(&cells)};
    sheaf_convolution_operands operands = {
        .bias = draw(2) ? fenced_floats(BIAS, shape->filters, WHOLE) : NULL,
        .relu = draw(2),
        .winners = fenced(WINNERS, counts[OUTPUT] * SHEAF_WINNER_SIZE)};
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        operands.tensors[i] = fenced_floats(i, counts[i], WHOLE);
    float *pixel = (float *)operands.tensors[INPUT] + draw(counts[INPUT]), sound = *pixel;
    *pixel = draw(3) ? sound : NAN;

    size_t whole_size = shape->images * output_size(shape) * sizeof(float);
    float *whole = fenced(WHOLE_OUTPUT, whole_size), *spread = fenced(WHOLE_GRADIENT, whole_size);
    float *expected = fenced(EXPECTED, counts[OUTPUT] * sizeof(float));
    convolve_plainly(shape, OUTPUT, operands, whole, whole);
    sheaf_pooling_find(&scalar_kernels, &cells, SHEAF_POOL_WINNERS)(&cells, expected, whole, whole);
    if (!matches(kernels, shape, OUTPUT, operands, expected, counts[OUTPUT]))
        return false;

    *pixel = sound;
    float *gradient = operands.tensors[OUTPUT];
    for (size_t i = 0; operands.relu && i < counts[OUTPUT]; i++)
        gradient[i] = expected[i] > 0 ? gradient[i] : 0;
    sheaf_pooling_find(&scalar_kernels, &cells, SHEAF_UNPOOL_WINNERS)(&cells, spread, gradient,
                                                                      whole);
    for (sheaf_convolution_tensor result = INPUT; result <= KERNEL; result++) {
        expected = fenced(EXPECTED, counts[result] * sizeof(float));
        convolve_plainly(shape, result, operands, spread, expected);
        if (!matches(kernels, shape, result, operands, expected, counts[result]))
            return false;
    }
    return true;
}

bool pooled_convolutions_agree(const sheaf_kernels *kernels) {
    for (size_t i = 0; i < 150; i++) {
        size_t taps = 1 + draw(7), channels = 1 + draw(draw(3) ? 4 : 48 / taps);
        sheaf_windows shape = {SHEAF_FLOAT32,
                               1 + draw(5),
                               draw_axis(1 + draw(7)),
                               draw_axis(taps),
                               channels,
                               i % 4 ? 1 + draw(9) : 1 + i / 4,
                               1};
        if (!shape_agrees(kernels, &shape))
            return false;
    }
    /* Taps, channels and filters for Winograd's method, for padded images of several slices, and
     * for filters that are too many to frame. */
    static const size_t deep[][3] = {{3, 32, 17}, {3, 41, 6},  {5, 32, 9}, {5, 20, 3}, {5, 16, 18},
                                     {3, 9, 67},  {1, 100, 5}, {7, 17, 2}, {5, 3, 70}};
    for (size_t i = 0; i < SHEAF_COUNT(deep); i++)
        if (!shape_agrees(kernels,
                          &(sheaf_windows){SHEAF_FLOAT32, 5, draw_axis(deep[i][0]),
                                           draw_axis(deep[i][0]), deep[i][1], deep[i][2], 1}))
            return false;
    return true;
}
