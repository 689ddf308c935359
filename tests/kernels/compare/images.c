#include <math.h>
#include <string.h>

#include "kernels/windows.h"
#include "tests/kernels/compare/compare.h"

/* The first slots are those of a convolution's tensors. */
enum {
    BIAS = SHEAF_CONVOLUTION_TENSORS,
    EXPECTED,
    FOUND,
    SCRATCH
};

static sheaf_window_axis window_axis(size_t size, size_t taps, size_t stride, size_t dilation,
                                     size_t before, size_t after) {
    size_t span = (taps - 1) * dilation + 1;
    size = size + before + after < span ? span - before - after : size;
    size_t windows = (size + before + after - span) / stride + 1;
    return (sheaf_window_axis){size, windows, taps, stride, dilation, before};
}

static bool same_floats(const sheaf_kernels *kernels, const char *what, const sheaf_windows *shape,
                        const float *found, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (found[i] != expected[i] && !(isnan(found[i]) && isnan(expected[i])))
            return differs(kernels, "%s, %zux%zux%zu by %zux%zux%zu: [%zu] is %g, not %g", what,
                           shape->down.size, shape->across.size, shape->channels, shape->down.taps,
                           shape->across.taps, shape->filters, i, found[i], expected[i]);
    return true;
}

static size_t count_of(const sheaf_windows *shape, sheaf_convolution_tensor tensor) {
    if (tensor == SHEAF_CONVOLUTION_KERNEL)
        return kernel_size(shape);
    return shape->images *
           (tensor == SHEAF_CONVOLUTION_INPUT ? input_size(shape) : output_size(shape));
}

static sheaf_convolution_operands draw_operands(const sheaf_windows *shape, filling kind) {
    sheaf_convolution_operands operands = {
        .bias = draw(2) ? fenced_floats(BIAS, shape->filters, kind) : NULL, .relu = draw(2)};
    for (sheaf_convolution_tensor i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++) {
        float *elements = operands.tensors[i] = fenced_floats(i, count_of(shape, i), kind);
        if (i == SHEAF_CONVOLUTION_OUTPUT && draw(2))
            for (size_t j = 0; j < count_of(shape, i); j++)
                elements[j] *= (float)!draw(5);
    }
    return operands;
}

/* If `in_two`, the later parts are computed first, and the earlier ones by a call of their own. */
static const float *convolve(const sheaf_kernels *kernels, const sheaf_windows *shape,
                             sheaf_convolution_tensor result, sheaf_convolution_operands operands,
                             bool in_two) {
    sheaf_convolution convolution = sheaf_convolution_choose(kernels, shape, result);
    size_t cut = in_two ? draw(convolution.parts) : 0;
    operands.tensors[result] =
        fenced(in_two ? FOUND : EXPECTED, count_of(shape, result) * sizeof(float));
    operands.scratch = fenced(SCRATCH, convolution.scratch_size);
    convolution.run(&convolution, &operands, cut, convolution.parts);
    operands.scratch = fenced(SCRATCH, convolution.scratch_size);
    convolution.run(&convolution, &operands, 0, cut);
    return operands.tensors[result];
}

/* Winograd's method multiplies the padding, so a weight that is NaN spoils more than it must. */
static bool may_multiply_padding(const sheaf_windows *shape) {
    return shape->down.taps == shape->across.taps &&
           (shape->down.taps == 3 || shape->down.taps == 5) && shape->channels >= 6;
}

static bool convolution_matches(const sheaf_kernels *kernels, const sheaf_kernels *reference,
                                const sheaf_windows *shape, filling kind) {
    static const char *const names[] = {"input gradient", "kernel gradient", "convolution"};
    sheaf_convolution_operands operands = draw_operands(shape, kind);
    for (sheaf_convolution_tensor result = 0; result < SHEAF_CONVOLUTION_TENSORS; result++) {
        size_t spoiled =
            may_multiply_padding(shape) ? SHEAF_CONVOLUTION_INPUT : draw(SHEAF_CONVOLUTION_OUTPUT);
        if (result == SHEAF_CONVOLUTION_OUTPUT && !draw(3))
            ((float *)operands.tensors[spoiled])[draw(count_of(shape, spoiled))] = NAN;
        if (!same_floats(
                kernels, names[result], shape, convolve(kernels, shape, result, operands, true),
                convolve(reference, shape, result, operands, false), count_of(shape, result)))
            return false;
    }
    return true;
}

static bool convolution_agrees(const sheaf_kernels *kernels, sheaf_windows shape) {
    return convolution_matches(kernels, &scalar_kernels, &shape, WHOLE) &&
           (draw(4) || convolution_matches(kernels, kernels, &shape, FRACTIONS));
}

static sheaf_window_axis draw_axis(void) {
    return window_axis(1 + draw(6), 1 + draw(4), 1 + draw(2) * draw(4), 1 + draw(2) * draw(3),
                       draw(2) * draw(5), draw(2) * draw(5));
}

bool convolutions_agree(const sheaf_kernels *kernels) {
    static const size_t depths[] = {1, 1, 2, 3, 4, 6, 8, 9, 16, 17, 33};
    /* Height, width, taps, channels and filters that pass the limits of a group, a band or a run.
     */
    static const size_t shapes[][5] = {{28, 28, 5, 1, 6}, {2, 300, 2, 17, 1}, {3, 4, 13, 2, 3},
                                       {2, 3, 1, 200, 5}, {20, 19, 3, 11, 2}, {5, 5, 5, 16, 20},
                                       {2, 4, 13, 1, 17}, {19, 18, 3, 40, 1}};
    for (size_t i = 0; i < 120; i++)
        if (!convolution_agrees(kernels,
                                (sheaf_windows){SHEAF_FLOAT32, 1 + draw(3), draw_axis(),
                                                draw_axis(), depths[draw(SHEAF_COUNT(depths))],
                                                i % 3 ? 1 + draw(9) : 1 + i / 3, 1}))
            return false;
    for (size_t i = 0; i < SHEAF_COUNT(shapes); i++) {
        size_t taps = shapes[i][2];
        sheaf_window_axis down = window_axis(shapes[i][0], taps, 1, 1, taps / 2, taps / 2);
        sheaf_window_axis across = window_axis(shapes[i][1], taps, 1, 1, taps / 2, taps / 2);
        if (!convolution_agrees(kernels, (sheaf_windows){SHEAF_FLOAT32, 2, down, across,
                                                         shapes[i][3], shapes[i][4], 1}))
            return false;
    }
    return true;
}

/* Depthwise with and without a multiplier, and groups that are narrow, or wider than a panel. */
bool grouped_convolutions_agree(const sheaf_kernels *kernels) {
    static const size_t kinds[][3] = {{3, 1, 1},  {16, 1, 1}, {70, 1, 1}, {19, 1, 2}, {5, 1, 3},
                                      {2, 1, 17}, {4, 2, 1},  {3, 4, 5},  {2, 17, 3}, {2, 26, 66},
                                      {19, 2, 2}, {9, 4, 4},  {5, 8, 8},  {12, 3, 3}, {7, 2, 5},
                                      {6, 7, 4},  {35, 2, 1}};
    for (size_t i = 0; i < 4 * SHEAF_COUNT(kinds); i++) {
        const size_t *kind = kinds[i % SHEAF_COUNT(kinds)];
        if (!convolution_agrees(kernels, (sheaf_windows){SHEAF_FLOAT32, 1 + draw(3), draw_axis(),
                                                         draw_axis(), kind[0] * kind[1],
                                                         kind[0] * kind[2], kind[0]}))
            return false;
    }
    /* Each has several chunks of images. */
    sheaf_window_axis same = window_axis(18, 3, 1, 1, 1, 1),
                      halving = window_axis(19, 3, 2, 1, 1, 1);
    return convolution_agrees(kernels, (sheaf_windows){SHEAF_FLOAT32, 4, same, same, 40, 40, 40}) &&
           convolution_agrees(kernels,
                              (sheaf_windows){SHEAF_FLOAT32, 3, same, halving, 38, 38, 19}) &&
           convolution_agrees(kernels,
                              (sheaf_windows){SHEAF_FLOAT32, 4, same, halving, 25, 50, 25});
}

static bool accumulation_agrees(const sheaf_kernels *kernels, const sheaf_windows *shape) {
    sheaf_convolution convolution =
        sheaf_convolution_choose(kernels, shape, SHEAF_CONVOLUTION_KERNEL);
    if (!convolution.may_accumulate)
        return differs(kernels, "a wide kernel's gradient from few windows does not accumulate");
    sheaf_convolution_operands operands = draw_operands(shape, WHOLE);
    float *kernel = operands.tensors[SHEAF_CONVOLUTION_KERNEL];
    float *expected =
        (float *)convolve(&scalar_kernels, shape, SHEAF_CONVOLUTION_KERNEL, operands, false);
    for (size_t i = 0; i < kernel_size(shape); i++)
        expected[i] = kernel[i] - expected[i] / 2;
    operands.accumulates = true;
    operands.factor = -0.5F;
    operands.scratch = fenced(SCRATCH, convolution.scratch_size);
    convolution.run(&convolution, &operands, 0, convolution.parts);
    return same_floats(kernels, "update", shape, kernel, expected, kernel_size(shape));
}

/* Images, side, taps, stride, channels and filters: kernels that take several blocks, taps that
 * meet no image, and more windows than one product takes. */
bool wide_convolutions_agree(const sheaf_kernels *kernels) {
    static const size_t shapes[][6] = {{2, 2, 3, 1, 200, 70},
                                       {2, 2, 3, 2, 70, 200},
                                       {3, 1, 3, 1, 33, 530},
                                       {4, 13, 3, 2, 17, 32},
                                       {3, 7, 1, 1, 50, 130}};
    for (size_t i = 0; i < SHEAF_COUNT(shapes); i++) {
        const size_t *sizes = shapes[i];
        sheaf_window_axis axis =
            window_axis(sizes[1], sizes[2], sizes[3], 1, sizes[2] / 2, sizes[2] / 2);
        sheaf_windows shape = {SHEAF_FLOAT32, sizes[0], axis, axis, sizes[4], sizes[5], 1};
        if (!convolution_agrees(kernels, shape) || !accumulation_agrees(kernels, &shape))
            return false;
    }
    return true;
}

static sheaf_window_axis draw_cell_axis(size_t taps) {
    return window_axis(taps + 3 + draw(4), taps, 1, 1, draw(2) * draw(taps), draw(2) * draw(taps));
}

/* The right half of an image is blank, and the rest has fractions, which round. The error is a root
 * mean square, since the largest one varies too much with the numbers. */
static bool cells_round_well(const sheaf_kernels *kernels, size_t taps) {
    sheaf_window_axis axis = window_axis(15, taps, 1, 1, taps / 2, taps / 2);
    sheaf_windows shape = {SHEAF_FLOAT32, 1, axis, axis, 32, 16, 1};
    sheaf_convolution_operands operands = draw_operands(&shape, FRACTIONS);
    operands.bias = NULL;
    operands.relu = false;
    float *input = operands.tensors[SHEAF_CONVOLUTION_INPUT];
    for (size_t i = 0; i < input_size(&shape); i++)
        input[i] *= (float)(i / shape.channels % axis.size < 7);
    const float *found = convolve(kernels, &shape, SHEAF_CONVOLUTION_OUTPUT, operands, true);
    const float *expected =
        convolve(&scalar_kernels, &shape, SHEAF_CONVOLUTION_OUTPUT, operands, false);
    double errors = 0, squares = 0;
    for (size_t i = 0; i < output_size(&shape); i++) {
        if (i / shape.filters % axis.windows >= 7 + axis.padding && found[i] != 0)
            return differs(kernels, "%zu taps: [%zu] is %g in a blank window", taps, i, found[i]);
        errors += pow(found[i] - expected[i], 2);
        squares += pow(expected[i], 2);
    }
    double error = sqrt(errors / squares);
    return error <= (taps == 3 ? 5e-7 : 2.2e-6) ||
           differs(kernels, "%zu taps: the relative error is %g", taps, error);
}

/* Channels and filters that leave each count of vectors in a panel, and a part of one. */
bool winograd_agrees(const sheaf_kernels *kernels) {
    static const size_t depths[][2] = {{8, 16}, {17, 9}, {16, 32}, {33, 8}, {16, 41}, {17, 70}};
    for (size_t taps = 3; taps <= 5; taps += 2) {
        for (size_t i = 0; i < SHEAF_COUNT(depths); i++)
            if (!convolution_agrees(kernels, (sheaf_windows){SHEAF_FLOAT32, 4, draw_cell_axis(taps),
                                                             draw_cell_axis(taps), depths[i][0],
                                                             depths[i][1], 1}))
                return false;
        sheaf_window_axis overhanging =
            window_axis(7, taps, 1, 1, 1, 2 * taps); /* does not suit the method */
        sheaf_windows shape = {SHEAF_FLOAT32, 1, draw_cell_axis(taps), overhanging, 8, 33, 1};
        if (!convolution_agrees(kernels, shape) || !cells_round_well(kernels, taps))
            return false;
    }
    sheaf_window_axis small = window_axis(8, 3, 1, 1, 1, 1); /* with filters for several passes */
    if (!convolution_matches(kernels, &scalar_kernels,
                             &(sheaf_windows){SHEAF_FLOAT32, 3, small, small, 130, 130, 1}, WHOLE))
        return false;
    sheaf_window_axis axis =
        window_axis(6, 5, 1, 1, 2, 2); /* with weights enough for a large block of cells */
    return convolution_agrees(kernels, (sheaf_windows){SHEAF_FLOAT32, 6, axis, axis, 61, 61, 1});
}

static bool pooling_agrees(const sheaf_kernels *kernels, const sheaf_windows *shape,
                           sheaf_pooling pooling) {
    bool unpools = sheaf_unpools(pooling);
    size_t whole = count_of(shape, SHEAF_CONVOLUTION_INPUT);
    size_t pooled = count_of(shape, SHEAF_CONVOLUTION_OUTPUT), count = unpools ? whole : pooled;
    const float *x = fenced_floats(0, whole, draw(2) ? WHOLE : AWKWARD);
    const float *in = !unpools && draw(2) ? x : fenced_floats(1, unpools ? pooled : whole, AWKWARD);
    float *expected = fenced(EXPECTED, count * sizeof(float));
    float *found = fenced(FOUND, count * sizeof(float));
    sheaf_pooling_find(&scalar_kernels, shape, pooling)(shape, expected, in, x);
    sheaf_pooling_find(kernels, shape, pooling)(shape, found, in, x);
    return same_floats(kernels, unpools ? "unpooling" : "pooling", shape, found, expected, count);
}

static sheaf_window_axis draw_pooling_axis(void) {
    size_t taps = 1 + draw(3);
    return window_axis(1 + draw(6), taps, 1 + draw(3), 1, draw(taps), draw(taps));
}

bool poolings_agree(const sheaf_kernels *kernels) {
    for (size_t i = 0; i < 320; i++) {
        size_t channels = 1 + i / 8;
        sheaf_windows shape = {SHEAF_FLOAT32,
                               1 + draw(2),
                               draw_pooling_axis(),
                               draw_pooling_axis(),
                               channels,
                               channels,
                               1};
        if (!pooling_agrees(kernels, &shape, i % SHEAF_POOLING_COUNT))
            return false;
    }
    return true;
}
